"""Define the routes of model servers and notebooks."""

import time
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from oarlock.client.diagnosis import Diagnosis
from oarlock.client.serving.base import Hosted
from oarlock.client.serving.diagnosis import diagnose_service
from oarlock.core.states import State
from oarlock.core.text import without_secrets
from oarlock.job.serving_status import NOTEBOOK, ServiceStatus
from oarlock.job.status import LogLine
from oarlock.server.api import readable_tail
from oarlock.server.context import ServerContext
from oarlock.server.notebook_links import notebook_path
from oarlock.server.routing import Router
from oarlock.server.targets import require_available, require_uid

route = Router()
_REQUEST_SECONDS = 30
_MAX_REPLY_BYTES = 2**20
_Uid = Annotated[str, Meta(description="If the name now belongs to one with another uid, the answer is 409.")]
_Instance = Annotated[str, Meta(description="By default all of them.")]
_Tail = Annotated[int, Meta(ge=1, le=10_000)]


class ServiceRow(msgspec.Struct):
    state: State
    service: ServiceStatus
    open_path: Annotated[str | None, Meta(description="For a notebook, the path on this server that leads to it.")]

    @classmethod
    def of(cls, status: ServiceStatus) -> "ServiceRow":
        return cls(status.state, status, notebook_path(status) if status.kind == NOTEBOOK else None)


class Which(msgspec.Struct, forbid_unknown_fields=True):
    version: Annotated[str, Meta(description="It is needed only where several services have the name.")] = ""
    kind: Annotated[str, Meta(description="It is needed only where several have the name and version.")] = ""


class ServiceTarget(Which):
    uid: _Uid = ""


class ServiceLogQuery(Which):
    instance: _Instance = ""
    tail: _Tail = 1000


def _service(context: ServerContext, name: str, query: Which) -> ServiceStatus:
    return context.client.services.get(name, version=query.version or None, kind=query.kind or None)


def _logs(hosted: Hosted, status: ServiceStatus, instance: str, tail: int) -> list[LogLine]:
    lines = hosted.logs(status.name, instance or None, version=status.version, kind=status.kind, tail=tail)
    return [replace(line, text=without_secrets(line.text)) for line in readable_tail(lines, tail)]


@route("GET /v1/services")
def list_services(context: ServerContext) -> list[ServiceRow]:
    """List every model server, newest first."""
    return list(map(ServiceRow.of, context.client.services.list()))


@route("GET /v1/services/{name}")
def get_service(context: ServerContext, name: str, query: Which) -> ServiceRow:
    """Return the status of a service and its instances. `version` and `kind` choose among those of one name."""
    return ServiceRow.of(_service(context, name, query))


@route("GET /v1/services/{name}/why")
def why_of_service(context: ServerContext, name: str, query: Which) -> Diagnosis:
    """Explain what a service waits for, or why its replicas fail."""
    return diagnose_service(_service(context, name, query))


@route("GET /v1/services/{name}/logs")
def logs_of_service(context: ServerContext, name: str, query: ServiceLogQuery) -> list[LogLine]:
    """Return the end of a service's log, with anything that looks like a secret masked."""
    return _logs(context.client.services, _service(context, name, query), query.instance, query.tail)


class ServiceRequest(msgspec.Struct, forbid_unknown_fields=True):
    body: Annotated[str | None, Meta(description="The JSON to POST. Without it, the request is a GET.")] = None
    path: Annotated[
        str, Meta(max_length=2000, description="By default, that of a prediction or of the model's description.")
    ] = ""
    token: Annotated[str, Meta(max_length=10_000, description="The service's bearer token, which is not kept.")] = ""


class ServiceReply(msgspec.Struct):
    status: int
    content_type: str
    text: Annotated[str, Meta(description="The first MiB of its body, read as UTF-8.")]
    is_cut: bool
    seconds: float


@route("POST /v1/services/{name}/request")
def request_service(context: ServerContext, name: str, query: ServiceTarget, body: ServiceRequest) -> ServiceReply:
    """Send a service one request, and return its answer, whatever the status. One that is not ready gives 409."""
    services, status = context.client.services, require_uid(_service(context, name, query), query.uid)
    require_available(status)
    began = time.monotonic()
    reply = services.request(
        name,
        body.body,
        path=body.path or None,
        token=body.token or None,
        version=status.version,
        kind=status.kind,
        timeout=_REQUEST_SECONDS,
    )
    text, is_cut = reply.body[:_MAX_REPLY_BYTES].decode(errors="replace"), len(reply.body) > _MAX_REPLY_BYTES
    return ServiceReply(reply.status, reply.content_type, text, is_cut, time.monotonic() - began)


@route("DELETE /v1/services/{name}")
def delete_service(context: ServerContext, name: str, query: ServiceTarget) -> ServiceRow:
    """Stop a service, remove it, and return its last status."""
    status = require_uid(_service(context, name, query), query.uid)
    return ServiceRow.of(context.client.services.delete(name, version=status.version, kind=status.kind))


class NotebookTarget(msgspec.Struct, forbid_unknown_fields=True):
    uid: _Uid = ""


class NotebookRemoval(NotebookTarget):
    purge: Annotated[bool, Meta(description="Delete its work folder too.")] = False


class NotebookLogQuery(msgspec.Struct, forbid_unknown_fields=True):
    instance: _Instance = ""
    tail: _Tail = 1000


@route("GET /v1/notebooks")
def list_notebooks(context: ServerContext) -> list[ServiceRow]:
    """List every notebook, newest first."""
    return list(map(ServiceRow.of, context.client.notebooks.list()))


@route("GET /v1/notebooks/{name}")
def get_notebook(context: ServerContext, name: str) -> ServiceRow:
    """Return the status of a notebook, without its token."""
    return ServiceRow.of(context.client.notebooks.get(name))


@route("GET /v1/notebooks/{name}/why")
def why_of_notebook(context: ServerContext, name: str) -> Diagnosis:
    """Explain what a notebook waits for, or why it has failed or stopped."""
    return diagnose_service(context.client.notebooks.get(name))


@route("GET /v1/notebooks/{name}/logs")
def logs_of_notebook(context: ServerContext, name: str, query: NotebookLogQuery) -> list[LogLine]:
    """Return the end of a notebook's log, with anything that looks like a secret masked."""
    return _logs(context.client.notebooks, context.client.notebooks.get(name), query.instance, query.tail)


@route("POST /v1/notebooks/{name}/stop")
def stop_notebook(context: ServerContext, name: str, query: NotebookTarget) -> ServiceRow:
    """End a notebook's kernels, and free what it holds. Its work folder and its settings stay."""
    require_uid(context.client.notebooks.get(name), query.uid)
    status = context.client.notebooks.stop(name)
    context.notebook_links.close(name)
    return ServiceRow.of(status)


@route("DELETE /v1/notebooks/{name}")
def delete_notebook(context: ServerContext, name: str, query: NotebookRemoval) -> ServiceRow:
    """Stop a notebook, remove it, and return its last status. Its work folder goes only with `purge`."""
    require_uid(context.client.notebooks.get(name), query.uid)
    status = context.client.notebooks.delete(name, purge=query.purge)
    context.notebook_links.close(name)
    return ServiceRow.of(status)
