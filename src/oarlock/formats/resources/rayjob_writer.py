"""Write a plan as KubeRay's RayJob."""

import copy
import json
import re
import shlex
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from oarlock.core.values import whole_seconds
from oarlock.formats.document import to_yaml
from oarlock.formats.pod_writer import PodDraft, escape_command, merge_into
from oarlock.frameworks.planning import make_plan
from oarlock.frameworks.ray import HEAD, Ray, group_of, held_by_command, settings
from oarlock.job.model import Job, Role
from oarlock.job.plan import Plan
from oarlock.job.ray import Autoscaler
from oarlock.job.ray_fields import RAYJOB
from oarlock.job.schema import JsonObject

AUTOSCALER_KEYS = {
    "image": "image",
    "image_pull_policy": "imagePullPolicy",
    "idle_timeout_seconds": "idleTimeoutSeconds",
    "upscaling_mode": "upscalingMode",
}
ENTRYPOINT_KEYS = {"CPU": "entrypointNumCpus", "GPU": "entrypointNumGpus"}
_UNBOUNDED = 2**31 - 1
_PLAIN_WORDS = r"[\w./][\w./-]*( [\w@%+=:,./-]+)*"


def with_idle_groups(plan: Plan) -> Plan:
    """Return a plan that also has pods for the groups of no replicas, which the autoscaler may start."""
    job = plan.job
    names = [name for name in settings(job).groups if name not in plan.replica_counts]
    idle = {name: replace(job.roles.get(name, Role()), replicas=1) for name in names}
    return make_plan(replace(job, roles=job.roles | idle), for_operator=True) if idle else plan


def write_spec(plan: Plan, pods: Mapping[str, PodDraft], notify: Callable[[str], None]) -> JsonObject:
    job, own, held = plan.job, settings(plan.job), held_by_command(plan.job)
    spec = {key: copy.deepcopy(value) for key, value in (job.operator_fields or {}).items() if key in RAYJOB}
    custom = {name: amount for name, amount in held.items() if name not in ENTRYPOINT_KEYS}
    fields = {
        "entrypoint": _entrypoint(plan, notify) or None,
        **{key: held.get(name) for name, key in ENTRYPOINT_KEYS.items()},
        "entrypointResources": json.dumps(custom) if custom else None,
        "runtimeEnvYAML": to_yaml(own.runtime_env).rstrip("\n") + "\n" if own.runtime_env else None,
        "metadata": own.metadata,
        "shutdownAfterJobFinishes": own.shutdown_after_finished or None,
        "ttlSecondsAfterFinished": (own.shutdown_after_finished and whole_seconds(own.cluster_ttl)) or None,
        "activeDeadlineSeconds": whole_seconds(job.run.running_timeout) or None,
        "backoffLimit": job.run.retry or None,
        "suspend": job.run.suspend or bool(job.placement.queue_name) or None,
    }
    merge_into(spec, fields)
    if "clusterSelector" not in spec:
        _write_cluster(spec.setdefault("rayClusterSpec", {}), plan, pods)
    if whole_seconds(job.run.ttl_after_finished):
        notify("KubeRay keeps a RayJob until it is deleted, so the job's run.ttl_after_finished is not used.")
    if job.run.backoff_limit is not None or plan.role(HEAD).restart_policy != "Never":
        notify("KubeRay replaces workers without limit, and never the head. Restart policies are not used.")
    return spec


def _entrypoint(plan: Plan, notify: Callable[[str], None]) -> str:
    """The submitter's shell reads the entrypoint first, so shell text is quoted in order to reach the head whole."""
    words = plan.role(HEAD).argv
    is_text = len(words) == 3 and words[:2] == ["sh", "-c"]
    if is_text and (plan.expands or re.fullmatch(_PLAIN_WORDS, words[2])):
        return words[2]
    if re.search(r"[$`\\]", "".join(words)):
        notify(
            "Under KubeRay, an older Ray lets a second shell act on each $, ` and \\ in the command. A script is safer."
        )
    return shlex.join(escape_command(plan, words))


