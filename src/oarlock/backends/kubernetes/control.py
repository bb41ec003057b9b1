"""Stop, suspend, resume and delete a job. Each reaches the pods itself, in case no driver is there to."""

import copy
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    JOBS,
    PLUGIN_GROUPS,
    PODS,
    SECRETS,
    SERVICES,
    VOLCANO_GROUPS,
    Api,
    Changes,
    Kind,
    Object,
    in_parallel,
    kind_of,
    optional,
)
from oarlock.backends.kubernetes.common.ending import MOST_KEPT_PODS, LogKeeper, end_pod
from oarlock.backends.kubernetes.common.record import Run, annotations, labels
from oarlock.backends.kubernetes.common.roots import stopping
from oarlock.backends.kubernetes.common.runs import is_live, is_stranded, read_run
from oarlock.backends.kubernetes.course import Course, course_of
from oarlock.backends.kubernetes.inventory import Inventory, Sighting, attempt_of, pod_selector
from oarlock.core.errors import BackendError, JobStateError
from oarlock.formats.kubeflow import QUEUE_LABEL
from oarlock.formats.operated import is_suspended, suspension

_OWNED = (CONFIG_MAPS, SECRETS, SERVICES, DEPLOYMENTS, VOLCANO_GROUPS, PLUGIN_GROUPS)
_SET_BY_KUBERNETES = ("controller-uid", "job-name")
_SPARE_SECONDS = 45


def stop(inventory: Inventory, sighting: Sighting, grace: float | None) -> None:
    _halt(inventory, sighting, stopping(sighting.root, sighting.layout.ttl), grace)


def suspend(inventory: Inventory, sighting: Sighting) -> None:
    if QUEUE_LABEL in labels(sighting.root):
        raise JobStateError(f"Job {sighting.name} is in a queue, where Kueue decides when it runs. It can be stopped.")
    if is_suspended(sighting.root) and not any(map(is_live, sighting.pods)):
        return
    changes = suspension(sighting.root, True)
    if sighting.layout.via == "driver":
        changes |= record.annotate({record.INTERRUPTED: "true"})
    elif sighting.layout.via == "indexed":  # Losing its pods may fail this Job. It must stay, for `resume` to replace.
        changes["spec"]["ttlSecondsAfterFinished"] = None
    _halt(inventory, sighting, changes, None)


def resume(inventory: Inventory, sighting: Sighting, course: Course) -> None:
    api, root = inventory.api, sighting.root
    if sighting.layout.via == "indexed" and course.attempt:
        _succeed_root(api, sighting)
        return
    changes = suspension(root, False)
    if sighting.layout.via == "operator":  # Its new pods will have the old ones' names.
        changes |= record.annotate({record.PROGRESS: None})
    elif sighting.layout.via == "driver":
        from oarlock.backends.kubernetes.objects.assembly import driver_deadline

        changes["spec"]["activeDeadlineSeconds"] = driver_deadline(sighting.layout)
    api.patch(root, changes)


def delete(api: Api, sighting: Sighting) -> None:
    """The garbage collector would do most of this too, but in its own time."""
    layout, selector = sighting.layout, f"{record.ID}={sighting.layout.id}"
    api.delete(sighting.root)
    if sighting.is_ours:
        delete_all(api, [JOBS, *_OWNED], selector)
    else:  # While Arena's note of a job is there, Arena refuses its name.
        note = f"metadata.name={sighting.name}-{layout.kind}"
        in_parallel(api.delete, optional(lambda: api.list(CONFIG_MAPS, "createdBy=arena", fields=note)))

    def pods_are_gone() -> bool:
        left = _pods_left(api, sighting)
        in_parallel(api.delete, [pod for pod in left if "deletionTimestamp" not in pod["metadata"]])
        return all(map(is_stranded, left))

    until(pods_are_gone, layout.grace + _SPARE_SECONDS, f"{sighting.name} is deleted, but its pods have not ended.")


def delete_all(api: Api, kinds: list[Kind], selector: str) -> None:
    query = {"labelSelector": selector, "propagationPolicy": "Background"}
    in_parallel(lambda kind: optional(lambda: [api.call("DELETE", api.path(kind), query)]), kinds)


def _pods_left(api: Api, sighting: Sighting) -> list[Object]:
    if sighting.is_ours:
        return api.list(PODS, pod_selector(sighting))
    now = ((api.get(PODS, pod["metadata"]["name"]), pod["metadata"]["uid"]) for pod in sighting.pods)
    return [pod for pod, uid in now if pod and pod["metadata"]["uid"] == uid]


