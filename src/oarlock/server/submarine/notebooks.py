"""Define Submarine's routes for notebooks. One that they start has its id in a label, and its spec in an annotation."""

import json
import time
from contextlib import suppress

import msgspec

from oarlock.client.serving.diagnosis import diagnose_service
from oarlock.core.errors import JobExistsError, ServiceNotFoundError
from oarlock.core.states import State
from oarlock.core.text import masked_data, quote
from oarlock.formats.submarine_notebook import naming_spec_fields, read_notebook_spec
from oarlock.job.reading import read_as
from oarlock.job.schema import JsonObject
from oarlock.job.serving import Service
from oarlock.job.serving_status import ServiceStatus
from oarlock.server.context import ServerContext
from oarlock.server.notebook_links import notebook_path
from oarlock.server.routing import Router
from oarlock.server.submarine.envelope import WithNotices, iso_time, read_body

route = Router()
_ID, _SPEC = "submarine-notebook-id", "submarine-notebook-spec"
_STATUSES = {State.PENDING: "creating", State.RUNNING: "running", State.FAILED: "failed", State.STOPPED: "waiting"}


class _Owner(msgspec.Struct):
    id: str = ""


@route("POST /notebook")
def create_notebook(context: ServerContext, body: bytes) -> WithNotices:
    draft, spec = read_notebook_spec(read_body(body), lambda: context.catalog.specs("environment"))
    notices: list[str] = []
    draft.send_notices(notices.append)
    notebooks, job = context.client_for(notices.append).notebooks, draft.fields["job"]
    if (name := draft.fields["name"]) in (each.name for each in notebooks.list()):  # A stopped one would start again.
        raise JobExistsError(f"meta.name: a notebook named {quote(name)} exists. Choose another name, or delete it.")
    job["labels"][_ID], job["annotations"] = context.new_notebook_id(), {_SPEC: json.dumps(masked_data(spec))}
    with naming_spec_fields(draft):
        status = notebooks.start(read_as(Service, draft.fields))
    return WithNotices(_notebook(context, status), notices)


@route("GET /notebook")
def list_notebooks(context: ServerContext, query: _Owner) -> list[JsonObject]:
    notebooks = (_notebook(context, each) for each in reversed(context.client.notebooks.list()) if _ID in each.labels)
    return [each for each in notebooks if query.id in ("", each["spec"]["meta"].get("ownerId"))]


@route("GET /notebook/{id}")
def get_notebook(context: ServerContext, id: str) -> JsonObject:
    return _notebook(context, _find(context, id))


@route("DELETE /notebook/{id}")
def delete_notebook(context: ServerContext, id: str) -> JsonObject:
    notebook = _notebook(context, status := _find(context, id))
    context.client.notebooks.delete(status.name)
    context.notebook_links.close(status.name)
    return notebook | {"status": "terminating", "reason": "It is deleted.", "deletedTime": iso_time(time.time())}


def _find(context: ServerContext, id: str) -> ServiceStatus:
    if found := next((each for each in context.client.notebooks.list() if each.labels.get(_ID) == id), None):
        return found
    raise ServiceNotFoundError(f"No notebook has the id {quote(id)}. GET /notebook lists them.")


def _notebook(context: ServerContext, status: ServiceStatus) -> JsonObject:
    return {
        "notebookId": status.labels[_ID],
        "name": status.name,
        "uid": status.uid,
        "url": notebook_path(status),
        "status": _STATUSES[status.state],
        "reason": diagnose_service(status).summary,
        "createdTime": iso_time(status.created_at),
        "deletedTime": None,
        "spec": _stored_spec(status),
    }


def _stored_spec(status: ServiceStatus) -> JsonObject:
    with suppress(LookupError, ValueError):  # It may have got its label by hand.
        spec = json.loads(status.annotations[_SPEC])
        if isinstance(spec, dict) and isinstance(spec.get("meta"), dict):
            return spec
    return {"meta": {"name": status.name}, "environment": {}, "spec": {}}
