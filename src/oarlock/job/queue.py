"""A job may name its Kueue queue by a label, as a manifest does. This gives the queue its one place in the job."""

import copy

from msgspec.structs import replace

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.core.text import quote
from oarlock.core.values import parse_object_name
from oarlock.job.model import Job
from oarlock.job.schema import JsonObject


def with_queue_from_labels(job: Job) -> Job:
    """Move the queue's label from the job and its pod templates to `placement.queue_name`.

    On a pod, the label would have Kueue admit that pod by itself, apart from its job.
    """
    templates: dict[FieldPath, JsonObject | None] = {("template",): job.template}
    templates |= {("roles", name, "template"): role.template for name, role in job.roles.items()}
    named: dict[FieldPath, str | None] = {("labels",): job.labels.get(QUEUE_LABEL)}
    named |= {(*path, "metadata", "labels"): _queue_of(template) for path, template in templates.items()}
    if not (given := {path: name for path, name in named.items() if name is not None}):
        return job
    queue = job.placement.queue_name
    for path, name in given.items():
        queue = one_queue(queue, name, (*path, QUEUE_LABEL))
    return replace(
        job,
        placement=replace(job.placement, queue_name=queue),
        labels={key: value for key, value in job.labels.items() if key != QUEUE_LABEL},
        template=_without_label(job.template) or None,
        roles={name: replace(role, template=_without_label(role.template)) for name, role in job.roles.items()},
    )


def _queue_of(template: JsonObject | None) -> str | None:
    """Return the queue that a pod template's labels name."""
    name: str | None = (template or {}).get("metadata", {}).get("labels", {}).get(QUEUE_LABEL)
    return name


def one_queue(earlier: str | None, name: str, path: FieldPath) -> str:
    """Return the queue that the label at `path` names. Refuse it if the job has named another."""
    try:
        parse_object_name(name)
    except InvalidInputError as error:
        raise InvalidJobError(path, str(error)) from None
    if earlier not in (None, name):
        problem = f"{quote(name)} is a second queue: the job is in {quote(earlier)} already. Keep one of the two."
        raise InvalidJobError(path, problem)
    return name


def _without_label(template: JsonObject | None) -> JsonObject | None:
    if template is None or _queue_of(template) is None:
        return template
    template = copy.deepcopy(template)
    metadata = template["metadata"]
    del metadata["labels"][QUEUE_LABEL]
    for holder, key in ((metadata, "labels"), (template, "metadata")):
        if not holder[key]:
            del holder[key]
    return template
