"""Make sure that the registry has what jobs hold of models. Few jobs hold any, so this imports the registry late."""

from collections.abc import Sequence

from oarlock.backends.protocols import Backend
from oarlock.core.states import State
from oarlock.core.text import Notify
from oarlock.job.status import MODEL_NAME, JobStatus


def keep_models(backend: Backend, notify: Notify, jobs: Sequence[JobStatus], *, are_leaving: bool = True) -> None:
    """Call this before jobs are deleted, and without `are_leaving` for jobs that have just ended."""
    if any(map(_may_hold_a_model, jobs)):
        from oarlock.client.models.api import Models  # noqa: PLC0415 (see above)

        Models(backend, notify)._keep(jobs, are_leaving=are_leaving)


def _may_hold_a_model(job: JobStatus) -> bool:
    """A pipeline's register step is labelled with its model, whose version may still lack its lineage."""
    if job.evaluation:
        return job.state.finished
    return job.state is State.SUCCEEDED and bool(job.unregistered_model or (job.workflow and MODEL_NAME in job.labels))
