"""Fit a plan's roles to one machine, where no image runs and no role is needed just to reach another machine."""

from msgspec.structs import replace

from oarlock.job.model import Resources
from oarlock.job.plan import Plan, RolePlan


def for_single_host(plan: Plan) -> Plan:
    roles = {
        role.name: role
        if role.has_command or not role.one_host_scripts
        else replace(role, scripts=role.one_host_scripts)
        for role in plan.roles
    }
    for role in plan.roles:
        if role.joins:
            host = roles[role.joins]
            roles[host.name] = replace(
                host,
                env={**plan.own_env(roles.pop(role.name)), **host.env},
                resources=_together(host, role),
                processes=role.replicas * role.processes,
            )
    return replace(plan, roles=list(roles.values()))


def _together(host: RolePlan, role: RolePlan) -> Resources:
    """Add up their resources. There is a limit only if the processes that do the work have one."""
    own, each, count = host.resources, role.resources, role.replicas
    return Resources(
        cpu=each.max_cpus and each.max_cpus * count,
        memory=each.max_memory and each.max_memory * count + (own.max_memory or each.max_memory),
        gpus=(own.gpus or 0) + (each.gpus or 0) * count,
        devices=own.devices | each.devices,
    )
