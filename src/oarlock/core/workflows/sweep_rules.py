"""The rules of a step that is a sweep: which points to try, which trials to prune, and when to end."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from oarlock.core.reasons import Code, Reason, describe
from oarlock.core.states import ChildState
from oarlock.core.text import format_number
from oarlock.core.workflows import space
from oarlock.core.workflows.binding import child_name
from oarlock.core.workflows.record import ChildRecord, Search, StepRecord, Workflow
from oarlock.core.workflows.space import Point

FIRST_TRIALS = 3
"""A sweep ends if this many trials, from its first on, all fail for one cause."""


class Advisor(Protocol):
    """Makes the choices that need Optuna, from a sweep's trials so far."""

    def suggest(self, step: StepRecord, trials: Sequence[ChildRecord]) -> Iterator[Point]:
        """Yield points that are worth a trial, until the caller takes one."""

    def hopeless(self, step: StepRecord, trials: Sequence[ChildRecord]) -> set[str]:
        """Return the names of the unfinished trials that are to be pruned."""


def advance(workflow: Workflow, step: StepRecord, search: Search, advisor: Advisor) -> None:
    """Bring a running sweep up to date. This changes the workflow and the step."""
    trials = list(workflow.children_of(step))
    if verdict := _early_verdict(workflow, step, search, trials):
        step.verdict, step.reason = verdict
        return
    if search.prune:
        hopeless, pruned = advisor.hopeless(step, trials), Reason.of(Code.PRUNED, method=search.prune)
        workflow.live = [replace(each, stop_for=pruned) if each.name in hopeless else each for each in workflow.live]
    running = sum(child.step == step.name for child in workflow.live)
    while running < search.parallel and (point := _next_point(step, search, trials, advisor)) is not None:
        step.children += 1
        trials.append(ChildRecord(child_name(workflow, step, step.children), step.name, step.children, point=point))
        workflow.live.append(trials[-1])
        running += 1
    if running:
        return
    if step.result:
        step.verdict, step.reason = ChildState.SUCCEEDED, None
    else:
        step.verdict, step.reason = ChildState.FAILED, Reason.of(Code.NO_TRIAL_SUCCEEDED, **_last_failure(trials))


def points_to_try_again(workflow: Workflow, step: StepRecord) -> tuple[Point, ...]:
    """Return the points whose trials were cut short. If the sweep itself has failed, so are those that failed."""
    wanted = {ChildState.STOPPED, *([ChildState.FAILED] if step.state is ChildState.FAILED else [])}
    latest = {child.point: child.state for child in sorted(workflow.children_of(step), key=lambda each: each.number)}
    return tuple(dict.fromkeys([*step.again, *(point for point, state in latest.items() if state in wanted)]))


def _next_point(step: StepRecord, search: Search, trials: Sequence[ChildRecord], advisor: Advisor) -> Point | None:
    if step.again:
        first, step.again = step.again[0], step.again[1:]
        return first
    if step.drawn >= search.trials:
        return None
    point: Point | None
    if search.method == "grid":
        point = space.grid_point(search.parameters, step.drawn)
    else:
        tried, suggested = (
            {each.point for each in trials},
            advisor.suggest(step, trials) if search.method == "tpe" else (),
        )
        point = next((each for each in suggested if each not in tried), None)
        point = point or space.random_point(search.parameters, f"{search.seed} {step.drawn}", tried)
    step.drawn += point is not None
    return point


def _early_verdict(
    workflow: Workflow, step: StepRecord, search: Search, trials: Sequence[ChildRecord]
) -> tuple[ChildState, Reason] | None:
    value = step.best_value
    if value is not None and search.goal is not None and search.rank(value) <= search.rank(search.goal):
        return ChildState.SUCCEEDED, Reason.of(Code.GOAL_REACHED, goal=format_number(search.goal))
    if search.max_failed is not None and step.failed >= max(search.max_failed, 1):
        return ChildState.FAILED, Reason.of(Code.TOO_MANY_FAILED, count=step.failed, **_last_failure(trials))
    if step.result or step.failed < FIRST_TRIALS or workflow.round > 1:  # Whoever resumes it has seen the cause.
        return None
    first = sorted(trials, key=lambda each: each.number)[:FIRST_TRIALS]
    if all(each.state is ChildState.FAILED for each in first) and len(set(map(_cause_of, first))) == 1:
        return ChildState.FAILED, Reason.of(Code.FIRST_TRIALS_FAILED, count=FIRST_TRIALS, **_last_failure(first[:1]))
    return None


def _cause_of(trial: ChildRecord) -> str:
    """Return why the trial failed, without the numbers that differ from one trial to the next."""
    return re.sub(r"[-+]?\.?[0-9][\w.+-]*", "", describe(trial.reason) if trial.reason else "")


def _last_failure(trials: Sequence[ChildRecord]) -> dict[str, str]:
    last = next((each for each in reversed(trials) if each.state is ChildState.FAILED and each.reason), None)
    return {"child": last.name, "failure": describe(last.reason)} if last and last.reason else {}
