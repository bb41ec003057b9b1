"""Translate between the registry's models and versions, and Submarine's.

Its tags are words, so they are the registry's tags that have no value. The fields that the registry lacks, such as
the stage, are tags too, named `submarine.FIELD`.
"""

import time
from collections.abc import Iterable, Mapping

from oarlock.core.errors import InvalidInputError, InvalidJobError, JobStateError
from oarlock.core.models import ModelVersion, RegisteredModel, parse_model_name
from oarlock.core.text import quote
from oarlock.job.schema import JsonObject, object_of, validate

PRODUCTION, NO_STAGE = "Production", "None"
_PREFIX = "submarine."
_KEPT_AS_TAGS = ("id", "userId", "modelType", "currentStage", "dataset")
_MODEL = object_of("name description modelId creationTime lastUpdatedTime", tags=[str])
_VERSION = object_of(
    "name id userId experimentId modelType dataset description modelVersionId creationTime lastUpdatedTime",
    version=int,
    currentStage=(NO_STAGE, "Developing", PRODUCTION, "Archived"),
    tags=[str],
)


def read_model(written: JsonObject) -> JsonObject:
    return _named(validate(written, _MODEL))


def read_version(written: JsonObject) -> JsonObject:
    return _named(validate(written, _VERSION))


def show_model(model: RegisteredModel) -> JsonObject:
    return {"modelId": int(model.created_at * 1000), **_shared_fields(model)}


def show_version(version: ModelVersion) -> JsonObject:
    kept = {field: version.tags.get(_PREFIX + field) for field in _KEPT_AS_TAGS}
    return {
        "modelVersionId": int(version.created_at * 1000),
        **_shared_fields(version),
        **kept,
        "version": version.number,
        "id": kept["id"] or (version.files and version.files.id),
        "experimentId": version.lineage and version.lineage.job,
        "currentStage": kept["currentStage"] or NO_STAGE,
    }


def field_tags(fields: JsonObject) -> dict[str, str | None]:
    """Return the changes of tags that store a version's fields. None removes a tag."""
    given = {field: fields[field] or None for field in _KEPT_AS_TAGS if field in fields}
    if given.get("currentStage") == NO_STAGE:
        given["currentStage"] = None
    return {_PREFIX + field: value for field, value in given.items()}


def word_tags(words: Iterable[str], old: Mapping[str, str]) -> dict[str, str]:
    """Return the tags that stand for these words. None of them may take the place of a tag that has a value."""
    tags = dict.fromkeys(words, "")
    for word in tags:
        if not word.strip() or word.startswith(_PREFIX):
            raise InvalidInputError(f"tag: {quote(word)} is empty, or starts with {_PREFIX!r}. Give another word.")
        if old.get(word):
            raise JobStateError(f"tag: {quote(word)} is a tag with a value. Change it with 'oarlock model update'.")
    return tags


def replaced_words(fields: JsonObject, old: Mapping[str, str]) -> dict[str, str | None]:
    """Return the changes of tags after which the words are those of a PATCH, if it has any."""
    if "tags" not in fields:
        return {}
    return {**dict.fromkeys(words_of(old)), **word_tags(fields["tags"], old)}


def words_of(tags: Mapping[str, str]) -> list[str]:
    return [word for word, value in tags.items() if not value]


def _named(fields: JsonObject) -> JsonObject:
    if not fields.get("name"):
        raise InvalidJobError(("name",), "is missing. Give the model's name.")
    try:
        parse_model_name(fields["name"])
    except InvalidInputError as error:
        raise InvalidJobError(("name",), str(error)) from None
    return fields


def _shared_fields(record: RegisteredModel | ModelVersion) -> JsonObject:
    moments = {"creationTime": record.created_at, "lastUpdatedTime": record.updated_at}
    times = {field: time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment)) for field, moment in moments.items()}
    return {"name": record.name, "description": record.description or None, "tags": words_of(record.tags), **times}
