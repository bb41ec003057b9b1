"""Run, as a process, a replica that a pod template describes."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from oarlock.backends.local.machine import LOOPBACK
from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import join_words, quote
from oarlock.core.values import parse_quantity
from oarlock.job.plan import SCRIPTS, Plan, RolePlan
from oarlock.job.schema import JsonObject
from oarlock.job.template import OPERATOR_LABEL, containers, expand
from oarlock.runtime.kubernetes import keys

_IN_A_CLUSTER = "or run the job with --on kubernetes"
_DOWNWARD = ("fieldRef", "resourceFieldRef")
_HONOURED = ("name", "env", "envFrom", "workingDir", "volumeMounts", "containers", "initContainers", "volumes")


def check_template(
    plan: Plan, role: RolePlan, submitter: Mapping[str, str], here: Path, moved: Sequence[str]
) -> Iterator[str]:
    """Refuse what only a cluster can do, and yield the names of the fields that a local run can do without.

    Something stands in for the paths in `moved`.
    """
    job, main = plan.job, role.main
    path = (*job.path_of(role.name, "template"), "spec")
    within = (*path, "containers", next((at for at, each in enumerate(containers(role.template)) if each is main), 0))
    _check_command(plan, role, here, moved)
    for at, step in enumerate(containers(role.template, "initContainers")):
        if "restartPolicy" not in step:
            problem = f"{quote(step.get('name'))} needs its image. Do its work first and remove it, {_IN_A_CLUSTER}."
            raise InvalidJobError((*path, "initContainers", at), problem)
    for at, variable in enumerate(main.get("env", ())):
        _check_variable(plan, role, variable, submitter, (*within, "env", at))
    for at, source in enumerate(main.get("envFrom", ())):
        if not any(isinstance(each, dict) and each.get("optional") for each in source.values()):
            problem = f"needs a cluster. Export its variables and mark it optional: true, {_IN_A_CLUSTER}."
            raise InvalidJobError((*within, "envFrom", at), problem)
    if mounts := list(_check_mounts(role, (*within, "volumeMounts"), moved)):
        yield f"volumes (this machine's own {join_words(mounts)} stand in)"
    yield from (
        f"sidecar {each.get('name')}" for each in (*role.sidecars, *containers(role.template, "initContainers"))
    )
    yield from (key for key in (*role.template.get("spec", ()), *main) if key not in _HONOURED)


def _check_command(plan: Plan, role: RolePlan, here: Path, moved: Sequence[str]) -> None:
    path, image = (
        plan.job.path_of(role.name, "command"),
        f"the image {quote(role.image)}" if role.image else "its image",
    )
    if not role.has_command:
        problem = f"is left to {image}, which a local run does not use. Give it as the COMMAND, {_IN_A_CLUSTER}."
        raise InvalidJobError(
            path if plan.job.roles[role.name].args is None else ("roles", role.name, "command"), problem
        )
    if not plan.expands or not role.image:
        return
    for at, word in enumerate(role.argv[:2]):
        is_program = at == 0 or word.endswith((".py", ".sh"))
        is_relative = "/" not in word if at == 0 else plan.job.sync is not None
        roots = [*moved, *([plan.job.sync.root] if plan.job.sync and plan.job.sync.root else ())]
        is_fetched = word.startswith(tuple(roots))
        if is_program and not is_relative and not is_fetched and "$" not in word and not (here / word).exists():
            fix = f"Give its folder with --code. If it is in {image}, give a COMMAND that is here, {_IN_A_CLUSTER}."
            raise InvalidJobError(path, f"{quote(word)} is not on this machine. {fix}")


def _check_variable(
    plan: Plan, role: RolePlan, variable: JsonObject, submitter: Mapping[str, str], path: FieldPath
) -> None:
    name = variable.get("name", "")
    if not name or "=" in name:
        raise InvalidJobError((*path, "name"), "is not a variable's name. Give it one, with no '='.")
    for source, reference in variable.get("valueFrom", {}).items():
        if source in _DOWNWARD:
            if _downward(plan, role, 0, 1, source, reference) is None:
                raise InvalidJobError(
                    (*path, "valueFrom"), "names nothing that the downward API has. Check its spelling."
                )
        elif name not in submitter and not reference.get("optional"):
            raise InvalidJobError(path, f"comes from a cluster's {source}. Locally, export {name} instead.")


def _check_mounts(role: RolePlan, path: FieldPath, moved: Sequence[str]) -> Iterator[str]:
    for at, mount in enumerate(role.main.get("volumeMounts", ())):
        target = mount.get("mountPath", "")
        if any(Path(each).is_relative_to(target) for each in moved):
            continue
        if not os.path.exists(target) and target != "/dev/shm":  # noqa: PTH110 (never raises)
            problem = f"a local run cannot mount anything at {quote(target)}. Put the data there, {_IN_A_CLUSTER}."
            raise InvalidJobError((*path, at), problem)
        yield target


def expand_like_kubelet(
    plan: Plan,
    role: RolePlan,
    index: int,
    given: Mapping[str, str],
    submitter: Mapping[str, str],
    moved: Mapping[str, str],
) -> tuple[list[str], dict[str, str]]:
    """Return a replica's command and variables as the kubelet would make them. `given` wins over the template."""
    variables, hosts, attempt = dict(given), plan.named_hosts(), int(given["OARLOCK_ATTEMPT"])

    def resolved(text: str, *, expands: bool) -> str:
        """Replace the folders and host names that mean something only in a cluster."""
        for there, here in moved.items():
            text = here.join(re.split(rf"(?<![\w./-]){re.escape(there.rstrip('/'))}(?![\w.-])", text))
        for other, at in hosts:
            text = re.sub(rf"(?<![\w-]){plan.name}-{other}-{at}(\.[\w-]+\.svc[\w.]*)?(?![\w-])", LOOPBACK, text)
        return expand(text, variables) if expands else text

    for variable in role.main.get("env", ()):
        name = variable["name"]
        value: str | None = resolved(variable.get("value", ""), expands=True)
        for source, reference in variable.get("valueFrom", {}).items():
            is_downward = source in _DOWNWARD
            value = _downward(plan, role, index, attempt, source, reference) if is_downward else submitter.get(name)
        if name not in given and value is not None:
            variables[name] = value
    inherited = (*plan.job.secret_env, *getattr(plan.job, "pass_env", ()))  # A plan of release 0.1.0 lacks the field.
    variables |= {name: submitter[name] for name in inherited if name in plan.referenced(role)}
    for name, text in plan.own_env(role).items():
        variables[name] = resolved(text, expands=plan.expands)
    argv = [resolved(word, expands=plan.expands) for word in role.command(str(SCRIPTS))]
    return argv, ({"HOSTNAME": _pod_name(plan, role, index)} if plan.expands else {}) | variables


