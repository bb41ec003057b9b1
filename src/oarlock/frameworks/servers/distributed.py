"""A server whose every replica is a leader and its workers, with the variables that Arena gives them."""

from collections.abc import Iterator

from msgspec.structs import replace

from oarlock.core.errors import InvalidJobError
from oarlock.frameworks.base import joined
from oarlock.frameworks.planning import make_plan
from oarlock.frameworks.servers.custom import Custom
from oarlock.job.model import Job, Role
from oarlock.job.plan import Host, Index, Plan, RolePlan, Scratch, Template
from oarlock.job.serving import Service


class Distributed(Custom):
    name = "distributed"
    summary = "Run a server whose every replica is a leader and its workers."
    fields = (*Custom.fields, "leader", "worker", "init_backend")

    def with_defaults(self, service: Service) -> Service:
        if service.leader and service.leader.replicas != 1:
            problem = f"{service.leader.replicas} is not allowed: a replica has one leader. For more, use --replicas."
            raise InvalidJobError(("leader", "replicas"), problem)
        for name, role in _roles(service).items():
            if role.command is None and service.job.command is None and (name == "leader" or not service.init_backend):
                raise InvalidJobError((name, "command"), f"is missing: the {name} has nothing to run. Give a command.")
        return super().with_defaults(service)

    def notices(self, service: Service) -> Iterator[str]:
        if service.init_backend:
            yield "Ray's ports are open to whatever can reach the replicas, and ask for no token."

    def adjust_replica(self, service: Service, plan: Plan) -> Plan:
        roles = _roles(service)
        hosts = [(Host(name, index),) for name, role in roles.items() for index in range(role.replicas)]
        planned = [_role_plan(service, plan.job, name, role, hosts) for name, role in roles.items()]
        return replace(
            plan, job=replace(plan.job, roles=roles), roles=planned, success=plan.success._replace(role="leader")
        )


def _roles(service: Service) -> dict[str, Role]:
    workers = {"worker": service.worker} if service.worker and service.worker.replicas else {}
    return {"leader": service.leader or Role(), **workers}


def _role_plan(service: Service, job: Job, name: str, role: Role, hosts: list[tuple[Host]]) -> RolePlan:
    """A worker without a command only lends itself to Ray."""
    idles = role.command is None and service.job.command is None
    alone = replace(role, replicas=1, command="exec sleep 2147483647" if idles else role.command)
    try:
        (planned,) = make_plan(replace(job, roles={"worker": alone})).roles
    except InvalidJobError as error:
        raise InvalidJobError(
            (name, *error.path[2:]) if error.path[:1] == ("roles",) else error.path, error.problem
        ) from None
    variables: dict[str, Template] = {
        "MASTER_ADDR": (Host("leader"),),
        "WORLD_SIZE": str(len(hosts)),
        "POD_NAME": (Host(),),
        "POD_INDEX": (Index(offset=int(name == "worker")),),
        "GPU_COUNT": str(planned.resources.gpus or 0),
        "ROLE": name,
        "HOSTFILE": (Scratch(), "/hostfile"),
        "OARLOCK_HOSTS": joined(hosts, " "),
    }
    return replace(
        planned,
        name=name,
        replicas=role.replicas,
        env=planned.env | variables,
        serves=name == "worker",
        scripts=["distributed.sh"],
        script_args=[service.init_backend or "-"],
    )
