"""What is known about a sweep or a pipeline. Times are seconds since the Unix epoch."""

import msgspec

from oarlock.core.errors import OarlockError
from oarlock.core.measures import Better
from oarlock.core.states import ChildState, State
from oarlock.core.workflows.space import ParameterValue
from oarlock.job.status import seconds_between


class _Timed(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    name: str
    reason: str = ""
    """What it waits for or why it ended, in one line."""
    reason_code: str = ""
    started_at: float | None = None
    ended_at: float | None = None

    @property
    def duration(self) -> float:
        """Seconds from the start to the end, or to now."""
        return seconds_between(self.started_at, self.ended_at)


class Trial(_Timed, kw_only=True):
    """One point of a sweep. Its name is that of its job."""

    number: int
    state: ChildState
    params: dict[str, ParameterValue]
    value: float | None = None
    """Its score, or its score so far. Only a trial that has succeeded can be the best."""
    curve: tuple[tuple[float, ...], ...] = ()
    """Pairs of how often it had printed the metric, and the value. A long curve is thinned."""


class StepStatus(_Timed, kw_only=True):
    kind: str
    """The kind of its job, or `sweep`."""
    state: ChildState
    needs: tuple[str, ...] = ()
    job: str | None = None
    """Its latest job, or for a sweep the best trial."""
    sweep: str | None = None
    """If it is a sweep, that sweep's name."""


class WorkflowStatus(_Timed, kw_only=True):
    uid: str
    kind: str
    """This is `sweep` or `pipeline`."""
    backend: str
    namespace: str | None = None
    state: State
    hint: str = ""
    created_at: float


class SweepStatus(WorkflowStatus, kw_only=True):
    metric: str
    better: Better
    method: str
    seed: int
    parallel: int
    planned: int
    """How many points it is to try."""
    parameters: dict[str, str]
    """Each parameter's values, as `--vary` takes them."""
    goal: float | None = None
    prune: str | None = None
    pipeline: str | None = None
    """The pipeline that it is a step of, if it is one."""
    trials: tuple[Trial, ...] = ()
    """The leaderboard: trials that have succeeded, the best first, and then the others."""

    @property
    def tried(self) -> int:
        """How many points it has tried to their end. A resumed sweep has several trials for some."""
        ended = (trial for trial in self.trials if trial.state.finished and trial.state is not ChildState.STOPPED)
        return len({str(trial.params) for trial in ended})

    @property
    def best(self) -> Trial | None:
        return self.trials[0] if self.trials and self.trials[0].state is ChildState.SUCCEEDED else None


class PipelineStatus(WorkflowStatus, kw_only=True):
    steps: tuple[StepStatus, ...] = ()
    """Each step comes after those that it needs."""
    cron: str | None = None
    """The name of the cron that started it, if one did."""


class WorkflowFailedError(OarlockError):
    """A sweep or pipeline that was waited for failed or was stopped."""

    def __init__(self, status: WorkflowStatus) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return f"{self.status.kind} {self.status.name} is {self.status.state}: {self.status.reason}"
