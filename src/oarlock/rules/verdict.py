"""When an attempt is decided, and when a replica is started again.

The Kubernetes driver runs this very file, so it imports only the standard library.
"""

from collections.abc import Sequence
from typing import Protocol


class Replica(Protocol):
    @property
    def role(self) -> str: ...
    @property
    def state(self) -> str: ...
    @property
    def serves(self) -> bool: ...


def verdict(replicas: Sequence[Replica], success: Sequence[str], quorum: tuple[str, int] | None) -> str | None:
    """SUCCEEDED or FAILED once the attempt is decided. Where both could be said, it has failed.

    `success` and `quorum` are the plan's.
    """
    if failed := [replica for replica in replicas if replica.state == "FAILED"]:
        if quorum is None or any(replica.role != quorum[0] for replica in failed):
            return "FAILED"
        if sum(replica.role == quorum[0] for replica in replicas) - len(failed) < quorum[1]:
            return "FAILED"
    role, needs = success
    deciding = [replica.state for replica in replicas if replica.role == role][: 1 if needs == "first" else None]
    enough = any if needs == "any" else all
    if not enough(state != "FAILED" for state in deciding):
        return "FAILED"
    return "SUCCEEDED" if enough(state == "SUCCEEDED" for state in deciding) else None


def is_awaited(replica: Replica) -> bool:
    """Whether a job that has succeeded still waits for this replica."""
    return replica.state in ("PENDING", "RUNNING") and not replica.serves


def only_servers_left(replicas: Sequence[Replica]) -> bool:
    """Whether all that trains has succeeded. Servers that decide success may never exit, as PaddlePaddle's."""
    trainers = [replica for replica in replicas if not replica.serves]
    return bool(trainers) and all(replica.state == "SUCCEEDED" for replica in trainers)


def restarts(policy: str, exit_code: int) -> bool:
    """Whether a replica that ended with this code is started again, the backoff limit permitting."""
    return {"Never": False, "OnFailure": exit_code != 0, "Always": True, "ExitCode": exit_code >= 128}[policy]


def backoff(earlier_tries: int) -> float:
    """Seconds before a restart or a retry: half a second, doubling up to a minute."""
    return float(min(0.5 * 2 ** min(earlier_tries, 10), 60))
