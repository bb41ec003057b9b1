"""Read and write the fields that all custom resources share."""

import os
from collections.abc import Sequence

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.kubeflow import KUBE_QUEUE, QUEUE_LABEL
from oarlock.formats.draft import Draft
from oarlock.formats.pod_writer import merge_into
from oarlock.job.kubernetes_schema import SERVER_SET_METADATA
from oarlock.job.plan import Plan
from oarlock.job.queue import one_queue
from oarlock.job.schema import IGNORED, STRING_MAP, JsonObject, Schema, object_of, validate

_NOT_KEPT = ("finalizers", "ownerReferences")
_METADATA = object_of("name generateName namespace", labels=STRING_MAP, annotations=STRING_MAP)
_METADATA |= SERVER_SET_METADATA | dict.fromkeys(_NOT_KEPT, IGNORED)


def read_resource(manifest: JsonObject, kind: str, versions: Sequence[str], spec: Schema) -> tuple[Draft, JsonObject]:
    """Validate a manifest. Return a draft that has no fields yet, and a typed copy of the manifest."""
    draft = Draft(f"the {kind} CRD")
    schema = object_of("kind", apiVersion=tuple(versions), metadata=_METADATA, spec=spec, status=IGNORED)
    result = (
        {"apiVersion": versions[0]}
        | validate(manifest, schema, unknown=draft.add_unknown_field_notice)
        | {"kind": kind}
    )
    result.setdefault("spec", {})
    for key in (key for key in _NOT_KEPT if (manifest.get("metadata") or {}).get(key)):
        draft.add_notice(("metadata", key), "is not carried over.")
    return draft, result


def read_metadata(draft: Draft, resource: JsonObject) -> None:
    metadata = resource.get("metadata", {})
    prefix = metadata.get("generateName")
    name = metadata.get("name") or (prefix and prefix + os.urandom(3).hex())
    draft.set(("name",), ("metadata", "name"), name or None)
    draft.set(("namespace",), ("metadata", "namespace"), metadata.get("namespace") or None)
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    read_queue(draft, labels, ("metadata", "labels"))
    draft.set(("labels",), ("metadata", "labels"), labels)
    draft.set(("annotations",), ("metadata", "annotations"), annotations)


def read_queue(draft: Draft, labels: JsonObject, path: FieldPath) -> None:
    """Move the queue's label, if it is among these labels, into the draft."""
    if QUEUE_LABEL in labels:
        origin, earlier = (*path, QUEUE_LABEL), draft.fields.get("placement", {}).get("queue_name")
        draft.set(("placement", "queue_name"), origin, one_queue(earlier, labels.pop(QUEUE_LABEL), origin))


def read_suspend(draft: Draft, origin: FieldPath, suspend: bool | None) -> None:
    """Kueue requires a manifest to be suspended, so in a queue that does not mean that the user wants it."""
    draft.set(("run", "suspend"), origin, suspend and "queue_name" not in draft.fields.get("placement", ()))


def read_seconds(draft: Draft, field: str, origin: FieldPath, seconds: int | None) -> None:
    """Set a duration in the draft's run policy from a number of seconds."""
    least = 1 if field == "running_timeout" else 0
    if seconds is not None and seconds < least:
        raise InvalidJobError(origin, f"{seconds} is too few. Use {least} or more, or leave it out.")
    if seconds == 0 and field == "ttl_after_finished":  # In a job file, 0 means never.
        draft.add_notice(origin, "0 becomes 1, the least that a job can be kept for.")
        seconds = 1
    draft.set(("run", field), origin, f"{seconds}s" if seconds else None)


def job_metadata(plan: Plan) -> JsonObject:
    job = plan.job
    labels = {**job.labels, QUEUE_LABEL: job.placement.queue_name}
    annotations = job.annotations | (KUBE_QUEUE if job.placement.kube_queue else {})
    return merge_into({"name": plan.name}, {"labels": labels, "annotations": annotations})
