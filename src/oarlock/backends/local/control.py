"""Stop, suspend, resume and delete local jobs, for a command or for the scheduler."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from oarlock.backends.local import supervisor
from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.state import spare_room
from oarlock.backends.local.state.folder import JobFolder, Lock, as_backend_errors, open_private
from oarlock.backends.local.state.store import Store
from oarlock.backends.local.supervisor import recovery
from oarlock.backends.local.supervisor.local_status import conclude
from oarlock.backends.status import set_state
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import State
from oarlock.job.status import JobStatus


class LocalControl:
    def __init__(self, jobs: LocalJobs) -> None:
        self._jobs, self._store = jobs, jobs.store

    @as_backend_errors()
    def stop(self, name: str, grace: float | None) -> None:
        stop(self._store, self._jobs.find(name), Reason(Code.STOPPED), grace)

    @as_backend_errors()
    def suspend(self, name: str) -> None:
        with lock_after_request(self._store, self._jobs.find(name), "suspend"):
            pass

    @as_backend_errors()
    def resume(self, name: str) -> None:
        store, folder = self._store, self._jobs.find(name)
        while (status := store.status(folder)) and status.state is State.SUSPENDED:
            if not (lock := folder.try_lock()):
                time.sleep(0.02)
                continue
            with lock:
                if (status := store.status(folder)) and status.state is State.SUSPENDED:
                    set_state(status, State.PENDING, Reason(Code.RESUMING))
                    store.save(folder, status)
                    spare_room.keep_for_status(folder)
                    spawn_supervisor(folder, lock)
                return

    @as_backend_errors()
    def scale(self, name: str, replicas: int) -> None:
        from oarlock.backends.local.scaling import scale  # noqa: PLC0415 (the other verbs need no plan)

        scale(self._store, self._jobs.find(name), name, replicas)

    @as_backend_errors()
    def delete(self, name: str, *, purge: bool = False) -> None:
        delete(self._store, self._jobs.find(name))

    @as_backend_errors()
    def mark(self, job: JobStatus, labels: dict[str, str], annotations: dict[str, str]) -> None:
        """A job that has finished is saved by nobody else, so this needs no lock."""
        folder = self._store.look_for(job.name)
        if folder and (status := self._store.status(folder)) and status.uid == job.uid:
            status.labels, status.annotations = status.labels | labels, status.annotations | annotations
            self._store.save(folder, status)


def stop(store: Store, folder: JobFolder, reason: Reason, grace: float | None = None) -> None:
    before = store.status(folder)
    with lock_after_request(store, folder, "stop" if grace is None else f"stop {grace}") as status:
        if not status or not before or before.state.finished:
            return
        if status.state is State.STOPPED:  # Its supervisor has recorded and announced the end, but not the reason.
            set_state(status, State.STOPPED, reason)
            store.save(folder, status)
        elif status.state is State.SUSPENDED:
            conclude(status, State.STOPPED, reason)
            store.save(folder, status)
            supervisor.notifier.announce(folder, status)


def delete(store: Store, folder: JobFolder) -> None:
    with suppress(OSError):
        folder.deleting.touch(mode=0o600)
    with lock_after_request(store, folder, "stop"):
        recovery.remove_job(store, folder)


@contextmanager
def lock_after_request(store: Store, folder: JobFolder, request: str) -> Iterator[JobStatus | None]:
    """Send the request to the job's supervisor, if it has one, until that exits. Then hold the job's lock."""
    while not (lock := folder.try_lock()):
        folder.send(request)
        time.sleep(0.02)
    with lock:
        yield recovery.checked_status(store, folder)


def spawn_supervisor(folder: JobFolder, lock: Lock) -> None:
    with os.fdopen(open_private(folder.supervisor_log), "ab") as log:
        subprocess.run(
            [sys.executable, "-P", "-m", "oarlock.backends.local.supervise", folder.path],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.descriptor],
            start_new_session=True,
        )
