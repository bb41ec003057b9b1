"""Turn typed functions into routes. Their types check requests, and give the OpenAPI description.

A function takes the `context`, a parameter for each `{name}` in its path, and optionally a `query` or a `body` struct.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar, get_origin, get_type_hints

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from oarlock import __version__
from oarlock.core.errors import InvalidInputError, JobExistsError, JobNotFoundError, JobStateError, OarlockError
from oarlock.core.text import json_value
from oarlock.job.serving_status import ServiceFailedError
from oarlock.server.context import ServerContext

_Function = TypeVar("_Function", bound=Callable[..., Any])
UPLOADED_FILE = "file"
"""Errors use this name for a file that came in a request."""


class NotAcceptableError(OarlockError):
    """Submarine refuses this with the status 406."""


_STATUSES = {
    InvalidInputError: 400,
    JobNotFoundError: 404,
    NotAcceptableError: 406,
    JobExistsError: 409,
    JobStateError: 409,
    ServiceFailedError: 409,
}


class Problem(msgspec.Struct):
    error: str
    line: int | None = None
    """This is the line of the uploaded file that the error is about."""
    notices: tuple[str, ...] = ()
    """These came before the error. They say what became of the earlier jobs of a file."""


class Endpoint(NamedTuple):
    method: str
    path: str
    function: Callable[..., Any]

    @property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.function)


class Router(list[Endpoint]):
    """A router collects the functions that it decorates, as in `@route("GET /path")`."""

    def __call__(self, line: str) -> Callable[[_Function], _Function]:
        def add(function: _Function) -> _Function:
            method, path = line.split()
            self.append(Endpoint(method, path, function))
            return function

        return add

    def routes(self, context: ServerContext, respond: Callable[[Any], Response]) -> list[Route]:
        """Return one route for each path, so that a 405 response lists all of that path's methods."""
        by_path: dict[str, dict[str, Endpoint]] = {}
        for each in self:
            by_path.setdefault(each.path, {})[each.method] = each
        return [
            Route(path, _handler(methods, context, respond), methods=list(methods)) for path, methods in by_path.items()
        ]

    def openapi(self) -> dict[str, Any]:
        models = [
            kind for each in self for name, kind in each.types.items() if name != "context" and not _is_text(kind)
        ]
        schemas, components = msgspec.json.schema_components(
            [Problem, *models], ref_template="#/components/schemas/{name}"
        )
        schema_of = dict(zip([Problem, *models], schemas, strict=True))
        paths: dict[str, dict[str, Any]] = {}
        for each in self:
            paths.setdefault(each.path, {})[each.method.lower()] = _operation(each, schema_of, components)
        for query in {each.types["query"] for each in self if "query" in each.types}:
            del components[query.__name__]  # Its fields are described as parameters.
        for field in (field for each in components.values() for field in each.get("properties", {}).values()):
            if field.get("additionalProperties") == {"type": "number"}:  # Among metrics, NaN and infinity are text.
                field["additionalProperties"] = {"type": ["number", "string"]}
        return {
            "openapi": "3.1.0",
            "info": {"title": "Oarlock", "version": __version__},
            "security": [{"token": []}],
            "paths": paths,
            "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        }


def http_status(error: OarlockError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), HTTPStatus.BAD_GATEWAY)


def respond(result: object, status: int = 200) -> Response:
    if isinstance(result, Iterator):
        return StreamingResponse(result, media_type="text/plain")
    return Response(json.dumps(_to_builtins(result)), status, media_type="application/json")


def error_response(status: int, message: str, notices: Sequence[str] = ()) -> Response:
    """Return an error as JSON. A leading `file:LINE:` location becomes the `line` field."""
    located = re.fullmatch(rf"(?s){UPLOADED_FILE}(?::([0-9]+))?: (.*)", message)
    if located:
        message = located[2] if located[1] else f"The file {located[2]}"
    return respond(Problem(message, int(located[1]) if located and located[1] else None, tuple(notices)), status)


def _to_builtins(value: object) -> object:
    """Convert a result to JSON's types, with every field written out so that no client needs the defaults."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    elif is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _to_builtins(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_builtins, value))
    return json_value(value) if isinstance(value, float) else value


def _handler(
    methods: dict[str, Endpoint], context: ServerContext, respond: Callable[[Any], Response]
) -> Callable[[Request], Response]:
    types = {method: endpoint.types for method, endpoint in methods.items()}

    def handle(request: Request) -> Response:
        method = "GET" if request.method == "HEAD" else request.method
        try:
            return respond(
                methods[method].function(context, **request.path_params, **_arguments(request, types[method]))
            )
        finally:
            if method != "GET":
                context.invalidate_jobs()

    return handle


def _arguments(request: Request, types: dict[str, Any]) -> dict[str, object]:
    arguments: dict[str, object] = {}
    try:
        if kind := types.get("query"):
            lists = {name for name, hint in get_type_hints(kind).items() if get_origin(hint) is list}
            given = {
                key: request.query_params.getlist(key) if key in lists else value
                for key, value in request.query_params.items()
            }
            arguments["query"] = msgspec.convert(given, kind, strict=False)
        if kind := types.get("body"):
            body = request.scope["body"]
            arguments["body"] = body if kind is bytes else msgspec.json.decode(body or b"{}", type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InvalidInputError(f"The request is not valid: {error}. /openapi.json describes it.") from None
    return arguments


def _is_text(kind: object) -> bool:
    return get_origin(kind) is Iterator


def _operation(endpoint: Endpoint, schema_of: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    def content(kind: object) -> dict[str, Any]:
        if _is_text(kind):
            return {"content": {"text/plain": {"schema": {"type": "string"}}}}
        return {"content": {"application/json": {"schema": schema_of[kind]}}}

    types = endpoint.types
    path_parameters = re.findall(r"\{(\w+)\}", endpoint.path)
    query = components[types["query"].__name__]["properties"] if "query" in types else {}
    return {
        "operationId": endpoint.function.__name__,
        "summary": inspect.getdoc(endpoint.function),
        "parameters": [
            *({"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in path_parameters),
            *({"name": name, "in": "query", "schema": schema} for name, schema in query.items()),
        ],
        **({"requestBody": content(types["body"])} if "body" in types else {}),
        "responses": {
            "200": {"description": "Done", **content(types["return"])},
            "4XX": {"description": "Bad input, no token, no such name, or a state that forbids it", **content(Problem)},
            "502": {"description": "The backend cannot be reached, or refuses", **content(Problem)},
        },
    }
