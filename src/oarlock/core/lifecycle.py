"""The life of a job, as one pure function: `step`.

A runner, which is the local supervisor or the cluster's driver, repeats four things until the phase is DONE:

1. It observes the replicas.
2. It calls `step`.
3. It saves the new state, and only then carries out the actions, in their order.
4. It sleeps until something changes, or until `wake_at`.

Only a runner that can be replaced, as the driver can, needs to save the state. It may die at any point. An action that
still matters is returned again by the next step, so each one must be safe to repeat. A replica starts in two steps for
the same reason: `CreateRun` makes something that can be observed but cannot run, and `StartRun` lets it run once the
saved state says so. So a run that has vanished either never ran, and is created again, or may have run, and is lost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from oarlock.core.job_state import LifecycleState, Phase, ReplicaRun, replica_state
from oarlock.core.policy import Policy, RolePolicy, backoff_seconds, only_servers_left, should_restart, verdict
from oarlock.core.states import Cause, Disruption, State, is_interruption, replica_name

SETTLE_SECONDS = 2
"""After a failure, the other replicas get this long to print their own errors and exit."""

_KEPT_FAILURES = 10
_KILLED = 137  # The exit code that a restart policy sees for a replica that was ended from outside.


class Observed(NamedTuple):
    runs: Sequence[ReplicaRun] = ()
    """Every run that the runner knows of. Runs of earlier attempts may be left out."""
    ready: bool = True
    """Whether an attempt can begin. A local job first needs its code and its GPUs."""
    request: State | None = None
    """STOPPED or SUSPENDED, once a user has asked for that. The runner repeats it until the phase is DONE."""
    error: Cause | None = None
    """Why the runner cannot go on, if it cannot."""
    admitted: bool = True
    """Whether held runs may start. In a queue, they may once the queue has admitted them."""
    last_output: float | None = None
    """When a replica last printed, started or ended. A runner may leave this out while the attempt has not stalled."""


class BeginAttempt(NamedTuple):
    attempt: int


class CreateRun(NamedTuple):
    """Create the run, held. A runner may put this off, since it is repeated until the run is observed."""

    run: ReplicaRun


class StartRun(NamedTuple):
    run: ReplicaRun


class StopRun(NamedTuple):
    run: ReplicaRun


class EndAttempt(NamedTuple):
    """Nothing of the attempt runs any more. If `cause` is set, the attempt may never have begun."""

    verdict: State
    cause: Cause | None


Action = BeginAttempt | CreateRun | StartRun | StopRun | EndAttempt
_State = TypeVar("_State", bound=LifecycleState)


class Step(NamedTuple, Generic[_State]):
    state: _State
    actions: list[Action]
    wake_at: float | None
    """When to step again if nothing changes before then."""


def step(policy: Policy, state: _State, observed: Observed, now: float) -> Step[_State]:
    """Decide what happens next. The arguments are left unchanged."""
    state = _copy(state)
    transition = _Transition(policy, state, observed, now)
    transition.run()
    return Step(state, transition.actions, transition.wake_at())


def start(state: _State, now: float) -> _State:
    """Return the state in which a new or suspended job waits for its next attempt, with both timeouts reset."""
    state = _copy(state)
    _forget_attempt(state)
    state.phase, state.starting_since, state.running_since = Phase.WAITING, now, None
    return state


def resize(state: _State, role: str, replicas: int) -> _State:
    """Return the state with another number of replicas, at least 1. A replica that is scaled away is no failure."""
    state = _copy(state)
    for index in range(replicas, state.replicas[role]):
        name = replica_name(role, index)
        state.restarts[name], state.due[name] = state.restarts.get(name, 0) + 1, 0  # If it comes back, it runs anew.
    state.replicas[role] = replicas
    return state


def _copy(state: _State) -> _State:
    return replace(
        state,
        replicas=dict(state.replicas),
        released=dict(state.released),
        due=dict(state.due),
        restarts=dict(state.restarts),
    )


def _forget_attempt(state: LifecycleState) -> None:
    state.released, state.due, state.restarts, state.restarts_used = {}, {}, {}, 0
    state.verdict = state.cause = state.finish_by = state.retry_at = None
    state.has_stalled = False


class _Replica(NamedTuple):
    """A replica of the current attempt."""

    role: str
    state: State
    serves: bool
    restart_policy: str
    run: ReplicaRun
    """Its current run, or a blank one if that has not been observed."""
    exists: bool


class _Transition:
    """One step's work, on a copy of the state. Each phase can pass straight on to the next."""

    def __init__(self, policy: Policy, state: LifecycleState, observed: Observed, now: float) -> None:
        self._policy, self._state, self._observed, self._now = policy, state, observed, now
        self._runs = {(run.name, run.attempt, run.restarts): run for run in observed.runs}
        self._live = [run for run in observed.runs if run.live]
        self.actions: list[Action] = []

    def run(self) -> None:
        state = self._state
        if state.phase is Phase.WAITING:
            self._wait_for_attempt()
        if state.phase is Phase.RUNNING:
            self._run_attempt()
        if state.phase is Phase.FINISHING:
            self._let_peers_finish()
        if state.phase is Phase.STOPPING:
            self._stop_replicas()

    def wake_at(self) -> float | None:
        state = self._state
        if state.phase in (Phase.STOPPING, Phase.DONE):
            return None
        if self._interruption():
            return self._now
        times = [state.retry_at, state.finish_by, *state.due.values(), *(at for at, _ in self._deadlines())]
        times.append(self._stalls_at() if state.phase is Phase.RUNNING else None)
        return min((at for at in times if at is not None and at > self._now), default=None)

    def _wait_for_attempt(self) -> None:
        state = self._state
        if not self._halt_if_interrupted() and self._observed.ready and self._now >= (state.retry_at or 0):
            _forget_attempt(state)
            state.attempt, state.phase = state.attempt + 1, Phase.RUNNING
            self.actions.append(BeginAttempt(state.attempt))

    def _run_attempt(self) -> None:
        state, policy = self._state, self._policy
        self._note_starts(replicas := self._replicas())
        if not self._interruption() and self._schedule_restarts(replicas):
            replicas = self._replicas()
        result = verdict(policy, replicas) or self._wait_for_servers(replicas)
        # A success stands, whenever it is noticed. A failure may be the interruption's own doing.
        if result is not State.SUCCEEDED and self._halt_if_interrupted():
            return
        if result:
            patience = policy.finish_timeout if result is State.SUCCEEDED else SETTLE_SECONDS
            state.phase, state.verdict, state.finish_by = Phase.FINISHING, result, self._now + patience
            return
        if self._has_stalled(replicas):
            state.phase, state.verdict, state.has_stalled = Phase.STOPPING, State.FAILED, True
            return
        self._start_runs(replicas)
        self.actions += [StopRun(run) for run in self._live if self._is_superseded(run)]

    def _stalls_at(self) -> float | None:
        timeout, last_output = self._policy.stall_timeout, self._observed.last_output
        return last_output + timeout if timeout and last_output is not None else None

    def _has_stalled(self, replicas: list[_Replica]) -> bool:
        """Replicas that wait for a peer to start have not stalled, nor have servers that outlast the training."""
        if (at := self._stalls_at()) is None or self._now < at or only_servers_left(replicas):
            return False
        missing = [each._replace(state=State.FAILED) if each.state is State.PENDING else each for each in replicas]
        return verdict(self._policy, missing) is not State.FAILED

    def _is_superseded(self, run: ReplicaRun) -> bool:
        """A runner that was cut off may yet create a run of an attempt that its successor has ended."""
        return run.attempt < self._state.attempt or run.restarts < self._state.restarts.get(run.name, 0)

    def _let_peers_finish(self) -> None:
        """The verdict stands by now, so a request or a deadline only cuts the wait short."""
        awaited = (each.run for each in self._replicas() if not each.serves and not each.state.finished)
        is_waiting = any(run.live and not run.held for run in awaited)
        if not is_waiting or self._now >= (self._state.finish_by or 0) or self._interruption():
            self._state.phase = Phase.STOPPING

    def _stop_replicas(self) -> None:
        state = self._state
        assert state.verdict
        if state.verdict is State.SUSPENDED and self._observed.request is State.STOPPED:
            state.verdict = State.STOPPED
        if self._live:
            self.actions += [StopRun(run) for run in self._live]
            return
        self.actions.append(EndAttempt(state.verdict, state.cause))
        state.phase, state.finish_by = Phase.DONE, None
        if state.verdict is not State.FAILED:
            return
        if state.attempt not in state.failed_attempts:
            state.failed_attempts = [*state.failed_attempts, state.attempt][-_KEPT_FAILURES:]
            state.failure_count += 1
            self._spare_retry_if_interrupted()
        if not state.cause and state.retries_used <= self._policy.retries:
            state.phase, state.retry_at = Phase.WAITING, self._now + backoff_seconds(max(state.retries_used - 1, 0))

    def _spare_retry_if_interrupted(self) -> None:
        """An attempt was interrupted if the replicas that the cluster took away would have failed it by themselves."""
        state, replicas = self._state, self._replicas()
        but_for_interruptions = [
            each if is_interruption(each.run.cause, each.run.disruption) else each._replace(state=State.RUNNING)
            for each in replicas
        ]
        if state.cause or verdict(self._policy, but_for_interruptions) is not State.FAILED:
            return
        if any(each.run.disruption is Disruption.QUEUE_PREEMPTION for each in replicas):
            state.retries_spared += 1  # Whatever a queue preempts goes back into that queue.
        elif state.recoveries_used < self._policy.recoveries:
            state.recoveries_used, state.retries_spared = state.recoveries_used + 1, state.retries_spared + 1

    def _deadlines(self) -> Iterator[tuple[float, Cause]]:
        policy, state = self._policy, self._state
        if policy.starting_timeout and state.starting_since is not None:
            yield state.starting_since + policy.starting_timeout, Cause.STARTING_TIMEOUT
        if policy.running_timeout and state.running_since is not None:
            yield state.running_since + policy.running_timeout, Cause.RUNNING_TIMEOUT

    def _interruption(self) -> tuple[State, Cause | None] | None:
        """Return the verdict and cause of whatever ends the job regardless of its replicas."""
        if request := self._observed.request:
            return request, None
        passed = (cause for at, cause in sorted(self._deadlines()) if self._now >= at)
        cause = self._observed.error or next(passed, None)
        return (State.FAILED, cause) if cause else None

    def _halt_if_interrupted(self) -> bool:
        state = self._state
        if interruption := self._interruption():
            state.verdict, state.cause = interruption
            state.phase, state.retry_at = Phase.STOPPING, None
        return interruption is not None

    def _replicas(self) -> list[_Replica]:
        counts = self._state.replicas
        return [self._replica(role, index) for role in self._policy.roles for index in range(counts[role.name])]

    def _replica(self, role: RolePolicy, index: int) -> _Replica:
        state, name = self._state, replica_name(role.name, index)
        restarts = state.restarts.get(name, 0)
        run = observed = self._runs.get((name, state.attempt, restarts))
        if run is None:
            run = ReplicaRun(role.name, index, state.attempt, restarts)
            if state.is_released(role.name, index):
                run.state, run.cause = State.FAILED, Cause.DELETED
        its_state = replica_state(run, role.restart_policy, state)
        return _Replica(role.name, its_state, role.serves, role.restart_policy, run, exists=observed is not None)

    def _note_starts(self, replicas: list[_Replica]) -> None:
        state, quorum = self._state, self._policy.quorum
        started = sum(each.run.started_at is not None for each in replicas)
        if started and state.running_since is None:
            state.running_since = self._now
            state.first_started_at = state.first_started_at or self._now
        optional = max(state.replicas[quorum.role] - quorum.minimum, 0) if quorum else 0
        if started >= len(replicas) - optional:
            state.starting_since = None

    def _schedule_restarts(self, replicas: list[_Replica]) -> bool:
        """Return whether any replica is to be restarted that was not before."""
        state, before = self._state, self._state.restarts_used
        for replica in (each for each in replicas if each.state in (State.SUCCEEDED, State.FAILED)):
            run = replica.run
            if run.disruption in (Disruption.QUEUE_PREEMPTION, Disruption.QUEUE_EVICTION):
                continue  # A queue takes the whole attempt away.
            exit_code = _KILLED if run.cause else run.exit_code or 0
            if should_restart(replica.restart_policy, exit_code) and state.restarts_used < self._policy.backoff_limit:
                state.restarts_used += 1
                state.restarts[run.name] = run.restarts + 1
                state.due[run.name] = self._now + backoff_seconds(run.restarts)
        return state.restarts_used > before

    def _wait_for_servers(self, replicas: list[_Replica]) -> State | None:
        """Return SUCCEEDED once nothing but servers has run for the finish timeout."""
        state = self._state
        if self._policy.success is None or not only_servers_left(replicas):
            state.finish_by = None
            return None
        state.finish_by = state.finish_by or self._now + self._policy.finish_timeout
        return State.SUCCEEDED if self._now >= state.finish_by else None

    def _start_runs(self, replicas: list[_Replica]) -> None:
        state, may_begin = self._state, self._roles_whose_turn_has_come(replicas)
        running = {run.name for run in self._live if self._is_superseded(run)}
        for replica in replicas:
            run = replica.run
            if not state.is_released(run.role, run.index):
                is_due = self._now >= state.due.get(run.name, 0) and run.name not in running
                has_its_turn = run.role in may_begin or run.restarts
                if is_due and not replica.exists and (has_its_turn or self._policy.is_queued):
                    self.actions.append(CreateRun(run))
                if not (is_due and replica.exists and has_its_turn and self._observed.admitted):
                    continue
                self._release(run)
            if run.held and run.state is State.PENDING:
                self.actions.append(StartRun(run))

    def _roles_whose_turn_has_come(self, replicas: list[_Replica]) -> set[str]:
        order = self._policy.start_order
        unstarted = {each.role for each in replicas if each.run.started_at is None and not each.state.finished}
        unfinished = {each.role for each in replicas if each.state is not State.SUCCEEDED}
        free = {
            role.name
            for role in self._policy.roles
            if unstarted.isdisjoint(role.after_start_of) and unfinished.isdisjoint(role.after_success_of)
        }
        for position, role in enumerate(order):
            if role in unstarted:
                return free.intersection(order[: position + 1])
        return free

    def _release(self, run: ReplicaRun) -> None:
        state = self._state
        released = state.released.get(run.role, 0)
        for index in range(released, run.index):  # These could not be created yet, and need not hold this one up.
            state.due.setdefault(replica_name(run.role, index), 0)
        state.released[run.role] = max(released, run.index + 1)
        state.due.pop(run.name, None)
