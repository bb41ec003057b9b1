"""The stored sweeps and pipelines. Each has a row, pages of children, and a folder with what its steps start from.

Whoever holds the lock on that folder may change the record. Anyone may ask for a stop.
"""

import json

from oarlock.backends.local.state.folder import JobFolder, Lock
from oarlock.backends.local.state.store import Statement, Store
from oarlock.core import records
from oarlock.core.reasons import Reason
from oarlock.core.workflows.record import Workflow

_TABLES = (
    "workflows (id TEXT PRIMARY KEY, name TEXT UNIQUE, kind TEXT, cron TEXT, unfinished INTEGER, stop TEXT, head TEXT)",
    "workflow_pages (id TEXT, number INTEGER, page TEXT, PRIMARY KEY (id, number))",
)


class WorkflowTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    def new_folder(self, key: str) -> tuple[JobFolder, Lock]:
        self._store.prepare()
        for table in _TABLES:
            self._store.write((f"CREATE TABLE IF NOT EXISTS {table}", ()))
        (folder := self._store.workflow_folder(key)).path.parent.mkdir(mode=0o700, exist_ok=True)
        with self._store.folders_locked():
            return folder, folder.create()

    def add(self, workflow: Workflow, along_with: Statement | None = None) -> bool:
        """Store a new workflow, and execute `along_with` in the same transaction. Return False if its name is taken."""
        row = workflow.id, workflow.name, workflow.kind.value, workflow.cron, workflow.head()
        insert = "INSERT OR IGNORE INTO workflows VALUES (?, ?, ?, ?, 1, NULL, ?)", row
        return bool(self._store.write(insert, along_with))

    def all(self, cron: str | None = None) -> list[Workflow]:
        """With a cron, return its runs, without the children that are in pages."""
        if cron:
            heads = self._store.read_workflows("SELECT head FROM workflows WHERE cron = ?", cron)
            return [Workflow.decode(head) for (head,) in heads]
        return self._select("1")

    def find(self, name: str) -> Workflow | None:
        return next(iter(self._select("name = ?", name)), None) if name.isascii() else None

    def with_id(self, key: str) -> Workflow | None:
        return next(iter(self._select("id = ?", key)), None)

    def update(self, workflow: Workflow) -> Statement:
        values = workflow.head(), not workflow.state.finished, workflow.id
        return (
            "UPDATE workflows SET head = ?1, unfinished = ?2, stop = CASE WHEN ?2 THEN stop END WHERE id = ?3",
            values,
        )

    def put_page(self, key: str, number: int, page: str) -> None:
        self._store.write(("INSERT OR REPLACE INTO workflow_pages VALUES (?, ?, ?)", (key, number, page)))

    def request_stop(self, key: str, reason: Reason) -> None:
        self._store.write(("UPDATE workflows SET stop = ? WHERE id = ? AND unfinished", (records.encode(reason), key)))

    def stop_request(self, key: str) -> Reason | None:
        rows = self._store.read_workflows("SELECT stop FROM workflows WHERE id = ? AND stop IS NOT NULL", key)
        return records.decode(Reason, json.loads(rows[0][0])) if rows else None

    def delete(self, key: str) -> None:
        pages = "DELETE FROM workflow_pages WHERE id = ?", (key,)
        self._store.write(("DELETE FROM workflows WHERE id = ?", (key,)), pages)

    def remove_orphans(self) -> None:
        read = self._store.read_workflows
        self._store.remove_orphans("workflows", lambda key: bool(read("SELECT 1 FROM workflows WHERE id = ?", key)))

    def _select(self, condition: str, *parameters: object) -> list[Workflow]:
        def decode(key: str, head: str) -> Workflow:
            query = "SELECT page FROM workflow_pages WHERE id = ? AND number < ? ORDER BY number"
            return Workflow.decode(head, lambda count: [page for (page,) in self._store.read(query, key, count)])

        rows = self._store.read_workflows(f"SELECT id, head FROM workflows WHERE {condition}", *parameters)
        return [decode(key, head) for key, head in rows]
