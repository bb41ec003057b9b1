"""The rules of a workflow, as the pure function `step`.

Whatever a runner is to do is first written into the record, and carried out only once that has been saved. So a runner
that takes over finds in the record all that is left to do.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from oarlock.core.errors import InvalidInputError, JobStateError
from oarlock.core.reasons import Code, Reason, describe
from oarlock.core.states import ChildState, State
from oarlock.core.text import pluralize, shorten
from oarlock.core.workflows import MAX_TRIALS, space, sweep_rules
from oarlock.core.workflows.binding import child_name, job_slot, output_slot
from oarlock.core.workflows.record import ChildRecord, Kind, Result, Score, Search, StepRecord, Workflow

_MAX_FAILURE_LENGTH = 400


class ObservedChild(NamedTuple):
    state: State
    started: float | None = None
    ended: float | None = None
    output: str = ""
    """Where the jobs of later steps find its output folder."""
    failure: str = ""
    score: Score | None = None
    why_no_score: Reason | None = None


class Observed(NamedTuple):
    children: Mapping[str, ObservedChild] = {}
    """Each live child that has a job. One that is left out has been deleted."""
    refused: Mapping[str, str] = {}
    """Why the jobs of those children cannot be created, now or later."""
    obstacle: Reason | None = None
    stop: Reason | None = None
    """Why the workflow is to be stopped, if it is."""
    error: Reason | None = None
    """Why the runner cannot go on, if it cannot."""


def step(before: Workflow, observed: Observed, now: float, advisor: sweep_rules.Advisor) -> Workflow:
    """Return the workflow's next state. Its live children say which jobs are to be created, and which stopped."""
    if before.state.finished:
        return before
    workflow = before.copy()
    workflow.started, workflow.obstacle = workflow.started or now, observed.obstacle
    workflow.live = [_updated(workflow, child, observed, now) for child in workflow.live]
    for each in workflow.steps:  # A step comes after those that it needs.
        if each.state.finished:
            continue
        if not each.verdict and (observed.stop or observed.error):
            each.verdict = ChildState.STOPPED if observed.stop else ChildState.FAILED
            each.reason = observed.stop or observed.error
        _advance(workflow, each, observed, now, advisor)
    _conclude(workflow, now)
    return workflow


def _updated(workflow: Workflow, child: ChildRecord, observed: Observed, now: float) -> ChildRecord:
    reason: Reason | None
    if child.name in observed.refused:
        reason = Reason.of(Code.CHILD_REFUSED, message=shorten(observed.refused[child.name], _MAX_FAILURE_LENGTH))
        return replace(child, state=ChildState.FAILED, reason=reason, ended=now)
    if not child.exists:
        return child
    if not (seen := observed.children.get(child.name)):
        return replace(child, state=ChildState.FAILED, reason=Reason(Code.CHILD_DELETED), ended=now)
    state, reason = ChildState(seen.state), None
    if state is ChildState.FAILED:
        reason = Reason.of(Code.FAILED, failure=shorten(seen.failure, _MAX_FAILURE_LENGTH))
    elif state is ChildState.STOPPED:
        reason = child.stop_for or Reason(Code.STOPPED)
        state = ChildState.PRUNED if reason.code is Code.PRUNED else state
    elif state is ChildState.SUCCEEDED and workflow.step(child.step).search and not _has_value(seen.score):
        state, reason = ChildState.FAILED, seen.why_no_score
    ended = seen.ended or now if state.finished else None
    return replace(child, state=state, reason=reason, score=seen.score, started=seen.started, ended=ended)


def _has_value(score: Score | None) -> bool:
    return score is not None and score.value is not None


def _advance(
    workflow: Workflow, step: StepRecord, observed: Observed, now: float, advisor: sweep_rules.Advisor
) -> None:
    _retire_children(workflow, step, observed)
    if step.state is ChildState.PENDING and not step.verdict:
        _begin(workflow, step, now)
    if step.state is ChildState.RUNNING and step.search and not step.verdict:
        sweep_rules.advance(workflow, step, step.search, advisor)
    if not step.verdict:
        return
    own = [child for child in workflow.live if child.step == step.name]
    unborn = [child for child in own if not child.exists]
    step.again = (*(child.point for child in unborn if step.search), *step.again)
    is_over = step.search and step.verdict is not ChildState.STOPPED
    reason = Reason(Code.SWEEP_ENDED) if is_over else Reason.of(Code.WORKFLOW_STOPPED, kind=workflow.kind.value)
    workflow.live = [
        replace(child, stop_for=child.stop_for or reason) if child.step == step.name else child
        for child in workflow.live
        if child not in unborn
    ]
    if own == unborn:
        step.state, step.ended = step.verdict, now


