"""Write `variables.sh`, in which each replica works out its own variables from its index.

So all replicas can share a pod template, and nothing sent to the cluster grows with their number, unless the
framework itself wants a list of hosts.
"""

import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.backends.kubernetes.render.folders import STORAGE, common_variables, scratch, shared_path
from oarlock.core.errors import InvalidJobError
from oarlock.core.stack_groups import OFF
from oarlock.core.values import whole_seconds
from oarlock.formats.pod_writer import WORK, spare_folder, working_folder
from oarlock.job.plan import SET_BY_BACKENDS, Host, IfFirst, Index, Part, Plan, Port, RolePlan, Template, Uid

_MAX_COUNTED = 20  # More addresses than this may not fit a DNS answer.
_MAX_VARIABLE_LENGTH = 120 * 1024


def variables_script(context: RenderContext) -> str:
    plan = context.plan
    lines = list(context.mode.script_identity(context))
    lines += [
        "export OARLOCK_REPLICA=$ok_role-$ok_index",
        *(f"ok_{name}={value}" for name, value in _settings(context).items()),
        "case $ok_role in",
    ]
    for role in plan.roles:
        lines += [f"{role.name})", *(f"  {line}" for line in _role_lines(context, role)), "  ;;"]
    lines.append("esac")
    if context.job.requirements:
        python = "/oarlock/run/python"
        lines.append(f'export PATH="{python}/bin:$PATH" PYTHONPATH="{python}/packages${{PYTHONPATH:+:$PYTHONPATH}}"')
    hook = 'OARLOCK_STACKS_DIR=/oarlock/run/stacks PYTHONPATH="/oarlock/job/hook${PYTHONPATH:+:$PYTHONPATH}"'
    off = "|".join("".join(f"[{letter}{letter.upper()}]" for letter in word) for word in OFF)
    return "\n".join([*lines, f"case $OARLOCK_STACKS in {off}) ;; *) export {hook} ;; esac", ""])


def _settings(context: RenderContext) -> dict[str, object]:
    job, plan = context.job, context.plan
    restartable = any(role.restart_policy != "Never" for role in plan.roles)
    requirements = ""
    if job.requirements:  # In the code, it may refer to the files beside it.
        inside = job.code and Path(job.requirements).is_relative_to(job.code)
        requirements = f"{WORK}/{Path(job.requirements).relative_to(str(job.code))}" if inside else "/none"
    return {
        "service": context.id,
        "lead": "" if _starts_in_turn(plan) else context.host(plan.roles[0].name, 0),
        "hosts": f'"{" ".join(_named_peers(context))}"',
        "peers_patience": 30 if restartable else 600,  # The peers of a replica that is restarted may have finished.
        "finish_timeout": whole_seconds(job.run.finish_timeout),
        "stall_timeout": whole_seconds(job.run.stall_timeout) or "",
        "not_awaited": "",
        "lead_start": 0,
        "lost": "",
        "grace": context.layout.grace,
        "is_lead": "",
        "tells_of_output": "" if job.evaluation else "yes",  # An evaluation's results are saved without a claim.
        "has_code": "yes" if job.code else "",
        "requirements": shlex.quote(requirements),
        "log": f"{STORAGE}/logs/attempt-$OARLOCK_ATTEMPT/$OARLOCK_REPLICA.log" if job.storage else "/dev/null",
    }


def _role_lines(context: RenderContext, role: RolePlan) -> Iterator[str]:
    plan, own = context.plan, context.plan.own_env(role)
    yield from (f"export {name}={shlex.quote(value)}" for name, value in common_variables(plan, role).items())
    yield from _folder_lines(context, role)
    if role is plan.roles[0]:
        yield '[ "$ok_index" != 0 ] || ok_is_lead=yes'
    yield f"ok_peers={_peers(context, role)}"
    yield from context.mode.script_settings(context, role)
    for name, template in role.env.items():
        is_wiring = name in role.operator_env
        if name in own or name in SET_BY_BACKENDS or (name in context.job.secret_env and not is_wiring):
            continue
        if not context.mode.connects_replicas and is_wiring and not isinstance(template, str):
            continue  # The operator knows the addresses best. Text is set again, since it would pass `auto` on.
        if len(value := _value(context, role, template)) > _MAX_VARIABLE_LENGTH:
            largest = max(plan.roles, key=lambda each: each.replicas).name
            raise InvalidJobError(
                ("roles", largest, "replicas"), f"makes {name} too long to pass to a program. Use fewer."
            )
        yield f"export {name}={value}"


