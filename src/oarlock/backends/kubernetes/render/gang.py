"""Gang scheduling: a PodGroup for Volcano, or for scheduler-plugins under any other scheduler's name."""

import copy
from collections import Counter

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.core.values import parse_quantity
from oarlock.formats.pod_writer import container_resources, merge_into
from oarlock.job.plan import RolePlan
from oarlock.runtime.kubernetes.objects import PLUGIN_GROUPS, VOLCANO_GROUPS, Kind, Object


def group_kind(context: RenderContext) -> Kind | None:
    """Return the kind of the PodGroup that Oarlock creates for the job, if it creates one."""
    if not context.job.placement.gang or not context.mode.creates_pod_group:
        return None
    return VOLCANO_GROUPS if context.job.placement.scheduler == "volcano" else PLUGIN_GROUPS


def pod_group(context: RenderContext) -> Object | None:
    if not (kind := group_kind(context)):
        return None
    plan, job = context.plan, context.job
    policy = (job.operator_fields or {}).get("runPolicy", {}).get("schedulingPolicy", {})
    members = policy.get("minAvailable", plan.least)
    total: Counter[str] = Counter()
    for role, _ in list(plan.replicas())[:members]:
        total.update({name: round(parse_quantity(str(each)) * 1000) for name, each in _needs(role).items()})
    resources = {name: f"{amount}m" if amount % 1000 else str(amount // 1000) for name, amount in total.items()}
    # Volcano would count minResources against the queue until the group goes, when the job is deleted.
    spec = {
        "minMember": members,
        "minResources": policy.get("minResources", None if kind is VOLCANO_GROUPS else resources),
    }
    if kind is VOLCANO_GROUPS:
        spec |= {"priorityClassName": policy.get("priorityClass", job.placement.priority), "queue": policy.get("queue")}
    else:
        spec |= {"scheduleTimeoutSeconds": policy.get("scheduleTimeoutSeconds")}
    metadata = context.metadata(context.id)
    return {"apiVersion": kind.api_version, "kind": "PodGroup", "metadata": metadata, "spec": merge_into({}, spec)}


def _needs(role: RolePlan) -> dict[str, object]:
    amounts = merge_into(copy.deepcopy(role.main.get("resources", {})), container_resources(role))
    return {**amounts.get("limits", {}), **amounts.get("requests", {})}


def pod_labels(context: RenderContext) -> dict[str, str]:
    return {"scheduling.x-k8s.io/pod-group": context.id} if group_kind(context) is PLUGIN_GROUPS else {}


def pod_annotations(context: RenderContext, role: RolePlan) -> dict[str, str]:
    if group_kind(context) is not VOLCANO_GROUPS:
        return {}
    return {"scheduling.k8s.io/group-name": context.id, "volcano.sh/task-spec": role.name}