def _retire_children(workflow: Workflow, step: StepRecord, observed: Observed) -> None:
    for child in [each for each in workflow.live if each.step == step.name and each.state.finished]:
        workflow.live.remove(child)
        workflow.past += (replace(child, stop_for=None),)
        step.failed += child.state is ChildState.FAILED
        if child.state is ChildState.SUCCEEDED and _is_best(step, child):
            step.result = Result(child.name, observed.children[child.name].output, child.value)
        if not step.search and (not step.verdict or child.state is ChildState.SUCCEEDED):
            step.verdict, step.reason = child.state, child.reason


def _is_best(step: StepRecord, child: ChildRecord) -> bool:
    best = step.best_value
    return not step.search or best is None or step.search.rank(child.value or 0) < step.search.rank(best)


def _begin(workflow: Workflow, step: StepRecord, now: float) -> None:
    unmet = [need for need in map(workflow.step, step.needs) if need.state is not ChildState.SUCCEEDED]
    if lost := [need.name for need in unmet if need.state.finished]:
        step.verdict, step.reason = ChildState.SKIPPED, Reason.of(Code.SKIPPED, steps=lost)
    elif unmet:
        step.reason = Reason.of(Code.WAITING_FOR_STEPS, steps=[need.name for need in unmet])
    else:
        step.state, step.reason, step.started = ChildState.RUNNING, None, step.started or now
        if not step.search:
            step.children += 1
            workflow.live.append(ChildRecord(child_name(workflow, step, step.children), step.name, step.children))


def _conclude(workflow: Workflow, now: float) -> None:
    if not all(step.state.finished for step in workflow.steps):
        workflow.set_state(State.RUNNING, Code.RUNNING)
        return
    workflow.ended, workflow.obstacle = now, None
    by_state = {step.state: step for step in reversed(workflow.steps)}
    if workflow.kind is Kind.SWEEP:
        workflow.state, workflow.reason = State(workflow.steps[0].state), workflow.steps[0].reason
    elif failed := by_state.get(ChildState.FAILED):
        failure = failed.reason and describe(failed.reason)
        workflow.set_state(State.FAILED, Code.STEP_FAILED, step=failed.name, failure=failure)
    elif stopped := by_state.get(ChildState.STOPPED):
        workflow.state, workflow.reason = State.STOPPED, stopped.reason
    else:
        workflow.set_state(State.SUCCEEDED, Code.SUCCEEDED)


def resumed(before: Workflow, trials: int | None, jobs: Collection[str]) -> Workflow:
    """Return a finished workflow as it goes on. `trials` is a sweep's new total, and `jobs` are the children left."""
    workflow, title = before.copy(), f"{before.kind.capitalize()} {before.name}"
    if not workflow.state.finished:
        raise JobStateError(f"{title} is {workflow.state}, so it cannot be resumed. Wait for it to end, or stop it.")
    wanted = [step for step in workflow.steps if step.state is not ChildState.SUCCEEDED]
    if trials is not None:
        (step,) = wanted = list(workflow.steps)
        assert step.search
        step.search = _with_more_trials(step, step.search, trials)
    if not wanted:
        more = " To try more points, add --trials N." if workflow.kind is Kind.SWEEP else ""
        raise JobStateError(f"{title} has succeeded, so nothing is left to run.{more}")
    for step in reversed(workflow.steps):  # A step runs again if its job is gone and a step that is to run reads it.
        is_read = any({output_slot(step.name), job_slot(step.name)} & set(other.slots) for other in wanted)
        if is_read and step.result and step.result.job not in jobs and step not in wanted:
            wanted.append(step)
    for step in wanted:
        _reset(workflow, step, jobs)
    workflow.round, workflow.ended = workflow.round + 1, None
    workflow.set_state(State.PENDING, Code.RESUMING)
    return workflow


def _reset(workflow: Workflow, step: StepRecord, jobs: Collection[str]) -> None:
    if step.search:
        step.again = sweep_rules.points_to_try_again(workflow, step)
    if step.result and step.result.job not in jobs and workflow.kind is Kind.PIPELINE:
        best = step.result.job
        step.again += tuple(each.point for each in workflow.children_of(step) if step.search and each.name == best)
        step.result = None
    step.state, step.verdict, step.reason, step.ended, step.failed = ChildState.PENDING, None, None, None, 0
    step.started = step.started if step.search else None


def _with_more_trials(step: StepRecord, search: Search, trials: int) -> Search:
    size = space.grid_size(search.parameters)
    if size and step.drawn >= size and trials > size:
        raise InvalidInputError(f"trials: the sweep has only {pluralize(size, 'point')}, and has chosen all of them.")
    if not step.drawn <= trials <= MAX_TRIALS or (trials == step.drawn and step.state is ChildState.SUCCEEDED):
        raise InvalidInputError(
            f"trials: {trials} is the new total, and the sweep has had {step.drawn:,}. "
            f"Give a larger number, up to {MAX_TRIALS:,}."
        )
    has_met_goal = step.reason and step.reason.code is Code.GOAL_REACHED
    return replace(search, trials=min(trials, size or trials), goal=None if has_met_goal else search.goal)
