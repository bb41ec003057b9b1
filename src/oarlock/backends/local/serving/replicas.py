"""Keep a service's replicas: observe their jobs, and carry out what `rollout.step` decides."""

import itertools
import os
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial

from msgspec.structs import replace

from oarlock.backends.local import control
from oarlock.backends.local.contents import copy_for_child
from oarlock.backends.local.logs.log_file import tail
from oarlock.backends.local.machine import LOOPBACK
from oarlock.backends.local.machine.free_ports import reserve_ports
from oarlock.backends.local.serving import readiness
from oarlock.backends.local.serving.folder import (
    PORT,
    RESTARTS,
    REVISION,
    SLOT,
    Record,
    Revision,
    RunnerState,
    ServiceFolder,
    desired_replicas,
    replica_jobs,
)
from oarlock.backends.local.serving.proxy import Proxy
from oarlock.backends.local.state.plan_file import read_environment, read_plan
from oarlock.backends.local.state.store import Store
from oarlock.backends.local.submission import create_job
from oarlock.backends.local.supervisor import recovery
from oarlock.backends.status import left_failure
from oarlock.core import rollout
from oarlock.core.blame import TAIL_LINES
from oarlock.core.errors import BackendError, OarlockError
from oarlock.core.policy import backoff_seconds
from oarlock.core.states import State
from oarlock.job.serving_plan import FILES_VARIABLE, GROUP_VARIABLE, HOST_VARIABLE, PORT_VARIABLE
from oarlock.job.status import JobStatus

_DRAIN_SECONDS = 5  # A retiring replica gets no new connection, and SIGTERM once it has none or after this long.
_HEALTHY_SECONDS = 60  # A replica that ran this long restarts without a growing pause.


