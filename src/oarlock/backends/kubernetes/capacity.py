"""What a cluster's nodes have, what pods ask of them and use, and its claims."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from oarlock.backends.kubernetes import doctor, identity
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe.resources import UNFINISHED_PODS, requests, thousandths
from oarlock.core.text import Notify
from oarlock.job.status import Check, JobStatus, User
from oarlock.job.usage import Amounts, Claim, JobUse, Node, Tenant, Use
from oarlock.runtime.kubernetes.api import Api, ApiError, together
from oarlock.runtime.kubernetes.objects import (
    CLAIMS,
    NODES,
    PODS,
    Kind,
    Object,
    annotations_of,
    condition,
    labels_of,
    timestamp,
)

_GPU = "nvidia.com/gpu"
_NODE_METRICS, _POD_METRICS = Kind("metrics.k8s.io/v1beta1", "nodes", False), Kind("metrics.k8s.io/v1beta1", "pods")


class KubernetesCapacity:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def checks(self) -> list[Check]:
        return list(doctor.checks(self._namespace.inventory))

    def user(self) -> User:
        return identity.current_user(self._namespace.api)

    def nodes(self) -> list[Node]:
        return _nodes(self._namespace.api)

    def use_of(self, jobs: Sequence[JobStatus]) -> list[JobUse]:
        return _use_of(self._namespace.api, jobs)

    def claims(self, notify: Notify, *, everywhere: bool) -> list[Claim]:
        if not (found := _claims(self._namespace.api, everywhere=everywhere)) and not everywhere:
            self._namespace.inventory.check_namespace()
        return found


def _nodes(api: Api) -> list[Node]:
    found, pods, metrics = together(
        lambda: api.list(NODES),
        lambda: api.list(PODS, fields=UNFINISHED_PODS, everywhere=True),
        lambda: _measured(api, _NODE_METRICS, everywhere=True),
    )
    tenants, used = defaultdict(list), {each["metadata"]["name"]: _use([each]) for each in metrics}
    for pod in pods:
        tenant = Tenant(pod["metadata"]["name"], pod["metadata"]["namespace"], _amounts(requests(pod)))
        tenants[pod["spec"].get("nodeName")].append(tenant)
    return [_node(each, tenants[name := each["metadata"]["name"]], used.get(name)) for each in found]


def _use_of(api: Api, jobs: Sequence[JobStatus]) -> list[JobUse]:
    metrics = _measured(api, _POD_METRICS, everywhere=any(job.namespace != api.namespace for job in jobs))
    used = {(each["metadata"]["namespace"], each["metadata"]["name"]): _use(each["containers"]) for each in metrics}
    return [
        JobUse(job, {each.name: use for each in job.replicas if (use := used.get((job.namespace, each.pod)))})
        for job in jobs
    ]


def _claims(api: Api, *, everywhere: bool) -> list[Claim]:
    return [
        Claim(
            name=each["metadata"]["name"],
            namespace=each["metadata"]["namespace"],
            access_modes=tuple(each["spec"].get("accessModes", ())),
            status=each["status"].get("phase", ""),
            capacity=each["status"].get("capacity", {}).get("storage", ""),
            description=annotations_of(each).get("description", ""),
            owner=annotations_of(each).get("owner", ""),
            created_at=timestamp(each["metadata"]["creationTimestamp"]) or 0,
        )
        for each in api.list(CLAIMS, everywhere=everywhere)
    ]


def _node(node: Object, tenants: list[Tenant], used: Use | None) -> Node:
    status = node["status"]
    total, built_in = (_amounts(thousandths(status.get(key, {}))) for key in ("allocatable", "capacity"))
    roles = (key.partition("/")[2] for key in labels_of(node) if key.startswith("node-role.kubernetes.io/"))
    cordoned = ",SchedulingDisabled" if node["spec"].get("unschedulable") else ""
    return Node(
        name=node["metadata"]["name"],
        address=next((each["address"] for each in status.get("addresses", ()) if each["type"] == "InternalIP"), ""),
        role=",".join(sorted(roles)),
        status=("Ready" if condition(node, "Ready") else "NotReady") + cordoned,
        total=total,
        unhealthy_gpus=built_in.gpus - total.gpus,
        tenants=tuple(tenants),
        used=used,
    )


def _measured(api: Api, kind: Kind, *, everywhere: bool) -> list[Object]:
    """Return the metrics, or nothing if the metrics server is missing, down or closed to this user."""
    try:
        return api.list(kind, everywhere=everywhere)
    except ApiError:
        return []


def _use(parts: Iterable[Object]) -> Use:
    total = _amounts(sum((thousandths(each["usage"]) for each in parts), Counter()))
    return Use(total.cpu, total.memory)


def _amounts(counted: Counter[str]) -> Amounts:
    return Amounts(counted[_GPU] // 1000, counted["cpu"] / 1000, counted["memory"] // 1000)
