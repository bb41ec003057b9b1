"""Write a plan as a Kubeflow custom resource."""

import copy
from collections.abc import Iterator, Mapping

from oarlock.core.kubeflow import TRAINING_API_VERSION
from oarlock.core.values import whole_seconds
from oarlock.formats.kubeflow import mpi
from oarlock.formats.kubeflow.resources import role_name
from oarlock.formats.metadata import job_metadata
from oarlock.formats.pod_writer import PodDraft, merge_into
from oarlock.frameworks import framework_for
from oarlock.job.plan import Plan
from oarlock.job.schema import JsonObject


def write_resource(plan: Plan, pods: Mapping[str, PodDraft], served: str | None) -> JsonObject:
    job, run, placement = plan.job, plan.job.run, plan.job.placement
    framework, passed_on = framework_for(job.kind), copy.deepcopy(job.operator_fields or {})
    policy: JsonObject = {
        "cleanPodPolicy": run.clean_task_policy,
        "backoffLimit": _backoff_limit(plan),
        "activeDeadlineSeconds": whole_seconds(run.running_timeout) or None,
        "ttlSecondsAfterFinished": whole_seconds(run.ttl_after_finished) or None,
        "suspend": run.suspend or bool(placement.queue_name) or None,
    }
    if placement.gang and "schedulingPolicy" not in passed_on.get("runPolicy", ()):
        policy["schedulingPolicy"] = {"minAvailable": plan.least, "priorityClass": placement.priority}
    passed_on.pop("apiVersion", None)
    spec = merge_into(passed_on, {**framework.resource_fields(job), "runPolicy": policy})
    retrying = "OnFailure" if run.retry else "Never"  # The operator has nothing closer to a retry.
    roles = spec[framework.resource.replicas_field] = {}
    for role in plan.roles:
        roles[role_name(role.name)] = {
            "replicas": role.replicas,
            "restartPolicy": retrying if role.restart_policy == "Never" else role.restart_policy,
            "template": pods[role.name].finish(),
        }
    version, metadata = _version(plan, served), job_metadata(plan)
    if _is_mpi(plan):
        mpi.fit_to_version(plan, spec, version)
    merge_into(
        metadata, {"annotations": {"job-role-sequence": ",".join(map(role_name, placement.role_sequence)) or None}}
    )
    return {"apiVersion": version, "kind": framework.resource.kind, "metadata": metadata, "spec": spec}


def differences(plan: Plan, served: str | None) -> Iterator[str]:
    job, framework = plan.job, framework_for(plan.job.kind)
    if job.run.retry:
        yield (
            "Under the operator, --retry restarts the replica that failed, alone, rather than the whole job. The "
            "resource's backoffLimit is one higher than --retry, since the training operator gives up on reaching it."
        )
    if _is_mpi(plan):
        fields = framework.resource_fields(job) | (job.operator_fields or {})
        yield from mpi.version_differences(plan, fields, _version(plan, served))
    if job.placement.gang:
        yield "The operator schedules a gang only if it was started with --gang-scheduler-name."
    if job.placement.role_sequence:
        yield "Under the operator, role_sequence is only an annotation, job-role-sequence, as Arena writes it."
    for role in plan.roles if framework.resource.port_name else ():
        if (name := role.main.get("name", role.container)) != role.container:
            yield f"The operator wants the container {name} named {role.container}. --via operator renames it."


def _backoff_limit(plan: Plan) -> int | None:
    """Return the backoffLimit. It is one above our count, because the operator stops as soon as restarts reach it."""
    run = plan.job.run
    if run.retry:
        return run.retry + 1
    if plan.expands:  # The job came from a manifest, so its limit goes back unchanged.
        return run.backoff_limit
    return run.max_restarts + 1 if any(role.restart_policy != "Never" for role in plan.roles) else None


def _is_mpi(plan: Plan) -> bool:
    return "mpi" in framework_for(plan.job.kind).options


def _version(plan: Plan, served: str | None) -> str:
    written = (plan.job.operator_fields or {}).get("apiVersion")
    return served or (
        (written if written in mpi.VERSIONS else mpi.VERSIONS[0]) if _is_mpi(plan) else TRAINING_API_VERSION
    )