class Replicas:
    """The caller holds the folder's lock. All that must outlast this process is in the jobs and the saved state."""

    def __init__(self, store: Store, folder: ServiceFolder, state: RunnerState) -> None:
        self._store, self._folder, self._state = store, folder, state
        self._settings: dict[int, Revision] = {}
        self._ports: dict[str, ExitStack] = {}
        self._retired_at = dict.fromkeys(state.retiring, 0.0)
        self._removals: dict[str, threading.Thread] = {}
        self._probe_at: dict[str, float] = {}
        self._misses, self._failures = Counter[str](), Counter[int]()
        self._start_at: dict[int, float] = {}
        self._restarts: dict[tuple[int, str], int] = {}
        self._seen_live: set[str] = set()
        self.are_gone = self.are_settled = False

    def turn(self, record: Record, proxy: Proxy | None) -> None:
        """Observe, decide and act, once."""
        state, live = self._state, self._observe(record)
        ready = {job.name for job in live if job.name not in self._retired_at and self._is_ready(job)}
        seen = [
            rollout.Replica(job.name, _revision(job), job.name in ready, job.name in self._retired_at) for job in live
        ]
        desired = desired_replicas(record, state)
        if not desired:  # When it starts again, there is no service to keep up meanwhile.
            state.fallback = None
        elif sum(each.is_ready and each.revision == record.revision for each in seen) >= desired:
            state.fallback, state.is_looping = record.revision, False
        spare = self._revision(record.revision).max_unavailable
        wanted = rollout.Wanted(record.revision, desired, state.fallback, spare, is_exclusive=not record.has_proxy)
        start, retire = rollout.step(wanted, seen)

        self._remove_drained(live, proxy)  # These were retired in an earlier turn, so the proxy avoids them by now.
        self._retired_at |= dict.fromkeys(retire, time.monotonic())
        state.ready, state.retiring = sorted(ready - set(retire)), list(self._retired_at)
        if proxy:
            proxy.route({_port(job): 1 for job in live if job.name in state.ready})
        for revision in (each for each in start if time.monotonic() >= self._start_at.get(each, 0)):
            live.append(self._start(record, revision, live))
        self.are_gone, self.are_settled = not live and not desired, len(state.ready) == len(live) == desired
        self._remove_unused_revisions(record, live)

    def _remove_drained(self, live: list[JobStatus], proxy: Proxy | None) -> None:
        for job in (job for job in live if job.name in self._retired_at):
            is_overdue = time.monotonic() > self._retired_at[job.name] + _DRAIN_SECONDS
            if is_overdue or not proxy or not proxy.connections[_port(job)]:
                self._remove(job.name)

    def _observe(self, record: Record) -> list[JobStatus]:
        """Return the jobs that have not ended. Of the others, only the latest is kept, for its log."""
        for name in self._seen_live:
            if folder := self._store.look_for(name):
                recovery.check_supervisor(self._store, folder)
        jobs = replica_jobs(self._store, record)
        ended = [job for job in jobs if job.state.finished and job.name not in self._retired_at]
        for job in (job for job in ended if job.name in self._seen_live):
            self._note_end(record, job)
        for job in sorted(ended, key=lambda job: job.ended_at or 0)[:-1]:
            self._remove(job.name)
        live = [job for job in jobs if job not in ended]
        self._seen_live = names = {job.name for job in live}
        self._retired_at = {name: at for name, at in self._retired_at.items() if name in names}
        for name in self._ports.keys() - names:
            self._ports.pop(name).close()
            self._probe_at.pop(name, None)
            del self._misses[name]
        return live

    def _note_end(self, record: Record, job: JobStatus) -> None:
        state, revision = self._state, _revision(job)
        if job.state is State.SUCCEEDED and self._revision(revision).runs_once:
            state.finished_generation = record.generation if revision == record.revision else 0
            return
        self._failures[revision] = 0 if job.duration > _HEALTHY_SECONDS else self._failures[revision]
        self._start_at[revision] = time.monotonic() + backoff_seconds(self._failures[revision])
        self._failures[revision] += 1
        self._restarts[revision, job.annotations[SLOT]] = int(job.annotations[RESTARTS]) + 1
        folder = self._store.look_for(job.name)
        if folder and revision == record.revision and job.state is not State.STOPPED:
            lines = tail(folder.log(job.attempt, job.lead.name), TAIL_LINES)
            state.failure, state.failed_revision = job.failure or left_failure(job.lead.name, lines), revision
            state.is_looping = state.fallback != revision or self._failures[revision] > 2 * record.replicas

    def _is_ready(self, job: JobStatus) -> bool:
        """A replica that is ready is asked again after the probe's period, and stays ready through a few misses."""
        if job.state is not State.RUNNING or job.lead.state is not State.RUNNING:
            return False
        probe, was_ready = self._revision(_revision(job)).readiness, job.name in self._state.ready
        if was_ready and time.monotonic() < self._probe_at.get(job.name, 0):
            return True
        if time.time() < (job.started_at or 0) + probe.get("initialDelaySeconds", 0):
            return False
        self._probe_at[job.name] = time.monotonic() + probe.get("periodSeconds", 10)
        self._misses[job.name] = 0 if readiness.is_ready(probe, _port(job)) else self._misses[job.name] + 1
        return self._misses[job.name] < (probe.get("failureThreshold", 3) if was_ready else 1)

    def _start(self, record: Record, revision: int, live: list[JobStatus]) -> JobStatus:
        source, name = self._folder.revision(revision), f"{record.title}.{os.urandom(3).hex()[:5]}"
        reserved = self._ports[name] = ExitStack()
        port = reserved.enter_context(reserve_ports(1))[0] if record.has_proxy else record.endpoints[0].port
        taken = {job.annotations[SLOT] for job in live if _revision(job) == revision}
        slot = next(each for each in map(str, itertools.count()) if each not in taken)
        variables = {PORT_VARIABLE: str(port), HOST_VARIABLE: LOOPBACK, GROUP_VARIABLE: slot}
        variables[FILES_VARIABLE] = str(source.path / "files")
        plan = read_plan(source)
        own = {REVISION: revision, PORT: port, SLOT: slot, RESTARTS: self._restarts.pop((revision, slot), 0)}
        job = replace(plan.job, annotations={key: str(value) for key, value in own.items()})
        plan = replace(plan, name=name, job=job, service=record.uid)
        status = create_job(
            self._store, plan, read_environment(source) | variables, partial(copy_for_child, source, job)
        )
        self._seen_live.add(name)
        return status

    def _remove(self, name: str) -> None:
        """A replica may take its whole grace period to end, so this has a thread."""

        def remove() -> None:
            with suppress(OarlockError, OSError):  # The next turn tries again.
                control.delete(self._store, self._store.find(name))
            del self._removals[name]

        if name not in self._removals:
            self._removals[name] = thread = threading.Thread(target=remove)
            thread.start()

    def _remove_unused_revisions(self, record: Record, live: list[JobStatus]) -> None:
        used = {record.revision, self._state.fallback, *map(_revision, live)}
        for path in (self._folder.path / "revisions").iterdir():
            if (number := int(path.name)) < record.revision and number not in used:
                self._folder.revision(number).remove()
                self._settings.pop(number, None)

    def _revision(self, number: int) -> Revision:
        if not (settings := self._settings.get(number) or self._folder.settings(number)):
            raise BackendError(f"The folder of its revision {number} is gone.")
        return self._settings.setdefault(number, settings)


def _revision(job: JobStatus) -> int:
    return int(job.annotations[REVISION])


def _port(job: JobStatus) -> int:
    return int(job.annotations[PORT])
