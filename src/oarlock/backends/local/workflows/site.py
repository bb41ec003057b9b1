"""A local workflow and its children, as its runner sees them. The caller holds the lock on its folder."""

import fcntl
import os
import select
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from oarlock.backends.local import control
from oarlock.backends.local.contents import copy_for_child
from oarlock.backends.local.logs.log_file import LogReader
from oarlock.backends.local.state.folder import JobFolder, as_backend_errors
from oarlock.backends.local.state.plan_file import read_environment, read_plan
from oarlock.backends.local.state.store import Store, is_supervised
from oarlock.backends.local.state.workflow_table import WorkflowTable
from oarlock.backends.local.submission import create_job
from oarlock.backends.local.supervisor import recovery
from oarlock.core.errors import InvalidInputError, JobExistsError, JobStateError, OarlockError
from oarlock.core.reasons import Reason
from oarlock.core.states import Cause, State
from oarlock.core.workflows.binding import binding_of
from oarlock.core.workflows.record import ChildRecord, Search, Workflow
from oarlock.core.workflows.rules import ObservedChild
from oarlock.core.workflows.scores import ScoreReader
from oarlock.job.plan import Plan
from oarlock.job.status import JobStatus

QUIT = "quit"
"""This request has a runner exit, and leave the workflow as it is."""
_POLL_SECONDS = 0.5  # Only new metrics wait for this. A child's end wakes the runner at once.


class LocalSite:
    def __init__(self, store: Store, workflow: Workflow, *, obeys_quit: bool) -> None:
        self._store, self._table, self._workflow = store, WorkflowTable(store), workflow
        self._folder = store.workflow_folder(workflow.id)
        self._requests, self._obeys_quit, self._has_quit = self._folder.listen(), obeys_quit, False
        self._logs: dict[str, _TrialLog] = {}
        self._threads: dict[str, threading.Thread] = {}

    def close(self) -> None:
        os.close(self._requests)

    def load(self) -> tuple[Workflow, Reason | None] | None:
        self._read_requests()
        if self._has_quit or not self._folder.path.exists():
            return None
        return self._workflow, self._table.stop_request(self._workflow.id)

    def save(self, workflow: Workflow) -> None:
        self._store.write(self._table.update(workflow))
        self._workflow = workflow

    def save_page(self, number: int, text: str) -> None:
        self._table.put_page(self._workflow.id, number, text)

    @as_backend_errors()
    def observe(self, workflow: Workflow) -> dict[str, ObservedChild]:
        self._logs = {child.name: self._logs[child.name] for child in workflow.live if child.name in self._logs}
        seen = ((child.name, self._observe(child, workflow.step(child.step).search)) for child in workflow.live)
        return {name: child for name, child in seen if child}

    @as_backend_errors()
    def start(self, workflow: Workflow, child: ChildRecord) -> None:
        """The job and the record are stored in one transaction."""
        try:
            self._create(workflow, child, replace=False)
        except (JobExistsError, InvalidInputError) as error:
            taken = "another job has taken its name"
            raise JobStateError(taken if isinstance(error, JobExistsError) else str(error)) from None
        except OSError:  # The job may have been stored, and only its supervisor could not be started.
            self._workflow = self._table.with_id(workflow.id) or self._workflow
            raise
        self._workflow = workflow

    def stop(self, name: str, reason: Reason) -> None:
        if folder := self._store.look_for(name):
            self._in_background(f"stop {folder.key}", partial(control.stop, self._store, folder, reason))

    def wait(self) -> None:
        select.select([self._requests], [], [], _POLL_SECONDS)

    def _create(self, workflow: Workflow, child: ChildRecord, *, replace: bool) -> None:
        source = self._folder.step([step.name for step in workflow.steps].index(child.step))
        stored = read_plan(source)
        bound = binding_of(workflow, child).into_json(msgspec.json.encode(stored).decode(), is_expanded=stored.expands)
        plan, update = msgspec.json.decode(bound, type=Plan), self._table.update(workflow)
        fill = partial(copy_for_child, source, plan.job)
        create_job(self._store, plan, read_environment(source), fill, replace=replace, along_with=update)

    def _read_requests(self) -> None:
        with suppress(BlockingIOError):
            self._has_quit |= QUIT.encode() in os.read(self._requests, 2**16) and self._obeys_quit

    def _observe(self, child: ChildRecord, search: Search | None) -> ObservedChild | None:
        if not child.exists or not (folder := self._store.look_for(child.name)):
            return None
        recovery.check_supervisor(self._store, folder)
        if not (status := self._store.status(folder)) or status.workflow != self._workflow.name:
            return None
        if status.state is State.STOPPED and (folder.deleting.exists() or not self._store.status(folder)):
            return None
        if _never_had_a_supervisor(folder, status):  # A runner was killed just after it had stored the job.
            self._create(self._workflow, child, replace=True)
            return ObservedChild(State.PENDING)
        if is_supervised(status):
            self._in_background(f"watch {folder.key}", partial(_wait_for_supervisor, folder))
        state = State.RUNNING if status.state.finished and f"stop {folder.key}" in self._threads else status.state
        seen = ObservedChild(state, status.started_at, status.ended_at, str(folder.output), status.reason)
        if not search:
            return seen
        if child.name not in self._logs or self._logs[child.name].folder.key != folder.key:
            self._logs[child.name] = _TrialLog(folder, search)
        try:
            scores = self._logs[child.name].read(status)
        except FileNotFoundError:  # It is being deleted.
            return None
        why_no_score = scores.why_no_score() if state is State.SUCCEEDED else None
        return seen._replace(score=scores.score(), why_no_score=why_no_score)

    def _in_background(self, key: str, work: Callable[[], None]) -> None:
        """Do the work in a thread, unless one is doing it already, and wake the runner when it is done."""

        def run() -> None:
            with suppress(OarlockError, OSError):  # The runner will find what is left to do.
                work()
            self._threads.pop(key, None)
            self._folder.send("wake")

        if key not in self._threads:
            self._threads[key] = thread = threading.Thread(target=run, daemon=True)
            thread.start()


def _never_had_a_supervisor(folder: JobFolder, status: JobStatus) -> bool:
    """A supervisor makes its pipe before it runs anything. One that crashed before that has left its last words."""
    failure = status.failure
    is_lost = failure and failure.cause is Cause.SUPERVISOR_LOST and not failure.last_lines
    return bool(is_lost) and not folder.control.exists() and not folder.deleting.exists() and folder.path.exists()


def _wait_for_supervisor(folder: JobFolder) -> None:
    descriptor = os.open(folder.path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A process that is just being started may share the descriptor.
    finally:
        os.close(descriptor)


class _TrialLog:
    def __init__(self, folder: JobFolder, search: Search) -> None:
        self.folder, self._scores = folder, ScoreReader(search)
        self._attempt = 0
        self._log: LogReader | None = None

    def read(self, status: JobStatus) -> ScoreReader:
        """Read what is new in the lead's log, through all attempts."""
        while True:
            is_over = self._attempt < status.attempt or status.state.finished
            for _, line in self._log.read(final=is_over) if self._log else ():
                self._scores.feed(line, self._attempt)
            if self._attempt >= status.attempt:
                return self._scores
            self._attempt += 1
            self._log = LogReader(self.folder.log(self._attempt, status.lead.name))
