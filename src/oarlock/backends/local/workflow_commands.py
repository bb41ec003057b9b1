"""What the client asks of local sweeps and pipelines."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import count
from typing import Any

from oarlock.backends.local import groups
from oarlock.backends.local.contents import Contents
from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.machine.checks import check_plan, submitter_environment
from oarlock.backends.local.machine.single_host import for_single_host
from oarlock.backends.local.state.folder import JobFolder, as_backend_errors, write_private
from oarlock.backends.local.state.plan_file import write_plan
from oarlock.backends.local.state.workflow_table import WorkflowTable
from oarlock.backends.local.submission import preview
from oarlock.backends.local.workflows import lifecycle
from oarlock.backends.protocols import StoredWorkflow
from oarlock.config import Config
from oarlock.core.cron import Cron
from oarlock.core.errors import InvalidJobError
from oarlock.core.reasons import Code, Reason
from oarlock.core.text import Notify
from oarlock.core.workflows.record import Workflow
from oarlock.job.plan import Plan
from oarlock.job.workflow_plan import WorkflowPlan


class LocalWorkflows:
    def __init__(self, config: Config, jobs: LocalJobs) -> None:
        self._config, self._jobs, self._store, self._table = config, jobs, jobs.store, WorkflowTable(jobs.store)

    def output_mount(self, storage: str | None) -> None:
        """A process sees every folder as it is."""

    def preview(self, plan: WorkflowPlan, notify: Notify, cron: Cron | None = None) -> list[dict[str, Any]]:
        def processes(at: int, step: Plan, own: Notify) -> list[dict[str, Any]]:
            _check_optuna(plan, at)
            shown = preview(self._store, self._config, step, own)
            return [{"job": step.name, **process} for process in shown]

        return [each for at, shown in enumerate(plan.each(processes, notify)) for each in plan.readable(at, shown)]

    @as_backend_errors()
    def create(self, plan: WorkflowPlan, notify: Notify, *, replace: bool) -> StoredWorkflow:
        lifecycle.create(self._store, plan.record, self._checked(plan, notify), replace=replace)
        return StoredWorkflow(plan.record)

    @as_backend_errors()
    def schedule(self, cron: Cron, plan: WorkflowPlan, notify: Notify, *, replace: bool) -> None:
        write_steps = self._checked(plan, notify)

        def fill(folder: JobFolder) -> None:
            write_steps(folder)
            write_private(folder.path / groups.FIRST_RECORD, plan.record.head().encode())
            # A scheduler of release 0.1.0 knows no pipelines. It exits when its lock's file goes, and a new one starts.
            (self._store.root / "scheduler.lock").unlink(missing_ok=True)

        groups.create_group(self._store, cron, fill, replace=replace)

    @as_backend_errors()
    def all(self, *, everywhere: bool = False) -> list[StoredWorkflow]:
        self._jobs.recover()
        return list(map(StoredWorkflow, self._table.all()))

    @as_backend_errors()
    def find(self, name: str) -> StoredWorkflow | None:
        self._jobs.recover()
        return StoredWorkflow(workflow) if (workflow := self._table.find(name)) else None

    def watch(self, name: str) -> Iterator[StoredWorkflow | None]:
        return (self.find(name) for _ in count())

    @as_backend_errors()
    def stop(self, name: str) -> None:
        lifecycle.stop(self._store, name, Reason(Code.STOPPED))

    @as_backend_errors()
    def resume(self, name: str, change: Callable[[Workflow], Workflow]) -> None:
        lifecycle.resume(self._store, name, change)

    @as_backend_errors()
    def delete(self, name: str, *, purge: bool = False) -> None:
        lifecycle.delete(self._store, name)

    def _checked(self, plan: WorkflowPlan, notify: Notify) -> Callable[[JobFolder], None]:
        """Check every step, and return the function that writes them into a folder."""

        def check(at: int, step: Plan, own: Notify) -> dict[str, str]:
            _check_optuna(plan, at)
            code = Contents(step.job, self._store.root, own).code
            return check_plan(for_single_host(step), code, submitter_environment(), self._config, own)

        environments = plan.each(check, notify)

        def write_steps(folder: JobFolder) -> None:
            def write(at: int, step: Plan, own: Notify) -> None:
                folder.step(at).path.mkdir(mode=0o700, parents=True)
                write_plan(folder.step(at), for_single_host(step), environments[at])
                Contents(step.job, self._store.root, own).write(folder.step(at), environments[at])

            plan.each(write, notify)

        return write_steps


def _check_optuna(plan: WorkflowPlan, at: int) -> None:
    if (search := plan.record.steps[at].search) and search.needs_optuna and not find_spec("optuna"):
        field, value = ("method", search.method) if search.method == "tpe" else ("prune", search.prune)
        raise InvalidJobError(("sweep", field), f"{value} needs Optuna. Install it: pip install 'oarlock[sweep]'")
