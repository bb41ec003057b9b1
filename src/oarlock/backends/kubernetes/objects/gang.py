"""Gang scheduling: a PodGroup for Volcano, or for scheduler-plugins under any other scheduler's name."""

from collections import Counter

from oarlock.backends.kubernetes.common.api import PLUGIN_GROUPS, VOLCANO_GROUPS, Kind, Object
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.job.plan import RolePlan
from oarlock.job.values import parse_quantity


def group_kind(blueprint: Blueprint) -> Kind | None:
    """None under the operator too, which makes the group itself."""
    if not blueprint.job.placement.gang or blueprint.via == "operator":
        return None
    return VOLCANO_GROUPS if blueprint.job.placement.scheduler == "volcano" else PLUGIN_GROUPS


def members(blueprint: Blueprint) -> int:
    return blueprint.plan.size - blueprint.may_be_missing


def pod_group(blueprint: Blueprint) -> Object | None:
    if not (kind := group_kind(blueprint)):
        return None
    total: Counter[str] = Counter()
    for role, _ in list(blueprint.plan.replicas())[: members(blueprint)]:
        needs = {"cpu": role.resources.cpu, "memory": role.resources.memory, "nvidia.com/gpu": role.resources.gpus}
        total.update(
            {
                name: round(parse_quantity(str(each)) * 1000)
                for name, each in (needs | role.resources.devices).items()
                if each
            }
        )
    resources = {name: f"{amount}m" if amount % 1000 else str(amount // 1000) for name, amount in total.items()}
    priority = blueprint.job.placement.priority if kind is VOLCANO_GROUPS else None
    return {
        "apiVersion": kind.api_version,
        "kind": "PodGroup",
        "metadata": blueprint.metadata(blueprint.id),
        "spec": {"minMember": members(blueprint), "minResources": resources, "priorityClassName": priority},
    }


def pod_labels(blueprint: Blueprint) -> dict[str, str]:
    return {"scheduling.x-k8s.io/pod-group": blueprint.id} if group_kind(blueprint) is PLUGIN_GROUPS else {}


def pod_annotations(blueprint: Blueprint, role: RolePlan) -> dict[str, str]:
    if group_kind(blueprint) is not VOLCANO_GROUPS:
        return {}
    return {"scheduling.k8s.io/group-name": blueprint.id, "volcano.sh/task-spec": role.name}
