"""Decide, before anything is created, which of a job's settings this machine can honour."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import asdict

from oarlock.backends.base import Notify
from oarlock.backends.local import gpus
from oarlock.backends.local.launch import POOL_VARIABLE
from oarlock.config import Config
from oarlock.errors import FieldPath, InvalidJobError
from oarlock.job.model import Job
from oarlock.job.plan import Plan
from oarlock.text import count, listing, quote

MOST_REPLICAS = 256


def submitter_environment() -> dict[str, str]:
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise InvalidJobError(("working_dir",), "the current folder is gone. Change to one that exists.") from None
    return {**os.environ, "PWD": str(here)}


def admit(
    plan: Plan, code: Path | None, submitter: Mapping[str, str], config: Config, notify: Notify
) -> dict[str, str]:
    """Refuse the job or give its notices. Returns the environment to keep for it."""
    job = plan.job
    if plan.size > MOST_REPLICAS:
        largest = max(plan.roles, key=lambda role: role.replicas)
        problem = f"gives the job {plan.size:,} replicas, and one machine runs {MOST_REPLICAS} at most. Use fewer."
        raise InvalidJobError(("roles", largest.name, "replicas"), problem)
    _check_folders(job, code, Path(submitter["PWD"]))
    _check_mounts(job)
    environment = {name: value for name, value in submitter.items() if name != POOL_VARIABLE}
    configured = config.get("gpus")
    if plan.gpus:
        environment[POOL_VARIABLE] = ",".join(_check_gpus(plan, gpus.gpu_pool(configured, submitter)))
    elif gpus.has_gpus(configured, submitter):
        environment[POOL_VARIABLE] = ""
        if not any(gpus.VISIBLE in role.env for role in plan.roles):
            notify("The job asks for no GPUs, so it sees none. --gpus N gives each replica its own.")
    if unused := list(dict.fromkeys(_for_clusters(plan))):
        notify(f"A local run does not use the job's {listing(unused)}.")
    return environment


def _check_folders(job: Job, code: Path | None, here: Path) -> None:
    if code and not code.is_dir():
        raise InvalidJobError(("code",), f"{quote(str(code))} is not a folder. Name the one that holds the code.")
    if job.sync or (code and Path(job.working_dir or "").is_absolute()):
        return
    folder = (code or here) / (job.working_dir or "")
    if not folder.is_dir():
        fix = "Create it, or leave it out to run in the current folder." if job.working_dir else "Create it again."
        raise InvalidJobError(("working_dir",), f"{quote(str(folder))} is not a folder on this machine. {fix}")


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


def _check_gpus(plan: Plan, pool: list[str]) -> list[str]:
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
                f"{role.resources.gpus} for each replica makes {count(plan.gpus, 'GPU')}, and this machine offers "
                f"{len(pool)}. Ask for fewer, or check nvidia-smi, {gpus.VISIBLE} and 'oarlock config'.",
            )
    return pool


def _for_clusters(plan: Plan) -> Iterator[str]:
    """Settings that cannot change the result of a local run."""
    job = plan.job
    for role in plan.roles:
        given = {"image": role.image, "selector": role.selector, "port": job.roles[role.name].port}
        yield from (name for name, value in given.items() if value)
    yield from (name for name, value in asdict(job.placement).items() if value)
    if job.run.clean_task_policy:
        yield "clean_task_policy"
    if (job.code or job.sync) and Path(job.working_dir or "").is_absolute():
        yield "absolute working_dir (it runs where its code is)"
