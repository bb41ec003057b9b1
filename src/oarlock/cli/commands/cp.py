"""This module defines `oarlock cp`."""

import re
import shlex

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.output import show
from oarlock.client.copying import copy_file_or_folder


@click.command("cp", cls=Command)
@click.argument("source", metavar="NAME[:PATH]")
@click.argument("destination", required=False, type=click.Path(readable=False))
@click.argument("extra", required=False, metavar="")
@output_option
@backend_options
def cp_command(source: str, destination: str | None, extra: str | None, output: str) -> None:
    """Copy from a job's output folder.

    PATH is a file or folder within $OARLOCK_OUTPUT_DIR. Without it, all that the folder holds is copied, unless
    DESTINATION names a file that it holds, such as model.pt.

    \b
      oarlock cp digits:model.pt best.pt
      oarlock cp digits model.pt
      oarlock cp digits results
    """
    name, colon, path = source.partition(":")
    if extra is not None:
        meant = "NAME:PATH DESTINATION" if colon else shlex.join([f"{name}:{destination}", extra])
        raise click.UsageError(f"cp takes one source and one destination. Write them as {meant}")
    if not path and not destination:
        raise click.UsageError("Say what to copy (NAME:PATH), or where to put the whole folder (NAME DESTINATION).")
    if re.search(r"[./]", name) and ":" in (destination or ""):
        raise click.UsageError("cp copies out of a job only. To send files in, submit with --code or --config-file.")
    if destination and not colon:
        copy = str(copy_file_or_folder(open_client(), name, destination, notify))
    else:
        copy = str(open_client().cp(name, path or ".", destination or "."))
    show(output, lambda: {"name": name, "path": copy}, lambda: copy)
