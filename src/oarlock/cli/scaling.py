"""Share what the commands that scale a job have in common."""

import time

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import DURATION
from oarlock.cli.views.jobs import job_data
from oarlock.cli.views.output import show
from oarlock.client.jobs import Client
from oarlock.core.errors import InvalidInputError
from oarlock.core.states import State
from oarlock.core.text import join_words, pluralize
from oarlock.job.status import JobStatus

_POLL_SECONDS = 0.25


def show_scaled(status: JobStatus, output: str) -> None:
    workers = sum(each.role != "launcher" for each in status.replicas)  # PyTorch counts its master as a worker.
    show(output, lambda: job_data(status), lambda: f"{status.name} is scaled to {pluralize(workers, 'worker')}.")


def step_command(name: str, direction: int, summary: str) -> click.Command:
    """Return Arena's scalein or scaleout."""

    @click.command(name, cls=Command, help=f"{summary}\n\nKIND is etjob or pytorchjob, and may be left out.")
    @click.argument("kind", required=False)
    @click.option("--name", "job", required=True, metavar="NAME", help="The job.")
    @click.option("--count", type=click.IntRange(1), default=1, metavar="N", help="How many workers. Default: 1.")
    @click.option("-t", "--timeout", type=DURATION, default="1m", help="How long to wait for new ones. Default: 1m.")
    @click.option("--retry", type=click.IntRange(0), default=0, hidden=True)
    @click.option("--script", hidden=True)
    @click.option("-e", "--env", multiple=True, hidden=True)
    @output_option
    @backend_options
    def command(
        kind: str | None, job: str, count: int, timeout: float, retry: int, script: str, env: list[str], output: str
    ) -> None:
        if script or env:
            raise InvalidInputError(
                f"{'--script' if script else '--env'}: Oarlock keeps the host files up to date itself, and runs no "
                f"script. Leave it out, and run yours afterwards: oarlock attach {job} -- SCRIPT"
            )
        if retry:
            notify("--retry has no effect: the job goes on trying to reach its new size.")
        client = open_client(kind=kind) if kind else open_client()
        status = client.scale(job, by=direction * count)
        show_scaled(_await_start(client, status, timeout) if direction > 0 else status, output)

    return command


def _await_start(client: Client, status: JobStatus, seconds: float) -> JobStatus:
    deadline = time.monotonic() + seconds
    while waiting := [each.name for each in status.replicas if each.state is State.PENDING]:
        if time.monotonic() >= deadline:
            notify(f"So far, {join_words(waiting, most=6)} did not start. To see what for: oarlock why {status.name}")
            break
        time.sleep(_POLL_SECONDS)
        status = client.get(status.name)
    return status
