"""Create local jobs, or show the processes that one would start."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from oarlock.backends.local import machine
from oarlock.backends.local.contents import Contents
from oarlock.backends.local.control import lock_after_request, spawn_supervisor
from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.machine.checks import check_plan, submitter_environment
from oarlock.backends.local.machine.launch import Allocation, launches, setup_steps
from oarlock.backends.local.machine.single_host import for_single_host
from oarlock.backends.local.state import spare_room
from oarlock.backends.local.state.folder import JobFolder, as_backend_errors
from oarlock.backends.local.state.plan_file import read_environment, read_plan, write_plan
from oarlock.backends.local.state.store import Statement, Store, is_supervised
from oarlock.backends.local.supervisor import recovery
from oarlock.backends.local.supervisor.local_status import pending_replicas
from oarlock.backends.protocols import Original
from oarlock.backends.status import set_state
from oarlock.config import Config
from oarlock.core.errors import BackendError, JobExistsError
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import State
from oarlock.core.text import Notify, format_bytes, masked, masked_argument
from oarlock.core.values import timeout_seconds
from oarlock.job.model import Job
from oarlock.job.plan import Plan
from oarlock.job.status import JobStatus


class LocalSubmitter:
    def __init__(self, config: Config, jobs: LocalJobs) -> None:
        self._config, self._jobs, self._store = config, jobs, jobs.store

    @as_backend_errors()
    def preview(self, plan: Plan, notify: Notify, *, like: Original | None = None) -> list[dict[str, Any]]:
        return preview(self._store, self._config, plan, notify, like, like and self._jobs.find(like.name))

    @as_backend_errors()
    def start(self, plan: Plan, notify: Notify, *, replace: bool, like: Original | None = None) -> JobStatus:
        plan, old = for_single_host(plan), like and self._jobs.find(like.name)
        contents = Contents(plan.job, self._store.root, notify, like, old)
        environment = check_plan(plan, contents.code, environment_like(like, old), self._config, notify)
        self._jobs.recover()
        if not replace and self._store.has(plan.name):
            raise JobExistsError.of_job(plan.name)
        return create_job(self._store, plan, environment, contents.write, replace=replace)

    def training_runtime(self, kind: str, name: str, notify: Notify) -> dict[str, Any] | None:
        return None

    @as_backend_errors()
    def submitted(self, name: str, notify: Notify) -> Job:
        return read_plan(self._jobs.find(name)).job


@as_backend_errors()
def preview(
    store: Store, config: Config, plan: Plan, notify: Notify, like: Original | None = None, old: JobFolder | None = None
) -> list[dict[str, Any]]:
    plan = for_single_host(plan)
    contents = Contents(plan.job, store.root, notify, like, old)
    environment = check_plan(plan, contents.code, environment_like(like, old), config, notify)
    contents.preview()
    folder = store.folder(f"{plan.name}.<id>")
    ports, gpus = [f"<port {at}>" for at in range(plan.size)], [f"<gpu {at}>" for at in range(plan.gpus)]
    replicas = launches(plan, folder, environment, Allocation("<id>", 1, ports, gpus, ""))
    return [
        {
            "name": launch.name,
            "command": [masked_argument(word) for word in launch.argv],
            "workingDir": str(launch.cwd),
            "env": {name: masked(name, value) for name, value in launch.env.items()},
            **({"memoryLimit": format_bytes(launch.memory)} if launch.memory else {}),
        }
        for launch in (*setup_steps(plan, folder, environment), *replicas)
    ]


def create_job(
    store: Store,
    plan: Plan,
    environment: dict[str, str],
    fill: Callable[[JobFolder, Mapping[str, str]], None],
    *,
    replace: bool = False,
    along_with: Statement | None = None,
) -> JobStatus:
    """Create a job from a plan that has been checked, and start its supervisor.

    `fill` gets the new folder and the environment, and puts any snapshot and its working copy there. `along_with` is
    executed if and only if the job is created.
    """
    uid = os.urandom(16).hex()
    folder = store.folder(f"{plan.name}.{uid[:8]}")
    status = _new_status(plan, uid, folder)
    store.prepare()
    with store.add_folder(folder, timeout_seconds(plan.job.run.ttl_after_finished)) as lock:
        try:
            write_plan(folder, plan, environment)
            spare_room.keep_for_status(folder)
            if plan.job.code:
                folder.work.mkdir(mode=0o700)
            fill(folder, environment)
            if replace and store.has(plan.name):
                _replace(store, folder, status)
            else:
                store.publish(folder, status, along_with=along_with)
        except BaseException:
            folder.remove()  # This comes first, since a full disk may be what went wrong.
            with suppress(BackendError):
                recovery.remove_job(store, folder)
            raise
        if is_supervised(status):
            spawn_supervisor(folder, lock)  # It starts the services too.
        elif plan.services:
            machine.services.start_all(plan, folder, environment, status.services)
    return status


def environment_like(like: Original | None, old: JobFolder | None) -> dict[str, str]:
    """Return the environment that the job starts from. A rerun has the old job's."""
    if not like or not old:
        return submitter_environment()
    kept = {name: value for name, value in read_environment(old).items() if name not in like.fresh}
    return kept | {name: os.environ[name] for name in like.fresh if name in os.environ}


def _replace(store: Store, folder: JobFolder, status: JobStatus) -> None:
    """The job that is replaced is left alone until the new one is ready."""
    old = store.find(status.name)
    with lock_after_request(store, old, "stop"):
        store.publish(folder, status, replacing=old)
        with suppress(OSError):
            recovery.remove_job(store, old)


def _new_status(plan: Plan, uid: str, folder: JobFolder) -> JobStatus:
    job = plan.job
    status = JobStatus(
        name=plan.name,
        uid=uid,
        kind=job.kind,
        backend="local",
        state=State.PENDING,
        created_at=time.time(),
        replicas=pending_replicas(plan),
        output_dir=str(folder.output),
        priority=job.placement.priority,
        services=machine.services.choose_urls(plan) if plan.services else {},
        labels=job.labels,
        annotations=job.annotations,
        cron=plan.cron,
        workflow=plan.workflow,
        service=plan.service,
        evaluation=job.evaluation and job.evaluation.without_credentials(),
    )
    if job.run.suspend:
        set_state(status, State.SUSPENDED, Reason(Code.CREATED_SUSPENDED))
    else:
        set_state(status, State.PENDING, Reason(Code.STARTING))
    return status
