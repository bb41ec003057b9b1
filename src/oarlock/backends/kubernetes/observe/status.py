"""Turn a job's observed state into its `JobStatus`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.backends import status as statuses
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.pending import Warnings, why_pending
from oarlock.backends.kubernetes.observe.state import ObservedState, latest_runs
from oarlock.core import hangs
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State
from oarlock.core.text import printable
from oarlock.job.evaluation import Evaluation
from oarlock.job.status import Failure, JobStatus, ReplicaStatus
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.objects import (
    ARENA_CRONS,
    Object,
    annotations_of,
    created_at,
    kind_of,
    labels_of,
    name_of,
    owners_of,
)
from oarlock.runtime.kubernetes.pods import is_unreachable, stacks_left_by
from oarlock.runtime.kubernetes.records import PodRun
from oarlock.runtime.kubernetes.saved_logs import last_lines_of

ReadTail = Callable[[PodRun], Sequence[str]]

_NOT_THE_USERS = ("oarlock/", "app.kubernetes.io/managed-by", "kubectl.kubernetes.io/")


class Snapshot(NamedTuple):
    """One job at one moment."""

    objects: JobObjects
    observed: ObservedState
    status: JobStatus


def short_tail(run: PodRun) -> list[str]:
    """Return the lines of its log that the pod's status holds, which costs no request."""
    return last_lines_of(run, {})


def status_of(
    objects: JobObjects, observed: ObservedState, warnings: Warnings, tail: ReadTail = short_tail
) -> JobStatus:
    root, layout, namespace = objects.root, objects.layout, objects.root["metadata"]["namespace"]
    status = JobStatus(
        name=objects.name,
        uid=layout.id or root["metadata"]["uid"],
        kind=layout.kind,
        backend="kubernetes",
        namespace=namespace,
        state=State.PENDING,
        created_at=layout.created or created_at(root),
        started_at=observed.started_at,
        attempt=observed.attempt,
        replicas=_replicas(objects, observed.latest),
        failures=tuple(_failure(objects, observed, attempt, tail) for attempt in observed.failed_attempts),
        failed_attempts=max(observed.failure_count, len(observed.failed_attempts)),
        output_dir=f"claim {layout.storage}: {keys.storage_folder(layout.id)}/output" if layout.storage else None,
        priority=layout.priority,
        cron=labels_of(root).get(keys.CRON) or _arena_cron(root),
        workflow=labels_of(root).get(keys.WORKFLOW),
        evaluation=Evaluation(**layout.evaluation) if layout.evaluation else None,
        services={name: f"oarlock {name} {objects.name} --on kubernetes -n {namespace}" for name in layout.services},
        labels={key: value for key, value in labels_of(root).items() if not key.startswith(_NOT_THE_USERS)},
        annotations={key: value for key, value in annotations_of(root).items() if not key.startswith(_NOT_THE_USERS)},
    )
    is_ending = observed.has_live_pods and not observed.pods_may_outlive_job and not observed.is_abandoned
    if observed.verdict and observed.is_over and not is_ending:
        status.ended_at = observed.ended_at
        _show_as_stopped(status, unless_live=observed.latest)
        statuses.set_state(status, observed.verdict, _final_reason(objects, observed, status, tail))
    elif keys.SUBMITTING in annotations_of(root):
        statuses.set_state(status, State.PENDING, Reason(Code.SUBMITTING))
    elif observed.is_suspended and not observed.verdict and not observed.has_live_pods:
        if observed.attempt:
            _show_as_stopped(status)
        reason = Reason(Code.SUSPENDED if observed.attempt else Code.CREATED_SUSPENDED)
        statuses.set_state(status, State.SUSPENDED, reason)
    else:
        statuses.set_state(status, *_under_way(objects, observed, status, warnings))
    return status


def _arena_cron(root: Object) -> str | None:
    return next((owner["name"] for owner in owners_of(root) if kind_of(owner) == ARENA_CRONS), None)


