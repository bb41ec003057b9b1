"""Run `lifecycle.step` under a runner that may die between any two of its actions, while replicas come and go."""

import json
from collections import Counter
from dataclasses import replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from oarlock.core import lifecycle
from oarlock.core.job_state import LifecycleState, Phase
from oarlock.core.lifecycle import CreateRun, Observed, StartRun, StopRun
from oarlock.core.policy import Policy, Quorum, RolePolicy, Success
from oarlock.core.records import decode, encode
from oarlock.core.states import Cause, State

RESTART_POLICIES = st.sampled_from(["Never", "Never", "OnFailure", "Always", "ExitCode"])
TIMEOUTS = st.sampled_from([None, None, 20, 500])
POLICIES = st.builds(
    Policy,
    roles=st.tuples(
        st.builds(RolePolicy, st.just("lead"), RESTART_POLICIES, st.just(False)),
        st.builds(RolePolicy, st.just("peer"), RESTART_POLICIES, st.booleans()),
    ),
    success=st.builds(Success, st.just("lead"), st.sampled_from(["all", "any", "first"])),
    quorum=st.none() | st.builds(Quorum, st.sampled_from(["lead", "peer"]), st.just(1)),
    retries=st.integers(0, 2),
    recoveries=st.integers(0, 1),
    is_queued=st.booleans(),
    backoff_limit=st.integers(0, 2),
    starting_timeout=TIMEOUTS,
    running_timeout=TIMEOUTS,
    stall_timeout=TIMEOUTS,
    finish_timeout=st.sampled_from([0, 30]),
    start_order=st.sampled_from([(), ("peer",)]),
)


def key(run):
    return run.name, run.attempt, run.restarts


class CrashingRunner(RuleBasedStateMachine):
    """The runner keeps nothing but the saved state, and a run that vanishes leaves no trace for it."""

    @initialize(policy=POLICIES, leads=st.integers(1, 2), peers=st.integers(1, 2))
    def submit(self, policy, leads, peers):
        self.policy, self.now, self.request = policy, 1000.0, None
        self.saved = encode(lifecycle.start(LifecycleState({"lead": leads, "peer": peers}), self.now))
        self.runs = {}
        self.starts, self.finished_its_work, self.told_to_stop = Counter(), set(), set()

    @property
    def state(self):
        return decode(LifecycleState, json.loads(self.saved))

    @rule(steps=st.integers(1, 3), dies_after=st.none() | st.integers(0, 4))
    def step(self, steps=1, dies_after=None):
        """The last step saves its state and carries out `dies_after` actions, or with None, all of them."""
        for left in reversed(range(steps)):
            runs = [replace(run) for run in self.runs.values()]
            last_output = max((run.started_at for run in runs if run.started_at), default=None)
            observed = Observed(runs, request=self.request, last_output=last_output)
            state, actions, self.wake_at = lifecycle.step(self.policy, self.state, observed, self.now)
            self.saved = encode(state)
            for action in actions if left else actions[:dies_after]:
                self._carry_out(action)

    def _carry_out(self, action):
        if isinstance(action, CreateRun):
            self.runs.setdefault(key(action.run), replace(action.run, held=True, live=True))
        elif isinstance(action, StartRun) and (run := self.runs[key(action.run)]).held:
            run.held, run.state, run.started_at = False, State.RUNNING, self.now
            self.starts[key(run)] += 1
        elif isinstance(action, StopRun):
            self.told_to_stop.add(key(action.run))

    def _live(self):
        return [run for run in self.runs.values() if run.live]

    def _end(self, run, code, cause=None):
        """A run that was told to stop, or was taken away, may well exit with 0, as checkpointing programs do."""
        is_stopped = key(run) in self.told_to_stop
        run.state = State.STOPPED if is_stopped else State.FAILED if code or cause else State.SUCCEEDED
        run.exit_code, run.cause, run.live, run.held = code, cause, False, False
        if run.state is State.SUCCEEDED:
            self.finished_its_work.add((run.name, run.attempt))

    @precondition(lambda self: any(not run.held for run in self._live()))
    @rule(data=st.data(), code=st.sampled_from([0, 0, 1, 137]))
    def a_replica_exits(self, data, code):
        self._end(data.draw(st.sampled_from([run for run in self._live() if not run.held])), code)

    @precondition(lambda self: self._live())
    @rule(data=st.data(), leaves_a_trace=st.booleans())
    def a_replica_is_taken_away(self, data, leaves_a_trace):
        run = data.draw(st.sampled_from(self._live()))
        if leaves_a_trace:
            self._end(run, 0, Cause.EVICTED)
        else:
            del self.runs[key(run)]

    @rule(seconds=st.sampled_from([0.3, 3, 40]))
    def time_passes(self, seconds):
        self.now += seconds

    @precondition(lambda self: self.state.attempt and self.request is not State.STOPPED)
    @rule(request=st.sampled_from([State.SUSPENDED, State.SUSPENDED, State.STOPPED]))
    def a_user_interrupts(self, request):
        self.request = request

    @precondition(lambda self: self.state.phase is Phase.DONE and self.state.verdict is self.request is State.SUSPENDED)
    @rule()
    def a_user_resumes(self):
        self.saved, self.request = encode(lifecycle.start(self.state, self.now)), None

    @invariant()
    def no_replica_starts_twice_but_as_a_counted_restart(self):
        assert set(self.starts.values()) <= {1}
        for attempt in range(self.state.attempt + 1):
            runs = Counter(name for name, its_attempt, _ in self.starts if its_attempt == attempt)
            assert runs.total() - len(runs) <= self.policy.backoff_limit
            for role in (role for role in self.policy.roles if role.restart_policy == "Never"):
                assert all(count == 1 for name, count in runs.items() if name.startswith(role.name))

    @invariant()
    def no_replica_runs_beside_an_earlier_run_of_its_own_or_of_another_attempt(self):
        running = [run for run in self._live() if not run.held]
        assert len({run.name for run in running}) == len(running)
        assert {run.attempt for run in running} <= {self.state.attempt}

    @invariant()
    def no_interrupted_replica_is_a_success(self):
        if (state := self.state).verdict is State.SUCCEEDED:
            done = [
                (f"lead-{index}", state.attempt) in self.finished_its_work for index in range(state.replicas["lead"])
            ]
            assert {"all": all(done), "any": any(done), "first": done[0]}[self.policy.success.needs]

    def teardown(self):
        """Every job ends once its runner stays up and its replicas exit, with the clock moved only as it asks."""
        if not hasattr(self, "policy"):
            return
        for _ in range(200):
            before = [replace(run) for run in self.runs.values()]
            self.step()
            if self.state.phase is Phase.DONE:
                break
            for run in (run for run in self._live() if not run.held or key(run) in self.told_to_stop):
                self._end(run, 0)
            if before == list(self.runs.values()):  # A runner steps again at once after a change, and else sleeps.
                self.now = self.wake_at or self.now
        assert (self.state.phase, self._live()) == (Phase.DONE, [])
        assert self.state.failure_count <= self.policy.retries + self.policy.recoveries + 1
        self.no_replica_starts_twice_but_as_a_counted_restart()
        self.no_interrupted_replica_is_a_success()


TestCrashingRunner = CrashingRunner.TestCase
TestCrashingRunner.settings = settings(max_examples=300, stateful_step_count=25)
