"""Give the versions of a name one address: through Istio's objects, or else by their numbers of replicas."""

import json
from collections.abc import Mapping, Sequence

from oarlock.backends.kubernetes.serving.inventory import VIRTUAL_SERVICES
from oarlock.backends.kubernetes.serving.render import service_ports
from oarlock.backends.kubernetes.serving.status import WEIGHTS_ANNOTATION
from oarlock.job.serving_plan import ServicePlan
from oarlock.job.serving_status import NAME_LABEL, RESTFUL, SERVING_TYPES, TYPE_LABEL, VERSION_LABEL, Endpoint
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import SERVICES, Kind, Object, kind_of, name_of

ISTIO = VIRTUAL_SERVICES.api_version
GATEWAYS = Kind(ISTIO, "gateways")
ISTIO_KINDS = (VIRTUAL_SERVICES, Kind(ISTIO, "destinationrules"), GATEWAYS)
SPLIT_KINDS = (SERVICES, *ISTIO_KINDS)
SPLIT_PART = "split"


def shared_service(name: str, kinds: set[str], endpoints: Sequence[Endpoint], weights: Mapping[str, int]) -> Object:
    selector = {NAME_LABEL: name} | ({TYPE_LABEL: SERVING_TYPES[min(kinds)]} if len(kinds) == 1 else {})
    service = _object("v1", "Service", name, {"selector": selector, "ports": service_ports(tuple(endpoints))})
    service["metadata"]["annotations"] = {WEIGHTS_ANNOTATION: json.dumps(weights)}
    return service


def istio_routes(name: str, weights: Mapping[str, int], *, is_exposed: bool) -> list[Object]:
    """These have the names that Arena gives them. They also route the mesh's own requests, which Arena's do not."""
    subsets = [{"name": f"subset-{version}", "labels": {VERSION_LABEL: version}} for version in weights]
    routes = [
        {"destination": {"host": name, "subset": f"subset-{version}"}, "weight": each}
        for version, each in weights.items()
    ]
    inside = _object(ISTIO, "VirtualService", name, {"hosts": [name], "http": [{"route": routes}]})
    outside = {"hosts": ["*"], "gateways": [gateway_name(name)], "http": [{"route": routes}]}
    return [
        _object(ISTIO, "DestinationRule", name, {"host": name, "subsets": subsets}),
        inside,
        *([_object(ISTIO, "VirtualService", name, outside, f"{name}.exposed")] if is_exposed else []),
    ]


def gateway(name: str, endpoint: Endpoint) -> Object:
    protocol = "HTTP" if endpoint.name == RESTFUL else "GRPC"
    server = {"port": {"number": endpoint.port, "name": protocol.lower(), "protocol": protocol}, "hosts": ["*"]}
    return _object(
        ISTIO, "Gateway", name, {"selector": {"istio": "ingressgateway"}, "servers": [server]}, gateway_name(name)
    )


def gateway_name(name: str) -> str:
    return f"{name}-gateway"


def mesh_objects(plan: ServicePlan) -> list[Object]:
    """Return what gives the first version of a name its address in Istio's mesh. Later ones leave these as they are."""
    if not plan.service.enable_istio or plan.resource:
        return []
    weights, is_exposed = {plan.version: 100}, bool(plan.service.expose_service)
    return [
        shared_service(plan.name, {plan.kind}, plan.endpoints, weights),
        *istio_routes(plan.name, weights, is_exposed=is_exposed),
        *([gateway(plan.name, plan.endpoints[0])] if is_exposed else []),
    ]


def write(api: Api, item: Object) -> None:
    """Create or change the object. Arena's VirtualService of the same name has gateways, which ours must lose."""
    if old := api.get(kind_of(item), name_of(item)):
        spec = dict.fromkeys(old["spec"].keys() & {"gateways"}) | item["spec"]
        api.patch(old, {"metadata": item["metadata"], "spec": spec})
    else:
        api.create(item)


def replicas_for(weights: Sequence[int], total: int) -> list[int]:
    """Share out the replicas as near to the weights as they allow. A weight above 0 gets one at least."""
    counts = [min(weight, 1) for weight in weights]
    total = max(total, sum(counts))
    while sum(counts) < total:
        counts[max(range(len(counts)), key=lambda at: weights[at] * total / 100 - counts[at])] += 1
    return counts


def _object(api_version: str, kind: str, name: str, spec: Object, own_name: str | None = None) -> Object:
    labels = {**keys.MANAGED_BY, NAME_LABEL: name, keys.PART: SPLIT_PART}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": own_name or name, "labels": labels},
        "spec": spec,
    }
