"""The supervisor: the process that runs one local job's lifecycle, and keeps its status in the store.

No other supervisor ever takes over from this one, so the lifecycle's state lives in memory, on the monotonic clock.
"""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

# Oarlock may be upgraded while this process runs, so it loads now what other commands load only when they need it.
import oarlock.backends.local.supervisor.leftovers
import oarlock.core.failures.root  # noqa: F401
from oarlock.backends import status as statuses
from oarlock.backends.local import supervisor
from oarlock.backends.local.logs.log_file import tail
from oarlock.backends.local.machine import services, stand_ins
from oarlock.backends.local.machine.free_ports import reserve_ports
from oarlock.backends.local.machine.launch import POOL_VARIABLE, Allocation, Launch, launches
from oarlock.backends.local.machine.open_files import allow_open_files
from oarlock.backends.local.machine.stacks import hook_variables, stacks_of
from oarlock.backends.local.state.folder import JobFolder
from oarlock.backends.local.state.plan_file import read_environment, read_plan
from oarlock.backends.local.state.store import Store
from oarlock.backends.local.supervisor.attempt import Attempt
from oarlock.backends.local.supervisor.commands import CommandRunner
from oarlock.backends.local.supervisor.local_status import conclude, pending_replicas
from oarlock.backends.local.supervisor.registering import register_model
from oarlock.backends.local.supervisor.setup import Setup
from oarlock.core import hangs, lifecycle
from oarlock.core.blame import DEEP_LINES, TAIL_LINES, find_buried_error
from oarlock.core.errors import BackendError
from oarlock.core.job_state import LifecycleState, Phase
from oarlock.core.lifecycle import Action, BeginAttempt, CreateRun, EndAttempt, Observed, StartRun, StopRun
from oarlock.core.policy import awaited_roles
from oarlock.core.reasons import Code, Reason, describe
from oarlock.core.states import Cause, State
from oarlock.core.values import parse_duration
from oarlock.job.status import Failure

_REQUESTS = {"stop": State.STOPPED, "suspend": State.SUSPENDED}  # A stop wins, so it comes first.
_SAVE_RETRY_SECONDS = 1.0
_LAST_SAVE_TRIES = 600
_OPEN_FILES = 2048  # Each of 256 replicas takes a pipe, a port and two files.


def supervise(path: str) -> None:
    os.chdir("/")
    allow_open_files(_OPEN_FILES)
    Supervisor(Store(Path(path).parents[1]), JobFolder(Path(path))).run()


