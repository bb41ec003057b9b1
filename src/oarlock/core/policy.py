"""A job's rules as data, and the small decisions that follow from them. `lifecycle.step` applies them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from oarlock.core.states import State


# Success and Quorum are stored in plans as arrays, so the order of their fields is part of that format.
class Success(NamedTuple):
    """Which replicas of which role must succeed for the job to succeed."""

    role: str
    """If this is empty, the roles that do not serve decide. Then `any` asks for all replicas of any one of them."""
    needs: Literal["all", "any", "first"] = "all"


class Quorum(NamedTuple):
    """A role that may lose replicas, as long as `minimum` of them are left."""

    role: str
    minimum: int


class Scaling(NamedTuple):
    """A role whose number of replicas a user may change, within these bounds, while the job runs."""

    role: str
    least: int
    most: int


class RolePolicy(NamedTuple):
    name: str
    restart_policy: str = "Never"
    serves: bool = False
    """Whether its replicas run until they are stopped, so that nobody waits for them to finish."""
    after_start_of: tuple[str, ...] = ()
    after_success_of: tuple[str, ...] = ()
    """It starts once all replicas of these roles have started, and all of those have succeeded."""


class Policy(NamedTuple):
    """The rules of one job, which never change while it runs. Times are in seconds."""

    roles: tuple[RolePolicy, ...]
    success: Success | None = None
    """With no rule for success, the job runs until it fails or is stopped."""
    quorum: Quorum | None = None
    retries: int = 0
    backoff_limit: int = 6
    """How many restarts one attempt may have, over all of its replicas."""
    starting_timeout: float | None = None
    running_timeout: float | None = None
    finish_timeout: float = 30
    start_order: tuple[str, ...] = ()
    """These roles start one after another, and the other roles start after them."""
    recoveries: int = 0
    """How many interrupted attempts are followed by another without spending a retry."""
    is_queued: bool = False
    """Whether a queue admits the replicas together, so that all must be created before any can start."""
    stall_timeout: float | None = None
    """An attempt fails once no replica has printed for this long."""


class Replica(Protocol):
    """What the rules need to know about a replica."""

    @property
    def role(self) -> str: ...
    @property
    def state(self) -> State: ...
    @property
    def serves(self) -> bool: ...


def verdict(policy: Policy, replicas: Sequence[Replica]) -> State | None:
    """Return SUCCEEDED or FAILED once the replicas have decided the attempt. If both could be said, it has failed."""
    if failed := [replica for replica in replicas if replica.state is State.FAILED]:
        quorum = policy.quorum
        if quorum is None or any(replica.role != quorum.role for replica in failed):
            return State.FAILED
        if sum(replica.role == quorum.role for replica in replicas) - len(failed) < quorum.minimum:
            return State.FAILED
    if policy.success is None:
        return State.FAILED if all(replica.state.finished for replica in replicas) else None
    role, needs = policy.success
    if not role:
        deciding_roles = {replica.role for replica in replicas if not replica.serves}
        unfinished = {replica.role for replica in replicas if replica.state is not State.SUCCEEDED}
        has_succeeded = deciding_roles - unfinished if needs == "any" else not deciding_roles & unfinished
        return State.SUCCEEDED if has_succeeded else None
    deciding = [replica.state for replica in replicas if replica.role == role][: 1 if needs == "first" else None]
    enough = any if needs == "any" else all
    if not enough(state is not State.FAILED for state in deciding):
        return State.FAILED
    return State.SUCCEEDED if enough(state is State.SUCCEEDED for state in deciding) else None


def is_awaited(replica: Replica) -> bool:
    """Return whether a job whose attempt is decided still gives this replica time to finish."""
    return not replica.state.finished and not replica.serves


def awaited_roles(policy: Policy, replicas: Sequence[Replica]) -> list[str]:
    """Return the roles that are running, and must succeed before another one starts."""
    awaited = {name for role in policy.roles for name in role.after_success_of}
    return sorted(awaited.intersection(each.role for each in replicas if each.state is State.RUNNING))


def only_servers_left(replicas: Sequence[Replica]) -> bool:
    """Return whether every replica that trains has succeeded, while a server is still up.

    Servers that decide success may never exit, as PaddlePaddle's do not.
    """
    trained = [replica.state is State.SUCCEEDED for replica in replicas if not replica.serves]
    return bool(trained) and all(trained) and not all(replica.state.finished for replica in replicas)


def should_restart(restart_policy: str, exit_code: int) -> bool:
    """Return whether a replica that exited with this code starts again, if the backoff limit allows it."""
    return {"Never": False, "OnFailure": exit_code != 0, "Always": True, "ExitCode": exit_code >= 128}[restart_policy]


def backoff_seconds(earlier_tries: int) -> float:
    """Return the pause before a restart or a retry: half a second at first, doubling up to a minute."""
    return float(min(0.5 * 2 ** min(earlier_tries, 10), 60))
