"""This module defines `oarlock diff`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.output import show
from oarlock.cli.views.provenance import diff_data, diff_text


@click.command("diff", cls=Command)
@click.argument("first", metavar="NAME")
@click.argument("second", metavar="OTHER")
@output_option
@backend_options
def diff_command(first: str, second: str, output: str) -> None:
    """Show what differs between two jobs.

    It compares their settings, commits, images, packages and last metrics, and the files of their snapshots.
    """
    diff = open_client().diff(first, second)
    show(output, lambda: diff_data(diff), lambda: diff_text(diff))
