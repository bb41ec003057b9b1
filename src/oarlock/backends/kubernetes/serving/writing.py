"""Check, create, replace and delete the objects of a service."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from oarlock.backends.kubernetes import control, submission
from oarlock.backends.kubernetes.observe.inventory import Inventory
from oarlock.backends.kubernetes.serving import pods
from oarlock.backends.kubernetes.serving.inventory import ServiceObjects, is_served
from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.job.serving_plan import ServicePlan
from oarlock.job.serving_status import SERVING_TYPES
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel, optional
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    JOBS,
    SECRETS,
    Kind,
    Object,
    is_being_deleted,
    kind_of,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.pods import is_stranded

_CONFLICT_TRIES = 5
_OWNED_KINDS = [
    CONFIG_MAPS,
    SECRETS,
    Kind("autoscaling/v2", "horizontalpodautoscalers"),
    Kind("monitoring.coreos.com/v1", "servicemonitors"),
]


def is_of_revision(item: Object) -> bool:
    """Each update has Secrets and a ConfigMap of its own. The other objects stay, and are changed."""
    return keys.ID in labels_of(item)


def check(inventory: Inventory, plan: ServicePlan, leaving: Sequence[ServiceObjects], item: Object) -> None:
    """Have the server check the object, and see that its name is free, before anything is changed."""
    api, ours = inventory.api, {_owner(each) for objects in leaving for each in _all_of(objects)}
    if not is_served(inventory, item["apiVersion"]):
        assert plan.resource
        fix = f"Have {plan.resource.operator} installed, or use 'serve model' or 'custom', which need none."
        fix = fix if item["kind"] == plan.resource.objects[0]["kind"] else "Leave out --enable-prometheus."
        raise BackendError(f"The cluster of {api.access.title} has no {item['kind']} of {item['apiVersion']}. {fix}")
    if (there := api.get(kind_of(item), name_of(item))) and _owner(there) not in ours:
        raise submission.foreign_object_error(there)
    submission.try_root(api, item, f"trial-{os.urandom(4).hex()}")


def create(api: Api, root: Object, owned: list[Object]) -> None:
    """What a pod mounts comes first, or the kubelet would wait before it looked again."""
    roots.create_owned(api.create, root, [each for each in owned if is_of_revision(each)])
    roots.create_owned(api.create, root, [each for each in owned if not is_of_revision(each)])


def apply(api: Api, objects: ServiceObjects, wanted: list[Object]) -> None:
    """Make those the service's workloads. A Job's pods cannot change, so a Job is made anew."""
    assert objects.root
    names = {name_of(each) for each in wanted if each["kind"] != "Job"}
    leaving = [each for each in objects.workloads if name_of(each) not in names and not objects.resource]
    in_parallel(api.delete, leaving)
    if any(kind_of(each) == JOBS for each in leaving):
        _wait_for_pods(api, objects)
    for each in wanted:
        if old := api.get(kind_of(each), name_of(each)):
            put(api, old, partial(_with_spec_of, each))
        else:
            create(api, objects.root, [each])


def put(api: Api, item: Object, change: Callable[[Object], Object]) -> None:
    """Replace the object. Its controller may write its status meanwhile, and then this tries again."""
    path = api.path(kind_of(item), name_of(item))
    for tries_left in reversed(range(_CONFLICT_TRIES)):
        try:
            api.call("PUT", path, body=change(api.call("GET", path)))
            return
        except ApiError as error:
            if error.code in (400, 422):
                raise InvalidInputError(f"The cluster refuses the change: {error.message}") from None
            if error.code != 409 or not tries_left:
                raise


def delete(api: Api, objects: ServiceObjects) -> None:
    """The root goes last, so that whatever an interruption leaves can still be found and deleted."""
    in_parallel(api.delete, [each for each in _all_of(objects) if each is not objects.root])
    _wait_for_pods(api, objects)
    if objects.root:
        api.delete(objects.root)
        control.delete_all(api, _OWNED_KINDS, f"{keys.SERVING}={labels_of(objects.root)[keys.SERVING]}")
    else:  # Arena notes each service in a ConfigMap, and refuses the name while that exists.
        title = "-".join(filter(None, (objects.name, objects.version)))
        note = f"metadata.name={title}-{SERVING_TYPES[objects.kind]}"
        in_parallel(api.delete, optional(lambda: api.list(CONFIG_MAPS, "createdBy=arena", fields=note)))
        control.delete_all(api, [CONFIG_MAPS], f"release={title},createdBy=arena")


def _wait_for_pods(api: Api, objects: ServiceObjects) -> None:
    """The garbage collector would delete them too, but in its own time."""

    def are_gone() -> bool:
        left = pods.of_service(api, objects.name, objects.version, objects.kind)
        in_parallel(api.delete, [pod for pod in left if not is_being_deleted(pod)])
        return all(map(is_stranded, left))

    grace = max((pod["spec"].get("terminationGracePeriodSeconds", 30) for pod in objects.pods), default=30)
    control.wait_until(are_gone, grace + roots.STOP_MARGIN, f"The pods of {objects.name} have not ended.")


def _all_of(objects: ServiceObjects) -> list[Object]:
    return list(filter(None, (objects.resource, *objects.workloads, *objects.services, objects.root)))


def _with_spec_of(wanted: Object, now: Object) -> Object:
    metadata = now["metadata"] | {
        key: (now["metadata"].get(key) or {}) | wanted["metadata"].get(key, {}) for key in ("labels", "annotations")
    }
    return now | {"metadata": metadata, "spec": wanted["spec"]}


def _owner(item: Object) -> str:
    return str(labels_of(item).get(keys.SERVING) or item["metadata"]["uid"])
