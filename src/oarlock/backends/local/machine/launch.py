"""Turn a plan into the commands that this machine starts."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from oarlock.backends.local.machine import LOOPBACK, stand_ins
from oarlock.backends.local.machine.pod_template import expand_like_kubelet
from oarlock.backends.local.state.folder import JobFolder
from oarlock.core.states import replica_name
from oarlock.job.plan import KEY_VARIABLE, SCRIPTS, Host, IfFirst, Index, Part, Plan, Port, RolePlan, Scratch, Uid
from oarlock.job.services import SharedFolder
from oarlock.job.sync import plan_fetch

POOL_VARIABLE = "OARLOCK_GPU_POOL"
"""In a job's stored environment, this lists the GPUs that it may be given. It is absent on a machine with none."""


class Launch(NamedTuple):
    name: str
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    """These are added to the submitter's environment."""
    memory: int | None = None
    gpus: Sequence[str] = ()


class Allocation(NamedTuple):
    """What an attempt was given: a port for each replica, and the GPUs of all of them, in their order."""

    uid: str
    attempt: int
    ports: Sequence[int | str]
    gpus: Sequence[str]
    key: str
    """Random text by which the replicas recognise each other."""


def working_folder(plan: Plan, folder: JobFolder, submitter: Mapping[str, str], role: RolePlan | None = None) -> Path:
    given = Path(plan.job.working_dir or (role.main.get("workingDir", "") if role else ""))
    if plan.job.code or plan.job.sync:
        return folder.work if given.is_absolute() else folder.work / given
    return Path(submitter["PWD"]) / given


def shared_path(shared: SharedFolder, plan: Plan, folder: JobFolder, submitter: Mapping[str, str]) -> str:
    if not (given := shared.local_path):
        return str(folder.output / shared.in_output)
    return given if "://" in given else str(working_folder(plan, folder, submitter) / given)


def setup_steps(plan: Plan, folder: JobFolder, submitter: Mapping[str, str]) -> list[Launch]:
    """Return the commands that run once, before the first attempt, to fetch the code and install the requirements."""
    job, cwd = plan.job, working_folder(plan, folder, submitter)
    steps = []
    if job.sync:
        fetch = plan_fetch(job)
        steps += [Launch("sync", command, cwd, fetch.env) for command in fetch.commands]
    if job.requirements:
        file = Path(job.requirements)
        if job.code and file.is_relative_to(job.code) and (copy := folder.work / file.relative_to(job.code)).exists():
            file = copy
        python = "python" if shutil.which("python", path=job.env.get("PATH", submitter.get("PATH"))) else "python3"
        command = [python, str(SCRIPTS / "install_requirements.py"), str(folder.packages), str(file)]
        steps.append(Launch("requirements", command, cwd, job.env))
    return steps


def launches(plan: Plan, folder: JobFolder, submitter: Mapping[str, str], allocation: Allocation) -> Iterator[Launch]:
    ports = {(role.name, index): port for (role, index), port in zip(plan.replicas(), allocation.ports, strict=True)}
    free_gpus, plan = iter(allocation.gpus), stand_ins.on_loopback(plan)

    def fill(part: Part, role: str, index: int) -> str:
        match part:
            case str():
                return part
            case Host():
                return LOOPBACK
            case Port():
                return str(ports[(part.role, part.index) if part.role else (role, index)])
            case Index():
                return f"{index + part.offset:0{part.width}}"
            case IfFirst():
                return part.otherwise if index else part.then
            case Uid():
                return allocation.uid
            case _:
                return str(folder.scratch(allocation.attempt, replica_name(role, index)))

    for role, index in plan.replicas():
        name = replica_name(role.name, index)
        gpus = [next(free_gpus) for _ in range(role.resources.gpus or 0)]
        own = plan.own_env(role)
        wiring = {key: each for key, each in role.env.items() if key not in own} | role.one_host_env
        variables = {
            key: each if isinstance(each, str) else "".join(fill(part, role.name, index) for part in each)
            for key, each in wiring.items()
        }
        variables |= {
            "OARLOCK_JOB": plan.name,
            "OARLOCK_ATTEMPT": str(allocation.attempt),
            "OARLOCK_REPLICA": name,
            "OARLOCK_OUTPUT_DIR": str(folder.output),
            "OARLOCK_LOGDIR": shared_path(plan.logdir, plan, folder, submitter),
        }
        variables |= {"HOSTNAME": f"{plan.host_stem(role)}-{index}"} if plan.domain else {}
        variables |= {KEY_VARIABLE: allocation.key} if role.scripts else {}
        variables |= {"OARLOCK_JUDGE": _results_checker()} if plan.job.evaluation else {}
        cwd, argv = working_folder(plan, folder, submitter, role), role.command(str(SCRIPTS))
        scratch = fill(Scratch(), role.name, index)
        places = {plan.job.sync and plan.job.sync.root: str(cwd / "code"), role.scratch: scratch}
        moved = {there: here for there, here in places.items() if there}
        moved |= {path: f"{scratch}/{view}" for path, view in role.scratch_views.items()}
        moved |= {path: str(stand_ins.place_of(folder, path)) for path in stand_ins.moved_paths(plan, role)}
        if plan.expands or role.template or moved:
            argv, variables = expand_like_kubelet(plan, role, index, variables, submitter, moved)
        else:
            variables = own | variables
        threads = {key: each for key, each in _threads(plan, role, submitter).items() if key not in plan.job.pass_env}
        env = threads | _devices(gpus, submitter) | _no_proxy(submitter) | variables
        if plan.job.requirements:
            for key, first in (("PATH", "bin"), ("PYTHONPATH", "packages")):
                env[key] = f"{folder.packages / first}:{env.get(key, submitter.get(key, ''))}".rstrip(":")
        yield Launch(name, argv, cwd, env, role.resources.max_memory, gpus)


def _results_checker() -> str:
    """Return shell text that runs check_results.py in our own Python, whatever the job has set up for its Python."""
    path = f"PYTHONPATH={SCRIPTS.parents[2]}"
    return shlex.join(["env", "PYTHONHOME=", path, sys.executable, "-P", "-m", "oarlock.runtime.check_results"])


def _threads(plan: Plan, role: RolePlan, submitter: Mapping[str, str]) -> dict[str, str]:
    if variables := role.thread_variables():
        return variables
    processes = sum(each.replicas * each.processes for each in plan.roles)
    if processes == 1 or "OMP_NUM_THREADS" in submitter:
        return {}
    # Processes that each start a spinning thread on every core slow one another to a crawl.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return {"OMP_NUM_THREADS": str(max(cores // processes, 1))}


def _devices(gpus: Sequence[str], submitter: Mapping[str, str]) -> dict[str, str]:
    if POOL_VARIABLE not in submitter:
        return {}
    # CUDA numbers devices fastest first unless told to go by the bus, as nvidia-smi does.
    order = {"CUDA_DEVICE_ORDER": submitter.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")} if gpus else {}
    return {"CUDA_VISIBLE_DEVICES": ",".join(gpus), **order}


def _no_proxy(submitter: Mapping[str, str]) -> dict[str, str]:
    """Exempt the loopback address, or gRPC would connect the replicas through the user's proxy."""
    if not any(submitter.get(f"{scheme}_proxy") for scheme in ("http", "https", "grpc")):
        return {}
    return {"no_proxy": f"{submitter.get('no_proxy') or submitter.get('NO_PROXY', '')},{LOOPBACK}".lstrip(",")}
