"""What the client needs from a backend, as one small protocol for each concern.

Every method that takes a name raises `JobNotFoundError` if no job, or no group, has that name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from oarlock.core.text import Notify
from oarlock.job.status import Check, Event, JobStatus, LogLine, User

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from oarlock.backends.snapshots import SnapshotFile
    from oarlock.core.cron import Cron
    from oarlock.core.models import ModelFiles
    from oarlock.core.reasons import Reason
    from oarlock.core.stacks import Process
    from oarlock.core.workflows.record import Workflow
    from oarlock.job.model import Job, Mount
    from oarlock.job.plan import Plan
    from oarlock.job.provenance import CodeRecord, Provenance
    from oarlock.job.serving import Service
    from oarlock.job.serving_plan import ServicePlan
    from oarlock.job.serving_status import ServiceStatus
    from oarlock.job.usage import Claim, JobUse, Node
    from oarlock.job.workflow_plan import WorkflowPlan
    from oarlock.runtime.models.files import Listing, Progress
    from oarlock.runtime.models.register import Order
    from oarlock.runtime.models.registry import Documents


class Cluster(NamedTuple):
    """Selects a cluster and a namespace. What is left out comes from the kubeconfig."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None


class Backend(Protocol):
    """A backend imports each part when it is first used, so that a command loads only what it needs."""

    @property
    def location(self) -> str:
        """Where jobs go, in words that can follow "submitted to"."""

    @property
    def submitter(self) -> Submitter: ...
    @property
    def jobs(self) -> Jobs: ...
    @property
    def control(self) -> Control: ...
    @property
    def logs(self) -> Logs: ...
    @property
    def files(self) -> Files: ...
    @property
    def records(self) -> Records: ...
    @property
    def connections(self) -> Connections: ...
    @property
    def groups(self) -> Groups: ...
    @property
    def workflows(self) -> Workflows: ...
    @property
    def models(self) -> ModelStore: ...
    @property
    def services(self) -> ServiceHost: ...
    @property
    def capacity(self) -> Capacity: ...


class Original(NamedTuple):
    """The job that a new one is a rerun of. The new one takes over its environment, and the files shipped with it."""

    name: str
    code: bool
    """Whether it takes over the snapshot of the code."""
    output: bool
    """Whether it begins with a copy of the output folder."""
    fresh: frozenset[str]
    """The paths of files, and the names of variables, that are read anew all the same."""


class Submitter(Protocol):
    def preview(self, plan: Plan, notify: Notify, *, like: Original | None = None) -> list[dict[str, Any]]:
        """Return what `start` would start, with the same notices and refusals.

        This creates nothing, and contacts a cluster only in order to read the original.
        """

    def start(self, plan: Plan, notify: Notify, *, replace: bool, like: Original | None = None) -> JobStatus:
        """Create the job and return at once, or raise and leave nothing behind.

        Each setting is honoured, named in a notice, or refused with `InvalidJobError`.
        """

    def training_runtime(self, kind: str, name: str, notify: Notify) -> dict[str, Any] | None:
        """Return the training runtime of that kind and name, if the backend keeps one."""

    def submitted(self, name: str, notify: Notify) -> Job:
        """Return the job as it was submitted, even if another tool did that."""


class Jobs(Protocol):
    def get(self, name: str) -> JobStatus: ...

    def all(self, notify: Notify, *, everywhere: bool = False) -> list[JobStatus]:
        """Return every job, or raise. `everywhere` means in every namespace."""

    def foreign_evaluations(self, *, everywhere: bool = False) -> list[JobStatus]:
        """Return the evaluations that another tool has made. `all` leaves them out, but their names find them."""

    def watch(self, name: str) -> Iterator[JobStatus]:
        """Yield the status now, then soon after each change and at least once a second, without end."""

    def explain(self, name: str) -> tuple[JobStatus, list[str]]:
        """Return the status, with sentences for `why` that cost too much to find for every status."""

    def events(self, name: str) -> list[Event]: ...


class Control(Protocol):
    """None of these changes the state of a job that has finished. None waits for a node that does not answer."""

    def stop(self, name: str, grace: float | None) -> None:
        """End the job for good, and return once nothing of it runs."""

    def suspend(self, name: str) -> None:
        """End the job's attempt, and return once nothing of it runs."""

    def resume(self, name: str) -> None:
        """Start a new attempt, if the job is suspended."""

    def scale(self, name: str, replicas: int) -> None:
        """Give the role that can be scaled that many replicas, and return once those that it loses have ended."""

    def delete(self, name: str, *, purge: bool = False) -> None:
        """Stop the job and its services, and remove all that is stored of it, but only with `purge` from a claim."""

    def mark(self, job: JobStatus, labels: dict[str, str], annotations: dict[str, str]) -> None:
        """Add labels and annotations to a job that has finished, unless it has been deleted or replaced."""


