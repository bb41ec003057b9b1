"""Submit the jobs of one file together: all of them, or none."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from oarlock.core.errors import InvalidJobError, OarlockError
from oarlock.core.text import Notify, quote
from oarlock.job.undo import collect_undo

if TYPE_CHECKING:
    from oarlock.client.jobs import Client
    from oarlock.job.model import Job
    from oarlock.job.status import CronStatus, JobStatus


class LocatedJob(NamedTuple):
    job: "Job"
    locating_errors: Callable[[], AbstractContextManager[None]]
    """Inside this context, an error about a field names the flag, or the file and line, that set it."""


def check_names(jobs: Sequence[LocatedJob]) -> None:
    taken = set()
    for job, locating_errors in jobs:
        with locating_errors():
            if job.name and (job.namespace, job.name) in taken:
                raise InvalidJobError(
                    ("name",), f"{quote(job.name)} names another job of this file. Give each its own."
                )
        taken.add((job.namespace, job.name))


def preview_all(client: "Client", jobs: Sequence[LocatedJob]) -> list[dict[str, Any]]:
    documents = []
    for job, locating_errors in jobs:
        with locating_errors():
            documents += client.dry_run(job)
    return documents


def submit_all(
    open_client: Callable[[Notify], "Client"], jobs: Sequence[LocatedJob], notify: Notify, *, replace: bool
) -> list[tuple["Client", "JobStatus | CronStatus"]]:
    """Submit the jobs, and return each one's status with the client for its namespace."""
    if len(jobs) > 1:
        preview_all(open_client(lambda _: None), jobs)  # Check every job before the first one starts.
    handles, created_beside = [], ExitStack()
    try:
        for job, locating_errors in jobs:
            own = partial(_notify_with_name, notify, job.name) if len(jobs) > 1 and job.name else notify
            with locating_errors(), collect_undo() as undo:
                handles.append(open_client(own).submit(job, replace=replace))
            created_beside.push(undo)
    except OarlockError:
        for handle in handles:  # With `replace`, the jobs that they replaced are gone, so the new ones are kept.
            notify(f"{handle.name}, earlier in the file, is {'submitted' if replace else 'taken back'}.")
            if not replace:
                handle.delete()
        if not replace:
            created_beside.close()
        raise
    return [(handle.client, handle.submitted) for handle in handles]


def _notify_with_name(notify: Notify, name: str, notice: str) -> None:
    notify(f"{name}: {notice}")
