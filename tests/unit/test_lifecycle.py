"""The job rules, as tables over `lifecycle.step`."""

import copy
from dataclasses import replace

import pytest

from oarlock.core import lifecycle
from oarlock.core.job_state import LifecycleState, Phase
from oarlock.core.lifecycle import SETTLE_SECONDS, CreateRun, EndAttempt, Observed, StartRun, StopRun
from oarlock.core.policy import Policy, Quorum, RolePolicy, Success, backoff_seconds
from oarlock.core.states import Cause, Disruption, State

SUCCEEDED, FAILED, STOPPED, SUSPENDED = State.SUCCEEDED, State.FAILED, State.STOPPED, State.SUSPENDED


class Job:
    """Runs the lifecycle over replicas that start and stop at once, on a clock that only the test moves."""

    def __init__(self, replicas, success=None, *, restart="Never", serves=(), ready=True, stuck=(), **rules):
        """The replicas named in `stuck` are created but never start, like pods that have no node."""
        roles = tuple(RolePolicy(role, restart, role in serves) for role in replicas)
        self.policy = Policy(roles, Success(next(iter(replicas))) if success is None else success or None, **rules)
        self.now, self.runs, self.stuck, self.ends = 1000.0, [], set(stuck), []
        self.observed = Observed(self.runs, ready)
        self.state = lifecycle.start(LifecycleState(dict(replicas)), self.now)
        self.settle()

    def settle(self):
        actions = True
        while actions or self.wake_at == self.now:
            before = copy.deepcopy((self.state, self.observed))
            step = lifecycle.step(self.policy, self.state, self.observed, self.now)
            assert (self.state, self.observed) == before, "step changed its arguments"
            self.state, actions, self.wake_at = step
            for action in actions:
                self._carry_out(action)
        return self

    def _carry_out(self, action):
        if isinstance(action, CreateRun):
            self.runs.append(replace(action.run, held=True, live=True))
        elif isinstance(action, StartRun):
            action.run.held = False
            if action.run.name not in self.stuck:
                action.run.state, action.run.started_at = State.RUNNING, self.now
        elif isinstance(action, StopRun):
            action.run.state, action.run.live = STOPPED, False
        elif isinstance(action, EndAttempt):
            self.ends.append(action.verdict)

    def exit(self, name, code=0, cause=None, disruption=None):
        (run,) = (run for run in self.runs if run.name == name and run.live)
        run.state, run.exit_code, run.cause, run.live = FAILED if code or cause else SUCCEEDED, code, cause, False
        run.disruption = disruption
        return self.settle()

    def wait(self, seconds):
        """Move the clock, and step only at the times that the lifecycle has asked for."""
        until = self.now + seconds
        while self.wake_at is not None and self.wake_at <= until:
            self.now = self.wake_at
            self.settle()
        self.now = until
        return self

    def observe(self, **changes):
        self.observed = self.observed._replace(**changes)
        return self.settle()

    def resume(self):
        self.state = lifecycle.start(self.state, self.now)
        return self.observe(request=None)

    def resize(self, role, replicas):
        self.state = lifecycle.resize(self.state, role, replicas)
        return self.settle()

    @property
    def result(self):
        return self.state.verdict if self.state.phase is Phase.DONE else None

    @property
    def live(self):
        return sorted(run.name for run in self.runs if run.live)


PAIR = {"master": 1, "worker": 1}
ELASTIC = {"success": Success("worker", "any"), "quorum": Quorum("worker", 2)}


