"""Define Submarine's routes for experiments. An experiment is a job whose name is the experiment's id."""

import json

import msgspec
from msgspec.structs import replace

from oarlock.builders.batch import LocatedJob
from oarlock.core.errors import InvalidInputError, JobNotFoundError
from oarlock.core.states import State
from oarlock.core.text import masked_data, match_spelling, quote
from oarlock.core.values import one_of
from oarlock.formats.document import Document
from oarlock.formats.submarine import NAME_LABEL, as_stored, outline, read_spec
from oarlock.formats.submarine_stored import fill_template, parse_template_request
from oarlock.job.schema import JsonObject
from oarlock.job.status import JobStatus
from oarlock.server import routing
from oarlock.server.context import ServerContext
from oarlock.server.submarine.envelope import WithNotices, iso_time, read_body

route = routing.Router()

_SPEC = "submarine-experiment-spec"
_MAX_LINES = 100_000
_STATUSES = {State.RUNNING: "Running", State.SUCCEEDED: "Succeeded", State.FAILED: "Failed", State.STOPPED: "Failed"}


class _Filter(msgspec.Struct):
    status: str = ""


@route("GET /experiment/tensorboard")
@route("GET /experiment/mlflow")
def unsupported(context: ServerContext) -> None:
    raise JobNotFoundError(
        "Oarlock runs no shared TensorBoard or MLflow. See 'oarlock tensorboard' and 'oarlock model'."
    )


@route("GET /experiment/logs")
def list_logs(context: ServerContext, query: _Filter) -> list[JsonObject]:
    return [_logs(status, {}) for status in _experiments(context, query.status)]


@route("GET /experiment/logs/{id}")
def get_logs(context: ServerContext, id: str) -> JsonObject:
    status, lines = find_experiment(context, id), dict[str, list[str]]()
    for line in context.client.logs(id, all=True, tail=_MAX_LINES):
        lines.setdefault(line.replica, []).append(line.text)
    return _logs(status, lines)


@route("GET /experiment")
def list_experiments(context: ServerContext, query: _Filter) -> list[JsonObject]:
    return list(map(_experiment, _experiments(context, query.status)))


@route("POST /experiment")
def create_experiment(context: ServerContext, body: bytes) -> WithNotices:
    return _start(context, read_body(body), context.new_experiment_id())


@route("POST /experiment/{id}")
def create_from_template(context: ServerContext, id: str, body: bytes) -> WithNotices:
    spec = fill_template(context.catalog.get("template", id).spec, parse_template_request(read_body(body))[1])
    return _start(context, spec, context.new_experiment_id())


@route("GET /experiment/{id}")
def get_experiment(context: ServerContext, id: str) -> JsonObject:
    return _experiment(find_experiment(context, id))


@route("PATCH /experiment/{id}")
def patch_experiment(context: ServerContext, id: str, body: bytes) -> WithNotices:
    return _start(context, read_body(body), find_experiment(context, id).name, is_patch=True)


@route("DELETE /experiment/{id}")
def delete_experiment(context: ServerContext, id: str) -> JsonObject:
    status = find_experiment(context, id)
    context.client.delete(id)
    return _experiment(status) | {"status": "Deleted"}


def _start(context: ServerContext, written: JsonObject, id: str, *, is_patch: bool = False) -> WithNotices:
    notices: list[str] = []
    read_spec(written)  # This refuses anything but an ExperimentSpec.
    spec = as_stored(written, id)
    ((job, locating_errors),) = context.read([Document("body", _with_id(written, id), None, 0)], "body", notices.append)
    job = replace(job, annotations=job.annotations | {_SPEC: json.dumps(masked_data(spec))})
    ((_, status),) = context.submit([LocatedJob(job, locating_errors)], notices.append, replace=is_patch)
    assert isinstance(status, JobStatus)
    return WithNotices(_experiment(status) | {"status": "Accepted"}, notices)


def _with_id(written: JsonObject, id: str) -> JsonObject:
    def without(mapping: JsonObject, name: str) -> JsonObject:
        return {key: value for key, value in mapping.items() if not match_spelling(key, [name])}

    meta = without(written[str(match_spelling("meta", written))], "experimentId")
    return without(written, "meta") | {"meta": meta | {"experimentId": id}}


def _experiments(context: ServerContext, wanted: str) -> list[JobStatus]:
    try:
        status = wanted and one_of(wanted, ["Accepted", "Created", "Running", "Succeeded", "Failed", "Deleted"])
    except InvalidInputError as error:
        raise InvalidInputError(f"status: {error}") from None
    jobs = (job for job in reversed(context.jobs()) if NAME_LABEL in job.labels)
    return [job for job in jobs if status.replace("Accepted", "Created") in ("", _status(job))]


def find_experiment(context: ServerContext, id: str) -> JobStatus:
    if NAME_LABEL not in (status := context.client.get(id)).labels:
        raise JobNotFoundError(f"{quote(id)} is a job, but not an experiment.")
    return status


def _status(job: JobStatus) -> str:
    return _STATUSES.get(job.state, "Running" if job.started_at and job.state is State.PENDING else "Created")


def _experiment(job: JobStatus) -> JsonObject:
    try:
        spec = json.loads(job.annotations[_SPEC])
        spec["meta"]["experimentId"] = job.name  # A rerun has a new id, but the old job's annotation.
    except (ValueError, LookupError, TypeError):  # A job that was submitted from a file has no stored spec.
        spec = outline(job)
    moments = {
        "accepted": job.created_at,
        "created": job.created_at,
        "running": job.started_at,
        "finished": job.ended_at,
    }
    times = {f"{name}Time": when and iso_time(when) for name, when in moments.items()}
    return {
        "experimentId": job.name,
        "uid": job.uid,
        "status": _status(job),
        **times,
        "spec": spec,
        "reason": job.reason,
    }


def _logs(job: JobStatus, lines: dict[str, list[str]]) -> JsonObject:
    content = [
        {"podName": each.pod or f"{job.name}-{each.name}", "podLog": lines.get(each.name, [])} for each in job.replicas
    ]
    return {"experimentId": job.name, "logContent": content}
