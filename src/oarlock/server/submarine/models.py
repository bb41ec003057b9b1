"""Define Submarine's routes for registered models, their versions and their tags."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from oarlock.core.errors import BackendError, InvalidInputError, JobExistsError, ModelNotFoundError
from oarlock.core.text import join_words, quote
from oarlock.job.schema import JsonObject
from oarlock.server.context import ServerContext
from oarlock.server.model_api import find_version
from oarlock.server.routing import NotAcceptableError, Router
from oarlock.server.submarine import model_records as records
from oarlock.server.submarine.artifacts import find_artifact, read_description, require_artifact
from oarlock.server.submarine.envelope import WithNotices, read_body

route = Router()


class _ModelTag(msgspec.Struct):
    name: str = ""
    tag: str = ""


class _VersionTag(_ModelTag):
    version: str = ""


class _Source(msgspec.Struct, rename="camel"):
    base_dir: str = ""


@route("POST /registered-model/tag")
def add_model_tag(context: ServerContext, query: _ModelTag) -> None:
    model = context.client.models.get(_complete(query).name)
    context.client.models.update(model.name, tags=records.word_tags([query.tag], model.tags))


@route("DELETE /registered-model/tag")
def remove_model_tag(context: ServerContext, query: _ModelTag) -> None:
    model = context.client.models.get(_complete(query).name)
    context.client.models.update(model.name, tags=_removal(query.tag, model.name, model.tags))


@route("GET /registered-model")
def list_models(context: ServerContext) -> list[JsonObject]:
    return list(map(records.show_model, context.client.models.list()))


@route("POST /registered-model")
def create_model(context: ServerContext, body: bytes) -> None:
    fields = records.read_model(read_body(body))
    _add_model(context, fields["name"], fields.get("description", ""), records.word_tags(fields.get("tags", ()), {}))


@route("GET /registered-model/{name}")
def get_model(context: ServerContext, name: str) -> JsonObject:
    return records.show_model(context.client.models.get(name))


@route("PATCH /registered-model/{name}")
def patch_model(context: ServerContext, name: str, body: bytes) -> None:
    models = context.client.models
    model, written = models.get(name), read_body(body)
    fields = records.read_model(written | {"name": written.get("name") or name})
    tags = records.replaced_words(fields, model.tags)
    if fields["name"] == name:
        models.update(name, description=fields.get("description"), tags=tags)
    elif model.versions:
        raise InvalidInputError(
            f"name: {name} has versions, so it cannot become {quote(fields['name'])}. Register them under that name."
        )
    else:
        text = fields.get("description", model.description)
        _add_model(context, fields["name"], text, _without_removals(model.tags | tags))
        models.delete(name)


@route("DELETE /registered-model/{name}")
def delete_model(context: ServerContext, name: str) -> None:
    versions = context.client.models.get(name).versions
    if held := [
        each.reference for each in versions if records.show_version(each)["currentStage"] == records.PRODUCTION
    ]:
        raise NotAcceptableError(
            f"{name} has a version in Production: {join_words(held, most=6)}. Change its stage, or stop serving it."
        )
    context.client.models.delete(name)


@route("POST /model-version/tag")
def add_version_tag(context: ServerContext, query: _VersionTag) -> None:
    version = find_version(context, _complete(query).name, query.version)
    context.client.models.update_version(version.reference, tags=records.word_tags([query.tag], version.tags))


@route("DELETE /model-version/tag")
def remove_version_tag(context: ServerContext, query: _VersionTag) -> None:
    version = find_version(context, _complete(query).name, query.version)
    context.client.models.update_version(version.reference, tags=_removal(query.tag, version.reference, version.tags))


@route("POST /model-version")
def create_version(context: ServerContext, query: _Source, body: bytes) -> WithNotices:
    fields, notices = records.read_version(read_body(body)), list[str]()
    words = records.word_tags(fields.get("tags", ()), {})
    experiment, path = find_artifact(context, query.base_dir)
    _require_experiment(fields, experiment.name)
    description = read_description(context, experiment, path)
    for field, key in (("id", "id"), ("modelType", "model_type")):
        if noted := str(description.get(key) or ""):
            if (fields.get(field) or noted) != noted:
                notices.append(f"{field}: is not used, since description.json has {quote(noted)}.")
            fields[field] = noted
    tags, text = _without_removals(records.field_tags(fields)) | words, fields.get("description", "")
    try:
        models = context.client_for(notices.append).models
        version = models.create(fields["name"], from_job=experiment.name, path=path, description=text, tags=tags)
    except BackendError:
        require_artifact(context, experiment, path)
        raise
    if fields.get("version", version.number) != version.number:
        notices.append(f"version: is not used, as in Submarine. The new version is {version.reference}.")
    return WithNotices(None, notices)


@route("PATCH /model-version")
def patch_version(context: ServerContext, body: bytes) -> None:
    fields = records.read_version(read_body(body))
    if "version" not in fields:
        raise InvalidInputError("version: is missing. Give the number of the version to change.")
    version = find_version(context, fields["name"], fields["version"])
    _require_experiment(fields, version.lineage.job if version.lineage else None)
    tags = records.field_tags(fields) | records.replaced_words(fields, version.tags)
    context.client.models.update_version(version.reference, description=fields.get("description"), tags=tags)


@route("GET /model-version/{name}")
def list_versions(context: ServerContext, name: str) -> list[JsonObject]:
    return list(map(records.show_version, context.client.models.get(name).versions))


@route("GET /model-version/{name}/{version}")
def get_version(context: ServerContext, name: str, version: str) -> JsonObject:
    return records.show_version(find_version(context, name, version))


@route("DELETE /model-version/{name}/{version}")
def delete_version(context: ServerContext, name: str, version: str) -> None:
    context.client.models.delete(name, find_version(context, name, version).number)


def _add_model(context: ServerContext, name: str, description: str, tags: Mapping[str, str]) -> None:
    with suppress(ModelNotFoundError):
        context.client.models.get(name)
        raise JobExistsError(f"name: a model named {quote(name)} exists. Choose another, or change it with PATCH.")
    context.client.models.add_model(name)
    try:
        context.client.models.update(name, description=description, tags=tags)
    except InvalidInputError:  # Only the registry knows how much it can hold.
        context.client.models.delete(name)
        raise


def _complete(query: _ModelTag) -> _ModelTag:
    for field in (field for field, value in msgspec.structs.asdict(query).items() if not value):
        raise InvalidInputError(f"{field}: is missing. Add it to the query, as in ?{field}=VALUE.")
    return query


def _removal(word: str, owner: str, tags: Mapping[str, str]) -> dict[str, None]:
    if word not in (words := records.words_of(tags)):
        raise ModelNotFoundError(f"tag: {owner} does not have {quote(word)}. It has {join_words(words) or 'none'}.")
    return {word: None}


def _without_removals(tags: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if value is not None}


def _require_experiment(fields: JsonObject, id: str | None) -> None:
    if (given := fields.get("experimentId")) and given != id:
        raise InvalidInputError(
            f"experimentId: the files come from {id or 'no experiment'}, and not from {quote(given)}. Leave it out."
        )
