"""This module defines `oarlock resume`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import names_argument, open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.jobs import job_data, state_line
from oarlock.cli.views.output import for_each


@click.command("resume", cls=Command)
@names_argument
@output_option
@backend_options
def resume_command(names: tuple[str, ...], output: str) -> None:
    """Start suspended jobs again, as a new attempt."""
    for_each(names, open_client().resume, output, job_data, state_line)