def _folder_lines(context: RenderContext, role: RolePlan) -> Iterator[str]:
    """Yield the lines that choose the working folder. Only the container knows which user its image runs as."""
    job, home = context.job, role.home
    yield f"ok_folder={shlex.quote(working_folder(job, role) or '.')}"
    if not (spare := spare_folder(job, role)):
        return
    otherwise = f"ok_folder={shlex.quote(spare)}"
    if any(shared_path(each.reads, context.plan, role).startswith(f"{home}/") for each in context.plan.services):
        problem = f"oarlock: the image's user cannot reach the logdir in {home}. Give --logdir a path outside it."
        otherwise = f"{{ echo {shlex.quote(problem)}; exit 1; }}"
    yield f'[ -O {home} ] || [ -w {home} ] || [ -n "$(ls {home} 2>/dev/null)" ] || {otherwise}'


def _named_peers(context: RenderContext) -> Iterator[str]:
    """Yield the hosts to wait for by name, if pods use their nodes' networks and so cannot be counted by address."""
    plan = context.plan
    if plan.job.pod.host_network or any(role.template.get("spec", {}).get("hostNetwork") for role in plan.roles):
        replicas = islice(plan.replicas(), min(plan.least, _MAX_COUNTED))
        hosts = (context.host(role.name, index) for role, index in replicas)
        yield from ["localhost"] if _starts_in_turn(plan) else hosts


def _peers(context: RenderContext, role: RolePlan) -> int:
    """Return how many running pods a replica waits to see, counting its own."""
    if not context.mode.connects_replicas:
        return 0
    plan, sequence = context.plan, context.job.placement.role_sequence
    if sequence:  # Earlier roles may have finished, and later ones wait for this one.
        together = [role] if role.name in sequence else [each for each in plan.roles if each.name not in sequence]
        return min(sum(each.replicas for each in together), _MAX_COUNTED)
    if _starts_in_turn(plan):  # It sees the roles that start with it, and the servers that started before it.
        own = plan.job.roles[role.name].after
        earlier = [each for each in plan.roles if each.serves and own.get(each.name) == "Ready"]
        together = [each for each in plan.roles if plan.job.roles[each.name].after == own]
        is_awaited = any(role.name in plan.waits_of(each.name, "Complete") for each in plan.roles)
        return min(sum(each.replicas for each in ([role] if is_awaited else [*earlier, *together])), _MAX_COUNTED)
    return min(plan.least, _MAX_COUNTED)


def _starts_in_turn(plan: Plan) -> bool:
    return bool(plan.job.placement.role_sequence) or any(role.after for role in plan.job.roles.values())


def _value(context: RenderContext, role: RolePlan, template: Template) -> str:
    parts = [template] if isinstance(template, str) else template
    return "".join(_part(context, role, part) for part in parts)


def _part(context: RenderContext, role: RolePlan, part: Part) -> str:
    match part:
        case str():
            return shlex.quote(part)
        case Host(role=None, numeric=True):
            return '"$OARLOCK_POD_IP"'
        case Host(role=None):
            return context.host(role.name, None)
        case Host(role=str(other)) if part.numeric and other == role.name:
            name = context.host(other, part.index)
            return f'$([ "$ok_index" = {part.index} ] && echo "$OARLOCK_POD_IP" || echo {name})'
        case Host():
            return context.host(str(part.role), part.index)
        case Port():
            return str(context.plan.role(part.role or role.name).port)
        case Index():
            number = f"$((ok_index + {part.offset}))"
            return f"$(printf %0{part.width}d {number})" if part.width else number
        case IfFirst():
            return f'$([ "$ok_index" = 0 ] && echo {shlex.quote(part.then)} || echo {shlex.quote(part.otherwise)})'
        case Uid():
            return context.id
        case _:
            return scratch(role)
