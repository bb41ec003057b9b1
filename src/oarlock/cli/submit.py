"""Commands that start jobs and wait for them: submit, rerun and wait."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from oarlock.cli import views
from oarlock.cli.arena import Command
from oarlock.cli.common import (
    DURATION,
    backend_options,
    name_argument,
    notify,
    open_client,
    output_option,
    say,
    show,
    show_documents,
)
from oarlock.cli.jobline import Described, JobCommand, described_jobs, file_option, words_argument
from oarlock.cli.logs import detached, print_lines
from oarlock.cli.progress import showing_progress
from oarlock.errors import JobNotFoundError, OarlockError
from oarlock.job.status import JobStatus, State
from oarlock.text import count

if TYPE_CHECKING:
    from oarlock.client import Client, JobHandle

_wait_option = click.option("--wait", is_flag=True, help="Wait for the end, and exit with 1 unless it succeeds.")
_follow_option = click.option("--follow", is_flag=True, help="Wait, and meanwhile show every replica's output.")


@click.command("submit", cls=JobCommand)
@words_argument
@file_option
@_wait_option
@_follow_option
@click.option("--replace", is_flag=True, help="Delete a job that has the same name.")
@click.option("--dry-run", is_flag=True, help="Print what would be started, and start nothing.")
@output_option
@backend_options
def submit_command(
    words: tuple[str, ...],
    file: str | None,
    wait: bool,
    follow: bool,
    replace: bool,
    dry_run: bool,
    output: str,
    **flags: Any,
) -> None:
    """Start a job.

    KIND is tfjob, pytorchjob, xgboostjob, paddlejob, jaxjob, mpijob or sparkjob. A COMMAND of one word is shell
    text; several words, after --, stay separate arguments. Spark's is the application and its arguments. With -f,
    the file may give both.

    \b
      oarlock submit pytorchjob --name digits --workers 3 --follow "python train.py"
      oarlock submit tfjob --chief --ps 1 --workers 2 -- python train.py --epochs 5
      oarlock submit mpijob --workers 3 "mpirun python train.py"
      oarlock submit sparkjob --replicas 2 -- train.py --steps 20
      oarlock submit -f job.yaml --workers 4
      oarlock submit -f pytorchjob.yaml --on kubernetes
    """
    jobs, client = described_jobs(words, file, flags), open_client()
    if dry_run:
        show_documents(output, _previews(client, jobs))
        return
    if len(jobs) > 1:
        _previews(open_client(notify=lambda _: None), jobs)  # A fault in the last is found before the first starts.
    handles: list[JobHandle] = []
    try:
        for each in jobs:
            with each.locating_errors():
                own = client if len(jobs) == 1 else open_client(notify=partial(_notify_of, each.job.name))
                handles.append(own.submit(each.job, replace=replace))
    except OarlockError:
        for handle in handles:  # With --replace, what they replaced is gone, so they are better kept.
            say(f"{handle.name}, earlier in the file, is {'submitted' if replace else 'taken back'}.")
            if not replace:
                handle.delete()
        raise
    _after_submit(handles, wait=wait, follow=follow, output=output)


def _notify_of(name: str | None, notice: str) -> None:
    notify(f"{name}: {notice}" if name else notice)


def _previews(client: "Client", jobs: list[Described]) -> list[dict[str, Any]]:
    documents = []
    for each in jobs:
        with each.locating_errors():
            documents += client.dry_run(each.job)
    return documents


@click.command("rerun", cls=Command)
@name_argument
@click.option("--name", "new_name", metavar="NEW", help="The new job's name. By default NAME-2, NAME-3 and so on.")
@click.option("--replace", is_flag=True, help="Delete the job that has the name: without --name, the old one.")
@_wait_option
@_follow_option
@output_option
@backend_options
def rerun_command(name: str, new_name: str | None, replace: bool, wait: bool, follow: bool, output: str) -> None:
    """Submit a job again, as a new job.

    It gets the code snapshot, environment and working folder that the old one had, and an empty output folder.
    """
    handle = open_client().rerun(name, new_name=new_name, replace=replace)
    _after_submit([handle], wait=wait, follow=follow, output=output)


@click.command("wait", cls=Command)
@name_argument
@click.option("--timeout", type=DURATION, help="Give up after this long. The job goes on.")
@output_option
@backend_options
def wait_command(name: str, timeout: float | None, output: str) -> None:
    """Wait for a job to end. Exits with 1 unless it succeeds."""
    _conclude([_attend(open_client(), name, timeout=timeout)], output)


def _after_submit(handles: list["JobHandle"], *, wait: bool, follow: bool, output: str) -> None:
    statuses = [handle.get() for handle in handles]
    jobs = [(handle.client, status) for handle, status in zip(handles, statuses, strict=True)]
    for client, status in jobs:
        say(f"Submitted {status.name} to {client.location}: {status.kind}, {count(len(status.replicas), 'replica')}.")
        if status.tensorboard:
            say(f"Its TensorBoard shows what it writes to $OARLOCK_LOGDIR: {status.tensorboard}")
    if not wait and not follow:
        show(output, lambda: _data(statuses), lambda: "\n".join(status.name for status in statuses))
        return
    ends = [
        _attend(client, status.name, logs=_log_printer(client, status, output) if follow else None)
        for client, status in jobs
    ]
    _conclude(ends, output)


def _data(statuses: list[JobStatus]) -> object:
    return views.job_data(statuses[0]) if len(statuses) == 1 else list(map(views.job_data, statuses))


def _conclude(statuses: list[JobStatus], output: str) -> None:
    show(output, lambda: _data(statuses), str)
    if any(status.state is not State.SUCCEEDED for status in statuses):
        raise click.exceptions.Exit(1)


def _log_printer(client: "Client", status: JobStatus, output: str) -> Callable[[], None]:
    replicas = [replica.name for replica in status.replicas] if len(status.replicas) > 1 else []
    stream = sys.stdout if output == "wide" else sys.stderr  # With -o, stdout holds the result alone.
    return lambda: print_lines(client.logs(status.name, all=True, follow=True, attempt=1), stream, replicas)


def _attend(
    client: "Client", name: str, *, timeout: float | None = None, logs: Callable[[], None] | None = None
) -> JobStatus:
    """Stay with a job until it ends, then say how it did."""
    try:
        with showing_progress(beside_logs=logs is not None) as progress:
            if logs:
                watcher = threading.Thread(target=_watch, args=(client, name, progress), daemon=True)
                watcher.start()
                logs()
                watcher.join()
            status = client.wait(name, timeout=timeout, check=False, progress=progress)
    except KeyboardInterrupt:
        say(detached(name))
        raise
    with suppress(JobNotFoundError):  # It was stopped in order to be deleted.
        say(str(client.why(name)))
    return status


def _watch(client: "Client", name: str, progress: Callable[[JobStatus], None]) -> None:
    with suppress(OarlockError, OSError):  # The thread that prints the logs meets the same error, and reports it.
        client.wait(name, check=False, progress=progress)
