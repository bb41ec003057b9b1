"""Local groups: the commands that change them, and the runner that starts their children."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from oarlock.backends.local import control
from oarlock.backends.local.contents import Contents, copy_for_child
from oarlock.backends.local.machine.checks import check_plan, submitter_environment
from oarlock.backends.local.machine.single_host import for_single_host
from oarlock.backends.local.machine.snapshot import copy_tree
from oarlock.backends.local.state.folder import JobFolder, as_backend_errors, write_private
from oarlock.backends.local.state.group_table import GroupTable
from oarlock.backends.local.state.plan_file import read_environment, read_plan, write_plan
from oarlock.backends.local.state.store import Statement, Store
from oarlock.backends.local.state.workflow_table import WorkflowTable
from oarlock.backends.local.submission import create_job, preview
from oarlock.backends.local.supervisor import recovery
from oarlock.backends.local.workflows import lifecycle
from oarlock.config import Config
from oarlock.core.cron import Cron, run_prefix
from oarlock.core.errors import JobExistsError, JobNotFoundError, JobStateError, OarlockError
from oarlock.core.groups import Child, Group
from oarlock.core.reasons import Reason
from oarlock.core.text import Notify
from oarlock.core.workflows.record import Kind, Workflow
from oarlock.job.model import Job
from oarlock.job.plan import Plan
from oarlock.runtime.groups import advance

FIRST_RECORD = "pipeline.json"
"""In the folder of a cron that runs a pipeline, this file has the record that each run starts with."""


class LocalGroupRunner:
    """Only `load` and `children` may be called without holding the lock on the group's folder."""

    def __init__(self, store: Store, name: str, folder: JobFolder) -> None:
        self._store, self._table, self._name, self._folder = store, GroupTable(store), name, folder

    def load(self) -> Group | None:
        return self._table.find(self._name)

    def save(self, group: Group) -> None:
        self._store.write(self._table.update(group))

    def children(self) -> list[Child]:
        statuses = (each for each in self._store.all(run_prefix(self._name)) if each.cron == self._name)
        return [Child(each.created_at, each.name, each.state.finished) for each in statuses]

    def start(self, name: str, group: Group | None) -> None:
        """The child and the new state are stored in one transaction."""
        try:
            with as_backend_errors():
                self._create(name, self._table.update(group) if group else None)
        except OarlockError as error:
            if group is None:
                raise
            raise JobStateError(str(error)) from error

    def stop(self, name: str, reason: Reason) -> None:
        with suppress(JobNotFoundError):
            control.stop(self._store, self._store.find(name), reason)

    def delete(self, name: str) -> None:
        with suppress(JobNotFoundError):
            control.delete(self._store, self._store.find(name))

    def _create(self, name: str, update: Statement | None) -> None:
        stored = read_plan(self._folder)
        plan = msgspec.json.decode(msgspec.json.encode(stored).replace(stored.name.encode(), name.encode()), type=Plan)
        fill = partial(copy_for_child, self._folder, plan.job)
        create_job(self._store, plan, read_environment(self._folder), fill, along_with=update)


class _PipelineRunner(LocalGroupRunner):
    """The children of this group are pipelines."""

    def children(self) -> list[Child]:
        runs = WorkflowTable(self._store).all(cron=self._name)
        return [Child(each.created, each.name, each.state.finished) for each in runs]

    def stop(self, name: str, reason: Reason) -> None:
        lifecycle.stop(self._store, name, reason)

    def delete(self, name: str) -> None:
        lifecycle.delete(self._store, name)

    def _create(self, name: str, update: Statement | None) -> None:
        record = Workflow.decode((self._folder.path / FIRST_RECORD).read_text("utf-8")).as_run(name, time.time())
        steps = self._folder.step(0).path.parent
        lifecycle.create(
            self._store, record, lambda folder: copy_tree(steps, folder.path / steps.name), along_with=update
        )


def runner_of(store: Store, group: Cron) -> LocalGroupRunner:
    kind = _PipelineRunner if group.kind == Kind.PIPELINE else LocalGroupRunner
    return kind(store, group.name, GroupTable(store).folder(group))


def advance_group(store: Store, name: str, requested: str | None = None) -> None:
    with GroupTable(store).locked(name) as group:
        recovery.clean_up(store)  # A child that has lost its supervisor must not count as running.
        recovery.revive_workflows(store)
        advance(runner_of(store, group), requested)


class LocalGroups:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store, self._table = config, store, GroupTable(store)

    def preview(self, group: Cron, job: Job, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
        return preview(self._store, self._config, plan, notify)

    @as_backend_errors()
    def create(self, group: Cron, job: Job, plan: Plan, notify: Notify, *, replace: bool) -> None:
        plan, contents = for_single_host(plan), Contents(job, self._store.root, notify)
        environment = check_plan(plan, contents.code, submitter_environment(), self._config, notify)

        def fill(folder: JobFolder) -> None:
            write_plan(folder, plan, environment)
            write_private(folder.path / "job.json", msgspec.json.encode(job))
            contents.write(folder, environment)

        create_group(self._store, group, fill, replace=replace)

    @as_backend_errors()
    def all(self, *, everywhere: bool = False) -> list[tuple[str | None, Cron]]:
        recovery.revive_scheduler(self._store)
        return [(None, group) for group in self._table.all()]

    @as_backend_errors()
    def submitted(self, name: str) -> Job:
        with self._table.locked(name) as group:
            return msgspec.json.decode((self._table.folder(group).path / "job.json").read_bytes(), type=Job)

    @as_backend_errors()
    def set_suspended(self, name: str, suspended: bool) -> None:
        with self._table.locked(name) as group:
            self._table.put(group.with_suspended(suspended, time.time()), replace=True)
        recovery.revive_scheduler(self._store)

    @as_backend_errors()
    def start_child(self, name: str, child: str) -> None:
        advance_group(self._store, name, child)
        recovery.start_scheduler(self._store)  # It keeps the history limit, even while the group is suspended.

    @as_backend_errors()
    def delete(self, name: str) -> None:
        with self._table.locked(name):
            self._table.delete(name)
        self._table.remove_orphans()


def create_group(store: Store, group: Cron, fill: Callable[[JobFolder], None], *, replace: bool) -> None:
    """`fill` writes what the children start from into the group's new folder."""
    table = GroupTable(store)
    if not replace and table.find(group.name):
        raise JobExistsError.of_cron(group.name)
    store.prepare()
    folder = table.folder(group)
    folder.path.parent.mkdir(mode=0o700, exist_ok=True)
    with store.folders_locked():
        lock = folder.create()
    try:
        with lock:
            fill(folder)
            _publish(table, group, replace=replace)
    finally:
        table.remove_orphans()
        recovery.revive_scheduler(store)


def _publish(table: GroupTable, group: Cron, *, replace: bool) -> None:
    with suppress(JobNotFoundError), table.locked(group.name) as old:
        if not replace:
            raise JobExistsError.of_cron(group.name)
        group.since = max(group.since, old.since)
        table.put(group, replace=True)
        return
    if not table.put(group, replace=False):
        raise JobExistsError.of_cron(group.name)
