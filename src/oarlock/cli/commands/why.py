"""This module defines `oarlock why`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import DURATION
from oarlock.cli.views.jobs import diagnosis_data, diagnosis_with_flags
from oarlock.cli.views.output import show


@click.command("why", cls=Command)
@name_argument
@click.option(
    "--silence",
    type=DURATION,
    default="1m",
    show_default=True,
    help="How long a replica must print nothing to count as silent.",
)
@click.option("--stacks", is_flag=True, help="Show where each Python process is, or was when the job hung.")
@output_option
@backend_options
def why_command(name: str, silence: float, stacks: bool, output: str) -> None:
    """Say what a job or service waits for, or why it failed and what to try."""
    diagnosis = diagnosis_with_flags(open_client().why(name, silence=silence, stacks=stacks))
    show(output, lambda: diagnosis_data(diagnosis), lambda: str(diagnosis))
