"""Declare a replica's variables in its pod, where the script that usually sets them cannot.

That is so for a container with no command, which cannot be wrapped, for sidecars, and for a `$(NAME)`, which the
kubelet expands before any script runs. Values that differ between replicas are built from the downward API.
"""

import re
from typing import TYPE_CHECKING

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.formats.pod_writer import PodDraft, put_variables
from oarlock.job.plan import Host, IfFirst, Index, Part, Plan, Port, RolePlan, Template, Uid
from oarlock.job.template import containers, literal, variable_names

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.objects.blueprint import Blueprint

_ORDINAL = f"metadata.annotations['{record.ORDINAL}']"


def needs_own_pods(plan: Plan) -> bool:
    """Whether a variable that must be declared is more than one pod template can say."""
    for role in plan.roles:
        if len(plan.roles) > 1 and "training.kubeflow.org/replica-" in plan.text_of(role):
            return True
        if not all(_is_shared(plan, name) for name in _needed(plan, role)):
            return True
    return False


def identity(blueprint: "Blueprint") -> list[Object]:
    """What all other variables are worked out from."""
    labels = {"OARLOCK_ATTEMPT": record.ATTEMPT} | {
        "indexed": {"OARLOCK_ROOT": "batch.kubernetes.io/job-name"},
        "driver": {"OARLOCK_ROLE": record.ROLE, "OARLOCK_INDEX": record.INDEX, "OARLOCK_RESTARTS": record.TRY},
        "operator": {"OARLOCK_ROLE": record.ROLE, "OARLOCK_INDEX": record.OPERATOR_INDEX},
    }[blueprint.via]
    fields = {name: f"metadata.labels['{label}']" for name, label in labels.items()}
    fields |= {"OARLOCK_POD_IP": "status.podIP"}
    if blueprint.via == "indexed":  # Kubernetes would add it too late for others to name it.
        fields["JOB_COMPLETION_INDEX"] = _ORDINAL
    return [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()]


def declare_variables(pod: PodDraft, blueprint: "Blueprint", role: RolePlan) -> None:
    plan, own = blueprint.plan, blueprint.own_variables(role)
    templates = _templates(plan, role) | own
    for container in (*containers(pod.template, "initContainers"), *containers(pod.template)):
        if blueprint.via == "indexed":
            _redirect_index(container)
        if container is pod.main:
            names = [*_needed(plan, role), *(own if not role.has_command else own.keys() & plan.referenced(role))]
        elif container.get("name") in (each["name"] for each in role.sidecars):
            wanted = (name for name in templates if name in role.operator_env or name not in variable_names(container))
            names = [name for name in wanted if not (role.scripts and name in role.operator_env)]
        else:
            continue
        values = {name: _value(blueprint, role, name, templates[name]) for name in templates if name in names}
        declared = [{"name": name, "value": value} for name, value in values.items() if value is not None]
        put_variables(container, first=[*identity(blueprint), *declared])


def _templates(plan: Plan, role: RolePlan) -> dict[str, Template]:
    own = plan.own_env(role)
    wiring = {name: each for name, each in role.env.items() if name not in own and name not in plan.job.secret_env}
    return wiring | {"OARLOCK_REPLICA": (f"{role.name}-", Index())}


def _needed(plan: Plan, role: RolePlan) -> list[str]:
    named = plan.referenced(role)
    every = not role.has_command
    return [name for name in _templates(plan, role) if name in named or (every and _is_worth_a_driver(plan, name))]


def _is_worth_a_driver(plan: Plan, name: str) -> bool:
    return name != "OARLOCK_REPLICA" or len(plan.roles) == 1


def _is_shared(plan: Plan, name: str) -> bool:
    """Whether the completion index is all that it differs by."""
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
    return plan.size == 1 or not _picks_out_one(role, part)


def _picks_out_one(role: RolePlan, part: Part) -> bool:
    return isinstance(part, IfFirst) or (isinstance(part, Host) and part.numeric and part.role == role.name)


def _parts(template: Template) -> tuple[Part, ...]:
    return (template,) if isinstance(template, str) else template


def _value(blueprint: "Blueprint", role: RolePlan, name: str, template: Template) -> str | list[str] | None:
    """A list has a value for each replica, for the driver to pick from. None is for what cannot be declared."""
    parts = _parts(template)
    if blueprint.via == "operator" and name in role.operator_env:
        return None
    if blueprint.via == "indexed":
        is_shared = isinstance(template, str) and name not in role.env
        return _text(blueprint, role, parts, None) if is_shared or _is_shared(blueprint.plan, name) else None
    if not any(_picks_out_one(role, part) or (isinstance(part, Index) and part != Index()) for part in parts):
        return _text(blueprint, role, parts, None)
    if blueprint.via == "operator":
        return None
    return [_text(blueprint, role, parts, index) for index in range(role.replicas)]


def _text(blueprint: "Blueprint", role: RolePlan, parts: tuple[Part, ...], index: int | None) -> str:
    def fill(part: Part) -> str:
        match part:
            case str():
                return literal(part)
            case Host(role=None, numeric=True):
                return "$(OARLOCK_POD_IP)"
            case Host() if _picks_out_one(role, part) and part.index == (index or 0):
                return "$(OARLOCK_POD_IP)"
            case Host():
                host = blueprint.host(part.role or role.name, part.index if part.role else None)
                return re.sub(r"\$\{(\w+)\}", r"$(\1)", host)
            case Port():
                return str(blueprint.plan.role(part.role or role.name).port)
            case Index() if index is not None:
                return f"{index + part.offset:0{part.width}}"
            case Index():
                return "$(JOB_COMPLETION_INDEX)" if blueprint.via == "indexed" else "$(OARLOCK_INDEX)"
            case IfFirst():
                return literal(part.otherwise if index else part.then)
            case _:
                return blueprint.id if isinstance(part, Uid) else blueprint.scratch(role)

    return "".join(map(fill, parts))


def _redirect_index(container: Object) -> None:
    """With one role, the completion index is the operator's replica index."""
    for variable in container.get("env", ()):
        field = variable.get("valueFrom", {}).get("fieldRef", {})
        if record.OPERATOR_INDEX in field.get("fieldPath", ""):
            field["fieldPath"] = _ORDINAL
