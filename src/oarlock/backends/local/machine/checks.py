"""Decide, before anything is created, which of a job's settings this machine can honour."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import asdict

from oarlock.backends.local import machine
from oarlock.backends.local.machine import gpus, stand_ins
from oarlock.backends.local.machine.launch import POOL_VARIABLE
from oarlock.backends.local.machine.pod_template import check_template
from oarlock.config import Config
from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import Notify, join_words, pluralize, quote
from oarlock.formats.kubeflow.resources import RESOURCES
from oarlock.job.cluster import Affinity
from oarlock.job.kubernetes_schema import operator_field_names
from oarlock.job.model import Job
from oarlock.job.passed_variables import passed_values
from oarlock.job.plan import Need, Plan
from oarlock.job.resource_fields import ALREADY_APPLIED

MAX_REPLICAS = 256


def submitter_environment() -> dict[str, str]:
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise InvalidJobError(("working_dir",), "the current folder is gone. Change to one that exists.") from None
    return {**os.environ, "PWD": str(here)}


def check_plan(
    plan: Plan, code: Path | None, submitter: Mapping[str, str], config: Config, notify: Notify
) -> dict[str, str]:
    """Refuse the job or give its notices. Return the environment to store with it."""
    job = plan.job
    check_size(plan)
    notices = list(stand_ins.check(plan))
    unused = [*_unused_settings(plan), *_check_templates(plan, code, submitter)]
    _check_folders(job, code, Path(submitter["PWD"]))
    for need in plan.needs:
        _check_need(need, {**submitter, **job.env}, _folder_of(job.working_dir, code, submitter))
    for service in plan.services:
        machine.services.check(service, submitter)
    _check_mounts(job)
    passed_values(job, submitter)  # A replica inherits them, with all else that the submitter has.
    _check_cluster_needs(plan, submitter, rerun=bool(code and str(code) != job.code))
    environment = {name: value for name, value in submitter.items() if name != POOL_VARIABLE}
    configured = config.get("gpus")
    if plan.gpus:
        environment[POOL_VARIABLE] = ",".join(check_gpus(plan, gpus.gpu_pool(configured, submitter)))
    elif gpus.has_gpus(configured, submitter):
        environment[POOL_VARIABLE] = ""
        if any(gpus.VISIBLE in role.env for role in plan.roles):
            notify(f"The job sets {gpus.VISIBLE} itself, so it may share GPUs with other jobs. --gpus N reserves them.")
        else:
            notify("The job asks for no GPUs, so it sees none. --gpus N gives each replica its own.")
    if unused:
        notify(f"A local run does not use the job's {join_words(dict.fromkeys(unused))}.")
    if job.sync and job.sync.root:
        notify(f"Locally, {job.sync.root} in the command and the variables is changed to where the code is fetched.")
    for notice in notices:
        notify(notice)
    return environment


def check_size(plan: Plan) -> None:
    if plan.size > MAX_REPLICAS:
        largest = max(plan.roles, key=lambda role: role.replicas)
        problem = f"gives the job {plan.size:,} replicas, and one machine runs {MAX_REPLICAS} at most. Use fewer."
        raise InvalidJobError(("roles", largest.name, "replicas"), problem)


def _folder_of(working_dir: str | None, code: Path | None, submitter: Mapping[str, str]) -> Path:
    """Return the folder that now holds the files which a replica's working folder will have."""
    given = Path(working_dir or "")
    return (code or Path(submitter["PWD"])) / ("" if code and given.is_absolute() else given)


def _check_need(need: Need, environment: Mapping[str, str], here: Path) -> None:
    if need.file:
        is_there, fix = os.path.exists(here / need.file), need.fix  # noqa: PTH110 (never raises)
    elif home := environment.get(need.home or ""):
        is_there, fix = bool(shutil.which(str(need.program), path=f"{home}/bin")), f"Check {need.home}, {quote(home)}."
    else:
        is_there, fix = bool(shutil.which(str(need.program), path=environment.get("PATH"))), need.fix
    if not is_there:
        raise InvalidJobError(need.field, f"{need.title} is not on this machine. {fix}")


def _check_templates(plan: Plan, code: Path | None, submitter: Mapping[str, str]) -> Iterator[str]:
    job = plan.job
    for role in (role for role in plan.roles if plan.expands or role.template or not role.has_command):
        here = _folder_of(job.working_dir or role.main.get("workingDir"), code, submitter)
        if not here.is_dir() and not job.sync and not code:
            path = ("working_dir",) if job.working_dir else job.path_of(role.name, "template")
            problem = f"{quote(str(here))} is not a folder on this machine. If it is the image's, give --working-dir."
            raise InvalidJobError(path, problem)
        yield from check_template(plan, role, submitter, here, stand_ins.moved_paths(plan, role))