@pytest.mark.parametrize(
    ("replicas", "rules", "exits", "verdict"),
    [
        (PAIR, {}, "master-0:0", SUCCEEDED),
        (PAIR, {}, "worker-0:0", None),
        (PAIR, {}, "worker-0:0 master-0:0", SUCCEEDED),
        (PAIR, {}, "worker-0:1", FAILED),
        (PAIR, {}, "master-0:0 worker-0:1", SUCCEEDED),
        ({"worker": 2}, {}, "worker-0:0", None),
        ({"worker": 2}, {}, "worker-1:0 worker-0:0", SUCCEEDED),
        ({"worker": 2}, {"success": Success("worker", "first")}, "worker-0:0", SUCCEEDED),
        ({"worker": 2}, {"success": Success("worker", "first")}, "worker-1:0", None),
        ({"worker": 3}, ELASTIC, "worker-2:0", SUCCEEDED),
        ({"worker": 3}, ELASTIC, "worker-0:1", None),
        ({"worker": 3}, ELASTIC, "worker-0:1 worker-1:0", SUCCEEDED),
        ({"worker": 3}, ELASTIC, "worker-0:1 worker-1:1", FAILED),
        ({"worker": 3, "ps": 1}, ELASTIC, "ps-0:1", FAILED),
        ({"worker": 3}, ELASTIC | {"success": Success("worker", "first")}, "worker-0:1", FAILED),
        ({"worker": 2}, {"success": False}, "worker-0:0", None),
        ({"worker": 2}, {"success": False}, "worker-0:0 worker-1:0", FAILED),
    ],
)
def test_which_exits_decide_an_attempt(replicas, rules, exits, verdict):
    job = Job(replicas, **rules)
    for name, code in (each.split(":") for each in exits.split()):
        job.exit(name, int(code))
    assert job.state.verdict is verdict
    assert job.wait(3600).result is verdict


@pytest.mark.parametrize(("code", "patience"), [(0, 30), (1, SETTLE_SECONDS)])
def test_peers_get_their_time_and_are_then_stopped(code, patience):
    job = Job(PAIR).exit("master-0", code)
    assert job.wait(patience - 0.1).live == ["worker-0"]
    assert (job.wait(0.2).live, job.result) == ([], FAILED if code else SUCCEEDED)


def test_servers_are_not_waited_for():
    job = Job({"worker": 1, "ps": 1}, serves=["ps"]).exit("worker-0")
    assert (job.live, job.result) == ([], SUCCEEDED)


@pytest.mark.parametrize(("code", "result"), [(None, SUCCEEDED), (0, SUCCEEDED), (1, FAILED)])
def test_servers_that_decide_success_get_the_finish_timeout_to_exit(code, result):
    job = Job({"master": 1, "worker": 1}, serves=["master"], finish_timeout=5).exit("worker-0")
    assert job.wait(4).result is None
    assert (job.wait(1) if code is None else job.exit("master-0", code)).result is result


@pytest.mark.parametrize(
    ("policy", "code", "cause", "runs", "result"),
    [
        ("Never", 137, None, 1, FAILED),
        ("OnFailure", 0, None, 1, SUCCEEDED),
        ("OnFailure", 1, None, 3, FAILED),
        ("OnFailure", 0, Cause.EVICTED, 3, FAILED),
        ("Always", 0, None, 3, FAILED),
        ("ExitCode", 127, None, 1, FAILED),
        ("ExitCode", 128, None, 3, FAILED),
        ("ExitCode", 1, Cause.DELETED, 3, FAILED),
    ],
)
def test_restarts_follow_the_policy_up_to_the_backoff_limit(policy, code, cause, runs, result):
    job = Job({"master": 1}, restart=policy, backoff_limit=2)
    while job.live:
        job.exit("master-0", code, cause).wait(60)
    assert ([run.restarts for run in job.runs], job.result, job.state.attempt) == (list(range(runs)), result, 1)


def test_a_restart_waits_for_its_backoff_and_leaves_the_peers_alone():
    job = Job(PAIR, restart="OnFailure").exit("worker-0", 1)
    assert job.wait(0.4).live == ["master-0"]
    assert job.wait(0.2).live == ["master-0", "worker-0"]
    assert job.exit("worker-0", 1).wait(0.9).live == ["master-0"]
    assert [backoff_seconds(tries) for tries in (0, 1, 6, 7, 5000)] == [0.5, 1, 32, 60, 60]


