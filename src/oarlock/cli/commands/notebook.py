"""This module defines `oarlock notebook`."""

from typing import Any

import click

from oarlock.cli.arena_compat import Group
from oarlock.cli.client import open_client
from oarlock.cli.messages import print_stderr
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.service_args import ServiceCommand, overrides_from, wait_until_ready
from oarlock.cli.service_commands import add_shared_commands, keep_forwarding, port_option
from oarlock.cli.submitting import dry_run_option
from oarlock.cli.suggestions import with_flags
from oarlock.cli.views.output import for_each, show, show_documents
from oarlock.cli.views.services import notebooks_table, service_data
from oarlock.client.serving.notebooks import Notebooks
from oarlock.frameworks.servers import kind_for
from oarlock.job.serving_status import NOTEBOOK, ServiceStatus

_names_argument = click.argument("names", metavar="NAME...", nargs=-1, required=True)


@click.group("notebook", cls=Group)
@backend_options
def notebook_command() -> None:
    """Run JupyterLab where your jobs run.

    \b
      oarlock notebook start --like digits --idle-timeout 1h
      oarlock notebook stop digits-notebook
    """


@notebook_command.command("start", cls=ServiceCommand, kind=kind_for(NOTEBOOK))
@click.option(
    "--wait", is_flag=True, help="Only wait until it is ready: in a cluster, do not stay to forward its port."
)
@click.option("--replace", is_flag=True, help="Replace a notebook that has the same name. Its work folder stays.")
@dry_run_option
@output_option
@backend_options
def start_command(wait: bool, replace: bool, dry_run: bool, output: str, **flags: Any) -> None:
    """Start a notebook, or a stopped one again, and print its link.

    In a cluster, it then stays to forward the link's port until Ctrl-C.
    """
    client, overrides = open_client(), overrides_from((), flags)
    with overrides.attributing_errors():
        if dry_run:
            show_documents(output, client.notebooks.dry_run(overrides.service()))
            return
        status = client.notebooks.start(overrides.service(), replace=replace)
    print_stderr(f"Started {status.name} on {client.location}.")
    status = wait_until_ready(client.notebooks, status)
    if status.backend == "local" or (not wait and output == "wide"):
        _connect(client.notebooks, status, 0, output)
    else:
        print_stderr(with_flags(f"{status.name} is ready. For its link: oarlock notebook connect {status.name}"))
        show(output, lambda: service_data(status), lambda: status.name)


@notebook_command.command("list")
@click.option("-A", "--all-namespaces", is_flag=True, help="Notebooks in every namespace of the cluster.")
@output_option
@backend_options
def list_command(all_namespaces: bool, output: str) -> None:
    """List notebooks, newest first."""
    found = open_client().notebooks.list(all_namespaces=all_namespaces)
    show(output, lambda: list(map(service_data, found)), lambda: notebooks_table(found, all_namespaces))


add_shared_commands(notebook_command, lambda client: client.notebooks, lambda command: command)


@notebook_command.command("connect")
@click.argument("name")
@port_option
@backend_options
def connect_command(name: str, port: int) -> None:
    """Print a notebook's link, with its token.

    For a notebook in a cluster, or with --port, it stays to forward that port until Ctrl-C.
    """
    notebooks = open_client().notebooks
    _connect(notebooks, notebooks.get(name), port, "wide")


@notebook_command.command("stop")
@_names_argument
@output_option
@backend_options
def stop_command(names: tuple[str, ...], output: str) -> None:
    """End notebooks' kernels and free their GPUs. Their work folders and settings stay."""
    for_each(names, open_client().notebooks.stop, output, service_data, lambda status: f"{status.name} is stopped")


@notebook_command.command("delete")
@_names_argument
@click.option("--purge", is_flag=True, help="Also remove each one's work folder.")
@output_option
@backend_options
def delete_command(names: tuple[str, ...], purge: bool, output: str) -> None:
    """Stop notebooks, and remove them. A later notebook of the same name gets the work folder."""
    notebooks, fate = open_client().notebooks, "with its work folder" if purge else "and its work folder is kept"
    for_each(
        names,
        lambda name: notebooks.delete(name, purge=purge),
        output,
        service_data,
        lambda status: f"{status.name} is deleted, {fate}",
    )


def _connect(notebooks: Notebooks, status: ServiceStatus, port: int, output: str) -> None:
    with notebooks.connect(status.name, port=port) as link:
        show(output, lambda: service_data(status) | {"link": link}, lambda: link)
        if not link.startswith(f"{status.url}/"):
            keep_forwarding(status.name, lambda: notebooks.get(status.name))
