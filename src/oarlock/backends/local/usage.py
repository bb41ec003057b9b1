"""What this machine has, and what its jobs ask of it and really use."""

import os
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from oarlock.backends.local import gpus
from oarlock.backends.local.launch import LOOPBACK
from oarlock.backends.local.processes import memory_above
from oarlock.config import Config
from oarlock.core.states import State
from oarlock.core.values import parse_cpu, parse_memory
from oarlock.job.plan import Plan
from oarlock.job.status import JobStatus
from oarlock.job.usage import Amounts, JobUse, Node, Tenant, Use

_SAMPLE = 0.3


def machine(config: Config, running: Sequence[Plan]) -> Node:
    pool, memory, cores = gpus.gpu_pool(config.get("gpus"), os.environ), psutil.virtual_memory(), os.cpu_count() or 1
    measured = {device: use for device, use in (gpus.measure() if pool else {}).items() if device in pool}
    return Node(
        name=socket.gethostname(),
        address=LOOPBACK,
        total=Amounts(len(pool), cores, memory.total),
        tenants=tuple(Tenant(plan.name, None, _requested(plan)) for plan in running),
        used=Use(round(psutil.cpu_percent(_SAMPLE) / 100 * cores, 2), memory.total - memory.available, measured),
    )


def use_of(jobs: Sequence[JobStatus]) -> list[JobUse]:
    running = [(job, each) for job in jobs for each in job.replicas if each.state is State.RUNNING and each.pid]
    trees = {(job.uid, each.name): _tree(each.pid) for job, each in running}
    before, began = {key: _cpu_seconds(tree) for key, tree in trees.items()}, time.monotonic()
    devices = gpus.measure() if any(each.gpus for _, each in running) else {}
    time.sleep(_SAMPLE if running else 0)
    after, elapsed = {key: _cpu_seconds(tree) for key, tree in trees.items()}, time.monotonic() - began
    uses: dict[str, dict[str, Use]] = {job.uid: {} for job in jobs}
    for job, replica in running:
        key = job.uid, replica.name
        spent = sum(seconds - before[key].get(pid, seconds) for pid, seconds in after[key].items())
        own = {device: devices[device] for device in replica.gpus if device in devices}
        uses[job.uid][replica.name] = Use(round(spent / elapsed, 2), memory_above(trees[key], 0) or 0, own)
    return [JobUse(job, uses[job.uid]) for job in jobs]


def _requested(plan: Plan) -> Amounts:
    each = (role.resources for role, _ in plan.replicas())
    return sum(
        (
            Amounts(r.gpus or 0, parse_cpu(r.cpu) if r.cpu else 0, parse_memory(r.memory) if r.memory else 0)
            for r in each
        ),
        Amounts(),
    )


def _tree(pid: int | None) -> list[psutil.Process]:
    with suppress(psutil.Error):
        leader = psutil.Process(pid)
        return [leader, *leader.children(recursive=True)]
    return []


def _cpu_seconds(processes: Sequence[psutil.Process]) -> Mapping[int, float]:
    seconds = {}
    for process in processes:
        with suppress(psutil.Error):
            seconds[process.pid] = sum(process.cpu_times()[:4])  # With those of the children that have ended.
    return seconds
