"""The root of a job that an operator runs."""

from collections.abc import Iterator

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.formats.kubeflow.resources import RESOURCES
from oarlock.formats.manifests import operator_notices, write_resource
from oarlock.formats.pod_writer import PodDraft
from oarlock.job.plan import Plan
from oarlock.runtime.kubernetes.objects import Object


def root(context: RenderContext, pods: dict[str, PodDraft]) -> Object:
    for pod in pods.values():
        del pod.spec["restartPolicy"]  # The role's restart policy takes its place.
    return write_resource(context.plan, pods, context.served_version)


def notices(context: RenderContext) -> Iterator[str]:
    yield from operator_notices(context.plan, context.served_version)


def has_plain_pods(plan: Plan) -> bool:
    return RESOURCES[plan.job.kind].has_plain_pods


def check_plain(plan: Plan) -> None:
    """Refuse the settings that take something of Oarlock's in the pods."""
    job = plan.job
    needed: dict[FieldPath, object] = {(field,): getattr(job, field) for field in ("code", "requirements", "storage")}
    needed |= {("mounts", at): mount.file for at, mount in enumerate(job.mounts)}
    needed |= {(service.name, "enabled"): True for service in plan.services}
    for field in (field for field, value in needed.items() if value):
        problem = f"needs Oarlock's own start script, which a {job.kind} under its operator lacks. Drop one of the two."
        raise InvalidJobError(field, problem)


def has_fixed_container_name(context: RenderContext) -> bool:
    """Return whether the operator refuses a training container that is not named as it expects."""
    return bool(RESOURCES[context.job.kind].port_name)
