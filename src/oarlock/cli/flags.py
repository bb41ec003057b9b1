"""The flags that describe a job. They are derived from the model, and laid over the job file if there is one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import click
import msgspec
from msgspec import inspect

from oarlock.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.frameworks import FRAMEWORKS, framework_for
from oarlock.frameworks.base import Framework
from oarlock.frameworks.planning import with_defaults
from oarlock.job.model import Job, Role
from oarlock.job.options import Flag, Shape, fields
from oarlock.job.reading import job_type, read_job

_SECTIONS = {
    "roles": "Replicas",
    "resources": "Resources",
    "code": "Code and data",
    "sync": "Code and data",
    "mounts": "Code and data",
    "requirements": "Code and data",
    "storage": "Code and data",
    **dict.fromkeys(("via", "pod", "placement"), "In a cluster"),
    "run": "Retries and deadlines",
}
_FRAMEWORK_OPTIONS = {option for framework in FRAMEWORKS for option in framework.options}


class JobFlag(NamedTuple):
    flag: Flag
    path: tuple[str, ...]
    """The field that it fills. For a role's flag, within that role."""
    help: str
    role: str | None = None
    repeats: bool = False
    appends: bool = False
    same: str | None = None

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
    def section(self) -> str:
        if self.role or self.path[0] in _FRAMEWORK_OPTIONS:
            return "Replicas"
        return _SECTIONS.get(self.path[0], "The job")

    def suits(self, framework: Framework) -> bool:
        if self.role:
            return _role_in(framework, self.role) in framework.roles
        return self.path[0] not in _FRAMEWORK_OPTIONS or self.path[0] in framework.options

    def option(self) -> click.Option:
        names = [*self.flag.names.split(), self.key]
        if self.flag.metavar is None:
            return click.Option(names, is_flag=True, default=None, help=self.help)
        return click.Option(names, metavar=self.flag.metavar, multiple=self.repeats, help=self.help)


_COUNTS = (
    JobFlag(Flag("--workers", "N"), ("replicas",), "Workers. For PyTorch and XGBoost, N counts the master.", "worker"),
    JobFlag(Flag("--ps", "N"), ("replicas",), "Parameter servers.", "ps"),
    JobFlag(Flag("--chief"), ("replicas",), "Add a chief.", "chief"),
    JobFlag(Flag("--evaluator"), ("replicas",), "Add an evaluator.", "evaluator"),
)


@cache
def job_flags() -> tuple[JobFlag, ...]:
    flags = list(_COUNTS)
    for path, shape, default in fields(job_type()):
        flags += _declared(path, shape, default)
    roles = dict.fromkeys(role for framework in FRAMEWORKS for role in framework.roles)
    for path, shape, default in fields(inspect.type_info(Role)):
        for each in _declared(path, shape, default) if shape.declared["per_role"] else ():
            flags += [
                each._replace(flag=each.flag._replace(names=f"--{role}-{each.name[2:]}"), role=role) for role in roles
            ]
    return tuple(flags)


def _declared(path: tuple[str, ...], shape: Shape, default: object) -> Iterator[JobFlag]:
    appends = isinstance(shape.types[0], inspect.ListType)
    repeats = appends or isinstance(shape.types[0], inspect.DictType)
    note = " Repeatable." if repeats else f" Default: {default}." if type(default) in (str, int) else ""
    for flag in shape.declared["flags"]:
        help = (flag.help or shape.declared["description"]) + note
        yield JobFlag(flag, path, help, None, repeats, appends, shape.declared["same"])


def _role_in(framework: Framework, role: str) -> str:
    """`--ps` and `--ps-*` mean the parameter servers, whatever the framework calls them."""
    return framework.server_role or role if role == "ps" else role


