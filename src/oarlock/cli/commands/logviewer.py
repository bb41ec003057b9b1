"""This module defines `oarlock logviewer`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.commands.server import DEFAULT_PORT
from oarlock.cli.options import backend_options, kind_option, output_option
from oarlock.cli.suggestions import with_flags
from oarlock.cli.views.output import show


@click.command("logviewer", cls=Command)
@name_argument
@kind_option
@output_option
@backend_options
def logviewer_command(name: str, output: str) -> None:
    """Print the address of a job's page, which has its logs.

    'oarlock server' serves that page.
    """
    name = open_client().get(name).name
    url = f"http://127.0.0.1:{DEFAULT_PORT}/t/TOKEN/#/jobs/{name}"
    server, logs = with_flags("oarlock server"), with_flags(f"oarlock logs {name} --all --follow")
    lines = (
        "Your LogViewer will be available on:",
        url,
        f"To serve it, and to see its TOKEN: {server}",
        f"To read the logs here: {logs}",
    )
    show(output, lambda: {"url": url, "serverCommand": server, "logsCommand": logs}, lambda: "\n".join(lines))
