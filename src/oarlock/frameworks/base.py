"""Define what a framework tells the planner."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.policy import Quorum, Scaling, Success
from oarlock.core.text import field_name
from oarlock.core.values import parse_quantity
from oarlock.job.model import Job, Role
from oarlock.job.options import Flag
from oarlock.job.plan import Host, Need, Part, Port, RolePlan, Template
from oarlock.job.schema import JsonObject, Schema
from oarlock.job.template import containers
from oarlock.job.types import RestartPolicy

LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"


class Wiring(NamedTuple):
    """These are the environment variables that a framework gives one role's replicas."""

    operator: Mapping[str, Template]
    """Kubeflow's operator sets these too. As under the operator, they override the user's."""
    defaults: Mapping[str, Template] = {}
    """These avoid the framework's known pitfalls. The user's variables override them."""
    one_host: Mapping[str, Template] = {}
    """These further defaults apply when all replicas share one machine."""


class Resource(NamedTuple):
    """This holds the names and defaults in Kubeflow's custom resource for a framework."""

    kind: str
    """The kind is empty if the framework has no custom resource."""
    replicas_field: str
    container: str
    port_name: str | None
    """This is None if the operator adds no port, and finds the container by its position rather than its name."""
    port: int
    restart_policy: RestartPolicy = "Never"
    """This is the operator's default."""
    has_plain_pods: bool = False
    """Whether the resource is written to need nothing of Oarlock's, even when Oarlock submits it."""


class KindFlag(NamedTuple):
    """This is a flag of one kind of job alone, for a field that has no flag, or that Arena names otherwise there."""

    flag: Flag
    path: tuple[str, ...]
    help: str


class Framework(ABC):
    """A framework defines one kind of job.

    Every method other than `replicas_for_workers` and `normalize` gets a job whose roles all have replicas, stand in
    the order of `roles`, and have inherited the job's command and resources.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]]
    roles: ClassVar[tuple[str, ...]]
    """The roles are listed in the order of rank."""
    has_free_roles: ClassVar[bool] = False
    """Whether a job may also have roles of any other name."""
    worker_role: ClassVar[str] = "worker"
    default_workers: ClassVar[int] = 1
    setup_roles: ClassVar[tuple[str, ...]] = ()
    """These roles prepare for the others. They keep their image, and take neither the job's command nor resources."""
    single_roles: ClassVar[tuple[str, ...]] = ()
    """These roles have at most one replica."""
    operator_checks_roles: ClassVar[bool] = True
    """If this is false, the framework's operator takes roles of any name, and any number of replicas in each."""
    server_role: ClassVar[str | None] = None
    """This is the role of the parameter servers, if the framework has them."""
    command_roles: ClassVar[tuple[str, ...] | None] = None
    """Only these roles run the job's command. None means that all do."""
    gpuless_roles: ClassVar[tuple[str, ...]] = ()
    """These roles, like parameter servers, do not get the job's GPUs."""
    resource: ClassVar[Resource]
    options: ClassVar[tuple[str, ...]] = ()
    """This framework accepts these fields of `Job`, which not every framework does."""
    flags: ClassVar[tuple[KindFlag, ...]] = ()
    resource_schema: ClassVar[dict[str, Schema]] = {}
    """This is the schema of the custom resource's fields for those `options`."""
    has_arena_variables: ClassVar[bool] = True
    """Under Arena's conventions, replicas get `workers` and `gpus` unless this is false."""

    @property
    def plural(self) -> str:
        """Return what messages call jobs of this kind."""
        return f"{self.kind}s"

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        """Return the replicas of each role that `--workers N` asks for."""
        return {self.worker_role: workers}

    def normalize(self, job: Job) -> Job:
        """Move each setting that can be given in several ways to its one field. Doing so again changes nothing."""
        return job

    def workers(self, job: Job) -> int:
        """Return the N of the `--workers N` that would give this job."""
        return replicas(job, self.worker_role)

    def check(self, job: Job) -> Iterable[str]:
        """Raise `InvalidJobError` for a job that cannot work, and yield a notice for one that may not."""
        return ()

    @abstractmethod
    def wire(self, job: Job, role: str) -> Wiring:
        """Return the environment variables by which a role's replicas find each other."""

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        """Return the role's plan with any final changes that the framework needs."""
        return role

    def needs(self, job: Job) -> Iterable[Need]:
        """Yield the programs and files that a machine must have to run the job locally."""
        return ()

    def needs_cluster(self, job: Job) -> tuple[FieldPath, str] | None:
        """Return a field that keeps the job from running on a single machine, and why."""
        return None

    def domain(self, job: Job) -> str | None:
        """Return the domain of the addresses that the job's own text may use for its replicas, if they have such."""
        return None

    def runs_command(self, job: Job, role: str) -> bool:
        """Return whether the role runs the job's command, unless it has its own."""
        return role not in self.setup_roles and (self.command_roles is None or role in self.command_roles)

    def clean_policy(self, job: Job) -> str:
        """Return which pods a cluster removes when the job ends."""
        return job.run.clean_task_policy

    def shares_gpus(self, role: str) -> bool:
        """Return whether the role gets the GPUs that are set for the whole job."""
        return role != self.server_role and role not in self.gpuless_roles

    def success(self, job: Job) -> Success:
        """Return which replicas must succeed for the job to succeed."""
        return Success("master" if "master" in job.roles else "worker")

    def quorum(self, job: Job) -> Quorum | None:
        """Return the role that may lose replicas without failing the job, if there is one."""
        return None

    def scaling(self, job: Job) -> Scaling | None:
        """Return the role that can be scaled. It comes last, and its variables do not depend on its size."""
        return None

    def resource_fields(self, job: Job) -> dict[str, object]:
        """Return the framework's own `options` as fields of its custom resource's spec."""
        return {}

    def take_resource_fields(self, spec: JsonObject) -> Iterable[tuple[FieldPath, FieldPath, object]]:
        """Remove the framework's own `options` from a spec. Yield each one's path in the job, path in the spec, and
        value.
        """
        return ()

    def serves(self, job: Job, role: str) -> bool:
        """Return whether the role's replicas run until they are stopped."""
        return role == self.server_role

    def processes(self, job: Job, role: str) -> int:
        """Return how many training processes run in each replica."""
        return 1


