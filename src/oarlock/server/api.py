"""Define Oarlock's own routes, which the page uses. Their results have the same fields as the Python API's."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec
from msgspec import Meta

from oarlock import __version__
from oarlock.client.diagnosis import Diagnosis
from oarlock.client.evaluations import Comparison, Results
from oarlock.client.metrics import Metric
from oarlock.core.errors import OarlockError
from oarlock.core.measures import Better, Value
from oarlock.core.states import State
from oarlock.core.text import masked_data, printable, shorten
from oarlock.formats.document import parse_documents, to_yaml
from oarlock.formats.jobfile import write_fields
from oarlock.frameworks import FRAMEWORKS, framework_for
from oarlock.job.provenance import Provenance
from oarlock.job.schema import validate
from oarlock.job.status import CronStatus, JobStatus, LogLine
from oarlock.server.context import ServerContext
from oarlock.server.routing import UPLOADED_FILE, Router
from oarlock.server.targets import Namesake, find_namesakes, require_agreed, require_uid

route = Router()
_MAX_POINTS, _MAX_LINE_LENGTH = 600, 5000
_Key = Annotated[
    str, Meta(max_length=200, description="A request that repeats this key gets the first one's answer, and no more.")
]


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Target(msgspec.Struct):  # Release 0.1.0 ignored the query of an action, so unknown parameters are no error.
    uid: Annotated[str, Meta(description="If the name now belongs to one with another uid, the answer is 409.")] = ""


class Start(Target):
    key: _Key = ""


def _check_job(context: ServerContext, name: str, query: Target) -> None:
    if query.uid:
        require_uid(context.client.get(name), query.uid)


def _check_cron(context: ServerContext, name: str, query: Target) -> None:
    if query.uid:
        require_uid(context.client.crons.get(name), query.uid)


class About(msgspec.Struct):
    version: str
    location: str
    kinds: list[str]
    instance: Annotated[str, Meta(description="It changes when the server restarts, which forgets every `key`.")]


@route("GET /v1/about")
def about(context: ServerContext) -> About:
    """Return the server's version, where its jobs run, and the kinds of job."""
    kinds = [framework.kind for framework in FRAMEWORKS]
    return About(__version__, context.client.location, kinds, context.answers.instance)


class JobsQuery(_Request):
    state: Annotated[str, Meta(description=f"One of {', '.join(State)}.")] = ""
    kind: str = ""
    search: Annotated[str, Meta(description="Words that must all be in its name, reason, labels or model.")] = ""
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


class JobPage(msgspec.Struct):
    total: int
    states: Annotated[dict[str, int], Meta(description="How many there would be with each state.")]
    jobs: list[JobStatus]


@route("GET /v1/jobs")
def list_jobs(context: ServerContext, query: JobsQuery) -> JobPage:
    """List jobs, newest first, filtered by `state`, `kind` and `search`, and paged by `offset` and `limit`."""
    kind = query.kind and framework_for(query.kind).kind
    jobs = [job for job in context.jobs() if kind in ("", job.kind)]
    if words := query.search.lower().split():
        jobs = [job for job in jobs if all(map(_search_text(job).__contains__, words))]
    state = query.state and validate(query.state, tuple(State), ("state",))
    chosen = [job for job in jobs if state in ("", job.state)]
    return JobPage(len(chosen), Counter(job.state for job in jobs), chosen[query.offset :][: query.limit])


def _search_text(job: JobStatus) -> str:
    labels = (f"{key}={value}" for key, value in job.labels.items())
    return " ".join([job.name, job.reason, *labels, job.evaluation.model_name if job.evaluation else ""]).lower()


class Submission(_Request):
    text: Annotated[str, Meta(description="Any file that `oarlock submit -f` takes.")]
    replace: bool = False
    dry_run: Annotated[bool, Meta(description="Only check it.")] = False
    replace_only: Annotated[
        list[str] | None, Meta(description="The uids that `replace` may delete. For any other, the answer is 409.")
    ] = None
    key: _Key = ""


class Made(msgspec.Struct):
    name: str
    location: str
    is_cron: bool


class Submitted(msgspec.Struct):
    made: list[Made]
    notices: list[str]
    would_replace: Annotated[list[Namesake], Meta(description="Only a dry run fills this in.")]


@route("POST /v1/jobs")
def submit(context: ServerContext, body: Submission) -> Submitted:
    """Submit all jobs of a file, or none. The body is `{"text": FILE}`, perhaps with `replace` or `dry_run`."""
    return context.answers.once("" if body.dry_run else body.key, body, lambda: _submit(context, body))


