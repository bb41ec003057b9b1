"""This module defines `oarlock config`."""

import click

from oarlock.cli.arena_compat import Group
from oarlock.cli.messages import notify
from oarlock.cli.options import output_option
from oarlock.cli.views.output import show
from oarlock.cli.views.tables import table
from oarlock.config import SETTINGS, Config


@click.group("config", cls=Group, invoke_without_command=True)
@output_option
@click.pass_context
def config_command(ctx: click.Context, output: str) -> None:
    """Show or change settings."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(config_list, output=output)


@config_command.command("list")
@output_option
def config_list(output: str) -> None:
    """Show every setting, and where Oarlock keeps its files."""
    config = Config()
    settings = {key: config.explain(key) for key in SETTINGS}
    rows = [(key, value or "-", source, SETTINGS[key].help) for key, (value, source) in settings.items()]
    places = {"file": str(config.file), "state": str(config.state)}
    show(
        output,
        lambda: {"settings": {key: value for key, (value, _) in settings.items()}, **places},
        lambda: f"{table([('KEY', 'VALUE', 'FROM', 'MEANING'), *rows])}\n\n{table(places.items())}",
    )


@config_command.command("get")
@click.argument("key")
@output_option
def config_get(key: str, output: str) -> None:
    """Print one setting."""
    value = Config().get(key)
    show(output, lambda: {key: value}, lambda: value or "")


@config_command.command("set")
@click.argument("key")
@click.argument("value")
def config_set(key: str, value: str) -> None:
    """Store a setting in the config file."""
    config = Config()
    config.set(key, value)
    if (source := config.explain(key)[1]) != "file":
        notify(f"{source} is set, and wins over the config file.")


@config_command.command("unset")
@click.argument("key")
def config_unset(key: str) -> None:
    """Return a setting to its default."""
    Config().unset(key)
