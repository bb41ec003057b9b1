"""Create a job's objects under their root, and stop a job through its root."""

import copy
import time
from collections.abc import Callable

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Api, Object, in_parallel
from oarlock.formats.kubeflow import QUEUE_LABEL
from oarlock.formats.operated import is_suspended, suspension


def held(root: Object) -> Object:
    """A root is created like this, so that nothing starts early, and what an interruption leaves can be deleted."""
    return _merged(copy.deepcopy(root), suspension(root, True) | record.annotate({record.UNFINISHED: "true"}))


def create_owned(create: Callable[[Object], Object], root: Object, owned: list[Object]) -> None:
    owner = {"ownerReferences": [record.owner_reference(root)]}
    in_parallel(lambda each: create(each | {"metadata": each["metadata"] | owner}), owned)


def release(api: Api, root: Object, *, suspended: bool) -> Object:
    """A job in a queue stays suspended, for Kueue to decide when it starts."""
    changes = {} if suspended else suspension(root, False)
    return api.patch(root, changes | record.annotate({record.UNFINISHED: None})) or root


def stopping(root: Object, ttl: int | None, reason: str | None = None) -> Object:
    """The changes that stop it."""
    when = record.annotations(root).get(record.STOPPED, f"{time.time():.3f}")
    changes, is_queued = suspension(root, True), QUEUE_LABEL in record.labels(root)
    if root["kind"] == "Job":  # A deadline finishes it, so that its TTL can follow and Kueue frees its quota.
        changes["spec"] = {"activeDeadlineSeconds": 1, "ttlSecondsAfterFinished": ttl}
        if not is_queued:
            changes["spec"] |= {"parallelism": 0, "suspend": False}
        elif is_suspended(root):  # Kueue will admit it, with no pods. Once admitted, its size may not change.
            changes["spec"] |= {"parallelism": 0}
    elif is_queued and "runPolicy" in changes["spec"]:  # Kueue would lift the suspension.
        changes["spec"]["runPolicy"]["activeDeadlineSeconds"] = 1
    return changes | record.annotate({record.STOPPED: when, record.STOPPED_FOR: reason, record.UNFINISHED: None})


def _merged(item: Object, changes: Object) -> Object:
    for key, value in changes.items():
        item[key] = _merged(item.get(key, {}), value) if isinstance(value, dict) else value
    return item
