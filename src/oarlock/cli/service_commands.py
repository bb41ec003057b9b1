"""The commands that `oarlock serve` and `oarlock notebook` share, and the options that say which service is meant."""

import sys
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.messages import print_stderr
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import AGE, TIME
from oarlock.cli.views.logs import print_lines, print_records
from oarlock.cli.views.output import show
from oarlock.cli.views.services import service_data, service_text
from oarlock.client.jobs import Client
from oarlock.client.serving.base import Hosted
from oarlock.core.errors import InvalidInputError

_Command = TypeVar("_Command", bound=Callable[..., Any])
_POLL_SECONDS = 5

type_option = click.option("-T", "--type", "kind", metavar="KIND", help="Only services of this kind, such as custom.")
_version_option = click.option("-v", "--version", metavar="VERSION", help="Which version, if the name has several.")
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="The local port. By default, a free one."
)
_instance_option = click.option("-i", "--instance", metavar="NAME", help="One pod or process, as 'get' names it.")
_container_option = click.option("-c", "--container", metavar="NAME", help="Another container of its pod.")


def which_options(command: _Command) -> _Command:
    return _version_option(type_option(command))


def add_shared_commands(
    group: click.Group, part: Callable[[Client], Hosted], which: Callable[[_Command], _Command]
) -> None:
    """Add `get`, `logs` and `attach`. `which` adds any options that choose among the services of a name."""

    @group.command("get", cls=Command)
    @click.argument("name")
    @which  # type: ignore[arg-type]
    @output_option
    @backend_options
    def get_command(name: str, output: str, **chosen: str | None) -> None:
        """Show its state, its address and its instances."""
        status = part(open_client()).get(name, **chosen)
        show(output, lambda: service_data(status), lambda: service_text(status))

    @group.command("logs", cls=Command)
    @click.argument("name")
    @which  # type: ignore[arg-type]
    @_instance_option
    @_container_option
    @click.option("-f", "--follow", is_flag=True, help="Keep printing, until its present instances have ended.")
    @click.option("-t", "--tail", type=click.IntRange(min=-1), metavar="N", help="Only the last N lines of each.")
    @click.option("--since", type=AGE, help="Only lines this recent, such as 5m.")
    @click.option("--since-time", type=TIME, help="Only lines from then on, in RFC 3339.")
    @click.option("--timestamps", is_flag=True, help="Put its time in front of each line.")
    @output_option
    @backend_options
    def logs_command(
        name: str,
        instance: str | None,
        follow: bool,
        tail: int | None,
        since: float | None,
        since_time: datetime | None,
        timestamps: bool,
        output: str,
        container: str | None,
        **chosen: str | None,
    ) -> None:
        """Show what its instances have printed."""
        if since is not None and since_time is not None:
            raise InvalidInputError("--since and --since-time both say where to start. Give one of them.")
        services, tail = part(open_client()), None if tail == -1 else tail
        names = [each.name for each in services.get(name, **chosen).instances]
        lines = services.logs(
            name, instance, follow=follow, tail=tail, since=since_time or since, container=container, **chosen
        )
        if not names:
            print_stderr(services.why(name, **chosen).summary)
        if output == "wide":
            print_lines(
                lines, sys.stdout, names if len(names) > 1 and not instance else [], timestamps=timestamps, flush=follow
            )
        else:
            print_records(lines, output, flush=follow)

    @group.command("attach", cls=Command)
    @click.argument("name")
    @click.argument("words", metavar="[-- COMMAND]", nargs=-1)
    @which  # type: ignore[arg-type]
    @_instance_option
    @_container_option
    @backend_options
    def attach_command(name: str, words: tuple[str, ...], instance: str | None, **chosen: str | None) -> None:
        """Open a shell, or run a command, beside an instance."""
        raise click.exceptions.Exit(part(open_client()).attach(name, instance, words, **chosen))


def keep_forwarding(name: str, exists: Callable[[], object]) -> None:
    """Stay until Ctrl-C, or until `exists` raises."""
    print_stderr(f"Forwarding to {name}. Ctrl-C ends that, and leaves it running.")
    while True:
        time.sleep(_POLL_SECONDS)
        exists()
