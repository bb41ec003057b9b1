"""Explain a failure from what is on the job's claim, when the pods that could have explained it are gone."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from oarlock.backends.kubernetes.logs.job_logs import StoredLogs
from oarlock.backends.kubernetes.observe import history_keeper
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.status import Snapshot, status_of
from oarlock.core import hangs
from oarlock.core.blame import TAIL_LINES, Blame, blame, last_lines
from oarlock.core.error_patterns import find_errors
from oarlock.core.errors import BackendError
from oarlock.core.stacks import read_report
from oarlock.core.states import Cause, State
from oarlock.core.text import as_displayed
from oarlock.job.status import JobStatus
from oarlock.runtime.kubernetes.api import Api, in_parallel

OpenClaim = Callable[[JobObjects], AbstractContextManager[StoredLogs]]

_MAX_LOGS = 8
_MAX_ABSENT = 64


def with_error(api: Api, snapshot: Snapshot, open_claim: OpenClaim) -> JobStatus:
    """Look for the error, for a job that has no pod left to say what failed."""
    objects, observed, status = snapshot
    assert status.failure
    try:
        with open_claim(objects) as claim:
            tails = _tails(claim, observed.attempt, [run.name for run in observed.latest[:_MAX_LOGS]])
    except BackendError:  # The user may not start a pod, and is still told where the logs are.
        return status
    failed = [
        replace(run, state=State.FAILED, ended_at=observed.ended_at or time.time())
        for run in observed.latest
        if next(find_errors(tails.get(run.name, ())), None)
    ]
    if not failed or status.failure.cause is not Cause.ERROR:
        status.failure.last_lines = last_lines(tails[observed.latest[0].name])
        return status
    return _recorded(api, snapshot, blame(failed, tails.__getitem__))


def with_absent_replica(api: Api, snapshot: Snapshot, lost: Sequence[str], open_claim: OpenClaim) -> JobStatus:
    """Look among the `lost` replicas for the one that its peers timed out waiting for, and for its stack."""
    objects, observed, status = snapshot
    failed = [run.name for run in observed.latest if run.state is State.FAILED and run.ended_at][:_MAX_LOGS]
    if not failed or not status.failure or status.failure.replica not in lost:
        return status
    names = list(lost[:_MAX_ABSENT])
    try:
        with open_claim(objects) as claim:
            tails = _tails(claim, observed.attempt, [*failed, *names])
            reports = in_parallel(lambda name: read_report(claim.stack_report(observed.attempt, name)), names)
    except BackendError:
        return status
    replicas = [run for run in observed.latest if run.name in failed or run.state is not State.FAILED]
    found = hangs.explain_failure(
        replicas, lambda name: tails.get(name, ()), lambda: dict(zip(names, reports, strict=True))
    )
    return _recorded(api, snapshot, found)


def _tails(claim: StoredLogs, attempt: int, names: list[str]) -> dict[str, list[str]]:
    def tail(name: str) -> list[str]:
        return [as_displayed(text) for _, text in claim.log(attempt, name, TAIL_LINES)]

    return dict(zip(names, in_parallel(tail, names), strict=True))


def _recorded(api: Api, snapshot: Snapshot, found: Blame) -> JobStatus:
    """Return the status with that explanation, and record it in place of any earlier one."""
    objects, observed, _ = snapshot
    status = status_of(objects, replace(observed, blames={observed.attempt: found}), dict)
    history_keeper.record(api, objects, replace(observed, blames={}), status, {})
    return status
