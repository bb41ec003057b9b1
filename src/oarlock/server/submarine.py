"""Apache Submarine's routes. An experiment is a job whose name is its id."""

import json
import time
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from starlette.responses import Response

from oarlock.builders.batch import Located
from oarlock.client.catalog import Shelf, Stored
from oarlock.core.errors import InvalidInputError, JobNotFoundError
from oarlock.core.states import State
from oarlock.core.text import masked_data, match_spelling, quote
from oarlock.core.values import one_of
from oarlock.formats.document import Document, parse_documents
from oarlock.formats.submarine import NAME_LABEL, as_stored, outline, read_spec
from oarlock.formats.submarine_stored import checked_environment, checked_template, filled_template, submission_of
from oarlock.job.schema import Data
from oarlock.job.status import JobStatus
from oarlock.server import routing
from oarlock.server.site import Site

PREFIX = "/api/v1"
route = routing.Router()

_SPEC = "submarine-experiment-spec"
_MOST_LINES = 100_000
_STATUSES = {State.RUNNING: "Running", State.SUCCEEDED: "Succeeded", State.FAILED: "Failed", State.STOPPED: "Failed"}
_ID_NAMES: dict[Shelf, str] = {"template": "experimentTemplate", "environment": "environment"}


class _Noted(NamedTuple):
    result: object
    notices: list[str]


class _Filter(msgspec.Struct):
    status: str = ""


def answer(result: object) -> Response:
    result, notices = result if isinstance(result, _Noted) else (result, [])
    return _envelope(200, True, None, result, {"notices": notices} if notices else {})


def refusal(status: int, message: str) -> Response:
    return _envelope(status, None, message, None, {})


def _envelope(code: int, success: bool | None, message: str | None, result: object, attributes: Data) -> Response:
    fields = {"success": success, "message": message, "result": result, "attributes": attributes}
    return routing.answer({"status": HTTPStatus(code).name, "code": code, **fields}, code)


@route("GET /experiment/ping")
def ping(site: Site) -> str:
    return "Pong"


@route("GET /experiment/tensorboard")
@route("GET /experiment/mlflow")
@route("GET /experiment/artifacts/{id}")
def lacking(site: Site, id: str = "") -> None:
    raise JobNotFoundError(
        "Oarlock runs no shared TensorBoard, MLflow or MinIO. See 'oarlock tensorboard' and 'oarlock cp'."
    )


@route("GET /experiment/logs")
def list_logs(site: Site, query: _Filter) -> list[Data]:
    return [_logs(status, {}) for status in _experiments(site, query.status)]


@route("GET /experiment/logs/{id}")
def get_logs(site: Site, id: str) -> Data:
    status, lines = _find(site, id), dict[str, list[str]]()
    for line in site.client.logs(id, all=True, tail=_MOST_LINES):
        lines.setdefault(line.replica, []).append(line.text)
    return _logs(status, lines)


@route("GET /experiment")
def list_experiments(site: Site, query: _Filter) -> list[Data]:
    return list(map(_experiment, _experiments(site, query.status)))


@route("POST /experiment")
def create_experiment(site: Site, body: bytes) -> _Noted:
    return _start(site, _mapping(body), site.new_experiment_id())


@route("POST /experiment/{id}")
def create_from_template(site: Site, id: str, body: bytes) -> _Noted:
    spec = filled_template(site.catalog.get("template", id).spec, submission_of(_mapping(body))[1])
    return _start(site, spec, site.new_experiment_id())


@route("GET /experiment/{id}")
def get_experiment(site: Site, id: str) -> Data:
    return _experiment(_find(site, id))


@route("PATCH /experiment/{id}")
def patch_experiment(site: Site, id: str, body: bytes) -> _Noted:
    return _start(site, _mapping(body), _find(site, id).name, is_patch=True)


@route("DELETE /experiment/{id}")
def delete_experiment(site: Site, id: str) -> Data:
    status = _find(site, id)
    site.client.delete(id)
    return _experiment(status) | {"status": "Deleted"}


