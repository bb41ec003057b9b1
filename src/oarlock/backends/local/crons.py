"""Local crons. Each is a row, and a folder with the plan, environment and code that its runs start from.

Whoever holds the lock on that folder may change the cron or start a run of it.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from oarlock.backends.local import control, recovery
from oarlock.backends.local.folder import JobFolder, own_errors, write_private
from oarlock.backends.local.store import Statement, Store
from oarlock.config import Config
from oarlock.core.cron import Cron, Run, replaced_by, run_name, run_prefix
from oarlock.core.errors import JobExistsError, JobNotFoundError, OarlockError
from oarlock.core.text import Notify
from oarlock.job.model import Job
from oarlock.job.plan import Plan


class CronTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    def folder(self, cron: Cron) -> JobFolder:
        return JobFolder(self._store.root / "crons" / f"{cron.name}.{cron.id[:8]}")

    def all(self) -> list[Cron]:
        return [Cron.decode(record) for (record,) in self._store.read("SELECT record FROM crons")]

    def find(self, name: str) -> Cron | None:
        rows = self._store.read("SELECT record FROM crons WHERE name = ?", name) if name.isascii() else []
        return Cron.decode(rows[0][0]) if rows else None

    def saving(self, cron: Cron, verb: str = "REPLACE") -> Statement:
        until = 0 if cron.suspended else cron.deadline or math.inf
        return f"{verb} INTO crons VALUES (?, ?, ?)", (cron.name, cron.encode(), until)

    @contextmanager
    def held(self, name: str) -> Iterator[Cron]:
        while seen := self.find(name):
            if lock := self.folder(seen).try_lock():
                with lock:
                    if (cron := self.find(name)) and cron.id == seen.id:
                        yield cron
                        return
            time.sleep(0.02)
        raise JobNotFoundError.of_cron(name, "this machine", (each.name for each in self.all()))

    def runs(self, cron: Cron) -> list[Run]:
        statuses = (each for each in self._store.all(run_prefix(cron.name)) if each.cron == cron.name)
        return [Run(each.created_at, each.name, each.state.finished) for each in statuses]

    def start_run(self, cron: Cron, tick: int | None) -> str:
        """The caller holds the cron. A tick is recorded in one step with its run, so it neither repeats nor is lost."""
        store, folder, name = self._store, self.folder(cron), run_name(cron.name, tick)
        recovery.tidy_up(store)
        for active in cron.to_stop(self.runs(cron)):
            with suppress(JobNotFoundError):
                control.stop(store, store.find(active), reason=replaced_by(name))
        cron.check_deadline(time.time())
        blank = folder.plan()
        plan = msgspec.json.decode(msgspec.json.encode(blank).replace(blank.name.encode(), name.encode()), type=Plan)
        along = self.saving(cron.after_run(tick)) if tick else None
        control.start(store, plan, folder.environment(), folder if plan.job.code else None, along=along)
        return name

    def fire(self, name: str) -> None:
        with self.held(name) as cron:
            if tick := cron.due(time.time()):
                try:
                    with own_errors():
                        self.start_run(cron, tick)
                except OarlockError as error:
                    self._store.write(self.saving(cron.after_skip(tick, str(error))))

    def prune(self, cron: Cron) -> None:
        for name in cron.to_delete(self.runs(cron)):
            with suppress(JobNotFoundError):
                control.delete(self._store, self._store.find(name))

    def sweep(self) -> None:
        """Remove the folders that belong to no cron, and that no command is filling."""
        with self._store.turn():
            folders = list(map(JobFolder, (self._store.root / "crons").glob("*")))
        for folder in folders:
            if lock := folder.try_lock():
                with lock:
                    if not any(self.folder(cron).key == folder.key for cron in self.all()):
                        folder.remove()


class LocalCrons:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store, self._table = config, store, CronTable(store)

    def preview(self, cron: Cron, job: Job, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
        from oarlock.backends.local.preview import preview

        return preview(self._store, self._config, plan, notify)

    @own_errors()
    def create(self, cron: Cron, job: Job, plan: Plan, notify: Notify, *, replace: bool) -> None:
        from oarlock.backends.local.admission import admit, submitter_environment
        from oarlock.backends.local.folding import folded
        from oarlock.backends.local.snapshot import take_snapshot

        plan, code, table = folded(plan), Path(job.code) if job.code else None, self._table
        environment = admit(plan, code, submitter_environment(), self._config, notify)
        if not replace and table.find(cron.name):
            raise JobExistsError.of_cron(cron.name)
        self._store.prepare()
        folder = table.folder(cron)
        folder.path.parent.mkdir(mode=0o700, exist_ok=True)
        with self._store.turn():
            lock = folder.create()
        try:
            with lock:
                folder.fill(plan, environment)
                write_private(folder.path / "job.json", msgspec.json.encode(job))
                if code:
                    take_snapshot(code, folder, self._store.root)
                self._publish(cron, replace=replace)
        finally:
            table.sweep()
        recovery.revive_scheduler(self._store)

    @own_errors()
    def all(self, *, everywhere: bool = False) -> list[tuple[str | None, Cron]]:
        recovery.revive_scheduler(self._store)
        return [(None, cron) for cron in self._table.all()]

    @own_errors()
    def job(self, name: str) -> Job:
        with self._table.held(name) as cron:
            return msgspec.json.decode((self._table.folder(cron).path / "job.json").read_bytes(), type=Job)

    @own_errors()
    def set_suspended(self, name: str, suspended: bool) -> None:
        with self._table.held(name) as cron:
            self._store.write(self._table.saving(cron.with_suspended(suspended, time.time())))
        recovery.revive_scheduler(self._store)

    @own_errors()
    def run(self, name: str) -> str:
        with self._table.held(name) as cron:
            cron.check_deadline(time.time())
            run = self._table.start_run(cron, None)
        recovery.start_scheduler(self._store)  # For the history limit, even while it is suspended.
        return run

    @own_errors()
    def delete(self, name: str) -> None:
        with self._table.held(name):
            self._store.write(("DELETE FROM crons WHERE name = ?", (name,)))
        self._table.sweep()

    def _publish(self, cron: Cron, *, replace: bool) -> None:
        with suppress(JobNotFoundError), self._table.held(cron.name) as old:
            if not replace:
                raise JobExistsError.of_cron(cron.name)
            cron.since = max(cron.since, old.since)
            self._store.write(self._table.saving(cron))
            return
        if not self._store.write(self._table.saving(cron, "INSERT OR IGNORE")):
            raise JobExistsError.of_cron(cron.name)
