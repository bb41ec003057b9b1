"""Commands that start jobs and wait for them: submit, rerun and wait."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from oarlock.builders.batch import Located, preview_all, submit_all
from oarlock.cli import cron_views, evaluation_views, views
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
from oarlock.cli.jobline import JobCommand, described_jobs, file_option, words_argument
from oarlock.cli.logs import detached, print_lines
from oarlock.cli.progress import showing_progress
from oarlock.core.errors import JobNotFoundError, OarlockError
from oarlock.core.states import State
from oarlock.core.text import pluralize
from oarlock.job.status import CronStatus, JobStatus

if TYPE_CHECKING:
    from oarlock.client import Client

wait_option = click.option("--wait", is_flag=True, help="Wait for the end, and exit with 1 unless it succeeds.")
follow_option = click.option("--follow", is_flag=True, help="Wait, and meanwhile show every replica's output.")
_replace = click.option("--replace", is_flag=True, help="Take the place of one that has the same name.")
_dry_run = click.option("--dry-run", is_flag=True, help="Print what would be started, and start nothing.")


def replace_options(command: Callable[..., None]) -> Callable[..., None]:
    return _replace(_dry_run(command))


@click.command("submit", cls=JobCommand)
@words_argument
@file_option
@wait_option
@follow_option
@replace_options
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
    submit_jobs(described_jobs(words, file, flags), output, replace=replace, dry_run=dry_run, wait=wait, follow=follow)


def submit_jobs(
    jobs: list[Located], output: str, *, replace: bool, dry_run: bool, wait: bool = False, follow: bool = False
) -> None:
    if (wait or follow) and any(each.job.schedule for each in jobs):
        raise click.UsageError("A cron has no end to wait for. Leave that out, then: oarlock cron run NAME --follow")
    if dry_run:
        show_documents(output, preview_all(open_client(), jobs))
    else:
        made = submit_all(lambda own: open_client(notify=own), jobs, notify, replace=replace)
        after_submit(made, output, wait=wait, follow=follow)


@click.command("rerun", cls=Command)
@name_argument
@click.option("--name", "new_name", metavar="NEW", help="The new job's name. By default NAME-2, NAME-3 and so on.")
@click.option("--replace", is_flag=True, help="Delete the job that has the name: without --name, the old one.")
@wait_option
@follow_option
@output_option
@backend_options
def rerun_command(name: str, new_name: str | None, replace: bool, wait: bool, follow: bool, output: str) -> None:
    """Submit a job again, as a new job.

    It gets the code snapshot, environment and working folder that the old one had, and an empty output folder.
    """
    handle = open_client().rerun(name, new_name=new_name, replace=replace)
    after_submit([(handle.client, handle.submitted)], output, wait=wait, follow=follow)


@click.command("wait", cls=Command)
@name_argument
@click.option("--timeout", type=DURATION, help="Give up after this long. The job goes on.")
@output_option
@backend_options
def wait_command(name: str, timeout: float | None, output: str) -> None:
    """Wait for a job to end. Exits with 1 unless it succeeds."""
    client = open_client()
    _conclude([(client, _attend(client, name, timeout=timeout))], output)


def after_submit(
    made: Sequence[tuple["Client", JobStatus | CronStatus]], output: str, *, wait: bool, follow: bool
) -> None:
    for client, status in made:
        say(_announcement(client, status))
    if not wait and not follow:
        show(
            output,
            lambda: _one_or_all([_data(status) for _, status in made]),
            lambda: "\n".join(status.name for _, status in made),
        )
        return
    ends = [
        (client, _attend(client, status.name, logs=_log_printer(client, status, output) if follow else None))
        for client, status in made
        if isinstance(status, JobStatus)
    ]
    _conclude(ends, output)


def _announcement(client: "Client", status: JobStatus | CronStatus) -> str:
    if isinstance(status, CronStatus):
        return f"Scheduled {status.name} on {client.location}: {status.kind}.\n{cron_views.outlook(status)}."
    line = f"Submitted {status.name} to {client.location}: {status.kind}, {pluralize(len(status.replicas), 'replica')}."
    board = f"\nIts TensorBoard shows what it writes to $OARLOCK_LOGDIR: {status.tensorboard}"
    return line + board if status.tensorboard else line


def _data(status: JobStatus | CronStatus) -> dict[str, Any]:
    return cron_views.cron_data(status) if isinstance(status, CronStatus) else views.job_data(status)


def _one_or_all(items: list[dict[str, Any]]) -> object:
    return items[0] if len(items) == 1 else items


def _conclude(ends: list[tuple["Client", JobStatus]], output: str) -> None:
    """An evaluation's results are its command's result too."""
    results = {status.uid: client.evaluations.get(status.name) for client, status in ends if status.evaluation}

    def data(status: JobStatus) -> dict[str, Any]:
        return (evaluation_views.results_data(results[status.uid]) if status.evaluation else {}) | _data(status)

    texts = map(evaluation_views.values_text, results.values())
    show(output, lambda: _one_or_all([data(status) for _, status in ends]), lambda: "\n".join(texts))
    if any(status.state is not State.SUCCEEDED for _, status in ends):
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
