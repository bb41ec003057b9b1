"""Define Submarine's routes that serve a version. Each is a `serve model` service named `MODEL-NUMBER`."""

from oarlock.core.errors import InvalidInputError, JobExistsError, ServiceNotFoundError
from oarlock.core.models import ModelVersion
from oarlock.core.values import name_with_suffix, to_valid_name
from oarlock.job.schema import object_of, validate
from oarlock.job.serving import Service
from oarlock.server.context import ServerContext
from oarlock.server.model_api import find_version
from oarlock.server.routing import Router
from oarlock.server.submarine import model_records as records
from oarlock.server.submarine.envelope import WithNotices, read_body

route = Router()
_FROM_THE_REGISTRY = ("id", "modelId", "modelType", "modelURI")
_SPEC = object_of(" ".join(("modelName", *_FROM_THE_REGISTRY)), modelVersion=int)


@route("POST /serve")
def create_serve(context: ServerContext, body: bytes) -> WithNotices:
    version, notices = _read(context, body)
    name, services = _service_name(version), context.client_for(notices.append).services
    if records.show_version(version)["modelType"] == "tensorflow":
        raise InvalidInputError(
            f"modelName: {version.reference} is a TensorFlow model, which Oarlock's model server does not load. "
            "TensorFlow Serving does: oarlock serve tensorflow --help"
        )
    for each in (each for each in services.list() if each.name == name):
        if version.reference in each.models:
            raise JobExistsError(f"{version.reference} is served already, by {name}. 'oarlock serve get' shows it.")
        raise JobExistsError(
            f"Another service is named {name}. Delete it, or serve the version under a name of your own."
        )
    status = services.start(Service(name=name, kind="model", model=version.reference))
    _set_stage(context, version, records.PRODUCTION)
    return WithNotices({"url": f"{status.url}/v2/models/{name}/infer"}, notices)


@route("DELETE /serve")
def delete_serve(context: ServerContext, body: bytes) -> WithNotices:
    version, notices = _read(context, body)
    name, services = _service_name(version), context.client.services
    if not (own := [each for each in services.list() if each.name == name and version.reference in each.models]):
        raise ServiceNotFoundError(f"No service named {name} serves {version.reference}. See 'oarlock serve list'.")
    for each in own:
        services.delete(name, version=each.version, kind=each.kind)
    _set_stage(context, version, records.NO_STAGE)
    return WithNotices(None, notices)


def _read(context: ServerContext, body: bytes) -> tuple[ModelVersion, list[str]]:
    spec = validate(read_body(body), _SPEC)
    for field in (field for field in ("modelName", "modelVersion") if spec.get(field, "") == ""):
        raise InvalidInputError(f'{field}: is missing. Send a body like {{"modelName": "cancer", "modelVersion": 1}}.')
    notices = [f"{field}: is not used, as in Submarine." for field in _FROM_THE_REGISTRY if field in spec]
    return find_version(context, spec["modelName"], spec["modelVersion"]), notices


def _service_name(version: ModelVersion) -> str:
    return name_with_suffix(to_valid_name(version.name), f"-{version.number}")


def _set_stage(context: ServerContext, version: ModelVersion, stage: str) -> None:
    context.client.models.update_version(version.reference, tags=records.field_tags({"currentStage": stage}))
