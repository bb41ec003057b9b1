"""The stored groups. Each is a row, and a folder with the plan, environment and code that its children start from.

Whoever holds the lock on that folder may change the group or start a child of it.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from oarlock.backends.local.state.folder import JobFolder
from oarlock.backends.local.state.store import Statement, Store
from oarlock.core.cron import Cron
from oarlock.core.errors import JobNotFoundError
from oarlock.core.groups import Group


class GroupTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    def folder(self, group: Cron) -> JobFolder:
        return JobFolder(self._store.root / "crons" / f"{group.name}.{group.id[:8]}")

    def all(self) -> list[Cron]:
        return [Cron.decode(record) for (record,) in self._store.read("SELECT record FROM crons")]

    def find(self, name: str) -> Cron | None:
        rows = self._store.read("SELECT record FROM crons WHERE name = ?", name) if name.isascii() else []
        return Cron.decode(rows[0][0]) if rows else None

    def put(self, group: Cron, *, replace: bool) -> bool:
        """Store the group, and return False if its name is taken and it is not to replace that one."""
        until = 0 if group.suspended else group.deadline or math.inf
        query = f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO crons VALUES (?, ?, ?)"
        return bool(self._store.write((query, (group.name, group.encode(), until))))

    def update(self, group: Group) -> Statement:
        """Return the statement that stores the state which a step has given the group."""
        return "UPDATE crons SET record = ? WHERE name = ?", (group.encode(), group.name)

    def delete(self, name: str) -> None:
        self._store.write(("DELETE FROM crons WHERE name = ?", (name,)))

    @contextmanager
    def locked(self, name: str) -> Iterator[Cron]:
        while seen := self.find(name):
            if lock := self.folder(seen).try_lock():
                with lock:
                    if (group := self.find(name)) and group.id == seen.id:
                        yield group
                        return
            time.sleep(0.02)
        raise JobNotFoundError.of_cron(name, "this machine", (each.name for each in self.all()))

    def remove_orphans(self) -> None:
        self._store.remove_orphans("crons", lambda key: any(self.folder(group).key == key for group in self.all()))
