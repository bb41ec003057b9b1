"""Show a cron as text, and as the data of `-o json`, where Arena's keys come before our own."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from oarlock.cli.views.tables import key_value_table, namespaced_table, table
from oarlock.cli.views.times import timestamp_seconds
from oarlock.core.cron_schedule import zone
from oarlock.core.states import State
from oarlock.core.text import format_duration, shorten
from oarlock.frameworks import framework_for
from oarlock.job.status import CronStatus, JobStatus

_ARENA_STATUSES = {State.PENDING: "Created", State.QUEUING: "Created"}


def cron_data(cron: CronStatus) -> dict[str, Any]:
    return {
        "uuid": cron.uid,
        "name": cron.name,
        "namespace": cron.namespace or "",
        "type": _type(cron.kind),
        "schedule": cron.schedule,
        "concurrencyPolicy": cron.concurrency_policy,
        "suspend": cron.suspended,
        "deadline": timestamp_seconds(cron.deadline),
        "historyLimit": cron.history_limit,
        "lastScheduleTime": timestamp_seconds(cron.last_scheduled_at),
        "creationTimestamp": timestamp_seconds(cron.created_at),
        "cronHistory": [_run_data(run) for run in cron.runs],
        "backend": cron.backend,
        "timeZone": cron.time_zone,
        "expired": cron.expired,
        "nextRuns": [timestamp_seconds(tick) for tick in cron.next_runs],
        "note": cron.note,
    }


def _run_data(run: JobStatus) -> dict[str, Any]:
    return {
        "name": run.name,
        "namespace": run.namespace or "",
        "group": "kubeflow.org",
        "kind": _type(run.kind),
        "status": _ARENA_STATUSES.get(run.state, run.state.capitalize()),
        "createTime": timestamp_seconds(run.created_at),
        "finishTime": timestamp_seconds(run.ended_at),
        "reason": run.reason,
    }


def crons_table(crons: Sequence[CronStatus], namespaces: bool) -> str:
    header = ("NAME", "TYPE", "SCHEDULE", "SUSPEND", "DEADLINE", "CONCURRENCYPOLICY", "NEXT", "LAST")
    rows = [
        (
            cron.name,
            _type(cron.kind),
            cron.schedule,
            str(cron.suspended).lower(),
            timestamp_seconds(cron.deadline) or "N/A",
            cron.concurrency_policy,
            _format_time(cron, cron.next_runs[0]) if cron.next_runs else "-",
            "NOT STARTED" if cron.note else cron.runs[0].state if cron.runs else "-",
        )
        for cron in crons
    ]
    return namespaced_table(header, zip((cron.namespace for cron in crons), rows, strict=True), namespaces)


def cron_text(cron: CronStatus) -> str:
    settings = {
        "Name": cron.name,
        "Namespace": cron.namespace,
        "Type": _type(cron.kind),
        "Schedule": cron.schedule,
        "TimeZone": cron.time_zone,
        "Suspend": str(cron.suspended).lower(),
        "ConcurrencyPolicy": cron.concurrency_policy,
        "HistoryLimit": str(cron.history_limit),
        "Deadline": _format_time(cron, cron.deadline) + (", which has passed" if cron.expired else ""),
        "CreationTimestamp": _format_time(cron, cron.created_at),
        "LastScheduleTime": _format_time(cron, cron.last_scheduled_at),
        "Note": cron.note,
    }
    ticks = [_format_time(cron, tick) for tick in cron.next_runs] or ["none"]
    runs = [
        (
            run.name,
            run.state,
            _format_time(cron, run.created_at),
            format_duration(run.duration),
            shorten(run.reason, 120),
        )
        for run in cron.runs
    ]
    history = table([("NAME", "STATUS", "CREATED", "DURATION", "REASON"), *runs], "  ") if runs else "  none"
    return "\n\n".join([key_value_table(settings), "\n  ".join(["Next runs:", *ticks]), f"History:\n{history}"])


def next_run_text(cron: CronStatus) -> str:
    if cron.suspended or not cron.next_runs:
        return f"{cron.name} is suspended" if cron.suspended else f"{cron.name} has no run left before its deadline"
    tick = cron.next_runs[0]
    return f"{cron.name} next runs at {_format_time(cron, tick)}, in {format_duration(tick - time.time())}"


def _format_time(cron: CronStatus, moment: float | None) -> str:
    """Format a moment in the cron's own time zone."""
    return f"{datetime.fromtimestamp(moment, zone(cron.time_zone)):%a %F %T %Z}" if moment else ""


def _type(kind: str) -> str:
    """Spell the kind as its custom resource does, or as one would."""
    if kind == "pipeline":
        return "Pipeline"
    return framework_for(kind).resource.kind or f"{kind.removesuffix('job').capitalize()}Job"
