"""Search a job's settings. This is `Client.sweeps`."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oarlock import client
from oarlock.client.workflows.base import Workflows
from oarlock.client.workflows.statuses import Statuses
from oarlock.core.errors import InvalidInputError, InvalidJobError, JobStateError
from oarlock.core.text import quote
from oarlock.core.workflows.record import Kind
from oarlock.job.workflow_status import SweepStatus, Trial

if TYPE_CHECKING:
    from oarlock.backends.protocols import Backend
    from oarlock.job.model import Job
    from oarlock.job.workflow_plan import WorkflowPlan


class Sweeps(Workflows[SweepStatus]):
    """A sweep runs a job with many settings. Its trials are jobs like any other."""

    _kind = Kind.SWEEP

    def start(self, job: Job, *, replace: bool = False) -> SweepStatus:
        """Check a job that has a `sweep`, start it and return at once. `replace` deletes a sweep of that name."""
        return self._create(*self._plan(job, is_dry_run=False), replace=replace)

    def dry_run(self, job: Job) -> builtins.list[dict[str, Any]]:
        """Return what `start` would start, as plain data. Nothing is created or contacted."""
        backend, plan = self._plan(job, is_dry_run=True)
        return backend.workflows.preview(plan, self._scope.notify)

    def best(self, name: str) -> Trial:
        """Return the best of the trials that have succeeded so far."""
        if not (best := (status := self.get(name)).best):
            raise JobStateError(f"Sweep {name} is {status.state}, and no trial has succeeded. Try: oarlock why {name}")
        return best

    def resume(self, name: str, *, trials: int | None = None) -> SweepStatus:
        """Go on with a sweep that has finished. `trials` is the new number of points in all."""
        if trials is not None and type(trials) is not int:
            raise InvalidInputError(f"trials: {quote(trials)} is not a whole number. Give one.")
        return self._resume(name, trials)

    def _plan(self, job: Job, *, is_dry_run: bool) -> tuple[Backend, WorkflowPlan]:
        job = client.read_job(job)
        if not job.sweep:
            raise InvalidJobError(("sweep", "parameters"), "is missing. Say what to vary, like lr=1e-5..1e-2:log.")
        backend = self._scope.backend_for(job.namespace)
        planner = client.WorkflowPlanner(self._scope.planner(), backend, is_dry_run)
        return backend, planner.plan_sweep(job.name or f"sweep-{os.urandom(3).hex()}", job)

    def _statuses(self, statuses: Statuses) -> Iterator[SweepStatus]:
        return (statuses.sweep(step) for step in statuses.stored.record.steps if step.search)
