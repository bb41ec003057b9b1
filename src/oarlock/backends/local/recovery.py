"""What the next command does in place of a daemon: end lost jobs, remove expired ones, and revive the scheduler."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from oarlock.backends.local.folder import JobFolder, Lock, open_private
from oarlock.backends.local.store import Store, is_supervised
from oarlock.core.states import Cause, State
from oarlock.job.status import Failure, JobStatus
from oarlock.rules.lifecycle import record_failure


def tidy_up(store: Store) -> None:
    for folder in store.due():
        with suppress(PermissionError), _unattended(folder) as unattended:  # One stuck file fails no command.
            if unattended and (recover(store, folder) is None or store.is_due(folder)):
                store.remove(folder)


def revive_scheduler(store: Store) -> None:
    if store.needs_scheduler():
        start_scheduler(store)


def start_scheduler(store: Store) -> None:
    """Does nothing where it runs."""
    if not (lock := Lock.take(open_private(store.root / "scheduler.lock"))):
        return
    from oarlock.backends.local.detach import detach
    from oarlock.backends.local.processes import MARKER

    command = [sys.executable, "-P", "-m", "oarlock.backends.local.scheduler", str(store.root), str(lock.descriptor)]
    with lock, os.fdopen(open_private(store.root / "scheduler.log"), "ab") as log:
        detach(command, log, {name: value for name, value in os.environ.items() if name != MARKER}, [lock.descriptor])


def check_supervisor(store: Store, folder: JobFolder) -> None:
    with _unattended(folder) as unattended:
        if unattended:
            recover(store, folder)


@contextmanager
def _unattended(folder: JobFolder) -> Iterator[bool]:
    """Whether nothing is in charge of the job. If so, its lock is held meanwhile."""
    lock = folder.try_lock()
    with lock or nullcontext():
        yield lock is not None


def recover(store: Store, folder: JobFolder) -> JobStatus | None:
    """The true status of a job whose lock the caller holds, and which therefore has no supervisor."""
    status = store.status(folder)
    if status and is_supervised(status):
        _declare_lost(store, folder, status)
    return status


def conclude(status: JobStatus, state: State, reason: str = "", failure: Failure | None = None) -> None:
    """Turn the status into that of a job of which nothing runs any more."""
    now = time.time()
    status.state, status.reason, status.ended_at = state, reason, now if state.finished else None
    if failure:
        record_failure(status, failure)
    for replica in status.replicas:
        if not replica.state.finished:
            replica.state, replica.pid = State.STOPPED, None
            replica.ended_at = replica.started_at and now


def _declare_lost(store: Store, folder: JobFolder, status: JobStatus) -> None:
    from oarlock.backends.local.processes import end_leftovers
    from oarlock.rules.blame import job_failure

    while folder.attempt(status.attempt + 1).exists():  # It began one that it had not yet recorded.
        status.attempt += 1
    crash = []
    with suppress(OSError):
        crash = folder.supervisor_log.read_text(errors="replace").splitlines()
    if end_leftovers(folder.processes, status.uid):
        message = "the machine restarted while the job was running"
    else:
        message = f"the job's supervisor {'crashed' if crash else 'was killed'}, so its replicas were ended"
    conclude(status, State.FAILED, failure=job_failure(status.attempt, Cause.SUPERVISOR_LOST, message, crash))
    store.save(folder, status)
