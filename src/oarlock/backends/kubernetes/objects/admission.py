"""Decide, before anything is created, which of a job's settings a cluster can honour."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.backends.kubernetes.objects.judge import judge_notices
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import join_words, quote
from oarlock.core.values import timeout_seconds
from oarlock.formats.manifests import differences
from oarlock.job.plan import Plan

_LONGEST_HOST_NAME = 63
_OUR_POD_FIELDS = ("hostname", "hostnameOverride", "subdomain")


def admit(blueprint: Blueprint) -> Iterator[str]:
    """Refuse the job, or give its notices."""
    job = blueprint.job
    _check_pods(blueprint)
    _check_placement(blueprint)
    _check_commands(blueprint)
    if job.code and PurePosixPath(job.working_dir or "").is_absolute():
        yield "The job runs where its code is, so its absolute working_dir is not used."
    if job.pod.host_ipc and job.pod.share_memory:
        yield "With host_ipc, /dev/shm is the node's, so share_memory is not used."
    if job.placement.gang and not job.placement.scheduler:
        yield "--gang without --scheduler works only where the default scheduler has the Coscheduling plugin."
    if job.run.retry and not job.storage and not job.mounts:
        yield "Without --storage, each attempt starts with an empty OARLOCK_OUTPUT_DIR."
    yield from _for_operator(blueprint) if blueprint.via == "operator" else _without_operator(blueprint)
    yield from judge_notices(blueprint)
    if job.storage and not all(role.has_command for role in blueprint.plan.roles):
        yield "The log of a replica with no command is not kept on the claim. Give its command to have that."


def _check_pods(blueprint: Blueprint) -> None:
    job = blueprint.job
    for role in blueprint.plan.roles:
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


def _check_commands(blueprint: Blueprint) -> None:
    job = blueprint.job
    for role in blueprint.plan.roles:
        if job.requirements and not role.has_command:
            problem = f"needs a command, and the {role.name} runs one that is not the job's. Put them in the image."
            raise InvalidJobError(("requirements",), problem)
        if job.tensorboard.enabled and not re.match(r"/.|\w+://", logdir := blueprint.logdir(role)):
            raise InvalidJobError(
                ("tensorboard", "logdir"), f"{quote(logdir)} cannot be mounted. Give a full path or a URL."
            )


def _check_placement(blueprint: Blueprint) -> None:
    job, placement = blueprint.job, blueprint.job.placement
    if placement.queue_name and blueprint.via == "driver":
        problem = (
            f"cannot be had with {blueprint.driver_reason}, which needs a driver: Kueue would admit the driver "
            "and not its replicas. Drop one of the two, or use --via operator."
        )
        raise InvalidJobError(("placement", "queue_name"), problem)
    if placement.queue_name and job.run.suspend:
        raise InvalidJobError(
            ("run", "suspend"), "cannot be had in a queue, where Kueue decides when it starts. Drop one."
        )
    if placement.gang and placement.role_sequence:
        raise InvalidJobError(
            ("placement", "gang"), "starts all roles together, and role_sequence one by one. Drop one."
        )


def _for_operator(blueprint: Blueprint) -> Iterator[str]:
    job, plan = blueprint.job, blueprint.plan
    if timeout_seconds(job.run.starting_timeout):
        raise InvalidJobError(("run", "starting_timeout"), "is not known to the operator. Drop it, or --via operator.")
    for role in plan.roles:
        if len(f"{plan.name}-{role.name}-{role.replicas - 1}") > _LONGEST_HOST_NAME:
            raise InvalidJobError(
                ("name",), f"{quote(plan.name)} makes the {role.name}'s host names too long. Shorten it."
            )
    yield from differences(plan, blueprint.served)


def _without_operator(blueprint: Blueprint) -> Iterator[str]:
    job, plan = blueprint.job, blueprint.plan
    for role in plan.roles:
        for key in _OUR_POD_FIELDS if blueprint.has_services or blueprint.via == "driver" else ():
            if key in role.template.get("spec", ()):
                problem = "is set for each replica, so that its peers find it. Remove it, or use --via operator."
                raise InvalidJobError((*job.path_of(role.name, "template"), "spec", key), problem)
    if job.placement.kube_queue:
        yield "The job starts at once: --queue is for kube-queue, under --via operator. Kueue's is --queue-name."
    policy = (job.operator_fields or {}).get("runPolicy", {})
    if "schedulingPolicy" in policy and not job.placement.gang:
        yield "schedulingPolicy is used with --via operator, or with --gang and the --scheduler that is to apply it."
    fields = job.operator_fields or {}
    given = [*policy, *fields.get("elasticPolicy", ()), *fields]
    if unused := [key for key in given if key in ("managedBy", "metrics", "mainContainer", "sshAuthMountPath")]:
        yield f"Only --via operator uses the job's {join_words(unused)}."
    if blueprint.via == "indexed":
        yield from _without_driver(plan)


def _without_driver(plan: Plan) -> Iterator[str]:
    lead = plan.roles[0]
    if plan.clean_policy == "None" and plan.size > 1:
        yield "Kubernetes deletes the pods that still run when this job ends. --via driver keeps them."
    if not lead.has_command:
        yield (
            "With no command to wrap, the job ends as soon as its lead does, and a replica that exits with 0 when "
            "it is told to end counts as finished. --via driver has neither limit."
        )
    if lead.sidecars:
        yield "Sidecars start first, and are restarted until training ends. With --via driver, they run once beside it."
    if (
        len(plan.roles) > 1
        and plan.expands
        and re.search(r"HOSTNAME|\bhostname\b|metadata\.name\b", plan.text_of(lead))
    ):
        yield "Host names here count through all roles, and do not hold the role. With --via driver they end in ROLE-N."
