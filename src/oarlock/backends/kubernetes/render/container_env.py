"""Declare a replica's variables in its pod, where the script that usually sets them cannot.

That is so for a container with no command, which cannot be wrapped, for sidecars, and for a `$(NAME)`, which the
kubelet expands before any script runs. Values that differ between replicas are built from the downward API.
"""

import re

from oarlock.backends.kubernetes.render.context import RenderContext, label_field
from oarlock.backends.kubernetes.render.folders import common_variables, scratch
from oarlock.formats.pod_writer import PodDraft, put_variables
from oarlock.job.plan import Host, IfFirst, Index, Part, Plan, Port, RolePlan, Template, Uid
from oarlock.job.template import containers, escape_references, variable_names
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object


def needs_a_template_per_pod(plan: Plan) -> bool:
    """Return whether a variable that must be declared differs between pods in a way that one template cannot say."""
    for role in plan.roles:
        if len(plan.roles) > 1 and "training.kubeflow.org/replica-" in plan.text_of(role):
            return True
        if not all(follows_completion_index(plan, name) for name in _names_to_declare(plan, role)):
            return True
    return False


def identity(context: RenderContext) -> list[Object]:
    """Return the variables that tell a pod which replica it is. All others are worked out from these."""
    fields = {
        "OARLOCK_ATTEMPT": label_field(keys.ATTEMPT),
        **context.mode.identity_fields,
        "OARLOCK_POD_IP": "status.podIP",
    }
    return [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()]


def declare_variables(pod: PodDraft, context: RenderContext, role: RolePlan) -> None:
    plan, own = context.plan, common_variables(context.plan, role)
    templates = _templates(plan, role) | own
    for container in (*containers(pod.template, "initContainers"), *containers(pod.template)):
        if container is pod.main:
            names = [
                *_names_to_declare(plan, role),
                *(own if not role.has_command else own.keys() & plan.referenced(role)),
            ]
        elif container.get("name") in (each["name"] for each in role.sidecars):
            wanted = (name for name in templates if name in role.operator_env or name not in variable_names(container))
            names = [name for name in wanted if not (role.scripts and name in role.operator_env)]
        else:
            continue
        values = {
            name: context.mode.declared_value(context, role, name, templates[name])
            for name in templates
            if name in names and name not in context.mode.identity_fields
        }
        declared = [{"name": name, "value": value} for name, value in values.items() if value is not None]
        put_variables(container, first=[*identity(context), *declared])


def _templates(plan: Plan, role: RolePlan) -> dict[str, Template]:
    own = plan.own_env(role)
    wiring = {name: each for name, each in role.env.items() if name not in own and name not in plan.job.secret_env}
    return wiring | {"OARLOCK_REPLICA": (f"{role.name}-", Index())}


def _names_to_declare(plan: Plan, role: RolePlan) -> list[str]:
    named = plan.referenced(role)
    every = not role.has_command
    return [name for name in _templates(plan, role) if name in named or (every and _is_worth_a_driver(plan, name))]


def _is_worth_a_driver(plan: Plan, name: str) -> bool:
    return name != "OARLOCK_REPLICA" or len(plan.roles) == 1


def follows_completion_index(plan: Plan, name: str) -> bool:
    """Return whether the variable differs between pods by nothing but an Indexed Job's completion index."""
    forms = set()
    for role in plan.roles:
        template = _templates(plan, role).get(name)
        if template is None or not all(_follows_ordinal(plan, role, part) for part in _parts(template)):
            return False
        forms.add(tuple(Index() if isinstance(part, Index) else part for part in _parts(template)))
    return len(forms) == 1


def _follows_ordinal(plan: Plan, role: RolePlan, part: Part) -> bool:
    if isinstance(part, Index):
        return part.offset == plan.first_ordinal(role.name) and part.width <= 1
    return plan.size == 1 or not _singles_out_a_replica(role, part)


def _singles_out_a_replica(role: RolePlan, part: Part) -> bool:
    return isinstance(part, IfFirst) or (isinstance(part, Host) and part.numeric and part.role == role.name)


def _parts(template: Template) -> tuple[Part, ...]:
    return (template,) if isinstance(template, str) else template


def needs_a_value_per_replica(role: RolePlan, template: Template) -> bool:
    """Return whether the value takes more than the replica's plain index, which is all that the kubelet can put in."""
    parts = _parts(template)
    return any(_singles_out_a_replica(role, part) or (isinstance(part, Index) and part != Index()) for part in parts)


def value_text(context: RenderContext, role: RolePlan, template: Template, index: int | None = None) -> str:
    """Return the value as a pod's spec has it, for the replica with that index or else for any replica."""

    def fill(part: Part) -> str:
        match part:
            case str():
                return escape_references(part)
            case Host(role=None, numeric=True):
                return "$(OARLOCK_POD_IP)"
            case Host() if _singles_out_a_replica(role, part) and part.index == (index or 0):
                return "$(OARLOCK_POD_IP)"
            case Host():
                host = context.host(part.role or role.name, part.index if part.role else None)
                return re.sub(r"\$\{(\w+)\}", r"$(\1)", host)
            case Port():
                return str(context.plan.role(part.role or role.name).port)
            case Index() if index is not None:
                return f"{index + part.offset:0{part.width}}"
            case Index():
                return f"$({context.mode.index_variable})"
            case IfFirst():
                return escape_references(part.otherwise if index else part.then)
            case _:
                return context.id if isinstance(part, Uid) else scratch(role)

    return "".join(map(fill, _parts(template)))
