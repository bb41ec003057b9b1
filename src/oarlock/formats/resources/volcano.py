"""Read and write Volcano's Job."""

import copy
from collections.abc import Callable, Iterator, Mapping

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.kubeflow import VOLCANO_API_VERSION
from oarlock.core.text import spelling_hint
from oarlock.core.values import whole_seconds
from oarlock.formats.draft import Draft, FindRuntime
from oarlock.formats.metadata import read_metadata, read_resource, read_seconds
from oarlock.formats.pod_reader import read_pods
from oarlock.formats.pod_writer import PodDraft, merge_into
from oarlock.formats.resources.base import ResourceFormat, by_name, keep_rest, note_unready_waits
from oarlock.frameworks import framework_for
from oarlock.frameworks.volcano import SCHEDULER
from oarlock.job.kubernetes_schema import POD_TEMPLATE
from oarlock.job.plan import Plan
from oarlock.job.resource_fields import VOLCANO, VOLCANO_TASK
from oarlock.job.schema import JsonObject, object_of
from oarlock.job.sets import Volcano

_SPEC = VOLCANO | object_of(
    "schedulerName queue priorityClassName",
    minAvailable=int,
    ttlSecondsAfterFinished=int,
    tasks=[VOLCANO_TASK | object_of(replicas=int, template=POD_TEMPLATE)],
)
_PLUGINS = ("env", "svc", "ssh", "pytorch", "tensorflow", "mpi")
_SCHEDULING = ("operator_fields", "runPolicy", "schedulingPolicy")
_DEFAULT_RETRIES = 3
_FAILURES = {"*", "PodFailed", "TaskFailed"}

_Tasks = Mapping[str, tuple[JsonObject, FieldPath]]


def read(manifest: JsonObject, _: FindRuntime) -> Draft:
    draft, resource = read_resource(manifest, "Job", [VOLCANO_API_VERSION], _SPEC)
    draft.set(("kind",), ("kind",), "volcanojob")
    read_metadata(draft, resource)
    spec = resource["spec"]
    for at, task in enumerate(spec.get("tasks", ())):
        task.setdefault("name", f"default{at}")
    tasks = by_name(spec.get("tasks", []), ("spec", "tasks"))
    draft.set(("roles",), ("spec", "tasks"), {name: {} for name in tasks})
    templates = {name: _read_task(draft, name, *tasks[name]) for name in tasks}
    _read_policies(draft, spec, tasks)
    roles = draft.fields["roles"]  # The lead is one of those that decide.
    draft.fields["roles"] = {name: roles[name] for name in sorted(roles, key=lambda name: "serves" in roles[name])}
    note_unready_waits(draft, templates)
    read_pods(draft, templates, framework_for("volcanojob"))
    for field, key in (("scheduler", "schedulerName"), ("priority", "priorityClassName")):
        draft.set(("placement", field), ("spec", key), spec.pop(key, None) or None)
    total = sum(role["replicas"] for role in roles.values())
    draft.set((*_SCHEDULING, "minAvailable"), ("spec", "minAvailable"), spec.pop("minAvailable", 0) or total)
    draft.set((*_SCHEDULING, "queue"), ("spec", "queue"), spec.pop("queue", None) or None)
    ttl = "ttlSecondsAfterFinished"
    read_seconds(draft, "ttl_after_finished", ("spec", ttl), spec.pop(ttl, None))
    _read_plugins(draft, spec.get("plugins", {}))
    _read_volumes(draft, spec)
    if spec.get("minSuccess", total) != total:
        draft.needs_operator(("spec", "minSuccess"), "counts pods of any task, and here whole tasks decide success.")
    keep_rest(draft, spec)
    return draft


def _read_task(draft: Draft, name: str, task: JsonObject, path: FieldPath) -> tuple[JsonObject, FieldPath]:
    template, count = task.pop("template", {}), task.pop("replicas", 0)
    draft.set(("roles", name, "replicas"), (*path, "replicas"), count)
    restart_policy = template.get("spec", {}).pop("restartPolicy", None)
    draft.set(("roles", name, "restart_policy"), (*path, "template", "spec", "restartPolicy"), restart_policy)
    template.get("metadata", {}).pop("name", None)  # Volcano names the pods itself.
    if task.get("minAvailable") == count:
        del task["minAvailable"]
    dependencies = task.get("dependsOn", {})
    for at, other in enumerate(names := dependencies.pop("name", ())):
        draft.set(("roles", name, "after", other), (*path, "dependsOn", "name", at), "Ready")
    if len(names) < 2 or dependencies.get("iteration") == "all":
        dependencies.pop("iteration", None)
    return template, (*path, "template")


def _read_policies(draft: Draft, spec: JsonObject, tasks: _Tasks) -> None:
    """Take out the policies that a job's own rules equal. Those that end the job on a failure stay for the operator."""
    retries, completing = spec.get("maxRetry") or _DEFAULT_RETRIES, set[str]()
    holders = [(spec, ("spec",), list(tasks)), *((task, path, [name]) for name, (task, path) in tasks.items())]
    for holder, path, names in holders:
        kept = []
        for at, policy in enumerate(holder.pop("policies", ())):
            origin, action = (*path, "policies", at), policy.get("action")
            events = {*policy.get("events", ()), *filter(None, [policy.get("event")])}
            is_plain = events and not policy.keys() & {"exitCode", "timeout"}
            if is_plain and action == "CompleteJob" and events == {"TaskCompleted"}:
                completing.update(names)
                continue
            if is_plain and action == "RestartJob" and events <= {*_FAILURES, "PodEvicted"}:
                draft.set(("run", "retry" if events & _FAILURES else "recover"), origin, retries)
                if holder is spec:
                    continue
            elif is_plain and action == "RestartPod" and events <= {*_FAILURES, "PodEvicted"}:
                for name in names:
                    draft.set(("roles", name, "restart_policy"), origin, "OnFailure")
                draft.set(("run", "backoff_limit"), origin, retries)
            elif not (is_plain and action in ("AbortJob", "TerminateJob") and events <= {*_FAILURES, "PodEvicted"}):
                on = " or ".join(sorted(events)) or f"exit code {policy.get('exitCode')}"
                wait = f" after {policy['timeout']}" if "timeout" in policy else ""
                draft.needs_operator(origin, f"is {action} on {on}{wait}, which none of Oarlock's job rules does.")
            kept.append(policy)
        holder["policies"] = kept
    if draft.fields.get("run", {}).keys() & {"retry", "recover"}:
        spec.pop("maxRetry", None)
    for name in tasks.keys() - completing if completing else ():
        draft.set(("roles", name, "serves"), tasks[name][1], True)
    draft.set(("succeeds_with",), ("spec", "policies"), "any" if len(completing) > 1 else None)