def test_the_backoff_limit_is_shared_by_all_replicas_and_starts_again_with_each_attempt():
    job = Job(PAIR, restart="OnFailure", backoff_limit=1, retries=1)
    assert job.exit("master-0", 1).wait(1).exit("worker-0", 1).wait(60).state.attempt == 2
    assert job.exit("worker-0", 1).wait(60).live == ["master-0", "worker-0"]


def test_a_decided_attempt_restarts_nothing_and_does_not_wait_for_a_restart():
    job = Job(PAIR, restart="OnFailure").exit("worker-0", 1).exit("master-0")
    assert (job.result, len(job.runs)) == (SUCCEEDED, 2)


@pytest.mark.parametrize("retries", [0, 1, 12])
def test_retries_run_out(retries):
    job = Job(PAIR, retries=retries)
    while job.live:
        job.exit("worker-0", 1).wait(100)
    assert (job.result, job.state.attempt, job.state.failure_count) == (FAILED, retries + 1, retries + 1)
    assert job.state.failed_attempts == list(range(1, retries + 2))[-10:]


@pytest.mark.parametrize(
    ("conditions", "rules", "cause"),
    [
        ({"ready": False}, {"starting_timeout": 10}, Cause.STARTING_TIMEOUT),
        ({"ready": False}, {"running_timeout": 10}, None),
        ({"stuck": ["worker-1"]}, {"starting_timeout": 10}, Cause.STARTING_TIMEOUT),
        ({"stuck": ["worker-1"]}, {"starting_timeout": 10, **ELASTIC}, None),
        ({"stuck": ["worker-1"]}, {"running_timeout": 10}, Cause.RUNNING_TIMEOUT),
        ({"stuck": ["worker-1"]}, {"starting_timeout": 11, "running_timeout": 10}, Cause.RUNNING_TIMEOUT),
        ({}, {"starting_timeout": 10}, None),
        ({}, {"running_timeout": 10}, Cause.RUNNING_TIMEOUT),
    ],
)
def test_a_timeout_fires_on_time_and_is_not_retried(conditions, rules, cause):
    job = Job({"worker": 3}, retries=3, **conditions, **rules)
    assert job.wait(9.9).result is None
    assert (job.wait(0.2).result, job.state.cause) == (FAILED if cause else None, cause)


def test_the_running_timeout_spans_retries_and_the_pauses_between_them():
    job = Job({"master": 1}, retries=5, running_timeout=10).wait(9.8).exit("master-0", 1).wait(1)
    assert (job.state.cause, job.state.attempt, job.state.failure_count) == (Cause.RUNNING_TIMEOUT, 1, 1)


@pytest.mark.parametrize(
    ("exit_code", "retries", "changes", "result"),
    [
        (None, 0, {"request": STOPPED}, STOPPED),
        (None, 0, {"request": SUSPENDED}, SUSPENDED),
        (None, 3, {"error": Cause.REJECTED}, FAILED),
        (0, 0, {"request": STOPPED}, SUCCEEDED),
        (0, 0, {"error": Cause.SUPERVISOR_LOST}, SUCCEEDED),
        (1, 0, {"request": SUSPENDED}, FAILED),
        (1, 1, {"request": SUSPENDED}, SUSPENDED),
        (1, 1, {"request": STOPPED}, STOPPED),
    ],
)
def test_a_request_or_an_error_ends_the_job_at_once_but_a_verdict_stands(exit_code, retries, changes, result):
    job = Job(PAIR, retries=retries)
    if exit_code is not None:
        job.exit("master-0", exit_code)
    assert (job.observe(**changes).result, job.live, job.state.attempt) == (result, [], 1)


def test_a_failure_that_is_first_seen_along_with_a_request_is_not_counted():
    job = Job(PAIR)
    job.observed = job.observed._replace(request=SUSPENDED)
    assert (job.exit("worker-0", 143, Cause.DELETED).result, job.state.failure_count) == (SUSPENDED, 0)


def test_resuming_is_a_new_attempt_that_costs_no_retry_and_starts_the_timeouts_again():
    job = Job(PAIR, running_timeout=10).wait(9).observe(request=SUSPENDED).wait(100).resume()
    assert (job.wait(9).live, job.state.attempt, job.state.failure_count) == (["master-0", "worker-0"], 2, 0)
    assert job.wait(2).state.cause is Cause.RUNNING_TIMEOUT


