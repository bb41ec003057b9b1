"""This module defines `oarlock scale`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.scaling import show_scaled


@click.command("scale", cls=Command)
@name_argument
@click.option(
    "--workers", type=int, required=True, metavar="N", help="How many it is to have. For PyTorch, N counts a master."
)
@output_option
@backend_options
def scale_command(name: str, workers: int, output: str) -> None:
    """Give a running elastic job more or fewer workers.

    The workers with the highest numbers go first. It returns once they have ended, or the new ones are asked for.
    """
    show_scaled(open_client().scale(name, workers=workers), output)