def _add_shelf(shelf: Shelf, checked: Any) -> None:
    def shown(entry: Stored) -> Data:
        name = _ID_NAMES[shelf]
        return {f"{name}Id": f"{name}_{int(entry.created * 1000)}_{entry.number:04}", f"{name}Spec": entry.spec}

    @route(f"GET /{shelf}")
    def every(site: Site) -> list[Data]:
        return list(map(shown, site.catalog.all(shelf)))

    @route(f"POST /{shelf}")
    def create(site: Site, body: bytes) -> Data:
        return shown(site.catalog.add(shelf, checked(_mapping(body))))

    @route(f"GET /{shelf}/{{name}}")
    def get(site: Site, name: str) -> Data:
        return shown(site.catalog.get(shelf, name))

    @route(f"PATCH /{shelf}/{{name}}")
    def patch(site: Site, name: str, body: bytes) -> Data:
        given = {key: value for key, value in _mapping(body).items() if value is not None}
        return shown(site.catalog.change(shelf, name, checked({"name": name} | given)))

    @route(f"DELETE /{shelf}/{{name}}")
    def delete(site: Site, name: str) -> Data:
        return shown(site.catalog.remove(shelf, name))


_add_shelf("template", checked_template)
_add_shelf("environment", checked_environment)


def _mapping(body: bytes) -> Data:
    documents = parse_documents(body, "body")
    if len(documents) != 1 or not isinstance(data := documents[0].data, dict):
        raise InvalidInputError("body: is not one object. Send one, in JSON or YAML.")
    return data


def _start(site: Site, written: Data, id: str, *, is_patch: bool = False) -> _Noted:
    notices: list[str] = []
    read_spec(written)  # Any other kind of file is refused.
    spec = as_stored(written, id)
    ((job, locating_errors),) = site.read([Document("body", _with_id(written, id), None, 0)], "body", notices.append)
    job = replace(job, annotations=job.annotations | {_SPEC: json.dumps(masked_data(spec))})
    ((_, status),) = site.submit([Located(job, locating_errors)], notices.append, replace=is_patch)
    assert isinstance(status, JobStatus)
    return _Noted(_experiment(status) | {"status": "Accepted"}, notices)


def _with_id(written: Data, id: str) -> Data:
    def without(mapping: Data, name: str) -> Data:
        return {key: value for key, value in mapping.items() if not match_spelling(key, [name])}

    meta = without(written[str(match_spelling("meta", written))], "experimentId")
    return without(written, "meta") | {"meta": meta | {"experimentId": id}}


def _experiments(site: Site, wanted: str) -> list[JobStatus]:
    try:
        status = wanted and one_of(wanted, ["Accepted", "Created", "Running", "Succeeded", "Failed", "Deleted"])
    except InvalidInputError as error:
        raise InvalidInputError(f"status: {error}") from None
    jobs = (job for job in reversed(site.jobs()) if NAME_LABEL in job.labels)
    return [job for job in jobs if status.replace("Accepted", "Created") in ("", _status(job))]


def _find(site: Site, id: str) -> JobStatus:
    if NAME_LABEL not in (status := site.client.get(id)).labels:
        raise JobNotFoundError(f"{quote(id)} is a job, but not an experiment.")
    return status


def _status(job: JobStatus) -> str:
    return _STATUSES.get(job.state, "Running" if job.started_at and job.state is State.PENDING else "Created")


def _experiment(job: JobStatus) -> Data:
    try:
        spec = json.loads(job.annotations[_SPEC])
        spec["meta"]["experimentId"] = job.name  # A rerun has its own.
    except (ValueError, LookupError, TypeError):  # It was submitted from a file.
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


def _logs(job: JobStatus, lines: dict[str, list[str]]) -> Data:
    content = [
        {"podName": each.pod or f"{job.name}-{each.name}", "podLog": lines.get(each.name, [])} for each in job.replicas
    ]
    return {"experimentId": job.name, "logContent": content}
