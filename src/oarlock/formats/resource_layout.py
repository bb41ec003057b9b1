"""Work out the layout of an operator's custom resource, which another tool may have made or scaled."""

from collections.abc import Sequence

from oarlock.core.kubeflow import SPARK_KIND
from oarlock.formats.kubeflow.resources import RESOURCES, kind_with_plural
from oarlock.frameworks import framework_for
from oarlock.job.model import Job, Role
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Kind, Object, annotations_of, kind_of
from oarlock.runtime.kubernetes.operators import KUBEFLOW_VERSIONS, PLAIN_OPERATORS, operator_of, plain_operator_of
from oarlock.runtime.kubernetes.operators.base import gpus_of
from oarlock.runtime.kubernetes.records import Layout, RoleLayout, layout_of


def job_kind_of(resource: Kind) -> str | None:
    """Return our name for the kind of job that such a resource describes, if Oarlock knows it."""
    if operator := PLAIN_OPERATORS.get(resource):
        return operator.job_kind
    return kind_with_plural(resource.plural) if resource.api_version in KUBEFLOW_VERSIONS else None


def layout_of_resource(root: Object, pods: Sequence[Object]) -> Layout:
    if operator := plain_operator_of(root):
        return operator.layout(root, pods)
    kind = str(job_kind_of(kind_of(root)))
    roles = _spark_roles(root, pods) if root["kind"] == SPARK_KIND else _training_roles(root, kind)
    roles = roles or [RoleLayout("worker", 1, 0, False)]
    if keys.LAYOUT not in annotations_of(root):
        return Layout(
            "", kind, "operator", roles, RESOURCES[kind].container, elastic=operator_of(root).replaces_replicas
        )
    layout = layout_of(root)
    layout.roles = [role._replace(wrapped=layout.is_wrapped(role.name)) for role in roles]
    return layout


def _training_roles(root: Object, kind: str) -> list[RoleLayout]:
    written = (root.get("spec") or {}).get(RESOURCES[kind].replicas_field) or {}
    specs = {name.lower(): spec or {} for name, spec in written.items()}
    framework = framework_for(kind)
    counts = {name: specs[name].get("replicas", 1) for name in sorted(specs, key=[*framework.roles, *specs].index)}
    job = Job(kind=kind, roles={name: Role(replicas=count) for name, count in counts.items() if count})
    return [
        RoleLayout(name, counts[name], gpus_of(specs[name].get("template")), framework.serves(job, name))
        for name in job.roles
    ]


def _spark_roles(root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
    """Executors come and go, so those that have pods count."""
    specs = {role: root["spec"].get(role) or {} for role in ("driver", "executor")}
    made = sum(role == "executor" for role, _ in operator_of(root).replicas(root, pods).values())
    counts = {"driver": 1, "executor": made if pods else specs["executor"].get("instances", 1)}
    gpus = {
        role: (spec.get("gpu") or {}).get("quantity") or gpus_of(spec.get("template")) for role, spec in specs.items()
    }
    return [RoleLayout(role, count, gpus[role], role == "executor") for role, count in counts.items() if count]