class Overrides:
    """The flags that were given. They win over the file, even over what it says for one role."""

    def __init__(self, values: Mapping[str, Any], command: tuple[str, ...]) -> None:
        self._given = [(flag, values[flag.key]) for flag in job_flags() if values.get(flag.key) not in (None, ())]
        self._command = command
        self._sources: dict[FieldPath, str] = {}

    def apply(self, job: Job) -> Job:
        framework = framework_for(job.kind)
        for flag, _ in self._given:
            if not flag.suits(framework):
                fix = f"'oarlock submit {framework.kind} --help' lists its flags."
                raise InvalidInputError(f"{flag.name} is not a flag of a {framework.kind}. {fix}")
        data = msgspec.to_builtins(with_defaults(job) if job.roles else job)
        if self._command:
            self._set(data, ("command",), self._command[0] if len(self._command) == 1 else self._command, "COMMAND")
        for flag, value in self._given:
            if not flag.role:
                self._apply(data, flag, flag.path, value)
        self._count_replicas(data, framework)
        for flag, value in self._given:
            if flag.role and not flag.is_count:
                role = _role_in(framework, flag.role)
                data["roles"].setdefault(role, {"replicas": 0})  # Its settings alone do not add a role.
                self._apply(data, flag, ("roles", role, *flag.path), value)
        return read_job(data)

    @contextmanager
    def naming_flags(self, *, only_given: bool) -> Iterator[None]:
        """Have errors about a field name the flag that set it, or else the flag that would."""
        try:
            yield
        except InvalidJobError as error:
            sources = dict(reversed(self._sources.items()))
            if not only_given:
                sources |= {flag.path: flag.name for flag in job_flags() if not flag.role and flag.path not in sources}
                sources |= {("command",): "COMMAND", ("kind",): "KIND"}
            within = (name for path, name in sources.items() if path == error.path[: len(path)])
            around = (name for path, name in sources.items() if error.path and error.path == path[: len(error.path)])
            where = error.where or next(within, None) or next(around, None)
            raise InvalidJobError(error.path, error.problem, where) from None

    def _count_replicas(self, data: dict[str, Any], framework: Framework) -> None:
        counts = {flag.role: (flag, value) for flag, value in self._given if flag.is_count}
        job, roles = read_job(data), data.setdefault("roles", {})
        if "worker" in counts or not roles:
            flag, value = counts.pop("worker", (_COUNTS[0], 1))
            self._sources["roles", "worker", "replicas"] = flag.name
            workers = read_job({"kind": job.kind, "roles": {"worker": {"replicas": value}}}).roles["worker"].replicas
            for role, number in framework.spread(job, workers).items():
                roles.setdefault(role, {})["replicas"] = number
        for flag, value in counts.values():
            role = _role_in(framework, str(flag.role))
            self._set(data, ("roles", role, "replicas"), 1 if value is True else value, flag.name)

    def _apply(self, data: dict[str, Any], flag: JobFlag, path: tuple[str, ...], value: Any) -> None:
        for text in value if flag.repeats else [value]:
            try:
                item = flag.flag.parse(text) if flag.flag.parse else text
            except InvalidInputError as error:
                raise InvalidJobError(path, str(error), flag.name) from None
            if isinstance(item, list):
                self._set(data, path, item, flag.name)
            elif flag.appends:
                self._append(data, flag, path, item)
            elif isinstance(item, dict):
                for key, each in item.items():
                    self._set(data, (*path, key), each, flag.name)
            else:
                self._set(data, path, item, flag.name)

    def _append(self, data: dict[str, Any], flag: JobFlag, path: tuple[str, ...], item: Any) -> None:
        items = _parent(data, path).setdefault(path[-1], [])
        same = flag.same and item.get(flag.same)
        from_file = (at for at in range(len(items)) if (*path, at) not in self._sources)
        at = next((at for at in from_file if same and items[at].get(flag.same) == same), len(items))
        items[at : at + 1] = [item]
        self._sources[*path, at] = flag.name

    def _set(self, data: dict[str, Any], path: tuple[str, ...], value: object, source: str) -> None:
        _parent(data, path)[path[-1]] = value
        self._sources[path] = source
        if path[0] in Role.__struct_fields__:
            server = framework_for(data["kind"]).server_role
            for name, role in data.get("roles", {}).items():
                if not (name == server and path[-1] == "gpus"):
                    _parent(role, path).pop(path[-1], None)


def _parent(data: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    for step in path[:-1]:
        data = data.setdefault(step, {})
    return data
