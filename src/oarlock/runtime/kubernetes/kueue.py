"""Kueue's marks on the pods that it manages, and the labels that queue several pods as one group."""

from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.runtime.kubernetes.api import Api, StrategicPatch
from oarlock.runtime.kubernetes.objects import Object, annotations_of, labels_of

API_GROUP = "kueue.x-k8s.io"
EVICTION_CONDITION = "TerminationTarget"
SET_ON_ADMISSION = {
    *(f"{API_GROUP}/{key}" for key in ("workload", "podset", "cluster-queue-name", "local-queue-name")),
    *(
        f"{group}/{key}"
        for group in ("autoscaling.x-k8s.io", "cluster-autoscaler.kubernetes.io")
        for key in ("consume-provisioning-request", "provisioning-class-name")
    ),
}
"""Kueue writes these into a Job's pod template, and refuses a new Job that has another's."""

_GROUP_NAME, _GROUP_SIZE = f"{API_GROUP}/pod-group-name", f"{API_GROUP}/pod-group-total-count"
_MANAGED = f"{API_GROUP}/managed"  # This is both a label and a finalizer.
_GATE = f"{API_GROUP}/admission"


def join_group(pod: Object, queue: str, name: str, size: int) -> None:
    """Make a new pod one of a group, which Kueue admits as a whole once all of its pods exist."""
    pod["metadata"]["labels"] |= {QUEUE_LABEL: queue, _GROUP_NAME: name}
    # Unless it is told that the group is not retried, Kueue keeps its quota after a failure.
    pod["metadata"].setdefault("annotations", {}).update(
        {_GROUP_SIZE: str(size), f"{API_GROUP}/retriable-in-group": "false"}
    )


def group_of(pod: Object) -> tuple[str, int] | None:
    """Return the name and size of the pod's group. Its Workload has that name too."""
    name = labels_of(pod).get(_GROUP_NAME)
    return (name, int(annotations_of(pod)[_GROUP_SIZE])) if name else None


def is_managed(pod: Object) -> bool:
    """Return whether Kueue took the pod on when it was created. It does not if its pod integration is off."""
    return _MANAGED in labels_of(pod)


def is_tracked(pod: Object) -> bool:
    """Return whether Kueue still looks after the pod. It lets go of all pods of a group that has finished."""
    return _MANAGED in pod["metadata"].get("finalizers", ())


def awaits_admission(pod: Object) -> bool:
    return {"name": _GATE} in pod["spec"].get("schedulingGates", ())


def let_go(api: Api, pod: Object) -> None:
    """Remove Kueue's finalizer from a deleted pod that will never be seen to end, and would keep its group's quota."""
    if is_tracked(pod):
        api.patch(pod, StrategicPatch(metadata={"$deleteFromPrimitiveList/finalizers": [_MANAGED]}))
