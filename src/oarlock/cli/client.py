"""Open the client that the command line asks for, and complete job names through it."""

from contextlib import suppress
from functools import partial
from typing import Any

import click

from oarlock.cli.messages import notify
from oarlock.cli.options import client_options
from oarlock.client.jobs import Client
from oarlock.core.errors import OarlockError


def open_client(**changes: Any) -> Client:
    options: dict[str, Any] = {
        "notify": partial(notify, ctx=click.get_current_context()),
        **client_options(),
        **changes,
    }
    return Client(**options)


def job_names(_ctx: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    with suppress(OarlockError):
        return [status.name for status in Client().list() if status.name.startswith(start)]
    return []


name_argument = click.argument("name", shell_complete=job_names)
names_argument = click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=job_names)
