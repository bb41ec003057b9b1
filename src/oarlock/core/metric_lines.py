"""Find the numbers in a line of a program's output: `name=value` pairs, a JSON object, or a framework's own report."""

import json
import re
from collections.abc import Iterator

from oarlock.core.measures import NUMBER, STEP_NAMES, better, parse_percentage
from oarlock.core.text import printable

_MAX_LINE_LENGTH, _MAX_NAME_LENGTH, _MAX_DEPTH = 20_000, 100, 5
_START, _END = r"(?<![^\s,;|\[])", r"(?:/[0-9]+)?(?=$|[\s,;|\]]|[.:](?:\s|$))"  # The value of epoch=3/10 is 3.
# A pair must not be a flag, or the start of an address or a version.
_PAIR = re.compile(rf"{_START}([A-Za-z_][\w./@-]{{0,99}})( = |=|: ?)({NUMBER})(%?){_END}")
_COUNTER = re.compile(rf"{_START}((?i:{'|'.join(STEP_NAMES)})) ([0-9]{{1,18}}){_END}")
_ROUND = re.compile(r"\[([0-9]{1,18})\]\t")  # XGBoost and LightGBM start each round's line this way.
_WRAPPED = re.compile(rf"\b(?:tensor|Array|np\.\w+)\(({NUMBER})(?:,[^()]*)?\)")
_CALL = re.compile(r"\w\([^()]*\)")
_JSON_LITERALS = {"nan": "NaN", "inf": "Infinity", "None": "null", "True": "true", "False": "false"}


def read_line(line: str) -> dict[str, float]:
    if (
        len(line) > _MAX_LINE_LENGTH
        or line.startswith("oarlock: ")
        or not re.search(r"[0-9]|[=:] ?-?(?i:nan|inf)", line)
    ):
        return {}
    found = {"round": float(start[1])} if (start := _ROUND.match(line)) else {}
    line = _WRAPPED.sub(r"\1", printable(line.replace("\t", " ")))
    if "{" in line and line.rstrip().endswith("}") and (data := _parse_object(line[line.find("{") :])) is not None:
        return dict(_numbers(data, "", 0))
    line = _CALL.sub("", line)
    found |= {name.lower(): float(value) for name, value in _COUNTER.findall(line)}
    for name, mark, value, percent in _PAIR.findall(line):
        if mark == "=" or _looks_like_metric(name):
            found[name] = parse_percentage(value) if percent else float(value)
    return found


def _looks_like_metric(name: str) -> bool:
    """Return whether a name before a colon is a metric's. Most are not, as in exit codes, tracebacks and timestamps."""
    return name.lower() in (*STEP_NAMES, "lr", "learning_rate") or (
        bool(better(name)) and not name.endswith(("Error", "ERROR"))
    )


def _parse_object(text: str) -> object:
    """Parse a JSON object, or a dict that Python printed. Return None if the text is neither."""
    as_json = re.sub(r"(?<=: )(-?)(nan|inf|None|True|False)\b", lambda word: word[1] + _JSON_LITERALS[word[2]], text)
    for each in (text, as_json.replace("'", '"')):
        try:
            return json.loads(each, parse_int=float)
        except (ValueError, RecursionError):
            continue
    return None


def _numbers(data: object, name: str, depth: int) -> Iterator[tuple[str, float]]:
    if isinstance(data, dict) and depth < _MAX_DEPTH:
        for key, item in data.items():
            yield from _numbers(item, printable(f"{name}.{key}" if name else key), depth + 1)
    elif isinstance(data, float | str) and 0 < len(name) <= _MAX_NAME_LENGTH and re.fullmatch(NUMBER, str(data)):
        yield name, float(data)
