"""Create, suspend and stop a job through its root, which is a batch Job or an operator's custom resource."""

import copy
import json
import time
from collections.abc import Callable

from oarlock.core.errors import JobStateError
from oarlock.core.kubeflow import QUEUE_LABEL, TRAINING_API_VERSION
from oarlock.core.reasons import Code, Reason
from oarlock.core.records import decode, encode
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.objects import (
    Object,
    annotate,
    annotations_of,
    created_at,
    is_batch_job,
    job_end,
    kind_of,
    labels_of,
    name_of,
    owner_reference,
)
from oarlock.runtime.kubernetes.operators import operator_of, plain_operator_of

DEADLINE_MARGIN = 10
"""A Job's deadline deletes its pods and their logs, so it passes this many seconds after the timeout that it backs."""

STOP_MARGIN = 45
"""Pods that are told to end are waited for this many seconds beyond their grace period."""


_SUBMIT_SECONDS = 60
_TRIES_TO_LEAVE = 30
_SLOW_UPLOAD = 50_000  # In bytes a second.


def queue_of(root: Object) -> str | None:
    """Return the queue whose Kueue owns the root's field `suspend`. Kueue itself adds a namespace's default queue."""
    return None if root["kind"] == "CronJob" else labels_of(root).get(QUEUE_LABEL)


def is_queued(root: Object) -> bool:
    """Return whether the root waits for Kueue to admit it."""
    return bool(queue_of(root)) and _has_suspend_set(root) and not is_suspended(root)


def is_suspended(root: Object) -> bool:
    """Return whether a user has suspended the job."""
    return keys.SUSPENDED in annotations_of(root) or (_has_suspend_set(root) and not queue_of(root))


def is_stopped(root: Object) -> bool:
    return keys.STOPPED in annotations_of(root)


def is_halted(root: Object) -> bool:
    """Return whether the job has been stopped or suspended, so that its pods end on purpose."""
    return is_stopped(root) or is_suspended(root)


def is_finished(root: Object) -> bool:
    if is_stopped(root) or abandoned_at(root):
        return True
    return _has_ended(root) and (not is_batch_job(root) or not is_suspended(root))


def _has_ended(root: Object) -> bool:
    return bool(job_end(root) if is_batch_job(root) else operator_of(root).end(root))


def abandoned_at(root: Object) -> float | None:
    """Return when the time for creating the job's objects ran out, if its submitter has not finished by then."""
    if (allowed := annotations_of(root).get(keys.SUBMITTING)) is None:
        return None
    deadline = created_at(root) + (int(allowed) if allowed.isdigit() else _SUBMIT_SECONDS)
    return deadline if time.time() > deadline or (is_batch_job(root) and job_end(root)) else None


def held(root: Object, owned: list[Object], patience: int | None = None) -> Object:
    """Return the root as it is first created, so that nothing starts before its other objects exist.

    A Job gets no pods and a deadline, so it ends by itself if it is never released. A workflow just has no runner yet.
    Not every operator can suspend a job, and plain pods wait by themselves for a Secret or ConfigMap that they mount.
    """
    size = sum(len(value) for each in owned for value in each.get("data", {}).values())
    seconds = (patience or _SUBMIT_SECONDS) + size // _SLOW_UPLOAD
    changes = {} if root["kind"] == "ConfigMap" or plain_operator_of(root) else suspend_patch(root, True)
    if is_batch_job(root):  # In a queue it keeps its size, or Kueue would have to admit it twice.
        changes = {"spec": {"activeDeadlineSeconds": seconds, **({} if queue_of(root) else {"parallelism": 0})}}
    return _merged(copy.deepcopy(root), changes | annotate({keys.SUBMITTING: str(seconds)}))


def create_owned(create: Callable[[Object], Object], root: Object, owned: list[Object]) -> None:
    owner = {"ownerReferences": [owner_reference(root)]}
    in_parallel(lambda each: create(each | {"metadata": each["metadata"] | owner}), owned)


def release(api: Api, created: Object, wanted: Object) -> Object:
    """Undo `held`, where `wanted` is the root as it was rendered. A root in a queue is left for Kueue to start."""
    changes = (
        {} if queue_of(created) or plain_operator_of(created) else suspend_patch(created, _has_suspend_set(wanted))
    )
    if is_batch_job(created):
        spec = wanted["spec"]
        changes = resize_patch(created, spec.get("parallelism", 1), spec.get("activeDeadlineSeconds"))
    return api.patch(created, changes | annotate({keys.SUBMITTING: None})) or created


