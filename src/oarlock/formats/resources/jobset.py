"""Read and write a JobSet. A TrainJob's runtime holds the spec of one too."""

import copy
from collections.abc import Callable, Collection, Mapping
from graphlib import TopologicalSorter

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.kubeflow import JOBSET_API_VERSION
from oarlock.core.text import quote, spelling_hint
from oarlock.core.values import whole_seconds
from oarlock.formats.draft import Draft, FindRuntime
from oarlock.formats.metadata import read_metadata, read_resource, read_seconds, read_suspend
from oarlock.formats.pod_reader import read_pods
from oarlock.formats.pod_writer import PodDraft, merge_into
from oarlock.formats.resources.base import ResourceFormat, by_name, keep_rest, note_unready_waits
from oarlock.frameworks import framework_for
from oarlock.frameworks.jobset import LABEL, child_job, settings
from oarlock.job.kubernetes_schema import METADATA, POD_TEMPLATE
from oarlock.job.plan import Plan
from oarlock.job.resource_fields import BATCH_JOB, JOBSET
from oarlock.job.schema import JsonObject, object_of

_REPLICATED_JOB = object_of(
    "name groupName",
    replicas=int,
    dependsOn=[object_of("name", status=("Ready", "Complete"))],
    template=object_of(metadata=METADATA, spec=BATCH_JOB | object_of(template=POD_TEMPLATE)),
)
SPEC = JOBSET | object_of(
    replicatedJobs=[_REPLICATED_JOB],
    successPolicy=object_of(operator=("All", "Any"), targetReplicatedJobs=[str]),
    startupPolicy=object_of(startupPolicyOrder=("AnyOrder", "InOrder")),
    coordinator=object_of("replicatedJob", jobIndex=int, podIndex=int),
    suspend=bool,
    ttlSecondsAfterFinished=int,
)
_DEFAULT_BACKOFF_LIMIT = 6
_JOB_RULES = {
    "podFailurePolicy": "treats failures by their exit codes or conditions, and a restart policy only by role.",
    "backoffLimitPerIndex": "counts restarts for each pod, and Oarlock counts them for the whole job.",
    "maxFailedIndexes": "lets some pods fail, and here one that fails ends the attempt.",
    "successPolicy": "lets some of a Job's pods decide, and here all of a role's do.",
}

_Jobs = Mapping[str, tuple[JsonObject, FieldPath]]


def read(manifest: JsonObject, _: FindRuntime) -> Draft:
    draft, resource = read_resource(manifest, "JobSet", [JOBSET_API_VERSION, "jobset.x-k8s.io/v1alpha1"], SPEC)
    draft.set(("kind",), ("kind",), "jobset")
    read_metadata(draft, resource)
    read_spec(draft, resource["spec"], ("spec",))
    keep_rest(draft, resource["spec"])
    return draft


def read_spec(draft: Draft, spec: JsonObject, path: FieldPath) -> None:
    """Move what a job has fields for from the spec into the draft, which has its kind."""
    jobs = by_name(spec.get("replicatedJobs", []), (*path, "replicatedJobs"))
    awaited = {each.get("name") for job, _ in jobs.values() for each in job.get("dependsOn", ()) if _is_complete(each)}
    draft.set(("roles",), (*path, "replicatedJobs"), {name: {} for name in sorted(jobs, key=awaited.__contains__)})
    subdomain = spec.get("network", {}).pop("subdomain", None) or draft.fields.get("name")
    if subdomain != draft.fields.get("name"):
        draft.set(("jobset", "subdomain"), (*path, "network", "subdomain"), subdomain)
    for key in [key for key, is_on in spec.get("network", {}).items() if is_on]:
        del spec["network"][key]  # Both are on by default.
    templates = {name: _read_job(draft, name, *jobs[name], subdomain) for name in draft.fields["roles"]}
    _read_order(draft, spec, jobs, path)
    note_unready_waits(draft, templates)
    read_pods(draft, templates, framework_for(draft.fields["kind"]))
    _read_deadline(draft, jobs)
    _read_success(draft, spec.pop("successPolicy", {}), (*path, "successPolicy"))
    _read_failure(draft, spec.get("failurePolicy", {}), (*path, "failurePolicy"))
    if coordinator := spec.pop("coordinator", None):
        pod = f"{coordinator.get('replicatedJob')}-{coordinator.get('jobIndex', 0)}-{coordinator.get('podIndex', 0)}"
        draft.set(("jobset", "coordinator"), (*path, "coordinator"), pod)
    if spec.get("volumeClaimPolicies"):
        why = "makes claims that belong to the job, and Oarlock mounts only those that exist or stand in its file."
        draft.needs_operator((*path, "volumeClaimPolicies"), why)
    read_suspend(draft, (*path, "suspend"), spec.pop("suspend", False))
    ttl = "ttlSecondsAfterFinished"
    read_seconds(draft, "ttl_after_finished", (*path, ttl), spec.pop(ttl, None))


