"""Accept what Arena's command line accepts: its flag syntax, its global flags and its aliases."""

import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from itertools import islice
from typing import Any

import click

from oarlock.core.text import printable, quote

UNSUPPORTED_COMMANDS = {"llm": "'oarlock serve --help' shows how to serve a model."}
"""This maps each of Arena's commands that Oarlock lacks to a hint for the user."""

ALIASES = {"ls": "list", "log": "logs", "del": "delete"}
_BOOLEANS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}  # Go's flags take these.
_UNUSED, _LEVEL = "oarlock.unused", "oarlock.loglevel"


def _record_unused_flag(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    if parameter.name == "loglevel" and value:
        ctx.meta[_LEVEL] = value
    if value and value not in ("info", "error"):
        ctx.meta.setdefault(_UNUSED, []).append(f"{parameter.opts[0]} {value}".removesuffix(" True"))


def _global_flags() -> list[click.Parameter]:
    common: dict[str, Any] = {"hidden": True, "expose_value": False, "callback": _record_unused_flag}
    return [
        click.Option(["--loglevel"], type=click.Choice(["debug", "info", "warn", "error"], False), **common),
        click.Option(["--arena-namespace"], **common),
        *(click.Option([name], is_flag=True, **common) for name in ("--helm-binary", "--pprof", "--trace")),
    ]


def wants_notices() -> bool:
    ctx = click.get_current_context(silent=True)
    return not ctx or ctx.meta.get(_LEVEL) != "error"


class Command(click.Command):
    """This command also accepts `--switch=false`, `-n=team`, and old spellings such as `--workerImage`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.params += _global_flags()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        switches: dict[str, bool] = {}
        rest = super().parse_args(ctx, list(self._normalize_args(ctx, iter(args), switches)))
        ctx.params |= {name: False for name, on in switches.items() if not on and name in ctx.params}
        return rest

    def invoke(self, ctx: click.Context) -> Any:
        if not isinstance(self, click.Group) and wants_notices():
            for flag in ctx.meta.pop(_UNUSED, ()):
                click.echo(printable(f"Note: {flag} is Arena's, and has no effect in Oarlock."), err=True)
        return super().invoke(ctx)

    def _options(self, ctx: click.Context) -> dict[str, click.Option]:
        return {name: each for each in self.get_params(ctx) if isinstance(each, click.Option) for name in each.opts}

    def _normalize_args(self, ctx: click.Context, words: Iterator[str], switches: dict[str, bool]) -> Iterator[str]:
        options = self._options(ctx)
        for word in words:
            if word == "--" or (isinstance(self, click.Group) and not word.startswith("-")):
                yield from (word, *words)
                return
            name, equals, value = word.partition("=")
            name = name if name in options else re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower()
            if (option := options.get(name) if word[:2] == "--" or name == word[:2] else None) is None:
                yield word
            elif not option.is_flag:
                yield from (name, *([value] if equals else islice(words, 1)))
            elif equals and value.lower() not in _BOOLEANS:
                ctx.fail(f"{name}: {quote(value)} is neither true nor false. Write {name} or {name}=false.")
            else:
                switches[str(option.name)] = _BOOLEANS[value.lower() if equals else "true"]
                yield from [name] * switches[str(option.name)]


class Group(Command, click.Group):
    """This group accepts Arena's aliases, and imports each of its `lazy_commands` only when it is needed."""

    command_class = Command

    def __init__(self, *arguments: Any, lazy_commands: Mapping[str, str] | None = None, **options: Any) -> None:
        """`lazy_commands` maps a command's name to its module in `oarlock.cli.commands`."""
        super().__init__(*arguments, **options)
        self._lazy_commands = lazy_commands or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *self._lazy_commands])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if module := self._lazy_commands.get(name):
            command: click.Command = getattr(import_module(f"oarlock.cli.commands.{module}"), f"{module}_command")
            return command
        return super().get_command(ctx, name)

    def remaining_args(self, ctx: click.Context, args: list[str]) -> Iterator[str]:
        """Yield the arguments other than the group's own flags and their values."""
        options, words = self._options(ctx), self._normalize_args(ctx, iter(args), {})
        for word in words:
            if word not in options or word in ctx.help_option_names:
                yield word
            elif not options[word].is_flag:
                next(words, None)
