"""Describe where a number stands in a line, and what it means."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from oarlock.core.measures import NUMBER, parse_percentage
from oarlock.core.metrics.names import Name

VALUE = rf"(?:[-+]?[0-9]++(?:,[0-9]++)++(?:\.[0-9]++)?|(?>{NUMBER}))"
"""This matches a number, perhaps with commas in it."""

POSITION, TOTAL = "position", "total"
"""These two counters say how far a progress bar has got."""


class Field(NamedTuple):
    start: int
    end: int
    name: Name | str
    """This is the name of a metric, or as plain text the name of a counter, such as `epoch`."""
    convert: Callable[[str], float] = float


def field_at(start: int, text: str, name: Name | str, *, is_percentage: bool = False) -> Field:
    """Return the field for a text that matches `VALUE`."""
    if "," in text:
        return Field(start, start + len(text), name, _grouped_percentage if is_percentage else _grouped)
    return Field(start, start + len(text), name, parse_percentage if is_percentage else float)


def parse_ratio(text: str) -> float:
    part, whole = map(float, text.split("/"))
    return part / whole if whole else math.nan


def _grouped(text: str) -> float:
    """Read `12,345.6` as thousands, `0,5` as a fraction, and any other list of numbers as its first."""
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?", text):
        return float(text.replace(",", ""))
    return float(text.replace(",", ".") if text.count(",") == 1 and "." not in text else text.partition(",")[0])


def _grouped_percentage(text: str) -> float:
    return parse_percentage(str(_grouped(text)))
