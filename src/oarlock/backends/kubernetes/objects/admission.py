"""Decide, before anything is created, which of a job's settings a cluster can honour."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from oarlock.backends.kubernetes.common.record import DRIVER_ACCOUNT
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.errors import InvalidJobError
from oarlock.job.model import RunPolicy
from oarlock.rules.lifecycle import limit
from oarlock.text import quote

_LONGEST_HOST_NAME = 63


def admit(blueprint: Blueprint) -> Iterator[str]:
    """Refuse the job, or give its notices."""
    job = blueprint.job
    _check_pods(blueprint)
    _check_placement(blueprint)
    if job.code and PurePosixPath(job.working_dir or "").is_absolute():
        yield "The job runs where its code is, so its absolute working_dir is not used."
    if job.pod.host_ipc and job.pod.share_memory:
        yield "With host_ipc, /dev/shm is the node's, so share_memory is not used."
    if job.placement.gang and not job.placement.scheduler:
        yield "--gang without --scheduler works only where the default scheduler has the Coscheduling plugin."
    if job.run.retry and not job.storage and not job.mounts:
        yield "Without --storage, each attempt starts with an empty OARLOCK_OUTPUT_DIR."
    if blueprint.via == "operator":
        yield from _for_operator(blueprint)
    elif blueprint.via == "indexed" and job.run.clean_task_policy == "None":
        yield "Kubernetes deletes the pods that still run when this job ends. --via driver keeps them."


def rights_notice() -> str:
    return (
        f"The driver also needs the Role, RoleBinding and ServiceAccount {DRIVER_ACCOUNT}, which submit creates once."
    )


def _check_pods(blueprint: Blueprint) -> None:
    job = blueprint.job
    for role in blueprint.plan.roles:
        if not role.image:
            raise InvalidJobError(
                ("image",), f"is missing: a cluster needs one for the {role.name}. Give one that has sh."
            )
        if role.image != role.image.strip():
            raise InvalidJobError(("image",), f"{quote(role.image)} starts or ends with a space. Remove it.")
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
    if limit(job.run.starting_timeout):
        raise InvalidJobError(
            ("run", "starting_timeout"), "is not known to Kubeflow's operator. Drop it, or --via operator."
        )
    for role in plan.roles:
        if len(f"{plan.name}-{role.name}-{role.replicas - 1}") > _LONGEST_HOST_NAME:
            raise InvalidJobError(
                ("name",), f"{quote(plan.name)} makes the {role.name}'s host names too long. Shorten it."
            )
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