def test_roles_start_in_their_order():
    job = Job({"chief": 1, "worker": 1, "ps": 2}, start_order=("ps", "worker"), stuck=["ps-1"])
    assert job.live == ["ps-0", "ps-1"]
    job.runs[1].started_at = job.now
    assert [run.name for run in job.settle().runs] == ["ps-0", "ps-1", "worker-0", "chief-0"]


def test_a_replica_that_cannot_be_created_holds_up_no_other():
    policy = Policy((RolePolicy("worker"),), **ELASTIC)
    state, (_, *creates), _ = lifecycle.step(policy, LifecycleState({"worker": 3}), Observed(), 1)
    made = [replace(create.run, held=True, live=True) for create in creates[::2]]
    actions = lifecycle.step(policy, state, Observed(made), 2).actions
    assert actions == [StartRun(made[0]), creates[1], StartRun(made[1])]


def test_replicas_can_be_scaled_away_and_back_with_no_failure_and_no_restart_spent():
    job = Job({"worker": 2}, Success("worker", "first"), backoff_limit=0)
    assert job.resize("worker", 3).live == ["worker-0", "worker-1", "worker-2"]
    assert (job.resize("worker", 1).live, job.state.verdict) == (["worker-0"], None)
    assert job.resize("worker", 2).live == ["worker-0", "worker-1"]
    assert (job.exit("worker-1").exit("worker-0").result, job.ends) == (SUCCEEDED, [SUCCEEDED])


CRASH, DELETION, LOSS = (1,), (143, Cause.DELETED), (None, Cause.NODE_LOST)
DRAIN, FULL, REQUEUE = (
    (143, Cause.EVICTED, each) for each in (Disruption.DRAIN, Disruption.STORAGE_LIMIT, Disruption.QUEUE_PREEMPTION)
)


@pytest.mark.parametrize(
    ("retries", "recoveries", "endings"),
    [
        (0, 0, [DRAIN]),
        (1, 0, [LOSS, CRASH]),
        (0, 1, [CRASH]),
        (0, 1, [DELETION]),
        (0, 1, [FULL]),
        (0, 2, [DRAIN, LOSS, DRAIN]),
        (1, 1, [DRAIN, CRASH, CRASH]),
        (1, 1, [CRASH, LOSS, CRASH]),
        (1, 1, [DRAIN, DRAIN, DRAIN]),
        (0, 1, [REQUEUE, REQUEUE, DRAIN, REQUEUE, CRASH]),
    ],
)
def test_interruptions_spend_recoveries_first_and_only_the_last_ending_fails_the_job(retries, recoveries, endings):
    job = Job(PAIR, retries=retries, recoveries=recoveries)
    for ending in endings:
        assert job.result is None
        job.exit("worker-0", *ending).wait(100)
    assert (job.result, job.state.attempt) == (FAILED, len(endings))


def test_an_attempt_is_interrupted_though_a_peer_failed_before_the_loss_was_noticed():
    job = Job(PAIR, recoveries=1).exit("master-0", 1).exit("worker-0", *LOSS).wait(100)
    assert (job.result, job.state.attempt) == (None, 2)


@pytest.mark.parametrize(("second", "attempts"), [(CRASH, 1), (DRAIN, 2)])
def test_a_loss_that_an_elastic_job_outlived_does_not_excuse_a_later_crash(second, attempts):
    job = Job({"worker": 3}, **ELASTIC, recoveries=1).exit("worker-0", *DRAIN).exit("worker-1", *second).wait(100)
    assert job.state.attempt == attempts


def test_a_queues_preemption_ends_the_attempt_whatever_the_restart_policy():
    job = Job(PAIR, restart="OnFailure").exit("worker-0", *REQUEUE).wait(100)
    assert (job.state.attempt, job.state.restarts_used) == (2, 0)


