"""Check and apply a regular expression that the user gave for finding metrics."""

import re
import warnings
from collections.abc import Iterator

from oarlock.core.errors import InvalidInputError
from oarlock.core.measures import NUMBER, STEP_NAMES, parse_percentage
from oarlock.core.text import quote

_HOW = r"Name each group for its metric, as in 'cost (?P<loss>\S+)', or give two groups: a name and a value."
_VALUE = re.compile(rf"\s*({NUMBER})\s*(%?)[\s,;.]*")


def parse_metric_pattern(text: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise InvalidInputError(f"{quote(text)} is not a regular expression: {error}. {_HOW}") from None
    names = {name.lower() for name in pattern.groupindex} - {*STEP_NAMES, "name"}
    if not names and (pattern.groupindex or pattern.groups != 2):
        raise InvalidInputError(f"{quote(text)} does not say which metric it finds. {_HOW}")
    return pattern


def find_values(pattern: re.Pattern[str], line: str) -> Iterator[tuple[str, float]]:
    """Yield the name and the value of each number that the pattern's groups find in the line."""
    for match in pattern.finditer(line):
        groups = match.groupdict() or {"name": match[1], "value": match[2]}
        if "name" in groups and "value" in groups:
            name, value = groups.pop("name"), groups.pop("value")
            groups[(name or "").strip()[:100]] = value
        for name, text in groups.items():
            if name and (number := _VALUE.fullmatch(text or "")):
                yield name, parse_percentage(number[1]) if number[2] else float(number[1])
