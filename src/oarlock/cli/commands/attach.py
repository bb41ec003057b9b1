"""This module defines `oarlock attach`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.options import backend_options, kind_option


@click.command("attach", cls=Command)
@name_argument
@click.argument("command", nargs=-1)
@click.option("-i", "--instance", metavar="REPLICA", help="One replica, such as worker-1. By default, the lead.")
@click.option("-c", "--container", metavar="NAME", help="Another container of its pod.")
@kind_option
@backend_options
def attach_command(name: str, command: tuple[str, ...], instance: str | None, container: str | None) -> None:
    """Open a shell, or run a command, beside a running replica.

    It has the replica's variables and working folder. The exit code is the command's.

    \b
      oarlock attach digits
      oarlock attach digits -i worker-1 -- nvidia-smi
    """
    words = ("sh", "-c", *command) if len(command) == 1 else command
    raise click.exceptions.Exit(open_client().attach(name, instance, words, container=container))
