"""Turn a job's course into its status."""

import re
from collections.abc import Callable, Sequence

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.record import Run, annotations, labels
from oarlock.backends.kubernetes.common.runs import condition, latest_runs, moment
from oarlock.backends.kubernetes.course import Course
from oarlock.backends.kubernetes.inventory import Sighting
from oarlock.backends.kubernetes.waiting import Warnings, hint_for, waiting_reason
from oarlock.core.states import Cause, State
from oarlock.core.text import join_words, printable, shorten
from oarlock.formats.kubeflow import QUEUE_LABEL
from oarlock.job.evaluation import Evaluation
from oarlock.job.status import Failure, JobStatus, ReplicaStatus
from oarlock.rules import lifecycle
from oarlock.rules.blame import blame, job_failure
from oarlock.rules.verdict import is_awaited

Tail = Callable[[Run], Sequence[str]]

LOG_START = "oarlock: start of the log"
_NOT_THE_USERS = ("oarlock/", "app.kubernetes.io/managed-by", "kubectl.kubernetes.io/")
_DRIVER_HINT = "Check the driver's rights and image with 'oarlock doctor', then: oarlock rerun NAME"


def short_tail(run: Run) -> list[str]:
    """What the pod's status has of its log, which costs no request."""
    return [line for line in run.tail.splitlines() if line != LOG_START]


def status_of(sighting: Sighting, course: Course, warnings: Warnings, tail: Tail = short_tail) -> JobStatus:
    root, layout, progress = sighting.root, sighting.layout, record.progress_of(sighting.root)
    namespace = root["metadata"]["namespace"]
    starts = [run.started for run in course.runs if run.started]
    if (
        not starts
        and layout.via != "driver"
        and course.over
        and course.cause is not Cause.RUNNING_TIMEOUT
        and course.attempt
    ):
        starts = [moment((root.get("status") or {}).get("startTime")) or 0]  # Its pods are gone.
    status = JobStatus(
        name=sighting.name,
        uid=layout.id or root["metadata"]["uid"],
        kind=layout.kind,
        backend="kubernetes",
        namespace=namespace,
        state=State.PENDING,
        created_at=layout.created or moment(root["metadata"]["creationTimestamp"]) or 0,
        started_at=progress.started or min(starts, default=0) or None,
        attempt=course.attempt,
        replicas=_replicas(sighting, course.latest),
        failed_attempts=max(progress.failures, len(course.failed_attempts)),
        output_dir=f"claim {layout.storage}: {record.storage_folder(layout.id)}/output" if layout.storage else None,
        priority=layout.priority,
        cron=labels(root).get(record.CRON),
        evaluation=Evaluation(**layout.evaluation) if layout.evaluation else None,
        tensorboard=f"oarlock tensorboard {sighting.name} --on kubernetes -n {namespace}"
        if layout.tensorboard
        else None,
        labels={key: value for key, value in labels(root).items() if not key.startswith(_NOT_THE_USERS)},
        annotations={key: value for key, value in annotations(root).items() if not key.startswith(_NOT_THE_USERS)},
    )
    failures = (_failure(sighting, course, attempt, tail) for attempt in course.failed_attempts)
    status.failures = tuple(filter(None, failures))
    # An operator may leave pods running for good, and a lost driver until the next command.
    ending = (
        any(run.live for run in course.runs) and layout.via != "operator" and course.cause is not Cause.SUPERVISOR_LOST
    )
    if course.result and course.over and not ending:
        _conclude(status, course, tail, annotations(root).get(record.STOPPED_FOR, lifecycle.ON_REQUEST))
    elif record.UNFINISHED in annotations(root):
        status.reason = "it is still being submitted"
    elif course.suspended and not course.result and not any(run.live for run in course.runs):
        queue = labels(root).get(QUEUE_LABEL)
        status.state = State.QUEUING if queue else State.SUSPENDED
        status.reason = (
            f"waiting in the queue {queue}"
            if queue
            else "suspended on request"
            if course.attempt
            else "created suspended"
        )
        _leave_none_running(status)
    else:
        status.state, status.reason = _under_way(sighting, course, status, warnings)
    status.reason = shorten(printable(status.reason), 500)
    status.hint = hint_for(status.reason) if status.state in (State.PENDING, State.QUEUING) else ""
    return status


