"""Create, suspend and stop a job through its root, which is a batch Job or an operator's custom resource."""

import copy
import json
import time
from collections.abc import Callable

from oarlock.core.kubeflow import QUEUE_LABEL, SPARK_KIND
from oarlock.core.reasons import Code, Reason
from oarlock.core.records import decode, encode
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.objects import Object, annotate, annotations_of, condition, labels_of, owner_reference
from oarlock.runtime.kubernetes.operators import operator_of

DEADLINE_MARGIN = 10
"""A Job's deadline deletes its pods and their logs, so it passes this many seconds after the timeout that it backs."""

STOP_MARGIN = 45
"""Pods that are told to end are waited for this many seconds beyond their grace period."""


def is_suspended(root: Object) -> bool:
    return bool((root["spec"] if _suspends_in_spec(root) else root["spec"].get("runPolicy") or {}).get("suspend"))


def is_stopped(root: Object) -> bool:
    return keys.STOPPED in annotations_of(root)


def is_halted(root: Object) -> bool:
    """Return whether the job has been stopped or suspended, so that its pods end on purpose."""
    return is_stopped(root) or is_suspended(root)


def is_finished(root: Object) -> bool:
    if is_stopped(root):
        return True
    if root["kind"] != "Job":
        return bool(operator_of(root).end(root))
    return bool(condition(root, "Complete", "Failed")) and not is_suspended(root)


def held(root: Object) -> Object:
    """Return the root as it is first created: suspended, so that nothing starts before its other objects exist."""
    return _merged(copy.deepcopy(root), suspend_patch(root, True) | annotate({keys.SUBMITTING: "true"}))


def create_owned(create: Callable[[Object], Object], root: Object, owned: list[Object]) -> None:
    owner = {"ownerReferences": [owner_reference(root)]}
    in_parallel(lambda each: create(each | {"metadata": each["metadata"] | owner}), owned)


def release(api: Api, root: Object, *, suspended: bool) -> Object:
    """Undo `held`. A job in a queue stays suspended, since Kueue decides when it starts."""
    changes = {} if suspended else suspend_patch(root, False)
    return api.patch(root, changes | annotate({keys.SUBMITTING: None})) or root


def suspend_patch(root: Object, suspend: bool) -> Object:
    return {"spec": {"suspend": suspend} if _suspends_in_spec(root) else {"runPolicy": {"suspend": suspend}}}


def stop_patch(root: Object, ttl: int | None, reason: Reason | None = None) -> Object:
    """Return the patch that stops the job for good. With no reason, a user has asked for it."""
    when = annotations_of(root).get(keys.STOPPED, f"{time.time():.3f}")
    changes, is_queued = suspend_patch(root, True), QUEUE_LABEL in labels_of(root)
    if root["kind"] == "Job":  # A deadline finishes it, so that its TTL can follow and Kueue frees its quota.
        changes["spec"] = {"activeDeadlineSeconds": 1, "ttlSecondsAfterFinished": ttl}
        if not is_queued:
            changes["spec"] |= {"parallelism": 0, "suspend": False}
        elif is_suspended(root):  # Kueue will admit it, with no pods. Once admitted, its size may not change.
            changes["spec"] |= {"parallelism": 0}
    elif is_queued and "runPolicy" in changes["spec"]:  # Kueue would lift the suspension.
        changes["spec"]["runPolicy"]["activeDeadlineSeconds"] = 1
    return changes | annotate(
        {keys.STOPPED: when, keys.STOPPED_REASON: encode(reason) if reason else None, keys.SUBMITTING: None}
    )


def stop_reason(root: Object) -> Reason:
    if stored := annotations_of(root).get(keys.STOPPED_REASON):
        return decode(Reason, json.loads(stored))
    words = annotations_of(root).get(keys.STOPPED_FOR)
    return Reason.of(Code.STORED_TEXT, message=words) if words else Reason(Code.STOPPED)


def _suspends_in_spec(root: Object) -> bool:
    return root["kind"] in ("Job", "CronJob", SPARK_KIND)


def _merged(item: Object, changes: Object) -> Object:
    for key, value in changes.items():
        item[key] = _merged(item.get(key, {}), value) if isinstance(value, dict) else value
    return item
