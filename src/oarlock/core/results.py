"""Read what an evaluation wrote, JSON or CSV, into named values, and put those values into text.

This module runs in pods, so it uses only the standard library.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any
from unicodedata import normalize

from oarlock.core.errors import InvalidInputError
from oarlock.core.measures import NUMBER, STEP_NAMES, Value, parse_percentage
from oarlock.core.text import decode_text, format_number, quote, shorten

MAX_BYTES = 512 * 1024
MAX_VALUES = 100_000
_MAX_NAME_LENGTH = 300
_MAX_DEPTH = 30
_TOO_DEEP = f"is nested over {_MAX_DEPTH} levels deep. Flatten it."
_TOO_MANY = f"has over {MAX_VALUES:,} values, or a name of over {_MAX_NAME_LENGTH} characters. Write less."
_DELIMITER = re.compile(r"[\t;,]")
_NOT_SPACE = re.compile(r"\S")
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:[{}][0-9]{{3}})+"
_EMPTY = ("", "na", "n/a", "#n/a", "null", "none")
_NAME_KEYS, _VALUE_KEYS = ("name", "metric", "key"), ("value", "numbervalue", "score")

_Pairs = Iterator[tuple[str, Value]]


def read_results(files: Mapping[str, bytes], folder: str) -> dict[str, Value]:
    """Read all results. `files` maps paths within the folder to their contents.

    A name that occurs in several files is prefixed with each file's name.
    """
    found = {}
    for file, content in sorted(files.items()):
        try:
            found[file] = read_file(content)
        except InvalidInputError as error:
            raise InvalidInputError(f"{PurePosixPath(folder, file)} {error}") from None
    uses = Counter(name for values in found.values() for name in values)
    stems = Counter(file.rpartition(".")[0] for file in found)
    prefixes = {file: stem if stems[stem := file.rpartition(".")[0]] == 1 else file for file in found}
    return {
        name if uses[name] == 1 else f"{prefixes[file]}.{name}": value
        for file, values in found.items()
        for name, value in values.items()
    }


def read_file(content: bytes) -> dict[str, Value]:
    """Read one file, telling JSON from CSV by its content. An error's message is worded to follow the file's name."""
    text = re.sub(r"\r\n?", "\n", _decode(content).lstrip("\ufeff").rstrip("\x1a"))
    text = re.sub(r"(?m)^(#|//|```).*", "", text)  # Drop comments and Markdown fences.
    if not text.strip():
        raise InvalidInputError("is empty.")
    values: dict[str, Value] = {}
    for part in _documents(text) if text.lstrip()[0] in "{[" else [_table(text)]:
        values |= _unique_names(part)  # In JSON Lines, a later value replaces an earlier one.
        if len(values) > MAX_VALUES:
            raise InvalidInputError(_TOO_MANY)
    if not any(isinstance(value, float) for value in values.values()):
        raise InvalidInputError(
            "holds no numbers as JSON or CSV. Write a JSON object, or a CSV table with names in its first row."
        )
    return values


def format_values(values: Sequence[Value], bounds: Iterable[float] = ()) -> tuple[str, ...]:
    """Format the values of one metric, with more digits than usual if two would look alike, or one like a bound."""
    numbers = {each for each in (*values, *bounds) if isinstance(each, float) and each == each}
    texts = {each: format_number(each) for each in numbers}
    for digits in range(7, 18):
        if len({float(text) for text in texts.values()}) == len(numbers):
            break
        texts = {each: text if float(text) == each else f"{each:.{digits}g}" for each, text in texts.items()}
    return tuple(
        "-" if each is None else shorten(each, 60) if isinstance(each, str) else texts.get(each) or format_number(each)
        for each in values
    )


def _decode(content: bytes) -> str:
    try:
        text = decode_text(content)
    except UnicodeDecodeError:  # Excel saves CSV in cp1252, and results that 0.1.0 stored that way must still open.
        text = content.decode("cp1252", "replace")
    if "\0" in text:
        raise InvalidInputError("is not text. Write JSON or CSV.")
    return text


def _unique_names(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in values:
            raise InvalidInputError(f"has {quote(name)} twice. Give each result its own name.")
        if len(name) > _MAX_NAME_LENGTH or len(values) == MAX_VALUES:
            raise InvalidInputError(_TOO_MANY)
        values[name] = value
    return values


def _documents(text: str) -> Iterator[_Pairs]:
    decoder, at = json.JSONDecoder(object_pairs_hook=_unique_names, parse_int=float), 0
    try:
        while start := _NOT_SPACE.search(text, at):
            document, at = decoder.raw_decode(text, start.start())
            yield _flatten(document, "", 0)
    except json.JSONDecodeError as error:
        fix = " A Python dict is not JSON: use json.dump." if text[error.pos : error.pos + 1] == "'" else ""
        raise InvalidInputError(
            f"is not valid JSON at line {error.lineno}: {error.msg.removesuffix(' at')}.{fix}"
        ) from None
    except RecursionError:
        raise InvalidInputError(_TOO_DEEP) from None


def _flatten(data: object, name: str, depth: int) -> _Pairs:
    if depth > _MAX_DEPTH:
        raise InvalidInputError(_TOO_DEEP)
    if isinstance(data, list) and (entries := _entries(data)):
        yield from _flatten(_unique_names(entries), "" if name == "metrics" else name, depth + 1)
    # This and the next branch are how pandas writes a single row.
    elif isinstance(data, list) and len(data) == 1 and isinstance(data[0], dict):
        yield from _flatten(data[0], name, depth + 1)
    elif isinstance(data, dict) and depth == 1 and list(data) == ["0"]:
        yield from _flatten(data["0"], name, depth + 1)
    elif isinstance(data, list | dict):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _flatten(item, f"{name}.{key}" if name else str(key), depth + 1)
    elif isinstance(data, str):  # Some writers have no other way to say NaN.
        yield name, float(data) if re.fullmatch(NUMBER, data.strip()) else data
    else:
        yield name, data if data is None or isinstance(data, float) else str(data).lower()


def _entries(items: list[Any]) -> list[tuple[str, Any]] | None:
    """Return the pairs in a list like Kubeflow Pipelines' [{"name": "accuracy", "value": 0.9}], or else None."""
    entries = []
    for item in items:
        folded = (
            {key.lower(): value for key, value in item.items() if key != "format"} if isinstance(item, dict) else {}
        )
        name, value = (next((key for key in keys if key in folded), None) for keys in (_NAME_KEYS, _VALUE_KEYS))
        if len(folded) != 2 or not name or not value or not isinstance(folded[name], str):
            return None
        entries.append((folded[name], folded[value]))
    return entries


