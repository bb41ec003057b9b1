"""What the client needs from a backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from oarlock.core.text import Notify
from oarlock.job.status import Check, Event, JobStatus, LogLine

if TYPE_CHECKING:
    from oarlock.core.cron import Cron
    from oarlock.job.model import Job, Mount
    from oarlock.job.plan import Plan
    from oarlock.job.usage import Claim, JobUse, Node


class Cluster(NamedTuple):
    """Which cluster and namespace. What is left out comes from the kubeconfig."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None


class LogQuery(NamedTuple):
    replicas: Sequence[str] = ()
    attempt: int = 1
    follow: bool = False
    """Go on, through later attempts too, until the job has finished."""
    tail: int | None = None
    since: float | None = None
    container: str | None = None
    """Another than the training container."""


class Connection(Protocol):
    """The part of a socket that forwarding needs."""

    def sendall(self, data: bytes, /) -> None: ...

    def recv(self, most: int, /) -> bytes: ...

    def close(self) -> None: ...


class Crons(Protocol):
    """A backend's crons. Their runs are jobs like any other. A name that none has raises `JobNotFoundError`."""

    def preview(self, cron: Cron, job: Job, plan: Plan, notify: Notify) -> list[dict[str, Any]]: ...

    def create(self, cron: Cron, job: Job, plan: Plan, notify: Notify, *, replace: bool) -> None:
        """`job` is as it was given. `plan` is that of every run, and its name stands for theirs."""

    def all(self, *, everywhere: bool = False) -> list[tuple[str | None, Cron]]:
        """Each after its namespace."""

    def job(self, name: str) -> Job: ...

    def set_suspended(self, name: str, suspended: bool) -> None: ...

    def run(self, name: str) -> str:
        """Start a run now, as the concurrency policy allows. Returns its name."""

    def delete(self, name: str) -> None:
        """Return once it can start no more runs. Those that there are stay."""


class Backend(Protocol):
    """Every method that takes a name raises `JobNotFoundError` if no job has it."""

    @property
    def location(self) -> str:
        """Where jobs go, in words that can follow "submitted to"."""

    @property
    def crons(self) -> Crons: ...

    def preview(self, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
        """What `start` would start, with the same notices and refusals. Creates and contacts nothing."""

    def start(self, plan: Plan, notify: Notify, *, replace: bool, like: str | None = None) -> JobStatus:
        """Create the job and return at once, or raise and leave nothing.

        Each setting is honoured, named in a notice, or refused with `InvalidJobError`. `like` names a job
        whose code and surroundings the new one takes over.
        """

    def job(self, name: str, notify: Notify) -> Job:
        """The job as it was submitted, by anyone."""

    def get(self, name: str) -> JobStatus: ...

    def all(self, notify: Notify, *, everywhere: bool = False) -> list[JobStatus]:
        """Every job, or an error. `everywhere` means in every namespace."""

    def watch(self, name: str) -> Iterator[JobStatus]:
        """The status now, then soon after each change and at least once a second, without end."""

    def logs(self, name: str, query: LogQuery) -> Iterator[LogLine]:
        """Lines in the order of their times."""

    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        """Copy as `cp -r` does, and return what was made."""

    def share_output(self, name: str) -> tuple[str, Mount | None]:
        """Where another job finds the output folder, and what it must mount for that."""

    def results(self, name: str) -> bytes | None:
        """The judge's bundle, of an evaluation that has got so far."""

    def stop(self, name: str, grace: float | None) -> None:
        """Return once nothing of the job runs. A job that has finished stays as it is."""

    def suspend(self, name: str) -> None:
        """Return once nothing of the job runs. A job that has finished stays as it is."""

    def resume(self, name: str) -> None:
        """Start a suspended job again. Any other stays as it is."""

    def delete(self, name: str) -> None:
        """Stop the job and remove all of it."""

    def attach(self, name: str, replica: str, command: Sequence[str], container: str | None) -> int:
        """Run a command, or a shell, beside a running replica on our own streams. Returns its exit code."""

    def events(self, name: str) -> list[Event]: ...

    def tensorboard(self, name: str) -> Callable[[], Connection]:
        """For a job that has one: a function that connects to it, or raises `OSError` while it is starting."""

    def explain(self, name: str) -> tuple[JobStatus, list[str]]:
        """The status, with sentences for `why` that cost too much to find for every status."""

    def examine(self) -> list[Check]: ...

    def nodes(self) -> list[Node]: ...

    def use_of(self, jobs: Sequence[JobStatus]) -> list[JobUse]: ...

    def claims(self, notify: Notify, *, everywhere: bool) -> list[Claim]: ...


def log_line(replica: str, attempt: int, time: float, written: bytes) -> LogLine:
    text = written.rstrip(b"\r\n")
    return LogLine(replica, attempt, time, text.decode(errors="replace"), written[len(text) :].decode())
