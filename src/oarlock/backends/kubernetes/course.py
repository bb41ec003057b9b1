"""Work out a job's course from its root and pods, in each of the three ways that a job can run."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.common.record import Run, annotations, labels
from oarlock.backends.kubernetes.common.runs import (
    condition,
    driven_runs,
    is_live,
    latest_runs,
    moment,
    read_run,
    with_gone,
)
from oarlock.backends.kubernetes.inventory import Sighting, attempt_of
from oarlock.core.states import Cause, State
from oarlock.formats.operated import is_suspended, operator_of


@dataclass
class Course:
    attempt: int
    runs: list[Run]
    """Of every attempt, as far as anything is left of them."""
    latest: list[Run]
    result: State | None = None
    """Known once the job is decided, which is before its pods have ended."""
    over: bool = False
    """Whether whatever runs the job has done with it."""
    ended: float | None = None
    failed_attempts: list[int] = field(default_factory=list)
    cause: Cause | None = None
    """Where the failure is no replica's."""
    note: str = ""
    suspended: bool = False
    retrying: bool = False


def course_of(sighting: Sighting) -> Course:
    course = {"indexed": _indexed, "driver": _driven, "operator": _operated}[sighting.layout.via](sighting)
    if (stopped := annotations(sighting.root).get(record.STOPPED)) and course.result is not State.SUCCEEDED:
        course.result, course.over, course.cause, course.ended = State.STOPPED, True, None, float(stopped)
        course.failed_attempts = record.progress_of(sighting.root).failed
    return course


def _as_stopped(run: Run) -> Run:
    """Kubernetes stops a replica by deleting its pod. That is no fault of the replica's."""
    if run.cause != "Deleted":
        return run
    if run.live and run.code is None:
        return replace(run, state="RUNNING" if run.started else "PENDING", cause=None, ended=None)
    return replace(run, state="STOPPED", cause=None)


