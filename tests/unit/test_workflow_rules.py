"""The rules of sweeps and pipelines, through the real runner, with children that are simulated."""

import contextlib
import math
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import BackendError, ChildState, InvalidInputError, JobStateError, State
from oarlock.core.reasons import Code, Reason, describe
from oarlock.core.workflows.binding import child_name, is_name_of_child
from oarlock.core.workflows.record import PAGE, Workflow
from oarlock.core.workflows.rules import ObservedChild, resumed
from oarlock.core.workflows.scores import ScoreReader
from oarlock.runtime.workflows.runner import QuotaFullError
from tests.unit.memory_workflow import MemorySite, failed, pipeline, scored, sweep, sweep_step

DONE = ObservedChild(State.SUCCEEDED)


def by_value(name, x):
    return scored(x)


def letters(record):
    """Return a letter for how each child ended, in the order of their numbers. X stands for stopped."""
    ordered = sorted(record.past, key=lambda child: child.number)
    return "".join("X" if child.state is ChildState.STOPPED else child.state[0] for child in ordered)


def reason(record):
    return describe(record.reason) if record.reason else ""


@pytest.mark.parametrize(
    ("settings", "outcome", "state", "ends", "words"),
    [
        ({}, by_value, "SUCCEEDED", "SSSSSS", ""),
        ({"trials": 2}, by_value, "SUCCEEDED", "SS", ""),
        ({"goal": 3, "better": "higher"}, by_value, "SUCCEEDED", "SSS", "reached its goal of 3"),
        ({"goal": 0}, lambda _, x: scored(x - 1), "SUCCEEDED", "S", "reached its goal of 0"),
        ({"goal": 1, "parallel": 3}, by_value, "SUCCEEDED", "SXX", "reached its goal"),
        ({"goal": 0.5}, by_value, "SUCCEEDED", "SSSSSS", ""),
        ({}, lambda _, x: failed() if x % 2 else scored(x), "SUCCEEDED", "FSFSFS", ""),
        (
            {"max_failed": 2},
            lambda _, x: failed() if x % 2 else scored(x),
            "FAILED",
            "FSF",
            "the last was w-t3: exited",
        ),
        ({"max_failed": 0}, lambda _, x: failed() if x == 2 else scored(x), "FAILED", "SF", "limit of 1"),
        ({}, lambda _, x: failed(f"bad value {x}.5e-3"), "FAILED", "FFF", "one cause, as w-t1 did: bad value 1.5e-3"),
        ({"parallel": 2}, lambda _, x: failed(), "FAILED", "FFFX", "first 3 trials all failed"),
        ({}, lambda _, x: scored(), "FAILED", "FFF", "it printed no loss"),
        (
            {},
            lambda _, x: failed("abcdef"[x - 1]),
            "FAILED",
            "FFFFFF",
            "no trial succeeded; the last to fail was w-t6: f",
        ),
        ({}, lambda _, x: scored(x) if x == 1 else failed(), "SUCCEEDED", "SFFFFF", ""),
        ({"trials": 2}, lambda _, x: ObservedChild(State.STOPPED), "FAILED", "XX", "no trial succeeded"),
    ],
)
def test_when_a_sweep_ends(settings, outcome, state, ends, words):
    record = (site := MemorySite(sweep(**settings), outcome)).run()
    assert (record.state, letters(record), site.most_at_once) == (state, ends, settings.get("parallel", 1))
    assert words in reason(record) and bool(words) == bool(reason(record))


@pytest.mark.parametrize("method", ["grid", "random", "tpe"])
@pytest.mark.parametrize("parallel", [1, 5])
def test_no_point_is_tried_twice_even_when_all_are_wanted(method, parallel):
    parameters = {"x": "1..4", "y": "a,b,c", "z": "0..0.3:0.3"}
    record = MemorySite(
        sweep(parameters=parameters, method=method, trials=24, parallel=parallel), lambda _, x, **rest: scored(x)
    ).run()
    assert len(record.past) == len({child.point for child in record.past}) == 24


@pytest.mark.parametrize("method", ["random", "tpe"])
def test_a_seed_repeats_the_points(method):
    def points(seed):
        return [
            each.point
            for each in MemorySite(sweep(x="0.0..1.0", method=method, trials=14, seed=seed), by_value).run().past
        ]

    assert points(1) == points(1) and not set(points(1)) & set(points(2))


def test_tpe_suggests_what_optuna_alone_does():
    import optuna

    record = MemorySite(sweep(x="-5.0..5.0", method="tpe", trials=20, seed=3), lambda _, x: scored(x * x)).run()
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=3, constant_liar=True))
    study.optimize(lambda trial: trial.suggest_float("x", -5, 5) ** 2, n_trials=20)
    assert [child.point[0] for child in record.past] == pytest.approx(
        [each.params["x"] for each in study.trials], rel=1e-4
    )


