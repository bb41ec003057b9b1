"""A cron's decisions, and the loop that carries out those of any group."""

from dataclasses import dataclass, field, replace

import pytest

from oarlock import JobStateError
from oarlock.core.cron import Cron, run_name
from oarlock.core.groups import Child, DeleteChild, GroupStep, ObservedGroup, StartChild, StopChild
from oarlock.runtime.groups import advance

TICK = 7200
DUE, NOW = run_name("a", TICK), TICK + 5
OLD, BUSY = Child(1, "old", finished=True), Child(2, "busy", finished=False)


def cron(policy="Allow", history_limit=10, **state):
    return Cron("a", "id", "tfjob", "@hourly", "UTC", policy, state.pop("deadline", None), history_limit, 100, **state)


def summary(step):
    verbs = {StartChild: "start", StopChild: "stop", DeleteChild: "delete"}
    return [f"{verbs[type(action)]} {action.name}" for action in step.actions]


@pytest.mark.parametrize(
    ("group", "children", "actions", "last_tick", "note"),
    [
        (cron(), [BUSY], [f"start {DUE}"], TICK, ""),
        (cron(since=TICK), [], [], None, ""),
        (cron(suspended=True), [], [], None, ""),
        (cron(deadline=TICK + 1), [], [], None, ""),
        (cron("Forbid"), [OLD], [f"start {DUE}"], TICK, ""),
        (cron("Forbid"), [BUSY], [], None, "busy has not finished"),
        (cron("Forbid"), [Child(3, DUE, finished=False)], [f"start {DUE}"], TICK, ""),
        (cron("Replace"), [OLD, BUSY], ["stop busy"], None, ""),
        (cron(history_limit=0), [OLD, BUSY], [f"start {DUE}", "delete old"], TICK, ""),
    ],
)
def test_what_a_tick_does(group, children, actions, last_tick, note):
    step = group.step(ObservedGroup(children), NOW)
    assert (summary(step), step.group.last_tick) == (actions, last_tick)
    assert note in step.group.note and bool(note) == bool(step.group.note)


@pytest.mark.parametrize(("limit", "deleted", "awaits"), [(2, ["2", "0"], True), (5, [], True), (6, [], False)])
def test_the_history_limit_counts_only_finished_runs(limit, deleted, awaits):
    runs = [Child(number, str(number), finished=number not in (1, 5)) for number in range(6)]
    step = cron(history_limit=limit, since=TICK).step(ObservedGroup(runs), NOW)
    assert ([action.name for action in step.actions], step.awaits_children) == (deleted, awaits)
    assert step.wake_at == TICK + 3600


def test_a_requested_run_starts_while_suspended_and_leaves_the_ticks_alone():
    step = cron(suspended=True).step(ObservedGroup(requested="now"), NOW)
    assert (summary(step), step.group) == (["start now"], cron(suspended=True))


@pytest.mark.parametrize(("group", "error"), [(cron("Forbid"), "Forbid"), (cron(deadline=TICK), "its deadline")])
def test_a_requested_run_can_be_refused(group, error):
    with pytest.raises(JobStateError, match=error):
        group.step(ObservedGroup([BUSY], requested="now"), NOW)


@dataclass
class MemoryRunner:
    group: object
    runs: dict = field(default_factory=dict)
    refusal: str = ""

    def load(self):
        return self.group

    def save(self, group):
        self.group = group

    def children(self):
        return [Child(at, name, finished) for at, (name, finished) in enumerate(self.runs.items())]

    def start(self, name, group):
        if self.refusal:
            raise JobStateError(self.refusal)
        self.runs[name], self.group = False, group or self.group

    def stop(self, name, reason):
        self.runs[name] = True

    def delete(self, name):
        del self.runs[name]


def test_a_run_is_stopped_before_its_successor_starts():
    runner = MemoryRunner(cron("Replace"), {"busy": False})
    advance(runner, clock=lambda: NOW)
    assert (runner.runs, runner.group.last_tick) == ({"busy": True, DUE: False}, TICK)


def test_a_cron_that_is_suspended_while_it_stops_a_run_starts_no_other():
    runner = MemoryRunner(cron("Replace"), {"busy": False})
    runner.stop = lambda *_: runner.save(replace(runner.group, suspended=True))
    advance(runner, clock=lambda: NOW)
    assert list(runner.runs) == ["busy"]


def test_a_run_that_is_refused_is_noted_and_not_tried_again():
    runner = MemoryRunner(cron(), refusal="The quota is used up.")
    advance(runner, clock=lambda: NOW)
    assert runner.group.note == "No run started at 1970-01-01 02:00:00 UTC. The quota is used up."
    assert runner.group.due_tick(NOW) is None


@dataclass(frozen=True)
class Chain:
    """A group that is no cron: it starts its steps one after another."""

    steps: tuple

    def step(self, observed, now):
        if not self.steps or not all(child.finished for child in observed.children):
            return GroupStep(self, awaits_children=bool(self.steps))
        return GroupStep(Chain(self.steps[1:]), [StartChild(self.steps[0])], awaits_children=True)


def test_the_loop_runs_any_group():
    runner = MemoryRunner(Chain(("prepare", "train")))
    advance(runner), advance(runner)
    assert runner.runs == {"prepare": False}
    runner.runs["prepare"] = True
    advance(runner)
    assert (runner.runs, advance(runner).awaits_children) == ({"prepare": True, "train": False}, False)
