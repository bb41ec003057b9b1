"""What a cluster's nodes have, what pods ask of them and use, and its claims."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from oarlock.backends.kubernetes.common.api import NODES, PODS, Api, ApiError, Kind, Object, together
from oarlock.backends.kubernetes.common.record import annotations, labels
from oarlock.backends.kubernetes.common.runs import condition, moment
from oarlock.core.values import parse_quantity
from oarlock.job.status import JobStatus
from oarlock.job.usage import Amounts, Claim, JobUse, Node, Tenant, Use

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_GPU = "nvidia.com/gpu"
_CLAIMS = Kind("v1", "persistentvolumeclaims")
_NODE_METRICS, _POD_METRICS = Kind("metrics.k8s.io/v1beta1", "nodes", False), Kind("metrics.k8s.io/v1beta1", "pods")


def thousandths(quantities: Mapping[str, str]) -> Counter[str]:
    return Counter({name: round(_quantity(text) * 1000) for name, text in quantities.items()})


def requests(pod: Object) -> Counter[str]:
    """As the scheduler counts them: the most that it needs at any one time."""
    spec, sidecars, steps = pod["spec"], Counter[str](), Counter[str]()

    def asked(holder: Object) -> Counter[str]:
        return thousandths(holder.get("resources", {}).get("requests", {}))

    for container in spec.get("initContainers", ()):
        steps |= sidecars + asked(container)
        sidecars += asked(container) if container.get("restartPolicy") == "Always" else Counter()
    needed = Counter({**(sum(map(asked, spec["containers"]), sidecars) | steps), **asked(spec)})
    return needed + thousandths(spec.get("overhead", {}))


def nodes(api: Api) -> list[Node]:
    found, pods, metrics = together(
        lambda: api.list(NODES),
        lambda: api.list(PODS, fields=UNFINISHED, everywhere=True),
        lambda: _measured(api, _NODE_METRICS, everywhere=True),
    )
    tenants, used = defaultdict(list), {each["metadata"]["name"]: _use([each]) for each in metrics}
    for pod in pods:
        tenant = Tenant(pod["metadata"]["name"], pod["metadata"]["namespace"], _amounts(requests(pod)))
        tenants[pod["spec"].get("nodeName")].append(tenant)
    return [_node(each, tenants[name := each["metadata"]["name"]], used.get(name)) for each in found]


def use_of(api: Api, jobs: Sequence[JobStatus]) -> list[JobUse]:
    metrics = _measured(api, _POD_METRICS, everywhere=any(job.namespace != api.namespace for job in jobs))
    used = {(each["metadata"]["namespace"], each["metadata"]["name"]): _use(each["containers"]) for each in metrics}
    return [
        JobUse(job, {each.name: use for each in job.replicas if (use := used.get((job.namespace, each.pod)))})
        for job in jobs
    ]


def claims(api: Api, *, everywhere: bool) -> list[Claim]:
    return [
        Claim(
            name=each["metadata"]["name"],
            namespace=each["metadata"]["namespace"],
            access_modes=tuple(each["spec"].get("accessModes", ())),
            status=each["status"].get("phase", ""),
            capacity=each["status"].get("capacity", {}).get("storage", ""),
            description=annotations(each).get("description", ""),
            owner=annotations(each).get("owner", ""),
            created_at=moment(each["metadata"]["creationTimestamp"]) or 0,
        )
        for each in api.list(_CLAIMS, everywhere=everywhere)
    ]


def _node(node: Object, tenants: list[Tenant], used: Use | None) -> Node:
    status = node["status"]
    total, built_in = (_amounts(thousandths(status.get(key, {}))) for key in ("allocatable", "capacity"))
    roles = (key.partition("/")[2] for key in labels(node) if key.startswith("node-role.kubernetes.io/"))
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
    """Nothing where the metrics server is missing, down or closed to this user."""
    try:
        return api.list(kind, everywhere=everywhere)
    except ApiError:
        return []


def _use(parts: Iterable[Object]) -> Use:
    total = _amounts(sum((thousandths(each["usage"]) for each in parts), Counter()))
    return Use(total.cpu, total.memory)


def _amounts(counted: Counter[str]) -> Amounts:
    return Amounts(counted[_GPU] // 1000, counted["cpu"] / 1000, counted["memory"] // 1000)


def _quantity(text: str) -> float:
    """The server also writes units that are too small for a job to ask in."""
    small = {"n": 1e-9, "u": 1e-6}.get(text[-1:])
    return float(text[:-1]) * small if small else parse_quantity(text)