class LogQuery(NamedTuple):
    replicas: Sequence[str] = ()
    attempt: int = 1
    follow: bool = False
    """Whether to go on, through later attempts too, until the job has finished."""
    tail: int | None = None
    since: float | None = None
    container: str | None = None
    """By default, the training container's log is read."""
    takes_newcomers: bool = False
    """Whether following takes in the replicas that the job gains by being scaled."""

    def followed(self, status: JobStatus) -> list[str]:
        """Return the replicas to follow, now that the job has this status."""
        newcomers = (each.name for each in status.replicas if self.takes_newcomers)
        return list(dict.fromkeys((*self.replicas, *newcomers)))


class Logs(Protocol):
    def read(self, name: str, query: LogQuery) -> Iterator[LogLine]:
        """Yield the lines in the order of their times."""

    def last_lines(self, name: str, replicas: Sequence[str], count: int) -> dict[str, list[LogLine]]:
        """Return the last lines of each of those running replicas, except any whose node does not answer."""


class Files(Protocol):
    starts_pod: bool
    """Whether reading a job's folders starts a pod, so that it should not be done without a reason."""

    def read_from(
        self, name: str, patterns: Sequence[str], offsets: Mapping[str, int]
    ) -> Iterator[tuple[str, int, bytes]]:
        """Read the files that the job has written in its own folders, and whose names match one of the patterns.

        Each is read from its offset, or else from its start. It comes in one or more pieces, each with the file's
        path and the piece's offset.
        """

    def list_output(self, name: str) -> list[str]:
        """Return the paths of the files in the job's output folder, without links and hidden folders."""

    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        """Copy from the job's output folder as `cp -r` does, and return the path of the copy."""

    def share_output(self, name: str) -> tuple[str, Mount | None]:
        """Return where another job finds the output folder, and what it must mount for that."""

    def results(self, name: str) -> bytes | None:
        """Return an evaluation's encoded `Bundle` of results, if it has got that far."""


class Records(Protocol):
    """Tells what a job ran."""

    def provenance(self, name: str, *, thorough: bool = False) -> Provenance:
        """Return what is known. `thorough` allows a pod to be started for what only the job's claim still has."""

    def code(self, name: str) -> CodeRecord:
        """Return the record of the job's code, which may lack the digest. This costs no more than its status."""

    def snapshot(self, name: str) -> AbstractContextManager[Mapping[str, SnapshotFile]]:
        """Give the files of the job's snapshot by their paths. A job without one has none."""


class Connection(Protocol):
    """The part of a socket that port forwarding needs."""

    def sendall(self, data: bytes, /) -> None: ...

    def recv(self, most: int, /) -> bytes: ...

    def close(self) -> None: ...


class Connections(Protocol):
    def to_service(self, name: str, service: str) -> Callable[[], Connection]:
        """Return a function that connects to one of the job's services.

        That function raises `OSError` while the service is starting, and `ServiceError` if it has failed.
        """

    def attach(self, name: str, replica: str, command: Sequence[str], container: str | None) -> int:
        """Run a command, or a shell, beside a running replica, on this process's streams. Return its exit code."""

    def stacks(self, name: str) -> Mapping[str, Sequence[Process] | str]:
        """Return the Python processes of each running replica, or else words that say why it cannot be asked."""


class Groups(Protocol):
    """Stores groups and keeps a runner in charge of them. Their children are jobs like any other."""

    def preview(self, group: Cron, job: Job, plan: Plan, notify: Notify) -> list[dict[str, Any]]: ...

    def create(self, group: Cron, job: Job, plan: Plan, notify: Notify, *, replace: bool) -> None:
        """`job` is as the user gave it. `plan` is that of every child, under a name that stands for theirs."""

    def all(self, *, everywhere: bool = False) -> list[tuple[str | None, Cron]]:
        """Return a pair for each group: its namespace, and the group."""

    def submitted(self, name: str) -> Job: ...

    def set_suspended(self, name: str, suspended: bool) -> None: ...

    def start_child(self, name: str, child: str) -> None:
        """Start a child of that name now, if the group's rules allow it. Raises `JobStateError` if they do not."""

    def delete(self, name: str) -> None:
        """Return once the group can start no more children. Those that exist stay."""


class StoredWorkflow(NamedTuple):
    record: Workflow
    namespace: str | None = None
    runner_problem: Reason | None = None
    """Why its runner does not run, which the runner cannot record."""


