"""Kubeflow's custom resources (kubeflow.org/v1): TFJob, PyTorchJob and the rest."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from oarlock.frameworks import FRAMEWORKS, framework_for
from oarlock.frameworks.base import Resource
from oarlock.job.model import Job, Role
from oarlock.job.plan import Plan
from oarlock.job.values import whole_seconds

API_VERSION = "kubeflow.org/v1"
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


def write_spec(plan: Plan, templates: Mapping[str, object]) -> dict[str, Any]:
    """The resource's spec, given each role's pod template. A value of None stands for a field left out."""
    job, run = plan.job, plan.job.run
    framework = framework_for(job.kind)
    retrying = "OnFailure" if run.retry else "Never"  # The nearest that the operator has.
    policies = {role.name: retrying if role.restart_policy == "Never" else role.restart_policy for role in plan.roles}
    own_policy = any(role.restart_policy != "Never" for role in plan.roles)
    return {
        **framework.resource_fields(job),
        "runPolicy": {
            "cleanPodPolicy": run.clean_task_policy or "Running",
            # The operator gives up when restarts reach the limit, so it cuts the last one short.
            "backoffLimit": run.retry + 1 if run.retry else run.backoff_limit + 1 if own_policy else None,
            "activeDeadlineSeconds": whole_seconds(run.running_timeout) or None,
            "ttlSecondsAfterFinished": whole_seconds(run.ttl_after_finished) or None,
            "suspend": run.suspend or bool(job.placement.queue_name) or None,
        },
        framework.resource.replicas_field: {
            role_name(role.name): {
                "replicas": role.replicas,
                "restartPolicy": policies[role.name],
                "template": templates[role.name],
            }
            for role in plan.roles
        },
    }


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
