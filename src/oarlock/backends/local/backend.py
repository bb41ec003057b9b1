"""The local backend as the client sees it."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from oarlock.backends.base import Connection, LogQuery
from oarlock.backends.local import recovery
from oarlock.backends.local.folder import JobFolder, Lock, open_private
from oarlock.backends.local.store import Store, is_supervised, name_in_use
from oarlock.config import Config
from oarlock.errors import BackendError, InvalidInputError, JobNotFoundError, JobStateError
from oarlock.job.model import Job
from oarlock.job.plan import Plan
from oarlock.job.status import Check, Event, JobStatus, LogLine, State
from oarlock.rules import lifecycle
from oarlock.text import Notify, masked, masked_argument, quote, size


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        what = error.filename or "the local job state"
        raise BackendError(f"Cannot use {what}: {error.strerror or error}.") from error


class LocalBackend:
    """Modules that only starting a job needs are imported there, to keep `list` and `get` quick."""

    location = "this machine"

    def __init__(self, config: Config, kind: str | None) -> None:
        self._config, self._kind = config, kind
        self._store = Store(config.state)

    @_own_errors()
    def preview(self, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
        from oarlock.backends.local.admission import admit, submitter_environment
        from oarlock.backends.local.folding import folded
        from oarlock.backends.local.launch import Allotment, launches
        from oarlock.backends.local.setup import setup_steps

        plan = folded(plan)
        environment = admit(plan, _code_of(plan), submitter_environment(), self._config, notify)
        folder = self._store.folder(f"{plan.name}.<id>")
        given = Allotment(
            1, [f"<port {at}>" for at in range(plan.size)], [f"<gpu {at}>" for at in range(plan.gpus)], ""
        )
        steps = setup_steps(plan, folder, environment)
        return [
            {
                "name": launch.name,
                "command": [masked_argument(word) for word in launch.argv],
                "workingDir": str(launch.cwd),
                "env": {name: masked(name, value) for name, value in launch.env.items()},
                **({"memoryLimit": size(launch.memory)} if launch.memory else {}),
            }
            for launch in (*steps, *launches(plan, folder, environment, given))
        ]

    @_own_errors()
    def start(self, plan: Plan, notify: Notify, *, replace: bool, like: str | None = None) -> JobStatus:
        from oarlock.backends.local.admission import admit, submitter_environment
        from oarlock.backends.local.folding import folded

        plan = folded(plan)
        original = self._find(like) if like else None
        code = original.code if original and plan.job.code else _code_of(plan)
        submitter = original.environment() if original else submitter_environment()
        environment = admit(plan, code, submitter, self._config, notify)
        recovery.tidy_up(self._store)
        if not replace and self._store.has(plan.name):
            raise name_in_use(plan.name)

        uid = os.urandom(16).hex()
        folder = self._store.folder(f"{plan.name}.{uid[:8]}")
        status = _new_status(plan, uid, folder)
        self._store.prepare()
        with folder.create() as lock:
            try:
                self._store.add_folder(folder, lifecycle.limit(plan.job.run.ttl_after_finished))
                folder.fill(plan, environment)
                if code:
                    self._copy_code(code, folder, is_snapshot=original is not None)
                self._publish(folder, status, replace=replace)
            except BaseException:
                folder.remove()  # First, since a full disk may be what went wrong.
                with suppress(BackendError):
                    self._store.remove(folder)
                raise
            if is_supervised(status):
                _spawn_supervisor(folder, lock)
            if status.tensorboard:
                from oarlock.backends.local import tensorboard

                tensorboard.start(folder, status.tensorboard)
        return status

    @_own_errors()
    def job(self, name: str, notify: Notify) -> Job:
        return self._find(name).plan().job

    @_own_errors()
    def get(self, name: str) -> JobStatus:
        return self._observe(self._find(name), name)

    @_own_errors()
    def all(self, notify: Notify, *, everywhere: bool = False) -> list[JobStatus]:
        recovery.tidy_up(self._store)
        return self._store.all()

    def watch(self, name: str) -> Iterator[JobStatus]:
        with _own_errors():
            yield from self._watch(self._find(name), name)

    def logs(self, name: str, query: LogQuery) -> Iterator[LogLine]:
        from oarlock.backends.local.logstream import stream_logs

        _refuse_container(query.container)
        with _own_errors():
            folder = self._find(name)
            yield from stream_logs(folder, query, self._watch(folder, name))

    @_own_errors()
    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        from oarlock.backends import output

        folder, path = self._find(name).output, output.within(path)
        if not (folder / path).exists():
            raise output.missing(path, (file.name for file in folder.iterdir()))
        return output.copy_out(folder / path, path, destination)

    @_own_errors()
    def stop(self, name: str, grace: float | None) -> None:
        folder = self._find(name)
        with self._take_over(folder, "stop" if grace is None else f"stop {grace}") as status:
            if status and status.state is State.SUSPENDED:
                recovery.conclude(status, State.STOPPED, "stopped on request")
                self._store.save(folder, status)

    @_own_errors()
    def suspend(self, name: str) -> None:
        with self._take_over(self._find(name), "suspend"):
            pass

    @_own_errors()
    def resume(self, name: str) -> None:
        folder = self._find(name)
        while (status := self._store.status(folder)) and status.state is State.SUSPENDED:
            if not (lock := folder.try_lock()):
                time.sleep(0.02)
                continue
            with lock:
                if (status := self._store.status(folder)) and status.state is State.SUSPENDED:
                    status.state, status.reason = State.PENDING, "resuming"
                    self._store.save(folder, status)
                    _spawn_supervisor(folder, lock)
                return

    @_own_errors()
    def delete(self, name: str) -> None:
        folder = self._find(name)
        with self._take_over(folder, "stop"):
            self._store.remove(folder)

    @_own_errors()
    def attach(self, name: str, replica: str, command: Sequence[str], container: str | None) -> int:
        import subprocess

        import psutil

        _refuse_container(container)
        pid = next(each.pid for each in self.get(name).replicas if each.name == replica)
        try:
            process = psutil.Process(pid or -1)
            environment, cwd = process.environ(), process.cwd()
        except (psutil.Error, ValueError):
            raise JobStateError(f"{replica} of {name} is not running.") from None
        return subprocess.call(command or [environment.get("SHELL", "sh")], cwd=cwd, env=environment)

    def events(self, name: str) -> list[Event]:
        return list(lifecycle.events(self.get(name)))

    @_own_errors()
    def tensorboard(self, name: str) -> Callable[[], Connection]:
        from oarlock.backends.local import tensorboard

        folder, url = self._find(name), str(self.get(name).tensorboard)
        tensorboard.start(folder, url)  # It may have gone with a restart of the machine.
        return lambda: tensorboard.connect(folder, url)

    def explain(self, name: str) -> tuple[JobStatus, list[str]]:
        return self.get(name), []

    @_own_errors()
    def examine(self) -> list[Check]:
        from oarlock.backends.local.doctor import examine

        return list(examine(self._config))

    def _find(self, name: str) -> JobFolder:
        recovery.tidy_up(self._store)
        folder = self._store.find(name)
        if self._kind and (status := self._store.status(folder)) and status.kind != self._kind:
            raise JobNotFoundError.of_other_kind(name, status.kind, self._kind)
        return folder

    def _observe(self, folder: JobFolder, name: str) -> JobStatus:
        status = self._store.status(folder)
        if status is None:
            raise JobNotFoundError(f"Job {name!r} was deleted.")
        for replica in status.replicas:
            with suppress(FileNotFoundError):
                log = folder.log(status.attempt, replica.name).stat()
                replica.last_output_at = log.st_mtime if log.st_size else None
        return status

    def _watch(self, folder: JobFolder, name: str) -> Iterator[JobStatus]:
        began = time.monotonic()
        while True:
            status = self._observe(folder, name)
            yield status
            time.sleep(min(max((time.monotonic() - began) / 20, 0.005), 0.1))  # Short jobs end soon.
            if is_supervised(status):
                recovery.check_supervisor(self._store, folder)

    @contextmanager
    def _take_over(self, folder: JobFolder, request: str) -> Iterator[JobStatus | None]:
        """Ask the supervisor, if there is one, to end the job, then hold its lock."""
        while not (lock := folder.try_lock()):
            folder.send(request)
            time.sleep(0.02)
        with lock:
            yield recovery.recover(self._store, folder)

    def _copy_code(self, code: Path, folder: JobFolder, *, is_snapshot: bool) -> None:
        from oarlock.backends.local.snapshot import copy_tree, take_snapshot

        if is_snapshot:
            copy_tree(code, folder.code)
        else:
            take_snapshot(code, folder, self._store.root)
        copy_tree(folder.code, folder.work)

    def _publish(self, folder: JobFolder, status: JobStatus, *, replace: bool) -> None:
        """The job that is replaced is left alone until the new one is ready."""
        if not (replace and self._store.has(status.name)):
            self._store.publish(folder, status)
            return
        old = self._store.find(status.name)
        with self._take_over(old, "stop"):
            self._store.publish(folder, status, replacing=old)
            with suppress(OSError):
                self._store.remove(old)


def _refuse_container(container: str | None) -> None:
    if container:
        raise InvalidInputError(f"container: a local replica has none, so not {quote(container)}. Leave it out.")


def _code_of(plan: Plan) -> Path | None:
    return Path(plan.job.code) if plan.job.code else None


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
    )


def _free_url() -> str:
    from oarlock.backends.local.launch import LOOPBACK
    from oarlock.backends.local.ports import reserve_ports

    with reserve_ports(1) as ports:
        return f"http://{LOOPBACK}:{ports[0]}/"


def _spawn_supervisor(folder: JobFolder, lock: Lock) -> None:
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