def _is_complete(dependency: JsonObject) -> bool:
    return dependency.get("status") == "Complete"


def _read_job(
    draft: Draft, name: str, job: JsonObject, path: FieldPath, subdomain: str | None
) -> tuple[JsonObject, FieldPath]:
    """Read one replicated job, and return its pod template."""
    spec, within = job.get("template", {}).get("spec", {}), (*path, "template", "spec")
    template, copies, pods = spec.pop("template", {}), job.pop("replicas", 1), spec.pop("parallelism", 1)
    if copies not in (0, 1):
        draft.set(("jobset", "copies", name), (*path, "replicas"), copies)
    if spec.get("completions", pods) > pods:
        why = f"runs {spec['completions']} pods, {pods} at a time, and a role's replicas all run at once."
        draft.needs_operator((*within, "completions"), why)
    else:
        pods = spec.pop("completions", pods)
    draft.set(("roles", name, "replicas"), (*within, "parallelism"), pods if copies else 0)
    for key in spec.keys() & _JOB_RULES:
        draft.needs_operator((*within, key), _JOB_RULES[key])
    for key, usual in (("completionMode", "Indexed"), ("suspend", False)):
        if spec.get(key) == usual:
            del spec[key]
    if template.get("spec", {}).get("subdomain", "") == subdomain:
        del template["spec"]["subdomain"]
    template.get("spec", {}).pop("restartPolicy", None)  # With either, a pod is tried again up to the limit.
    if limit := spec.pop("backoffLimit", 0 if "backoffLimitPerIndex" in spec else _DEFAULT_BACKOFF_LIMIT):
        draft.set(("roles", name, "restart_policy"), (*within, "backoffLimit"), "OnFailure")
        most = max(limit, draft.fields.get("run", {}).get("backoff_limit", 0))
        draft.set(("run", "backoff_limit"), (*within, "backoffLimit"), most)
    return template, (*within, "template")


def _read_order(draft: Draft, spec: JsonObject, jobs: _Jobs, path: FieldPath) -> None:
    if spec.pop("startupPolicy", {}).get("startupPolicyOrder") == "InOrder":
        for before, name in zip(jobs, list(jobs)[1:], strict=False):
            draft.set(("roles", name, "after", before), (*path, "startupPolicy"), "Ready")
    for name, (job, where) in jobs.items():
        for at, each in enumerate(job.pop("dependsOn", ())):
            other = _known(each.get("name", ""), jobs, (*where, "dependsOn", at, "name"))
            draft.set(("roles", name, "after", other), (*where, "dependsOn", at), each.get("status", "Ready"))


def _known(name: str, jobs: Collection[str], path: FieldPath) -> str:
    if name not in jobs:
        raise InvalidJobError(path, f"{quote(name)} is not a replicated job. {spelling_hint(name, jobs)}")
    return name


def _read_deadline(draft: Draft, jobs: _Jobs) -> None:
    key = "activeDeadlineSeconds"
    specs = [(job.get("template", {}).get("spec", {}), (*path, "template", "spec", key)) for job, path in jobs.values()]
    deadlines = [(spec[key], path) for spec, path in specs if key in spec]
    if deadlines and all(spec.get(key) == deadlines[0][0] for spec, _ in specs):
        read_seconds(draft, "running_timeout", deadlines[0][1], deadlines[0][0])
        for spec, _ in specs:
            del spec[key]
    elif deadlines:
        draft.needs_operator(deadlines[0][1], "differs between the replicated jobs, and a job has one deadline.")


def _read_success(draft: Draft, policy: JsonObject, path: FieldPath) -> None:
    roles, targets = draft.fields["roles"], policy.get("targetReplicatedJobs", [])
    for at, name in enumerate(targets):
        _known(name, roles, (*path, "targetReplicatedJobs", at))
    for name in roles.keys() - targets if targets else ():
        draft.set(("roles", name, "serves"), (*path, "targetReplicatedJobs"), True)
    draft.set(("succeeds_with",), (*path, "operator"), "any" if policy.get("operator") == "Any" else None)


