"""What the commands share: the client, common options, and the ways of printing."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from oarlock.cli.arena import wants_notices
from oarlock.core.errors import InvalidInputError, OarlockError
from oarlock.core.text import printable

if TYPE_CHECKING:
    from oarlock.client import Client

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Status = TypeVar("_Status")
_BACKEND_OPTIONS = (
    ("--on", "local|kubernetes", "Where jobs run. By default OARLOCK_ON, else the config file, else local."),
    ("-n --namespace", "NAME", "The cluster's namespace. By default, the context's."),
    ("--context", "NAME", "The kubeconfig's context. Implies kubernetes."),
    ("--config kubeconfig", "FILE", "The kubeconfig. Implies kubernetes."),
)


def _remember(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    if value:
        ctx.meta.setdefault("oarlock.client", {})[parameter.name] = value


def backend_options(command: _Command) -> _Command:
    """Options that may stand before or after the command's name."""
    for names, metavar, help in reversed(_BACKEND_OPTIONS):
        option = click.option(*names.split(), metavar=metavar, help=help, expose_value=False, callback=_remember)
        command = option(command)
    return command


def output_choice(*more: str, help: str = "") -> Callable[[_Command], _Command]:
    choice = click.Choice(["wide", "json", "yaml", *more], case_sensitive=False)
    return click.option(
        "-o", "--output", type=choice, default="wide", help=f"Text for people, or data for programs.{help}"
    )


output_option = output_choice()
_higher = click.option("--higher", metavar="METRIC", multiple=True, help="More of it is better. Repeatable.")
_lower = click.option("--lower", metavar="METRIC", multiple=True, help="Less of it is better. Repeatable.")


def direction_options(command: _Command) -> _Command:
    return _higher(_lower(command))


kind_option = click.option(
    "-T", "--type", "kind", metavar="KIND", help="Only jobs of this kind.", expose_value=False, callback=_remember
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
    from oarlock.core.values import parse_duration

    return parse_duration(text)


DURATION = Parsed("duration", _parse_duration)


def place() -> dict[str, Any]:
    """What the command line says of the client."""
    options: dict[str, Any] = click.get_current_context().meta.get("oarlock.client", {})
    return options


def open_client(**changes: Any) -> "Client":
    from oarlock.client import Client

    options: dict[str, Any] = {"notify": notify, **place(), **changes}
    return Client(**options)


def place_flags() -> str:
    """The flags that picked the backend, for a command that we suggest."""
    import shlex

    given = place()
    flags = {"on": "--on", "namespace": "-n", "context": "--context", "kubeconfig": "--config"}
    return "".join(f" {flag} {shlex.quote(given[key])}" for key, flag in flags.items() if key in given)


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    sys.stdout.flush()
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def notify(notice: str) -> None:
    if wants_notices():
        say(f"Note: {notice}")


def report(error: OarlockError) -> None:
    say(f"Error: {error}")


def show(output: str, data: Callable[[], object], text: Callable[[], str]) -> None:
    """Print a result in the form that `-o` asks for."""
    if output == "json":
        import json

        print(json.dumps(data(), indent=4))
    elif output == "yaml":
        from oarlock.formats.document import to_yaml

        print(to_yaml(data()), end="")
    elif lines := text():
        print("\n".join(map(printable, lines.split("\n"))))
    sys.stdout.flush()


def show_csv(rows: Iterable[Sequence[object]]) -> None:
    import csv

    def cell(value: object) -> object:
        if isinstance(value, float):
            return "NaN" if value != value else repr(value).removesuffix(".0")
        if not isinstance(value, str):
            return value
        text = printable(value)  # A spreadsheet would run text that starts like a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    csv.writer(sys.stdout, lineterminator="\n").writerows(map(cell, row) for row in rows)
    sys.stdout.flush()


def for_each(
    names: Iterable[str],
    change: Callable[[str], _Status],
    output: str,
    data: Callable[[_Status], object],
    describe: Callable[[_Status], str],
) -> None:
    """Go on past one that fails, and exit with 1 at the end."""
    changed, failed = [], False
    for name in dict.fromkeys(names):
        try:
            changed.append(change(name))
        except OarlockError as error:
            report(error)
            failed = True
    show(output, lambda: list(map(data, changed)), lambda: "\n".join(map(describe, changed)))
    if failed:
        raise click.exceptions.Exit(1)


def show_documents(output: str, documents: list[dict[str, Any]]) -> None:
    """YAML documents, as kubectl reads them. In JSON a list, which for Kubernetes objects is a `List`."""
    if output == "json":
        objects = {"apiVersion": "v1", "kind": "List", "items": documents}
        show(output, lambda: objects if "apiVersion" in documents[0] else documents, str)
        return
    for at, document in enumerate(documents):
        print("---\n" * bool(at), end="")
        show("yaml", document.copy, str)


def facts(values: Mapping[str, object]) -> str:
    return table((f"{name}:", value) for name, value in values.items() if value)


def listed(header: Sequence[str], rows: Iterable[tuple[str | None, Sequence[object]]], namespaces: bool) -> str:
    """Each row comes after its namespace, which only `-A` shows."""
    every = [("NAMESPACE", header), *((namespace or "N/A", row) for namespace, row in rows)]
    return table([namespace, *row] if namespaces else row for namespace, row in every)


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    layout = indent + "  ".join(f"{{:{max(*map(len, column), 1)}}}" for column in zip(*cells, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in cells)
