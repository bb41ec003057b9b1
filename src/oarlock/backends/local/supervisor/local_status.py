"""The first and the last status of a local job."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from oarlock.backends.status import set_state
from oarlock.core.reasons import Reason
from oarlock.core.states import State, replica_name
from oarlock.job.status import JobStatus, ReplicaStatus

if TYPE_CHECKING:
    from oarlock.job.plan import Plan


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


def conclude(status: JobStatus, state: State, reason: Reason) -> None:
    """Turn the status into that of a job of which nothing runs any more."""
    now = time.time()
    set_state(status, state, reason)
    status.ended_at = now if state.finished else None
    for replica in status.replicas:
        if not replica.state.finished:
            replica.state, replica.pid = State.STOPPED, None
            replica.ended_at = replica.started_at and now
