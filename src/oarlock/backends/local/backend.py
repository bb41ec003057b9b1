"""The local backend as the client sees it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oarlock.backends.base import Connection, Crons, LogQuery
from oarlock.backends.local import control, recovery
from oarlock.backends.local.folder import JobFolder, own_errors
from oarlock.backends.local.store import Store, is_supervised
from oarlock.config import Config
from oarlock.core.errors import InvalidInputError, JobExistsError, JobNotFoundError, JobStateError
from oarlock.core.states import State
from oarlock.core.text import Notify, quote
from oarlock.job.status import Check, Event, JobStatus, LogLine
from oarlock.rules import lifecycle

if TYPE_CHECKING:
    from oarlock.job.model import Job, Mount
    from oarlock.job.plan import Plan
    from oarlock.job.usage import Claim, JobUse, Node


class LocalBackend:
    """Modules that only starting a job needs are imported there, to keep `list` and `get` quick."""

    location = "this machine"

    def __init__(self, config: Config, kind: str | None) -> None:
        self._config, self._kind = config, kind
        self._store = Store(config.state)

    @cached_property
    def crons(self) -> Crons:
        from oarlock.backends.local.crons import LocalCrons

        return LocalCrons(self._config, self._store)

    def preview(self, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
        from oarlock.backends.local.preview import preview

        return preview(self._store, self._config, plan, notify)

    @own_errors()
    def start(self, plan: Plan, notify: Notify, *, replace: bool, like: str | None = None) -> JobStatus:
        from oarlock.backends.local.admission import admit, submitter_environment
        from oarlock.backends.local.folding import folded

        plan, original = folded(plan), self._find(like) if like else None
        code = (original.code if original else Path(plan.job.code)) if plan.job.code else None
        submitter = original.environment() if original else submitter_environment()
        environment = admit(plan, code, submitter, self._config, notify)
        self._tidy_up()
        if not replace and self._store.has(plan.name):
            raise JobExistsError.of_job(plan.name)
        return control.start(self._store, plan, environment, code and (original or code), replace=replace)

    @own_errors()
    def job(self, name: str, notify: Notify) -> Job:
        return self._find(name).plan().job

    @own_errors()
    def get(self, name: str) -> JobStatus:
        return self._observe(self._find(name), name)

    @own_errors()
    def all(self, notify: Notify, *, everywhere: bool = False) -> list[JobStatus]:
        self._tidy_up()
        return self._store.all()

    def watch(self, name: str) -> Iterator[JobStatus]:
        with own_errors():
            yield from self._watch(self._find(name), name)

    def logs(self, name: str, query: LogQuery) -> Iterator[LogLine]:
        from oarlock.backends.local.logstream import stream_logs

        _refuse_container(query.container)
        with own_errors():
            folder = self._find(name)
            yield from stream_logs(folder, query, self._watch(folder, name))

    @own_errors()
    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        from oarlock.backends import output

        folder, path = self._find(name).output, output.within(path)
        if not (folder / path).exists():
            raise output.missing(path, (file.name for file in folder.iterdir()))
        return output.copy_out(folder / path, path, destination)

    @own_errors()
    def share_output(self, name: str) -> tuple[str, Mount | None]:
        return str(self._find(name).output), None

    @own_errors()
    def results(self, name: str) -> bytes | None:
        from oarlock.backends.judge import BUNDLE

        folder = self._find(name)
        status = self._observe(folder, name)
        with suppress(FileNotFoundError):
            return (folder.scratch(status.attempt, status.lead.name) / BUNDLE).read_bytes()
        return None

    @own_errors()
    def stop(self, name: str, grace: float | None) -> None:
        control.stop(self._store, self._find(name), grace)

    @own_errors()
    def suspend(self, name: str) -> None:
        with control.taken_over(self._store, self._find(name), "suspend"):
            pass

    @own_errors()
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
                    control.spawn_supervisor(folder, lock)
                return

    @own_errors()
    def delete(self, name: str) -> None:
        control.delete(self._store, self._find(name))

    @own_errors()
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

    @own_errors()
    def tensorboard(self, name: str) -> Callable[[], Connection]:
        from oarlock.backends.local import tensorboard

        folder, url = self._find(name), str(self.get(name).tensorboard)
        tensorboard.start(folder, url)  # It may have gone with a restart of the machine.
        return lambda: tensorboard.connect(folder, url)

    def explain(self, name: str) -> tuple[JobStatus, list[str]]:
        return self.get(name), []

    @own_errors()
    def examine(self) -> list[Check]:
        from oarlock.backends.local.doctor import examine

        return list(examine(self._config))

    @own_errors()
    def nodes(self) -> list[Node]:
        from oarlock.backends.local.usage import machine

        self._tidy_up()
        statuses = ((folder, self._store.status(folder)) for folder in self._store.due())
        return [
            machine(self._config, [folder.plan() for folder, each in statuses if each and each.state is State.RUNNING])
        ]

    def use_of(self, jobs: Sequence[JobStatus]) -> list[JobUse]:
        from oarlock.backends.local.usage import use_of

        return use_of(jobs)

    def claims(self, notify: Notify, *, everywhere: bool) -> list[Claim]:
        notify("Claims are a cluster's. A local job sees this machine's files as they are.")
        return []

    def _tidy_up(self) -> None:
        recovery.tidy_up(self._store)
        recovery.revive_scheduler(self._store)

    def _find(self, name: str) -> JobFolder:
        self._tidy_up()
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


def _refuse_container(container: str | None) -> None:
    if container:
        raise InvalidInputError(f"container: a local replica has none, so not {quote(container)}. Leave it out.")
