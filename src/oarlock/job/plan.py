"""What a backend runs: a job with its defaults applied and its framework's knowledge turned into data.

A plan describes roles, not replicas, and holds no address. Variables that differ between replicas or
backends are templates: text mixed with the parts below, which a backend fills in.

A local job stores its plan as JSON. The names of fields, the tags of those parts, and the order of the fields of each
named tuple are therefore part of a stored format.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from oarlock.core.errors import FieldPath
from oarlock.core.policy import Policy, Quorum, RolePolicy, Scaling, Success
from oarlock.core.values import parse_duration, timeout_seconds
from oarlock.job.cluster import Affinity
from oarlock.job.model import Job, Resources
from oarlock.job.schema import JsonObject
from oarlock.job.services import Service, SharedFolder, logdir_of, services_of
from oarlock.job.template import containers, references, training_container
from oarlock.job.types import RestartPolicy

SCRIPTS = Path(__file__).parent.parent / "runtime/scripts"
KEY_VARIABLE = "OARLOCK_JOB_KEY"
SET_BY_BACKENDS = ("OARLOCK_JOB", "OARLOCK_ATTEMPT", "OARLOCK_OUTPUT_DIR", "OARLOCK_LOGDIR", "OARLOCK_REPLICA")
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",  # Not INTEROP: at 1, parameter-server training deadlocks.
)


class Host(msgspec.Struct, frozen=True, tag="Host"):
    """The host name or address of a replica. Without a role, of the replica that gets the variable."""

    role: str | None = None
    index: int = 0
    numeric: bool = False
    """Whether the replica itself needs its own IP address rather than its name."""


class Port(msgspec.Struct, frozen=True, tag="Port"):
    """The port of a replica. Without a role, of the replica that gets the variable."""

    role: str | None = None
    index: int = 0


class Index(msgspec.Struct, frozen=True, tag="Index"):
    """The replica's index in its role, plus `offset`, padded with zeros to `width`."""

    offset: int = 0
    width: int = 0


class IfFirst(msgspec.Struct, frozen=True, tag="IfFirst"):
    """One text for replica 0 of the role, another for the rest."""

    then: str
    otherwise: str


class Scratch(msgspec.Struct, frozen=True, tag="Scratch"):
    """A folder that belongs to the replica alone."""


class Uid(msgspec.Struct, frozen=True, tag="Uid"):
    """The job's uid."""


Part = str | Host | Port | Index | IfFirst | Scratch | Uid
Template = str | tuple[Part, ...]