@pytest.mark.parametrize(
    ("settings", "ends", "reports"),
    [
        ({"prune": "median", "prune_trials": 2}, "SSPPPP", 1),
        ({"prune": "median", "prune_trials": 2, "prune_after": 4}, "SSPPPP", 4),
        ({"prune": "median"}, "SSSSSP", 1),
        ({"prune": "median", "prune_trials": 2, "better": "higher"}, "SSSSSS", 10),
    ],
)
def test_median_pruning(settings, ends, reports):
    record = MemorySite(sweep(**settings), lambda _, x: scored(*[x] * 10)).run()
    assert (letters(record), len(record.past[-1].score.curve)) == (ends, reports)


def test_hyperband_prunes_poor_trials_at_its_rungs_and_never_the_best():
    record = MemorySite(sweep(x="1..30", prune="hyperband"), lambda _, x: scored(*[x] * 12)).run()
    pruned = [child for child in record.past if child.state is ChildState.PRUNED]
    assert len(pruned) > 15 and {len(child.score.curve) for child in pruned} == {1, 3, 9}
    assert record.steps[0].result.job == "w-t1"


@pytest.mark.parametrize(
    ("first", "trials", "second"),
    [
        ({"trials": 2}, 4, [3, 4]),
        ({"trials": 2}, 100, [3, 4, 5, 6]),
        ({"goal": 1, "parallel": 2}, 3, [2, 3]),
        ({"max_failed": 1}, None, [5, 6]),
    ],
)
def test_what_a_resumed_sweep_tries(first, trials, second):
    site = MemorySite(
        sweep(**first), lambda name, x: failed() if name == "w-t5" and "max_failed" in first else scored(x)
    )
    before = site.run()
    site.save(resumed(before, trials, site.jobs))
    record = site.run()
    assert record.state is State.SUCCEEDED
    assert [child.point[0] + 1 for child in record.past[len(before.past) :]] == second


@pytest.mark.parametrize(
    ("first", "trials", "error", "words"),
    [
        ({"trials": 3}, None, JobStateError, "add --trials N"),
        ({"trials": 3}, 3, InvalidInputError, "3 is the new total, and the sweep has had 3"),
        ({"trials": 3}, 10_001, InvalidInputError, "up to 10,000"),
        ({}, 7, InvalidInputError, "only 6 points"),
    ],
)
def test_a_resume_that_would_do_nothing_is_refused(first, trials, error, words):
    with pytest.raises(error, match=words):
        resumed(MemorySite(sweep(**first), by_value).run(), trials, ())
    with pytest.raises(JobStateError, match="is PENDING"):
        resumed(sweep(), 9, ())


@pytest.mark.parametrize(
    ("ends", "state", "steps", "words"),
    [
        ({}, "SUCCEEDED", "SUCCEEDED SUCCEEDED SUCCEEDED SUCCEEDED SUCCEEDED", ""),
        ({"w-a": failed()}, "FAILED", "FAILED SKIPPED SKIPPED SKIPPED SUCCEEDED", "step a failed: exited with code 1"),
        ({"w-c": failed()}, "FAILED", "SUCCEEDED SUCCEEDED FAILED SKIPPED SUCCEEDED", "step c failed"),
        (
            {"w-b": ObservedChild(State.STOPPED)},
            "STOPPED",
            "SUCCEEDED STOPPED SUCCEEDED SKIPPED SUCCEEDED",
            "on request",
        ),
    ],
)
def test_a_step_waits_for_what_it_needs_and_resume_runs_only_the_rest(ends, state, steps, words):
    site = MemorySite(pipeline(a="", b="a", c="a", d="b c", e=""), lambda name: ends.get(name, DONE))
    record = site.run()
    assert (record.state, " ".join(step.state for step in record.steps)) == (state, steps) and words in reason(record)
    if ends:
        site.started.clear()
        site.save(resumed(record, None, site.jobs))
        assert site.run().state is State.SUCCEEDED
        assert sorted(name[2] for name in site.started) == [
            each.name for each in record.steps if each.state != "SUCCEEDED"
        ]


def test_a_stop_before_the_start_creates_nothing():
    site = MemorySite(pipeline(sweep_step("s", "a"), a=""), None)
    site.request = Reason(Code.STOPPED)
    assert (site.run().state, site.started) == (State.STOPPED, [])


