"""The part of recovery that kills and starts processes."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from oarlock.backends.local.machine.detach import detach
from oarlock.backends.local.machine.process_tree import kill_leftovers
from oarlock.backends.local.state.folder import MARKER, JobFolder, Lock, open_private
from oarlock.backends.local.state.store import Store
from oarlock.backends.local.supervisor.local_status import conclude
from oarlock.backends.status import add_failure, failure_reason, job_failure
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State
from oarlock.core.text import output_text
from oarlock.job.status import JobStatus


def fail_lost_job(store: Store, folder: JobFolder, status: JobStatus) -> None:
    """Kill what is left of a job whose supervisor is gone, and record the failure."""
    while folder.attempt(status.attempt + 1).exists():  # It had begun an attempt, but not yet recorded it.
        status.attempt += 1
    crash = []
    with suppress(OSError):
        crash = output_text(folder.supervisor_log.read_bytes()).splitlines()
    has_rebooted = kill_leftovers(folder.processes, status.uid)
    code = Code.MACHINE_RESTARTED if has_rebooted else Code.SUPERVISOR_CRASHED if crash else Code.SUPERVISOR_KILLED
    failure = job_failure(status.attempt, Cause.SUPERVISOR_LOST, Reason(code), crash)
    add_failure(status, failure)
    conclude(status, State.FAILED, failure_reason(failure))
    store.save(folder, status)


def kill_services(folder: JobFolder) -> None:
    kill_leftovers(None, folder.key)


def spawn_scheduler(store: Store, lock: Lock) -> None:
    _spawn("scheduler", [str(store.root), str(lock.descriptor)], store.root / "scheduler.log", lock)


def spawn_workflow_runner(store: Store, folder: JobFolder, lock: Lock) -> None:
    _spawn("run_workflow", [str(store.root), folder.key], folder.supervisor_log, lock)


def spawn_service_runner(store: Store, folder: JobFolder, lock: Lock) -> None:
    _spawn("run_service", [str(store.root), folder.key], folder.supervisor_log, lock)


def _spawn(module: str, arguments: list[str], log_file: Path, lock: Lock) -> None:
    command = [sys.executable, "-P", "-m", f"oarlock.backends.local.{module}", *arguments]
    with os.fdopen(open_private(log_file), "ab") as log:
        detach(command, log, {name: value for name, value in os.environ.items() if name != MARKER}, [lock.descriptor])
