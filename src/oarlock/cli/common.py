"""What the commands share: the client, common options, and the ways of printing."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from oarlock.errors import InvalidInputError, OarlockError
from oarlock.text import printable

if TYPE_CHECKING:
    from oarlock.client import Client

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _remember(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    if value is not None:
        ctx.meta[f"oarlock.{parameter.name}"] = value


def backend_options(command: _Command) -> _Command:
    """Options that may stand before or after the command's name."""
    help = "Where jobs run. By default OARLOCK_ON, else the config file, else local."
    return click.option("--on", metavar="BACKEND", help=help, expose_value=False, callback=_remember)(command)


output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["wide", "json", "yaml"], case_sensitive=False),
    default="wide",
    help="Text for people, or data for programs.",
)


def _job_names(_ctx: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    from oarlock.client import Client

    with suppress(OarlockError):
        return [status.name for status in Client().list() if status.name.startswith(start)]
    return []


name_argument = click.argument("name", shell_complete=_job_names)
names_argument = click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=_job_names)


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """An option whose text one of our own parsers reads."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value)
        except InvalidInputError as error:
            self.fail(str(error), param, ctx)


def _parse_duration(text: str) -> float:
    from oarlock.job.values import parse_duration

    return parse_duration(text)


DURATION = Parsed("duration", _parse_duration)


def open_client() -> "Client":
    from oarlock.client import Client

    return Client(click.get_current_context().meta.get("oarlock.on"), notify=lambda notice: say(f"Note: {notice}"))


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    sys.stdout.flush()
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def report(error: OarlockError) -> None:
    say(f"Error: {error}")


def show(output: str, data: Callable[[], object], text: Callable[[], str]) -> None:
    """Print a result in the form that `-o` asks for."""
    if output == "json":
        import json

        print(json.dumps(data(), indent=4))
    elif output == "yaml":
        import yaml

        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        print(yaml.dump(data(), Dumper=dumper, sort_keys=False, width=10_000), end="")
    elif lines := text():
        print("\n".join(map(printable, lines.split("\n"))))
    sys.stdout.flush()


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    layout = indent + "  ".join(f"{{:{max(*map(len, column), 1)}}}" for column in zip(*cells, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in cells)
