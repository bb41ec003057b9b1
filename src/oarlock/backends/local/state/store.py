"""The database of local jobs: their names, their status, who holds or waits for GPUs, and the groups."""

import fcntl
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from oarlock.backends.local.state import spare_room
from oarlock.backends.local.state.folder import JobFolder, Lock
from oarlock.core.errors import BackendError, JobExistsError, JobNotFoundError
from oarlock.core.states import State
from oarlock.job.status import JobStatus

VERSION = 1

# A row without a name is a folder on its way in or out. If its lock is free, a command died half-way, and
# the next one removes it. `due` is when a row next needs a look: at once while it has, or should have, a
# holder of its lock; else at the end of its TTL. A cron needs the scheduler `until` that time.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE jobs (folder TEXT PRIMARY KEY, name TEXT UNIQUE, due REAL, ttl REAL, status BLOB);
CREATE INDEX jobs_due ON jobs (due) WHERE due IS NOT NULL;
CREATE TABLE gpu_queue (ticket INTEGER PRIMARY KEY AUTOINCREMENT, folder TEXT UNIQUE, pool TEXT, held TEXT);
CREATE TABLE crons (name TEXT PRIMARY KEY, record TEXT, until REAL);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_decode = msgspec.json.Decoder(JobStatus).decode

Statement = tuple[str, Sequence[object]]


class GpuClaim(NamedTuple):
    devices: list[str]
    """This is empty while the job must wait."""
    free: int
    holders: list[str]
    ahead: list[str]


def is_supervised(status: JobStatus) -> bool:
    """Return whether a job in this state should have a supervisor."""
    return not status.state.finished and status.state is not State.SUSPENDED


