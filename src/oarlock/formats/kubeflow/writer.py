"""From a plan to a custom resource."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from oarlock.errors import InvalidJobError
from oarlock.formats.kubeflow import API_VERSION, KUBE_QUEUE, QUEUE_LABEL
from oarlock.formats.kubeflow.defaults import kubeflow_defaults
from oarlock.formats.kubeflow.resources import role_name
from oarlock.formats.pod_writer import PodDraft, lay_over, write_pod
from oarlock.frameworks import framework_for
from oarlock.frameworks.planning import make_plan
from oarlock.job.forms import Data
from oarlock.job.model import Job, RunPolicy
from oarlock.job.plan import SET_BY_BACKENDS, Plan, RolePlan
from oarlock.job.template import OPERATOR_LABEL
from oarlock.job.values import whole_seconds
from oarlock.text import Notify, listing, log_notice

_STAND_INS = {"OARLOCK_OUTPUT_DIR": "/tmp", "OARLOCK_LOGDIR": "/tmp/tensorboard", "OARLOCK_ATTEMPT": "1"}


def kubeflow_manifest(job: Job, *, notify: Notify = log_notice) -> dict[str, Any]:
    """The job as a custom resource that needs nothing of Oarlock's. Notices name what that cannot hold."""
    plan = make_plan(job)
    for role in (role for role in plan.roles if not role.image):
        raise InvalidJobError(("image",), f"is missing: a manifest needs one for the {role.name}. Give one.")
    resource = write_resource(plan, {role.name: _plain_pod(plan, role) for role in plan.roles})
    lay_over(resource["metadata"], {"namespace": plan.job.namespace})
    for notice in (*plan.notices, *differences(plan), *_left_out(plan)):
        notify(notice)
    return kubeflow_defaults(resource, notify=notify)


def write_resource(plan: Plan, pods: Mapping[str, PodDraft]) -> Data:
    job, run, placement = plan.job, plan.job.run, plan.job.placement
    framework, passed_on = framework_for(job.kind), copy.deepcopy(job.operator_fields or {})
    policy: Data = {
        "cleanPodPolicy": run.clean_task_policy,
        "backoffLimit": _backoff_limit(plan),
        "activeDeadlineSeconds": whole_seconds(run.running_timeout) or None,
        "ttlSecondsAfterFinished": whole_seconds(run.ttl_after_finished) or None,
        "suspend": run.suspend or bool(placement.queue_name) or None,
    }
    if placement.gang and "schedulingPolicy" not in passed_on.get("runPolicy", ()):
        policy["schedulingPolicy"] = {"minAvailable": plan.least, "priorityClass": placement.priority}
    spec = lay_over(passed_on, {**framework.resource_fields(job), "runPolicy": policy})
    retrying = "OnFailure" if run.retry else "Never"  # The nearest that the operator has.
    roles = spec[framework.resource.replicas_field] = {}
    for role in plan.roles:
        roles[role_name(role.name)] = {
            "replicas": role.replicas,
            "restartPolicy": retrying if role.restart_policy == "Never" else role.restart_policy,
            "template": pods[role.name].finish(),
        }
    metadata = job_metadata(plan)
    lay_over(
        metadata, {"annotations": {"job-role-sequence": ",".join(map(role_name, placement.role_sequence)) or None}}
    )
    return {"apiVersion": API_VERSION, "kind": framework.resource.kind, "metadata": metadata, "spec": spec}


def job_metadata(plan: Plan) -> Data:
    job = plan.job
    labels = {**job.labels, QUEUE_LABEL: job.placement.queue_name}
    annotations = job.annotations | (KUBE_QUEUE if job.placement.kube_queue else {})
    return lay_over({"name": plan.name}, {"labels": labels, "annotations": annotations})


def differences(plan: Plan) -> Iterator[str]:
    """Notices of settings that mean something else to the operator."""
    job = plan.job
    if job.run.retry:
        yield "Under the operator, --retry restarts the replica that failed, alone, rather than the whole job."
    if job.run.finish_timeout != RunPolicy().finish_timeout or any(
        role.serves is not None for role in job.roles.values()
    ):
        yield "The operator waits for no peer once the job has succeeded, so finish_timeout and serves are not used."
    if job.placement.gang:
        yield "The operator schedules a gang only if it was started with --gang-scheduler-name."
    if job.placement.role_sequence:
        yield "Under the operator, role_sequence is only an annotation, job-role-sequence, as Arena writes it."
    for role in plan.roles:
        if (name := role.main.get("name", role.container)) != role.container:
            yield f"The operator wants the container {name} named {role.container}. --via operator renames it."


def _backoff_limit(plan: Plan) -> int | None:
    """The operator gives up when restarts reach the limit, so it cuts the last one short."""
    run = plan.job.run
    if run.retry:
        return run.retry + 1
    if plan.expands:  # It came from a manifest, and goes back as it was.
        return run.backoff_limit
    return run.most_restarts + 1 if any(role.restart_policy != "Never" for role in plan.roles) else None


def _plain_pod(plan: Plan, role: RolePlan) -> PodDraft:
    job = plan.job
    stand_ins = _STAND_INS | {"OARLOCK_JOB": plan.name}
    defaults = {name: value for name, value in stand_ins.items() if name in plan.text_of(role)}
    if not plan.expands:
        helpful = {name: value for name, value in role.env.items() if name not in role.operator_env}
        defaults |= role.thread_variables() | {name: value for name, value in helpful.items() if isinstance(value, str)}
    peers = {f"{OPERATOR_LABEL}job-name": plan.name, f"{OPERATOR_LABEL}replica-type": role.name}
    pod = write_pod(plan, role, peers, defaults, {})
    if not plan.expands:
        lay_over(pod.template, {"metadata": {"labels": job.labels, "annotations": job.annotations}})
    return pod


def _left_out(plan: Plan) -> Iterator[str]:
    job = plan.job
    given = {
        "code": job.code,
        "requirements": job.requirements,
        "storage": job.storage,
        "mounted files": any(mount.file for mount in job.mounts),
        "tensorboard": job.tensorboard.enabled,
        "starting_timeout": whole_seconds(job.run.starting_timeout),
        "driver": job.via == "driver",
    }
    if lost := [name for name, value in given.items() if value]:
        yield f"A manifest cannot hold the job's {listing(lost)}. Left out."
    text = "\n".join(map(plan.text_of, plan.roles))
    if named := [name for name in SET_BY_BACKENDS if name in text]:
        yield f"The job names {listing(named)}, which the operator does not set. Its folders are each pod's own /tmp."
    ours = {
        name: None
        for role in plan.roles
        for name, value in role.env.items()
        if not plan.expands and not isinstance(value, str) and name not in role.operator_env
    }
    if ours:
        yield f"Only Oarlock sets {listing(ours)}. A program that reads that needs --via operator instead."
