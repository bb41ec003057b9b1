"""This module defines `oarlock schema`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.options import output_option
from oarlock.cli.views.output import show
from oarlock.formats.jobfile import job_schema


@click.command("schema", cls=Command)
@output_option
def schema_command(output: str) -> None:
    """Print the JSON Schema of job files, for editors."""
    show("json" if output == "wide" else output, job_schema, str)
