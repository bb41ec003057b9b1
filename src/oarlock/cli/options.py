"""Declare the options that many commands share."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])
_BACKEND_OPTIONS = (
    ("--on", "local|kubernetes", "Where jobs run. By default OARLOCK_ON, else the config file, else local."),
    ("-n --namespace", "NAME", "The cluster's namespace. By default, the context's."),
    ("--context", "NAME", "The kubeconfig's context. Implies kubernetes."),
    ("--config kubeconfig", "FILE", "The kubeconfig. Implies kubernetes."),
)


def _store_client_option(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    if value:
        ctx.meta.setdefault("oarlock.client", {})[parameter.name] = value


def backend_options(command: _Command) -> _Command:
    """Add the options that choose the backend. They may stand before or after the command's name."""
    for names, metavar, help in reversed(_BACKEND_OPTIONS):
        option = click.option(
            *names.split(), metavar=metavar, help=help, expose_value=False, callback=_store_client_option
        )
        command = option(command)
    return command


def use_utf8() -> None:
    """JSON and YAML are UTF-8, whatever the locale is."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)


def _prepare_output(_ctx: click.Context, _parameter: click.Parameter, output: str) -> str:
    if output in ("json", "yaml", "job"):
        use_utf8()
    return output


def output_choice(*more: str, help: str = "") -> Callable[[_Command], _Command]:
    choice = click.Choice(["wide", "json", "yaml", *more], case_sensitive=False)
    return click.option(
        "-o",
        "--output",
        type=choice,
        default="wide",
        callback=_prepare_output,
        help=f"Text for people, or data for programs.{help}",
    )


output_option = output_choice()
_higher = click.option(
    "--higher", metavar="METRIC", multiple=True, help="Higher values of this metric are better. Repeatable."
)
_lower = click.option(
    "--lower", metavar="METRIC", multiple=True, help="Lower values of this metric are better. Repeatable."
)


def direction_options(command: _Command) -> _Command:
    return _higher(_lower(command))


kind_option = click.option(
    "-T",
    "--type",
    "kind",
    metavar="KIND",
    help="Only jobs of this kind.",
    expose_value=False,
    callback=_store_client_option,
)


def client_options() -> dict[str, Any]:
    """Return the arguments for `Client` that were given on the command line."""
    options: dict[str, Any] = click.get_current_context().meta.get("oarlock.client", {})
    return options
