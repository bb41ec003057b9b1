"""Check a request to give a running job another number of workers."""

from oarlock.core.errors import InvalidInputError, JobStateError
from oarlock.core.states import State
from oarlock.core.text import pluralize, quote
from oarlock.frameworks import framework_for
from oarlock.job.model import Job
from oarlock.job.status import JobStatus


def scaled_replicas(job: Job, status: JobStatus, workers: int | None, by: int | None) -> int:
    """Return how many replicas the role that can be scaled is to have, or refuse the request."""
    name, framework, given = status.name, framework_for(job.kind), by if workers is None else workers
    if (workers is None) == (by is None) or type(given) is not int:
        raise InvalidInputError(f"workers, by: {quote(given)} is not the one whole number that is needed. Give one.")
    if not (scaling := framework.scaling(job)):
        raise JobStateError(
            f"Job {name} is not elastic, so its size is fixed. "
            "A pytorchjob with --elastic MIN:MAX, or an etjob, can be scaled."
        )
    if status.state.finished or status.state is State.SUSPENDED:
        verb = "rerun" if status.state.finished else "resume"
        raise JobStateError(f"Job {name} is {status.state}, so it cannot be scaled. First: oarlock {verb} {name}")
    others = framework.workers(job) - job.roles[scaling.role].replicas  # PyTorch counts its master as a worker.
    wanted = given + (0 if by is None else others + sum(each.role == scaling.role for each in status.replicas))
    least, most = scaling.least + others, scaling.most + others
    if by is not None and not least <= wanted <= most:
        raise InvalidInputError(
            f"Job {name} has {pluralize(wanted - by, 'worker')} and may have {least} to {most}, so it cannot "
            f"{'gain' if by > 0 else 'lose'} {abs(by)}. Stay within that range."
        )
    if not least <= wanted <= most:
        raise InvalidInputError(
            f"workers: {wanted} is outside the range of job {name}, which is {least} to {most}. "
            "Stay within it, or submit the job again with a wider one."
        )
    return wanted - others
