"""Derive the flags that describe a service from its fields and a job's, and make a service of their values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect

from oarlock.builders.flags import JobFlag, flags_of_field, job_flags
from oarlock.builders.overrides import Overrides
from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.frameworks.servers import KINDS
from oarlock.frameworks.servers.base import ServerKind
from oarlock.frameworks.servers.planning import JOB_FIELDS, PLACEMENT_FIELDS, RUN_FIELDS
from oarlock.job.fields import fields
from oarlock.job.model import Job
from oarlock.job.options import Flag
from oarlock.job.reading import read_as
from oarlock.job.serving import Service
from oarlock.job.serving_status import GPU_SHARES, NOTEBOOK

_NOT_GIVEN = {"restful_port": "0", "port": "0", "metrics_port": "0", "canary_traffic_percent": "-1"}
"""These are Arena's defaults."""


def gpu_share_flags(prefix: str = "", holder: tuple[str, ...] = ()) -> list[JobFlag]:
    return [
        JobFlag(
            Flag(f"--{prefix}{name}", "N"), (*holder, "resources", "devices", device), f"Short for --device {device}=N."
        )
        for name, device in GPU_SHARES.items()
    ]


@cache
def replica_flags() -> tuple[JobFlag, ...]:
    """Return those of a job's flags that a service has too."""
    paths = {*((field,) for field in JOB_FIELDS), *(("placement", field) for field in PLACEMENT_FIELDS)}
    paths |= {("run", field) for field in RUN_FIELDS}
    shared = (flag for flag in job_flags() if not flag.role and not flag.flag.key)
    return tuple(flag for flag in shared if flag.path[:1] in paths or flag.path[:2] in paths)


@cache
def service_flags(kind: ServerKind | None) -> tuple[JobFlag, ...]:
    """Return the flags of that kind. Without one, return those of all, where the first kind's wins a shared name."""
    if kind is None:
        return tuple(
            {
                flag.key: flag for each in reversed(KINDS) if each.name != NOTEBOOK for flag in service_flags(each)
            }.values()
        )
    flags = gpu_share_flags(holder=("job",))
    for path, field_type, default in fields(inspect.type_info(Service)):
        if path[0] in ("name", "version", *kind.fields) and path[0] not in ("leader", "worker"):
            flags += (
                _for_probe(each) if path[0].endswith("_probe") else each
                for each in flags_of_field(path, field_type, default)
            )
    if kind.takes_command:
        flags.append(JobFlag(Flag("--command", "TEXT"), ("job", "command"), "The same as COMMAND."))
    for role in (role for role in ("leader", "worker") if role in kind.fields):
        flags += _role_flags(role)
    if kind.name == "kserve":
        affinity = (each for each in job_flags() if each.role == "worker" and each.path[0] == "affinity")
        flags += (
            JobFlag(
                Flag(each.name.replace("worker-", ""), each.flag.metavar),
                ("job", "roles", "worker", *each.path),
                each.description,
            )
            for each in affinity
        )
    return tuple(flag for flag in flags if kind.name != NOTEBOOK or flag.path != ("version",))


def _for_probe(flag: JobFlag) -> JobFlag:
    probe = flag.path[0].replace("_", "-")
    return flag._replace(flag=flag.flag._replace(names=f"--{probe}-{flag.name[2:]}"))


def _role_flags(role: str) -> list[JobFlag]:
    own = [
        ("num", "N", ("replicas",), f"How many {role}s each replica has."),
        ("command", "TEXT", ("command",), f"The {role}'s own command."),
        ("cpu", "CPUS", ("resources", "cpu"), f"The {role}'s own CPUs."),
        ("memory", "SIZE", ("resources", "memory"), f"The {role}'s own memory."),
        ("gpus", "N", ("resources", "gpus"), f"The {role}'s own GPUs."),
    ]
    flags = [JobFlag(Flag(f"--{role}-{name}", metavar), (role, *path), help) for name, metavar, path, help in own]
    return [*flags, *gpu_share_flags(f"{role}-", (role,))]


class ServiceOverrides:
    """These are the flags that were given for a service. `values` is keyed by each flag's `key`."""

    def __init__(self, kind: ServerKind | None, values: Mapping[str, Any], command: Sequence[str]) -> None:
        self._kind, self._values = kind, values
        shared = {flag.key: values.get(flag.key) for flag in replica_flags()}
        self._job = Overrides(_with_arenas_secrets(shared), command)

    def service(self) -> Service:
        job = msgspec.to_builtins(self._job.apply(Job(kind="job")))
        data: dict[str, Any] = {"kind": self._kind and self._kind.name, "job": job | {"roles": {}}}
        for flag in service_flags(self._kind):
            value = self._values.get(flag.key)
            is_default = value == _NOT_GIVEN.get(flag.key, "0" if flag.path[-1] in GPU_SHARES.values() else None)
            if value not in (None, (), "") and not is_default:
                _set(data, flag, value)
        if "worker" in data and self._values.get("worker_num") is None:
            data["worker"]["replicas"] = 0  # As in Arena, settings for workers do not by themselves add any.
        return read_as(Service, data)

    @contextmanager
    def attributing_errors(self) -> Iterator[None]:
        """Make an error about a field name its flag. A backend's checks give a job's field without `job` before it."""
        try:
            yield
        except InvalidJobError as error:
            where = error.where or self._flag_for(error.path)
            raise InvalidJobError(error.path, error.problem, where) from None

    def _flag_for(self, path: FieldPath) -> str | None:
        flags = sorted(service_flags(self._kind), key=lambda flag: self._values.get(flag.key) in (None, (), ""))
        for flag in flags:
            is_given = self._values.get(flag.key) not in (None, (), "")
            if (path[: len(flag.path)] == flag.path and (is_given or flag.path[0] != "job")) or (
                is_given and path == flag.path[:1]
            ):
                return flag.name
        within = path[1:] if path[:1] == ("job",) else path
        return self._job.flag_for(within[2:] if within[:1] == ("roles",) else within, only_given=False)


def _with_arenas_secrets(values: dict[str, Any]) -> dict[str, Any]:
    """For a service, Arena's `--env-from-secret NAME=SECRET` reads the key that has the variable's name."""
    given = [text.partition("=") for text in values.get("env_from_secret") or ()]
    keys = (f"{name}={secret}/{name}" for name, equals, secret in given if equals)
    whole = tuple(name for name, equals, _ in given if not equals)
    return values | {"env_from_secret": whole, "secret_env": (*(values.get("secret_env") or ()), *keys)}


def _set(data: dict[str, Any], flag: JobFlag, value: Any) -> None:
    for step in flag.path[:-1]:
        data = data.setdefault(step, {})
    try:
        items: list[Any] = [
            flag.flag.parse(each) if flag.flag.parse else each for each in (value if flag.repeats else [value])
        ]
    except InvalidInputError as error:
        raise InvalidJobError(flag.path, str(error), flag.name) from None
    if flag.repeats and not flag.appends:
        data[flag.path[-1]] = {key: each for item in items for key, each in item.items()}
    else:
        data[flag.path[-1]] = items if flag.appends else items[0]
