"""Find out what a job that has not started is waiting for."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain

from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.resources import UNFINISHED_PODS, requests, thousandths
from oarlock.backends.kubernetes.observe.state import ObservedState
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import State
from oarlock.core.text import format_bytes, join_words
from oarlock.job.status import JobStatus
from oarlock.runtime.kubernetes import kueue
from oarlock.runtime.kubernetes.api import Api, optional
from oarlock.runtime.kubernetes.objects import NODES, PODS, Kind, Object, condition, created_at, name_of, timestamp
from oarlock.runtime.kubernetes.operators import operator_of, plain_operator_of
from oarlock.runtime.kubernetes.pods import is_held, pending_reason

Warnings = Callable[[], Mapping[str, list[Object]]]
"""Fetches the warning events of the namespace, by the uid of their object."""

_SCHEDULER_SECONDS, _NODE_SECONDS = 5, 15


def why_pending(objects: JobObjects, observed: ObservedState, warnings: Warnings) -> Reason:
    return next(_reasons(objects, observed, warnings), Reason(Code.STARTING))


def _reasons(objects: JobObjects, observed: ObservedState, warnings: Warnings) -> Iterator[Reason]:
    """Yield every known reason, the most telling first. Events are fetched only if the objects say nothing."""
    obstacle = observed.obstacle
    if obstacle and obstacle.code is Code.POD_REFUSED:
        yield refusal(Code.POD_REFUSED, obstacle.facts.get("message", ""))
    drivers = [pod for pod in observed.driver_pods if pod["status"]["phase"] == "Pending"]
    for reason in filter(None, map(pending_reason, drivers)):
        yield Reason(Code.HELPER_IMAGE_PULL if reason.code is Code.IMAGE_PULL else reason.code, reason.facts).about(
            "its driver"
        )
    by_name = objects.pods_by_name()
    pods = [(run.name, by_name[run.pod]) for run in observed.latest if run.state is State.PENDING and run.live]
    yield from (why.about(name) for name, pod in pods if (why := pending_reason(pod)))
    for name, pod in [*(("its driver", pod) for pod in drivers), *pods]:
        for event in warnings().get(pod["metadata"]["uid"], ())[-1:]:
            message = re.sub(r"^(MountVolume.SetUp failed for volume .*? :|Error:) ", "", event["message"])
            yield Reason.of(Code.CANNOT_START, pod=name, message=message)
        if "nodeName" not in pod["spec"] and not is_held(pod) and time.time() - created_at(pod) > _SCHEDULER_SECONDS:
            yield Reason.of(Code.NO_SCHEDULER, pod=name, scheduler=pod["spec"]["schedulerName"])
        if _is_ignored_by_its_node(pod):
            yield Reason.of(Code.CANNOT_START, pod=name, message=f"its node {pod['spec']['nodeName']} has not taken it")
    if not observed.driver_pods and not all(run.pod for run in observed.latest):
        events = _warnings_of_makers(objects, warnings)
        code = Code.DRIVER_REFUSED if observed.needs_a_driver else Code.POD_REFUSED
        yield from [refusal(code, event["message"]) for event in events if event["reason"].startswith("Failed")][-1:]
        waits = [event for event in events if event["reason"] in operator_of(objects.root).waiting_events]
        yield from (Reason.of(Code.OPERATOR_SAYS, message=event["message"]) for event in waits[-1:])
    if obstacle:
        yield obstacle


def _warnings_of_makers(objects: JobObjects, warnings: Warnings) -> list[Object]:
    """Return the warnings about the objects through which an operator creates the job's pods, then the root's."""
    root, operator, by_object = objects.root, plain_operator_of(objects.root), warnings()
    of_parts = [
        event
        for event in (chain(*by_object.values()) if operator else ())
        if (about := event["involvedObject"]).get("namespace") == root["metadata"]["namespace"]
        and operator_of(root).creates_pods_through(root, about.get("kind"), about.get("name", ""))
        and created_at(event) >= created_at(root)
    ]
    return [*of_parts, *by_object.get(root["metadata"]["uid"], ())]


def _is_ignored_by_its_node(pod: Object) -> bool:
    """Kubernetes goes on giving pods to a node that has died, until it has noticed."""
    scheduled_at = timestamp((condition(pod, "PodScheduled") or {}).get("lastTransitionTime"))
    return bool(scheduled_at and "startTime" not in pod["status"] and time.time() - scheduled_at > _NODE_SECONDS)


def refusal(code: Code, message: str) -> Reason:
    without_pod = re.sub(r'^.*?pods? "[^"]*" is (forbidden|invalid): ', "", message, flags=re.IGNORECASE)
    return Reason.of(code, message=without_pod)


def room_on_nodes(api: Api, objects: JobObjects) -> Iterator[str]:
    """Compare what an unschedulable pod asks for with the most that a node has free, if the user may see nodes."""
    messages = (
        (pod, (condition(pod, "PodScheduled", status="False") or {}).get("message", "")) for pod in objects.pods
    )
    pod, message = next((each for each in messages if "Insufficient" in each[1]), (None, ""))
    if not pod or not (nodes := optional(lambda: api.list(NODES))):
        return
    others = optional(lambda: api.list(PODS, fields=UNFINISHED_PODS, everywhere=True))
    free = {name_of(node): thousandths(node["status"].get("allocatable", {})) for node in nodes}
    for other in others:
        free.get(other["spec"].get("nodeName"), Counter()).subtract(requests(other))
    for resource, asked in requests(pod).items():
        if f"Insufficient {resource}" in message:
            node = max(free, key=lambda name: free[name][resource])
            asks, has = (
                format_bytes(each / 1000) if resource == "memory" else f"{each / 1000:g}"
                for each in (asked, max(free[node][resource], 0))
            )
            known = "free" if others else "in all"
            yield f"It asks for {asks} {resource}. The most that a node has {known} is {has}, on {node}."


def place_in_queue(api: Api, objects: JobObjects) -> Iterator[str]:
    """Yield what Kueue says about the job, if the user may read its Workloads."""
    versions = optional(lambda: [api.call("GET", f"/apis/{kueue.API_GROUP}")["preferredVersion"]["groupVersion"]])
    if not versions:
        yield "Kueue is not installed, so nothing will let it start."
        return
    kind, selector = Kind(versions[0], "workloads"), f"{kueue.API_GROUP}/job-uid={objects.root['metadata']['uid']}"
    groups = {group[0] for pod in objects.pods if kueue.awaits_admission(pod) and (group := kueue.group_of(pod))}
    workloads = optional(lambda: [api.get(kind, name) or {} for name in groups] or list(api.list(kind, selector)))
    for workload in workloads:
        if eviction := condition(workload, "Evicted"):
            yield f"It had started, and Kueue evicted it: {eviction['message']}"
        pending = condition(workload, "QuotaReserved", status="False")
        if pending and pending["message"] != (eviction or {}).get("message"):
            yield f"Kueue says: {pending['message']}"


def avoided_nodes(observed: ObservedState, status: JobStatus) -> Iterator[str]:
    if observed.avoided_nodes and status.reason_code == Code.UNSCHEDULABLE:
        yield (
            f"It avoids {join_words(observed.avoided_nodes, most=6)}, after a hardware error there. "
            f"To forget that: oarlock suspend {status.name}, then resume it."
        )
