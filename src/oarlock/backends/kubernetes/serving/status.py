"""Work out a service's status from its objects."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from oarlock.backends.kubernetes.observe.pending import Warnings, refusal
from oarlock.backends.kubernetes.observe.resources import requests
from oarlock.backends.kubernetes.serving.inventory import ServiceObjects, serving_labels_of
from oarlock.backends.kubernetes.serving.record import GROUP_LABEL, MODEL_ANNOTATION, Record, record_of
from oarlock.backends.status import attempt_failure, left_failure
from oarlock.core import reasons
from oarlock.core.blame import blame
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import State
from oarlock.core.text import printable, shorten
from oarlock.job.serving_status import GRPC, METRICS, NOTEBOOK, RESTFUL, Endpoint, Instance, ServiceStatus
from oarlock.job.status import MODEL_NAME, MODEL_VERSION, Failure
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import (
    Object,
    annotations_of,
    condition,
    created_at,
    is_being_deleted,
    job_end,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.pods import pending_reason, read_run, run_before_restart
from oarlock.runtime.kubernetes.records import Layout, PodRun, RoleLayout
from oarlock.runtime.kubernetes.saved_logs import last_lines_of

WEIGHTS_ANNOTATION = "oarlock/weights"
_SIDECARS = ("istio-proxy", "linkerd-proxy", "queue-proxy", "seldon-container-engine")
_HOPELESS = (Code.IMAGE_PULL, Code.CRASH_LOOP)


def layout_of_pod(pod: Object) -> Layout:
    """Describe the pod as that of a job with one role, so that what reads a job's pods can read it."""
    containers = pod["spec"]["containers"]
    main = next((each for each in containers if each["name"] not in _SIDECARS), containers[0])
    is_wrapped = keys.SERVING in labels_of(pod) and main.get("command", [""])[-1].endswith("/run.sh")
    return Layout("", "", "", [RoleLayout(_role(pod), 1, 0, True, wrapped=is_wrapped)], main["name"])


def run_of(pod: Object) -> PodRun:
    return read_run(pod, layout_of_pod(pod), PodRun(_role(pod), int(labels_of(pod).get(keys.INDEX, 0)), 1))


def is_ready(pod: Object) -> bool:
    return bool(condition(pod, "Ready")) and not is_being_deleted(pod)


def status_of(objects: ServiceObjects, warnings: Warnings) -> ServiceStatus:
    record, labels = record_of(objects.root) if objects.root else None, serving_labels_of(objects.first)
    pods = sorted(objects.pods, key=lambda pod: (is_being_deleted(pod), name_of(pod)))
    staying = [pod for pod in pods if not is_being_deleted(pod)]
    current = [pod for pod in staying if _is_current(pod, record, objects)]
    desired, available, is_settled = _counts(objects, record, staying, current)
    service = next((each for each in objects.services if each["spec"].get("clusterIP") not in (None, "None")), None)
    endpoints = tuple(record.endpoints if record and record.endpoints else _endpoints(service))
    waiting = [pod for pod in current if not is_ready(pod)]
    reason = None if is_settled else next(_reasons(objects, waiting, warnings), None)
    failure = next(filter(None, map(_last_failure, (*waiting, *current))), None) if desired else None
    is_hopeless = reason and (reason.code in _HOPELESS or _is_refused(reason))
    has_never_run = failure and len(waiting) == len(current) and not _has_been_ready(objects)
    weights = _weights(objects.split) if objects.kind != NOTEBOOK else {}
    models = [record.model if record else None, *(annotations_of(pod).get(MODEL_ANNOTATION) for pod in staying)]
    return ServiceStatus(
        name=objects.name,
        version=objects.version,
        kind=objects.kind,
        uid=labels.get(keys.SERVING) or objects.first["metadata"]["uid"],
        backend="kubernetes",
        namespace=objects.namespace,
        created_at=created_at(objects.first),
        desired=desired,
        available=available,
        is_settled=is_settled,
        address=service["spec"]["clusterIP"] if service else None,
        endpoints=endpoints,
        url=_url(objects, name_of(service) if service else None, endpoints),
        weight=weights.get(objects.version, 0) if weights else None,
        split_url=_url(objects, objects.name, endpoints) if weights else None,
        models=tuple(dict.fromkeys(filter(None, models))),
        model_name=labels.get(MODEL_NAME),
        model_version=labels.get(MODEL_VERSION),
        labels=record.labels if record else {},
        annotations=record.annotations if record else {},
        instances=tuple(_instance(pod, pod in current) for pod in pods),
        reason=shorten(printable(reasons.describe(reason)), 1000) if reason else _why_stopped(objects, desired),
        hint=reasons.hint(reason) if reason else "",
        is_stuck=bool(desired and not is_settled and (is_hopeless or has_never_run)),
        failure=failure,
    )


