"""This module defines `oarlock whoami`."""

import hashlib
import json

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.output import show


@click.command("whoami", cls=Command)
@output_option
@backend_options
def whoami_command(output: str) -> None:
    """Print who you are, to the cluster or on this machine.

    By default it prints one line of JSON, as Arena does. 'oarlock doctor' shows what you may do.
    """
    user = open_client().whoami()
    digest = hashlib.md5(user.name.encode(), usedforsecurity=False).hexdigest()  # Arena labels a user's jobs with it.
    data = {"Name": user.name, "Id": digest, "IsAdminUser": user.is_admin, "Groups": list(user.groups)}
    show(output, lambda: data, lambda: json.dumps(data, separators=(",", ":")))
