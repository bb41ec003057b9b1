"""The parts that the two kinds of root Job share."""

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.formats.metadata import job_metadata
from oarlock.formats.pod_writer import merge_into
from oarlock.runtime.kubernetes.objects import Object


def root(context: RenderContext, spec: Object, template: Object) -> Object:
    job = context.job
    common = {
        "suspend": job.run.suspend or bool(job.placement.queue_name) or None,
        "ttlSecondsAfterFinished": context.layout.ttl,
    }
    spec = merge_into({}, spec | common) | {"template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": job_metadata(context.plan), "spec": spec}


def on_exit_codes(action: str, operator: str, codes: list[int], container: str | None = None) -> Object:
    """Return a rule of a pod failure policy."""
    return {"action": action, "onExitCodes": {"containerName": container, "operator": operator, "values": codes}}


def on_disruption(action: str) -> Object:
    """Return a rule of a pod failure policy."""
    return {"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