def _role(pod: Object) -> str:
    return labels_of(pod).get(keys.ROLE, "server")


def _is_current(pod: Object, record: Record | None, objects: ServiceObjects) -> bool:
    if record and not objects.resource:
        return labels_of(pod).get(keys.ID) == record.revision
    newest = max(objects.pods, key=created_at)
    return labels_of(pod).get("pod-template-hash") == labels_of(newest).get("pod-template-hash")


class _Counts(NamedTuple):
    desired: int
    available: int
    is_settled: bool


def _counts(objects: ServiceObjects, record: Record | None, staying: list[Object], current: list[Object]) -> _Counts:
    ready, workloads = sum(map(is_ready, staying)), objects.workloads
    are_all_new_and_ready = ready == len(current) == len(staying)
    if objects.resource:
        return _operators_counts(objects.resource, workloads, ready)
    if record and record.is_grouped:
        running = [each for each in workloads if each["spec"]["replicas"]]
        unready = {labels_of(each)[GROUP_LABEL] for each in running if not each["status"].get("readyReplicas")}
        available = len({labels_of(each)[GROUP_LABEL] for each in running} - unready)
        return _Counts(
            record.replicas, available, available == record.replicas and are_all_new_and_ready and ready == len(running)
        )
    if not workloads:
        return _Counts(record.replicas if record else 0, 0, bool(record and not record.replicas))
    workload = workloads[0]
    if workload["kind"] == "Job":
        desired = 0 if job_end(workload) else workload["spec"]["parallelism"]
        return _Counts(desired, ready, ready == desired)
    desired, status = workload["spec"]["replicas"], workload["status"]
    is_updated = status.get("observedGeneration") == workload["metadata"]["generation"]
    return _Counts(
        desired, ready, is_updated and are_all_new_and_ready and status.get("updatedReplicas", 0) == ready == desired
    )


def _operators_counts(resource: Object, deployments: list[Object], ready_pods: int) -> _Counts:
    status, generation = resource.get("status") or {}, resource["metadata"]["generation"]
    is_up = bool(condition(resource, "Ready", "Available")) or status.get("state") == "Available"
    desired = sum(each["spec"]["replicas"] for each in deployments) or resource["spec"].get("replicas", 1)
    available = status.get("readyReplicas", ready_pods or int(is_up))
    return _Counts(desired, available, is_up and status.get("observedGeneration", generation) >= generation)


def _has_been_ready(objects: ServiceObjects) -> bool:
    """Return whether the latest update has once been ready. A single crash is then no sign that it cannot run."""
    progress = (condition(each, "Progressing") or {} for each in objects.workloads)
    return any(each.get("reason") == "NewReplicaSetAvailable" for each in progress)


def _reasons(objects: ServiceObjects, waiting: list[Object], warnings: Warnings) -> Iterator[Reason]:
    """Yield what the latest update waits for, the most telling first. Events are fetched only if nothing else says."""
    for failed in filter(None, (condition(each, "ReplicaFailure") for each in objects.workloads)):
        yield refusal(Code.POD_REFUSED, failed["message"])
    yield from (why.about(name_of(pod)) for pod in waiting if (why := pending_reason(pod)))
    for item in (*waiting, *(each for each in objects.workloads if each["kind"] == "Job" and not objects.pods)):
        for event in warnings().get(item["metadata"]["uid"], ())[-1:]:
            yield _reason_of_event(event, name_of(item))
    if (resource := objects.resource) and not resource.get("status"):
        yield Reason.of(Code.NO_OPERATOR_YET, kind=resource["kind"])
    elif resource:
        unready = condition(resource, "Ready", status="False") or {}
        said = unready.get("message") or unready.get("reason") or resource["status"].get("description")
        yield Reason.of(Code.OPERATOR_SAYS, message=said) if said else Reason(Code.STARTING)
    elif not objects.workloads:
        yield Reason(Code.NO_WORKLOAD)


