"""Share the steps of `sweep` and `pipeline`: announcing one, waiting for it, and the commands that both have."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from oarlock.cli import views
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify, print_stderr
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.suggestions import with_flags
from oarlock.cli.views.jobs import diagnosis_with_flags
from oarlock.cli.views.output import for_each, show
from oarlock.cli.views.workflows import Status, news, workflow_csv, workflow_data, workflow_text, workflows_table
from oarlock.client.jobs import Client
from oarlock.client.workflows.base import Workflows
from oarlock.core.errors import JobNotFoundError
from oarlock.core.states import State
from oarlock.core.text import pluralize
from oarlock.job.workflow_status import SweepStatus

wait_option = click.option(
    "--wait", "--follow", "wait", is_flag=True, help="Show its progress to the end, and exit with 1 unless it succeeds."
)
_names_argument = click.argument("names", metavar="NAME...", nargs=-1, required=True)


def part_of(client: Client, kind: str) -> Workflows[Any]:
    return client.sweeps if kind == "sweep" else client.pipelines


def after_start(status: Status, output: str, *, wait: bool, verb: str = "Started") -> None:
    """Announce a sweep or pipeline. Then print its name or, with `wait`, follow it to its end."""
    client = open_client(**({"namespace": status.namespace} if status.namespace else {}))
    if isinstance(status, SweepStatus):
        size = f"{status.method}, {pluralize(status.planned, 'trial')}, {status.parallel} at a time"
    else:
        size = pluralize(len(status.steps), "step")
    print_stderr(f"{verb} {status.kind} {status.name} on {client.location}: {size}.")
    if wait:
        wait_and_show(client, status.kind, status.name, output)
    else:
        show(output, lambda: workflow_data(status), lambda: status.name)


def wait_and_show(client: Client, kind: str, name: str, output: str, top: int | None = None) -> None:
    try:
        with _showing_progress() as progress:
            status = part_of(client, kind).wait(name, check=False, progress=progress)
    except KeyboardInterrupt:
        follow, stop = f"To follow it: oarlock {kind} get {name} --wait", f"To stop it: oarlock {kind} stop {name}"
        print_stderr(with_flags(f"\nDetached: {name} goes on. {follow}\n{stop}"))
        raise
    show_status(status, output, top)
    with suppress(JobNotFoundError):
        print_stderr(str(diagnosis_with_flags(part_of(client, kind).why(name))))
    if status.state is not State.SUCCEEDED:
        raise click.exceptions.Exit(1)


def show_status(status: Status, output: str, top: int | None = None) -> None:
    if output == "csv":
        views.show_csv(workflow_csv(status))
    else:
        show(output, lambda: workflow_data(status), lambda: workflow_text(status, top))


@contextmanager
def _showing_progress() -> Iterator[Callable[[Status], None]]:
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        with views.live_text() as draw:
            yield lambda status: draw(lambda rows: workflow_text(status, max(rows - 14, 3)))
        return
    told: dict[str, str] = {}

    def tell(status: Status) -> None:
        for subject, line in news(status):
            if told.get(subject) != line:
                print_stderr(line)
            told[subject] = line

    yield tell


def add_shared_commands(group: click.Group, kind: str) -> None:
    @group.command("list", help=f"List {kind}s, newest first.")
    @click.option("-A", "--all-namespaces", is_flag=True, help=f"The {kind}s in every namespace of the cluster.")
    @output_option
    @backend_options
    def list_command(all_namespaces: bool, output: str) -> None:
        found = part_of(open_client(), kind).list(all_namespaces=all_namespaces)
        show(output, lambda: list(map(workflow_data, found)), lambda: workflows_table(kind, found, all_namespaces))

    @group.command("stop", help=f"Stop {kind}s with their jobs. 'resume' goes on from there.")
    @_names_argument
    @output_option
    @backend_options
    def stop_command(names: tuple[str, ...], output: str) -> None:
        stop = part_of(open_client(), kind).stop
        for_each(names, stop, output, workflow_data, lambda status: f"{status.name} is {status.state}")

    @group.command("delete", help=f"Stop {kind}s, and remove them with their jobs, logs and output.")
    @_names_argument
    @click.option("--purge", is_flag=True, help="Also remove each job's folder on its --storage claim.")
    @output_option
    @backend_options
    def delete_command(names: tuple[str, ...], purge: bool, output: str) -> None:
        part = part_of(client := open_client(), kind)

        def delete(name: str) -> Any:
            status = part.get(name)
            jobs = [job for job in client.list() if job.workflow == name] if status.namespace and not purge else []
            part.delete(name, purge=purge)
            if any(job.output_dir for job in jobs):
                notify(f"What the jobs of {name} wrote to a claim stays there, in folders named after them.")
            return status

        for_each(names, delete, output, workflow_data, lambda status: f"{status.name} is deleted")