class Supervisor:
    """The caller holds the job's lock."""

    def __init__(self, store: Store, folder: JobFolder) -> None:
        status = store.status(folder)
        assert status
        self._store, self._folder, self._status = store, folder, status
        self._saved = msgspec.json.encode(status)
        plan = self._plan = read_plan(folder)
        self._announce = supervisor.notifier.announce if plan.job.notify else None  # This loads it before any upgrade.
        self._submitter = read_environment(folder)
        # Services outlive the job's processes, so they start before the command runner begins to adopt orphans.
        with suppress(OSError):  # Connecting to one starts it too.
            services.start_all(plan, folder, self._submitter, status.services)
        inherited = {name: value for name, value in self._submitter.items() if name != POOL_VARIABLE}
        self._commands = CommandRunner(folder, status.uid, inherited, parse_duration(plan.job.run.grace_period))
        self._setup = Setup(store, folder, plan, self._submitter, self._commands)

        self._policy = plan.policy._replace(start_order=())  # A notice has said that a local job does not use it.
        so_far = LifecycleState(plan.replica_counts, attempt=status.attempt, failure_count=status.failed_attempts)
        self._state = lifecycle.start(so_far, time.monotonic())
        self._attempt: Attempt | None = None
        self._attempt_resources, self._ports = ExitStack(), ExitStack()
        self._allocation = Allocation(status.uid, 0, [], [], "")
        self._job_failure: Failure | None = None
        self._stacks: hangs.Reports | None = None
        self._stall: Failure | None = None

    def run(self) -> None:
        try:
            with self._attempt_resources:
                while self._step():
                    pass
            verdict = self._state.verdict
            assert verdict
        except (OSError, BackendError) as error:
            verdict, reason = State.FAILED, Reason.of(Code.SUPERVISOR_ERROR, message=str(error))
            statuses.add_failure(
                self._status, statuses.job_failure(self._status.attempt, Cause.SUPERVISOR_LOST, reason)
            )
        finally:
            self._commands.stop_all()
        conclude(self._status, verdict, self._final_reason(verdict))
        for _ in range(_LAST_SAVE_TRIES):  # With a full disk, the true end is worth waiting for.
            if self._save():
                if self._announce and verdict.finished:
                    self._announce(self._folder, self._status)
                register_model(self._store, self._status, self._submitter)
                break
            time.sleep(_SAVE_RETRY_SECONDS)

    def _step(self) -> bool:
        """Observe, decide, act and wait, once. Return whether the job goes on."""
        observed = self._observe()
        self._state, actions, wake_at = lifecycle.step(self._policy, self._state, observed, time.monotonic())
        if self._state.cause and not self._job_failure:  # Read the log now, before stopping the replicas adds to it.
            self._job_failure = self._explain(self._state.cause)
        if self._attempt:
            self._attempt.report(self._state, self._policy.backoff_limit)
        if self._state.verdict is State.FAILED and not self._state.cause and self._is_ending(actions):
            self._take_stacks()
        self._carry_out(actions)
        if self._state.phase is Phase.DONE:
            return False
        if not self._commands.is_woken:
            is_saved = self._publish()
            times = (wake_at, self._setup.poll_at, None if is_saved else time.monotonic() + _SAVE_RETRY_SECONDS)
            wake_at = min((each for each in times if each is not None), default=None)
        self._commands.wait(wake_at)
        return True

    def _is_ending(self, actions: list[Action]) -> bool:
        """Return whether these are the first actions that stop the attempt's replicas, or that end it."""
        return self._stacks is None and any(isinstance(action, StopRun | EndAttempt) for action in actions)

    def _take_stacks(self) -> None:
        status, timeout = self._status, self._policy.stall_timeout
        is_hung = self._state.has_stalled or hangs.timed_out_replicas(status.replicas, self._tail)
        self._stacks = stacks_of(self._folder, status, status.replicas) if is_hung else {}
        if self._state.has_stalled and timeout:  # Read the log now, before stopping the replicas adds to it.
            found = hangs.explain_stall(status.replicas, self._tail, self._stacks, timeout)
            self._stall = statuses.attempt_failure(status.attempt, found)

    def _observe(self) -> Observed:
        requests, attempt = self._commands.requests, self._attempt
        if self._commands.is_scaled:
            self._commands.is_scaled = False
            self._resize()
        runs = attempt.observe() if attempt else ()
        if not requests and not (attempt and attempt.is_shrinking):  # What is scaled away holds its GPUs until it ends.
            self._setup.advance(self._plan.gpus)
            if attempt and attempt.lacks_launches and self._setup.is_ready:
                self._allocate(attempt)
        is_signalled = any(each not in _REQUESTS for each in requests)
        return Observed(
            runs=runs,
            ready=self._setup.is_ready,
            request=next((state for verb, state in _REQUESTS.items() if verb in requests), None),
            error=Cause.SETUP if self._setup.failure else Cause.SUPERVISOR_LOST if is_signalled else None,
            last_output=self._attempt.last_output if self._attempt and self._policy.stall_timeout else None,
        )

    def _resize(self) -> None:
        plan = self._plan = read_plan(self._folder)
        for role, replicas in plan.replica_counts.items():
            self._state = lifecycle.resize(self._state, role, replicas)
        if self._attempt:
            self._attempt.resize(plan)
        else:
            self._status.replicas = pending_replicas(plan)

    def _carry_out(self, actions: list[Action]) -> None:
        for action in actions:
            if isinstance(action, BeginAttempt):
                self._begin_attempt(action.attempt)
            elif isinstance(action, EndAttempt):
                self._end_attempt(action)
            elif self._attempt and isinstance(action, CreateRun):
                self._attempt.create(action.run)
            elif self._attempt and isinstance(action, StartRun):
                self._attempt.start(action.run)
        if self._attempt and (stops := [action.run for action in actions if isinstance(action, StopRun)]):
            self._attempt.stop(stops)
            if self._state.phase is Phase.STOPPING:  # Processes that belong to no replica get the same grace period.
                self._publish()
                self._commands.stop_all()
                self._commands.wake()

    def _begin_attempt(self, number: int) -> None:
        plan, status = self._plan, self._status
        status.attempt, status.replicas = number, pending_replicas(plan)
        self._folder.attempt(number).mkdir(mode=0o700, exist_ok=True)
        stand_ins.make_folders(plan, self._folder)
        self._allocation = Allocation(status.uid, number, [], [], os.urandom(16).hex())
        self._stacks = self._stall = None
        self._attempt_resources.enter_context(self._ports)
        self._attempt = Attempt(plan, self._folder, status, self._commands)
        self._attempt_resources.callback(self._attempt.close)
        self._allocate(self._attempt)
        status.started_at = status.started_at or time.time()

    def _allocate(self, attempt: Attempt) -> None:
        """Give the replicas their ports and GPUs. Those that scaling adds come last, so the others keep theirs."""
        plan, ports = self._plan, self._allocation.ports
        if len(ports) < plan.size:
            ports = [*ports, *self._ports.enter_context(reserve_ports(plan.size - len(ports)))]
        self._allocation = self._allocation._replace(ports=ports, gpus=self._setup.gpus)
        own = self._allocation._replace(ports=ports[: plan.size])
        attempt.add_launches(map(self._with_stack_hook, launches(plan, self._folder, self._submitter, own)))

    def _with_stack_hook(self, launch: Launch) -> Launch:
        folder = self._folder.stacks(self._status.attempt, launch.name)
        return launch._replace(env={**launch.env, **hook_variables(folder, {**self._submitter, **launch.env})})

    def _end_attempt(self, end: EndAttempt) -> None:
        self._attempt_resources.close()
        self._commands.wake()  # A request may have come while the last processes were ending.
        status, self._attempt = self._status, None
        if end.verdict is State.FAILED:
            statuses.add_failure(status, self._job_failure or self._stall or self._replica_failure())

    def _explain(self, cause: Cause) -> Failure:
        plan, status, lines = self._plan, self._status, []
        if self._setup.failure:
            return self._setup.failure
        if cause is Cause.STARTING_TIMEOUT:
            reason = Reason.of(Code.STARTING_TIMEOUT, timeout=plan.starting_timeout, because=status.reason)
        elif cause is Cause.RUNNING_TIMEOUT:
            reason = Reason.of(Code.RUNNING_TIMEOUT, timeout=plan.job.run.running_timeout)
            lines = self._tail(status.lead.name)
        else:
            reason = Reason.of(Code.SUPERVISOR_SIGNALLED, signal=self._commands.requests[0])
        return statuses.job_failure(status.attempt, cause, reason, lines)

    def _publish(self) -> bool:
        statuses.set_state(self._status, *self._current_state())
        return self._save()

    def _current_state(self) -> tuple[State, Reason]:
        state, status = self._state, self._status
        if state.phase is Phase.WAITING and state.retry_at:
            counts = {"retry": state.retries_used, "retries": self._policy.retries}
            return State.PENDING, Reason.of(Code.RETRYING, failure=status.failures[-1].message, **counts)
        if state.phase is Phase.WAITING:
            return self._setup.waiting
        if state.verdict is None and not self._setup.is_ready:  # Replicas that were added wait for GPUs.
            return State.RUNNING, self._setup.waiting[1]
        if state.verdict is None and (awaited := awaited_roles(self._policy, status.replicas)):
            return State.RUNNING, Reason.of(Code.WAITING_FOR_STEPS, steps=awaited)
        if state.verdict is None or (state.phase, state.verdict) == (Phase.FINISHING, State.FAILED):
            return State.RUNNING, statuses.running_reason(status.replicas, may_lose_replicas=not state.verdict)
        if state.phase is Phase.FINISHING:
            return State.RUNNING, statuses.ending_reason(state.verdict, status.replicas, any_live=True)
        if failure := self._job_failure or self._stall:
            return State.RUNNING, Reason.of(Code.STOPPING, because=failure.message)
        if state.verdict in (State.SUCCEEDED, State.FAILED):
            return State.RUNNING, Reason.of(Code.STOPPING_PEERS, verdict=state.verdict.lower())
        return State.RUNNING, Reason.of(Code.STOPPING, because=describe(self._final_reason(state.verdict)))

    def _final_reason(self, verdict: State) -> Reason:
        if verdict is State.SUCCEEDED:
            return statuses.success_reason(self._status.replicas, self._tail)
        if verdict is State.FAILED:
            return statuses.failure_reason(self._status.failures[-1])
        return Reason(Code.STOPPED if verdict is State.STOPPED else Code.SUSPENDED)

    def _save(self) -> bool:
        """Return whether the store is up to date. If it cannot be written, the job runs on."""
        if (encoded := msgspec.json.encode(self._status)) != self._saved:
            with suppress(BackendError):
                self._store.save(self._folder, self._status)
                self._saved = encoded
        return encoded == self._saved

    def _replica_failure(self) -> Failure:
        status = self._status
        failed = sorted(
            (each for each in status.replicas if each.state is State.FAILED), key=lambda each: each.ended_at or 0
        )
        buried = find_buried_error(
            (each.name for each in failed), self._tail, lambda name: self._tail(name, DEEP_LINES)
        )
        lengths = dict([buried] if buried else [])
        found = hangs.explain_failure(
            status.replicas, lambda name: self._tail(name, lengths.get(name, TAIL_LINES)), lambda: self._stacks or {}
        )
        return statuses.attempt_failure(status.attempt, found)

    def _tail(self, replica: str, lines: int = TAIL_LINES) -> list[str]:
        return tail(self._folder.log(self._status.attempt, replica), lines)
