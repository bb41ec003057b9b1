"""The kinds of resource, and the roles of one that is in a cluster."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from oarlock.frameworks import FRAMEWORKS, framework_for
from oarlock.frameworks.base import Resource
from oarlock.job.model import Job, Role

RESOURCES: dict[str, Resource] = {framework.kind: framework.resource for framework in FRAMEWORKS}
"""By our name for the kind. With an s added, that is also the resource's plural."""


class RoleOutline(NamedTuple):
    name: str
    replicas: int
    gpus: int
    serves: bool


def role_name(role: str) -> str:
    """As the operator's validation wants it spelt."""
    return "PS" if role == "ps" else role.capitalize()


def outline(resource: Mapping[str, Any]) -> list[RoleOutline]:
    """The roles of a resource in the cluster, whoever wrote it, with the lead first."""
    framework = framework_for(resource["kind"])
    written = (resource.get("spec") or {}).get(framework.resource.replicas_field) or {}
    specs = {name.lower(): spec or {} for name, spec in written.items()}
    order = [*framework.roles, *specs]
    counts = {name: specs[name].get("replicas", 1) for name in sorted(specs, key=order.index)}
    job = Job(kind=framework.kind, roles={name: Role(replicas=n) for name, n in counts.items() if n})
    return [RoleOutline(name, counts[name], _gpus(specs[name]), framework.serves(job, name)) for name in job.roles]


def _gpus(spec: Mapping[str, Any]) -> int:
    containers = spec.get("template", {}).get("spec", {}).get("containers", [])
    counts = (str(each.get("resources", {}).get("limits", {}).get("nvidia.com/gpu", 0)) for each in containers)
    return sum(int(count) for count in counts if count.isdigit())