class Workflows(Protocol):
    """Stores sweeps and pipelines, and keeps a runner in charge of each. They share one set of names."""

    def output_mount(self, storage: str | None) -> Mount | None:
        """Return what a step must mount to read the output of one that has this `storage`.

        Raises `InvalidJobError` if that output cannot be read.
        """

    def preview(self, plan: WorkflowPlan, notify: Notify, cron: Cron | None = None) -> list[dict[str, Any]]: ...

    def create(self, plan: WorkflowPlan, notify: Notify, *, replace: bool) -> StoredWorkflow:
        """Start it and return at once. One that it replaces is deleted only when all checks have passed."""

    def schedule(self, cron: Cron, plan: WorkflowPlan, notify: Notify, *, replace: bool) -> None:
        """Create a cron whose runs are that workflow, which is planned under a name that stands for theirs."""

    def all(self, *, everywhere: bool = False) -> list[StoredWorkflow]: ...

    def find(self, name: str) -> StoredWorkflow | None: ...

    def watch(self, name: str) -> Iterator[StoredWorkflow | None]:
        """Yield what `find` returns, each time that it is asked, through any short outage of the backend."""

    def stop(self, name: str) -> None:
        """Return once it has finished, and none of its children runs."""

    def resume(self, name: str, change: Callable[[Workflow], Workflow]) -> None:
        """Store what `change` makes of its record, and start a runner."""

    def delete(self, name: str, *, purge: bool = False) -> None:
        """Delete it, with its runner and its children."""


class Place(NamedTuple):
    """Where in a cluster files are to be kept, and who writes them."""

    claim: str | None = None
    user: int | None = None


class ModelStore(Protocol):
    """Keeps models' records, and their files. A source that is missing or is no model raises `SourceError`."""

    @property
    def documents(self) -> Documents: ...

    def collecting(self) -> AbstractContextManager[None]:
        """Keep other clients from copying a job's model at the same time, where that can be done."""

    def place(self, wanted: Place, notify: Notify) -> Place:
        """Check the place, and fill in what it leaves out."""

    def add(self, id: str, source: Path, place: Place, progress: Progress) -> ModelFiles:
        """Store a file or folder of this machine under a new id, whole or not at all."""

    def add_output(self, id: str, job: str, path: str, progress: Progress) -> ModelFiles:
        """Do the same for a path in a job's output folder."""

    def has(self, id: str, place: Place) -> bool: ...

    def download(self, stored: ModelFiles, folder: Path, progress: Progress) -> Listing:
        """Copy the files into an empty folder."""

    def share(self, stored: ModelFiles) -> tuple[str, Mount | None]:
        """Return where a job or a service finds the model, and what it must mount for that."""

    def remove(self, stored: ModelFiles) -> None: ...

    def register_step(self, job: Job, order: Order) -> Job:
        """Return the job with the command, and all else, by which it carries out the order."""


class StoredService(NamedTuple):
    service: Service
    files: dict[str, bytes]
    """The files of its plan."""
    secrets: dict[str, str]


class ServiceHost(Protocol):
    """Runs model servers and notebooks. Where a method takes a status, that says which service is meant."""

    def work_folder(self, notebook: str, claim: str | None) -> tuple[str, Mount | None]:
        """Return where a notebook's lasting folder is to be, and what it must mount for that."""

    def remove_work_folder(self, notebook: str, place: Place) -> None: ...

    def preview(self, plan: ServicePlan, notify: Notify) -> list[dict[str, Any]]: ...

    def start(
        self, plan: ServicePlan, notify: Notify, *, replacing: Sequence[ServiceStatus], like: Original | None
    ) -> None:
        """Start it and return at once. Those that it replaces are deleted only when all checks have passed."""

    def all(self, name: str | None = None, *, everywhere: bool = False) -> list[ServiceStatus]:
        """Return every service, or those of one name. This includes those that Arena has deployed."""

    def stored(self, status: ServiceStatus) -> StoredService | None:
        """Return what it was last started or updated with, or None if another tool deployed it."""

    def update(self, status: ServiceStatus, plan: ServicePlan, notify: Notify, fresh: frozenset[str]) -> None:
        """Replace its replicas, each once a new one is ready. Only the `fresh` files and variables are read anew."""

    def edit(self, status: ServiceStatus, changes: Service, flags: Mapping[str, object]) -> None:
        """Change a service that another tool deployed, in place. `flags` are new values for those of its command."""

    def scale(self, status: ServiceStatus, replicas: int) -> None: ...

    def split(self, versions: Sequence[tuple[ServiceStatus, int]], notify: Notify) -> str:
        """Give one address to all versions of a name, each with its weight, and return that address."""

    def logs(self, status: ServiceStatus, instance: str, query: LogQuery) -> Iterator[LogLine]: ...

    def attach(self, status: ServiceStatus, instance: str, command: Sequence[str], container: str | None) -> int: ...

    def connector(self, status: ServiceStatus) -> Callable[[], Connection]:
        """Return a function that connects to a ready replica, and raises `OSError` if there is none."""

    def delete(self, status: ServiceStatus) -> None:
        """Return once nothing of it runs."""


class Capacity(Protocol):
    def checks(self) -> list[Check]:
        """Return what `doctor` shows."""

    def user(self) -> User: ...

    def nodes(self) -> list[Node]: ...

    def use_of(self, jobs: Sequence[JobStatus]) -> list[JobUse]: ...

    def claims(self, notify: Notify, *, everywhere: bool) -> list[Claim]: ...