def resize_patch(job: Object, parallelism: int, deadline: int | None) -> Object:
    """Return the patch that gives a Job that many pods. If that is another size, its queue must admit it again."""
    needs_admission = queue_of(job) and parallelism != job["spec"].get("parallelism", 1)
    spec = {"parallelism": parallelism, "activeDeadlineSeconds": deadline}
    return {"spec": spec | ({"suspend": True} if needs_admission else {})}


def resume_patch(job: Object, parallelism: int, deadline: int | None) -> Object:
    """Return the patch that resumes a batch Job. In a queue, it was suspended by having no pods."""
    patch = resize_patch(job, parallelism, deadline) | annotate({keys.SUSPENDED: None})
    return patch if queue_of(job) else _merged(patch, suspend_patch(job, False))


def why_not_stoppable(root: Object) -> str:
    """Return why only deleting the root can end its pods, if that is so."""
    if is_batch_job(root) or not (operator := plain_operator_of(root)):
        return ""
    in_a_queue = f"Kueue decides when a {root['kind']} in a queue runs" if queue_of(root) else ""
    return operator.why_not_suspendable(root) or in_a_queue


def require_stoppable(root: Object, verb: str) -> None:
    if why := why_not_stoppable(root):
        name = name_of(root)
        raise JobStateError(f"Job {name} cannot be {verb}: {why}. To end it, and lose its logs: oarlock delete {name}")


def suspend_patch(root: Object, suspend: bool) -> Object:
    if suspend:
        require_stoppable(root, "suspended")
    return {"spec": {"suspend": suspend} if _suspends_in_spec(root) else {"runPolicy": {"suspend": suspend}}}


def stop_patch(root: Object, ttl: int | None, reason: Reason | None = None) -> Object:
    """Return the patch that stops the job for good. With no reason, a user has asked for it."""
    require_stoppable(root, "stopped")
    when = annotations_of(root).get(keys.STOPPED, f"{time.time():.3f}")
    changes, queue = suspend_patch(root, True), queue_of(root)
    if is_batch_job(root):  # A deadline finishes it, so that its TTL can follow and Kueue frees its quota.
        changes["spec"] = {"activeDeadlineSeconds": 0 if queue else 1, "ttlSecondsAfterFinished": ttl}
        if not queue:  # In a queue, another size would have to be admitted.
            changes["spec"] |= {"parallelism": 0, "suspend": False}
    elif root["apiVersion"] == TRAINING_API_VERSION and (ttl or queue):
        # A suspended resource never finishes, so its TTL would not run and Kueue would start it again.
        changes["spec"]["runPolicy"] = {"suspend": False, "activeDeadlineSeconds": 0}
    elif queue and "runPolicy" in changes["spec"]:  # Kueue would lift the suspension.
        changes["spec"]["runPolicy"]["activeDeadlineSeconds"] = 1
    return changes | annotate(
        {keys.STOPPED: when, keys.STOPPED_REASON: encode(reason) if reason else None, keys.SUBMITTING: None}
    )


def leave_queue(api: Api, root: Object) -> None:
    """Have a root that was stopped in its queue finish, which is the only thing that ends its Workload.

    A deadline passes only while the root is not suspended, and Kueue suspends it again at once. Its controller needs to
    get in between just once. If it never does, the root finishes as soon as it is admitted.
    """
    if not queue_of(root) or (not is_batch_job(root) and root["apiVersion"] != TRAINING_API_VERSION):
        return
    for _ in range(_TRIES_TO_LEAVE):
        now = api.get(kind_of(root), name_of(root))
        if not now or not is_stopped(now) or _has_ended(now):
            return
        if _has_suspend_set(now):
            api.patch(now, suspend_patch(now, False))
        time.sleep(0.1)


def stop_reason(root: Object) -> Reason:
    if stored := annotations_of(root).get(keys.STOPPED_REASON):
        return decode(Reason, json.loads(stored))
    words = annotations_of(root).get(keys.STOPPED_FOR)
    return Reason.of(Code.STORED_TEXT, message=words) if words else Reason(Code.STOPPED)


def _has_suspend_set(root: Object) -> bool:
    return bool((root["spec"] if _suspends_in_spec(root) else root["spec"].get("runPolicy") or {}).get("suspend"))


def _suspends_in_spec(root: Object) -> bool:
    return root["kind"] == "CronJob" or is_batch_job(root) or operator_of(root).suspends_in_spec


def _merged(item: Object, changes: Object) -> Object:
    for key, value in changes.items():
        item[key] = _merged(item.get(key, {}), value) if isinstance(value, dict) else value
    return item
