"""The root of a job that an operator runs."""

from collections.abc import Iterator

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.formats.kubeflow.resources import RESOURCES
from oarlock.formats.manifests import operator_notices, write_resource
from oarlock.formats.pod_writer import PodDraft
from oarlock.runtime.kubernetes.objects import Object


def root(context: RenderContext, pods: dict[str, PodDraft]) -> Object:
    for pod in pods.values():
        del pod.spec["restartPolicy"]  # The role's restart policy takes its place.
    return write_resource(context.plan, pods, context.served_version)


def notices(context: RenderContext) -> Iterator[str]:
    yield from operator_notices(context.plan, context.served_version)


def has_fixed_container_name(context: RenderContext) -> bool:
    """Return whether the operator refuses a training container that is not named as it expects."""
    return bool(RESOURCES[context.job.kind].port_name)
