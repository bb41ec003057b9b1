"""Wait for jobs while showing their progress, and report how they ended."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import click

from oarlock.cli import views
from oarlock.cli.messages import notify, print_error, print_stderr
from oarlock.cli.views.jobs import diagnosis_with_flags, job_data
from oarlock.cli.views.output import show
from oarlock.cli.views.progress import detach_message, showing_progress
from oarlock.client.jobs import Client
from oarlock.core.errors import JobNotFoundError, OarlockError, WaitTimeoutError
from oarlock.core.states import State
from oarlock.core.text import format_duration
from oarlock.job.status import MODEL_ERROR, MODEL_NAME, MODEL_SOURCE, MODEL_VERSION, JobStatus


def wait_for_job(
    client: Client,
    name: str,
    *,
    timeout: float | None = None,
    logs: Callable[[], None] | None = None,
    uid: str | None = None,
) -> JobStatus:
    """Show a job's progress, and its `logs` if given, until it ends. Then print its diagnosis."""
    try:
        with showing_progress(beside_logs=logs is not None) as progress:
            if logs:
                watcher = threading.Thread(target=_watch, args=(client, name, progress), daemon=True)
                watcher.start()
                logs()
                watcher.join()
            status = client.wait(name, timeout=timeout, check=False, progress=progress, uid=uid)
    except KeyboardInterrupt:
        print_stderr(detach_message(name))
        raise
    with suppress(JobNotFoundError):  # The job may have ended because it is being deleted.
        print_stderr(str(diagnosis_with_flags(client.why(name))))
    _tell_of_model(status)
    return status


def _tell_of_model(status: JobStatus) -> None:
    name = status.labels.get(MODEL_NAME)
    if problem := status.annotations.get(MODEL_ERROR):
        notify(f"No version of {name} was made: {problem}")
    elif MODEL_SOURCE in status.annotations and (number := status.labels.get(MODEL_VERSION)):
        print_stderr(f"Its model is registered as {name}:{number}.")


def wait_for_jobs(client: Client, jobs: Sequence[JobStatus], timeout: float | None) -> list[JobStatus]:
    """Wait for each job in turn, within one timeout for all. Return those that ended, and report the others."""
    began, finished = time.monotonic(), []
    for job in jobs:
        left = None if timeout is None else max(timeout - (time.monotonic() - began), 0)
        try:
            finished.append(wait_for_job(client, job.name, timeout=left, uid=job.uid))
        except WaitTimeoutError:
            waited = format_duration(timeout or 0)
            print_error(WaitTimeoutError(f"Job {job.name} has not ended after {waited}. It is left as it is."))
        except JobNotFoundError as error:
            print_error(error)
    return finished


def _watch(client: Client, name: str, progress: Callable[[JobStatus], None]) -> None:
    with suppress(OarlockError, OSError):  # The thread that prints the logs meets the same error, and reports it.
        client.wait(name, check=False, progress=progress)


def report_outcomes(finished: list[tuple[Client, JobStatus]], output: str, *, as_list: bool = False) -> None:
    """Print the finished jobs, with the results of any evaluations, and exit with 1 unless all succeeded."""
    results = {status.uid: client.evaluations.get(status.name) for client, status in finished if status.evaluation}

    def data(status: JobStatus) -> dict[str, Any]:
        return (views.results_data(results[status.uid]) if status.evaluation else {}) | job_data(status)

    texts = (views.values_text(each) for each in results.values())
    shape = list if as_list else one_or_all
    show(output, lambda: shape([data(status) for _, status in finished]), lambda: "\n".join(texts))
    if any(status.state is not State.SUCCEEDED for _, status in finished):
        raise click.exceptions.Exit(1)


def one_or_all(items: list[dict[str, Any]]) -> object:
    return items[0] if len(items) == 1 else items