def _indexed_runs(sighting: Sighting) -> Iterator[Run]:
    replicas, tries = sighting.layout.replicas(), Counter[tuple[int, int]]()
    for pod in sorted(sighting.pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
        if (ordinal := annotations(pod).get(record.ORDINAL)) is not None:
            (role, index), key = replicas[int(ordinal)], (int(labels(pod)[record.ATTEMPT]), int(ordinal))
            yield read_run(pod, sighting.layout, Run(role.name, index, key[0], tries[key], role.serves))
            tries[key] += 1


def _indexed(sighting: Sighting) -> Course:
    root, layout, replicas = sighting.root, sighting.layout, sighting.layout.replicas()
    attempt, runs = attempt_of(root), list(_indexed_runs(sighting))
    failure, success = condition(root, "FailureTarget", "Failed"), condition(root, "SuccessCriteriaMet", "Complete")
    culprit = _culprit(sighting, failure, attempt) if failure else None
    if record.is_halted(root) and culprit and culprit.cause == "Deleted":
        failure = culprit = None  # The Job's failure policy may trip over a pod that its own suspension deleted.
    if failure or success or record.is_halted(root):
        runs = [run if culprit and run.pod == culprit.pod else _as_stopped(run) for run in runs]
    if culprit and not any(run.pod == culprit.pod for run in runs):
        runs.append(culprit)
    progress = record.progress_of(root)
    runs = with_gone(runs, progress)
    course = Course(attempt, runs, latest_runs(runs, layout, attempt), suspended=bool(root["spec"].get("suspend")))
    completed = _indexes(root["status"].get("completedIndexes", ""))
    for ordinal, run in enumerate(course.latest):
        if not run.pod and ordinal in completed:
            course.latest[ordinal] = replace(run, state="SUCCEEDED", code=0)
        elif run.state == "FAILED" and not failure and replicas[ordinal][0].restart_policy != "Never":
            course.latest[ordinal] = replace(run, state="PENDING")

    unstarted = "startTime" not in root["status"] or record.STOPPED in annotations(root)
    if record.is_halted(root) and attempt == 1 and unstarted and not runs:
        course.attempt = 0
    _read_result(course, root, success, failure)
    return course


def _read_result(course: Course, root: Object, success: Object | None, failure: Object | None) -> None:
    if success:
        course.result = State.SUCCEEDED
    elif failure:
        course.result, course.failed_attempts = State.FAILED, [course.attempt]
        if failure["reason"] == "DeadlineExceeded" or any(run.cause == "RunningTimeout" for run in course.runs):
            course.cause = Cause.RUNNING_TIMEOUT
        elif not any(run.state == "FAILED" for run in course.latest):
            course.cause, course.note = Cause.DELETED, "a replica's pod was deleted, and nothing is left to say which"
    if end := success or failure:
        course.over, course.ended = True, moment((condition(root, "Complete", "Failed") or end)["lastTransitionTime"])


def _culprit(sighting: Sighting, failure: Object, attempt: int) -> Run | None:
    """The pod that the Job's status blames, as it was if it is gone."""
    named = re.search(
        r"[Pp]od \S+/(\S+-(\d+)-\w+) (?:failed with exit code (\d+)|has condition)", failure.get("message", "")
    )
    if not named:
        return None
    (role, index), code = sighting.layout.replicas()[int(named[2])], int(named[3]) if named[3] else None
    cause = "Evicted" if code is None else "Deleted" if code in (137, 143) else None
    ended = moment(failure["lastTransitionTime"])
    return Run(role.name, index, attempt, 0, role.serves, "FAILED", named[1], ended=ended, code=code, cause=cause)


def _indexes(text: str) -> set[int]:
    """From `1,3-5`."""
    spans = (span.split("-") for span in text.split(",") if span)
    return {index for span in spans for index in range(int(span[0]), int(span[-1]) + 1)}


def _driven(sighting: Sighting) -> Course:
    root, layout, progress = sighting.root, sighting.layout, record.progress_of(sighting.root)
    runs = driven_runs(sighting.pods, layout)
    runs = with_gone([_as_stopped(run) for run in runs] if record.is_halted(root) else runs, progress)
    latest = latest_runs(runs, layout, progress.attempt, progress.restarts)
    course = Course(progress.attempt, runs, latest, failed_attempts=progress.failed, note=progress.refusal)
    drivers = [pod for pod in sighting.pods if labels(pod).get(record.PART) == "driver"]
    course.suspended = bool(root["spec"].get("suspend"))
    course.retrying = progress.retry_at is not None and not progress.cause
    course.cause = Cause(progress.cause) if progress.cause else None
    if progress.verdict and not course.retrying and record.INTERRUPTED not in annotations(root):
        course.result = State(progress.verdict)
    if end := condition(root, "Complete", "Failed"):
        course.over, course.ended = True, moment(end["lastTransitionTime"])
        if course.result is None:
            course.result, course.failed_attempts = State.FAILED, sorted({*progress.failed, progress.attempt})
            course.cause = Cause.STARTING_TIMEOUT if end["reason"] == "DeadlineExceeded" else Cause.SUPERVISOR_LOST
            tails = (read_run(pod, layout, Run("", 0, 0)).tail for pod in drivers)
            course.note = next(filter(None, tails), "") or "its driver never started"
    elif record.is_halted(root):  # Until the driver has gone, it could still create a pod.
        course.runs += [Run("driver", 0, 0, live=True) for pod in drivers if is_live(pod)]
    return course


def _operated(sighting: Sighting) -> Course:
    root, layout = sighting.root, sighting.layout
    operator, suspended, serves = (
        operator_of(root),
        is_suspended(root),
        {role.name: role.serves for role in layout.roles},
    )
    replicas, runs, tries = operator.replicas(root, sighting.pods), [], Counter[tuple[str, int]]()
    for pod in sorted(sighting.pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
        if (replica := replicas.get(pod["metadata"]["name"])) and replica[0] in serves:
            runs.append(read_run(pod, layout, Run(*replica, 1, tries[replica], serves[replica[0]])))
            tries[replica] += 1
    end = operator.end(root)
    if end or suspended:
        runs = [_as_stopped(run) for run in runs]
    runs = with_gone(runs, record.progress_of(root))
    course = Course(1, runs, latest_runs(runs, layout, 1), suspended=suspended, note=operator.trouble(root))
    if not end:
        return course
    course.result, course.over = State.SUCCEEDED if end.succeeded else State.FAILED, True
    course.ended = moment(end.time)
    if course.result is State.FAILED:
        course.failed_attempts, course.note = [1], end.message
        if "deadline" in course.note or any(run.cause == "RunningTimeout" for run in course.latest):
            course.cause = Cause.RUNNING_TIMEOUT
        elif not any(run.state == "FAILED" for run in course.latest):
            course.cause = Cause.ERROR
            course.note = f"{course.note.rstrip('.')}; the operator has left no pod that failed, nor its log"
    return course
