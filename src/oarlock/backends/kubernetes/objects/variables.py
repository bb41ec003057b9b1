"""Write `variables.sh`, in which each replica works out its own variables from its index.

So all replicas can share a pod template, and nothing sent to the cluster grows with their number, unless the
framework itself wants a list of hosts.
"""

import shlex
from collections.abc import Iterator
from pathlib import Path

from oarlock.backends.kubernetes.objects.blueprint import STORAGE, Blueprint
from oarlock.core.error_patterns import LOST
from oarlock.core.errors import InvalidJobError
from oarlock.core.values import whole_seconds
from oarlock.formats.pod_writer import WORK, working_folder
from oarlock.job.plan import SET_BY_BACKENDS, Host, IfFirst, Index, Part, Port, RolePlan, Template, Uid

_MOST_COUNTED = 20  # More addresses than this may not fit a DNS answer.
_LONGEST_VARIABLE = 120 * 1024


def variables_script(blueprint: Blueprint) -> str:
    plan = blueprint.plan
    lines = list(_identity(blueprint))
    lines += [
        "export OARLOCK_REPLICA=$ok_role-$ok_index",
        *(f"ok_{name}={value}" for name, value in _settings(blueprint).items()),
        "case $ok_role in",
    ]
    for role in plan.roles:
        lines += [f"{role.name})", *(f"  {line}" for line in _role_lines(blueprint, role)), "  ;;"]
    lines.append("esac")
    if blueprint.job.requirements:
        python = "/oarlock/run/python"
        lines.append(f'export PATH="{python}/bin:$PATH" PYTHONPATH="{python}/packages${{PYTHONPATH:+:$PYTHONPATH}}"')
    return "\n".join([*lines, ""])


def _identity(blueprint: Blueprint) -> Iterator[str]:
    if blueprint.via != "indexed":
        yield "ok_role=$OARLOCK_ROLE ok_index=${OARLOCK_INDEX:-0}"
        return
    for role in blueprint.plan.roles:  # The completion index counts through the roles in order.
        first = blueprint.plan.first_ordinal(role.name)
        itself = f"ok_role={role.name} ok_index=$((JOB_COMPLETION_INDEX - {first}))"
        yield f'[ "$JOB_COMPLETION_INDEX" -lt {first} ] || {itself}'


def _settings(blueprint: Blueprint) -> dict[str, object]:
    job, plan = blueprint.job, blueprint.plan
    alone = blueprint.via == "indexed" and plan.size > 1
    restartable = any(role.restart_policy != "Never" for role in plan.roles)
    requirements = ""
    if job.requirements:  # In the code, it may refer to the files beside it.
        inside = job.code and Path(job.requirements).is_relative_to(job.code)
        requirements = f"{WORK}/{Path(job.requirements).relative_to(str(job.code))}" if inside else "/none"
    return {
        "service": blueprint.id,
        "lead": "" if job.placement.role_sequence else blueprint.host(plan.roles[0].name, 0),
        "peers_patience": 30 if restartable else 600,  # The peers of a replica that is restarted may have finished.
        "finish_timeout": whole_seconds(job.run.finish_timeout),
        "not_awaited": "",
        "lead_start": 2 if alone and blueprint.layout.running_timeout else 0,
        "lost": shlex.quote(LOST) if alone else "",
        "grace": blueprint.layout.grace,
        "has_code": "yes" if job.code else "",
        "requirements": shlex.quote(requirements),
        "log": f"{STORAGE}/logs/attempt-$OARLOCK_ATTEMPT/$OARLOCK_REPLICA.log" if job.storage else "/dev/null",
    }


def _role_lines(blueprint: Blueprint, role: RolePlan) -> Iterator[str]:
    plan, own = blueprint.plan, blueprint.plan.own_env(role)
    yield from (f"export {name}={shlex.quote(value)}" for name, value in blueprint.own_variables(role).items())
    yield f"ok_folder={shlex.quote(working_folder(blueprint.job, role) or '.')}"
    yield f"ok_peers={_peers(blueprint, role)}"
    if blueprint.via == "driver":
        yield '[ "$OARLOCK_RESTARTS" = 0 ] || ok_peers=0'
    if blueprint.via == "indexed" and role is plan.roles[0]:
        not_awaited = 1 + sum(each.replicas for each in plan.roles[1:] if each.serves)
        lead_decides = plan.success.needs == "first" or role.replicas == 1
        waits = f" ok_not_awaited={not_awaited}" if lead_decides and not_awaited < plan.size else ""
        yield f'[ "$ok_index" != 0 ] || ok_lead_start=0{waits}'
    for name, template in role.env.items():
        is_wiring = name in role.operator_env
        if name in own or name in SET_BY_BACKENDS or (name in blueprint.job.secret_env and not is_wiring):
            continue
        if blueprint.via == "operator" and is_wiring and not isinstance(template, str):
            continue  # The operator knows the addresses best. Text is set again, since it would pass `auto` on.
        if len(value := _value(blueprint, role, template)) > _LONGEST_VARIABLE:
            largest = max(plan.roles, key=lambda each: each.replicas).name
            raise InvalidJobError(
                ("roles", largest, "replicas"), f"makes {name} too long to pass to a program. Use fewer."
            )
        yield f"export {name}={value}"


def _peers(blueprint: Blueprint, role: RolePlan) -> int:
    """How many running pods, its own among them, a replica waits to see."""
    if blueprint.via == "operator":
        return 0
    plan, sequence = blueprint.plan, blueprint.job.placement.role_sequence
    if sequence:  # Earlier roles may have finished, and later ones wait for this one.
        together = [role] if role.name in sequence else [each for each in plan.roles if each.name not in sequence]
        return min(sum(each.replicas for each in together), _MOST_COUNTED)
    return min(plan.least, _MOST_COUNTED)


def _value(blueprint: Blueprint, role: RolePlan, template: Template) -> str:
    parts = [template] if isinstance(template, str) else template
    return "".join(_part(blueprint, role, part) for part in parts)


def _part(blueprint: Blueprint, role: RolePlan, part: Part) -> str:
    match part:
        case str():
            return shlex.quote(part)
        case Host(role=None, numeric=True):
            return '"$OARLOCK_POD_IP"'
        case Host(role=None):
            return blueprint.host(role.name, None)
        case Host(role=str(other)) if part.numeric and other == role.name:
            name = blueprint.host(other, part.index)
            return f'$([ "$ok_index" = {part.index} ] && echo "$OARLOCK_POD_IP" || echo {name})'
        case Host():
            return blueprint.host(str(part.role), part.index)
        case Port():
            return str(blueprint.plan.role(part.role or role.name).port)
        case Index():
            number = f"$((ok_index + {part.offset}))"
            return f"$(printf %0{part.width}d {number})" if part.width else number
        case IfFirst():
            return f'$([ "$ok_index" = 0 ] && echo {shlex.quote(part.then)} || echo {shlex.quote(part.otherwise)})'
        case Uid():
            return blueprint.id
        case _:
            return blueprint.scratch(role)
