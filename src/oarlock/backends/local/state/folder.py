"""The files of one job, and the lock that tells whether anything is in charge of it."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oarlock.core.errors import BackendError

MARKER = "OARLOCK_RUN_ID"
"""Every process of a job has this variable. It starts with the job's uid, or for a service with the folder's key."""

SCALE = "scale"
"""This request tells a supervisor to read the job's size again."""


@contextmanager
def as_backend_errors() -> Iterator[None]:
    """Turn an error of the file system into one of ours. This also works as a decorator."""
    try:
        yield
    except OSError as error:
        what = error.filename or "the local job state"
        raise BackendError(f"Cannot use {what}: {error.strerror or error}.") from error


class Lock:
    """Whoever holds a job's lock may change the job: its submitter, then its supervisor, or a command.

    The kernel drops it when its holder dies or the machine restarts. So a free lock on a job that should be
    running proves that the supervisor is gone, without trusting any process id.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    @classmethod
    def take(cls, descriptor: int) -> Lock | None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return cls(descriptor)

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.key = path.name
        self.code = path / "code"  # The snapshot as it was taken, for `rerun`.
        self.work = path / "work"  # A copy of it, and synced code, where the job runs and may write.
        self.shared_files = path / "shared-files.json"  # The large files of those two, with their times.
        self.output = path / "output"
        self.origin = path / "origin.json"  # Where its code came from, and the job that it is a rerun of.
        self.control = path / "control"  # A named pipe that carries requests to the supervisor.
        self.processes = path / "processes.json"
        self.supervisor_log = path / "supervisor.log"
        self.notification = path / "notification"  # What became of it, once its sender has finished.
        self.setup_log = path / "setup.log"
        self.mounts = path / "mounts"  # What stands in for folders that a cluster would mount.
        self.size = path / "size"  # How many replicas the role that was scaled has now.
        self.status_room = path / "status-room"  # Until it ends, this keeps room for the next.
        self.status_aside = path / "status"  # Its last status, for as long as the database has no room for that.
        self.packages = path / "packages"
        self.deleting = path / "deleting"  # This tells its workflow that a stop is only the first step of that.
        self.set_up = path / "set-up"  # This exists once the code is fetched and the requirements are installed.

    def attempt(self, number: int) -> Path:
        return self.path / f"attempt-{number}"

    def log(self, attempt: int, replica: str) -> Path:
        return self.attempt(attempt) / f"{replica}.log"

    def scratch(self, attempt: int, replica: str) -> Path:
        return self.attempt(attempt) / replica

    def stacks(self, attempt: int, replica: str) -> Path:
        return self.attempt(attempt) / f"{replica}.stacks"

    def step(self, position: int) -> JobFolder:
        """Return the part of a workflow's folder that a step's jobs start from."""
        return JobFolder(self.path / "steps" / str(position))

    def service_log(self, service: str) -> Path:
        return self.path / f"{service}.log"

    def has_service_logs(self) -> bool:
        return bool(set(self.path.glob("*.log")) - {self.supervisor_log, self.setup_log})

    def create(self) -> Lock:
        self.path.mkdir(mode=0o700)
        lock = self.try_lock()
        assert lock
        return lock

    def try_lock(self) -> Lock | None:
        """Return the lock, or None if another process holds it."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except FileNotFoundError:  # A folder that is gone has no holder.
            return Lock(os.open(os.devnull, os.O_RDONLY))
        return Lock.take(descriptor)

    def wait_for_lock(self, busy: Exception) -> Lock:
        """Return the lock of a job that has ended, whose supervisor may need a moment to exit. Else raise `busy`."""
        for _ in range(100):
            if lock := self.try_lock():
                return lock
            time.sleep(0.05)
        raise busy

    def listen(self) -> int:
        """Return the descriptor that requests arrive on. The pipe is made here, since most backups leave pipes out."""
        with suppress(FileExistsError):
            os.mkfifo(self.control, 0o600)
        return os.open(self.control, os.O_RDWR | os.O_NONBLOCK)

    def send(self, request: str) -> None:
        """Pass a request to the supervisor, if one is listening. Sending it again does no harm."""
        with suppress(OSError), os.fdopen(os.open(self.control, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:
            pipe.write(f"{request}\n".encode())

    def remove_bulk(self) -> None:
        """Remove the job's code, output and logs, but not what says how it ended."""
        for path in self.path.glob("*/"):
            if path.is_dir():
                JobFolder(path).remove()

    def remove(self) -> None:
        # This loads shutil and its three compression libraries, which `list` has no use for.
        from oarlock.runtime.change_storage import remove_folder  # noqa: PLC0415

        remove_folder(self.path)


def open_private(file: Path) -> int:
    """Open for appending, readable by the owner only."""
    return os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def write_private(file: Path, content: bytes) -> None:
    """Write aside and rename, so that no reader sees half of it."""
    draft = file.with_suffix(f".draft-{os.getpid()}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as stream:
            stream.write(content)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    draft.replace(file)