def _reason_of_event(event: Object, name: str) -> Reason:
    if event["reason"] == "FailedCreate":
        return refusal(Code.POD_REFUSED, event["message"])
    code = Code.NOT_READY if event["reason"] == "Unhealthy" else Code.CANNOT_START
    return Reason.of(code, pod=name, message=event["message"].rstrip(": "))


def _is_refused(reason: Reason) -> bool:
    """Return whether it lacks a Secret or a claim, or breaks a policy. A quota, by contrast, may yet free up."""
    message = reason.facts.get("message", "")
    return any(words in message for words in ('" not found', "couldn't find key", "violates PodSecurity"))


def _why_stopped(objects: ServiceObjects, desired: int) -> str:
    has_ended = not desired and any(each["kind"] == "Job" and job_end(each) for each in objects.workloads)
    return "it was idle, or was shut down from within" if has_ended else ""


def _last_failure(pod: Object) -> Failure | None:
    if not (ended := run_before_restart(pod, layout_of_pod(pod), run_of(pod))):
        return None
    lines = last_lines_of(ended, {})
    if ended.state is State.SUCCEEDED:
        return None if pod["spec"]["restartPolicy"] != "Always" else left_failure(ended.name, lines)
    return attempt_failure(1, blame([replace(ended, restarts=0)], lambda _: lines))


def _instance(pod: Object, is_current: bool) -> Instance:
    statuses, run, asked = pod["status"].get("containerStatuses", ()), run_of(pod), requests(pod)
    states = (state for each in statuses for key, state in each["state"].items() if key != "running")
    word = next((state["reason"] for state in states if "reason" in state), pod["status"]["phase"])
    return Instance(
        name=name_of(pod),
        status="Terminating" if is_being_deleted(pod) else word,
        created_at=created_at(pod),
        is_ready=is_ready(pod),
        is_current=is_current,
        ready_containers=sum(each["ready"] for each in statuses),
        containers=len(pod["spec"]["containers"]),
        restarts=run.restarts,
        node=run.node,
        node_address=run.node_address,
        address=run.address,
        cpus=asked["cpu"] / 1000,
        gpus=asked["nvidia.com/gpu"] // 1000,
        devices={name: each // 1000 for name, each in asked.items() if "/" in name and name != "nvidia.com/gpu"},
    )


def _endpoints(service: Object | None) -> list[Endpoint]:
    def kind(name: str) -> str:
        return GRPC if "grpc" in name else METRICS if "metric" in name else RESTFUL

    ports = service["spec"].get("ports", ()) if service else ()
    found = [Endpoint(kind(each.get("name", "")), each["port"], each.get("nodePort", 0)) for each in ports]
    return sorted(found, key=lambda each: (RESTFUL, GRPC, METRICS).index(each.name))


def _url(objects: ServiceObjects, host: str | None, endpoints: tuple[Endpoint, ...]) -> str | None:
    status = (objects.resource or {}).get("status") or {}
    if url := (status.get("address") or {}).get("url") or status.get("url"):
        return str(url)
    return f"http://{host}.{objects.namespace}.svc:{endpoints[0].port}" if host and endpoints else None


def _weights(split: list[Object]) -> dict[str, int]:
    """Istio's routes are what holds, where there are any. Anyone may have edited either object."""
    for item in sorted(split, key=lambda each: each["kind"] != "VirtualService"):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            if item["kind"] == "Service":
                return {
                    version: int(each) for version, each in json.loads(annotations_of(item)[WEIGHTS_ANNOTATION]).items()
                }
            routes = item["spec"]["http"][0]["route"]
            return {
                each["destination"]["subset"].removeprefix("subset-"): each.get("weight", 100 * (len(routes) == 1))
                for each in routes
            }
    return {}
