"""What a run mode has found out about a job, in a form that is the same for all modes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.core.blame import Blame
from oarlock.core.job_state import replica_state
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State, replica_name
from oarlock.runtime.kubernetes.history import with_outcome
from oarlock.runtime.kubernetes.objects import Object, timestamp
from oarlock.runtime.kubernetes.records import Layout, PodRun, Progress


class JobFailure(NamedTuple):
    """A failure of the latest attempt that no replica is to blame for."""

    cause: Cause
    reason: Reason
    lines: Sequence[str] | None = None
    """The log lines that explain it. By default, the first replica that has any gives them."""
    hint: str = ""

    @classmethod
    def running_timeout(cls, layout: Layout) -> "JobFailure":
        return cls(Cause.RUNNING_TIMEOUT, Reason.of(Code.RUNNING_TIMEOUT, timeout=layout.running_timeout))


@dataclass
class ObservedState:
    attempt: int
    runs: list[PodRun]
    """The runs of every attempt, as far as anything is left of them."""
    latest: list[PodRun]
    """One run for each replica of the latest attempt, in the order of the replicas."""
    started_at: float | None = None
    verdict: State | None = None
    """The job's result. It is known before the pods have ended."""
    is_over: bool = False
    """Whether the controller, the driver or the operator is done with the job."""
    ended_at: float | None = None
    failed_attempts: list[int] = field(default_factory=list)
    """The numbers of the latest attempts that failed."""
    failure_count: int = 0
    failure: JobFailure | None = None
    blames: dict[int, Blame] = field(default_factory=dict)
    """Why attempts failed, by their numbers, as far as that has been recorded."""
    has_lost_its_culprit: bool = False
    """Whether the job has failed, and neither a pod nor a record says how."""
    vanished_culprit: PodRun | None = None
    """The run that failed the job, if nothing says more than which replica's it was."""
    obstacle: Reason | None = None
    """Why the job's pods cannot be created, if its root says."""
    is_suspended: bool = False
    queue: str | None = None
    """The queue that has yet to admit the job, or its latest attempt."""
    is_resuming: bool = False
    """Whether the latest attempt was suspended, and no new one has begun yet."""
    is_retrying: bool = False
    needs_a_driver: bool = False
    driver_pods: list[Object] = field(default_factory=list)
    """The live pods that may still create replicas' pods."""
    lacks_replicas: bool = False
    """Whether its queue has preempted it after some replicas had finished, which Kubernetes will not start again."""
    avoided_nodes: list[str] = field(default_factory=list)
    is_abandoned: bool = False
    """Whether the job has lost its driver, so that the next client must stop its pods."""
    starts_in_turns: bool = False
    """Whether a replica may be without a pod because it waits for others."""
    pods_may_outlive_job: bool = False
    restarts_in_place: bool = False
    """Whether a container may restart within its pod, which begins a new log."""

    @property
    def has_live_pods(self) -> bool:
        """Whether anything of the job runs, or once it is suspended or stopped, could still start."""
        is_halted = self.is_suspended or self.verdict is State.STOPPED
        return any(run.live for run in self.runs) or (is_halted and bool(self.driver_pods))


def latest_runs(runs: Iterable[PodRun], layout: Layout, attempt: int, state: Progress | None = None) -> list[PodRun]:
    """Return one run for each replica of the attempt. A replica that has no pod yet, or is between two, is PENDING.

    `state` is given for the latest attempt.
    """
    latest = {run.name: run for run in sorted(runs, key=lambda run: run.restarts) if run.attempt == attempt}
    state, result = state or Progress(), []
    for role, index in layout.replicas():
        if not (run := latest.get(name := replica_name(role.name, index))):
            run = with_outcome(
                PodRun(role.name, index, attempt, state.restarts.get(name, 0), serves=role.serves), state
            )
        its_state = replica_state(run, role.restart_policy, state)
        result.append(run if its_state is run.state else replace(run, state=its_state))
    return result


def first_start(objects: JobObjects, observed: ObservedState) -> float | None:
    """Return when a replica first started, for a job whose root does not record that."""
    if starts := [run.started_at for run in observed.runs if run.started_at]:
        return min(starts)
    timed_out = observed.failure and observed.failure.cause is Cause.RUNNING_TIMEOUT
    if observed.is_over and observed.attempt and not timed_out:  # Its pods are gone.
        return timestamp((objects.root.get("status") or {}).get("startTime"))
    return None
