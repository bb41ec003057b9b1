"""Where a role exists only to put processes on other machines, have the role that starts them run them itself."""

from msgspec.structs import replace

from oarlock.job.model import Resources
from oarlock.job.plan import Plan, RolePlan


def folded(plan: Plan) -> Plan:
    roles = {role.name: role for role in plan.roles}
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
    """A limit holds only where the processes that do the work have one."""
    own, each, count = host.resources, role.resources, role.replicas
    return Resources(
        cpu=each.most_cpus and each.most_cpus * count,
        memory=each.most_memory and each.most_memory * count + (own.most_memory or each.most_memory),
        gpus=(own.gpus or 0) + (each.gpus or 0) * count,
        devices=own.devices | each.devices,
    )
