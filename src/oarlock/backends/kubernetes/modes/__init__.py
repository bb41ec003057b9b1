"""The three ways in which a job can run in a cluster. Only this package knows how they differ."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oarlock.backends.kubernetes.modes.base import RunMode
from oarlock.backends.kubernetes.modes.driver import DriverMode
from oarlock.backends.kubernetes.modes.indexed import IndexedJobMode, why_not_indexed
from oarlock.backends.kubernetes.modes.operator import OperatorMode
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import ObservedState

if TYPE_CHECKING:
    from oarlock.job.plan import Plan

_MODES: dict[str, RunMode] = {mode.name: mode for mode in (IndexedJobMode(), DriverMode(), OperatorMode())}


def choose_mode(plan: Plan, *, must_keep_logs: bool = False, prefers_driver: bool = False) -> RunMode:
    """Return the simplest mode that holds the plan. `must_keep_logs` asks that logs outlast a stop by anyone."""
    job = plan.job
    if job.via == "operator":
        return OperatorMode()
    wants_driver = job.via == "driver" or prefers_driver or (must_keep_logs and not job.placement.queue_name)
    need = "--via driver" if wants_driver else why_not_indexed(plan)
    return DriverMode(need) if need else IndexedJobMode()


def mode_of(objects: JobObjects) -> RunMode:
    return _MODES[objects.layout.mode]


def observe(objects: JobObjects) -> ObservedState:
    return mode_of(objects).observe(objects)
