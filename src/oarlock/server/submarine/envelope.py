"""Read the bodies of Submarine's requests, and wrap results and errors in its envelope."""

import time
from http import HTTPStatus
from typing import NamedTuple

from starlette.responses import Response

from oarlock.core.errors import InvalidInputError
from oarlock.formats.document import parse_documents
from oarlock.job.schema import JsonObject
from oarlock.server import routing


class WithNotices(NamedTuple):
    result: object
    notices: list[str]


def respond(result: object) -> Response:
    result, notices = result if isinstance(result, WithNotices) else (result, [])
    return _envelope(200, True, None, result, {"notices": notices} if notices else {})


def error_response(status: int, message: str) -> Response:
    return _envelope(status, None, message, None, {})


def _envelope(code: int, success: bool | None, message: str | None, result: object, attributes: JsonObject) -> Response:
    fields = {"success": success, "message": message, "result": result, "attributes": attributes}
    return routing.respond({"status": HTTPStatus(code).name, "code": code, **fields}, code)


def read_body(body: bytes) -> JsonObject:
    documents = parse_documents(body, "body")
    if len(documents) != 1 or not isinstance(data := documents[0].data, dict):
        raise InvalidInputError("body: is not one object. Send one, in JSON or YAML.")
    return data


def iso_time(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