def _write_cluster(cluster: JsonObject, plan: Plan, pods: Mapping[str, PodDraft]) -> None:
    job, own = plan.job, settings(plan.job)
    fields = {
        "rayVersion": own.version,
        "enableInTreeAutoscaling": own.autoscaler.enabled or None,
        "autoscalerOptions": _autoscaler_options(own.autoscaler),
        "headGroupSpec": {"serviceType": None if own.head_service_type == "ClusterIP" else own.head_service_type},
    }
    merge_into(cluster, fields)
    head = cluster["headGroupSpec"] = cluster.get("headGroupSpec", {}) | _group(job, HEAD, pods[HEAD])
    if (port := plan.role(HEAD).port) != Ray.resource.port:
        head["rayStartParams"]["port"] = str(port)
        if not any(each.get("containerPort") == port for each in pods[HEAD].main.get("ports", ())):
            merge_into(pods[HEAD].main, {"ports": [{"name": "gcs-server", "containerPort": port}]})
    kept = {each.get("groupName"): each for each in cluster.pop("workerGroupSpecs", ())}
    for role in (role for role in pods if role != HEAD):
        name = _group_name(job, role)
        group = {"groupName": name} | _size(plan, role) | kept.get(name, {}) | _group(job, role, pods[role])
        cluster.setdefault("workerGroupSpecs", []).append(group)


def _autoscaler_options(autoscaler: Autoscaler) -> JsonObject:
    usual = Autoscaler()
    changed = [field for field in AUTOSCALER_KEYS if getattr(autoscaler, field) != getattr(usual, field)]
    options = {AUTOSCALER_KEYS[field]: getattr(autoscaler, field) for field in changed}
    if (autoscaler.cpu, autoscaler.memory) != (usual.cpu, usual.memory):
        amounts = {"cpu": str(autoscaler.cpu), "memory": str(autoscaler.memory)}
        options["resources"] = {"requests": amounts, "limits": amounts}
    return options


def _size(plan: Plan, role: str) -> JsonObject:
    """As in Arena, a bound that is left out is the number of replicas. A RayJob's own file needs no upper one."""
    group, replicas = group_of(plan.job, role), plan.job.roles.get(role, Role(replicas=0)).replicas
    least = replicas if group.min_replicas is None else group.min_replicas
    most = _UNBOUNDED if group.max_replicas is None and plan.expands else max(group.max_replicas or 0, replicas, least)
    hosts = {"numOfHosts": group.hosts} if group.hosts > 1 else {}
    return {"replicas": replicas, "minReplicas": least, "maxReplicas": most} | hosts


def _group(job: Job, role: str, pod: PodDraft) -> JsonObject:
    group = group_of(job, role)
    for key in ("command", "args") if role == HEAD else ():
        pod.main.pop(key, None)
    if group.setup:
        pod.main["command"] = list(group.setup)
    pod.spec["containers"].sort(key=lambda each: each is not pod.main)  # KubeRay starts Ray in the first.
    params = {key: _quoted(value) for key, value in group.start_params.items()}
    return {"rayStartParams": params, "template": pod.finish()}


def _quoted(value: str) -> str:
    """Quote a value for the shell that starts Ray, but leave its variables to be filled in."""
    if re.fullmatch(r"([\w@%+=:,./-]|\$\w|\$\(\w+\)|\$\{\w+\})+", value):
        return value
    return shlex.quote(value) if "`" in value else '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def _group_name(job: Job, role: str) -> str:
    return group_of(job, role).name or role


def role_labels(plan: Plan, role: str) -> dict[str, str]:
    """KubeRay labels pods with their cluster, whose name is made up later. So these match other RayJobs' pods too."""
    return {"ray.io/node-type": "head"} if role == HEAD else {"ray.io/group": _group_name(plan.job, role)}
