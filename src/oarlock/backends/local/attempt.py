"""One attempt: its replicas, their restarts, and their status."""

import os
import time
from collections.abc import Iterable

from oarlock.backends.local.folder import JobFolder
from oarlock.backends.local.launch import LOOPBACK, Launch
from oarlock.backends.local.logfile import LogWriter
from oarlock.backends.local.runner import Run, Runner
from oarlock.core.states import Cause, State
from oarlock.core.text import format_bytes
from oarlock.job.plan import Plan
from oarlock.job.status import JobStatus, ReplicaStatus
from oarlock.job.types import RestartPolicy
from oarlock.rules import lifecycle, verdict
from oarlock.rules.blame import how_it_ended


class _Replica:
    def __init__(self, status: ReplicaStatus, policy: RestartPolicy, launch: Launch, log: LogWriter) -> None:
        self.status, self.policy, self.launch, self.log = status, policy, launch, log
        self.run: Run | None = None
        self.start_at: float | None = 0.0


class Attempt:
    """Keeps `status.replicas` true to the processes. What that means for the job is the supervisor's matter."""

    def __init__(
        self, plan: Plan, folder: JobFolder, status: JobStatus, runner: Runner, launches: Iterable[Launch]
    ) -> None:
        self._runner = runner
        self._restarting = True
        self._restarts_left = plan.job.run.most_restarts
        self._replicas = [
            _Replica(replica, role.restart_policy, launch, LogWriter(folder.log(status.attempt, launch.name)))
            for replica, (role, _), launch in zip(status.replicas, plan.replicas(), launches, strict=True)
        ]

    @property
    def next_start(self) -> float | None:
        """When, on the monotonic clock, `update` next has a replica to start."""
        return min((each.start_at for each in self._replicas if each.start_at is not None), default=None)

    def update(self) -> None:
        """Take note of the replicas that have ended, and start those that are due."""
        for replica in self._replicas:
            if replica.start_at is not None and time.monotonic() >= replica.start_at:
                self._start(replica)
            if replica.run and replica.run.gone:
                self._record_end(replica, replica.run)

    def stop_restarting(self) -> None:
        self._restarting = False
        for replica in self._replicas:
            if replica.start_at is not None:
                replica.start_at, replica.status.state = None, State.STOPPED

    def end(self) -> None:
        self.stop_restarting()
        self._runner.clear()
        self.update()
        for replica in self._replicas:
            replica.log.close()

    def _start(self, replica: _Replica) -> None:
        run = replica.run = self._runner.start(replica.launch, replica.log)
        replica.start_at = None
        status = replica.status
        status.restarts += status.started_at is not None
        status.state, status.started_at = State.RUNNING, run.started_at
        status.pid = run.leader.pid if run.leader else None
        status.ended_at = status.exit_code = status.signal = status.cause = None
        status.detail, status.gpus = "", tuple(replica.launch.gpus)
        status.node, status.address = os.uname().nodename, LOOPBACK

    def _record_end(self, replica: _Replica, run: Run) -> None:
        assert run.returncode is not None
        replica.run, status = None, replica.status
        code = status.exit_code = 128 - run.returncode if run.returncode < 0 else run.returncode
        status.signal = lifecycle.signal_name(code)
        status.ended_at, status.pid = run.ended_at, None
        status.state = State.STOPPED if run.stopped else State.FAILED if code else State.SUCCEEDED
        if run.memory_used and code:
            status.state, status.cause = State.FAILED, Cause.OUT_OF_MEMORY
            status.detail = (
                f"it used {format_bytes(run.memory_used)}, and its limit is {format_bytes(run.launch.memory or 0)}"
            )
            replica.log.note(f"{status.name} was killed, out of memory (exit code {code}): {status.detail}")
        if not self._restarting or not verdict.restarts(replica.policy, code):
            return
        if self._restarts_left:
            self._restarts_left -= 1
            delay = verdict.backoff(status.restarts)
            replica.log.note(f"{status.name} {how_it_ended(status)}, and restarts in {delay:g}s")
            status.state, replica.start_at = State.PENDING, time.monotonic() + delay
        else:
            status.state = State.FAILED
            replica.log.note(f"{status.name} is not restarted again: the job has reached its backoff limit")
