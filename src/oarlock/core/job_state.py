"""The state that `lifecycle.step` keeps, and the runs that it observes. A cluster stores both."""

from dataclasses import dataclass, field
from enum import StrEnum

from oarlock.core.states import Cause, Disruption, State, replica_name


class Phase(StrEnum):
    WAITING = "waiting"
    """No attempt is under way. The next one waits for the runner to be ready, or for its backoff."""
    RUNNING = "running"
    """The attempt is under way and not yet decided."""
    FINISHING = "finishing"
    """The attempt is decided, and its remaining replicas get time to finish."""
    STOPPING = "stopping"
    """The remaining replicas are being stopped."""
    DONE = "done"
    """Nothing runs, and `verdict` is the job's state."""


@dataclass
class LifecycleState:
    """All that `step` remembers. Times are on the clock that the runner passes as `now`."""

    replicas: dict[str, int] = field(default_factory=dict)
    """How many replicas each role has now."""
    phase: Phase = Phase.WAITING
    attempt: int = 0
    failure_count: int = field(default=0, metadata={"stored_as": "failures"})
    failed_attempts: list[int] = field(default_factory=list, metadata={"stored_as": "failed"})
    """The numbers of the latest attempts that failed."""
    retries_spared: int = 0
    """How many of the failed attempts were interruptions that spent no retry."""
    recoveries_used: int = 0
    first_started_at: float | None = field(default=None, metadata={"stored_as": "started"})

    # The timeouts count from these times, which start again when the job is resumed.
    starting_since: float | None = None
    running_since: float | None = None

    # The rest describes the latest attempt.
    released: dict[str, int] = field(default_factory=dict)
    """For each role, the replicas below this index have been allowed to run, except for those in `due`."""
    due: dict[str, float] = field(default_factory=dict)
    """These replicas wait for a run that has not been allowed yet, and may get it from this time on. 0 is now."""
    restarts: dict[str, int] = field(default_factory=dict)
    """The number of each replica's current run, where that is not 0."""
    restarts_used: int = 0
    verdict: State | None = None
    cause: Cause | None = None
    """This is set when the job as a whole has failed, and not one of its replicas. Such a failure is not retried."""
    has_stalled: bool = False
    """Whether the attempt has failed for its stall timeout. Unlike the other timeouts, that one is retried."""
    finish_by: float | None = field(default=None, metadata={"stored_as": "end_by"})
    retry_at: float | None = None

    @property
    def retries_used(self) -> int:
        return self.failure_count - self.retries_spared

    def is_released(self, role: str, index: int) -> bool:
        """Return whether the replica's current run has been allowed to start."""
        return index < self.released.get(role, 0) and replica_name(role, index) not in self.due


@dataclass
class ReplicaRun:
    """One run of one replica: a pod, or a command with the processes that it started."""

    role: str
    index: int
    attempt: int
    restarts: int = 0
    """How many runs of this replica came before it in its attempt."""
    state: State = State.PENDING
    """It is SUCCEEDED only if it exited with 0 unprompted, and STOPPED if Oarlock ended it."""
    held: bool = False
    """Whether it has been created and waits for `StartRun`."""
    live: bool = False
    """Whether it may have a process, now or later."""
    started_at: float | None = field(default=None, metadata={"stored_as": "started"})
    exit_code: int | None = field(default=None, metadata={"stored_as": "code"})
    cause: Cause | None = None
    """What ended it, if that was not its own program."""
    disruption: Disruption | None = None

    @property
    def name(self) -> str:
        return replica_name(self.role, self.index)


def replica_state(run: ReplicaRun, restart_policy: str, state: LifecycleState) -> State:
    """Return the state of a replica whose latest run this is."""
    if state.restarts.get(run.name, 0) > run.restarts:
        return State.PENDING
    if restart_policy == "Always" and run.state is State.SUCCEEDED and state.verdict is not State.SUCCEEDED:
        return State.FAILED  # It was meant to keep running, and is not restarted.
    return run.state