def _table(text: str) -> _Pairs:
    cells, delimiter = _rows(text)
    read = _cell_reader([cell for row in cells for cell in row], delimiter)
    header, *rows = cells
    if len(header) == 2 and isinstance(read(header[0]), str) and isinstance(read(header[1]), float):
        header, rows = ["name", "value"], cells
    elif header == ["", "0"]:  # pandas writes a Series with this header.
        header = ["name", "value"]
    columns = [[read(cell) for cell in column] for column in zip(*rows, strict=True)]
    folded = [name.lower() for name in header]
    name, value = (
        next((folded.index(key) for key in keys if key in folded), None) for keys in (_NAME_KEYS, _VALUE_KEYS)
    )
    texts = [at for at, column in enumerate(columns) if all(isinstance(each, str) for each in column)]
    numeric = sum(bool(title) and float in map(type, each) for title, each in zip(header, columns, strict=False))
    if name is not None and value is not None and numeric <= 1:
        yield from ((row[name], read(row[value])) for row in rows if row[name])
    # Of a history, only the last values count.
    elif len(rows) == 1 or len(header) == 1 or set(folded) & set(STEP_NAMES):
        lasts = (next((each for each in reversed(column) if each is not None), None) for column in columns)
        yield from ((title, last) for title, last in zip(header, lasts, strict=False) if title)
    else:
        label = texts[0] if texts and header[0] else 0
        named = [(title, at) for at, title in enumerate(header) if title and at != label]
        yield from ((f"{row[label]}.{title}", read(row[at])) for row in rows for title, at in named)


def _rows(text: str) -> tuple[list[list[str]], str]:
    """Return the rows of a CSV table, padded to one length, and its delimiter."""
    lines = [(at, line) for at, line in enumerate(io.StringIO(text), 1) if line.strip()]
    if declared := re.fullmatch(r'(?i)"?sep=([^"\n])"?\s*', lines[0][1]):
        delimiter, lines = declared[1], lines[1:]
    else:
        bare = [re.sub(r'"[^"]*"', "x", line) for _, line in lines[:20]]
        # A title may stand above the names. In a single column, a comma is a decimal one.
        names = (at for at, line in enumerate(bare[:-1]) if re.search(r"[\t;,] ?[^\W\d]", line))
        start = 0 if _DELIMITER.search(bare[0].rstrip("\t;,\n")) else next(names, 0)
        delimiter, lines = next((each for each in "\t;," if each in bare[start]), ";"), lines[start:]
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            width = len(rows[0]) if rows else max((at for at, cell in enumerate(cells, 1) if cell), default=0)
            if any(cells[width:]):
                raise csv.Error("it has more cells than the row of names. With decimal commas, put ; between cells")
            rows += [cells[:width] + [""] * (width - len(cells))] if any(cell.strip("-") for cell in cells) else []
            if len(rows) * width > 2 * MAX_VALUES:
                raise InvalidInputError(_TOO_MANY)
    except csv.Error as error:
        raise InvalidInputError(f"is not valid CSV at line {lines[reader.line_num - 1][0]}: {error}.") from None
    if not rows:
        raise InvalidInputError("is empty.")
    return rows, delimiter


def _cell_reader(cells: list[str], delimiter: str) -> Callable[[str], Value]:
    """Return a parser for this table's cells. What 1,234 and 1.234 mean depends on the table's other numbers."""

    def is_decimal(mark: str) -> bool:
        fractions = (
            cell for cell in cells if re.fullmatch(rf"[-+]?[0-9.,]*[{mark}][0-9]+([eE][-+]?[0-9]+| ?%)?", cell)
        )
        return any(not re.fullmatch(_GROUPED.format(mark), cell) for cell in fractions)

    comma, point = is_decimal(","), is_decimal(".")
    separators = {".": comma and not point, ",": point and not comma}

    def read(cell: str) -> Value:
        if cell.lower() in _EMPTY:
            return None
        text = normalize("NFKC", cell).replace("\u2212", "-")
        text = re.sub("(?<=[0-9])[ '](?=[0-9]{3})", "", text).removesuffix("%").strip()
        for mark, other in (".,", ",."):
            grouped = re.fullmatch(rf"{_GROUPED.format(mark)}(?P<fraction>[{other}][0-9]+)?", text)
            if grouped and (grouped["fraction"] or separators[mark] or text.count(mark) > 1):
                text = text.replace(mark, "")
                break
            if grouped and mark == "," and comma == point and delimiter != ";":
                raise InvalidInputError(
                    f"has {quote(cell)}, which may be a fraction or thousands. Use a point, or no mark."
                )
        if not re.fullmatch(NUMBER, text := text.replace(",", ".")):
            return cell
        return parse_percentage(text) if cell.endswith("%") else float(text)

    return read