def _read_plugins(draft: Draft, plugins: JsonObject) -> None:
    for name in list(plugins):
        if name in _PLUGINS:
            draft.set(("volcano", "plugins", name), ("spec", "plugins", name), plugins.pop(name))
        else:
            fix = " A rayjob starts Ray's cluster." if name == "ray" else f" {spelling_hint(name, _PLUGINS)}"
            draft.needs_operator(("spec", "plugins", name), f"is a plugin that Oarlock does not have.{fix}")
            plugins[name] = plugins[name] or [""]  # An empty list would not be kept.


def _read_volumes(draft: Draft, spec: JsonObject) -> None:
    volumes = spec.get("volumes", [])
    for at in (at for at, each in enumerate(volumes) if "volumeClaimName" not in each):
        why = "makes a claim that belongs to the job, and Oarlock mounts only those that exist or stand in its file."
        draft.needs_operator(("spec", "volumes", at), why)
        return
    mounts = [{"claim": each["volumeClaimName"], "path": each.get("mountPath")} for each in spec.pop("volumes", ())]
    draft.set(("mounts",), ("spec", "volumes"), mounts or None)


def write_spec(plan: Plan, pods: Mapping[str, PodDraft], notify: Callable[[str], None]) -> JsonObject:
    job, own, rest = plan.job, plan.job.volcano or Volcano(), copy.deepcopy(plan.job.operator_fields or {})
    if job.run.suspend:
        raise InvalidJobError(("run", "suspend"), "is not known to Volcano's Job. Drop it, or --via operator.")
    scheduling = rest.pop("runPolicy", {}).get("schedulingPolicy", {})
    spec = {key: value for key, value in rest.items() if key in VOLCANO}
    retries = [("PodFailed", job.run.retry), ("PodEvicted", job.run.retry or job.run.recover)]
    if any(task.get("policies") for task in rest.get("tasks", ())):  # The file's own say which tasks are retried.
        retries = [(event, count) for event, count in retries if not _has_policy(rest["tasks"], event)]
    fields = {
        "schedulerName": job.placement.scheduler or SCHEDULER,
        "minAvailable": scheduling.get("minAvailable", plan.size if job.placement.gang else 1),
        "queue": scheduling.get("queue"),
        "priorityClassName": job.placement.priority,
        "policies": [{"event": event, "action": "RestartJob"} for event, count in retries if count],
        "maxRetry": job.run.retry or job.run.recover or None,
        "ttlSecondsAfterFinished": whole_seconds(job.run.ttl_after_finished) or None,
    }
    merge_into(spec, fields)
    if plugins := {name: list(filter(None, words)) for name, words in (spec.get("plugins", {}) | own.plugins).items()}:
        spec["plugins"] = plugins
    return spec | {
        "tasks": list(_write_tasks(plan, pods, {each["name"]: each for each in rest.get("tasks", ())}, notify))
    }


def _has_policy(tasks: list[JsonObject], event: str) -> bool:
    policies = (policy for task in tasks for policy in task.get("policies", ()) if policy.get("action") == "RestartJob")
    return any(event == "PodFailed" or event in str(policy) for policy in policies)


def _write_tasks(
    plan: Plan, pods: Mapping[str, PodDraft], rest: Mapping[str, JsonObject], notify: Callable[[str], None]
) -> Iterator[JsonObject]:
    job = plan.job
    some_complete_it = job.succeeds_with == "any" or any(role.serves for role in plan.roles)
    for role in plan.roles:
        if plan.waits_of(role.name, "Complete"):
            problem = "waits for a role to complete, and a task can wait only for one to start. Drop --via operator."
            raise InvalidJobError(("roles", role.name, "after"), problem)
        pod = pods[role.name]
        pod.spec["restartPolicy"] = "OnFailure" if role.restart_policy == "ExitCode" else role.restart_policy
        if role.restart_policy == "ExitCode":
            notify(f"Volcano has no restart policy ExitCode, so the {role.name} gets OnFailure.")
        if seconds := whole_seconds(job.run.running_timeout):
            pod.spec.setdefault("activeDeadlineSeconds", seconds)
        completes = [{"event": "TaskCompleted", "action": "CompleteJob"}] * (some_complete_it and not role.serves)
        after = list(plan.waits_of(role.name, "Ready"))
        task = {"name": role.name, "replicas": role.replicas, "policies": completes, "dependsOn": {"name": after}}
        yield merge_into(dict(rest.get(role.name, {})), task) | {"template": pod.finish()}


def role_labels(plan: Plan, role: str) -> dict[str, str]:
    return {"volcano.sh/job-name": plan.name, "volcano.sh/task-spec": role}


FORMAT = ResourceFormat("Job", VOLCANO_API_VERSION, read, write_spec, role_labels)
