"""Define Apache Submarine's routes. An experiment is a job whose name is the experiment's id."""

import json
import time
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from starlette.responses import Response

from oarlock.builders.batch import LocatedJob
from oarlock.client.catalog import CatalogEntry, Collection
from oarlock.core.errors import InvalidInputError, JobNotFoundError
from oarlock.core.states import State
from oarlock.core.text import masked_data, match_spelling, quote
from oarlock.core.values import one_of
from oarlock.formats.document import Document, parse_documents
from oarlock.formats.submarine import NAME_LABEL, as_stored, outline, read_spec
from oarlock.formats.submarine_stored import (
    checked_environment,
    checked_template,
    fill_template,
    parse_template_request,
)
from oarlock.job.schema import JsonObject
from oarlock.job.status import JobStatus
from oarlock.server import routing
from oarlock.server.context import ServerContext

PREFIX = "/api/v1"
route = routing.Router()

_SPEC = "submarine-experiment-spec"
_MAX_LINES = 100_000
_STATUSES = {State.RUNNING: "Running", State.SUCCEEDED: "Succeeded", State.FAILED: "Failed", State.STOPPED: "Failed"}
_ID_NAMES: dict[Collection, str] = {"template": "experimentTemplate", "environment": "environment"}


class _WithNotices(NamedTuple):
    result: object
    notices: list[str]


class _Filter(msgspec.Struct):
    status: str = ""


def respond(result: object) -> Response:
    result, notices = result if isinstance(result, _WithNotices) else (result, [])
    return _envelope(200, True, None, result, {"notices": notices} if notices else {})


def error_response(status: int, message: str) -> Response:
    return _envelope(status, None, message, None, {})


def _envelope(code: int, success: bool | None, message: str | None, result: object, attributes: JsonObject) -> Response:
    fields = {"success": success, "message": message, "result": result, "attributes": attributes}
    return routing.respond({"status": HTTPStatus(code).name, "code": code, **fields}, code)


@route("GET /experiment/ping")
def ping(context: ServerContext) -> str:
    return "Pong"


@route("GET /experiment/tensorboard")
@route("GET /experiment/mlflow")
@route("GET /experiment/artifacts/{id}")
def unsupported(context: ServerContext, id: str = "") -> None:
    raise JobNotFoundError(
        "Oarlock runs no shared TensorBoard, MLflow or MinIO. See 'oarlock tensorboard' and 'oarlock cp'."
    )


@route("GET /experiment/logs")
def list_logs(context: ServerContext, query: _Filter) -> list[JsonObject]:
    return [_logs(status, {}) for status in _experiments(context, query.status)]


@route("GET /experiment/logs/{id}")
def get_logs(context: ServerContext, id: str) -> JsonObject:
    status, lines = _find(context, id), dict[str, list[str]]()
    for line in context.client.logs(id, all=True, tail=_MAX_LINES):
        lines.setdefault(line.replica, []).append(line.text)
    return _logs(status, lines)


@route("GET /experiment")
def list_experiments(context: ServerContext, query: _Filter) -> list[JsonObject]:
    return list(map(_experiment, _experiments(context, query.status)))


@route("POST /experiment")
def create_experiment(context: ServerContext, body: bytes) -> _WithNotices:
    return _start(context, _mapping(body), context.new_experiment_id())


@route("POST /experiment/{id}")
def create_from_template(context: ServerContext, id: str, body: bytes) -> _WithNotices:
    spec = fill_template(context.catalog.get("template", id).spec, parse_template_request(_mapping(body))[1])
    return _start(context, spec, context.new_experiment_id())


@route("GET /experiment/{id}")
def get_experiment(context: ServerContext, id: str) -> JsonObject:
    return _experiment(_find(context, id))


@route("PATCH /experiment/{id}")
def patch_experiment(context: ServerContext, id: str, body: bytes) -> _WithNotices:
    return _start(context, _mapping(body), _find(context, id).name, is_patch=True)


@route("DELETE /experiment/{id}")
def delete_experiment(context: ServerContext, id: str) -> JsonObject:
    status = _find(context, id)
    context.client.delete(id)
    return _experiment(status) | {"status": "Deleted"}


def _add_catalog_routes(collection: Collection, checked: Any) -> None:
    def shown(entry: CatalogEntry) -> JsonObject:
        name = _ID_NAMES[collection]
        return {f"{name}Id": f"{name}_{int(entry.created * 1000)}_{entry.number:04}", f"{name}Spec": entry.spec}

    @route(f"GET /{collection}")
    def every(context: ServerContext) -> list[JsonObject]:
        return list(map(shown, context.catalog.all(collection)))

    @route(f"POST /{collection}")
    def create(context: ServerContext, body: bytes) -> JsonObject:
        return shown(context.catalog.add(collection, checked(_mapping(body))))

    @route(f"GET /{collection}/{{name}}")
    def get(context: ServerContext, name: str) -> JsonObject:
        return shown(context.catalog.get(collection, name))

    @route(f"PATCH /{collection}/{{name}}")
    def patch(context: ServerContext, name: str, body: bytes) -> JsonObject:
        given = {key: value for key, value in _mapping(body).items() if value is not None}
        return shown(context.catalog.change(collection, name, checked({"name": name} | given)))

    @route(f"DELETE /{collection}/{{name}}")
    def delete(context: ServerContext, name: str) -> JsonObject:
        return shown(context.catalog.remove(collection, name))


_add_catalog_routes("template", checked_template)
_add_catalog_routes("environment", checked_environment)


def _mapping(body: bytes) -> JsonObject:
    documents = parse_documents(body, "body")
    if len(documents) != 1 or not isinstance(data := documents[0].data, dict):
        raise InvalidInputError("body: is not one object. Send one, in JSON or YAML.")
    return data


def _start(context: ServerContext, written: JsonObject, id: str, *, is_patch: bool = False) -> _WithNotices:
    notices: list[str] = []
    read_spec(written)  # This refuses anything but an ExperimentSpec.
    spec = as_stored(written, id)
    ((job, locating_errors),) = context.read([Document("body", _with_id(written, id), None, 0)], "body", notices.append)
    job = replace(job, annotations=job.annotations | {_SPEC: json.dumps(masked_data(spec))})
    ((_, status),) = context.submit([LocatedJob(job, locating_errors)], notices.append, replace=is_patch)
    assert isinstance(status, JobStatus)
    return _WithNotices(_experiment(status) | {"status": "Accepted"}, notices)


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


def _find(context: ServerContext, id: str) -> JobStatus:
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
    times = {
        f"{name}Time": when and time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(when)) for name, when in moments.items()
    }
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
