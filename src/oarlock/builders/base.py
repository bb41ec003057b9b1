"""Give each builder a method for every flag of its kind, named as in Arena's Go SDK."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar, Self

from oarlock.builders.flags import JobFlag, job_flags
from oarlock.builders.overrides import Overrides, join_shell_words, scheduled
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import quote
from oarlock.frameworks import framework_for
from oarlock.frameworks.planning import checked_job
from oarlock.job.model import Job
from oarlock.job.paths import anchor_paths

RENAMED = {
    "--workers": "worker_count",
    "--ps": "ps_count",
    "--replicas": "executor_replicas",
    "--gpus": "gpu_count",
    "--ps-gpus": "ps_gpu",
    "--require": "require",
    "--selector": "node_selectors",
    "--logdir": "log_dir",
    "--role-sequence": "role_sequence",
    "--clean-task-policy": "clean_pod_policy",
    "--running-timeout": "active_deadline_seconds",
    "--ttl-after-finished": "ttl_seconds_after_finished",
    "--enable-autoscaling": "enable_autoscaling",
}
_MOUNT_SOURCES = {"--data": "claim", "--data-dir": "host_path", "--config-file": "file"}


class JobBuilder:
    """Each method returns the builder. None or "" leaves the default, and mappings and lists add to earlier ones."""

    _kind: ClassVar[str]
    _is_cron: ClassVar[bool] = False

    def __init_subclass__(cls, *, kind: str | None = None) -> None:
        if kind:
            cls._kind = kind
            for flag in flags_of(kind):
                setattr(cls, method_name(flag), _method(flag))

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._command: list[str] = []
        self._namespace: str | None = None

    def command(self, value: str | Iterable[str] | None) -> Self:
        """Set the command. One string is shell text. Several stay separate arguments, unless they need a shell."""
        self._command = list(join_shell_words(_items("command", value))) or self._command
        return self

    def namespace(self, value: str | None) -> Self:
        """Set the job's namespace in a cluster. A namespace that the client is given overrides it."""
        self._namespace = value or self._namespace
        return self

    def build(self) -> Job:
        """Check the job without contacting a cluster, and return it."""
        names = {flag.name: method_name(flag) for flag in job_flags()}
        overrides = Overrides(self._values, self._command, lambda name: f"{names.get(name, name.lower())}()")
        with overrides.attributing_errors(only_given=False):
            job = overrides.apply(Job(kind=self._kind, namespace=self._namespace))
            return checked_job(anchor_paths(scheduled(job) if self._is_cron else job, Path()))

    def _add(self, flag: JobFlag, value: Any) -> Self:
        if value is None or value == "":
            return self
        if flag.name == "--role-sequence":
            self._values[flag.key] = [value if isinstance(value, str) else _items(method_name(flag), value)]
        elif flag.repeats:
            items = _entries(flag, value) if takes_mapping(flag) else _items(method_name(flag), value)
            self._values.setdefault(flag.key, []).extend(items)
        elif flag.flag.metavar == "DURATION" and isinstance(value, int | float | timedelta):
            seconds = value.total_seconds() if isinstance(value, timedelta) else value
            self._values[flag.key] = f"{seconds:f}".rstrip("0").rstrip(".") + "s"
        else:
            self._values[flag.key] = value.isoformat() if isinstance(value, datetime) else value
        return self


def flags_of(kind: str) -> list[JobFlag]:
    return [flag for flag in job_flags() if flag.applies_to(framework_for(kind))]


def method_name(flag: JobFlag) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", flag.key).lower()
    plural = f"{name.removesuffix('s')}s"
    return RENAMED.get(flag.name) or (f"enable_{name}" if flag.is_switch else plural if flag.repeats else name)


def takes_mapping(flag: JobFlag) -> bool:
    return flag.name in _MOUNT_SOURCES or (flag.repeats and not flag.appends)


def _method(flag: JobFlag) -> Callable[..., JobBuilder]:
    def enable(self: JobBuilder) -> JobBuilder:
        return self._add(flag, True)

    def put(self: JobBuilder, value: Any) -> JobBuilder:
        return self._add(flag, value)

    method: Callable[..., JobBuilder] = enable if flag.is_switch else put
    method.__name__ = method.__qualname__ = method_name(flag)
    method.__doc__ = f"Set {flag.name}. {flag.description}"
    return method


def _items(method: str, value: object) -> list[Any]:
    if value is None or isinstance(value, str | os.PathLike):
        return [value] if value else []
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise InvalidJobError((), f"{quote(value)} is not a list of text. Give one.", f"{method}()")
    return list(value)


def _entries(flag: JobFlag, value: object) -> list[dict[Any, Any]]:
    if not isinstance(value, Mapping):
        raise InvalidJobError(flag.path, "needs a mapping, such as a dict. Give one.", f"{method_name(flag)}()")
    if source := _MOUNT_SOURCES.get(flag.name):
        return [{source: key, "path": path or None} for key, path in value.items()]
    for key in (key for key, each in value.items() if each is None):
        raise InvalidJobError(
            (*flag.path, key), f'{quote(key)} has no value. Give it one, or "".', f"{method_name(flag)}()"
        )
    return [dict(value)]
