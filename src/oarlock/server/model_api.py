"""Define the routes of the model registry."""

import re
from dataclasses import replace
from typing import Annotated

import msgspec
from msgspec import Meta

from oarlock.core.errors import BackendError, InvalidInputError, JobStateError, ModelNotFoundError
from oarlock.core.models import ModelVersion, RegisteredModel, parse_alias
from oarlock.core.text import join_words, quote
from oarlock.server.context import ServerContext
from oarlock.server.routing import Router
from oarlock.server.service_api import ServiceRow

route = Router()
_Holder = Annotated[
    int | None, Meta(description="If another version has the alias now, the answer is 409. 0 stands for none.")
]


def find_version(context: ServerContext, name: str, number: int | str) -> ModelVersion:
    """A route names a version only by its number, which is never used again."""
    if not re.fullmatch(r"[0-9]{1,9}", str(number)):
        raise InvalidInputError(f"version: {quote(number)} is not the number of a version. Write it like 2.")
    return context.client.models.version(f"{context.client.models.get(name).name}:{number}")


class ModelRow(msgspec.Struct):
    model: Annotated[RegisteredModel, Meta(description="Of its versions, this has only the latest.")]
    version_count: int


@route("GET /v1/models")
def list_models(context: ServerContext) -> list[ModelRow]:
    """List every model, by name, with its latest version."""
    models = context.client.models.list()
    return [ModelRow(replace(each, versions=each.versions[-1:]), len(each.versions)) for each in models]


class ModelInUse(msgspec.Struct):
    model: RegisteredModel
    services: Annotated[
        list[ServiceRow] | None,
        Meta(description="The services and notebooks that use a version of it, or null if they cannot be listed."),
    ]
    job_uids: Annotated[list[str], Meta(description="Of the jobs that made or evaluated it, those that still exist.")]


@route("GET /v1/models/{name}")
def get_model(context: ServerContext, name: str) -> ModelInUse:
    """Return a model's versions, with their lineage and evaluations, and the services that use them."""
    client = context.client
    model = client.models.get(name)
    references = {version.reference for version in model.versions}
    try:
        hosted = [*client.services.list(), *client.notebooks.list()]
        services = [ServiceRow.of(each) for each in hosted if references.intersection(each.models)]
    except BackendError:  # The user may have no right to read Deployments.
        services = None
    uids = {job.uid for version in model.versions for job in (version.lineage, *version.evaluations) if job}
    return ModelInUse(model, services, [job.uid for job in context.jobs() if job.uid in uids])


class AliasTarget(msgspec.Struct, forbid_unknown_fields=True):
    held_by: _Holder = None


class AliasMove(msgspec.Struct, forbid_unknown_fields=True):
    version: int


def _require_holder(model: RegisteredModel, alias: str, expected: int | None) -> None:
    if expected not in (None, holder := model.aliases.get(alias, 0)):
        now = f"is now version {holder}" if holder else "has been removed"
        raise JobStateError(f"{model.name}@{alias} {now}, so nothing was done. Look at it first.")


@route("PUT /v1/models/{name}/aliases/{alias}")
def set_alias(context: ServerContext, name: str, alias: str, query: AliasTarget, body: AliasMove) -> ModelVersion:
    """Give an alias to the version in the body, `{"version": N}`, and take it from any other."""
    version = find_version(context, name, body.version)
    _require_holder(context.client.models.get(name), parse_alias(alias), query.held_by)
    return context.client.models.update_version(version.reference, aliases=[alias])


@route("DELETE /v1/models/{name}/aliases/{alias}")
def remove_alias(context: ServerContext, name: str, alias: str, query: AliasTarget) -> ModelVersion:
    """Remove an alias, and return the version that had it."""
    model = context.client.models.get(name)
    if alias not in model.aliases:
        raise ModelNotFoundError(f"{name} has no alias {quote(alias)}. It has {join_words(model.aliases) or 'none'}.")
    _require_holder(model, alias, query.held_by)
    return context.client.models.update_version(f"{name}:{model.aliases[alias]}", remove_aliases=[alias])


class VersionRemoval(msgspec.Struct, forbid_unknown_fields=True):
    force: Annotated[bool, Meta(description="Delete it even if it is served or has an alias.")] = False


@route("DELETE /v1/models/{name}/versions/{version}")
def delete_version(context: ServerContext, name: str, version: str, query: VersionRemoval) -> ModelVersion:
    """Delete a version with its files, and return it. One that is served or has an alias needs `force`."""
    found = find_version(context, name, version)
    context.client.models.delete(name, found.number, force=query.force)
    return found
