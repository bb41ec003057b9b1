"""What sweeps and pipelines share: starting, reading, waiting, stopping and deleting."""

from __future__ import annotations

import builtins
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Generic, TypeVar

from oarlock import client
from oarlock.backends.protocols import Backend, StoredWorkflow
from oarlock.client.durations import Duration, seconds_of
from oarlock.client.model_keeping import keep_models
from oarlock.client.scope import Scope
from oarlock.client.selection import checked_name
from oarlock.client.workflows.lookup import find_workflow, waiting_jobs
from oarlock.client.workflows.statuses import Statuses
from oarlock.core.errors import JobExistsError, JobNotFoundError, JobStateError, WaitTimeoutError
from oarlock.core.states import State
from oarlock.core.text import format_duration
from oarlock.core.workflows import rules
from oarlock.core.workflows.binding import is_name_of_child
from oarlock.core.workflows.record import Kind
from oarlock.job.workflow_plan import WorkflowPlan
from oarlock.job.workflow_status import PipelineStatus, SweepStatus, WorkflowFailedError

_Status = TypeVar("_Status", SweepStatus, PipelineStatus)


class Workflows(ABC, Generic[_Status]):
    _kind: Kind

    def __init__(self, scope: Scope) -> None:
        self._scope, self._backend = scope, scope.backend

    def list(self, *, all_namespaces: bool = False) -> builtins.list[_Status]:
        """List them all, newest first."""
        stored = self._backend.workflows.all(everywhere=all_namespaces)
        found = [status for each in stored for status in self._statuses(Statuses(each, self._scope.on))]
        return sorted(found, key=lambda status: status.created_at, reverse=True)

    def get(self, name: str) -> _Status:
        """Return its status, with that of each trial or step."""
        return self._status(self._find(name), name)

    def wait(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        check: bool = True,
        progress: Callable[[_Status], None] | None = None,
    ) -> _Status:
        """Wait until it has finished, calling `progress` with each status that is read.

        Raises `WorkflowFailedError` unless it succeeded or `check` is false, and `WaitTimeoutError`.
        """
        limit, began = None if timeout is None else seconds_of("timeout", timeout), time.monotonic()
        for status in self._watch(name):
            if progress:
                progress(status)
            if status.state.finished:
                break
            if limit is not None and time.monotonic() - began >= limit:
                waited = format_duration(limit)
                raise WaitTimeoutError(f"{self._title(name)} is still {status.state} after {waited}. It goes on.")
        self._keep_models(name, are_leaving=False)
        if check and status.state is not State.SUCCEEDED:
            raise WorkflowFailedError(status)
        return status

    def why(self, name: str) -> client.Diagnosis:
        """Explain what it waits for or why it failed, by the job that holds it up or has failed."""
        return client.explain_workflow(self._scope, self._find(name), name, self._scope.why_of_job)

    def stop(self, name: str) -> _Status:
        """Stop it and all of its jobs, and wait for that. Their logs and output stay, and `resume` goes on."""
        self._backend.workflows.stop(self._own(name, "stop"))
        return self.get(name)

    def delete(self, name: str, *, purge: bool = False) -> None:
        """Stop it, and delete it with all of its jobs. Their folders on a claim go only with `purge`."""
        self._keep_models(self._own(name, "delete"))
        self._backend.workflows.delete(name, purge=purge)

    @abstractmethod
    def _statuses(self, statuses: Statuses) -> Iterator[_Status]:
        """Yield what this class has to show of one workflow."""

    def _resume(self, name: str, trials: int | None) -> _Status:
        if trials is not None:
            if (record := self._find(name).record).name != name:
                raise JobStateError(f"Sweep {name} is a step of a pipeline, whose file says how many trials it has.")
            rules.resumed(record, trials, ())  # A backend may resume one that has only lost its runner, and skip this.
        self._own(name, "resume")
        jobs = {job.name for job in self._backend.jobs.all(self._scope.notify) if job.workflow == name}
        self._backend.workflows.resume(name, partial(rules.resumed, trials=trials, jobs=jobs))
        return self.get(name)

    def _create(self, backend: Backend, plan: WorkflowPlan, *, replace: bool) -> _Status:
        record, notify = plan.record, self._scope.notify
        if (old := backend.workflows.find(record.name)) and (not replace or old.record.kind is not record.kind):
            other = JobExistsError(f"A {old.record.kind} is named {record.name!r}. Choose another name.")
            raise JobExistsError.of_workflow(record.name, record.kind) if old.record.kind is record.kind else other
        for job in (jobs := backend.jobs.all(notify)):
            if job.workflow != record.name and is_name_of_child(record, job.name):
                raise JobExistsError(
                    f"A job named {job.name!r} exists, and the {record.kind} needs that name. "
                    "Delete that job, or choose another name."
                )
        keep_models(backend, notify, [job for job in jobs if old and job.workflow == record.name])
        stored = backend.workflows.create(plan, notify, replace=replace)
        return next(self._statuses(Statuses(stored, self._scope.on)))

    def _keep_models(self, name: str, *, are_leaving: bool = True) -> None:
        own = [job for job in self._backend.jobs.all(self._scope.notify) if job.workflow == name]
        keep_models(self._backend, self._scope.notify, own, are_leaving=are_leaving)

    def _status(self, stored: StoredWorkflow, name: str) -> _Status:
        statuses = Statuses(stored, self._scope.on, waiting_jobs(self._backend, stored))
        return next(status for status in self._statuses(statuses) if status.name == name)

    def _watch(self, name: str) -> Iterator[_Status]:
        """Yield statuses without end, often at first. Reading a large one takes a tenth of the time at most."""
        began, first = time.monotonic(), self._find(name)
        asked = began
        for stored in self._backend.workflows.watch(first.record.name):
            if stored is None or stored.record.id != first.record.id:
                raise JobNotFoundError(f"{self._title(name)} was deleted.")
            yield self._status(stored, name)
            now = time.monotonic()
            time.sleep(max(min((now - began) / 20, 0.5), min((now - asked) * 10, 2), 0.02))
            asked = time.monotonic()

    def _find(self, name: str) -> StoredWorkflow:
        if not (found := find_workflow(self._backend, checked_name(name))):
            where = f"{'on' if self._scope.on == 'local' else 'in'} {self._backend.location}"
            raise JobNotFoundError.of_workflow(name, self._kind, where, (each.name for each in self.list()))
        if (kind := found.record.kind if found.record.name == name else Kind.SWEEP) is not self._kind:
            raise JobNotFoundError(f"{name!r} is a {kind}, not a {self._kind}. Try: oarlock {kind} get {name}")
        return found

    def _own(self, name: str, verb: str) -> str:
        if (whole := self._find(name).record.name) != name:
            raise JobStateError(f"{self._title(name)} is a step of a pipeline. Try: oarlock pipeline {verb} {whole}")
        return name

    def _title(self, name: str) -> str:
        return f"{self._kind.capitalize()} {name}"
