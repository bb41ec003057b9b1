"""Turn a workflow's record into the status of a sweep or a pipeline."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from oarlock.backends.protocols import StoredWorkflow
from oarlock.core import reasons
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import ChildState, State
from oarlock.core.text import printable
from oarlock.core.workflows.binding import step_name
from oarlock.core.workflows.record import ChildRecord, Kind, Search, StepRecord
from oarlock.core.workflows.space import Parameter
from oarlock.job.status import JobStatus
from oarlock.job.workflow_status import PipelineStatus, StepStatus, SweepStatus, Trial


class Statuses(NamedTuple):
    stored: StoredWorkflow
    backend: str
    jobs: Mapping[str, JobStatus] = {}
    """Children that have not begun to run. Only their own statuses say what they wait for."""

    def pipeline(self) -> PipelineStatus:
        record = self.stored.record
        return PipelineStatus(**self._whole(), cron=record.cron, steps=tuple(map(self._step, record.steps)))

    def sweep(self, step: StepRecord) -> SweepStatus:
        record, search = self.stored.record, step.search
        assert search
        fields = self._whole()
        if record.kind is Kind.PIPELINE:
            state = State.STOPPED if step.state is ChildState.SKIPPED else State(step.state)
            fields |= {"name": step_name(record, step), "kind": "sweep", "pipeline": record.name, "state": state}
            fields |= {"started_at": step.started, "ended_at": step.ended, **_words(step.reason), "hint": ""}
        trials = sorted(record.children_of(step), key=lambda trial: _place(search, step, trial))
        return SweepStatus(
            **fields,
            metric=search.metric,
            better=search.better,
            method=search.method,
            seed=search.seed,
            parallel=search.parallel,
            planned=search.trials,
            parameters={each.name: _as_written(each) for each in search.parameters},
            goal=search.goal,
            prune=search.prune or None,
            trials=tuple(self._trial(search, trial) for trial in trials),
        )

    def _whole(self) -> dict[str, Any]:
        record, namespace, problem = self.stored
        reason = record.reason if record.state.finished else problem or record.obstacle or record.reason
        fields = {"name": record.name, "uid": record.id, "kind": record.kind.value, "state": record.state}
        fields |= {"backend": self.backend, **_words(reason), "hint": reasons.hint(reason) if reason else ""}
        held_up = (job for job in self.jobs.values() if job.hint and not job.state.finished)
        if not fields.get("reason") and not record.state.finished and (job := next(held_up, None)):
            is_refused = job.reason_code in (Code.POD_REFUSED, Code.DRIVER_REFUSED)
            own_pod = f" In a quota, the {record.kind}'s runner counts as one more pod." if is_refused else ""
            fields |= {"reason": f"{job.name} waits: {job.reason}", "reason_code": job.reason_code}
            fields["hint"] = job.hint + own_pod
        elif reason and reason.code is Code.RUNNER_MISSING:
            fields["hint"] = f"oarlock {record.kind} resume {record.name}"
        times = {"created_at": record.created, "started_at": record.started, "ended_at": record.ended}
        return {**fields, **times, "namespace": namespace}

    def _step(self, step: StepRecord) -> StepStatus:
        record = self.stored.record
        latest = None if step.search else max(record.children_of(step), key=lambda each: each.number, default=None)
        fields = {"state": step.state, "started_at": step.started, "ended_at": step.ended, **_words(step.reason)}
        if latest and not latest.state.finished:
            fields |= self._progress(latest) | {"started_at": step.started}
        return StepStatus(
            **fields,
            name=step.name,
            kind="sweep" if step.search else step.kind,
            needs=step.needs,
            job=step.result.job if step.result else latest.name if latest and latest.exists else None,
            sweep=step_name(record, step) if step.search else None,
        )

    def _trial(self, search: Search, trial: ChildRecord) -> Trial:
        return Trial(
            **self._progress(trial),
            name=trial.name,
            number=trial.number,
            params=search.values(trial.point),
            value=trial.value,
            curve=trial.score.curve if trial.score else (),
        )

    def _progress(self, child: ChildRecord) -> dict[str, Any]:
        fields = {"state": child.state, "started_at": child.started, "ended_at": child.ended, **_words(child.reason)}
        if (job := self.jobs.get(child.name)) and not job.state.finished:
            fields |= {"state": ChildState(job.state), "reason": job.reason, "reason_code": job.reason_code}
        return fields


def _words(reason: Reason | None) -> dict[str, Any]:
    return {"reason": printable(reasons.describe(reason)), "reason_code": reason.code.value} if reason else {}


def _place(search: Search, step: StepRecord, trial: ChildRecord) -> tuple[bool, bool, float, bool, int]:
    """Of trials with equal scores, the one that the record holds to be the best comes first."""
    is_best = bool(step.result and step.result.job == trial.name)
    has_succeeded = trial.state is ChildState.SUCCEEDED
    return not has_succeeded, trial.value is None, search.rank(trial.value or 0), not is_best, trial.number


def _as_written(parameter: Parameter) -> str:
    if not parameter.choices:
        return f"{parameter.low}..{parameter.high}:{'log' if parameter.is_log else parameter.step}".rstrip(":")
    is_simple = all(
        each and each == each.strip(" [") and "," not in each and ".." not in each for each in parameter.choices
    )
    return ",".join(parameter.choices) if is_simple else json.dumps(parameter.choices, ensure_ascii=False)
