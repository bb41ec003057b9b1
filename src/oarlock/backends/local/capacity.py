"""What this machine has, and what its jobs ask of it and really use."""

import os
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.machine import LOOPBACK, doctor, gpus
from oarlock.backends.local.machine.process_tree import memory_above
from oarlock.backends.local.state.folder import as_backend_errors
from oarlock.backends.local.state.plan_file import read_plan
from oarlock.config import Config
from oarlock.core.states import State
from oarlock.core.text import Notify
from oarlock.core.values import parse_cpu, parse_memory
from oarlock.job.plan import Plan
from oarlock.job.status import Check, JobStatus, User
from oarlock.job.usage import Amounts, Claim, JobUse, Node, Tenant, Use

_SAMPLE_SECONDS = 0.3


class LocalCapacity:
    def __init__(self, config: Config, jobs: LocalJobs) -> None:
        self._config, self._jobs = config, jobs

    @as_backend_errors()
    def checks(self) -> list[Check]:
        return list(doctor.checks(self._config))

    def user(self) -> User:
        return User(psutil.Process().username())

    @as_backend_errors()
    def nodes(self) -> list[Node]:
        self._jobs.recover()
        store = self._jobs.store
        running = (
            folder for folder in store.due() if (status := store.status(folder)) and status.state is State.RUNNING
        )
        return [_machine(self._config, list(map(read_plan, running)))]

    def use_of(self, jobs: Sequence[JobStatus]) -> list[JobUse]:
        return _measure(jobs)

    def claims(self, notify: Notify, *, everywhere: bool) -> list[Claim]:
        notify("Only a cluster has claims. A local job sees this machine's files as they are.")
        return []


def _machine(config: Config, running: Sequence[Plan]) -> Node:
    pool, memory, cores = gpus.gpu_pool(config.get("gpus"), os.environ), psutil.virtual_memory(), os.cpu_count() or 1
    measured = {device: use for device, use in (gpus.measure() if pool else {}).items() if device in pool}
    return Node(
        name=socket.gethostname(),
        address=LOOPBACK,
        total=Amounts(len(pool), cores, memory.total),
        tenants=tuple(Tenant(plan.name, None, _requested(plan)) for plan in running),
        used=Use(
            round(psutil.cpu_percent(_SAMPLE_SECONDS) / 100 * cores, 2), memory.total - memory.available, measured
        ),
    )


def _measure(jobs: Sequence[JobStatus]) -> list[JobUse]:
    running = [(job, each) for job in jobs for each in job.replicas if each.state is State.RUNNING and each.pid]
    trees = {(job.uid, each.name): _tree(each.pid) for job, each in running}
    before, began = {key: _cpu_seconds(tree) for key, tree in trees.items()}, time.monotonic()
    devices = gpus.measure() if any(each.gpus for _, each in running) else {}
    time.sleep(_SAMPLE_SECONDS if running else 0)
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
            seconds[process.pid] = sum(process.cpu_times()[:4])  # That includes the children that have ended.
    return seconds
