"""The parts that the two kinds of root Job share."""

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.formats.metadata import job_metadata
from oarlock.formats.pod_writer import merge_into
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object


def root(context: RenderContext, spec: Object, template: Object, queue: str | None) -> Object:
    """`queue` is the one that the Job itself waits in, as opposed to pods that a driver makes."""
    is_suspended, metadata = context.job.run.suspend, job_metadata(context.plan)
    spec = spec | {"suspend": is_suspended or bool(queue) or None, "ttlSecondsAfterFinished": context.layout.ttl}
    if not queue:
        metadata.get("labels", {}).pop(QUEUE_LABEL, None)
    elif is_suspended:  # Kueue will lift `suspend`, so the Job gets no pods instead.
        spec |= {"parallelism": 0, "activeDeadlineSeconds": None}
        merge_into(metadata, {"annotations": {keys.SUSPENDED: "true"}})
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": merge_into({}, spec) | {"template": template},
    }
