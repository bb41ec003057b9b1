"""What a backend runs: a job with its defaults applied and its framework's knowledge turned into data.

A plan describes roles, not replicas, and holds no address. Variables that differ between replicas or
backends are templates: text mixed with the parts below, which a backend fills in.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from oarlock.job.cluster import Affinity
from oarlock.job.model import Job, Resources
from oarlock.job.types import RestartPolicy

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",  # Not INTEROP: at 1, parameter-server training deadlocks.
)


class Host(msgspec.Struct, frozen=True, tag=True):
    """The host name or address of a replica. Without a role, of the replica that gets the variable."""

    role: str | None = None
    index: int = 0
    numeric: bool = False
    """Whether that replica itself needs its IP address rather than its name."""


class Port(msgspec.Struct, frozen=True, tag=True):
    """The port of a replica. Without a role, of the replica that gets the variable."""

    role: str | None = None
    index: int = 0


class Index(msgspec.Struct, frozen=True, tag=True):
    """The replica's index in its role, plus `offset`, padded with zeros to `width`."""

    offset: int = 0
    width: int = 0


class IfFirst(msgspec.Struct, frozen=True, tag=True):
    """One text for replica 0 of the role, another for the rest."""

    then: str
    otherwise: str


class Scratch(msgspec.Struct, frozen=True, tag=True):
    """A folder that belongs to the replica alone."""


Part = str | Host | Port | Index | IfFirst | Scratch
Template = str | tuple[Part, ...]


class RolePlan(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    replicas: int
    argv: list[str]
    env: dict[str, Template]
    one_host_env: dict[str, Template]
    """Laid over `env` where all replicas share one machine."""
    operator_env: list[str]
    """The names in `env` that Kubeflow's operator sets too."""
    image: str | None
    affinity: Affinity
    resources: Resources
    selector: dict[str, str]
    port: int
    processes: int
    """How many training processes share each replica's CPUs."""
    restart_policy: RestartPolicy
    serves: bool

    def thread_variables(self) -> dict[str, str]:
        """Libraries count the machine's cores unless they are told the replica's share."""
        cpus = self.resources.most_cpus
        return dict.fromkeys(_THREAD_VARIABLES, str(max(int(cpus / self.processes), 1))) if cpus else {}


class Success(NamedTuple):
    """Which replicas of which role must succeed for the job to succeed."""

    role: str
    needs: Literal["all", "any", "first"] = "all"


class Quorum(NamedTuple):
    """A role that may lose replicas, as long as `minimum` of them are left."""

    role: str
    minimum: int


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    job: Job
    roles: list[RolePlan]
    """Roles that have replicas. The lead replica is the first of the first."""
    success: Success
    quorum: Quorum | None
    notices: list[str]

    def replicas(self) -> Iterator[tuple[RolePlan, int]]:
        return ((role, index) for role in self.roles for index in range(role.replicas))

    def first_ordinal(self, role: str) -> int:
        """Where the role's replica 0 stands among all replicas."""
        names = [each.name for each in self.roles]
        return sum(each.replicas for each in self.roles[: names.index(role)])

    @property
    def size(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def gpus(self) -> int:
        return sum(role.replicas * (role.resources.gpus or 0) for role in self.roles)


def replica_name(role: str, index: int) -> str:
    return f"{role}-{index}"
