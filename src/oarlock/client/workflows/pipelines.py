"""Chain jobs. This is `Client.pipelines`."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oarlock import client
from oarlock.client.workflows.base import Workflows
from oarlock.client.workflows.statuses import Statuses
from oarlock.core.cron import Cron, placeholder_name
from oarlock.core.errors import InvalidJobError
from oarlock.core.workflows.record import Kind
from oarlock.job.status import CronStatus
from oarlock.job.workflow_status import PipelineStatus

if TYPE_CHECKING:
    from oarlock.backends.protocols import Backend
    from oarlock.job.pipeline import Pipeline
    from oarlock.job.workflow_plan import WorkflowPlan


class Pipelines(Workflows[PipelineStatus]):
    """A pipeline is a small graph of steps. Their jobs are jobs like any other."""

    _kind = Kind.PIPELINE

    def run(self, pipeline: Pipeline, *, replace: bool = False) -> PipelineStatus:
        """Check the pipeline, start it and return at once. `replace` deletes a pipeline of that name."""
        backend, plan, cron = self._plan(pipeline, is_dry_run=False)
        if cron:
            problem = "makes it a cron. Create that with 'oarlock cron -f FILE', or from Python with `schedule`."
            raise InvalidJobError(("schedule",), problem)
        return self._create(backend, plan, replace=replace)

    def schedule(self, pipeline: Pipeline, *, replace: bool = False) -> CronStatus:
        """Make a cron of a pipeline that has a `schedule`. Replacing a cron keeps its runs."""
        backend, plan, cron = self._plan(pipeline, is_dry_run=False)
        if not cron:
            raise InvalidJobError(("schedule", "cron"), "is missing. Say when it runs, like --schedule '30 2 * * *'.")
        crons = client.Crons(backend, self._scope.on, None, self._scope.notify)
        backend.workflows.schedule(
            crons._as_successor(cron) if replace else cron, plan, self._scope.notify, replace=replace
        )
        return crons.get(cron.name)

    def dry_run(self, pipeline: Pipeline) -> builtins.list[dict[str, Any]]:
        """Return what `run` or `schedule` would start, as plain data. Nothing is created or contacted."""
        backend, plan, cron = self._plan(pipeline, is_dry_run=True)
        return backend.workflows.preview(plan, self._scope.notify, cron)

    def resume(self, name: str) -> PipelineStatus:
        """Go on with a pipeline that has failed or was stopped. Steps that have succeeded do not run again."""
        return self._resume(name, None)

    def _plan(self, pipeline: Pipeline, *, is_dry_run: bool) -> tuple[Backend, WorkflowPlan, Cron | None]:
        pipeline, name = client.checked_pipeline(pipeline)
        backend = self._scope.backend_for(pipeline.namespace)
        planner = client.WorkflowPlanner(self._scope.planner(), backend, is_dry_run)
        if not pipeline.schedule:
            return backend, planner.plan_pipeline(name, pipeline), None
        plan = planner.plan_pipeline(placeholder_name(name), pipeline)
        plan.record.cron = name
        return backend, plan, client.new_cron(name, Kind.PIPELINE.value, pipeline.schedule, suspended=pipeline.suspend)

    def _statuses(self, statuses: Statuses) -> Iterator[PipelineStatus]:
        if statuses.stored.record.kind is Kind.PIPELINE:
            yield statuses.pipeline()
