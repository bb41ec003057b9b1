"""Derive the flags that describe a job from the fields of the model."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from msgspec import inspect

from oarlock.frameworks import FRAMEWORKS
from oarlock.frameworks.base import Framework, KindFlag
from oarlock.job.fields import FieldType, fields
from oarlock.job.model import Role
from oarlock.job.options import Flag
from oarlock.job.reading import job_type

_SECTIONS = {
    "roles": "Replicas",
    "resources": "Resources",
    "code": "Code and data",
    "sync": "Code and data",
    "mounts": "Code and data",
    "requirements": "Code and data",
    "storage": "Code and data",
    **dict.fromkeys(("via", "pod", "placement"), "In a cluster"),
    "tensorboard": "TensorBoard",
    "spark": "Spark",
    "mpi": "MPI",
    "remote_shell": "In a cluster",
    "ray": "Ray",
    "volcano": "Volcano",
    "operator_fields": "In a cluster",
    "run": "Retries and deadlines",
    "schedule": "Schedule",
    "evaluation": "Evaluation",
    "sweep": "Sweep",
}
_FRAMEWORK_OPTIONS = {option for framework in FRAMEWORKS for option in framework.options}


class JobFlag(NamedTuple):
    flag: Flag
    path: tuple[str, ...]
    """This is the field that the flag fills. For a role's flag, the path starts within that role."""
    description: str
    role: str | None = None
    repeats: bool = False
    appends: bool = False
    same: str | None = None
    kind: str | None = None
    """If this is set, only that kind of job has the flag."""

    @property
    def help(self) -> str:
        return f"{self.description} Repeatable." if self.repeats else self.description

    @property
    def name(self) -> str:
        return self.flag.names.split()[0]

    @property
    def key(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")

    @property
    def is_count(self) -> bool:
        return self.path == ("replicas",)

    @property
    def is_switch(self) -> bool:
        return self.flag.metavar is None

    @property
    def is_number(self) -> bool:
        return self.flag.metavar in ("N", "PORT", "UID")

    @property
    def section(self) -> str:
        if self.role or self.path[0] in _FRAMEWORK_OPTIONS - _SECTIONS.keys():
            return "Replicas"
        return _SECTIONS.get(self.path[0], "The job")

    def applies_to(self, framework: Framework) -> bool:
        if self.kind:
            return self.kind == framework.kind
        if any(each.flag.names.split()[0] == self.name for each in framework.flags):
            return False
        if self.role:
            return self.role_in(framework) in (*framework.roles, *([framework.worker_role] * framework.has_free_roles))
        if self.path[0] in _FRAMEWORK_OPTIONS:
            return self.path[0] in framework.options
        return not any(each.name == self.name and each.path[0] in framework.options for each in _framework_flags())

    def role_in(self, framework: Framework) -> str:
        """Return the flag's role in a framework. `--ps` means the parameter servers, whatever it calls them."""
        return {"ps": framework.server_role or "ps", "worker": framework.worker_role}.get(
            str(self.role), str(self.role)
        )


WORKERS = JobFlag(
    Flag("--workers", "N"), ("replicas",), "Workers. For PyTorch and XGBoost, N counts the master.", "worker"
)
_COUNTS = (
    WORKERS,
    JobFlag(Flag("--ps", "N"), ("replicas",), "Parameter servers.", "ps"),
    JobFlag(Flag("--replicas", "N"), ("replicas",), "Executors.", "executor"),
    JobFlag(Flag("--chief"), ("replicas",), "Add a chief.", "chief"),
    JobFlag(Flag("--evaluator"), ("replicas",), "Add an evaluator.", "evaluator"),
)


@cache
def job_flags() -> tuple[JobFlag, ...]:
    flags = list(_COUNTS)
    for path, field_type, default in fields(job_type()):
        flags += flags_of_field(path, field_type, default) if path[0] != "sweep" else ()
    roles = dict.fromkeys(
        role for framework in FRAMEWORKS for role in framework.roles if role not in _no_flags(framework)
    )
    for path, field_type, default in fields(inspect.type_info(Role)):
        for each in flags_of_field(path, field_type, default) if field_type.declared["per_role"] else ():
            flags += [
                each._replace(flag=each.flag._replace(names=f"--{role}-{each.name[2:]}"), role=role) for role in roles
            ]
    return (*flags, *(_kind_flag(each, framework) for framework in FRAMEWORKS for each in framework.flags))


def _no_flags(framework: Framework) -> tuple[str, ...]:
    """Return the roles that get no flags of their own. The flags of `worker` reach a framework's workers."""
    return (*framework.setup_roles, *({framework.worker_role} - {"worker"}))


def _kind_flag(own: KindFlag, framework: Framework) -> JobFlag:
    role, path = (own.path[1], own.path[2:]) if own.path[0] == "roles" else (None, own.path)
    return JobFlag(own.flag, path, own.help, role, repeats=own.flag.metavar == "KEY=VALUE", kind=framework.kind)


@cache
def sweep_flags() -> tuple[JobFlag, ...]:
    """Return the flags that only `oarlock sweep` has."""
    own = (each for each in fields(job_type()) if each[0][0] == "sweep")
    return tuple(flag for each in own for flag in flags_of_field(*each))


@cache
def _framework_flags() -> list[JobFlag]:
    """Return the flags that only some frameworks have. Each replaces a common flag of the same name."""
    return [flag for flag in job_flags() if not flag.role and not flag.kind and flag.path[0] in _FRAMEWORK_OPTIONS]


def flags_of_field(path: tuple[str, ...], field_type: FieldType, default: object) -> Iterator[JobFlag]:
    appends = isinstance(field_type.types[0], inspect.ListType)
    repeats = appends or isinstance(field_type.types[0], inspect.DictType)
    note = f" Default: {default}." if not repeats and type(default) in (str, int) else ""
    for flag in field_type.declared["flags"]:
        help = flag.help or field_type.declared["description"]
        if flag.key:
            yield JobFlag(flag, (*path, flag.key), help)
        else:
            yield JobFlag(flag, path, help + note, None, repeats, appends, field_type.declared["same"])
