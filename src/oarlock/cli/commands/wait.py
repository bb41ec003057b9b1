"""This module defines `oarlock wait`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import DURATION
from oarlock.cli.waiting import report_outcomes, wait_for_job


@click.command("wait", cls=Command)
@name_argument
@click.option("--timeout", type=DURATION, help="Give up after this long. The job goes on.")
@output_option
@backend_options
def wait_command(name: str, timeout: float | None, output: str) -> None:
    """Wait for a job to end. Exits with 1 unless it succeeds."""
    client = open_client()
    report_outcomes([(client, wait_for_job(client, name, timeout=timeout))], output)