def _under_way(
    objects: JobObjects, observed: ObservedState, status: JobStatus, warnings: Warnings
) -> tuple[State, Reason]:
    if observed.verdict or observed.is_suspended:
        any_live = any(run.live for run in observed.latest)
        reason = statuses.ending_reason(observed.verdict, status.replicas, any_live=any_live)
        return State.RUNNING if status.started_at else State.PENDING, reason
    if observed.queue and not any(run.state is State.RUNNING for run in observed.latest):
        earlier = status.failures[-1].message if status.failures else None
        return State.QUEUING, Reason.of(Code.QUEUED, queue=observed.queue, failure=earlier)
    if observed.is_retrying and status.failures:
        return State.PENDING, Reason.of(Code.RETRYING, failure=status.failures[-1].message)
    if unreachable := _unreachable_node(objects, observed):
        return State.RUNNING, unreachable
    running = {run.role for run in observed.latest if run.state is State.RUNNING}
    if awaited := sorted(running.intersection(objects.layout.awaited_roles)):
        return State.RUNNING, Reason.of(Code.WAITING_FOR_STEPS, steps=awaited)
    due = [run for run in observed.latest if run.pod or not (observed.starts_in_turns and running)]
    if observed.is_resuming or any(run.state is State.PENDING and run.exit_code is None for run in due):
        return State.PENDING, why_pending(objects, observed, warnings)
    return State.RUNNING, statuses.running_reason(status.replicas, may_lose_replicas=objects.layout.elastic)


def _unreachable_node(objects: JobObjects, observed: ObservedState) -> Reason | None:
    """Name a node that does not answer, unless the job has already gone on without its pod."""
    owners = {run.pod: run.name for run in observed.latest if run.live or not objects.layout.elastic}
    owners |= {name_of(pod): "its driver" for pod in observed.driver_pods}
    for pod in objects.pods:
        if name_of(pod) in owners and is_unreachable(pod):
            return Reason.of(Code.NODE_UNREACHABLE, replica=owners[name_of(pod)], node=pod["spec"]["nodeName"])
    return None


def _final_reason(objects: JobObjects, observed: ObservedState, status: JobStatus, tail: ReadTail) -> Reason:
    if observed.verdict is State.STOPPED:
        return roots.stop_reason(objects.root)
    if observed.verdict is State.FAILED:
        return statuses.failure_reason(status.failures[-1]) if status.failures else Reason(Code.FAILED)
    if not observed.latest[0].pod:  # The pods have been removed, so nothing is known about the peers.
        return Reason(Code.SUCCEEDED)
    runs = {run.name: run for run in observed.latest}
    return statuses.success_reason(status.replicas, lambda name: tail(runs[name]))


def _show_as_stopped(status: JobStatus, unless_live: Sequence[PodRun] = ()) -> None:
    """Mark the replicas that have not finished as stopped, except those that still have a live run."""
    live = {run.name for run in unless_live if run.live}
    for replica in status.replicas:
        if not replica.state.finished and replica.name not in live:
            replica.state, replica.ended_at = (
                State.STOPPED,
                replica.started_at and (replica.ended_at or status.ended_at),
            )


def _replicas(objects: JobObjects, runs: Sequence[PodRun]) -> tuple[ReplicaStatus, ...]:
    gpus = {role.name: role.gpus for role in objects.layout.roles}
    return tuple(
        ReplicaStatus(
            name=run.name,
            role=run.role,
            index=run.index,
            state=run.state,
            serves=run.serves,
            started_at=run.started_at,
            ended_at=run.ended_at,
            exit_code=run.exit_code,
            signal=run.signal,
            cause=run.cause,
            disruption=run.disruption,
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


def _failure(objects: JobObjects, observed: ObservedState, attempt: int, tail: ReadTail) -> Failure:
    is_latest = attempt == observed.attempt
    runs = observed.latest if is_latest else latest_runs(observed.runs, objects.layout, attempt)
    if is_latest and observed.failure and attempt not in observed.blames:
        cause, reason, lines, hint = observed.failure
        lines = next(filter(None, map(tail, runs[:4])), ()) if lines is None else lines
        return statuses.job_failure(attempt, cause, reason, lines, hint)
    if not any(run.state is State.FAILED and run.ended_at for run in runs) and attempt not in observed.blames:
        return statuses.job_failure(attempt, Cause.ERROR, Reason.of(Code.FAILED_POD_DELETED, replica="a replica"))
    by_name = {run.name: run for run in runs}

    def reports() -> hangs.Reports:
        return stacks_left_by(runs, objects.pods_by_name(), objects.layout)

    found = observed.blames.get(attempt) or hangs.explain_failure(
        _replicas(objects, runs), lambda name: tail(by_name[name]), reports
    )
    failure = statuses.attempt_failure(attempt, found)
    container = by_name[failure.replica].failed_init_container if failure.replica else None
    if container not in (None, "init-code"):
        failure.hint = (
            f"Fix that init container. Its log: oarlock logs {objects.name} -i {failure.replica} -c {container}"
        )
    return failure
