"""Work out a local service's status from its files and its replicas' jobs."""

from collections.abc import Iterator

from oarlock.backends.local.machine import LOOPBACK
from oarlock.backends.local.serving.folder import (
    RESTARTS,
    REVISION,
    Record,
    RunnerState,
    ServiceFolder,
    desired_replicas,
)
from oarlock.core.states import State
from oarlock.job.model import Resources, Role
from oarlock.job.serving import Service
from oarlock.job.serving_status import Instance, ServiceStatus
from oarlock.job.status import MODEL_NAME, MODEL_VERSION, JobStatus, ReplicaStatus

_WORDS = {State.RUNNING: "Running", State.SUCCEEDED: "Completed", State.FAILED: "Error", State.STOPPED: "Completed"}


def url_of(record: Record) -> str:
    return f"http://{LOOPBACK}:{record.endpoints[0].port}"


def instance_name(job: JobStatus, replica: ReplicaStatus) -> str:
    return job.name if len(job.replicas) == 1 else f"{job.name}.{replica.name}"


def status_of(
    folder: ServiceFolder, record: Record, jobs: list[JobStatus], split: Record | None
) -> ServiceStatus | None:
    """Return None if the service has just been deleted or updated."""
    state, settings = folder.state(), folder.settings(record.revision)
    if not settings:
        return None
    live = [job for job in jobs if not job.state.finished or job.name in state.retiring]
    ready = [job for job in live if job.name in state.ready]
    new = [job for job in live if int(job.annotations[REVISION]) == record.revision]
    desired, failure = (
        desired_replicas(record, state),
        state.failure if state.failed_revision == record.revision else None,
    )
    revisions = dict.fromkeys([record.revision, *(int(job.annotations[REVISION]) for job in live)])
    is_settled = state.generation == record.generation and len(new) == len(live) == len(ready) == desired
    shown = live if is_settled and desired else jobs  # The last one that has ended tells what went wrong.
    waiting = next((job for job in new if job not in ready and job.name not in state.retiring), None)
    return ServiceStatus(
        name=record.name,
        version=record.version,
        kind=record.kind,
        uid=record.uid,
        backend="local",
        created_at=record.created_at,
        desired=desired,
        available=len(ready),
        is_settled=is_settled,
        address=LOOPBACK,
        endpoints=tuple(record.endpoints),
        url=url_of(record),
        weight=split.weights.get(record.version, 0) if split else None,
        split_url=url_of(split) if split else None,
        models=tuple(
            dict.fromkeys(each.service.model for each in map(folder.settings, revisions) if each and each.service.model)
        ),
        model_name=settings.labels.get(MODEL_NAME),
        model_version=settings.labels.get(MODEL_VERSION),
        labels=settings.service.job.labels,
        annotations=settings.service.job.annotations,
        instances=tuple(each for job in shown for each in _instances(job, record, state, settings.service)),
        reason=_reason(record, state, waiting),
        hint=waiting.hint if waiting else "",
        is_stuck=bool(desired and not is_settled and (state.obstacle or (failure and state.is_looping))),
        failure=failure,
    )


def _reason(record: Record, state: RunnerState, waiting: JobStatus | None) -> str:
    if state.finished_generation == record.generation:
        return "it was idle, or was shut down from within"
    if state.obstacle:
        return f"its runner cannot go on: {state.obstacle}"
    if not waiting:
        return ""
    return (
        "a replica runs, but does not pass its readiness check yet"
        if waiting.state is State.RUNNING
        else waiting.reason
    )


def _instances(job: JobStatus, record: Record, state: RunnerState, service: Service) -> Iterator[Instance]:
    is_ready = job.name in state.ready and not job.state.finished
    for replica in job.replicas:
        own = (service.leader if replica.role == "leader" else service.worker) or Role()
        resources: Resources = own.resources if own.resources.max_cpus else service.job.resources
        yield Instance(
            name=instance_name(job, replica),
            status="Terminating" if job.name in state.retiring else _WORDS.get(replica.state, "Pending"),
            created_at=job.created_at,
            is_ready=is_ready,
            is_current=int(job.annotations[REVISION]) == record.revision,
            ready_containers=int(is_ready),
            restarts=int(job.annotations[RESTARTS]),
            node=replica.node,
            node_address=replica.address,
            address=replica.address,
            pid=replica.pid,
            cpus=resources.max_cpus or 0,
            gpus=replica.requested_gpus,
        )