def _submit(context: ServerContext, body: Submission) -> Submitted:
    notices: list[str] = []
    jobs = context.read(parse_documents(body.text.encode(), UPLOADED_FILE), UPLOADED_FILE, notices.append)
    if body.dry_run:
        context.check(jobs, notices.append)
    must_look = body.dry_run or (body.replace and body.replace_only is not None)
    namesakes = find_namesakes(context.client, (each.job for each in jobs)) if must_look else []
    if namesakes and not body.replace:
        raise namesakes[0].exists_error()
    if body.replace_only is not None:
        require_agreed(namesakes, body.replace_only)
    if body.dry_run:
        return Submitted([], notices, namesakes)
    try:
        started = context.submit(jobs, notices.append, replace=body.replace)
    except OarlockError as error:
        for notice in notices:
            error.add_note(notice)
        raise
    made = [Made(each.name, client.location, isinstance(each, CronStatus)) for client, each in started]
    return Submitted(made, notices, [])


@route("GET /v1/jobs/{name}")
def get_job(context: ServerContext, name: str) -> JobStatus:
    """Return the status of a job and its replicas."""
    return context.client.get(name)


@route("DELETE /v1/jobs/{name}")
def delete_job(context: ServerContext, name: str, query: Target) -> JobStatus:
    """Stop a job, remove it, and return its last status."""
    status = require_uid(context.client.get(name), query.uid)
    context.client.delete(name)
    return status


@route("POST /v1/jobs/{name}/stop")
def stop_job(context: ServerContext, name: str, query: Target) -> JobStatus:
    """End a job for good."""
    _check_job(context, name, query)
    return context.client.stop(name)


@route("POST /v1/jobs/{name}/suspend")
def suspend_job(context: ServerContext, name: str, query: Target) -> JobStatus:
    """End a job's replicas until it is resumed."""
    _check_job(context, name, query)
    return context.client.suspend(name)


@route("POST /v1/jobs/{name}/resume")
def resume_job(context: ServerContext, name: str, query: Target) -> JobStatus:
    """Start a suspended job again."""
    _check_job(context, name, query)
    return context.client.resume(name)


@route("POST /v1/jobs/{name}/rerun")
def rerun_job(context: ServerContext, name: str, query: Start) -> JobStatus:
    """Submit a job again, and return the new job."""

    def start() -> JobStatus:
        _check_job(context, name, query)
        return context.client.rerun(name).get()

    return context.answers.once(query.key, ("rerun", name, query), start)


@route("GET /v1/jobs/{name}/why")
def why(context: ServerContext, name: str) -> Diagnosis:
    """Explain what a job waits for, or why it failed."""
    return context.client.why(name)


@route("POST /v1/jobs/{name}/stacks")
def stacks(context: ServerContext, name: str, query: Target) -> Diagnosis:
    """Ask the job's Python processes where they are. For a job that has ended, give the stacks that it has kept."""
    _check_job(context, name, query)
    return context.client.why(name, stacks=True)


class WhatRan(msgspec.Struct):
    provenance: Provenance
    summary: Annotated[dict[str, str], Meta(description="What is known of it, in the words of `oarlock get`.")]


@route("GET /v1/jobs/{name}/provenance")
def provenance(context: ServerContext, name: str) -> WhatRan:
    """Return what the job ran: its command, commit, snapshot, image and packages."""
    return WhatRan(found := context.client.provenance(name), found.summary())


class JobFile(msgspec.Struct):
    text: str


@route("GET /v1/jobs/{name}/file")
def job_file(context: ServerContext, name: str) -> JobFile:
    """Return the job's file, with anything that looks like a secret masked."""
    return JobFile(to_yaml(masked_data(write_fields(context.client.job(name)))))


class WholeLogQuery(_Request):
    replica: Annotated[str, Meta(description="By default the lead. `*` is all of them.")] = ""
    attempt: Annotated[int, Meta(ge=0, description="0 is the latest.")] = 0


class LogQuery(WholeLogQuery):
    tail: Annotated[int, Meta(ge=1, le=10_000)] = 1000


def _lines(context: ServerContext, name: str, query: WholeLogQuery, tail: int | None = None) -> Iterator[LogLine]:
    replica = None if query.replica in ("", "*") else query.replica
    return context.client.logs(name, replica, all=query.replica == "*", tail=tail, attempt=query.attempt or None)