class Store:
    """Threads may share a store. Reading a store that does not exist yet does not create it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._file = root / "jobs.db"
        self._connection: sqlite3.Connection | None = None
        self._mutex = threading.RLock()

    def folder(self, key: str) -> JobFolder:
        return JobFolder(self.root / "jobs" / key)

    def workflow_folder(self, key: str) -> JobFolder:
        return JobFolder(self.root / "workflows" / key)

    def look_for(self, name: str) -> JobFolder | None:
        rows = self.read("SELECT folder FROM jobs WHERE name = ?", name) if name.isascii() else []
        return self.folder(rows[0][0]) if rows else None

    def find(self, name: str) -> JobFolder:
        if folder := self.look_for(name):
            return folder
        if name.isascii() and self.read("SELECT 1 FROM crons WHERE name = ?", name):
            raise JobNotFoundError.but_a_cron(name)
        for (kind,) in self.read_workflows("SELECT kind FROM workflows WHERE name = ?", name) if name.isascii() else ():
            raise JobNotFoundError.but_a_workflow(name, kind)
        for path in (each for each in self.root.glob("services/*") if each.name.startswith(f"{name}.")):
            raise JobNotFoundError.but_a_service(name, path.suffix[1:])
        names = [each for (each,) in self.read("SELECT name FROM jobs WHERE name IS NOT NULL")]
        raise JobNotFoundError.of_job(name, "on this machine", names)

    def has(self, name: str) -> bool:
        return bool(self.read("SELECT 1 FROM jobs WHERE name = ?", name))

    def status(self, folder: JobFolder) -> JobStatus | None:
        rows = self.read("SELECT status FROM jobs WHERE folder = ? AND name IS NOT NULL", folder.key)
        return self._current(folder.key, rows[0][0]) if rows else None

    def all(self, prefix: str = "") -> list[JobStatus]:
        wanted = "name >= ?1 AND name < ?1 || '~'" if prefix else "name IS NOT NULL"
        rows = self.read(f"SELECT folder, status FROM jobs WHERE {wanted}", *filter(None, [prefix]))
        return [self._current(key, status) for key, status in rows]

    def _current(self, key: str, stored: bytes) -> JobStatus:
        status = _decode(stored)
        aside = None if status.state.finished else spare_room.read_aside(self.folder(key))
        return _decode(aside) if aside else status

    def needs_scheduler(self) -> bool:
        return bool(self.read("SELECT 1 FROM crons WHERE until > ? LIMIT 1", time.time()))

    def due(self) -> list[JobFolder]:
        """Return the folders that may have lost their holder, or have outlived their TTL."""
        if not self._file.exists():
            return []
        with self.folders_locked():
            return [self.folder(key) for (key,) in self.read("SELECT folder FROM jobs WHERE due <= ?", time.time())]

    def is_due(self, folder: JobFolder) -> bool:
        return bool(self.read("SELECT 1 FROM jobs WHERE folder = ? AND due <= ?", folder.key, time.time()))

    def prepare(self) -> None:
        """Create the store, if it is not there."""
        with self._session():
            (self.root / "jobs").mkdir(mode=0o700, exist_ok=True)
            spare_room.keep_for_database(self.root)

    @contextmanager
    def folders_locked(self) -> Iterator[None]:
        """Hold this to create and lock a folder, or to list folders, so that a new one never looks abandoned."""
        with self._session(), self._exclusively():
            yield

    def remove_orphans(self, within: str, is_known: Callable[[str], bool]) -> None:
        """Remove those folders of groups whose keys are not known, and that no command is filling."""
        with self.folders_locked():
            folders = list(map(JobFolder, (self.root / within).glob("*")))
        for folder in folders:
            if not is_known(folder.key) and (lock := folder.try_lock()):
                with lock:
                    if not is_known(folder.key):
                        folder.remove()

    def add_folder(self, folder: JobFolder, ttl: float | None) -> Lock:
        """Create the folder, and return its lock. The row comes first, so the next command finds an abandoned one."""
        with self.folders_locked():
            self.write(("INSERT INTO jobs (folder, due, ttl) VALUES (?, 0, ?)", (folder.key, ttl)))
            return folder.create()

    def publish(
        self,
        folder: JobFolder,
        status: JobStatus,
        replacing: JobFolder | None = None,
        along_with: Statement | None = None,
    ) -> None:
        """Give a folder its name, which makes it a job. The job that it replaces ends in the same step."""
        with self._transaction() as db:
            if replacing:
                self._unpublish(db, replacing)
            try:
                db.execute("UPDATE jobs SET name = ? WHERE folder = ?", (status.name, folder.key))
            except sqlite3.IntegrityError:
                raise JobExistsError.of_job(status.name) from None
            self._save(db, folder, status)
            if along_with:
                db.execute(*along_with)

    def save(self, folder: JobFolder, status: JobStatus) -> None:
        """If the disk is full, the status of a job that has ended or is suspended waits in the job's folder."""
        try:
            with self._transaction() as db:
                self._save(db, folder, status)
        except BackendError:
            if is_supervised(status) or not spare_room.put_aside(folder, msgspec.json.encode(status)):
                raise
            return
        for file in (folder.status_aside, *[folder.status_room] * status.state.finished):
            file.unlink(missing_ok=True)

    def unpublish(self, folder: JobFolder) -> None:
        """Take the job's name away, which is the first step of removing it."""
        with self._transaction() as db:
            self._unpublish(db, folder)

    def forget(self, folder: JobFolder) -> None:
        """Delete the row of a folder that has been removed."""
        self.write(("DELETE FROM jobs WHERE folder = ?", (folder.key,)))

    def claim_gpus(self, folder: JobFolder, pool: Sequence[str], wanted: int) -> GpuClaim:
        """Join the queue, and take all the GPUs wanted or none. Jobs are served in the order they asked.

        A job that holds some already keeps the first of those, and gets or gives up the difference.
        """
        with self._transaction() as db:
            join = "INSERT INTO gpu_queue (folder, pool) SELECT ?1, ?2 WHERE ?1 NOT IN (SELECT folder FROM gpu_queue)"
            db.execute(join, (folder.key, ",".join(pool)))
            rows = db.execute("SELECT folder, name, pool, held FROM gpu_queue JOIN jobs USING (folder) ORDER BY ticket")
            free, holders, ahead, passed = list(pool), [], [], False
            own: list[str] = []
            for key, name, their_pool, held in rows.fetchall():
                passed = passed or key == folder.key
                if held and set(held.split(",")) & set(pool):
                    free = [device for device in free if device not in held.split(",")]
                    holders.append(name)
                    own = held.split(",") if key == folder.key else own
                elif not held and not passed and set(their_pool.split(",")) & set(pool):
                    ahead.append(name)
            devices = [*own, *free][:wanted] if len(own) + (0 if ahead else len(free)) >= wanted else own
            if devices:
                db.execute("UPDATE gpu_queue SET held = ? WHERE folder = ?", (",".join(devices), folder.key))
            return GpuClaim(devices, len(free), holders, ahead)

    def _save(self, db: sqlite3.Connection, folder: JobFolder, status: JobStatus) -> None:
        db.execute(
            "UPDATE jobs SET status = ?, due = CASE WHEN ? THEN 0 ELSE ? + ttl END WHERE folder = ?",
            (msgspec.json.encode(status), is_supervised(status), status.ended_at, folder.key),
        )
        if not is_supervised(status):
            db.execute("DELETE FROM gpu_queue WHERE folder = ?", (folder.key,))

    def _unpublish(self, db: sqlite3.Connection, folder: JobFolder) -> None:
        db.execute("UPDATE jobs SET name = NULL, due = 0 WHERE folder = ?", (folder.key,))
        db.execute("DELETE FROM gpu_queue WHERE folder = ?", (folder.key,))

    def read(self, query: str, *parameters: object) -> list[Any]:
        if self._connection is None and not self._file.exists():
            return []
        with self._session() as db:
            return db.execute(query, parameters).fetchall()

    def read_workflows(self, query: str, *parameters: object) -> list[Any]:
        """The first workflow adds their tables and then their folder, so release 0.1.0 can go on using the store."""
        return self.read(query, *parameters) if (self.root / "workflows").is_dir() else []

    def write(self, statement: Statement, along_with: Statement | None = None) -> int:
        """Execute the statement, and return how many rows it changed. If it changed any, execute `along_with` too."""
        with self._transaction() as db:
            if (changed := db.execute(*statement).rowcount) and along_with:
                db.execute(*along_with)
            return changed

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._session() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _session(self) -> Iterator[sqlite3.Connection]:
        with self._mutex:
            try:
                self._connection = self._connection or self._connect_even_if_full()
                yield self._connection
            except sqlite3.Error as error:
                raise BackendError(f"Cannot use the job database {self._file}: {error}.") from error

    def _connect_even_if_full(self) -> sqlite3.Connection:
        """Even to read, the first connection makes two files beside the database."""
        try:
            return self._connect()
        except sqlite3.OperationalError:
            spare_room.give_to_database(self.root)
            return self._connect()

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        with os.fdopen(os.open(self.root / "jobs.lock", os.O_RDWR | os.O_CREAT, 0o600)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _connect(self) -> sqlite3.Connection:
        self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.mkdir(mode=0o700, exist_ok=True)
        with self._exclusively():  # SQLite does not wait for another process that is switching the file to WAL.
            if not self._file.exists():
                self._file.touch(mode=0o600)
            db = sqlite3.connect(self._file, timeout=60, isolation_level=None, check_same_thread=False)
            weakref.finalize(self, db.close)
            db.execute("PRAGMA synchronous = NORMAL")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                db.executescript(_SCHEMA)
        if version > VERSION:
            raise BackendError(f"{self._file} was written by a newer Oarlock. Upgrade this one.")
        return db