def test_in_a_queue_all_replicas_are_created_at_once_and_start_in_order_when_admitted():
    job = Job(PAIR, ready=False, is_queued=True, start_order=("worker",), stuck=["worker-0"])
    job.observe(ready=True, admitted=False)
    assert [run.held for run in job.runs] == [True, True]
    assert {run.name: run.held for run in job.observe(admitted=True).runs} == {"master-0": True, "worker-0": False}


def test_a_run_that_turns_up_from_an_earlier_attempt_is_stopped():
    job = Job(PAIR, retries=1).exit("worker-0", 1).wait(100)
    job.runs.append(late := replace(job.runs[0], state=State.PENDING, held=True, live=True))
    assert (job.settle().state.attempt, late.live, job.live) == (2, False, ["master-0", "worker-0"])


def test_an_attempt_stalls_that_long_after_the_last_output_and_is_retried():
    job = Job({"worker": 2}, stall_timeout=60, retries=1).observe(last_output=1000.0).wait(50)
    assert job.observe(last_output=job.now).wait(59).ends == []
    job.wait(1)
    assert (job.ends, job.state.has_stalled, job.state.phase) == ([FAILED], True, Phase.WAITING)
    job.observe(last_output=None).wait(1)
    assert (job.state.attempt, job.state.has_stalled) == (2, False)
    assert job.observe(last_output=job.now).wait(60).state.phase is Phase.DONE


def test_a_stall_is_no_interruption_and_so_spends_no_recovery():
    job = Job({"worker": 1}, stall_timeout=60, recoveries=1).observe(last_output=1000.0).wait(60)
    assert (job.state.phase, job.state.verdict) == (Phase.DONE, FAILED)


@pytest.mark.parametrize(
    ("rules", "stalls"),
    [
        ({}, True),
        ({"stuck": ["worker-1"]}, False),
        ({"stuck": ["worker-1"], "quorum": Quorum("worker", 1), "success": Success("worker", "any")}, True),
    ],
)
def test_a_job_that_waits_for_a_replica_to_start_has_not_stalled(rules, stalls):
    job = Job({"worker": 2}, stall_timeout=60, **rules).observe(last_output=1000.0).wait(600)
    assert job.state.has_stalled is stalls


def test_silent_servers_that_outlast_the_training_do_not_turn_a_success_into_a_stall():
    job = Job({"ps": 1, "worker": 1}, serves=["ps"], stall_timeout=5).exit("worker-0").observe(last_output=1000.0)
    assert job.wait(600).ends == [SUCCEEDED]


def ordered(success=Success(""), **waits):  # noqa: B008 (immutable)
    """Return a job of the roles a, b and c, whose last two wait as given."""
    job = Job({"a": 2, "b": 1, "c": 1}, success, ready=False, retries=1)
    job.policy = job.policy._replace(roles=tuple(RolePolicy(role, **waits.get(role, {})) for role in "abc"))
    job.observed = job.observed._replace(ready=True)
    return job.settle()


def live(job):
    return sorted(run.name for run in job.runs if run.live)


def test_a_role_starts_once_those_that_it_waits_for_have_started_or_succeeded():
    job = ordered(b={"after_success_of": ("a",)}, c={"after_start_of": ("b",)})
    assert live(job.exit("a-0")) == ["a-1"]
    assert live(job.exit("a-1")) == ["b-0", "c-0"]
    assert live(job.exit("b-0", 1).wait(10)) == ["a-0", "a-1"], "a retry begins at the start"


@pytest.mark.parametrize(
    ("needs", "exits", "verdict"),
    [
        ("all", ["a-0", "a-1"], None),
        ("all", ["a-0", "a-1", "b-0"], SUCCEEDED),
        ("any", ["a-0"], None),
        ("any", ["a-0", "a-1"], SUCCEEDED),
        ("any", ["b-0"], SUCCEEDED),
        ("any", ["c-0"], None),
    ],
)
def test_with_no_role_named_those_that_do_not_serve_decide(needs, exits, verdict):
    job = ordered(Success("", needs), c={"serves": True})
    for name in exits:
        job.exit(name)
    assert job.state.verdict is verdict
