"""Manage jobs that have a schedule. This is `Client.crons`."""

import builtins
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from msgspec.structs import asdict
from msgspec.structs import replace as copy_with

from oarlock.backends.protocols import Backend, StoredWorkflow
from oarlock.client.model_keeping import keep_models
from oarlock.client.selection import checked_name
from oarlock.client.workflows.statuses import Statuses
from oarlock.core.cron import Cron, placeholder_name, run_name
from oarlock.core.cron_schedule import parse_deadline
from oarlock.core.errors import InvalidJobError, JobNotFoundError, JobStateError
from oarlock.core.text import Notify, quote
from oarlock.core.workflows.record import Kind
from oarlock.job.model import Job
from oarlock.job.plan import Plan
from oarlock.job.renaming import renamed
from oarlock.job.schedule import Schedule
from oarlock.job.status import CronStatus, JobStatus

_NEXT_RUNS = 5


class Crons:
    """A job with a schedule becomes a cron when it is submitted. Its runs are jobs like any other."""

    def __init__(self, backend: Backend, on: str, kind: str | None, notify: Notify) -> None:
        self._backend, self._on, self._kind, self._notify = backend, on, kind, notify

    def list(self, *, all_namespaces: bool = False) -> builtins.list[CronStatus]:
        """List every cron, newest first."""
        found = [
            each for each in self._backend.groups.all(everywhere=all_namespaces) if self._kind in (None, each[1].kind)
        ]
        jobs = self._backend.jobs.all(self._notify, everywhere=all_namespaces) if found else []
        if any(cron.kind == Kind.PIPELINE for _, cron in found):
            jobs += self._pipeline_runs(everywhere=all_namespaces)
        crons = (self._status(namespace, cron, jobs) for namespace, cron in found)
        return sorted(crons, key=lambda cron: cron.created_at, reverse=True)

    def get(self, name: str) -> CronStatus:
        """Return a cron's settings, its next run times and its runs."""
        checked_name(name)
        crons = {cron.name: cron for cron in self.list()}
        if name not in crons:
            raise JobNotFoundError.of_cron(name, self._backend.location, crons)
        return crons[name]

    def job(self, name: str) -> Job:
        """Return the job as it was submitted, with its schedule."""
        if self.get(name).kind == Kind.PIPELINE:
            raise JobStateError(f"Cron {name} runs a pipeline, so it has no job file. Its runs' jobs each have one.")
        return self._backend.groups.submitted(name)

    def suspend(self, name: str) -> CronStatus:
        """Start no run until `resume`. Runs that have started go on."""
        self._backend.groups.set_suspended(checked_name(name), True)
        return self.get(name)

    def resume(self, name: str) -> CronStatus:
        """Start runs again, from the next scheduled time."""
        self._backend.groups.set_suspended(checked_name(name), False)
        return self.get(name)

    def run(self, name: str) -> JobStatus:
        """Start a run now, as the concurrency policy allows, even while it is suspended."""
        self._backend.groups.start_child(checked_name(name), run := run_name(name, None))
        pipeline = self._backend.workflows.find(run)
        return self._as_run(pipeline) if pipeline else self._backend.jobs.get(run)

    def delete(self, name: str, *, keep_runs: bool = False) -> None:
        """Remove the cron. Unless `keep_runs` is set, also stop and delete its runs."""
        self._backend.groups.delete(checked_name(name))
        runs = [] if keep_runs else [job for job in self._backend.jobs.all(self._notify) if job.cron == name]
        keep_models(self._backend, self._notify, runs)
        for job in runs:
            with suppress(JobNotFoundError):
                self._backend.control.delete(job.name)
        for run in () if keep_runs else self._pipeline_runs():
            if run.cron == name:
                self._backend.workflows.delete(run.name)

    def _create(self, job: Job, plan: Callable[[Job], Plan], *, replace: bool) -> None:
        cron, job, run = self._parts(job, plan)
        self._backend.groups.create(
            self._as_successor(cron) if replace else cron, job, run, self._notify, replace=replace
        )

    def _as_successor(self, cron: Cron) -> Cron:
        """Replacing a suspended cron must not resume it."""
        for _, old in self._backend.groups.all():
            cron.suspended |= old.name == cron.name and old.suspended and not old.has_expired(cron.created)
        return cron

    def _pipeline_runs(self, *, everywhere: bool = False) -> builtins.list[JobStatus]:
        return [self._as_run(each) for each in self._backend.workflows.all(everywhere=everywhere) if each.record.cron]

    def _as_run(self, stored: StoredWorkflow) -> JobStatus:
        """A run that is a pipeline is shown as a job of that kind, with no replicas."""
        fields = asdict(Statuses(stored, self._on).pipeline())
        return JobStatus(**{name: value for name, value in fields.items() if name != "steps"})

    def _preview(self, job: Job, plan: Callable[[Job], Plan]) -> builtins.list[dict[str, Any]]:
        return self._backend.groups.preview(*self._parts(job, plan), self._notify)

    def _parts(self, job: Job, plan: Callable[[Job], Plan]) -> tuple[Cron, Job, Plan]:
        assert job.name and job.schedule
        cron = new_cron(job.name, job.kind, job.schedule, suspended=job.run.suspend)
        run = renamed(copy_with(job, schedule=None), placeholder_name(cron.name))
        return cron, job, copy_with(plan(run), cron=cron.name)

    def _status(self, namespace: str | None, cron: Cron, jobs: Iterable[JobStatus]) -> CronStatus:
        now, runs = time.time(), (job for job in jobs if (job.namespace, job.cron) == (namespace, cron.name))
        return CronStatus(
            name=cron.name,
            uid=cron.id,
            kind=cron.kind,
            backend=self._on,
            namespace=namespace,
            schedule=cron.schedule,
            time_zone=cron.time_zone,
            concurrency_policy=cron.concurrency_policy,
            deadline=cron.deadline,
            history_limit=cron.history_limit,
            suspended=cron.suspended and not cron.has_expired(now),
            expired=cron.has_expired(now),
            created_at=cron.created,
            last_scheduled_at=cron.last_tick,
            note=cron.note,
            next_runs=tuple(islice(cron.ticks(now), _NEXT_RUNS)),
            runs=tuple(sorted(runs, key=lambda run: run.created_at, reverse=True)),
        )


def new_cron(name: str, kind: str, schedule: Schedule, *, suspended: bool) -> Cron:
    now = time.time()
    cron = Cron(
        name=name,
        id=os.urandom(16).hex(),
        kind=kind,
        schedule=" ".join(schedule.cron.split()),
        time_zone=schedule.time_zone,
        concurrency_policy=schedule.concurrency_policy,
        deadline=parse_deadline(schedule.deadline, schedule.time_zone) if schedule.deadline else None,
        history_limit=schedule.history_limit,
        created=now,
        suspended=suspended,
    )
    if cron.has_expired(first := cron.times.after(now)):
        why = (
            "has passed"
            if cron.has_expired(now)
            else f"is not after the first tick, {datetime.fromtimestamp(first, UTC):%FT%TZ}"
        )
        raise InvalidJobError(("schedule", "deadline"), f"{quote(schedule.deadline)} {why}. Give a later time.")
    return cron
