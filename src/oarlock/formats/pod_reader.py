"""Take out of pod templates what a job has fields for. The rest stays, as the roles' `template`."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.values import VARIABLE_NAME
from oarlock.formats.draft import Draft
from oarlock.formats.metadata import read_queue
from oarlock.frameworks.base import Framework
from oarlock.job.schema import JsonObject
from oarlock.job.template import containers, variable_names

_SHARED_POD_FIELDS: dict[str, FieldPath] = {
    "priorityClassName": ("placement", "priority"),
    "runtimeClassName": ("pod", "runtime_class"),
    "schedulerName": ("placement", "scheduler"),
    "serviceAccountName": ("pod", "service_account"),
}
_SHARED_CONTAINER_FIELDS: dict[str, FieldPath] = {
    "imagePullPolicy": ("pod", "image_pull_policy"),
    "workingDir": ("working_dir",),
}


class _Located(NamedTuple):
    data: JsonObject
    path: FieldPath


def lead_container(template: JsonObject, name: str) -> JsonObject | None:
    """Find the training container as the operator does: by its name, else as the first."""
    listed = containers(template)
    return next((each for each in listed if each.get("name") == name), listed[0] if listed else None)


def read_pods(draft: Draft, templates: Mapping[str, tuple[JsonObject, FieldPath]], framework: Framework) -> None:
    """Move fields from the roles' templates into the draft. `templates` maps a role to its template and its path."""
    resource, commanded = framework.resource, framework.command_roles
    specs, mains, container = {}, {}, resource.container
    for role, (template, path) in templates.items():
        main = lead_container(template, container)
        if main is None:
            raise InvalidJobError((*path, "spec", "containers"), f"is missing. Add a container named {container}.")
        at = next(at for at, each in enumerate(containers(template)) if each is main)
        if main.get("name") != container and len(containers(template)) > 1:
            notice = (
                f"has none named {container}, so the first, {main.get('name')}, is the one that trains and decides."
            )
            draft.add_notice((*path, "spec", "containers"), notice)
        specs[role] = _Located(template["spec"], (*path, "spec"))
        mains[role] = _Located(main, (*path, "spec", "containers", at))

    for key, field in _SHARED_POD_FIELDS.items():
        draft.set(field, *_take_shared(specs, key))
    for key, field in _SHARED_CONTAINER_FIELDS.items():
        draft.set(field, *_take_shared(mains, key))
    origin, seconds = _take_shared(specs, "terminationGracePeriodSeconds")
    draft.set(("run", "grace_period"), origin, None if seconds is None else f"{seconds}s")

    for role, (template, path) in templates.items():
        _read_container(
            draft, role, mains[role], resource.port_name, runs_command=commanded is None or role in commanded
        )
        spec, where = specs[role]
        draft.set(("roles", role, "selector"), (*where, "nodeSelector"), spec.pop("nodeSelector", None))
        if spec["containers"] == [{"name": container}]:
            del spec["containers"]
        metadata = template.get("metadata", {})
        read_queue(draft, metadata.get("labels", {}), (*path, "metadata", "labels"))
        if metadata.get("labels") == {}:
            del metadata["labels"]
        rest = {key: value for key, value in template.items() if value}
        draft.set(("roles", role, "template"), path, rest or None)
    for keys in (["image"], ["command", "args"] if commanded is None else [], ["env"], ["template"]):
        draft.hoist_shared(*keys)
    if not any("gpus" in role.get("resources", ()) for role in draft.fields["roles"].values()):
        draft.hoist_shared("resources")  # A job's GPUs would not reach its parameter servers.


def _take_shared(locations: Mapping[str, _Located], key: str) -> tuple[FieldPath, object]:
    first, *others = locations.values()
    value = first.data.get(key)
    if value in (None, "") or any(each.data.get(key) != value for each in others):
        return (*first.path, key), None
    for each in locations.values():
        del each.data[key]
    return (*first.path, key), value


def _read_container(draft: Draft, role: str, container: _Located, port: str | None, *, runs_command: bool) -> None:
    main, path = container

    def put(field: FieldPath, origin: FieldPath, value: object) -> None:
        draft.set(("roles", role, *field), (*path, *origin), value)

    command, args = main.pop("command", None) or None, main.pop("args", None) or None
    put(("image",), ("image",), main.pop("image", None))
    put(("command",), ("command",), command)
    put(("args",), ("args",), args or [] if runs_command and not command else args)
    put(("env",), ("env",), _take_variables(main) or None)

    ports = main.get("ports", [])
    for at, each in enumerate(ports):
        if port and each.get("name") == port:
            put(("port",), ("ports", at, "containerPort"), each.get("containerPort"))
    if port and ports and ports[-1].get("name") == port and len(ports[-1]) == 2:
        ports.pop()

    resources = main.get("resources", {})
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    for name in ("cpu", "memory"):
        if name in limits:  # A request alone stays in the template: a job's own is also its limit.
            limit, request = limits.pop(name), requests.pop(name, None)
            put(("resources", name), ("resources", "requests", name), request)
            put(("resources", f"{name}_limit"), ("resources", "limits", name), None if limit == request else limit)
    if (gpus := limits.pop("nvidia.com/gpu", None)) is not None:
        if requests.pop("nvidia.com/gpu", gpus) != gpus:
            problem = f"differs from the limit, {gpus}, which Kubernetes does not allow for GPUs. Remove it."
            raise InvalidJobError((*path, "resources", "requests", "nvidia.com/gpu"), problem)
        put(("resources", "gpus"), ("resources", "limits", "nvidia.com/gpu"), gpus)
    for holder, key in ((resources, "limits"), (resources, "requests"), (main, "resources"), (main, "ports")):
        if not holder.get(key):
            holder.pop(key, None)


def _take_variables(main: JsonObject) -> dict[str, str]:
    """Remove and return the plain variables at the end of `env`. Others stay, as order decides what $(NAME) is."""
    uses, variables, taken = Counter(variable_names(main)), main.pop("env", []), dict[str, str]()
    while variables and "valueFrom" not in variables[-1]:
        name = variables[-1].get("name", "")
        if uses[name] > 1 or not VARIABLE_NAME.fullmatch(name):
            break
        taken[name] = variables.pop().get("value", "")
    if variables:
        main["env"] = variables
    return dict(reversed(taken.items()))
