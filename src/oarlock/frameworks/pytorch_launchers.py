"""Tell from a role's command what starts its PyTorch processes, and give notice where that does not fit the job."""

import re
from collections.abc import Iterator

from oarlock.job.model import Job, Role

_TORCHRUN = r"torchrun|torch\.distributed\.(run|launch)"
_ACCELERATE = r"\baccelerate(\s+|-|\.commands\.)launch\b"
_OTHER_LAUNCHERS = r"(?<![\w.-])(deepspeed|mpirun|mpiexec|horovodrun|fabric run)(\s|$)"
# Each of these flags can make Accelerate replace the ranks or the address that it finds in the variables.
_ACCELERATE_LAYOUT = r"--(config.file|num.processes|num.machines|multi.gpu|use.(fsdp|deepspeed))\b"
_ACCELERATE_STARTS_SEVERAL = r"--(config.file|multi.gpu|use.(fsdp|deepspeed))\b"


def may_use_torchrun(role: Role) -> bool:
    """Return whether the role may run torchrun. An image's own command is assumed to."""
    return role.command is None or _names(role, _TORCHRUN)


def uses_accelerate(role: Role) -> bool:
    return _names(role, _ACCELERATE)


def launcher_notices(job: Job, role: Role, *, processes: int, gpus: int) -> Iterator[str]:
    """Yield the notices for a role whose replicas each have that many GPUs, and should run that many processes."""
    replicas = sum(each.replicas for each in job.roles.values())
    is_standalone = (job.elastic and job.elastic.standalone) or _names(role, r"--standalone\b")
    if may_use_torchrun(role):
        if is_standalone and replicas > 1:
            yield (
                f"A standalone torchrun looks for no other replica, so the job's {replicas:,} will not train together. "
                "Remove the standalone setting, or use one replica."
            )
    elif job.elastic:
        yield (
            "An elastic job needs torchrun, which the command does not name. Unless it starts torchrun itself, "
            "write: torchrun train.py"
        )
    elif uses_accelerate(role):
        yield from _accelerate_notices(role, replicas, processes, gpus)
    elif job.nproc_per_node and processes > 1:
        yield (
            "nproc_per_node needs torchrun, or a program that starts its own processes, as Lightning does with "
            f"devices={processes}. For any other program, write: torchrun train.py"
        )
    elif gpus > 1 and not job.nproc_per_node and not _names(role, _OTHER_LAUNCHERS):
        apart = ", and Trainer and Accelerate then train each replica on its own" if replicas > 1 else ""
        yield (
            f"The command names no launcher, so a replica starts one process for its {gpus} GPUs, with no "
            f"LOCAL_RANK{apart}. Unless the program starts its own processes, as Lightning does, write: "
            "torchrun train.py. If one process is what you want, give --nproc-per-node 1."
        )


def _accelerate_notices(role: Role, replicas: int, processes: int, gpus: int) -> Iterator[str]:
    if processes > 1 and gpus < 2 and not _names(role, _ACCELERATE_STARTS_SEVERAL):
        yield (
            f"With fewer than two GPUs, accelerate launch starts one process in a replica, not {processes}. "
            "The same program runs under torchrun, so write: torchrun train.py"
        )
    elif replicas > 1 and (gpus > 1 or _names(role, _ACCELERATE_LAYOUT)) and not _names(role, r"--machine.rank\b"):
        yield (
            "accelerate launch takes the job's layout from its own flags, so the replicas may not find each other. "
            "Write torchrun in its place, or put the command in single quotes and give accelerate launch these: "
            f"--num_machines {replicas} --num_processes {replicas * processes} --machine_rank $NODE_RANK "
            "--main_process_ip $MASTER_ADDR --main_process_port $MASTER_PORT"
        )
    elif gpus > 1 and processes != gpus and not _names(role, r"--num.processes\b"):
        yield f"accelerate launch does not read nproc_per_node. Give it --num_processes {replicas * processes}."


def _names(role: Role, pattern: str) -> bool:
    words = [role.command] if isinstance(role.command, str) else role.command or []
    return bool(re.search(pattern, " ".join([*words, *(role.args or ())])))
