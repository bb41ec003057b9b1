"""This module defines `oarlock cp`."""

import re

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.output import show


@click.command("cp", cls=Command)
@click.argument("source", metavar="NAME[:PATH]")
@click.argument("destination", required=False, type=click.Path(readable=False))
@output_option
@backend_options
def cp_command(source: str, destination: str | None, output: str) -> None:
    """Copy from a job's output folder.

    PATH is a file or folder within $OARLOCK_OUTPUT_DIR. Without it, all that the folder holds is copied.

    \b
      oarlock cp digits:model.pt .
      oarlock cp digits results
    """
    name, _, path = source.partition(":")
    if not path and not destination:
        raise click.UsageError("Say what to copy (NAME:PATH), or where to put the whole folder (NAME DESTINATION).")
    if re.search(r"[./]", name) and ":" in (destination or ""):
        raise click.UsageError("cp copies out of a job only. To send files in, submit with --code or --config-file.")
    copy = str(open_client().cp(name, path or ".", destination or "."))
    show(output, lambda: {"name": name, "path": copy}, lambda: copy)
