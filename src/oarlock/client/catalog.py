"""Store Submarine's templates and environments on this machine, whichever backend runs the jobs."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from oarlock.core.errors import BackendError, JobExistsError, JobNotFoundError
from oarlock.core.text import near_match, quote

VERSION = 1
Collection = Literal["template", "environment"]
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS entries (
    number INTEGER PRIMARY KEY AUTOINCREMENT, shelf TEXT, name TEXT, created REAL, spec TEXT, UNIQUE (shelf, name)
);
PRAGMA user_version = {VERSION};
"""


class CatalogEntry(NamedTuple):
    number: int
    created: float
    spec: dict[str, Any]


class Catalog:
    """The catalog keeps specs by name in a SQLite file, which is created on the first write."""

    def __init__(self, state: Path) -> None:
        self._file = state / "catalog.db"

    def all(self, collection: Collection) -> list[CatalogEntry]:
        if not self._file.exists():
            return []
        with self._open() as db:
            rows = db.execute("SELECT number, created, spec FROM entries WHERE shelf = ? ORDER BY number", [collection])
            return [CatalogEntry(number, created, json.loads(spec)) for number, created, spec in rows]

    def specs(self, collection: Collection) -> list[dict[str, Any]]:
        return [each.spec for each in self.all(collection)]

    def get(self, collection: Collection, name: str) -> CatalogEntry:
        entries = {each.spec["name"]: each for each in self.all(collection)}
        if name not in entries:
            fix = f" Did you mean {match!r}?" if (match := near_match(name, entries)) else ""
            raise JobNotFoundError(f"No stored {collection} is named {quote(name)}.{fix}")
        return entries[name]

    def add(self, collection: Collection, spec: dict[str, Any]) -> CatalogEntry:
        self._write(
            collection, spec, "INSERT INTO entries (name, spec, shelf, created) VALUES (?, ?, ?, ?)", time.time()
        )
        return self.get(collection, spec["name"])

    def change(self, collection: Collection, name: str, spec: dict[str, Any]) -> CatalogEntry:
        number = self.get(collection, name).number
        self._write(collection, spec, "UPDATE entries SET name = ?, spec = ? WHERE shelf = ? AND number = ?", number)
        return self.get(collection, spec["name"])

    def remove(self, collection: Collection, name: str) -> CatalogEntry:
        entry = self.get(collection, name)
        with self._open() as db:
            db.execute("DELETE FROM entries WHERE number = ?", [entry.number])
        return entry

    def _write(self, collection: Collection, spec: dict[str, Any], statement: str, last: float) -> None:
        with self._open() as db:
            try:
                db.execute(statement, [spec["name"], json.dumps(spec), collection, last])
            except sqlite3.IntegrityError:
                raise JobExistsError(f"A stored {collection} is named {quote(spec['name'])} already.") from None

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            for folder in (self._file.parent.parent, self._file.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._file.exists():
                os.close(os.open(self._file, os.O_CREAT, 0o600))
            with closing(sqlite3.connect(self._file, timeout=60)) as db, db:
                if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                    raise BackendError(f"{self._file} was written by a newer Oarlock. Upgrade this one.")
                if not version:
                    db.executescript(_SCHEMA)
                yield db
        except (OSError, sqlite3.Error) as error:
            raise BackendError(f"Cannot use {self._file}: {error}.") from error
