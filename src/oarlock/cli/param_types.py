"""Read the values of options with Oarlock's own parsers."""

from collections.abc import Callable

import click

from oarlock.core.errors import InvalidInputError
from oarlock.core.values import parse_duration


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """An option whose text one of our own parsers reads."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value)
        except InvalidInputError as error:
            self.fail(str(error), param, ctx)


DURATION = Parsed("duration", parse_duration)
