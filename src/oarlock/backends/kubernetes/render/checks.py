"""Decide, before anything is created, which of a job's settings a cluster can honour."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from oarlock.backends.kubernetes.render import evaluation, gang
from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.backends.kubernetes.render.folders import shared_path
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import join_words, quote
from oarlock.core.values import path_in_output
from oarlock.formats.pod_writer import PodDraft
from oarlock.job.model import Job
from oarlock.job.plan import Plan
from oarlock.job.resource_fields import ONLY_FOR_OPERATORS
from oarlock.job.status import MODEL_NAME, MODEL_SOURCE

MAX_HOST_NAME_LENGTH = 63
_KUBEFLOW_FIELDS = ("managedBy", "metrics", "mainContainer", "sshAuthMountPath")
_OUR_POD_FIELDS = ("hostname", "hostnameOverride", "subdomain")


def check_plan(context: RenderContext) -> Iterator[str]:
    """Refuse the job, or yield its notices."""
    job = context.job
    _check_pods(context)
    _check_placement(context)
    _check_commands(context)
    if job.code and PurePosixPath(job.working_dir or "").is_absolute():
        yield "The job runs where its code is, so its absolute working_dir is not used."
    if job.pod.host_ipc and job.pod.share_memory:
        yield "With host_ipc, /dev/shm is the node's, so share_memory is not used."
    if job.placement.gang and not job.placement.scheduler:
        yield "--gang without --scheduler works only where the default scheduler has the Coscheduling plugin."
    if (
        (job.run.retry or job.run.recover)
        and not (job.storage or job.mounts)
        and context.mode.wraps_commands(context.plan)
    ):
        yield "Without --storage, each attempt starts with an empty OARLOCK_OUTPUT_DIR."
    if _gives_a_model(context.job) and not job.storage:
        yield "Without --storage, the job's output does not outlive its pods, so no version of its model is made."
    yield from late_model_notices(context.job) if job.run.ttl_after_finished else ()
    yield from context.mode.check(context)
    yield from evaluation.notices(context)
    if job.storage and not all(role.has_command for role in context.plan.roles):
        yield "The log of a replica with no command is not kept on the claim. Give its command to have that."


def _gives_a_model(job: Job) -> bool:
    return MODEL_NAME in job.labels and bool(path_in_output(job.annotations.get(MODEL_SOURCE, "")))


def late_model_notices(job: Job) -> Iterator[str]:
    """This is for a job that is deleted by itself: after its TTL, or by its cron."""
    if _gives_a_model(job) and job.storage:
        yield (
            "Its model is registered by the next command that waits for the job or reads the models. If the job is "
            "gone by then, it is not. A pipeline's register step needs no such command."
        )


def _check_pods(context: RenderContext) -> None:
    job = context.job
    for role in context.plan.roles if context.mode.wraps_commands(context.plan) else ():
        if not role.image:
            raise InvalidJobError(
                job.path_of(role.name, "image"),
                f"is missing: a cluster needs one for the {role.name}. Give one that has sh.",
            )
        if role.image != role.image.strip():
            raise InvalidJobError(
                job.path_of(role.name, "image"), f"{quote(role.image)} starts or ends with a space. Remove it."
            )
    for field, keys in (("labels", job.labels), ("annotations", job.annotations)):
        for key in (key for key in keys if key.startswith("oarlock/")):
            raise InvalidJobError((field, key), f"{quote(key)} is Oarlock's own. Use another prefix.")
    for at, mount in enumerate(job.mounts):
        path = PurePosixPath(mount.path or mount.host_path or "/")
        if path.is_relative_to("/oarlock") and not path.parent.is_relative_to("/oarlock/work"):
            raise InvalidJobError(("mounts", at), f"{quote(str(path))} is where Oarlock's files go. Use another path.")
    if job.sync and job.sync.source.startswith("/"):
        raise InvalidJobError(
            ("sync", "source"), f"{quote(job.sync.source)} is on this machine. Give a URL, or use --code."
        )


def _check_commands(context: RenderContext) -> None:
    job = context.job
    for role in context.plan.roles:
        if job.requirements and not role.has_command:
            problem = f"needs a command, and the {role.name} runs one that is not the job's. Put them in the image."
            raise InvalidJobError(("requirements",), problem)
        for service in context.plan.services:
            if not re.match(r"/.|\w+://", folder := shared_path(service.reads, context.plan, role)):
                raise InvalidJobError(
                    service.reads.field, f"{quote(folder)} cannot be mounted. Give a full path or a URL."
                )


def _check_placement(context: RenderContext) -> None:
    placement = context.job.placement
    if placement.gang and placement.role_sequence:
        raise InvalidJobError(
            ("placement", "gang"), "starts all roles together, and role_sequence one by one. Drop one."
        )
    if gang.group_kind(context) and any(role.after for role in context.job.roles.values()):
        raise InvalidJobError(("placement", "gang"), "starts all roles together, but some wait for others. Drop it.")


def check_without_operator(context: RenderContext, *, sets_host_names: bool) -> Iterator[str]:
    """Check the settings that only an operator can honour."""
    job, plan = context.job, context.plan
    for role in plan.roles:
        for key in _OUR_POD_FIELDS if sets_host_names else ():
            if key in role.template.get("spec", ()):
                problem = "is set for each replica, so that its peers find it. Remove it, or use --via operator."
                raise InvalidJobError((*job.path_of(role.name, "template"), "spec", key), problem)
    for role in plan.roles:
        if plan.domain and len(host := f"{plan.host_stem(role)}-{role.replicas - 1}") > MAX_HOST_NAME_LENGTH:
            problem = f"makes the host name {quote(host)} longer than {MAX_HOST_NAME_LENGTH} characters. Shorten it."
            raise InvalidJobError(("name",), problem)
    if not job.storage and (unshared := _unshared_folders(plan)):
        yield (
            f"Without --storage, each pod has its own {join_words(unshared)}, "
            "so what one role puts there does not reach the others."
        )
    if job.placement.kube_queue:
        yield "The job starts at once: --queue is for kube-queue, under --via operator. Kueue's is --queue-name."
    policy = (job.operator_fields or {}).get("runPolicy", {})
    if "schedulingPolicy" in policy and not job.placement.gang:
        yield (
            f"The job's schedulingPolicy ({join_words(policy['schedulingPolicy']) or 'empty'}) is used only with "
            "--via operator, or with --gang and the --scheduler that is to apply it."
        )
    if "minResources" in policy.get("schedulingPolicy", ()) and job.placement.scheduler == "volcano":
        yield "Volcano may count minResources against its queue until the job is deleted. Add --ttl-after-finished."
    fields = job.operator_fields or {}
    given = [*policy, *fields.get("elasticPolicy", ()), *fields]
    if unused := [key for key in given if key in (*_KUBEFLOW_FIELDS, *ONLY_FOR_OPERATORS)]:
        yield f"Only --via operator uses the job's {join_words(unused)}."


def _unshared_folders(plan: Plan) -> list[str]:
    pods = ((role, PodDraft(role.template, role.container)) for role in plan.roles)
    mounted = [mount.path for mount in plan.job.mounts if mount.path]
    unshared = (path for role, pod in pods for path in role.shared_folders if not pod.mount_holding(path))
    return sorted({path for path in unshared if not any(map(PurePosixPath(path).is_relative_to, mounted))})