@pytest.mark.parametrize(
    ("error", "code", "ends"),
    [
        (QuotaFullError("no room"), Code.QUOTA_FULL, "SS"),
        (BackendError("no room"), Code.RUNNER_WAITING, "SS"),
        (JobStateError("no room"), None, "FS"),
    ],
)
def test_a_child_that_cannot_be_created_waits_or_fails(error, code, ends):
    site, seen, tries = MemorySite(sweep(trials=2), by_value), set(), count()
    start, wait = site.start, site.wait

    def refusing(workflow, child):
        if child.number == 1 and next(tries) < 3:
            raise error
        start(workflow, child)

    site.start, site.wait = refusing, lambda: (seen.add(site.record.obstacle and site.record.obstacle.code), wait())
    record = site.run()
    assert (letters(record), record.obstacle) == (ends, None) and code in seen


class Killed(BaseException):
    pass


@given(
    st.lists(st.integers(0, 12), max_size=30),
    st.sampled_from(["grid", "random"]),
    st.integers(1, 4),
    st.sets(st.integers(1, 6), max_size=2),
)
def test_a_runner_that_dies_at_any_moment_loses_and_doubles_no_child(lives, method, parallel, failing):
    steps = pipeline(sweep_step("s", "a", method=method, parallel=parallel), a="", b="a")
    site = MemorySite(steps, lambda _, x=0: failed() if x in failing else scored(x))
    calls = {name: getattr(site, name) for name in ("save", "start", "observe", "wait")}
    for life in lives:
        left = iter(range(life))

        def mortal(call, left=left):
            return lambda *arguments: (
                call(*arguments) if next(left, None) is not None else (_ for _ in ()).throw(Killed())
            )

        vars(site).update({name: mortal(call) for name, call in calls.items()})
        with contextlib.suppress(Killed):
            site.run()
    vars(site).update(calls)
    record = site.run()
    assert record.state is State.SUCCEEDED and site.most_at_once <= parallel + 1
    assert (
        sorted(site.started)
        == sorted(child.name for child in record.past)
        == ["w-a", "w-b", *(f"w-s-t{n}" for n in range(1, 7))]
    )
    assert len({child.point for child in record.past if child.step == "s"}) == 6


def test_the_record_of_a_large_sweep_is_whole_and_its_head_stays_small():
    site = MemorySite(sweep(x="0.0..1.0", method="random", trials=2 * PAGE + 5, parallel=8), by_value)
    record = site.run()
    assert (len(record.past), record.pages, len(Workflow.decode(site.head).past)) == (2 * PAGE + 5, 2, 5)
    assert record.steps[0].result.value == min(child.value for child in record.past)


def test_a_newer_record_is_refused():
    with pytest.raises(BackendError, match="newer Oarlock"):
        Workflow.decode(sweep().head().replace('"version":1', '"version":2'))


@given(st.integers(1, 49), st.integers(1, 49), st.integers(1, 99_999), st.booleans())
def test_a_childs_name_is_valid_and_known_as_such(own, step, number, is_sweep):
    record = pipeline(sweep_step("s" * step)) if is_sweep else pipeline(**{"s" * step: ""})
    record.name = "w" * own
    name = child_name(record, record.steps[0], number)
    assert len(name) <= 49 and is_name_of_child(record, name) and not is_name_of_child(record, f"{name}-2")
    assert name != child_name(record, record.steps[0], number + 1)


@pytest.mark.parametrize(
    ("log", "settings", "value", "why"),
    [
        (b"loss=3\nloss=1\nloss=2\n", {}, 1, ""),
        (b"loss=3\nloss=1\nloss=2\n", {"score": "last"}, 2, ""),
        (b"loss=3\r\nloss=1\r\n", {"better": "higher"}, 3, ""),
        (b"Loss: 0\n", {}, 0, ""),
        (b"loss=1\nloss=nan\nloss=-inf\n", {}, 1, ""),
        (b"cost is 4\n", {"patterns": (r"cost is (?P<loss>\S+)",)}, 4, ""),
        (b"loss=1\nloss=nan\n", {"score": "last"}, None, "its loss was NaN or infinite"),
        (b"val_loss=1 acc=2\n", {}, None, "it printed no loss, only val_loss, acc"),
        (
            b"oarlock: 7 bytes are missing here: a\n",
            {},
            None,
            "its log, or a part of it, was lost before its loss could be read",
        ),
        (b"oarlock: loss=1\n\xff\n", {}, None, "it printed no loss, nor any other metric"),
    ],
)
def test_a_trials_score(log, settings, value, why):
    (reader := ScoreReader(sweep_step(**settings).search)).feed(log, 1)
    assert reader.score().value == value and (value is not None or describe(reader.why_no_score()) == why)


def test_a_long_curve_is_thinned_and_keeps_its_end_and_its_best():
    reader = ScoreReader(sweep_step().search)
    reader.feed(b"".join(b"step=%d loss=%f\n" % (step, 1 + math.cos(step)) for step in range(1, 20_001)), 1)
    assert len(reader.score().curve) < 100 and reader.score().curve[-1][0] == 20_000 and reader.score().value == 0
