"""This module defines `oarlock tensorboard`."""

import time

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.messages import print_stderr
from oarlock.cli.options import backend_options

_POLL_SECONDS = 5


@click.command("tensorboard", cls=Command)
@name_argument
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="The local port. By default, a free one."
)
@backend_options
def tensorboard_command(name: str, port: int) -> None:
    """Print a local URL for a job's TensorBoard.

    For a job in a cluster, or with --port, it stays to forward that port until Ctrl-C.
    """
    client = open_client()
    with client.tensorboard(name, port=port) as url:
        print(url, flush=True)
        if url == client.get(name).tensorboard:
            return
        print_stderr(f"Forwarding to the TensorBoard of {name}. Ctrl-C ends that, and leaves TensorBoard running.")
        while client.get(name).tensorboard:  # This raises once the job is deleted.
            time.sleep(_POLL_SECONDS)