def _downward(plan: Plan, role: RolePlan, index: int, attempt: int, source: str, reference: JsonObject) -> str | None:
    if source == "resourceFieldRef":
        return _amount(role, reference.get("resource", ""), parse_quantity(str(reference.get("divisor", 1))) or 1)
    job, field, metadata = plan.job, reference.get("fieldPath", ""), role.template.get("metadata", {})
    if entry := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", field):
        its = {"job-name": plan.name, "replica-type": role.name, "replica-index": str(index)}
        held = getattr(job, entry[1]) | metadata.get(entry[1], {}) | {keys.EARLIER_ATTEMPTS: attempt - 1}
        return str((held | {OPERATOR_LABEL + key: value for key, value in its.items()}).get(entry[2], ""))
    return {
        "metadata.name": _pod_name(plan, role, index),
        "metadata.uid": _pod_name(plan, role, index),
        "metadata.namespace": job.namespace or "default",
        "spec.nodeName": os.uname().nodename,
        "spec.serviceAccountName": job.pod.service_account or "default",
        **dict.fromkeys(("status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs"), LOOPBACK),
    }.get(field)


def _amount(role: RolePlan, resource: str, divisor: float) -> str | None:
    """As in a cluster, a missing limit is the machine's size, and a missing request is the limit."""
    bound, _, name = resource.partition(".")
    if bound not in ("limits", "requests") or not name:
        return None
    written, resources = role.main.get("resources", {}), role.resources
    request = {"cpu": resources.cpu, "memory": resources.memory}.get(name)
    limit = {"cpu": resources.cpu_limit, "memory": resources.memory_limit}.get(name) or request
    limit = limit or written.get("limits", {}).get(name)
    if bound == "limits":
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        amount = limit or {"cpu": os.cpu_count(), "memory": memory}.get(name)
    else:
        amount = request or written.get("requests", {}).get(name) or limit
    return str(math.ceil(round(parse_quantity(str(amount or 0)) / divisor, 6)))


def _pod_name(plan: Plan, role: RolePlan, index: int) -> str:
    return f"{plan.name}-{role.name}-{index}"
