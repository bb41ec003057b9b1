"""This module defines `oarlock serve model`, `serve custom` and the commands of the other kinds."""

from functools import cache
from typing import Any

import click

from oarlock.cli.client import open_client
from oarlock.cli.messages import print_stderr
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.service_args import ServiceCommand, overrides_from, wait_option, wait_until_ready
from oarlock.cli.submitting import dry_run_option
from oarlock.cli.views.output import show, show_documents
from oarlock.cli.views.services import ready_line, service_data
from oarlock.core.text import pluralize
from oarlock.frameworks.servers.base import ServerKind


@cache
def start_command(kind: ServerKind) -> click.Command:
    @click.command(kind.name, cls=ServiceCommand, kind=kind, help=kind.summary)
    @click.argument("words", metavar="[COMMAND]" if kind.takes_command else "", nargs=-1)
    @wait_option
    @click.option("--replace", is_flag=True, help="First delete the services of this name, or of this --version.")
    @dry_run_option
    @output_option
    @backend_options
    def command(words: tuple[str, ...], wait: bool, replace: bool, dry_run: bool, output: str, **flags: Any) -> None:
        client, overrides = open_client(), overrides_from(words, flags)
        with overrides.attributing_errors():
            if dry_run:
                show_documents(output, client.services.dry_run(overrides.service()))
                return
            status = client.services.start(overrides.service(), replace=replace)
        serving = f"{status.models[0]}, " if status.models else ""
        print_stderr(f"Started {status.title} on {client.location}: {serving}{pluralize(status.desired, 'replica')}.")
        if wait:
            print_stderr(ready_line(status := wait_until_ready(client.services, status)))
        show(output, lambda: service_data(status), lambda: status.name)

    return command
