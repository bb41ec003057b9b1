"""Start, stop and delete a job, for a command or for the scheduler."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from oarlock.backends.local import recovery
from oarlock.backends.local.folder import JobFolder, Lock, open_private
from oarlock.backends.local.store import Statement, Store, is_supervised
from oarlock.core.errors import BackendError
from oarlock.core.states import State
from oarlock.core.values import timeout_seconds
from oarlock.job.status import JobStatus
from oarlock.rules import lifecycle

if TYPE_CHECKING:
    from oarlock.job.plan import Plan


def start(
    store: Store,
    plan: Plan,
    environment: dict[str, str],
    code: Path | JobFolder | None,
    *,
    replace: bool = False,
    along: Statement | None = None,
) -> JobStatus:
    """`code` is the user's folder, or one with a snapshot. `along` happens if and only if the job comes to be."""
    uid = os.urandom(16).hex()
    folder = store.folder(f"{plan.name}.{uid[:8]}")
    status = _new_status(plan, uid, folder)
    store.prepare()
    with store.add_folder(folder, timeout_seconds(plan.job.run.ttl_after_finished)) as lock:
        try:
            folder.fill(plan, environment)
            if code:
                _copy_code(store, code, folder)
            if replace and store.has(plan.name):
                _replace(store, folder, status)
            else:
                store.publish(folder, status, along=along)
        except BaseException:
            folder.remove()  # First, since a full disk may be what went wrong.
            with suppress(BackendError):
                store.remove(folder)
            raise
        if is_supervised(status):
            spawn_supervisor(folder, lock)
        if status.tensorboard:
            from oarlock.backends.local import tensorboard

            tensorboard.start(folder, status.tensorboard)
    return status


def stop(store: Store, folder: JobFolder, grace: float | None = None, reason: str = lifecycle.ON_REQUEST) -> None:
    before = store.status(folder)
    with taken_over(store, folder, "stop" if grace is None else f"stop {grace}") as status:
        if status and before and not before.state.finished and status.state in (State.SUSPENDED, State.STOPPED):
            recovery.conclude(status, State.STOPPED, reason)
            store.save(folder, status)


def delete(store: Store, folder: JobFolder) -> None:
    with taken_over(store, folder, "stop"):
        store.remove(folder)


@contextmanager
def taken_over(store: Store, folder: JobFolder, request: str) -> Iterator[JobStatus | None]:
    """Ask the supervisor, if there is one, to end the job, then hold its lock."""
    while not (lock := folder.try_lock()):
        folder.send(request)
        time.sleep(0.02)
    with lock:
        yield recovery.recover(store, folder)


def spawn_supervisor(folder: JobFolder, lock: Lock) -> None:
    import subprocess

    with os.fdopen(open_private(folder.supervisor_log), "ab") as log:
        subprocess.run(
            [sys.executable, "-P", "-m", "oarlock.backends.local.supervise", folder.path],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.descriptor],
            start_new_session=True,
        )


def _copy_code(store: Store, code: Path | JobFolder, folder: JobFolder) -> None:
    from oarlock.backends.local.snapshot import copy_tree, take_snapshot

    if isinstance(code, JobFolder):
        copy_tree(code.code, folder.code)
    else:
        take_snapshot(code, folder, store.root)
    copy_tree(folder.code, folder.work)


def _replace(store: Store, folder: JobFolder, status: JobStatus) -> None:
    """The job that is replaced is left alone until the new one is ready."""
    old = store.find(status.name)
    with taken_over(store, old, "stop"):
        store.publish(folder, status, replacing=old)
        with suppress(OSError):
            store.remove(old)


def _new_status(plan: Plan, uid: str, folder: JobFolder) -> JobStatus:
    job = plan.job
    return JobStatus(
        name=plan.name,
        uid=uid,
        kind=job.kind,
        backend="local",
        state=State.SUSPENDED if job.run.suspend else State.PENDING,
        reason="created suspended" if job.run.suspend else "starting",
        created_at=time.time(),
        replicas=lifecycle.pending_replicas(plan),
        output_dir=str(folder.output),
        priority=job.placement.priority,
        tensorboard=_free_url() if job.tensorboard.enabled else None,
        labels=job.labels,
        annotations=job.annotations,
        cron=plan.cron,
        evaluation=job.evaluation and job.evaluation.shown(),
    )


def _free_url() -> str:
    from oarlock.backends.local.launch import LOOPBACK
    from oarlock.backends.local.ports import reserve_ports

    with reserve_ports(1) as ports:
        return f"http://{LOOPBACK}:{ports[0]}/"
