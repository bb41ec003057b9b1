"""Gang scheduling: a PodGroup for Volcano, or for scheduler-plugins under any other scheduler's name."""

import copy
from collections import Counter

from oarlock.backends.kubernetes.common.api import PLUGIN_GROUPS, VOLCANO_GROUPS, Kind, Object
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.core.values import parse_quantity
from oarlock.formats.pod_writer import container_resources, lay_over
from oarlock.job.plan import RolePlan


def group_kind(blueprint: Blueprint) -> Kind | None:
    """None under the operator too, which makes the group itself."""
    if not blueprint.job.placement.gang or blueprint.via == "operator":
        return None
    return VOLCANO_GROUPS if blueprint.job.placement.scheduler == "volcano" else PLUGIN_GROUPS


def pod_group(blueprint: Blueprint) -> Object | None:
    if not (kind := group_kind(blueprint)):
        return None
    plan, job = blueprint.plan, blueprint.job
    policy = (job.operator_fields or {}).get("runPolicy", {}).get("schedulingPolicy", {})
    members = policy.get("minAvailable", plan.least)
    total: Counter[str] = Counter()
    for role, _ in list(plan.replicas())[:members]:
        total.update({name: round(parse_quantity(str(each)) * 1000) for name, each in _needs(role).items()})
    resources = {name: f"{amount}m" if amount % 1000 else str(amount // 1000) for name, amount in total.items()}
    spec = {"minMember": members, "minResources": policy.get("minResources", resources)}
    if kind is VOLCANO_GROUPS:
        spec |= {"priorityClassName": policy.get("priorityClass", job.placement.priority), "queue": policy.get("queue")}
    else:
        spec |= {"scheduleTimeoutSeconds": policy.get("scheduleTimeoutSeconds")}
    metadata = blueprint.metadata(blueprint.id)
    return {"apiVersion": kind.api_version, "kind": "PodGroup", "metadata": metadata, "spec": lay_over({}, spec)}


def _needs(role: RolePlan) -> dict[str, object]:
    amounts = lay_over(copy.deepcopy(role.main.get("resources", {})), container_resources(role))
    return {**amounts.get("limits", {}), **amounts.get("requests", {})}


def pod_labels(blueprint: Blueprint) -> dict[str, str]:
    return {"scheduling.x-k8s.io/pod-group": blueprint.id} if group_kind(blueprint) is PLUGIN_GROUPS else {}


def pod_annotations(blueprint: Blueprint, role: RolePlan) -> dict[str, str]:
    if group_kind(blueprint) is not VOLCANO_GROUPS:
        return {}
    return {"scheduling.k8s.io/group-name": blueprint.id, "volcano.sh/task-spec": role.name}
