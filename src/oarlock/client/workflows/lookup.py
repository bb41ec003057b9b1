"""Find a workflow by any of its names, and the jobs that hold it up."""

from contextlib import suppress

from oarlock.backends.protocols import Backend, StoredWorkflow
from oarlock.core.errors import JobNotFoundError
from oarlock.core.states import ChildState
from oarlock.core.workflows.binding import step_name
from oarlock.job.status import JobStatus

_MAX_JOBS_ASKED = 4


def find_workflow(backend: Backend, name: str) -> StoredWorkflow | None:
    """Return the workflow that has that name, or else the pipeline that has a sweep of that name as a step."""
    if found := backend.workflows.find(name):
        return found
    sweeps = ((stored, step) for stored in backend.workflows.all() for step in stored.record.steps if step.search)
    return next((stored for stored, step in sweeps if step_name(stored.record, step) == name), None)


def waiting_jobs(backend: Backend, stored: StoredWorkflow) -> dict[str, JobStatus]:
    """Return the statuses of the first few children that have jobs which do not run."""
    jobs = {}
    waiting = [child for child in stored.record.live if child.exists and child.state is not ChildState.RUNNING]
    for child in waiting[:_MAX_JOBS_ASKED]:
        with suppress(JobNotFoundError):
            jobs[child.name] = backend.jobs.get(child.name)
    return jobs
