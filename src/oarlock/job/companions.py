"""Check and name a job's companions: the other Kubernetes objects in its file, such as a claim or a ConfigMap.

They are not stored with the job, so that a Secret's values are kept in that Secret alone. Only a local job keeps the
ConfigMaps that it mounts.
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.text import join_words, quote
from oarlock.core.values import as_text, parse_namespace
from oarlock.job.kubernetes_schema import SERVER_SET_METADATA
from oarlock.job.schema import STRING_MAP, JsonObject, as_mapping, validate
from oarlock.job.template import containers

_FORMS = {
    "apiVersion": (r"([a-z0-9][-a-z0-9.]*/)?[a-z][a-z0-9]*", "v1 or apps/v1"),
    "kind": (r"[A-Za-z][-A-Za-z0-9]*", "ConfigMap"),
    "name": (r"(?!\.\.?$)[-\w.:@]{1,253}", "my-data"),
}
RUNTIME_KINDS = ("ClusterTrainingRuntime", "TrainingRuntime")
TEXT_FIELDS = {"ConfigMap": ("data", "binaryData"), "Secret": ("data", "stringData")}
"""In these fields of those kinds, every value is text."""


def read_companion(value: object, path: FieldPath) -> JsonObject:
    """Return a copy of an object, without what a cluster has set. Only the cluster can check the rest of it."""
    given = as_mapping(value, path, "{apiVersion: v1, kind: ...}")
    try:
        item: JsonObject = json.loads(
            json.dumps({key: given[key] for key in given if key != "status"}, allow_nan=False)
        )
    except (TypeError, ValueError):
        raise InvalidJobError(path, "holds a value that JSON cannot. Put it in quotes.") from None
    within = (*path, "metadata")
    written = as_mapping(item.get("metadata") or {}, within, "{name: ...}")
    metadata = {key: each for key, each in written.items() if key not in SERVER_SET_METADATA and each not in (None, "")}
    item["metadata"] = metadata
    for holder, key, at in ((item, "apiVersion", path), (item, "kind", path), (metadata, "name", within)):
        pattern, example = _FORMS[key]
        if not isinstance(text := holder.get(key), str) or not re.fullmatch(pattern, text):
            problem = "is missing" if text is None else f"{quote(text)} is not valid"
            raise InvalidJobError((*at, key), f"{problem}. Write it like {example}.")
    for key, schema in (("namespace", parse_namespace), ("labels", STRING_MAP), ("annotations", STRING_MAP)):
        if key in metadata:
            metadata[key] = validate(metadata[key], schema, (*within, key))
    for key in TEXT_FIELDS.get(item["kind"], ()) if item["apiVersion"] == "v1" else ():
        if item.get(key) is not None:
            item[key] = _read_data(
                item[key], (*path, key), is_base64=key == "binaryData" or (key == "data" and is_secret(item))
            )
    return item


def _read_data(data: object, path: FieldPath, *, is_base64: bool) -> dict[str, str]:
    """Check the entries of a ConfigMap or a Secret. No error shows a value."""
    if not isinstance(data, Mapping):
        raise InvalidJobError(path, "is not a mapping. Write it like {NAME: value}.")
    entries = {}
    for key, value in data.items():
        try:
            entries[key] = as_text("" if value is None else value)
            if is_base64:
                base64.b64decode(re.sub("[\r\n]", "", entries[key]), validate=True)
        except InvalidInputError as error:
            raise InvalidJobError((*path, key), str(error)) from None
        except ValueError:
            raise InvalidJobError((*path, key), "is not base64. Encode it, or move it to the field for text.") from None
    return entries


def check_distinct(objects: Iterable[JsonObject]) -> None:
    """Refuse two objects of one name that differ, since only the first would be created."""
    seen: dict[tuple[object, ...], JsonObject] = {}
    for at, item in enumerate(objects):
        if seen.setdefault((item["apiVersion"], namespace_of(item), title(item)), item) != item:
            raise InvalidJobError(("objects", at), f"is a second {title(item)}. Keep one of the two.")


def mounted_config_maps(
    template: JsonObject, objects: Iterable[JsonObject]
) -> Iterator[tuple[JsonObject, JsonObject, JsonObject]]:
    """Yield each mount of a ConfigMap that is among the objects, with its volume's source and that ConfigMap."""
    by_name = {each["metadata"]["name"]: each for each in objects if each["kind"] == "ConfigMap"}
    volumes = {each.get("name"): each.get("configMap", {}) for each in template.get("spec", {}).get("volumes", ())}
    for mount in (mount for container in containers(template) for mount in container.get("volumeMounts", ())):
        source = volumes.get(mount.get("name"), {})
        if source.get("name") in by_name and "mountPath" in mount:
            yield mount, source, by_name[source["name"]]


def without_operators_own(objects: Iterable[JsonObject]) -> list[JsonObject]:
    """Leave out a TrainJob's runtimes and Volcano's queues. A cluster knows those kinds only if it has the operator."""
    others = (each for each in objects if each["kind"] not in RUNTIME_KINDS)
    return [each for each in others if not each["apiVersion"].startswith("scheduling.volcano.sh/")]


def is_secret(item: JsonObject) -> bool:
    return str(item["kind"]).lower() == "secret"


def namespace_of(item: JsonObject) -> str | None:
    namespace: str | None = item["metadata"].get("namespace")
    return namespace


def moved_to(item: JsonObject, namespace: str) -> JsonObject:
    return item | {"metadata": item["metadata"] | {"namespace": namespace}}


def title(item: JsonObject) -> str:
    return f"{item['kind']} {item['metadata']['name']}"


def titles(objects: Iterable[JsonObject]) -> str:
    return join_words(map(title, objects))


def left_out_notice(objects: Iterable[JsonObject], by: str) -> str:
    return f"{by} leaves out the objects beside the job: {titles(objects)}."
