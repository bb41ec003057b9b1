"""The parameters of a sweep, and the points that grid and random search choose among them."""

import math
import random
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote

Point = tuple[float, ...]
"""A point has a number for each parameter: its value, or for a list of choices the position of one."""
ParameterValue = str | float | bool | None

PARAMETER_NAME = r"[-\w][-\w.]{0,62}"
_MAX_BOUND = Decimal("1e15")
_DIGITS = 6
_DRAWS = 100
_WHOLE = r"[-+]?[0-9]{1,15}"
_DECIMAL = r"[-+]?(?:[0-9]{1,20}(?:\.[0-9]{1,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"
_JSON_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?"
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_HOW = "Write it like 2..8, 0.1..0.9, 1e-5..1e-2:log or 0..1:0.25, or give a list such as adam,sgd."


@dataclass(frozen=True)
class Parameter:
    """A parameter has either choices or a range. A range's numbers stay text, so that its steps are exact."""

    name: str
    choices: tuple[str, ...] = ()
    low: str = ""
    high: str = ""
    step: str = ""
    is_log: bool = False

    @property
    def is_whole(self) -> bool:
        return all(re.fullmatch(_WHOLE, each) for each in (self.low, self.high, self.step or "1"))

    @property
    def size(self) -> int | None:
        """How many values it has, or None if it is a continuous range."""
        if self.choices:
            return len(self.choices)
        if not self.step and not self.is_whole:
            return None
        return int((Decimal(self.high) - Decimal(self.low)) / Decimal(self.step or 1)) + 1

    def at(self, position: int) -> float:
        """Return a point's number for one of its `size` values."""
        if self.choices:
            return position
        value = Decimal(self.low) + position * Decimal(self.step or 1)
        return int(value) if self.is_whole else float(value)

    def nearest(self, number: float) -> float:
        """Return the point's number for a value that was drawn. A fraction gets no more digits than its range needs."""
        if self.choices:
            return int(number)
        low, high = float(self.low), float(self.high)
        if size := self.size:
            return self.at(min(max(round((number - low) / float(self.step or 1)), 0), size - 1))
        shared_digits = max(int(math.log10(max(abs(low), abs(high)) / (high - low))), 0)
        return min(max(float(f"{number:.{_DIGITS + shared_digits}g}"), low), high)

    def draw(self, source: random.Random) -> float:
        if (size := self.size) and not self.is_log:
            return self.at(source.randrange(size))
        margin = 0.5 if self.is_whole else 0  # Each whole number stands for all that round to it.
        low, high = float(self.low) - margin, float(self.high) + margin
        if self.is_log:
            return self.nearest(math.exp(source.uniform(math.log(low), math.log(high))))
        return self.nearest(source.uniform(low, high))

    def text(self, number: float) -> str:
        """Return the value as a command gets it. A choice stays as it was written."""
        return self.choices[int(number)] if self.choices else repr(number)

    def value(self, number: float) -> ParameterValue:
        """Return the value as JSON has it."""
        return self._values[int(number)] if self.choices else number

    @cached_property
    def _values(self) -> Sequence[ParameterValue]:
        """Choices such as 3.1 and 3.10 stay text, since as numbers they could not be told apart."""
        typed = list(map(_typed, self.choices))
        return typed if len(set(map(repr, typed))) == len(typed) else self.choices


def _typed(text: str) -> ParameterValue:
    if match := re.fullmatch(_JSON_NUMBER, text):
        return float(text) if match.lastindex else int(text)
    return _CONSTANTS.get(text, text)


def parse_parameter_name(text: str) -> str:
    if not re.fullmatch(PARAMETER_NAME, text, re.ASCII):
        raise InvalidInputError(
            f"{quote(text)} cannot name a parameter. Use up to 63 letters, digits, '_', '-' and '.'."
        )
    return text


def parse_parameter(name: str, given: str | Sequence[str]) -> Parameter:
    """Read a list of choices, or text that is a range or has choices with commas between them."""
    if isinstance(given, str):
        if ".." in given and not re.search("[,/]", given):
            return _parse_range(name, given)
        given = [choice.strip() for choice in given.split(",")]
        if not all(given):
            raise InvalidInputError(f"{name} has an empty value. {_HOW}")
        for choice in (each for each in given if re.fullmatch(rf"{_DECIMAL}\.\.{_DECIMAL}(:.*)?", each)):
            raise InvalidInputError(
                f"{name} has the range {quote(choice)} in a list. Give one range, or list each value."
            )
    if not given:
        raise InvalidInputError(f"{name} has no values. {_HOW}")
    seen = set()
    for choice in given:
        if choice in seen:
            raise InvalidInputError(f"{name} has the value {quote(choice)} twice. Keep one of the two.")
        seen.add(choice)
    return Parameter(name, choices=tuple(given))


def _parse_range(name: str, text: str) -> Parameter:
    parts = re.fullmatch(rf"\s*({_DECIMAL})\s*\.\.\s*({_DECIMAL})\s*(?::\s*(?:((?i:log))|({_DECIMAL}))\s*)?", text)
    if not parts or "..." in text:
        raise InvalidInputError(f"{quote(text)} is not a range for {name}. {_HOW}")
    parameter = Parameter(name, low=parts[1], high=parts[2], is_log=bool(parts[3]), step=parts[4] or "")
    low, high, start = Decimal(parameter.low), Decimal(parameter.high), f"{name}'s range {quote(text)}"
    if max(abs(low), abs(high)) > _MAX_BOUND:
        raise InvalidInputError(f"{start} is too wide. Keep its ends within {_MAX_BOUND:g} of 0.")
    if float(low) >= float(high):
        raise InvalidInputError(f"{start} does not rise. Put the smaller number first, or give one value.")
    if parameter.is_log and low <= 0:
        raise InvalidInputError(f"{start} is on a log scale, which has no {parameter.low}. Start it above 0.")
    if parameter.step and not max(abs(low), abs(high)) / _MAX_BOUND <= Decimal(parameter.step) <= high - low:
        raise InvalidInputError(f"{start} has a step that does not fit it. Use one above 0 and up to {high - low}.")
    return parameter


def grid_size(parameters: Sequence[Parameter]) -> int | None:
    """Return how many points there are, or None if a parameter is continuous."""
    return math.prod(parameter.size or 0 for parameter in parameters) or None


def grid_point(parameters: Sequence[Parameter], position: int) -> Point:
    """Return the grid's point at that position. The last parameter changes fastest."""
    numbers = []
    for parameter in reversed(parameters):
        position, own = divmod(position, parameter.size or 1)
        numbers.append(parameter.at(own))
    return tuple(reversed(numbers))


def random_point(parameters: Sequence[Parameter], seed: str, tried: Container[Point]) -> Point | None:
    """Return a point that has not been tried, or None if there is none. The same arguments give the same point."""
    source = random.Random(seed)

    def candidates() -> Iterator[Point]:
        for _ in range(_DRAWS):
            yield tuple(parameter.draw(source) for parameter in parameters)
        if size := grid_size(parameters):  # Few points are left, so look for one in order.
            first = source.randrange(size)
            yield from (grid_point(parameters, (first + offset) % size) for offset in range(size))

    return next((point for point in candidates() if point not in tried), None)