def end_leftovers(api: Api, sighting: Sighting, course: Course) -> None:
    pods = {pod["metadata"]["name"]: pod for pod in sighting.pods}
    live = [run for run in course.runs if run.live and run.pod in pods]
    in_parallel(lambda run: end_pod(api, pods[run.pod], run), live)


def _halt(inventory: Inventory, sighting: Sighting, changes: Object, grace: float | None) -> None:
    """Change the root, then see the pods out, keeping what is known of those that get deleted."""
    api, layout = inventory.api, sighting.layout
    patience = max(layout.grace, grace or 0) + _SPARE_SECONDS
    pods = {pod["metadata"]["name"]: pod for pod in sighting.pods}
    doomed = [run for run in course_of(sighting).latest if run.pod in pods]
    if layout.via == "driver":  # Its pods stay, unless they must be deleted to cut their grace period short.
        doomed = [run for run in doomed if run.live and grace is not None]
    logged = [run for run in doomed if run.started and sighting.is_ours][:MOST_KEPT_PODS]
    keepers = [LogKeeper(api, layout, pods[run.pod]) for run in logged]
    in_parallel(LogKeeper.read, keepers)
    followers = [threading.Thread(target=each.follow, args=(patience,), daemon=True) for each in keepers]
    watch = Changes(api, {PODS: pod_selector(sighting)}, lambda pod: pods.update({pod["metadata"]["name"]: pod}))
    for follower in followers:
        follower.start()
    api.patch(sighting.root, changes)

    def has_ended() -> bool:
        now = inventory.find(sighting.name)
        course = course_of(now)
        live = [pod for pod in now.pods if is_live(pod) and labels(pod).get(record.PART) != "reader"]
        if grace is not None:
            in_parallel(lambda pod: api.delete(pod, grace=max(math.ceil(grace), 1)), live)
        elif layout.via == "driver":
            end_leftovers(api, now, course)
        return not live

    try:
        until(has_ended, patience, f"The pods of {sighting.name} have not ended. Check their nodes, or its operator.")
        for follower in followers:
            follower.join(2)
        in_parallel(LogKeeper.save, keepers)
        _remember(api, sighting, [_as_ended(run, pods[run.pod], sighting) for run in doomed])
    finally:
        watch.close()


def _as_ended(run: Run, pod: Object, sighting: Sighting) -> Run:
    if run.state in ("SUCCEEDED", "FAILED"):
        return run
    last = read_run(pod, sighting.layout, run)
    return replace(run, state="STOPPED", code=last.code, ended=last.ended or time.time())


def _remember(api: Api, sighting: Sighting, runs: list[Run]) -> None:
    if runs and sighting.is_ours and (root := api.get(kind_of(sighting.root), sighting.root["metadata"]["name"])):
        progress = record.progress_of(root)
        progress.remember(runs)
        api.patch(root, record.annotate({record.PROGRESS: record.encode(progress)}))


def _succeed_root(api: Api, sighting: Sighting) -> None:
    """Put a new Job in the old one's place, since a Job that is resumed skips the indexes that had completed."""
    old, attempt = sighting.root, attempt_of(sighting.root) + 1
    spec = copy.deepcopy(old["spec"])
    del spec["selector"]
    spec["ttlSecondsAfterFinished"] = sighting.layout.ttl
    template = spec["template"]["metadata"]
    template["labels"] = {
        key: value for key, value in template["labels"].items() if key.rpartition("/")[2] not in _SET_BY_KUBERNETES
    }
    template["labels"][record.ATTEMPT] = str(attempt)
    metadata = {"name": f"{sighting.layout.id}-{attempt}", "labels": labels(old), "annotations": annotations(old)}
    new = api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    selector, owner = f"{record.ID}={sighting.layout.id}", {"ownerReferences": [record.owner_reference(new)]}
    for kind in _OWNED:
        for item in optional(partial(api.list, kind, selector)):
            api.patch(item, {"metadata": owner})
    api.delete(old)
    api.patch(new, suspension(new, False))


def until(has_happened: Callable[[], bool], patience: float, otherwise: str) -> None:
    began = time.monotonic()
    while not has_happened():
        if time.monotonic() - began > patience:
            raise BackendError(otherwise)
        time.sleep(min(0.1 + (time.monotonic() - began) / 10, 1))