def _under_way(sighting: Sighting, course: Course, status: JobStatus, warnings: Warnings) -> tuple[State, str]:
    if course.result or course.suspended:
        return State.RUNNING if status.started_at else State.PENDING, _ending(course, status)
    if course.retrying and status.failures:
        return State.PENDING, f"about to retry: {status.failures[-1].message}"
    if record.INTERRUPTED in annotations(sighting.root) or any(
        run.state == "PENDING" and run.code is None for run in course.latest
    ):
        return State.PENDING, waiting_reason(sighting, course, warnings)
    names = {run.pod: run.name for run in course.latest if run.state == "RUNNING"}
    for pod in sighting.pods:
        unready = condition(pod, "Ready", status="False") and condition(pod, "ContainersReady")  # As its node left it.
        if unready and (name := names.get(pod["metadata"]["name"])):
            return State.RUNNING, f"the node of {name}, {pod['spec']['nodeName']}, has stopped answering"
    undecided = not sighting.layout.elastic and any(run.state == "FAILED" for run in course.latest)
    return State.RUNNING, "" if undecided else lifecycle.trouble(status.replicas)


def _ending(course: Course, status: JobStatus) -> str:
    if course.result not in (State.SUCCEEDED, State.FAILED):
        return "stopping its replicas"
    if course.result is State.SUCCEEDED and (peers := [each.name for each in status.replicas if is_awaited(each)]):
        return f"succeeded, and waiting for {join_words(peers, most=4)} to finish"
    return (
        f"{course.result.lower()}, and {'stopping the rest' if any(run.live for run in course.latest) else 'finishing'}"
    )


def _conclude(status: JobStatus, course: Course, tail: Tail, why_stopped: str) -> None:
    assert course.result
    status.state, status.ended_at = course.result, course.ended
    _leave_none_running(status, unless_live=course.latest)
    if status.state is State.SUCCEEDED:
        by_name = {run.name: run for run in course.latest}
        status.reason = (
            lifecycle.afterword(status, lambda name: tail(by_name[name])) if by_name[status.lead.name].pod else ""
        )
    else:
        status.reason = status.failure.message if status.failure else why_stopped


def _leave_none_running(status: JobStatus, unless_live: Sequence[Run] = ()) -> None:
    live = {run.name for run in unless_live if run.live}
    for replica in status.replicas:
        if not replica.state.finished and replica.name not in live and (status.attempt or status.state.finished):
            replica.state, replica.ended_at = (
                State.STOPPED,
                replica.started_at and (replica.ended_at or status.ended_at),
            )


def _replicas(sighting: Sighting, runs: Sequence[Run]) -> tuple[ReplicaStatus, ...]:
    gpus = {role.name: role.gpus for role in sighting.layout.roles}
    return tuple(
        ReplicaStatus(
            name=run.name,
            role=run.role,
            index=run.index,
            state=State(run.state),
            serves=run.serves,
            started_at=run.started,
            ended_at=run.ended,
            exit_code=run.code,
            signal=lifecycle.signal_name(run.code),
            cause=Cause(run.cause) if run.cause else None,
            detail=printable(run.detail),
            restarts=run.restarts,
            requested_gpus=gpus[run.role],
            node=run.node,
            node_address=run.node_address,
            address=run.address,
            pod=run.pod,
        )
        for run in runs
    )


def _failure(sighting: Sighting, course: Course, attempt: int, tail: Tail) -> Failure | None:
    is_last = attempt == course.attempt
    runs = course.latest if is_last else latest_runs(course.runs, sighting.layout, attempt)
    if is_last and course.cause:
        return _job_failure(sighting, course, course.cause, next(filter(None, map(tail, runs[:4])), ()))
    if not any(run.state == "FAILED" for run in runs):
        return job_failure(attempt, Cause.ERROR, "a replica failed, and its pod has since been deleted")
    by_name = {run.name: run for run in runs}
    failure = blame(attempt, _replicas(sighting, runs), lambda name: tail(by_name[name]))
    if (step := re.match(r"step (\S+)", by_name[str(failure.replica)].detail)) and step[1] != "init-code":
        failure.hint = (
            f"Mend that init container. Its log: oarlock logs {sighting.name} -i {failure.replica} -c {step[1]}"
        )
    return failure


def _job_failure(sighting: Sighting, course: Course, cause: Cause, lines: Sequence[str]) -> Failure:
    layout, note = sighting.layout, printable(course.note)
    if cause is Cause.SUPERVISOR_LOST:
        failure = job_failure(course.attempt, cause, "the job's driver kept failing", course.note.splitlines())
        failure.hint = _DRIVER_HINT
        return failure
    why = note or "its pods were starting"
    messages = {
        Cause.RUNNING_TIMEOUT: f"still running after its running timeout of {layout.running_timeout}".removesuffix(
            " of None"
        ),
        Cause.STARTING_TIMEOUT: f"not started after its starting timeout of {layout.starting_timeout}: {why}",
        Cause.REJECTED: f"its pods were rejected: {note}",
    }
    failure = job_failure(course.attempt, cause, shorten(messages.get(cause, note), 500), lines)
    failure.hint = (cause is Cause.STARTING_TIMEOUT and hint_for(note)) or failure.hint
    return failure
