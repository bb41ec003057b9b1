"""Say what a job that has not started is waiting for."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import NODES, PODS, Api, Kind, Object, optional
from oarlock.backends.kubernetes.common.record import labels
from oarlock.backends.kubernetes.common.runs import condition, is_live, moment, pod_waits_for
from oarlock.backends.kubernetes.course import Course
from oarlock.backends.kubernetes.inventory import Sighting
from oarlock.core.text import format_bytes
from oarlock.formats.operated import operator_of

Warnings = Callable[[], Mapping[str, list[Object]]]

NO_OPERATOR = "no operator has picked it up"
_HINTS = (
    (NO_OPERATOR, "Check that the operator runs and watches this namespace, or leave out --via operator."),
    (r"still being submitted", "If no submit is running, it was interrupted. Delete the job and submit it again."),
    (r"its driver cannot get the image", "Set OARLOCK_HELPER_IMAGE to an image with Python that the cluster can pull."),
    (
        r"its driver never started",
        "Check that the cluster can pull OARLOCK_HELPER_IMAGE, and has room for one more pod.",
    ),
    (r"keeps failing", "Mend it. 'oarlock logs NAME -c CONTAINER' has its log."),
    (r"cannot get the image", "Check the image's name and tag, --image-pull-secret, and --image-pull-policy."),
    (r"(?i)persistentvolumeclaim", "Create the claim in this namespace, or check its name and that it is bound."),
    (r"secret \S+ not found|couldn't find key", "Create the Secret in this namespace, or check its name and key."),
    (r"exceeded quota", "Ask for less, wait for other jobs to end, or have the namespace's quota raised."),
    (r"failed quota|must specify", "The namespace's quota wants --cpu and --memory for every role."),
    (r"violates PodSecurity", "Add --run-as-user UID, and drop host folders and host namespaces."),
    (r"cannot be created", "Change what the message names, and submit the job again with --replace."),
    (r"Insufficient|Too many pods", "Ask for less for each replica (500m is half a CPU), or wait for room."),
    (r"cannot be scheduled", "Check --selector, --toleration and the affinity against the nodes' labels and taints."),
    (r"scheduler", "Check that a scheduler of that name runs in the cluster."),
    (r"in the queue", "Check that Kueue runs, and the queue's name and quota. Then wait, or ask for less."),
)


def hint_for(reason: str) -> str:
    return next((hint for pattern, hint in _HINTS if re.search(pattern, reason)), "")


def waiting_reason(sighting: Sighting, course: Course, warnings: Warnings) -> str:
    return next(_reasons(sighting, course, warnings), "starting")


def _reasons(sighting: Sighting, course: Course, warnings: Warnings) -> Iterator[str]:
    root = sighting.root
    if course.note:
        yield f"its pods cannot be created: {_without_pod(course.note)}"
    names = {run.pod: run.name for run in course.latest if run.state == "PENDING" and run.live}
    pods = [
        (names.get(pod["metadata"]["name"], "its driver"), pod)
        for pod in sighting.pods
        if pod["metadata"]["name"] in names
        or (labels(pod).get(record.PART) == "driver" and pod["status"]["phase"] == "Pending")
    ]
    yield from (f"{name} {why}" for name, pod in pods if (why := pod_waits_for(pod)))
    for name, pod in pods:
        for event in warnings().get(pod["metadata"]["uid"], ())[-1:]:
            message = re.sub(r"^(MountVolume.SetUp failed for volume .*? :|Error:) ", "", event["message"])
            yield f"{name} cannot start: {message}"
        if "nodeName" not in pod["spec"] and _age(pod) > 5:
            yield f"{name} has not been looked at by the scheduler {pod['spec']['schedulerName']}"
    has_driver = any(is_live(pod) for pod in sighting.pods if labels(pod).get(record.PART) == "driver")
    if not has_driver and not all(run.pod for run in course.latest):
        refusals = [each for each in warnings().get(root["metadata"]["uid"], ()) if each["reason"].startswith("Failed")]
        yield from (f"its pods cannot be created: {_without_pod(each['message'])}" for each in refusals[-1:])
    if sighting.layout.via == "operator" and not operator_of(root).is_answered(root) and not sighting.pods:
        yield NO_OPERATOR


def _age(item: Object) -> float:
    return time.time() - (moment(item["metadata"]["creationTimestamp"]) or 0)


def _without_pod(message: str) -> str:
    return re.sub(r'^.*?pods? "[^"]*" is (forbidden|invalid): ', "", message, flags=re.IGNORECASE)


def room_on_nodes(api: Api, sighting: Sighting) -> Iterator[str]:
    """What an unscheduled pod asks for, against the most that a node has free. Nothing without the right to know."""
    pod = next((pod for pod in sighting.pods if "Insufficient" in pod_waits_for(pod)), None)
    nodes = optional(lambda: api.list(NODES)) if pod else []
    if not pod or not nodes:
        return
    from oarlock.backends.kubernetes.capacity import UNFINISHED, requests, thousandths

    others = optional(lambda: api.list(PODS, fields=UNFINISHED, everywhere=True))
    free = {node["metadata"]["name"]: thousandths(node["status"].get("allocatable", {})) for node in nodes}
    for other in others:
        free.get(other["spec"].get("nodeName"), Counter()).subtract(requests(other))
    for resource, asked in requests(pod).items():
        if f"Insufficient {resource}" in pod_waits_for(pod):
            node = max(free, key=lambda name: free[name][resource])
            asks, has = (
                format_bytes(each / 1000) if resource == "memory" else f"{each / 1000:g}"
                for each in (asked, max(free[node][resource], 0))
            )
            known = "free" if others else "in all"
            yield f"It asks for {asks} {resource}. The most that a node has {known} is {has}, on {node}."


def place_in_queue(api: Api, sighting: Sighting) -> Iterator[str]:
    """What Kueue says, where its Workloads can be read."""
    selector = f"kueue.x-k8s.io/job-uid={sighting.root['metadata']['uid']}"
    versions = optional(lambda: [api.call("GET", "/apis/kueue.x-k8s.io")["preferredVersion"]["groupVersion"]])
    if not versions:
        yield "Kueue is not installed, so nothing will let it start."
        return
    for workload in optional(lambda: api.list(Kind(versions[0], "workloads"), selector)):
        if pending := condition(workload, "QuotaReserved", status="False"):
            yield f"Kueue says: {pending['message']}"
