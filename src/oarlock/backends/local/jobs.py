"""Find local jobs and read their statuses."""

import time
from collections.abc import Iterator
from contextlib import suppress

from oarlock.backends.local.state.folder import JobFolder, as_backend_errors
from oarlock.backends.local.state.store import Store, is_supervised
from oarlock.backends.local.supervisor import recovery
from oarlock.backends.status import notification_event
from oarlock.core.blame import describe_exit
from oarlock.core.errors import JobNotFoundError
from oarlock.core.states import State
from oarlock.core.text import Notify, output_text
from oarlock.job.status import Event, JobStatus


class LocalJobs:
    def __init__(self, store: Store, kind: str | None) -> None:
        self.store, self._kind = store, kind

    @as_backend_errors()
    def get(self, name: str) -> JobStatus:
        return self.status(self.find(name), name)

    @as_backend_errors()
    def all(self, notify: Notify, *, everywhere: bool = False) -> list[JobStatus]:
        self.recover()
        return [status for status in self.store.all() if not status.service]

    def foreign_evaluations(self, *, everywhere: bool = False) -> list[JobStatus]:
        return []

    def watch(self, name: str) -> Iterator[JobStatus]:
        with as_backend_errors():
            yield from self.watch_folder(self.find(name), name)

    def explain(self, name: str) -> tuple[JobStatus, list[str]]:
        return self.get(name), []

    @as_backend_errors()
    def events(self, name: str) -> list[Event]:
        folder = self.find(name)
        events = list(_events(self.status(folder, name)))
        with suppress(FileNotFoundError):
            if report := output_text(folder.notification.read_bytes()).strip():
                events.append(notification_event(name, folder.notification.stat().st_mtime, report))
        return events

    def recover(self) -> None:
        """Do what a daemon would have done since the last command."""
        recovery.clean_up(self.store)
        recovery.revive_scheduler(self.store)
        recovery.revive_workflows(self.store)

    def find(self, name: str) -> JobFolder:
        self.recover()
        folder = self.store.find(name)
        if self._kind and (status := self.store.status(folder)) and status.kind != self._kind:
            raise JobNotFoundError.of_other_kind(name, status.kind, self._kind)
        return folder

    def status(self, folder: JobFolder, name: str) -> JobStatus:
        status = self.store.status(folder)
        if status is None:
            raise JobNotFoundError(f"Job {name!r} was deleted.")
        for replica in status.replicas:
            with suppress(FileNotFoundError):
                log = folder.log(status.attempt, replica.name).stat()
                replica.last_output_at = log.st_mtime if log.st_size else None
        return status

    def watch_folder(self, folder: JobFolder, name: str) -> Iterator[JobStatus]:
        began = time.monotonic()
        while True:
            status = self.status(folder, name)
            yield status
            time.sleep(min(max((time.monotonic() - began) / 20, 0.005), 0.1))  # Poll fast at first, for short jobs.
            if is_supervised(status):
                recovery.check_supervisor(self.store, folder)


def _events(status: JobStatus) -> Iterator[Event]:
    """No events are stored locally, so yield those that the status implies."""
    job = f"job/{status.name}"
    yield Event(status.created_at, job, "Submitted", f"as a {status.kind}")
    for replica in status.replicas:
        subject, has_failed = f"replica/{replica.name}", replica.state is State.FAILED
        if replica.started_at:
            yield Event(replica.started_at, subject, "Started", f"in attempt {status.attempt}")
        if replica.ended_at:
            message = describe_exit(replica) if has_failed else ""
            yield Event(replica.ended_at, subject, replica.state.capitalize(), message, has_failed)
    if status.ended_at:
        yield Event(status.ended_at, job, status.state.capitalize(), status.reason, status.state is State.FAILED)
