"""This module defines `oarlock suspend`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import names_argument, open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.jobs import job_data, state_line
from oarlock.cli.views.output import for_each


@click.command("suspend", cls=Command)
@names_argument
@output_option
@backend_options
def suspend_command(names: tuple[str, ...], output: str) -> None:
    """End jobs' replicas and free their GPUs, until resumed."""
    for_each(names, open_client().suspend, output, job_data, state_line)
