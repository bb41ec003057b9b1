"""How an attempt's course is put into a job's status."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from oarlock.core.states import State, replica_name
from oarlock.core.text import join_words
from oarlock.job.status import Event, Failure, JobStatus, ReplicaStatus
from oarlock.rules.blame import blame, how_it_ended

if TYPE_CHECKING:
    from oarlock.job.plan import Plan

ON_REQUEST = "stopped on request"
_KEPT_FAILURES = 10
_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}


def pending_replicas(plan: Plan) -> tuple[ReplicaStatus, ...]:
    return tuple(
        ReplicaStatus(
            name=replica_name(role.name, index),
            role=role.name,
            index=index,
            serves=role.serves,
            requested_gpus=role.resources.gpus or 0,
        )
        for role, index in plan.replicas()
    )


def trouble(replicas: Sequence[ReplicaStatus]) -> str:
    """What has gone wrong in an attempt that goes on."""
    for replica in replicas:
        if replica.state is State.PENDING and replica.exit_code is not None:
            return f"restarting {replica.name}, which {how_it_ended(replica)}"
    lost = [replica.name for replica in replicas if replica.state is State.FAILED]
    return f"going on without {join_words(lost, most=4)}" if lost else ""


def afterword(status: JobStatus, tail: Callable[[str], Sequence[str]]) -> str:
    """What went wrong in a job that succeeded all the same."""
    if any(replica.state is State.FAILED for replica in status.replicas):
        return f"but {blame(status.attempt, status.replicas, tail).message}"
    late = [replica.name for replica in status.replicas if replica.state is State.STOPPED and not replica.serves]
    return f"but {join_words(late, most=4)} did not finish in time" if late else ""


def events(status: JobStatus) -> Iterator[Event]:
    """For a backend that keeps none: what the status itself says has happened."""
    job = f"job/{status.name}"
    yield Event(status.created_at, job, "Submitted", f"as a {status.kind}")
    for replica in status.replicas:
        subject, has_failed = f"replica/{replica.name}", replica.state is State.FAILED
        if replica.started_at:
            yield Event(replica.started_at, subject, "Started", f"in attempt {status.attempt}")
        if replica.ended_at:
            said = how_it_ended(replica) if has_failed else ""
            yield Event(replica.ended_at, subject, replica.state.capitalize(), said, has_failed)
    if status.ended_at:
        yield Event(status.ended_at, job, status.state.capitalize(), status.reason, status.state is State.FAILED)


def signal_name(exit_code: int | None) -> str | None:
    """Shells and containers pass on a signal as 128 plus its number."""
    return _SIGNAL_NAMES.get((exit_code or 0) - 128)


def record_failure(status: JobStatus, failure: Failure) -> None:
    status.failures = (*status.failures, failure)[-_KEPT_FAILURES:]
    status.failed_attempts += 1
    status.reason = failure.message


def retries(plan: Plan, status: JobStatus) -> bool:
    """Whether an attempt whose replicas have just failed is followed by another. No deadline is retried."""
    return status.failed_attempts < plan.job.run.retry
