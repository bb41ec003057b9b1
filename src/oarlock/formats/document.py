"""Read YAML or JSON into plain data that remembers its lines, within fixed limits, and write YAML.

Every scalar but null stays the text that was written; the field that it fills gives it a type. Data that fills
no field of ours gets the types that kubectl would give it, from `Document.typed`.
"""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

from oarlock.core.errors import FieldPath, InvalidInputError
from oarlock.core.text import decode_text, match_spelling, quote

MAX_BYTES = 4 * 2**20
_MAX_DEPTH = 50
_TOO_DEEP = f"is nested over {_MAX_DEPTH} levels deep. No job needs that: flatten it."
_MAX_VALUES = 100_000
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = dict.fromkeys(("y", "yes", "true", "on"), True) | dict.fromkeys(("n", "no", "false", "off"), False)
_SYNTAX_FIXES = (
    (r"^ *\t", "Indent with spaces, not tabs."),
    ("\xa0", "Replace the no-break spaces near this line with plain ones."),
    (r"^```", "Remove the Markdown fence."),
    (r"^\s*(//|/\*)", "JSON has no comments. Remove it, or use YAML's #."),
    ("", "Check the indentation, and put text that holds ': ' or starts with a symbol in quotes."),
)
_DIRECTION_CONTROLS = "[\u202a-\u202e\u2066-\u2069]"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Mapping(dict[str, Any]):
    lines: dict[str | int, int]
    bare: set[str | int]
    """These keys have values that were written without quotes."""


class _List(list[Any]):
    lines: dict[str | int, int]
    bare: set[str | int]


class _Bare(str):
    """This marks a scalar that had no quotes, on its way to the mapping or list that holds it."""


class Document(NamedTuple):
    source: str
    data: Any
    layout: Any
    """This has the same structure as `data`, and knows the line of each item."""
    first_line: int
    from_json: Any = None
    """For JSON, this is the data with its own types."""

    def typed(self) -> Any:
        """Return the data with numbers and booleans where kubectl would read them."""
        return _typed(self.data) if self.from_json is None else self.from_json

    def locate(self, path: FieldPath) -> tuple[int, FieldPath]:
        """Return the line of a field, or of its nearest ancestor in the file, and the field's path as it was spelt."""
        return self._find(path)[1:]

    def part(self, path: FieldPath) -> "Document":
        layout, line, _ = self._find(path)
        from_json = self.from_json and reduce(getitem, path, self.from_json)
        return Document(self.source, reduce(getitem, path, self.data), layout, line, from_json)

    def _find(self, path: FieldPath) -> tuple[Any, int, FieldPath]:
        node, line, written = self.layout, self.first_line, list(path)
        for at, step in enumerate(path):
            lines = getattr(node, "lines", {})
            key = step if step in lines else match_spelling(str(step), map(str, lines))
            if key is None or key not in lines:
                if isinstance(node, str):  # The rest of the path points inside this one value.
                    del written[at:]
                break
            node, line, written[at] = node[key], lines[key], key
        return node, line, tuple(written)


def _typed(node: Any, is_bare: bool = False) -> Any:
    if isinstance(node, _Mapping):
        return {key: _typed(item, key in node.bare) for key, item in node.items()}
    if isinstance(node, _List):
        return [_typed(item, at in node.bare) for at, item in enumerate(node)]
    return _typed_scalar(node) if is_bare else node


def _typed_scalar(text: str) -> object:
    """Read a scalar by the rules of YAML 1.1, as kubectl does. Dates and times stay text."""
    if text in (text.lower(), text.upper(), text.capitalize()) and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    digits = text if text.startswith("_") else text.replace("_", "")
    if re.fullmatch(r"[-+]?0[0-7]{1,20}", digits):
        return int(digits, 8)
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,18}|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,20}|0b[01]{1,63})", digits):
        return int(digits, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]{1,40}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?", digits):
        return _number(digits)
    return text


def _number(text: str) -> int | float:
    """Read a decimal. A whole one becomes an integer, since the cluster refuses 80.0 for a port."""
    number = float(text)
    return int(number) if number.is_integer() else number


def read_documents(file: str | Path) -> list[Document]:
    """Read the documents that are not empty from a file, or from standard input for `-`."""
    source = "stdin" if file == "-" else str(file)
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInputError(f"{source}: cannot be read: {error.strerror}. Check the path.") from None
    return parse_documents(content, source)


def parse_documents(content: bytes, source: str) -> list[Document]:
    if len(content) > MAX_BYTES:
        raise InvalidInputError(f"{source}: is over 4 MiB. Keep code and data out of the job file.")
    try:
        text = decode_text(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"{source}:{line}: is not UTF-8 text. Save the file as UTF-8.") from None
    if (data := _as_json(text)) is not None:
        typed = json.loads(text, parse_int=_typed_scalar, parse_float=_number, parse_constant=str)
        # YAML rejects some JSON, such as an escaped emoji. So json gives the data, and YAML only its lines.
        with suppress(yaml.YAMLError):
            lenient = re.sub(r"(?i)\\ud[89a-f]", r"\\u00", text).replace("\t", " ")
            return [each._replace(data=data, from_json=typed) for each in _Builder(lenient, source).documents()]
        return [Document(source, data, None, 1, typed)]
    try:
        return list(_Builder(text, source).documents())
    except yaml.YAMLError as error:
        raise InvalidInputError(_syntax_error(error, text, source)) from None


