"""Show a sweep as a leaderboard and a pipeline as a graph, and both as the data of `-o json`."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from oarlock.cli.views.graph import lanes
from oarlock.cli.views.tables import key_value_table, namespaced_table, table
from oarlock.cli.views.times import local_time, timestamp
from oarlock.core.states import ChildState
from oarlock.core.text import format_duration, format_number, shorten
from oarlock.job.workflow_status import PipelineStatus, StepStatus, SweepStatus, Trial

Status = SweepStatus | PipelineStatus
_REASON_LENGTH, _VALUE_LENGTH = 120, 40


def workflow_data(status: Status) -> dict[str, Any]:
    data = {"name": status.name, "uid": status.uid, "kind": status.kind, "namespace": status.namespace or ""}
    data |= {"backend": status.backend, **_progress_data(status), "createdAt": str(timestamp(status.created_at))}
    if isinstance(status, PipelineStatus):
        return {**data, "cron": status.cron, "steps": list(map(_step_data, status.steps))}
    return {
        **data,
        "pipeline": status.pipeline,
        "metric": status.metric,
        "better": status.better,
        "goal": status.goal,
        "method": status.method,
        "prune": status.prune,
        "seed": status.seed,
        "parallel": status.parallel,
        "planned": status.planned,
        "parameters": status.parameters,
        "best": status.best and status.best.name,
        "trials": list(map(trial_data, status.trials)),
    }


def trial_data(trial: Trial) -> dict[str, Any]:
    return {
        "name": trial.name,
        "number": trial.number,
        "params": trial.params,
        "value": trial.value,
        **_progress_data(trial),
    }


def _step_data(step: StepStatus) -> dict[str, Any]:
    data = {"name": step.name, "kind": step.kind, "needs": list(step.needs), "job": step.job, "sweep": step.sweep}
    return data | _progress_data(step)


def _progress_data(part: Status | Trial | StepStatus) -> dict[str, Any]:
    times = {"startedAt": timestamp(part.started_at), "endedAt": timestamp(part.ended_at)}
    return {"status": part.state.value, "reason": part.reason, "reasonCode": part.reason_code, **times}


def workflow_csv(status: Status) -> Iterator[Sequence[object]]:
    assert isinstance(status, SweepStatus)
    own = ("name", "status", "value", "seconds", "reason")
    yield *own[:3], *(f"params.{name}" if name in own else name for name in status.parameters), *own[3:]
    for trial in status.trials:
        yield trial.name, trial.state.value, trial.value, *trial.params.values(), round(trial.duration, 3), trial.reason


def workflows_table(kind: str, statuses: Sequence[Status], namespaces: bool) -> str:
    own = ("METHOD", "TRIALS", "BEST", "SCORE") if kind == "sweep" else ("STEPS", "CRON")
    rows = (
        (
            each.namespace,
            (each.name, each.state, *_summary(each), format_duration(each.duration), local_time(each.created_at)),
        )
        for each in statuses
    )
    return namespaced_table(("NAME", "STATUS", *own, "DURATION", "CREATED"), rows, namespaces)


def _summary(status: Status) -> tuple[str, ...]:
    if isinstance(status, PipelineStatus):
        return (
            f"{sum(step.state is ChildState.SUCCEEDED for step in status.steps)}/{len(status.steps)}",
            status.cron or "-",
        )
    best = status.best
    return status.method, _count(status), best.name if best else "-", _score(status, best) if best else "-"


def _count(status: SweepStatus) -> str:
    return f"{status.tried}/{status.planned}"


def _score(status: SweepStatus, trial: Trial) -> str:
    return f"{status.metric}={format_number(trial.value or 0)}"


def workflow_text(status: Status, top: int | None = None) -> str:
    """`top` is how many trials to show at most. Those under way are then among them."""
    facts = {"Name": status.name, "Namespace": status.namespace, "Status": status.state, "Reason": status.reason}
    facts["Duration"] = format_duration(status.duration)
    if isinstance(status, PipelineStatus):
        return f"{key_value_table(facts | {'Cron': status.cron})}\n\n{_graph(status)}"
    goal = "" if status.goal is None else f", until {format_number(status.goal)}"
    settings = [status.method, *([f"{status.prune} pruning"] if status.prune else []), f"seed {status.seed}"]
    facts |= {
        "Pipeline": status.pipeline,
        "Aim": f"{'minimize' if status.better == 'lower' else 'maximize'} {status.metric}{goal}",
        "Method": ", ".join(settings),
        "Trials": f"{_count(status)}, {status.parallel} at a time",
        "Best": f"{status.best.name}, with {_score(status, status.best)}" if status.best else None,
    }
    return f"{key_value_table(facts)}\n\n{_leaderboard(status, top)}".rstrip()


def _leaderboard(status: SweepStatus, top: int | None) -> str:
    def row(rank: int, trial: Trial) -> Sequence[object]:
        values = (shorten(str(value), _VALUE_LENGTH) for value in trial.params.values())
        score = "-" if trial.value is None else format_number(trial.value)
        place = rank if trial.state is ChildState.SUCCEEDED else "-"
        return place, trial.name, trial.state, score, *values, _duration(trial), shorten(trial.reason, _REASON_LENGTH)

    ranked = list(enumerate(status.trials, 1))
    if top and len(ranked) > top:
        under_way = [each for each in ranked if not each[1].state.finished][: top // 2]
        ranked = [each for each in ranked if each not in under_way][: top - len(under_way)] + under_way
    reason = "REASON" if any(trial.reason for _, trial in ranked) else ""
    header = ("RANK", "NAME", "STATUS", status.metric, *status.parameters, "DURATION", reason)
    more = f"\nand {len(status.trials) - len(ranked):,} more" if len(ranked) < len(status.trials) else ""
    return table([header, *(row(*each) for each in ranked)]) + more if ranked else ""


def _graph(status: PipelineStatus) -> str:
    is_ascii = "utf" not in (getattr(sys.stdout, "encoding", None) or "").lower()
    drawn = lanes({step.name: step.needs for step in status.steps}, is_ascii=is_ascii)
    rows = [
        (lane, step.name, step.state, step.kind, step.job or "-", _duration(step), shorten(step.reason, _REASON_LENGTH))
        for lane, step in zip(drawn, status.steps, strict=True)
    ]
    reason = "REASON" if any(step.reason for step in status.steps) else ""
    return table([("", "STEP", "STATUS", "KIND", "JOB", "DURATION", reason), *rows])


def _duration(part: Trial | StepStatus) -> str:
    return format_duration(part.duration) if part.started_at else "-"


def news(status: Status) -> Iterator[tuple[str, str]]:
    """Yield lines for a reader who cannot see a live table, each after the name of what it is about."""
    if status.reason and not status.state.finished and status.reason_code not in ("Starting", "Resuming"):
        yield "", f"{status.name}: {status.reason}"
    if isinstance(status, PipelineStatus):
        for step in (step for step in status.steps if step.state is not ChildState.PENDING):
            yield step.name, f"{step.name} is {step.state}{': ' if step.reason else ''}{step.reason}"
        return
    for trial in sorted(
        (trial for trial in status.trials if trial.state.finished), key=lambda each: each.ended_at or 0
    ):
        point = " ".join(f"{name}={shorten(str(value), _VALUE_LENGTH)}" for name, value in trial.params.items())
        outcome = _score(status, trial) if trial.state is ChildState.SUCCEEDED else trial.reason
        yield trial.name, f"{trial.name} ({point}) is {trial.state}: {outcome}"