@route("GET /v1/jobs/{name}/logs")
def logs(context: ServerContext, name: str, query: LogQuery) -> list[LogLine]:
    """Return the end of a log, without control codes, and with only the last state of a progress bar."""
    return readable_tail(_lines(context, name, query, query.tail), query.tail)


def readable_tail(log: Iterable[LogLine], tail: int) -> list[LogLine]:
    lines: list[LogLine] = []
    for line in log:
        if lines and (lines[-1].replica, lines[-1].end) == (line.replica, "\r"):
            lines.pop()
        lines.append(msgspec.structs.replace(line, text=printable(shorten(line.text, _MAX_LINE_LENGTH))))
        if len(lines) > 2 * tail:
            del lines[:-tail]
    return lines[-tail:]


@route("GET /v1/jobs/{name}/logs.txt")
def whole_log(context: ServerContext, name: str, query: WholeLogQuery) -> Iterator[str]:
    """Return a whole log, as it was written."""
    lines, template = (
        _lines(context, name, query),
        "[{0.replica}] {0.text}\n" if query.replica == "*" else "{0.text}{0.end}",
    )
    return iter(lambda: "".join(template.format(line) for _, line in zip(range(2000), lines, strict=False)), "")


class Curve(msgspec.Struct):
    name: str
    better: Better | None
    last: Value
    best: Value
    step_name: str | None
    points: Annotated[list[tuple[float, Value]], Meta(description="Steps and values. A long curve keeps its peaks.")]
    is_setting: Annotated[bool, Meta(description="It never changed, and was not printed beside a step or a loss.")]


@route("GET /v1/jobs/{name}/metrics")
def metrics(context: ServerContext, name: str) -> list[Curve]:
    """Return the job's metrics, as curves. NaN and infinity are text."""
    return [_curve(metric) for metric in context.metric_reader(name).read().values()]


def _curve(metric: Metric) -> Curve:
    count, in_order = len(metric.values), metric.is_in_order
    width = 2 * count // _MAX_POINTS + 1
    buckets = (range(start, min(start + width, count)) for start in range(0, count, width))
    kept = {0, count - 1, *(pick(bucket, key=metric.values.__getitem__) for bucket in buckets for pick in (min, max))}
    points: list[tuple[float, Value]] = [
        (metric.steps[at] if in_order else at + 1, metric.values[at]) for at in sorted(kept)
    ]
    step_name = metric.step_name if in_order else None
    return Curve(metric.name, metric.better, metric.last, metric.best, step_name, points, metric.is_setting)


@route("GET /v1/evaluations/{name}")
def results(context: ServerContext, name: str) -> Results:
    """Return an evaluation's results. NaN and infinity are text."""
    return context.client.evaluations.get(name)


class ComparisonQuery(_Request):
    name: Annotated[list[str], Meta(max_length=100)] = []
    model_name: str = ""


@route("GET /v1/comparison")
def compare(context: ServerContext, query: ComparisonQuery) -> Comparison:
    """Compare the evaluations in `name`, which repeats, or all of `model_name`."""
    return context.client.evaluations.compare(query.name, model_name=query.model_name or None)


@route("GET /v1/crons")
def list_crons(context: ServerContext) -> list[CronStatus]:
    """List every cron, with its next run times and its runs."""
    return context.client.crons.list()


@route("DELETE /v1/crons/{name}")
def delete_cron(context: ServerContext, name: str, query: Target) -> CronStatus:
    """Remove a cron with its runs, and return its last status."""
    status = require_uid(context.client.crons.get(name), query.uid)
    context.client.crons.delete(name)
    return status


@route("POST /v1/crons/{name}/suspend")
def suspend_cron(context: ServerContext, name: str, query: Target) -> CronStatus:
    """Start no more runs, until it is resumed."""
    _check_cron(context, name, query)
    return context.client.crons.suspend(name)


@route("POST /v1/crons/{name}/resume")
def resume_cron(context: ServerContext, name: str, query: Target) -> CronStatus:
    """Start runs again, from the next scheduled time."""
    _check_cron(context, name, query)
    return context.client.crons.resume(name)


@route("POST /v1/crons/{name}/run")
def run_cron(context: ServerContext, name: str, query: Start) -> JobStatus:
    """Start a run now."""

    def start() -> JobStatus:
        _check_cron(context, name, query)
        return context.client.crons.run(name)

    return context.answers.once(query.key, ("run", name, query), start)