def _as_json(text: str) -> object:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a repeated key, which the YAML reader reports with its line")
        return dict(pairs)

    with suppress(ValueError, RecursionError):
        data = json.loads(text, object_pairs_hook=mapping, parse_int=str, parse_float=str, parse_constant=str)
        return data if isinstance(data, dict) else None
    return None


def _syntax_error(error: yaml.YAMLError, text: str, source: str) -> str:
    """Word a syntax error. PyYAML's own message is not used, because it quotes the line, which may hold a secret."""
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        control = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start() if control else 0) + 1
        return f"{source}:{line}: holds a control character. Remove it, or check that this is a text file."
    line = error.problem_mark.line
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, and may meet its own limit first.
        return f"{source}:{line + 1}: {_TOO_DEEP}"
    nearby = "\n".join(text.splitlines()[max(line - 1, 0) : line + 1])
    fix = next(fix for pattern, fix in _SYNTAX_FIXES if re.search(pattern, nearby, re.MULTILINE))
    return f"{source}:{line + 1}: is not valid YAML or JSON: {error.problem}. {fix}"


class _Builder:
    """This builds data from the parser's events, so that each limit is checked before the work that it bounds."""

    def __init__(self, text: str, source: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self._source = source
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._characters = 0  # These count as if every alias were written out.

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (data := self._node(event, 0)) is not None:
                yield Document(self._source, data, data, _line(event))

    def _node(self, event: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            self._refuse(event, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._refuse(event, f"*{event.anchor} has no anchor before it. If it is text, put it in quotes.")
            node, values, characters = self._anchors[event.anchor]
            self._count(event, values, characters)
            return node
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|map|seq)", event.tag):
            self._refuse(event, f"{quote(event.tag)} is a YAML tag. If it is text, put it in quotes.")
        values, characters = self._values, self._characters
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1, len(event.value))
            node = None if event.implicit[0] and event.value in _NULLS else event.value
            if node and (event.implicit[0] or (event.tag and not event.tag.endswith(":str"))):
                node = _Bare(node)
        else:
            self._count(event, 1, 0)
            node = self._mapping(depth) if isinstance(event, yaml.MappingStartEvent) else self._list(depth)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values, self._characters - characters
        return node

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _list(self, depth: int) -> _List:
        items = _List()
        items.lines, items.bare = {}, set()
        for event in self._children():
            items.lines[len(items)] = _line(event)
            items.append(_unmarked(items, len(items), self._node(event, depth + 1)))
        return items

    def _mapping(self, depth: int) -> _Mapping:
        mapping = _Mapping()
        mapping.lines, mapping.bare = {}, set()
        merged: list[_Mapping] = []
        for event in self._children():
            key = self._node(event, depth + 1)
            value = self._node(next(self._events), depth + 1)
            if not isinstance(key, str):
                self._refuse(event, "has a key that is not text. If {{ }} is meant as text, put it in quotes.")
            if (key := str(key)) in mapping:
                self._refuse(event, f"{quote(key)} is already on line {mapping.lines[key]}. Keep one of the two.")
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(each, _Mapping) for each in merged):
                    self._refuse(event, "'<<' merges only mappings. Point it at one.")
            else:
                mapping[key], mapping.lines[key] = _unmarked(mapping, key, value), _line(event)
        for other in merged:
            for key in (key for key in other if key not in mapping):
                mapping[key], mapping.lines[key] = other[key], other.lines[key]
                mapping.bare |= other.bare & {key}
        return mapping

    def _count(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > _MAX_VALUES or self._characters > MAX_BYTES:
            problem = f"holds over {_MAX_VALUES:,} values or 4 MiB once its aliases are written out."
            self._refuse(event, f"{problem} Use fewer.")

    def _refuse(self, event: Any, problem: str) -> NoReturn:
        raise InvalidInputError(f"{self._source}:{_line(event)}: {problem}")


def _unmarked(holder: _Mapping | _List, key: str | int, node: Any) -> Any:
    if not isinstance(node, _Bare):
        return node
    holder.bare.add(key)
    return str(node)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quote text such as `1e3` and `y`, which PyYAML leaves bare and Kubernetes reads as a number and as true."""
        is_quantity = re.fullmatch(r"[0-9.]+[a-df-zA-DF-Z]i?", text)
        is_ambiguous = re.fullmatch(r"[-+.]?[0-9][\w.+-]*|[yYnN]", text) and not is_quantity
        needs_escape = re.search(f"[\x85\u2028\u2029]|{_DIRECTION_CONTROLS}", text)
        style = '"' if needs_escape else "|" if "\n" in text else "'" if is_ambiguous else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def to_yaml(data: object) -> str:
    """Write text of any script as it is. PyYAML escapes control characters, except those that reverse text."""
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=10_000, allow_unicode=True)
    return re.sub(_DIRECTION_CONTROLS, lambda control: f"\\u{ord(control[0]):04X}", text)