class RolePlan(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    replicas: int
    argv: list[str]
    arguments: int
    """How many words at the end of `argv` were given as args."""
    env: dict[str, Template]
    one_host_env: dict[str, Template]
    """These replace variables of `env` when all replicas share one machine."""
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
    template: JsonObject
    container: str
    """The framework's name for the training container."""

    # Only some frameworks set the fields below.
    scripts: list[str] = []
    """Files of SCRIPTS that it needs. The first is run with `script_args` and `argv`, and with OARLOCK_JOB_KEY set."""
    script_args: list[str] = []
    scratch: str | None = None
    """Where its `Scratch` is in a cluster, if programs expect it somewhere."""
    scratch_views: dict[str, str] = {}
    """More paths at which programs expect something, each with the subfolder of its `Scratch` that has it."""
    shared_folders: list[str] = []
    """Programs expect these paths to show the same files in every role that lists them."""
    host: str | None = None
    """In a plan that has a domain, this stands in the role's host names in place of its name."""
    one_host_scripts: list[str] = []
    """On a single machine, where no image runs, these stand in for an image's own command."""
    home: str | None = "/root"
    """Its working folder in a cluster, under Arena's conventions. None leaves that to the image."""
    account: str | None = None
    """This replaces the job's service account."""
    share_memory: str | None = None
    """The size of its /dev/shm in a cluster, unless the job gives one."""
    bursts: bool = False
    """Whether its cpu is only a request."""
    joins: str | None = None
    """On a single machine, the one replica of the role named here does this role's work."""

    @property
    def has_command(self) -> bool:
        """Whether the job gives the role a command. If not, the image's own command runs."""
        return bool(self.scripts) or len(self.argv) > self.arguments

    def command(self, scripts: str) -> list[str]:
        """Return the whole command line, given the folder that the scripts are in."""
        return [*(["sh", f"{scripts}/{self.scripts[0]}", *self.script_args] if self.scripts else ()), *self.argv]

    @property
    def main(self) -> JsonObject:
        """What the template says of the training container."""
        return training_container(self.template, self.container) or {}

    @property
    def sidecars(self) -> list[JsonObject]:
        return [each for each in containers(self.template) if each is not self.main]

    def thread_variables(self) -> dict[str, str]:
        """Return the variables that tell libraries the replica's share of the cores, or they would use all."""
        cpus = self.resources.max_cpus
        return dict.fromkeys(_THREAD_VARIABLES, str(max(int(cpus / self.processes), 1))) if cpus else {}


class Need(NamedTuple):
    """A program or a file that one machine must have in order to run the job."""

    field: FieldPath
    title: str
    fix: str
    program: str | None = None
    home: str | None = None
    """A variable that may name the folder whose bin has the program."""
    file: str | None = None


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    job: Job
    roles: list[RolePlan]
    """The roles that have replicas. Replica 0 of the first role is the lead."""
    success: Success
    quorum: Quorum | None
    clean_policy: str
    needs: list[Need]
    notices: list[str]
    cron: str | None = None
    """The name of the cron that started this job, if one did."""
    workflow: str | None = None
    """The same for a sweep or pipeline."""
    service: str | None = None
    """The id of the model server or notebook of which this is a replica, if it is one."""
    runs_own_code: bool = False
    """Whether its command is a program of Oarlock's, which a cluster must then ship."""
    scaling: Scaling | None = None
    domain: str | None = None
    """If this is set, each replica has the address `host_stem`-INDEX.DOMAIN, which the job's own text may write out."""
    needs_cluster: tuple[FieldPath, str] | None = None
    """A field that keeps the job from running on a single machine, and why."""

    def for_operator(self) -> "Plan":
        """Return the plan without our scripts and their variables, since an operator has its own way to start."""
        roles = [
            replace(
                role,
                scripts=[],
                script_args=[],
                scratch=None,
                scratch_views={},
                env={name: value for name, value in role.env.items() if name not in role.operator_env},
                operator_env=[],
            )
            if role.scripts
            else role
            for role in self.roles
        ]
        return replace(self, roles=roles)

    def replicas(self) -> Iterator[tuple[RolePlan, int]]:
        return ((role, index) for role in self.roles for index in range(role.replicas))

    def role(self, name: str) -> RolePlan:
        return next(role for role in self.roles if role.name == name)

    def resized(self, replicas: int) -> "Plan":
        """Return the plan with that many replicas in the role that can be scaled."""
        assert self.scaling
        roles = [replace(role, replicas=replicas) if role.name == self.scaling.role else role for role in self.roles]
        return replace(self, roles=roles)

    def most_replicas(self, role: RolePlan) -> int:
        """Return how many replicas the role can ever have."""
        return max(role.replicas, self.scaling.most if self.scaling and self.scaling.role == role.name else 0)

    def host_stem(self, role: RolePlan) -> str:
        """Return what the role's host names would start with under its operator. An index follows it."""
        return f"{self.name}-{role.host or role.name}"

    def waits_of(self, role: str, until: str) -> tuple[str, ...]:
        """Return the roles that must be Ready, or Complete, before this one starts."""
        counts = self.replica_counts
        return tuple(name for name, state in self.job.roles[role].after.items() if state == until and name in counts)

    def first_ordinal(self, role: str) -> int:
        """Return the position of the role's replica 0 among all replicas."""
        names = [each.name for each in self.roles]
        return sum(each.replicas for each in self.roles[: names.index(role)])

    def own_env(self, role: RolePlan) -> dict[str, str]:
        """Return the job's own variables, without those that the framework's or Oarlock's replace."""
        own = self.job.env | self.job.roles[role.name].env
        return {name: value for name, value in own.items() if role.env[name] == value and name not in SET_BY_BACKENDS}

    def text_of(self, role: RolePlan) -> str:
        """Return all that the job's author wrote for the role's pods, as one text to search for names."""
        return "\n".join(
            [*role.script_args, *role.argv, *self.own_env(role).values(), msgspec.json.encode(role.template).decode()]
        )

    def referenced(self, role: RolePlan) -> list[str]:
        """Return the variables that the role refers to as $(NAME)."""
        return references(self.text_of(role) if self.expands else str(role.template))

    def named_hosts(self) -> list[tuple[str, int]]:
        """Return the replicas that a manifest refers to by the host names which Kubeflow's operator would give them."""
        text = "\n".join(map(self.text_of, self.roles)) if self.expands and not self.domain else ""
        found = re.findall(rf"(?<![\w-]){self.name}-([a-z]+)-([0-9]{{1,4}})(?![\w-])", text)
        counts = self.replica_counts
        return sorted({(role, int(index)) for role, index in found if int(index) < counts.get(role, 0)})

    @property
    def policy(self) -> Policy:
        """The rules that the job's runner applies."""
        run = self.job.run
        return Policy(
            roles=tuple(
                RolePolicy(
                    role.name,
                    role.restart_policy,
                    role.serves,
                    after_start_of=self.waits_of(role.name, "Ready"),
                    after_success_of=self.waits_of(role.name, "Complete"),
                )
                for role in self.roles
            ),
            success=self.success,
            quorum=self.quorum,
            retries=run.retry,
            recoveries=run.recover,
            backoff_limit=run.max_restarts,
            starting_timeout=timeout_seconds(self.starting_timeout),
            running_timeout=timeout_seconds(run.running_timeout),
            stall_timeout=timeout_seconds(run.stall_timeout),
            finish_timeout=parse_duration(run.finish_timeout),
            start_order=tuple(self.job.placement.role_sequence),
        )

    @property
    def services(self) -> list[Service]:
        return services_of(self.job)

    @property
    def logdir(self) -> SharedFolder:
        return logdir_of(self.job)

    @property
    def replica_counts(self) -> dict[str, int]:
        return {role.name: role.replicas for role in self.roles}

    @property
    def scripts(self) -> list[str]:
        return sorted({name for role in self.roles for name in role.scripts})

    @property
    def expands(self) -> bool:
        """Whether $(NAME) in commands and variables is expanded, as Kubernetes does it."""
        return self.job.conventions == "kubernetes"

    @property
    def starting_timeout(self) -> str | None:
        """The starting timeout. A manifest's deadline stands in for one, since it also counts the wait to start."""
        run = self.job.run
        return run.starting_timeout or (run.running_timeout if self.expands else None)

    @property
    def size(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def least(self) -> int:
        """How many replicas the job needs in order to start."""
        quorum = self.quorum
        return sum(quorum.minimum if quorum and role.name == quorum.role else role.replicas for role in self.roles)

    @property
    def gpus(self) -> int:
        return sum(role.replicas * (role.resources.gpus or 0) for role in self.roles)
