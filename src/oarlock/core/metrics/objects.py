"""Find the numbers in a JSON object, or in a dict that Python has printed."""

import json
import re
from contextlib import suppress

from oarlock.core.measures import NUMBER
from oarlock.core.metrics.fields import Field
from oarlock.core.metrics.names import NOT_METRICS, Name, counter_of, has_phase
from oarlock.core.text import printable

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_START = re.compile(rf"\{{ *(?:{_STRING}) *:")
_TOKEN = re.compile(
    rf"""(?P<key>{_STRING}|(?<![\w.])[0-9]++)\ *+:(?:\ *+(?P<quote>["']?)(?P<value>(?>{NUMBER}))(?P=quote)(?=\ *[,}}]))?
    | {_STRING} | (?P<open>[{{\[]) | (?P<close>[}}\]])""",
    re.VERBOSE,
)
_MAX_NAME_LENGTH, _MAX_DEPTH = 100, 5


def find_object(line: str) -> tuple[int, int, list[tuple[str, int, int]]] | None:
    """Return where the line's first object starts and ends, and the dotted name and the span of each number in it."""
    if not (start := _START.search(line)):
        return None
    path: list[str | None] = []  # None stands for a list, whose items have no names.
    key, numbers = "", list[tuple[str, int, int]]()
    for token in _TOKEN.finditer(line, start.start()):
        if token["open"]:
            path.append(key if token["open"] == "{" else None)
        elif token["close"]:
            path.pop()
            if not path:
                return start.start(), token.end(), numbers
        elif token["key"]:
            key = _unquote(token["key"])
            if token["value"] and len(path) <= _MAX_DEPTH and None not in path:
                numbers.append((".".join(filter(None, [*path, key])), *token.span("value")))
    return None


def object_fields(numbers: list[tuple[str, int, int]], phase: str) -> list[Field]:
    return [
        Field(start, end, counter_of(name) or Name(name, "" if has_phase(name) else phase))
        for name, start, end in numbers
        if 0 < len(name) <= _MAX_NAME_LENGTH and name.lower() not in NOT_METRICS
    ]


def _unquote(key: str) -> str:
    if "\\" in key:
        with suppress(ValueError):
            return printable(json.loads(key)).encode(errors="replace").decode()
    return key.strip("\"'")
