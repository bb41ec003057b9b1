"""Read the values of options with Oarlock's own parsers."""

from collections.abc import Callable
from datetime import datetime

import click

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote
from oarlock.core.values import parse_duration


class ParsedType(click.ParamType):  # type: ignore[type-arg]
    """This parameter type reads an option's text with one of Oarlock's own parsers."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value)
        except InvalidInputError as error:
            self.fail(str(error), param, ctx)


def parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.upper()).astimezone()
    except (ValueError, OverflowError):
        raise InvalidInputError(f"{quote(text)} is not a time. Write it like 2026-03-01T14:30:00Z.") from None


def _parse_age(text: str) -> float:
    """Parse a duration. As in Arena, a bare number means seconds."""
    return parse_duration(f"{text}s" if text.isdigit() else text)


DURATION, AGE, TIME = (
    ParsedType("duration", parse_duration),
    ParsedType("duration", _parse_age),
    ParsedType("time", parse_time),
)
