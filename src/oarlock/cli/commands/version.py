"""This module defines `oarlock version`."""

import sys
from pathlib import Path

import click

from oarlock import __version__
from oarlock.cli.arena_compat import Command
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.output import show


@click.command("version", cls=Command)
@click.option("--short", is_flag=True, help="Only the number.")
@click.option("-v", "--verbose", is_flag=True, help="Also where it is installed.")
@output_option
@backend_options
def version_command(short: bool, verbose: bool, output: str) -> None:
    """Print Oarlock's version."""
    python = sys.version.split()[0]
    text = __version__ if short else f"oarlock {__version__} (Python {python}, {sys.platform})"
    text += f"\n{Path(__file__).parents[2]}" if verbose else ""
    show(output, lambda: {"version": __version__, "python": python, "platform": sys.platform}, lambda: text)