def refuse_unless_operator(job: Job, path: FieldPath, problem: str) -> str:
    """Refuse a setting that Oarlock cannot run but that the operator takes. Under the operator, return a notice."""
    if job.via != "operator":
        raise InvalidJobError(path, problem)
    return f"The operator gets a setting that Oarlock itself would refuse: {field_name(path)}: {problem}"


def replicas(job: Job, role: str | None = None) -> int:
    """Count the replicas of a role, or of the whole job."""
    return sum(each.replicas for name, each in job.roles.items() if role in (None, name))


def requested(role: Role, resource: str) -> float | None:
    """Return the CPUs or the bytes of memory that a role is limited to, or else that its pod template requests."""
    if limit := role.resources.max_cpus if resource == "cpu" else role.resources.max_memory:
        return limit
    main = next((each for each in containers(role.template or {}) if "image" not in each), {})
    request = main.get("resources", {}).get("requests", {}).get(resource)
    return None if request is None else parse_quantity(str(request))


def first_rank(job: Job, role: str) -> int:
    """Return the rank of the role's replica 0, counting through the roles in order."""
    names = list(job.roles)
    return sum(replicas(job, name) for name in names[: names.index(role)])


def with_master(workers: int) -> dict[str, int]:
    """Split `--workers N` into one master and the other workers, as Arena does."""
    if workers < 1:
        raise InvalidJobError(("roles", "worker", "replicas"), "0 leaves no master. Use 1 or more.")
    return {"master": 1, "worker": workers - 1}


def address(role: str | None = None, index: int = 0) -> tuple[Part, ...]:
    """Return the template for a replica's host:port. Without a role, it is the replica's own."""
    return Host(role, index), ":", Port(role, index)


def joined(items: Iterable[Iterable[Part]], separator: str = ",") -> tuple[Part, ...]:
    """Join templates into one, with the separator between them."""
    return tuple(part for item in items for part in (separator, *item))[1:]
