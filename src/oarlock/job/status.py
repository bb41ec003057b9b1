"""What is known about a submitted job. Times are seconds since the Unix epoch."""

import time

import msgspec

from oarlock.core.errors import OarlockError
from oarlock.core.stack_groups import StackGroup
from oarlock.core.states import Cause, Disruption, State
from oarlock.core.values import path_in_output
from oarlock.job.evaluation import Evaluation

MODEL_NAME, MODEL_VERSION, MODEL_SOURCE = "modelName", "modelVersion", "modelSource"
"""The first two are labels of a job, as Arena writes them, and the third is an annotation."""
MODEL_ERROR = "modelError"
"""This annotation says why a job that has succeeded gave no version of its model."""


class _Record(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    pass


class ReplicaStatus(_Record, kw_only=True):
    """One replica in the latest attempt. `STOPPED` means that Oarlock ended it; `FAILED`, that it did not."""

    name: str
    role: str
    index: int
    state: State = State.PENDING
    serves: bool = False
    started_at: float | None = None
    ended_at: float | None = None
    exit_code: int | None = None
    """As a shell reports it: 128 plus the number, for a signal."""
    signal: str | None = None
    cause: Cause | None = None
    """A cause that the backend saw for itself, as opposed to one read from the log."""
    disruption: Disruption | None = None
    detail: str = ""
    restarts: int = 0
    requested_gpus: int = 0
    gpus: tuple[str, ...] = ()
    node: str | None = None
    node_address: str | None = None
    address: str | None = None
    pid: int | None = None
    pod: str | None = None
    last_output_at: float | None = None
    """Only `Client.get` sets this, and only for a local job."""


class Failure(_Record, kw_only=True):
    """How an attempt failed."""

    attempt: int
    cause: Cause
    message: str
    hint: str
    replica: str | None = None
    """The replica at fault, if one is."""
    exit_code: int | None = None
    signal: str | None = None
    last_lines: tuple[str, ...] = ()
    casualties: tuple[str, ...] = ()
    """Replicas that failed only because they lost their connection to it."""
    disruption: Disruption | None = None
    """What took that replica away, if the cluster did and said why."""
    node: str | None = None
    stacks: tuple[StackGroup, ...] = ()
    """Where its processes were, if the attempt stalled or a collective call timed out."""


class JobStatus(_Record, kw_only=True):
    name: str
    uid: str
    kind: str
    backend: str
    namespace: str | None = None
    state: State
    reason: str = ""
    """What the job waits for or why it ended, in one line."""
    reason_code: str = ""
    """The same for programs, such as `Unschedulable`. Later releases may add codes, and stored jobs may have none."""
    hint: str = ""
    """What to try about what it waits for, if the backend knows."""
    created_at: float
    started_at: float | None = None
    ended_at: float | None = None
    attempt: int = 0
    """The latest attempt, from 1; 0 before the first."""
    replicas: tuple[ReplicaStatus, ...] = ()
    """The replicas of the latest attempt. The lead comes first."""
    failures: tuple[Failure, ...] = ()
    """The latest failed attempts, oldest first."""
    failed_attempts: int = 0
    output_dir: str | None = None
    priority: str | None = None
    tensorboard: str | None = None
    """Its TensorBoard's URL, or in a cluster the command that reaches it."""
    services: dict[str, str] = {}
    """The same for each of its services, by name."""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    cron: str | None = None
    """The name of the cron that started this job, if one did."""
    workflow: str | None = None
    """The same for a sweep or pipeline."""
    evaluation: Evaluation | None = None
    service: str | None = None
    """The id of the model server or notebook of which this is a replica. Such a job is not listed."""

    def __post_init__(self) -> None:
        if self.services:
            self.tensorboard = self.services.get("tensorboard")
        elif self.tensorboard:  # Release 0.1.0 stored only this field.
            self.services = {"tensorboard": self.tensorboard}

    @property
    def lead(self) -> ReplicaStatus:
        return self.replicas[0]

    @property
    def failure(self) -> Failure | None:
        """Why the job is `FAILED`."""
        return self.failures[-1] if self.state is State.FAILED and self.failures else None

    @property
    def unregistered_model(self) -> tuple[str, str] | None:
        """The name of the model that the job is yet to give a version of, and the path in its output folder."""
        name, is_done = self.labels.get(MODEL_NAME), MODEL_VERSION in self.labels or MODEL_ERROR in self.annotations
        if not name or is_done or not self.output_dir or self.state in (State.FAILED, State.STOPPED):
            return None
        return (name, path) if (path := path_in_output(self.annotations.get(MODEL_SOURCE, ""))) else None

    @property
    def duration(self) -> float:
        """Seconds from the first start to the end, or to now."""
        return seconds_between(self.started_at, self.ended_at)


class CronStatus(_Record, kw_only=True):
    name: str
    uid: str
    kind: str
    backend: str
    namespace: str | None = None
    schedule: str
    time_zone: str
    concurrency_policy: str
    deadline: float | None = None
    history_limit: int
    suspended: bool = False
    expired: bool = False
    """Whether its deadline has passed."""
    created_at: float
    last_scheduled_at: float | None = None
    """The latest tick that started a run."""
    note: str = ""
    """Why the latest tick started none."""
    next_runs: tuple[float, ...] = ()
    """The next five ticks at most."""
    runs: tuple[JobStatus, ...] = ()
    """Its runs, the newest first. A run that is a pipeline has the kind `pipeline`, and no replicas."""


class LogLine(_Record):
    replica: str
    attempt: int
    time: float
    text: str
    end: str = "\n"
    """What ended it: a newline, a carriage return (progress bars), or nothing (a last or very long line)."""


class Event(_Record):
    """Something that happened to a job or a part of it."""

    time: float
    subject: str
    reason: str
    message: str
    warning: bool = False


class Check(_Record):
    """One thing that `doctor` looked at."""

    name: str
    ok: bool
    found: str
    cost: str = ""
    """What does not work without it."""
    essential: bool = False
    """Whether no job can run without it."""


class User(_Record):
    """Whom a backend takes its client for."""

    name: str
    groups: tuple[str, ...] = ()
    is_admin: bool = False
    """Whether Arena's settings in the cluster name the user as an admin. This says nothing of the user's rights."""


class JobFailedError(OarlockError):
    """A job that was waited for failed or was stopped."""

    def __init__(self, status: JobStatus) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        status = self.status
        lines = status.failure.last_lines if status.failure else ()
        return "\n  ".join([f"job {status.name} is {status.state}: {status.reason}", *lines])


def seconds_between(started_at: float | None, ended_at: float | None) -> float:
    """Return how long something ran, or has run so far. That is 0 if it has not started."""
    return max((ended_at or time.time()) - started_at, 0) if started_at else 0
