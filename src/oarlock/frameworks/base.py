"""What a framework tells the planner."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.job.model import Job
from oarlock.job.plan import Host, Need, Part, Port, Quorum, RolePlan, Success, Template
from oarlock.job.schema import Data, Form
from oarlock.job.types import RestartPolicy

LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"


class Wiring(NamedTuple):
    """The variables of one role's replicas."""

    operator: Mapping[str, Template]
    """Those that Kubeflow's operator sets. As there, they win over the user's."""
    helpful: Mapping[str, Template] = {}
    """Those that remove the framework's traps. The user's win over them."""
    one_host: Mapping[str, Template] = {}
    """More of those, for replicas that share a machine."""


class Resource(NamedTuple):
    """How Kubeflow's custom resource for a framework names things."""

    kind: str
    """Empty where it has none."""
    replicas_field: str
    container: str
    port_name: str | None
    """None where the operator adds no port, and goes by a container's place rather than its name."""
    port: int
    restart_policy: RestartPolicy = "Never"
    """The operator's default."""


class Framework(ABC):
    """A kind of job.

    The methods other than `spread` and `complete` get a job whose roles all have replicas, stand in the order of
    `roles`, and have inherited the job's command and resources.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]]
    roles: ClassVar[tuple[str, ...]]
    """In the order of rank."""
    single_roles: ClassVar[tuple[str, ...]] = ()
    """Roles that have one replica at most."""
    server_role: ClassVar[str | None] = None
    """The role of parameter servers."""
    commanded_roles: ClassVar[tuple[str, ...] | None] = None
    """Those that run the job's command, if not all do."""
    gpuless_roles: ClassVar[tuple[str, ...]] = ()
    """Those, besides parameter servers, that do not get the job's GPUs."""
    resource: ClassVar[Resource]
    options: ClassVar[tuple[str, ...]] = ()
    """The fields of `Job` that only some frameworks have, this one among them."""
    resource_form: ClassVar[dict[str, Form]] = {}
    """The fields that its custom resource has for those."""

    def spread(self, job: Job, workers: int) -> dict[str, int]:
        """Replicas by role for `--workers N`."""
        return {"worker": workers}

    def complete(self, job: Job) -> Job:
        """Put settings that can be given in several ways in their one place. Doing it again changes nothing."""
        return job

    def workers(self, job: Job) -> int:
        """The N of `--workers N`."""
        return replicas(job, "worker")

    def check(self, job: Job) -> Iterable[str]:
        """Raise for a job that cannot work, and give a notice for one that may not."""
        return ()

    @abstractmethod
    def wire(self, job: Job, role: str) -> Wiring: ...

    def shape(self, job: Job, role: RolePlan) -> RolePlan:
        """A last word on a role's plan."""
        return role

    def needs(self, job: Job) -> Iterable[Need]:
        return ()

    def clean_policy(self, job: Job) -> str:
        return job.run.clean_task_policy

    def shares_gpus(self, role: str) -> bool:
        return role != self.server_role and role not in self.gpuless_roles

    def success(self, job: Job) -> Success:
        return Success("master" if "master" in job.roles else "worker")

    def quorum(self, job: Job) -> Quorum | None:
        return None

    def resource_fields(self, job: Job) -> dict[str, object]:
        """The framework's own `options`, as fields of its custom resource's spec."""
        return {}

    def take_resource_fields(self, spec: Data) -> Iterable[tuple[FieldPath, FieldPath, object]]:
        """The reverse: take them out of a spec, and give for each the job's field, the spec's, and the value."""
        return ()

    def serves(self, job: Job, role: str) -> bool:
        """Whether the role's replicas run until they are stopped."""
        return role == self.server_role

    def processes(self, job: Job, role: str) -> int:
        """How many training processes run in each replica."""
        return 1


def replicas(job: Job, role: str | None = None) -> int:
    """How many replicas a role has, or the whole job."""
    return sum(each.replicas for name, each in job.roles.items() if role in (None, name))


def first_rank(job: Job, role: str) -> int:
    """The rank of the role's replica 0, counting through the roles in order."""
    names = list(job.roles)
    return sum(replicas(job, name) for name in names[: names.index(role)])


def with_master(workers: int) -> dict[str, int]:
    """`--workers N` where, as in Arena, N counts the master."""
    if workers < 1:
        raise InvalidJobError(("roles", "worker", "replicas"), "0 leaves no master. Use 1 or more.")
    return {"master": 1, "worker": workers - 1}


def address(role: str | None = None, index: int = 0) -> tuple[Part, ...]:
    return Host(role, index), ":", Port(role, index)


def joined(items: Iterable[Iterable[Part]], separator: str = ",") -> tuple[Part, ...]:
    return tuple(part for item in items for part in (separator, *item))[1:]
