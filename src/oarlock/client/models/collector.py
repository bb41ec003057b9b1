"""Bring the registry up to date with jobs: register their models, and keep their lineage and their evaluations.

Nothing of Oarlock's runs beside a plain job in a cluster, so each client does this before it reads the registry or
deletes a job. Any number of them may do it at once.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from oarlock.backends.output import NotInOutputError
from oarlock.backends.protocols import Backend, Place
from oarlock.client.models import lineage
from oarlock.client.models.registries import JobOutput, Registry
from oarlock.core.errors import JobNotFoundError
from oarlock.core.models import ModelEvaluation, ModelVersion, RegisteredModel
from oarlock.core.states import State
from oarlock.job.status import MODEL_ERROR, MODEL_VERSION, JobStatus
from oarlock.runtime.models.files import Progress, SourceError

CREATED_BY = {"createdBy": "oarlock"}
_KEPT_EVALUATIONS = 20


class Collector:
    def __init__(self, backend: Backend, registry: Registry, progress: Progress) -> None:
        self._backend, self._registry, self._progress = backend, registry, progress

    def register(self, jobs: Sequence[JobStatus]) -> None:
        """Make a version for each of the jobs that has succeeded and owes one, in the order of their ends."""
        owing = [job for job in jobs if job.state is State.SUCCEEDED and job.unregistered_model]
        for job in sorted(owing, key=lambda job: job.ended_at or 0):
            with self._backend.models.collecting(), suppress(JobNotFoundError):
                if (now := self._backend.jobs.get(job.name)).uid == job.uid and now.unregistered_model:
                    self._register(now, *now.unregistered_model)

    def version_from(self, job: JobStatus, name: str, path: str) -> ModelVersion:
        origin = lineage.lineage_of(self._backend, job, lineage.shared_path(self._backend, job.name, path))
        return ModelVersion(name, tags=CREATED_BY, source=f"{job.name}:{path}", lineage=origin)

    def complete(self, models: Sequence[RegisteredModel], jobs: Sequence[JobStatus]) -> bool:
        """Add to the versions what those jobs know of them. Return whether there was anything to add."""
        finished = {job.name: job for job in jobs if job.state.finished}
        evaluations = sorted((job for job in finished.values() if job.evaluation), key=lambda job: job.ended_at or 0)
        has_changed = False
        for version in (version for model in models for version in model.versions):
            known = {each.uid for each in version.evaluations}
            own = [job for job in evaluations if lineage.evaluates(job, version)][-_KEPT_EVALUATIONS:]
            with suppress(JobNotFoundError):
                for job in (job for job in own if job.uid not in known):
                    found, has_changed = lineage.evaluation_of(self._backend, job), True
                    self._registry.change_version(version.name, version.number, partial(_with_evaluation, found))
                if version.lineage and not version.lineage.uid and (trainer := finished.get(version.lineage.job)):
                    has_changed |= self._complete_lineage(version, version.lineage.path, trainer)
        return has_changed

    def _complete_lineage(self, version: ModelVersion, path: str, job: JobStatus) -> bool:
        if not job.output_dir or not f"{path}/".startswith(lineage.shared_path(self._backend, job.name, ".") + "/"):
            return False  # Another job has taken the name.
        origin = lineage.lineage_of(self._backend, job, path)
        self._registry.change_version(version.name, version.number, partial(replace, lineage=origin))
        return True

    def _register(self, job: JobStatus, name: str, path: str) -> None:
        new = self.version_from(job, name, path)
        assert new.lineage
        try:
            version = self._registry.store(new, JobOutput(job.name, path), Place(), self._progress, new.lineage.path)
        except (NotInOutputError, SourceError) as error:
            self._backend.control.mark(job, {}, {MODEL_ERROR: str(error)})
        else:
            self._backend.control.mark(job, {MODEL_VERSION: str(version.number)}, {})


def _with_evaluation(evaluation: ModelEvaluation, version: ModelVersion) -> ModelVersion:
    others = (each for each in version.evaluations if each.uid != evaluation.uid)
    ordered = sorted((*others, evaluation), key=lambda each: each.ended_at or 0)
    return replace(version, evaluations=tuple(ordered[-_KEPT_EVALUATIONS:]))
