"""When an attempt is decided, and when a replica or a whole job is started again."""

from collections.abc import Sequence

from oarlock.job.model import RestartPolicy
from oarlock.job.plan import Plan, replica_name
from oarlock.job.status import Failure, JobStatus, ReplicaStatus, State
from oarlock.job.values import parse_duration

_KEPT_FAILURES = 10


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


def verdict(plan: Plan, replicas: Sequence[ReplicaStatus]) -> State | None:
    """`SUCCEEDED` or `FAILED` once the attempt is decided. Where both could be said, it has failed."""
    failed = [replica for replica in replicas if replica.state is State.FAILED]
    if failed:
        quorum = plan.quorum
        if quorum is None or any(replica.role != quorum.role for replica in failed):
            return State.FAILED
        if sum(replica.role == quorum.role for replica in replicas) - len(failed) < quorum.minimum:
            return State.FAILED
    deciding = [replica.state for replica in replicas if replica.role == plan.success.role]
    if plan.success.needs == "first":
        deciding = deciding[:1]
    enough = any if plan.success.needs == "any" else all
    if not enough(state is not State.FAILED for state in deciding):
        return State.FAILED
    return State.SUCCEEDED if enough(state is State.SUCCEEDED for state in deciding) else None


def still_finishing(replicas: Sequence[ReplicaStatus]) -> list[ReplicaStatus]:
    """The replicas that a job which has succeeded still waits for."""
    return [replica for replica in replicas if replica.state is State.RUNNING and not replica.serves]


def only_servers_left(replicas: Sequence[ReplicaStatus]) -> bool:
    """Whether all that trains has succeeded. Servers that decide success may never exit, as PaddlePaddle's."""
    trainers = [replica for replica in replicas if not replica.serves]
    return bool(trainers) and all(replica.state is State.SUCCEEDED for replica in trainers)


def restarts(policy: RestartPolicy, exit_code: int) -> bool:
    """Whether a replica that ended with this code is started again, the backoff limit permitting."""
    return {"Never": False, "OnFailure": exit_code != 0, "Always": True, "ExitCode": exit_code >= 128}[policy]


def backoff(earlier_tries: int) -> float:
    """Seconds before a restart or a retry: half a second, doubling up to a minute."""
    return float(min(0.5 * 2 ** min(earlier_tries, 10), 60))


def record_failure(status: JobStatus, failure: Failure) -> None:
    status.failures = (*status.failures, failure)[-_KEPT_FAILURES:]
    status.failed_attempts += 1
    status.reason = failure.message


def retries(plan: Plan, status: JobStatus) -> bool:
    """Whether an attempt whose replicas have just failed is followed by another. No deadline is retried."""
    return status.failed_attempts < plan.job.run.retry


def limit(duration: str | None) -> float | None:
    """A timeout or TTL in seconds. As in Arena, 0 is none."""
    return parse_duration(duration or "0") or None
