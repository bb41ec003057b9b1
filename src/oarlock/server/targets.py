"""Find the job, group or service that a request would act on, and check that it is the one that the sender means."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from oarlock.client.jobs import Client
from oarlock.client.serving.diagnosis import diagnose_service
from oarlock.core.errors import JobExistsError, JobNotFoundError, JobStateError
from oarlock.core.states import State
from oarlock.job.model import Job
from oarlock.job.serving_status import NOTEBOOK, ServiceStatus
from oarlock.job.status import CronStatus, JobStatus
from oarlock.job.workflow_status import PipelineStatus, SweepStatus

_Status = TypeVar("_Status", JobStatus, CronStatus, SweepStatus, PipelineStatus, ServiceStatus)


class Namesake(msgspec.Struct):
    """A job or cron whose name a file uses, and which `replace` deletes."""

    name: str
    uid: str
    location: str
    is_cron: bool
    state: Annotated[State | None, Meta(description="A cron has none.")]
    created_at: float

    def exists_error(self) -> JobExistsError:
        return (JobExistsError.of_cron if self.is_cron else JobExistsError.of_job)(self.name)


def require_uid(status: _Status, uid: str) -> _Status:
    """Return the status, unless a uid is given and it is another one's."""
    if uid and uid != status.uid:
        raise _other_one_error(status.name, _noun(status))
    return status


def _noun(status: _Status) -> str:
    if isinstance(status, ServiceStatus):
        return NOTEBOOK if status.kind == NOTEBOOK else "service"
    return "cron" if isinstance(status, CronStatus) else "job" if isinstance(status, JobStatus) else status.kind


def require_available(status: ServiceStatus) -> None:
    """Refuse a service or notebook that cannot answer now, since the client would wait for it."""
    if not status.available:
        raise JobStateError(f"{diagnose_service(status).summary.rstrip('.')}. Try again once it is ready.")


def require_agreed(namesakes: Iterable[Namesake], uids: Collection[str]) -> None:
    if other := next((each for each in namesakes if each.uid not in uids), None):
        raise _other_one_error(other.name, "cron" if other.is_cron else "job")


def find_namesakes(client: Client, jobs: Iterable[Job]) -> list[Namesake]:
    """Look for each job's name in the namespace that it would be submitted to."""
    found = []
    for job in jobs:
        if not job.name:
            continue
        scoped = client._for_namespace(job.namespace)
        with suppress(JobNotFoundError):
            old = scoped.crons.get(job.name) if job.schedule else scoped.get(job.name)
            state = old.state if isinstance(old, JobStatus) else None
            found.append(Namesake(old.name, old.uid, scoped.location, state is None, state, old.created_at))
    return found


def _other_one_error(name: str, noun: str) -> JobStateError:
    return JobStateError(f"Another {noun} has taken the name {name} meanwhile, so nothing was done. Look at it first.")
