"""Answer "why?" for a sweep or a pipeline, by way of the child that holds it up or has failed."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from oarlock.backends.protocols import StoredWorkflow
from oarlock.client.diagnosis import Diagnosis
from oarlock.client.scope import Scope
from oarlock.client.workflows.lookup import waiting_jobs
from oarlock.client.workflows.statuses import Statuses
from oarlock.core import reasons
from oarlock.core.errors import JobNotFoundError
from oarlock.core.reasons import Code
from oarlock.core.states import ChildState, State
from oarlock.core.text import format_duration, format_number, join_words
from oarlock.core.workflows.binding import step_name
from oarlock.core.workflows.record import ChildRecord, Kind, StepRecord
from oarlock.job.workflow_status import PipelineStatus, SweepStatus


def explain_workflow(
    scope: Scope, stored: StoredWorkflow, name: str, why_of_job: Callable[[str], Diagnosis]
) -> Diagnosis:
    """`name` is the workflow's, or that of a sweep which is one of its steps."""
    steps = [step for step in stored.record.steps if name in (stored.record.name, step_name(stored.record, step))]
    statuses = Statuses(stored, scope.on, waiting_jobs(scope.backend, stored))
    is_pipeline = stored.record.kind is Kind.PIPELINE and stored.record.name == name
    status = statuses.pipeline() if is_pipeline else statuses.sweep(steps[0])
    own = Diagnosis(name=name, state=status.state, summary=_summary(status), details=(progress_text(status),))
    if status.state is State.STOPPED:
        return replace(own, hint=f"oarlock {stored.record.kind} resume {stored.record.name}")
    if not (child := _child_to_ask(statuses, steps, status.state)):
        return replace(own, hint=status.hint or None)
    hint = reasons.hint(child.reason) if child.reason else status.hint
    resume = f"oarlock {stored.record.kind} resume {stored.record.name}" if status.state.finished else None
    if resume:
        own = replace(own, details=(f"{own.details[0]} To run again what failed: {resume}",))
    if child.exists and (not child.reason or child.reason.code is Code.FAILED):
        with suppress(JobNotFoundError):
            inner = why_of_job(child.name)
            details = (*own.details, inner.summary, *inner.details)
            return replace(
                inner, name=name, state=own.state, summary=own.summary, details=details, hint=hint or inner.hint
            )
    if child.exists and child.reason and child.reason.code is not Code.CHILD_DELETED:
        own = replace(own, details=(*own.details, f"Its output: oarlock logs {child.name}"))
    return replace(own, hint=hint or None)


def progress_text(status: SweepStatus | PipelineStatus) -> str:
    """Say in one sentence how far it has got."""
    if isinstance(status, PipelineStatus):
        by_state: dict[str, list[str]] = {}
        for step in status.steps:
            by_state.setdefault(step.state.lower(), []).append(step.name)
        return f"Steps: {'; '.join(f'{join_words(names, most=6)} {state}' for state, names in by_state.items())}."
    counts = Counter(trial.state for trial in status.trials)
    told = ", ".join(f"{counts[state]:,} {state.lower()}" for state in ChildState if counts[state]) or "none yet"
    best = status.best
    winner = f" The best is {best.name}, with {status.metric} {format_number(best.value or 0)}." if best else ""
    return f"Trials: {told}, of {status.planned:,} planned.{winner}"


def _summary(status: SweepStatus | PipelineStatus) -> str:
    title, took = f"{status.kind.capitalize()} {status.name}", format_duration(status.duration)
    because = f": {status.reason.rstrip('.')}" if status.reason else ""
    summaries = {
        State.SUCCEEDED: f"{title} succeeded in {took}{because}.",
        State.FAILED: f"{title} failed{because}",
        State.STOPPED: f"{title} was {status.reason}.",
        State.RUNNING: f"{title} has run for {took}{because}.",
    }
    has_started = status.state in summaries and status.reason_code != Code.SKIPPED
    return summaries[status.state] if has_started else f"{title} has not started{because}."


def _child_to_ask(statuses: Statuses, steps: list[StepRecord], state: State) -> ChildRecord | None:
    """Return the child that has failed last, or that holds the workflow up: one that cannot run, else the oldest."""
    record, _, runner_problem = statuses.stored
    if state is State.FAILED:
        step = next((step for step in steps if step.state is ChildState.FAILED), steps[0])
        failed = [child for child in record.children_of(step) if child.state is ChildState.FAILED]
        named = step.reason and step.reason.facts.get("child")
        is_at_fault = not step.reason or step.reason.code not in (Code.NO_OPTUNA, Code.RUNNER_CRASHED)
        return next((child for child in failed if child.name == named), failed[-1]) if failed and is_at_fault else None
    live = [child for child in record.live if child.exists and child.step in (step.name for step in steps)]
    if runner_problem or record.obstacle:
        return None
    held_up = {
        job.name
        for job in statuses.jobs.values()
        if job.state is not State.RUNNING and job.reason_code != Code.STARTING
    }
    return min(live, key=lambda child: child.name not in held_up, default=None)
