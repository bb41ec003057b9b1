"""This module defines `oarlock stop`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import names_argument, open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import DURATION
from oarlock.cli.views.jobs import job_data, state_line
from oarlock.cli.views.output import for_each


@click.command("stop", cls=Command)
@names_argument
@click.option("--grace-period", type=DURATION, help="Time between SIGTERM and SIGKILL. By default, the job's.")
@output_option
@backend_options
def stop_command(names: tuple[str, ...], grace_period: float | None, output: str) -> None:
    """End jobs for good. Their logs and output stay."""
    client = open_client()
    for_each(names, lambda name: client.stop(name, grace=grace_period), output, job_data, state_line)
