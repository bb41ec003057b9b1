"""Read the values of options with Oarlock's own parsers."""

from collections.abc import Callable

import click

from oarlock.core.errors import InvalidInputError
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


DURATION = ParsedType("duration", parse_duration)