def _check_folders(job: Job, code: Path | None, here: Path) -> None:
    if code and not code.is_dir():
        raise InvalidJobError(("code",), f"{quote(str(code))} is not a folder. Name the one that holds the code.")
    if job.sync and job.sync.source.startswith("/") and not Path(job.sync.source).exists():
        raise InvalidJobError(("sync", "source"), f"{quote(job.sync.source)} does not exist. Check the path.")
    if job.sync or (code and Path(job.working_dir or "").is_absolute()):
        return
    folder = (code or here) / (job.working_dir or "")
    if not folder.is_dir():
        fix = "Create it, or leave it out." if job.working_dir else "Create it again."
        raise InvalidJobError(("working_dir",), f"{quote(str(folder))} is not a folder on this machine. {fix}")


def _check_cluster_needs(plan: Plan, submitter: Mapping[str, str], *, rerun: bool) -> None:
    job = plan.job
    if job.requirements and not rerun and not Path(job.requirements).is_file():
        raise InvalidJobError(("requirements",), f"{quote(job.requirements)} is not a file. Check the path.")
    for name in job.secret_env:
        if name not in submitter:
            raise InvalidJobError(("secret_env", name), f"needs a cluster's Secret. Locally, export {name} instead.")
    if job.env_from_secrets:
        raise InvalidJobError(
            ("env_from_secrets",), "needs a cluster's Secrets. Locally, export the variables instead."
        )


def _check_mounts(job: Job) -> None:
    """A process sees the machine as it is, so only a mount that changes nothing can be honoured."""
    for at, mount in enumerate(job.mounts):
        source = mount.host_path or mount.file
        if source is None:
            problem = f"claim {quote(mount.claim)} needs a cluster. Locally, pass the data's path to the program."
        elif not Path(source).exists():
            problem = f"{quote(source)} does not exist. Check the path."
        elif Path(mount.path or source).resolve() != Path(source).resolve():
            problem = (
                f"a local run cannot show {quote(source)} at {quote(mount.path)}. Leave out the second path "
                "and have the program read the first, or link one to the other."
            )
        else:
            continue
        raise InvalidJobError(("mounts", at), problem)


def check_gpus(plan: Plan, pool: list[str]) -> list[str]:
    for role in (role for role in plan.roles if role.resources.gpus):
        own = plan.job.roles[role.name]
        if gpus.VISIBLE in role.env:
            at: FieldPath = ("roles", role.name) if gpus.VISIBLE in own.env else ()
            problem = "would give all replicas the same GPUs. Remove it; to choose GPUs, export it before you submit."
            raise InvalidJobError((*at, "env", gpus.VISIBLE), problem)
        if plan.gpus > len(pool):
            at = ("roles", role.name) if own.resources.gpus else ()
            raise InvalidJobError(
                (*at, "resources", "gpus"),
                f"{role.resources.gpus} for each replica makes {pluralize(plan.gpus, 'GPU')}, and this machine offers "
                f"{len(pool)}. Ask for fewer, or check nvidia-smi, {gpus.VISIBLE} and 'oarlock config'.",
            )
    return pool


def _unused_settings(plan: Plan) -> Iterator[str]:
    """Yield the names of the job's settings that cannot change the result of a local run."""
    job, usual_port = plan.job, RESOURCES[plan.job.kind].port
    for role in plan.roles:
        given: dict[str, object] = {
            "image": job.image or job.roles[role.name].image,
            "service account": role.account,
            "selector": role.selector,
            "port": role.port != usual_port,
        }
        given |= {"devices": role.resources.devices, "affinity": role.affinity != Affinity()}
        yield from (name for name, value in given.items() if value)
    operators = [
        name for name in operator_field_names(job.operator_fields or {}) if name not in ("apiVersion", *ALREADY_APPLIED)
    ]
    given = asdict(job.placement) | asdict(job.pod) | {"storage": job.storage, "via": job.via != "jobs"}
    given |= {"clean_task_policy": job.run.clean_task_policy == "All", "sync image": job.sync and job.sync.image}
    given |= {"recover": job.run.recover, "node_timeout": job.run.node_timeout}
    given |= {"namespace": job.namespace, f"settings for its operator ({join_words(operators)})": operators}
    given |= {f"{service.name} image": service.image for service in plan.services}
    given |= {"ssh_secret (your own keys stand in)": job.sync and job.sync.ssh_secret}
    given |= {"secret_env (the exported variables stand in)": job.secret_env}
    yield from (name for name, value in given.items() if value)
    if (job.code or job.sync) and Path(job.working_dir or "").is_absolute():
        yield "absolute working_dir (it runs where its code is)"
