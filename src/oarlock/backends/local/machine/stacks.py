"""Take the stacks of a local replica's Python processes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from oarlock.backends.local.state.folder import JobFolder
from oarlock.core.stack_groups import OFF
from oarlock.core.stacks import Process, read_report
from oarlock.job.plan import SCRIPTS
from oarlock.job.status import JobStatus, ReplicaStatus
from oarlock.runtime.scripts import take_stacks

_MOST_AT_ONCE = 64


def hook_variables(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Make the folder, and return the variables that have a replica's Python processes register in it."""
    if environment.get("OARLOCK_STACKS", "").lower() in OFF:
        return {}
    folder.mkdir(mode=0o700, exist_ok=True)
    path = os.pathsep.join(filter(None, (str(SCRIPTS / "hook"), environment.get("PYTHONPATH"))))
    return {"OARLOCK_STACKS_DIR": str(folder), "PYTHONPATH": path}


def stacks_of(folder: JobFolder, status: JobStatus, replicas: Sequence[ReplicaStatus]) -> dict[str, list[Process]]:
    """Return the processes of each of those replicas, unless it runs without the hook."""
    from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415 (it would delay the start of every job)

    children: dict[int, list[psutil.Process]] = {}
    for process in psutil.process_iter(["ppid"]):
        children.setdefault(process.info["ppid"], []).append(process)

    def below(pid: int) -> list[psutil.Process]:
        found = list(children.get(pid, ()))
        for each in found:
            found += children.get(each.pid, ()) if each.pid != pid else ()
        return found

    leaders = {each.pid: each for family in children.values() for each in family}
    # The supervisor adopts a process that detaches itself, so all of the job's are below it.
    supervisors = {leaders[each.pid].info["ppid"] for each in replicas if each.pid in leaders}
    of_the_job = [each.pid for pid in supervisors for each in below(pid)]

    def take(replica: ReplicaStatus) -> list[Process] | None:
        programs = {}
        for process in [leaders[replica.pid], *below(replica.pid)] if replica.pid in leaders else ():
            with suppress(psutil.Error):
                programs[process.pid] = Path(process.exe()).name
        try:
            found = take_stacks.take(folder.stacks(status.attempt, replica.name), programs, of_the_job)
        except OSError:
            return None
        return read_report(take_stacks.report(found))

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        taken = zip(replicas, pool.map(take, replicas), strict=True)
        return {replica.name: processes for replica, processes in taken if processes is not None}
