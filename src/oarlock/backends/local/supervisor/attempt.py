"""The processes, logs and ports of one attempt. This observes and acts, and `lifecycle.step` decides."""

import os
import time
from collections.abc import Iterable

from oarlock.backends.local.logs.log_file import LogWriter
from oarlock.backends.local.machine import LOOPBACK
from oarlock.backends.local.machine.launch import Launch
from oarlock.backends.local.state.folder import JobFolder
from oarlock.backends.local.supervisor.commands import Command, CommandRunner
from oarlock.backends.local.supervisor.local_status import pending_replicas
from oarlock.core.blame import describe_exit, signal_name
from oarlock.core.job_state import LifecycleState, ReplicaRun, replica_state
from oarlock.core.policy import backoff_seconds, should_restart
from oarlock.core.states import Cause, State
from oarlock.core.text import format_bytes
from oarlock.job.plan import Plan
from oarlock.job.status import JobStatus, ReplicaStatus


class _Replica:
    def __init__(self, status: ReplicaStatus, restart_policy: str, log: LogWriter) -> None:
        self.status, self.restart_policy, self.log = status, restart_policy, log
        self.launch: Launch | None = None
        """A replica that scaling has added lacks this until its GPUs are free."""
        self.run: ReplicaRun | None = None
        self.command: Command | None = None


class Attempt:
    """Keeps `status.replicas` true to the processes."""

    def __init__(self, plan: Plan, folder: JobFolder, status: JobStatus, commands: CommandRunner) -> None:
        self._folder, self._status, self._commands = folder, status, commands
        self._replicas: dict[str, _Replica] = {}
        self._scaled_away: set[str] = set()
        self._just_ended: list[_Replica] = []
        self._changed_at = time.monotonic()
        self.resize(plan)

    def resize(self, plan: Plan) -> None:
        wanted = {each.name: each for each in pending_replicas(plan)}
        for name in (name for name in wanted if name not in self._replicas):
            log = LogWriter(self._folder.log(self._status.attempt, name))
            self._replicas[name] = _Replica(wanted[name], plan.role(wanted[name].role).restart_policy, log)
        self._scaled_away = self._replicas.keys() - wanted.keys()
        for name in self._scaled_away:
            self._replicas[name].launch = None
        self._list_replicas()

    @property
    def is_shrinking(self) -> bool:
        """Whether a replica that was scaled away still has processes."""
        return any(self._replicas[name].command for name in self._scaled_away)

    @property
    def lacks_launches(self) -> bool:
        return any(not each.launch for name, each in self._replicas.items() if name not in self._scaled_away)

    def add_launches(self, launches: Iterable[Launch]) -> None:
        for launch in launches:
            self._replicas[launch.name].launch = self._replicas[launch.name].launch or launch

    def _list_replicas(self) -> None:
        """A replica that was scaled away is listed until it has ended."""
        listed = (each for name, each in self._replicas.items() if each.command or name not in self._scaled_away)
        self._status.replicas = tuple(each.status for each in listed)

    @property
    def last_output(self) -> float:
        """When a replica last printed, started or ended, on the monotonic clock."""
        return max(self._changed_at, *(replica.log.written_at for replica in self._replicas.values()))

    def observe(self) -> list[ReplicaRun]:
        for replica in self._replicas.values():
            if replica.run and replica.command and replica.command.gone:
                self._record_exit(replica, replica.run, replica.command)
        return [replica.run for replica in self._replicas.values() if replica.run]

    def create(self, run: ReplicaRun) -> None:
        """There is nothing to make before a process starts, so this only notes the run."""
        if (replica := self._replicas[run.name]).launch:
            replica.run = ReplicaRun(run.role, run.index, run.attempt, run.restarts, held=True, live=True)
            self._commands.wake()

    def start(self, run: ReplicaRun) -> None:
        replica = self._replicas[run.name]
        assert replica.launch
        command = replica.command = self._commands.start(replica.launch, replica.log)
        self._changed_at = time.monotonic()
        run.held, run.state, run.started_at = False, State.RUNNING, command.started_at
        status = replica.status
        status.state, status.started_at, status.restarts = State.RUNNING, command.started_at, run.restarts
        status.pid = command.leader.pid if command.leader else None
        status.ended_at = status.exit_code = status.signal = status.cause = None
        status.detail, status.gpus = "", tuple(replica.launch.gpus)
        status.node, status.address = os.uname().nodename, LOOPBACK
        self._commands.wake()

    def stop(self, runs: list[ReplicaRun]) -> None:
        for run in (run for run in runs if run.held):
            run.state, run.held, run.live = State.STOPPED, False, False
            self._commands.wake()
        self._commands.stop(filter(None, (self._replicas[run.name].command for run in runs)))

    def report(self, state: LifecycleState, backoff_limit: int) -> None:
        """Bring the replicas' statuses and logs up to date with what a step has decided."""
        for replica in (each for name, each in self._replicas.items() if name not in self._scaled_away):
            its_state = replica_state(replica.run, replica.restart_policy, state) if replica.run else State.PENDING
            replica.status.state = State.STOPPED if its_state is State.PENDING and state.verdict else its_state
        while self._just_ended:
            replica = self._just_ended.pop()
            status, code = replica.status, replica.status.exit_code or 0
            if status.name in self._scaled_away:
                replica.log.note(f"{status.name} was scaled away")
            elif state.restarts.get(status.name, 0) > status.restarts:
                pause = backoff_seconds(status.restarts)
                replica.log.note(f"{status.name} {describe_exit(status)}, and restarts in {pause:g}s")
            elif (
                state.restarts_used >= backoff_limit
                and status.state is State.FAILED
                and should_restart(replica.restart_policy, code)
            ):
                replica.log.note(f"{status.name} is not restarted again: the job has reached its backoff limit")

    def close(self) -> None:
        """End every process that is left, and close the logs."""
        self._commands.stop_all()
        self.observe()
        for replica in self._replicas.values():
            replica.log.close()

    def _record_exit(self, replica: _Replica, run: ReplicaRun, command: Command) -> None:
        assert command.returncode is not None
        replica.command, status, self._changed_at = None, replica.status, time.monotonic()
        code = 128 - command.returncode if command.returncode < 0 else command.returncode
        run.state = State.STOPPED if command.stopped else State.FAILED if code else State.SUCCEEDED
        if command.memory_used and code:
            run.state, run.cause = State.FAILED, Cause.OUT_OF_MEMORY
            used, limit = format_bytes(command.memory_used), format_bytes(command.launch.memory or 0)
            status.detail = f"it used {used}, and its limit is {limit}"
            replica.log.note(f"{status.name} was killed, out of memory (exit code {code}): {status.detail}")
        run.exit_code, run.live = code, False
        status.state, status.cause, status.exit_code, status.signal = run.state, run.cause, code, signal_name(code)
        status.ended_at, status.pid = command.ended_at, None
        self._just_ended.append(replica)
        if status.name in self._scaled_away:
            self._list_replicas()
