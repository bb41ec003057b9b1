"""This module defines `oarlock server`."""

import os
import re
import secrets
import socket
from importlib.util import find_spec

import click

from oarlock import server
from oarlock.cli.arena_compat import Command
from oarlock.cli.messages import notify, print_stderr
from oarlock.cli.options import backend_options, client_options
from oarlock.client.catalog import Catalog
from oarlock.client.jobs import Client
from oarlock.config import Config
from oarlock.core.errors import BackendError, InvalidInputError

DEFAULT_PORT = 8642
_TOKEN_VARIABLE = "OARLOCK_TOKEN"


@click.command("server", cls=Command)
@click.option(
    "-p", "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 takes a free one."
)
@backend_options
def server_command(port: int) -> None:
    """Serve the web page and the REST routes.

    It listens on this machine only, and prints a link that holds a random token, or that of OARLOCK_TOKEN. Whoever has
    the token can run commands as you.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise BackendError(
            "The server needs two more packages. Install the server extra, or: pip install starlette uvicorn"
        )

    # Remove the variable, so that local jobs do not inherit it.
    token = os.environ.pop(_TOKEN_VARIABLE, "") or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[-_~A-Za-z0-9][-._~A-Za-z0-9]*", token):
        raise InvalidInputError(
            f"{_TOKEN_VARIABLE}: cannot stand in a link. Use only letters, digits, '-', '_', '.' and '~'."
        )
    if len(token) < 16:
        notify(
            f"{_TOKEN_VARIABLE} is short enough for another user of this machine to guess. Use 16 characters or more."
        )
    given = dict(client_options())
    context = server.ServerContext(lambda own: Client(**given, notify=own), Catalog(Config().state), notify)
    location = context.client.location
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BackendError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from None
    # Without this, each response waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print_stderr(f"Serving the jobs of {location}. Ctrl-C ends the server, and leaves them running.")
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/t/{token}/", flush=True)
    server.serve(server.create_app(context, token), listener)
