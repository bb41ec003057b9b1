"""The models that this machine keeps: their records in a database, and their files in a folder for each version."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from oarlock.backends import output
from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.state.folder import as_backend_errors, open_private
from oarlock.backends.local.supervisor.registering import registering_command
from oarlock.backends.protocols import Place
from oarlock.core.errors import BackendError
from oarlock.core.models import ModelFiles
from oarlock.core.text import Notify
from oarlock.job.model import Job
from oarlock.runtime.models import files
from oarlock.runtime.models.files import Progress
from oarlock.runtime.models.register import Order
from oarlock.runtime.models.registry import Edit

_SCHEMA = "CREATE TABLE IF NOT EXISTS documents (name TEXT, number INTEGER, text TEXT, PRIMARY KEY (name, number))"


class DatabaseDocuments:
    """Reading a database that does not exist yet does not create it."""

    def __init__(self, file: Path, jobs: LocalJobs) -> None:
        self._file, self._jobs = file, jobs

    def read(self, name: str | None) -> list[tuple[int, str]]:
        if not self._file.exists():
            return []
        with self._transaction() as db:
            query = "SELECT number, text FROM documents WHERE ?1 IS NULL OR name = ?1"
            return db.execute(query, [name and ascii(name)[1:-1]]).fetchall()

    def change(self, name: str, number: int, edit: Edit) -> None:
        with as_backend_errors():
            self._jobs.store.prepare()
            self._file.touch(mode=0o600)
        with self._transaction() as db:
            row = db.execute("SELECT text FROM documents WHERE name = ? AND number = ?", (name, number)).fetchone()
            if (text := edit(row and row[0])) is None:
                db.execute("DELETE FROM documents WHERE name = ? AND number = ?", (name, number))
            else:
                db.execute("REPLACE INTO documents VALUES (?, ?, ?)", (name, number, text))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._file, timeout=60, isolation_level=None)) as db, db:
                db.execute("BEGIN IMMEDIATE")
                db.execute(_SCHEMA)
                yield db
        except sqlite3.Error as error:
            raise BackendError(f"Cannot use the model database {self._file}: {error}.") from error


class LocalModels:
    def __init__(self, jobs: LocalJobs) -> None:
        self._jobs, self._state = jobs, jobs.store.root
        self._root = self._state / files.FOLDER
        self.documents = DatabaseDocuments(self._state / "models.db", jobs)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        with as_backend_errors(), os.fdopen(open_private(self._state / "models.lock"), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def place(self, wanted: Place, notify: Notify) -> Place:
        if any(wanted):
            notify("This machine keeps models in its state folder, so no claim and no other user is used.")
        return Place()

    @as_backend_errors()
    def add(self, id: str, source: Path, place: Place, progress: Progress) -> ModelFiles:
        stream = files.as_stream(files.pack(files.list_files(source), progress))
        self._jobs.store.prepare()
        return ModelFiles.of(id, files.entry_of(source), files.store(stream, self._root / id))

    @as_backend_errors()
    def add_output(self, id: str, job: str, path: str, progress: Progress) -> ModelFiles:
        folder = self._jobs.find(job).output
        if not (folder / path).exists():
            raise output.not_found(path, (file.name for file in folder.iterdir()))
        return self.add(id, folder / path, Place(), progress)

    def has(self, id: str, place: Place) -> bool:
        return (self._root / id).is_dir()

    @as_backend_errors()
    def download(self, stored: ModelFiles, folder: Path, progress: Progress) -> files.Listing:
        return files.unpack(files.as_stream(files.pack(files.list_files(self._root / stored.id), progress)), folder)

    def share(self, stored: ModelFiles) -> tuple[str, None]:
        return str(self._root / stored.id / stored.entry), None

    @as_backend_errors()
    def remove(self, stored: ModelFiles) -> None:
        files.remove(self._root / stored.id)

    def register_step(self, job: Job, order: Order) -> Job:
        return replace(job, command=[*registering_command(self._state), "register", *order.arguments()])
