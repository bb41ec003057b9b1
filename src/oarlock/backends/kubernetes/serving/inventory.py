"""Find the objects of services, ours and Arena's, in as few requests for many as for one."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from oarlock.backends.kubernetes.observe.inventory import Inventory
from oarlock.backends.kubernetes.serving.record import ROOT_PART
from oarlock.job.serving_status import NAME_LABEL, SERVING_TYPES, TYPE_LABEL, VERSION_LABEL
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import optional, together
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    JOBS,
    PODS,
    SERVICES,
    Kind,
    Object,
    is_being_deleted,
    labels_of,
    name_of,
)

RESOURCES = (
    Kind("serving.kserve.io/v1beta1", "inferenceservices"),
    Kind("serving.kubeflow.org/v1alpha2", "inferenceservices"),
    Kind("machinelearning.seldon.io/v1", "seldondeployments"),
    Kind("leaderworkerset.x-k8s.io/v1", "leaderworkersets"),
)
VIRTUAL_SERVICES = Kind("networking.istio.io/v1alpha3", "virtualservices")
_KINDS = {serving_type: kind for kind, serving_type in SERVING_TYPES.items()}


@dataclass
class ServiceObjects:
    namespace: str
    name: str
    version: str
    kind: str
    root: Object | None = None
    """This is None for a service that Arena has deployed."""
    resource: Object | None = None
    """The custom resource by which an operator runs it, if one does."""
    workloads: list[Object] = field(default_factory=list)
    """Its Deployments, or a notebook's Job."""
    services: list[Object] = field(default_factory=list)
    pods: list[Object] = field(default_factory=list)
    split: list[Object] = field(default_factory=list)
    """The Service and the VirtualService that all versions of its name share."""

    @property
    def first(self) -> Object:
        return self.root or self.resource or self.workloads[0]


def is_served(inventory: Inventory, api_version: str) -> bool:
    return "/" not in api_version or api_version in inventory.api_groups.get(api_version.partition("/")[0], ())


def find_services(inventory: Inventory, name: str | None, *, everywhere: bool = False) -> list[ServiceObjects]:
    if name is not None and not (
        len(name) <= 63 and name.isascii() and name.replace("-", "").isalnum() and name == name.strip("-")
    ):
        return []
    named = NAME_LABEL if name is None else f"{NAME_LABEL}={name}"

    def lister(kind: Kind, selector: str) -> Callable[[], list[Object]]:
        return lambda: inventory.api.list(kind, selector, everywhere=everywhere)

    def custom_objects() -> list[Object]:
        kinds = [kind for kind in (*RESOURCES, VIRTUAL_SERVICES) if is_served(inventory, kind.api_version)]
        return [item for kind in kinds for item in optional(lister(kind, ""))]  # Arena does not label them all.

    roots = lister(CONFIG_MAPS, f"{named},{keys.PART}={ROOT_PART}")
    listed = together(roots, custom_objects, *(lister(kind, named) for kind in (DEPLOYMENTS, JOBS, SERVICES, PODS)))
    found: dict[tuple[str, ...], ServiceObjects] = {}
    shared = defaultdict[tuple[str, str], list[Object]](list)
    for item in (item for items in listed for item in items):
        labels, namespace = serving_labels_of(item), item["metadata"]["namespace"]
        if item["kind"] == "VirtualService" or (
            item["kind"] == "Service" and VERSION_LABEL not in labels and keys.SERVING not in labels
        ):
            shared[namespace, name_of(item)].append(item)
        elif (
            (kind := _KINDS.get(labels.get(TYPE_LABEL, "")))
            and name in (None, labels.get(NAME_LABEL))
            and NAME_LABEL in labels
        ):
            key = (namespace, labels[NAME_LABEL], labels.get(VERSION_LABEL, ""), kind)
            _add(found.setdefault(key, ServiceObjects(*key)), item)
    for each in found.values():
        each.split = shared[each.namespace, each.name]
    return [each for each in found.values() if each.root or each.resource or _has_own_workload(each)]


def serving_labels_of(item: Object) -> dict[str, str]:
    """Arena labels a SeldonDeployment's predictor, and not the resource itself."""
    predictors = item.get("spec", {}).get("predictors") if item["kind"] == "SeldonDeployment" else None
    return (predictors[0].get("labels") or {} if predictors else {}) | labels_of(item)


def _add(objects: ServiceObjects, item: Object) -> None:
    if item["kind"] == "Pod":
        objects.pods.append(item)
    elif is_being_deleted(item):
        return
    elif item["kind"] == "ConfigMap":
        objects.root = item
    elif item["kind"] == "Service":
        objects.services.append(item)
    elif item["kind"] in ("Deployment", "Job"):
        objects.workloads.append(item)
    else:
        objects.resource = item


def _has_own_workload(objects: ServiceObjects) -> bool:
    """A Deployment that has an owner is what the garbage collector has yet to remove."""
    return any(not each["metadata"].get("ownerReferences") for each in objects.workloads)
