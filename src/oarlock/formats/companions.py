"""Tell the jobs of a file from the other Kubernetes objects in it, and read those."""

from collections.abc import Sequence
from typing import Any

from oarlock import formats
from oarlock.core.text import match_spelling
from oarlock.formats.document import Document
from oarlock.job.companions import TEXT_FIELDS


def split_documents(documents: list[Document]) -> list[tuple[Document, list[Document]]]:
    """Return each job with the objects that go with it. With no job, each object is returned as one, to be refused."""
    jobs = [each for each in documents if len(documents) == 1 or not _is_companion(each.data)]
    others = [each for each in documents if len(documents) > 1 and _is_companion(each.data)]
    if not jobs:
        return [(each, []) for each in others]
    return [(job, [each for each in others if _goes_with(each, job, jobs)]) for job in jobs]


def companion_data(document: Document) -> Any:
    """Return an object as kubectl reads it, except that fields which can only hold text keep it as it was written."""
    item, written = document.typed(), document.data
    if not isinstance(item, dict):
        return item
    kept = TEXT_FIELDS.get(str(item.get("kind")), ()) if item.get("apiVersion") == "v1" else ()
    item = item | {key: written[key] for key in kept if key in item}
    if isinstance(metadata := item.get("metadata"), dict):
        keys = metadata.keys() & {"name", "namespace", "labels", "annotations"}
        item["metadata"] = metadata | {key: written["metadata"][key] for key in keys}
    return item


def _is_companion(data: object) -> bool:
    kind, version = _field(data, "kind"), _field(data, "apiVersion")
    if not isinstance(kind, str) or not (version or _field(data, "metadata")):
        return False
    return not formats.is_meant_as_job(kind, str(version or ""))


def _goes_with(companion: Document, job: Document, jobs: Sequence[Document]) -> bool:
    """An object goes with every job, unless it names the namespace of only some."""
    own = _namespace(companion)
    return not own or own == _namespace(job) or own not in map(_namespace, jobs)


def _namespace(document: Document) -> object:
    return _field(_field(document.data, "metadata") or document.data, "namespace")


def _field(data: object, name: str) -> object:
    return data.get(match_spelling(name, data)) if isinstance(data, dict) else None