def _read_failure(draft: Draft, policy: JsonObject, path: FieldPath) -> None:
    """A failure is retried or it is not, whichever role and reason it has."""
    restarts, rules = policy.get("maxRestarts", 0), policy.get("rules", [])
    for at, rule in enumerate(rules):
        action, fits_all = (
            rule.get("action"),
            not any(value for key, value in rule.items() if key not in ("name", "action")),
        )
        if action == "FailJobSet" and fits_all and at == 0:
            restarts = 0
        elif action not in ("RestartJobSet", *(("FailJobSet", "RestartJob") if restarts == 0 else ())):
            why = f"is {action} for some failures, and Oarlock retries the whole job after any, up to maxRestarts."
            draft.needs_operator((*path, "rules", at), why)
            return
        if fits_all:
            break
    draft.set(("run", "retry"), (*path, "maxRestarts"), restarts or None)
    for key in ("maxRestarts", "rules", *(["restartStrategy"] * (policy.get("restartStrategy") == "Recreate"))):
        policy.pop(key, None)


def write_spec(plan: Plan, pods: Mapping[str, PodDraft], notify: Callable[[str], None]) -> JsonObject:
    job, own = plan.job, settings(plan.job)
    names = {role.name: child_job(job, role.name).replicated_job for role in plan.roles}
    jobs = {}
    for role in (role for role in plan.roles if not child_job(job, role.name).position):
        name, pod, is_restarted = names[role.name], pods[role.name], role.restart_policy != "Never"
        pod.spec["restartPolicy"] = "Never"  # Unlike OnFailure, this keeps a failed pod's log, and suits every policy.
        spec = {
            "parallelism": role.replicas,
            "completions": role.replicas,
            "backoffLimit": job.run.max_restarts if is_restarted else 0,
            "activeDeadlineSeconds": whole_seconds(job.run.running_timeout) or None,
        }
        after = {names[other]: state for other, state in job.roles[role.name].after.items() if other in names}
        dependencies = [{"name": other, "status": state} for other, state in after.items()]
        entry = {"name": name, "replicas": own.copies.get(name, 1), "dependsOn": dependencies}
        jobs[name] = merge_into({}, entry | {"template": {"spec": spec}})
        jobs[name]["template"]["spec"]["template"] = pod.finish()
        if role.restart_policy not in ("Never", "OnFailure"):
            notify(f"A JobSet has no restart policy {role.restart_policy}, so the {role.name} gets OnFailure.")
    # A replicated job may depend only on those before it.
    waits = {name: [each["name"] for each in entry.get("dependsOn", ())] for name, entry in jobs.items()}
    ordered = [jobs[name] for name in TopologicalSorter(waits).static_order()]
    deciding = list(dict.fromkeys(names[role.name] for role in plan.roles if not role.serves))
    success = {"operator": (job.succeeds_with or "all").capitalize(), "targetReplicatedJobs": deciding}
    fields = {
        "successPolicy": success if job.succeeds_with or len(deciding) < len(jobs) else None,
        "failurePolicy": {"maxRestarts": job.run.retry or None},
        "network": {"subdomain": own.subdomain},
        "coordinator": own.coordinator and _coordinator(own.coordinator),
        "suspend": job.run.suspend or None,
        "ttlSecondsAfterFinished": whole_seconds(job.run.ttl_after_finished) or None,
    }
    rest = {key: copy.deepcopy(value) for key, value in (job.operator_fields or {}).items() if key in JOBSET}
    for at, rule in enumerate(rest.get("failurePolicy", {}).get("rules", ())):
        rule.setdefault("name", f"failurePolicyRule{at}")  # The CRD asks for it before the webhook would add this one.
    for entry in (entry for entry in rest.get("replicatedJobs", ()) if entry["name"] in jobs):
        if "backoffLimitPerIndex" in entry.get("template", {}).get("spec", ()):
            del jobs[entry["name"]]["template"]["spec"]["backoffLimit"]
        merge_into(jobs[entry["name"]], entry)
    return merge_into(rest, fields) | {"replicatedJobs": ordered}


def _coordinator(pod: str) -> JsonObject:
    name, *indexes = pod.rsplit("-", 2)
    numbers = (int(each) if each.isdigit() else 0 for each in indexes)
    return {"replicatedJob": name, **dict(zip(("jobIndex", "podIndex"), numbers, strict=False))}


def role_labels(plan: Plan, role: str) -> dict[str, str]:
    return {f"{LABEL}jobset-name": plan.name, f"{LABEL}replicatedjob-name": child_job(plan.job, role).replicated_job}


FORMAT = ResourceFormat("JobSet", JOBSET_API_VERSION, read, write_spec, role_labels)
