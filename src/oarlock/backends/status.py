"""Put what the core has decided into a `JobStatus`, in the same way for every backend."""

from collections.abc import Callable, Sequence

from oarlock.core import reasons
from oarlock.core.blame import Blame, blame, clean_lines, describe_exit, last_lines
from oarlock.core.error_patterns import HINTS
from oarlock.core.policy import is_awaited, only_servers_left
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State
from oarlock.core.text import NOTIFIED, printable, shorten
from oarlock.job.status import Event, Failure, JobStatus, ReplicaStatus

ReadTail = Callable[[str], Sequence[str]]
"""Returns the last lines of the replica with that name."""

_KEPT_FAILURES = 10
_MAX_REASON_LENGTH = 500


def set_state(status: JobStatus, state: State, reason: Reason) -> None:
    status.state, status.reason_code, status.reason = state, reason.code.value, _words(reason)
    status.hint = reasons.hint(reason) if state in (State.PENDING, State.QUEUING) else ""


def running_reason(replicas: Sequence[ReplicaStatus], *, may_lose_replicas: bool) -> Reason:
    """Return what is worth saying about an attempt that is not yet decided."""
    if only_servers_left(replicas):
        return Reason(Code.WAITING_FOR_SERVERS)
    lost = [replica.name for replica in replicas if replica.state is State.FAILED]
    if lost and not may_lose_replicas:  # The verdict is on its way.
        return Reason(Code.RUNNING)
    for replica in replicas:
        if replica.state is State.PENDING and replica.exit_code is not None:
            return Reason.of(Code.RESTARTING, replica=replica.name, exit=describe_exit(replica))
    return Reason.of(Code.REPLICAS_LOST, replicas=lost) if lost else Reason(Code.RUNNING)


def ending_reason(verdict: State | None, replicas: Sequence[ReplicaStatus], *, any_live: bool) -> Reason:
    """Return what a job that is decided, stopped or suspended still waits for."""
    if verdict not in (State.SUCCEEDED, State.FAILED):
        return Reason(Code.STOPPING)
    if verdict is State.SUCCEEDED and (peers := [replica.name for replica in replicas if is_awaited(replica)]):
        return Reason.of(Code.WAITING_FOR_PEERS, replicas=peers)
    return Reason.of(Code.STOPPING_PEERS if any_live else Code.FINISHING, verdict=verdict.lower())


def success_reason(replicas: Sequence[ReplicaStatus], tail: ReadTail) -> Reason:
    """Name the replicas that failed or overran in a job that succeeded all the same."""
    if any(replica.state is State.FAILED for replica in replicas):
        return Reason.of(Code.PEER_FAILED, failure=blame(replicas, tail).message)
    late = [replica.name for replica in replicas if replica.state is State.STOPPED and not replica.serves]
    return Reason.of(Code.PEERS_OVERRAN, replicas=late) if late else Reason(Code.SUCCEEDED)


def failure_reason(failure: Failure) -> Reason:
    return Reason.of(Code.FAILED, failure=failure.message)


def attempt_failure(attempt: int, found: Blame) -> Failure:
    return Failure(attempt=attempt, **found._asdict())


def job_failure(attempt: int, cause: Cause, reason: Reason, lines: Sequence[str] = (), hint: str = "") -> Failure:
    """Explain a failure that no replica is to blame for."""
    hint = hint or reasons.hint(reason) or HINTS[cause]
    return Failure(attempt=attempt, cause=cause, message=_words(reason), hint=hint, last_lines=last_lines(lines))


def left_failure(replica: str, lines: Sequence[str]) -> Failure:
    """Explain the end of a service's replica that exited with 0."""
    message, hint = f"{replica} exited with code 0", "A server must keep running in the foreground."
    shown = last_lines(clean_lines(lines))
    return Failure(
        attempt=1, cause=Cause.LEFT_EARLY, message=message, hint=hint, replica=replica, exit_code=0, last_lines=shown
    )


def add_failure(status: JobStatus, failure: Failure) -> None:
    status.failed_attempts += not status.failures or status.failures[-1].attempt != failure.attempt
    status.failures = (*status.failures, failure)[-_KEPT_FAILURES:]


def _words(reason: Reason) -> str:
    return shorten(printable(reasons.describe(reason)), _MAX_REASON_LENGTH)


def notification_event(name: str, time: float, report: str) -> Event:
    return Event(time, f"job/{name}", "Notification", report, report != NOTIFIED)
