"""This module defines `oarlock serve`."""

import os
import re
import subprocess
import sys
from typing import BinaryIO

import click

from oarlock.cli.arena_compat import Group
from oarlock.cli.client import open_client
from oarlock.cli.messages import print_stderr
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.service_commands import add_shared_commands, keep_forwarding, port_option, type_option, which_options
from oarlock.cli.views.output import for_each, show
from oarlock.cli.views.services import service_data, services_table
from oarlock.core.errors import InvalidInputError, OarlockError, ServiceNotFoundError
from oarlock.core.text import output_text, printable, quote
from oarlock.frameworks.servers import KINDS, find_kind
from oarlock.job.serving_status import NOTEBOOK, ServiceStatus
from oarlock.runtime.model_server import TOKEN_VARIABLE

_SPLIT_ALIASES = ("trs", "traffic-router", "traffic-router-split", "traffic-shift", "traffic-shifting")


class _Serve(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*(kind.name for kind in KINDS if kind.name != NOTEBOOK), *super().list_commands(ctx)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (kind := find_kind(cmd_name)) and kind.name != NOTEBOOK:
            from oarlock.cli.commands.serve_start import start_command  # noqa: PLC0415 (only a start needs the flags)

            return start_command(kind)
        return super().get_command(ctx, "traffic-split" if cmd_name in _SPLIT_ALIASES else cmd_name)


@click.group("serve", cls=_Serve, lazy_commands={"update": "serve_update"})
@backend_options
def serve_command() -> None:
    """Serve models, and run other servers.

    \b
      oarlock serve model --name api --model cancer@champion --wait
      oarlock serve request api --data @request.json
      oarlock serve update --name api --model cancer:3 --wait
    """


@serve_command.command("list")
@type_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Services in every namespace of the cluster.")
@output_option
@backend_options
def list_command(kind: str | None, all_namespaces: bool, output: str) -> None:
    """List services, newest first."""
    found = open_client().services.list(kind=kind, all_namespaces=all_namespaces)
    show(output, lambda: list(map(service_data, found)), lambda: services_table(found, all_namespaces))


add_shared_commands(serve_command, lambda client: client.services, which_options)


@serve_command.command("connect")
@click.argument("name")
@click.argument("words", metavar="[-- COMMAND]", nargs=-1)
@which_options
@port_option
@backend_options
def connect_command(name: str, words: tuple[str, ...], version: str | None, kind: str | None, port: int) -> None:
    """Print a local URL for a service, or run a command with it as $URL.

    For a service in a cluster, or with --port, it stays to forward that port until Ctrl-C.
    """
    services = open_client().services
    with services.connect(name, version=version, kind=kind, port=port) as url:
        url = url.rstrip("/")
        if words:
            command = ["sh", "-c", words[0]] if len(words) == 1 else ["sh", "-c", 'exec "$@"', "sh", *words]
            raise click.exceptions.Exit(subprocess.call(command, env=os.environ | {"URL": url}))
        print(url, flush=True)
        if not any(url in (each.url, each.split_url) for each in services.list()):
            keep_forwarding(name, lambda: services._matching(name, version, kind))


@serve_command.command("request")
@click.argument("name")
@click.argument("path", required=False)
@click.option("-d", "--data", metavar="JSON|@FILE", help="Send a POST with this body. @- reads it from stdin.")
@which_options
@backend_options
def request_command(name: str, path: str | None, data: str | None, version: str | None, kind: str | None) -> None:
    """Send one request, and print the answer.

    By default, it asks the model for a prediction or, without --data, for its description. Any token comes from
    OARLOCK_SERVING_TOKEN. It exits with 1 if the answer is an error.
    """
    body, token = _read(data[1:]) if data and data.startswith("@") else data, os.environ.get(TOKEN_VARIABLE)
    reply = open_client().services.request(name, body, path=path, token=token, version=version, kind=kind)
    if sys.stdout.isatty():
        print("\n".join(map(printable, output_text(reply.body).splitlines())))
    else:
        sys.stdout.buffer.write(reply.body + b"\n" * ("json" in reply.content_type and not reply.body.endswith(b"\n")))
    if reply.status >= 400:
        hint = f" Export its token as {TOKEN_VARIABLE}." if reply.status == 401 else ""
        raise OarlockError(f"{name} answered with status {reply.status}.{hint}")


@serve_command.command("traffic-split")
@click.option("--name", required=True, metavar="NAME", help="The name whose versions are to share one address.")
@click.option("-v", "--version-weight", "given", multiple=True, metavar="VERSION:PERCENT", help="Repeatable.")
@output_option
@backend_options
def split_command(name: str, given: tuple[str, ...], output: str) -> None:
    """Give the versions of a name one address, and each its share of the requests."""
    weights = {}
    for text in given:
        if not (found := re.fullmatch(r"([^:]+):([0-9]{1,3})", text)) or found[1] in weights:
            raise InvalidInputError(
                f"--version-weight: {quote(text)} is not a new version and its share. Write it like v1:80."
            )
        weights[found[1]] = int(found[2])
    url = open_client().services.split(name, weights)
    show(output, lambda: {"name": name, "url": url, "weights": weights}, lambda: url)


@serve_command.command("delete")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@which_options
@output_option
@backend_options
def delete_command(names: tuple[str, ...], version: str | None, kind: str | None, output: str) -> None:
    """Stop services, and remove them. As in Arena, one that does not exist is no error."""
    services = open_client().services

    def delete(name: str) -> ServiceStatus | None:
        try:
            return services.delete(name, version=version, kind=kind)
        except ServiceNotFoundError as error:
            print_stderr(str(error))
            return None

    for_each(names, delete, output, service_data, lambda status: f"{status.title} is deleted")


def _read(file: str) -> bytes:
    try:
        stream: BinaryIO
        with click.open_file(file, "rb") as stream:  # type: ignore[assignment]
            return stream.read()
    except OSError as error:
        raise InvalidInputError(f"--data: {quote(file)} cannot be read: {error.strerror}.") from None
