"""The files of one local service. Commands write its record, and its runner writes its state."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from oarlock.backends.local.state.folder import JobFolder, open_private, write_private
from oarlock.backends.local.state.store import Store
from oarlock.core.errors import BackendError
from oarlock.job.schema import JsonObject
from oarlock.job.serving import Service
from oarlock.job.serving_status import Endpoint
from oarlock.job.status import Failure, JobStatus

VERSION = 1
SPLIT = "split"
"""This is the kind of the service that splits a name's traffic. It has no replicas."""
REVISION, PORT, SLOT, RESTARTS = "revision", "port", "slot", "restarts"
"""A replica's job has these annotations."""
_Stored = TypeVar("_Stored")


class Record(msgspec.Struct, kw_only=True):
    format_version: int = VERSION
    uid: str
    name: str
    version: str = ""
    kind: str
    created_at: float
    generation: int = 1
    """This counts the changes of the record."""
    revision: int = 1
    replicas: int = 0
    endpoints: list[Endpoint] = []
    has_proxy: bool = True
    """Whether the runner listens on the first endpoint's port. If not, its one replica does."""
    weights: dict[str, int] = {}
    is_deleted: bool = False

    @property
    def title(self) -> str:
        return f"{self.name}-{self.version}" if self.version else self.name


class Revision(msgspec.Struct, kw_only=True):
    """The folder of a revision has this, and all that a job starts from."""

    service: Service
    labels: dict[str, str] = {}
    readiness: JsonObject = {}
    max_unavailable: int = 0
    runs_once: bool = False
    secrets: list[str] = []
    """The names of the variables. Their values are in the stored environment."""


class RunnerState(msgspec.Struct, kw_only=True):
    generation: int = 0
    """The runner has seen this generation of the record."""
    ready: list[str] = []
    retiring: list[str] = []
    fallback: int | None = None
    failure: Failure | None = None
    failed_revision: int = 0
    is_looping: bool = False
    """Whether that revision has never been ready, or its replicas keep crashing."""
    finished_generation: int = 0
    """The service ran once, and ended by itself, under this generation."""
    obstacle: str = ""


class ServiceFolder(JobFolder):
    """Its runner holds its lock."""

    @classmethod
    def of(cls, store: Store, name: str, version: str, kind: str) -> "ServiceFolder":
        return cls(store.root / "services" / f"{name}.{version}.{kind}")

    def revision(self, number: int) -> JobFolder:
        return JobFolder(self.path / "revisions" / str(number))

    def record(self) -> Record | None:
        record = _read(self.path / "service.json", Record)
        if record and record.format_version > VERSION:
            raise BackendError(f"{self.path} was written by a newer Oarlock. Upgrade this one.")
        return record

    def state(self) -> RunnerState:
        return _read(self.path / "state.json", RunnerState) or RunnerState()

    def settings(self, revision: int) -> Revision | None:
        return _read(self.revision(revision).path / "revision.json", Revision)

    def save(self, content: Record | RunnerState) -> None:
        name = "service.json" if isinstance(content, Record) else "state.json"
        write_private(self.path / name, msgspec.json.encode(content))

    def save_settings(self, revision: int, settings: Revision) -> None:
        write_private(self.revision(revision).path / "revision.json", msgspec.json.encode(settings))

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Commands take turns through this lock."""
        with os.fdopen(open_private(self.path / "edit.lock"), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def service_folders(store: Store, name: str | None = None) -> Iterator[tuple[ServiceFolder, Record]]:
    for folder in map(ServiceFolder, sorted((store.root / "services").glob("[!.]*"))):
        if name in (None, folder.key.partition(".")[0]) and (record := folder.record()):
            yield folder, record


def replica_jobs(store: Store, record: Record) -> list[JobStatus]:
    """Return the service's jobs, oldest first. Their names have a dot, which no user's job has."""
    own = (job for job in store.all(f"{record.title}.") if job.service == record.uid)
    return sorted(own, key=lambda job: job.created_at)


def desired_replicas(record: Record, state: RunnerState) -> int:
    return 0 if state.finished_generation == record.generation or record.is_deleted else record.replicas


def _read(file: Path, kind: type[_Stored]) -> _Stored | None:
    try:
        with suppress(FileNotFoundError):
            return msgspec.json.decode(file.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise BackendError(f"{file} is damaged ({error}). Remove the folder of that service.") from None
    return None
