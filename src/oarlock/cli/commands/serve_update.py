"""This module defines `oarlock serve update`."""

from functools import cache
from typing import Any

import click

from oarlock.cli.arena_compat import Group
from oarlock.cli.client import open_client
from oarlock.cli.messages import print_stderr
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.service_args import ServiceCommand, overrides_from, wait_option, wait_until_ready
from oarlock.cli.views.output import show
from oarlock.cli.views.services import ready_line, service_data
from oarlock.frameworks.servers import KINDS, find_kind
from oarlock.frameworks.servers.base import ServerKind
from oarlock.job.serving_status import NOTEBOOK

_ANY_KIND = "KIND"


class _Update(Group):
    """As in Arena, the kind may follow. Without it, the command has the flags of every kind."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [kind.name for kind in KINDS if kind.name != NOTEBOOK]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _update_command(find_kind(cmd_name))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = next(self.remaining_args(ctx, args), None)
        is_whole = first is None or first in ctx.help_option_names or (find_kind(first) and first != NOTEBOOK)
        return super().parse_args(ctx, args if is_whole else [_ANY_KIND, *args])


@click.group("update", cls=_Update, subcommand_metavar="[KIND] --name NAME FLAGS [COMMAND]")
@backend_options
def serve_update_command() -> None:
    """Change a service, without dropping a request.

    It takes the flags that describe a service, and changes only those that are given. Each old replica goes once a
    new one is ready, so an update that fails leaves the old ones serving.

    \b
      oarlock serve update --name api --model cancer@champion --wait
      oarlock serve update custom --name web --replicas 3
    """


@cache
def _update_command(kind: ServerKind | None) -> click.Command:
    @click.command(
        kind.name if kind else _ANY_KIND,
        cls=ServiceCommand,
        kind=kind,
        help=f"Change a {kind.name + ' ' if kind else ''}service.",
    )
    @click.argument("words", metavar="[COMMAND]", nargs=-1)
    @wait_option
    @output_option
    @backend_options
    def command(words: tuple[str, ...], wait: bool, output: str, **flags: Any) -> None:
        if words and not flags["name"]:  # The other commands for services take the name first.
            flags["name"], words = words[0], words[1:]
        services, overrides = open_client().services, overrides_from(words, flags)
        with overrides.attributing_errors():
            status = services.update(overrides.service())
        print_stderr(f"Updating {status.title}{f' to {status.models[0]}' if flags.get('model') else ''}.")
        if wait:
            print_stderr(ready_line(status := wait_until_ready(services, status)))
        show(output, lambda: service_data(status), lambda: status.name)

    return command
