"""This module defines `oarlock top`."""

import sys
import time
from collections.abc import Callable

import click

from oarlock.cli.arena_compat import Group
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, kind_option, output_option
from oarlock.cli.views.output import show
from oarlock.cli.views.top import has_gpus, job_usage_data, job_usage_table, nodes_data, nodes_text, replicas_table
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote, spelling_hint

_REFRESH_SECONDS = 2
_refresh_option = click.option("-r", "--refresh", is_flag=True, help="Show it again every two seconds, until Ctrl-C.")


@click.group("top", cls=Group)
@backend_options
def top_command() -> None:
    """Show what nodes have free, and what jobs use."""


@top_command.command("node")
@click.argument("names", metavar="[NAME...]", nargs=-1)
@click.option("-d", "--details", is_flag=True, help="Also the pods or jobs on each, with what they ask for.")
@click.option(
    "-m",
    "--gpu-mode",
    type=click.Choice(["none", "exclusive", "share", "topology", "n", "e", "s", "t", ""], case_sensitive=False),
    metavar="none|exclusive",
    help="Only nodes without GPUs, or with them.",
)
@click.option("--metric", is_flag=True, help="Also how busy each of this machine's GPUs is.")
@_refresh_option
@output_option
@backend_options
def node_command(
    names: tuple[str, ...], details: bool, gpu_mode: str | None, metric: bool, refresh: bool, output: str
) -> None:
    """Show each node's GPUs, CPUs and memory: total, requested and free."""
    if (mode := (gpu_mode or "")[:1]) in ("s", "t"):
        raise InvalidInputError("--gpu-mode: Oarlock knows only whole GPUs. Use exclusive or none.")
    client = open_client()

    def draw(is_first: bool) -> Callable[[], None]:
        every = {node.name: node for node in client.nodes()}
        for name in (name for name in names if name not in every):
            raise InvalidInputError(f"No node is named {quote(name)}. {spelling_hint(name, every)}")
        nodes = [every[name] for name in names or every if not mode or has_gpus(every[name]) == (mode == "e")]
        if metric and is_first and not any(node.used and node.used.gpus for node in nodes):
            notify("--metric has nothing to show: Oarlock measures only this machine's GPUs, with nvidia-smi.")
        return lambda: show(output, lambda: nodes_data(nodes), lambda: nodes_text(nodes, details, metric))

    _repeat(draw, refresh)


@top_command.command("job")
@click.argument("name", required=False)
@click.option("-i", "--instance", metavar="REPLICA", help="Only this replica of the job.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Jobs in every namespace of the cluster.")
@kind_option
@_refresh_option
@output_option
@backend_options
def job_command(name: str | None, instance: str | None, all_namespaces: bool, refresh: bool, output: str) -> None:
    """Show what unfinished jobs use, or one job's replicas."""
    if instance and not name:
        raise click.UsageError("-i picks a replica of one job. Give that job's name.")
    if name and all_namespaces:
        raise click.UsageError("A name is looked for in one namespace. Give -n instead of -A.")
    client = open_client()

    def draw(is_first: bool) -> Callable[[], None]:
        jobs = client.top(name, instance, all_namespaces=all_namespaces)
        if is_first and any(job.status.state == "RUNNING" for job in jobs) and not any(job.replicas for job in jobs):
            notify("Nothing has been measured. In a cluster that takes its metrics server, and a minute or so.")
        text = replicas_table(jobs[0]) if name else job_usage_table(jobs, all_namespaces)
        return lambda: show(output, lambda: list(map(job_usage_data, jobs)), lambda: text)

    _repeat(draw, refresh)


def _repeat(measure: Callable[[bool], Callable[[], None]], refresh: bool) -> None:
    """Print once, or repeatedly with `refresh`. `measure` takes a reading and returns a function that prints it."""
    measure(True)()
    while refresh:
        time.sleep(_REFRESH_SECONDS)
        draw = measure(False)
        click.clear() if sys.stdout.isatty() else print()
        draw()
