"""What model servers and notebooks share: finding, waiting, logs, connecting and deleting."""

import builtins
import heapq
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime

from oarlock.backends.protocols import LogQuery, Original
from oarlock.client.diagnosis import Diagnosis
from oarlock.client.durations import Duration, seconds_of
from oarlock.client.port_forward import Connect, forward_port
from oarlock.client.scope import Scope
from oarlock.client.selection import checked_name, log_start
from oarlock.client.serving.diagnosis import diagnose_service
from oarlock.core.errors import (
    InvalidInputError,
    JobExistsError,
    JobStateError,
    OarlockError,
    ServiceNotFoundError,
    WaitTimeoutError,
)
from oarlock.core.states import State
from oarlock.core.text import format_duration, join_words, quote, spelling_hint
from oarlock.job.serving_plan import ServicePlan
from oarlock.job.serving_status import NOTEBOOK, Instance, ServiceFailedError, ServiceStatus, parse_kind
from oarlock.job.status import LogLine


class Hosted(ABC):
    """Where several services have one name, `version` and `kind` say which is meant."""

    _noun: str
    _command: str

    def __init__(self, scope: Scope) -> None:
        self._scope, self._host = scope, scope.backend.services

    def list(self, *, kind: str | None = None, all_namespaces: bool = False) -> builtins.list[ServiceStatus]:
        """List them all, newest first."""
        wanted = kind and parse_kind(kind)
        found = (each for each in self._host.all(everywhere=all_namespaces) if self._is_own(each))
        return sorted((each for each in found if wanted in (None, each.kind)), key=lambda each: -each.created_at)

    def get(self, name: str, *, version: str | None = None, kind: str | None = None) -> ServiceStatus:
        """Return its status, with that of each of its pods or processes."""
        found = self._matching(name, version, kind)
        if len(found) > 1:
            those = join_words(sorted(f"{each.version} ({each.kind})" for each in found), most=8)
            raise InvalidInputError(f"{quote(name)} has the versions {those}. Say which with --version or --type.")
        return found[0]

    def wait(
        self,
        name: str,
        *,
        version: str | None = None,
        kind: str | None = None,
        timeout: Duration | None = None,
        progress: Callable[[ServiceStatus], None] | None = None,
    ) -> ServiceStatus:
        """Wait until all of its replicas are ready, and of the latest update.

        Raises `ServiceFailedError` once waiting will not help, and `WaitTimeoutError`.
        """
        limit, began = None if timeout is None else seconds_of("timeout", timeout), time.monotonic()
        status = self.get(name, version=version, kind=kind)
        while not status.is_settled:
            if progress:
                progress(status)
            if status.is_stuck:
                raise ServiceFailedError(status, str(diagnose_service(status)))
            if (waited := time.monotonic() - began) >= (float("inf") if limit is None else limit):
                why = diagnose_service(status).summary
                raise WaitTimeoutError(
                    f"{status.title} is not ready after {format_duration(waited)}. It goes on. {why}"
                )
            time.sleep(min(max(waited / 10, 0.05), 1))
            status = self._again(status)
        return status

    def why(self, name: str, *, version: str | None = None, kind: str | None = None) -> Diagnosis:
        """Explain what it waits for, or why its replicas fail."""
        return diagnose_service(self.get(name, version=version, kind=kind))

    def logs(
        self,
        name: str,
        instance: str | None = None,
        *,
        version: str | None = None,
        kind: str | None = None,
        follow: bool = False,
        tail: int | None = None,
        since: datetime | Duration | None = None,
        container: str | None = None,
    ) -> Iterator[LogLine]:
        """Yield the output of one instance, or of all that it has now. `follow` goes on until those have ended."""
        status, query = (
            self.get(name, version=version, kind=kind),
            LogQuery((), 1, follow, tail, log_start(tail, since), container),
        )
        chosen = [_instance(status, instance)] if instance else status.instances
        logs = [self._host.logs(status, each.name, query) for each in chosen]
        return _as_they_come(logs) if follow else heapq.merge(*logs, key=lambda line: line.time)

    def attach(
        self,
        name: str,
        instance: str | None = None,
        command: Sequence[str] = (),
        *,
        version: str | None = None,
        kind: str | None = None,
        container: str | None = None,
    ) -> int:
        """Run a command, or a shell, beside one of its instances. Returns its exit code."""
        status = self.get(name, version=version, kind=kind)
        running = [each.name for each in status.instances if each.status == "Running"]
        if not instance and not running:
            raise JobStateError(f"{status.title} has no running instance. Try: oarlock why {name}")
        if not instance and len(running) > 1:
            raise InvalidInputError(f"{status.title} runs as {join_words(running, most=8)}. Say which with -i.")
        return self._host.attach(
            status, _instance(status, instance or running[0]).name, self._attached(command), container
        )

    def _attached(self, command: Sequence[str]) -> Sequence[str]:
        return command

    @abstractmethod
    def _is_own(self, status: ServiceStatus) -> bool: ...

    def _named(self, name: str) -> builtins.list[ServiceStatus]:
        return list(filter(self._is_own, self._host.all(checked_name(name))))

    def _matching(self, name: str, version: str | None, kind: str | None) -> builtins.list[ServiceStatus]:
        wanted = kind and parse_kind(kind)
        if not (named := self._named(name)):
            raise ServiceNotFoundError.of_service(name, self._noun, self._command, (each.name for each in self.list()))
        if not (found := [each for each in named if version in (None, each.version) and wanted in (None, each.kind)]):
            those = join_words(sorted(f"{each.version} ({each.kind})" for each in named), most=8)
            raise ServiceNotFoundError(f"{name} has no such version or type. It has {those}.")
        return found

    def _again(self, status: ServiceStatus) -> ServiceStatus:
        return self.get(status.name, version=status.version, kind=status.kind)

    def _start(self, plan: ServicePlan, *, replaces: str | bool, like: Original | None = None) -> ServiceStatus:
        """`replaces` is the version to replace, or True for every version of the name."""
        named = self._named(plan.name)
        replacing = [each for each in named if replaces in (True, each.version)]
        for each in (each for each in named if each.version == plan.version and each not in replacing):
            other = (
                "Choose another name"
                if each.kind == NOTEBOOK
                else "Change it with 'serve update', give another --version"
            )
            raise JobExistsError(f"The {self._noun} {each.title} exists. {other}, or add --replace to delete it.")
        self._host.start(plan, self._scope.notify, replacing=replacing, like=like)
        return self.get(plan.name, version=plan.version, kind=plan.kind)

    def _ready(self, status: ServiceStatus) -> ServiceStatus:
        """Wait until it can answer, which it can in the middle of an update."""
        began, said = time.monotonic(), ""
        while not status.available:
            why = diagnose_service(status)
            if status.is_stuck or status.state is State.STOPPED:
                raise ServiceFailedError(status, str(why))
            if time.monotonic() - began > 10 and why.summary != said:
                self._scope.notify(said := why.summary)
            time.sleep(0.2)
            status = self._again(status)
        return status

    def _forwarded(self, own: str | None, connect: Connect, port: int) -> AbstractContextManager[str]:
        return nullcontext(f"{own}/") if self._scope.on == "local" and not port else forward_port(connect, port)


def _instance(status: ServiceStatus, name: str) -> Instance:
    if found := next((each for each in status.instances if each.name == name), None):
        return found
    names = [each.name for each in status.instances]
    fix = spelling_hint(name, names) if names else "It has none now."
    raise InvalidInputError(f"instance: {status.title} has none named {quote(name)}. {fix}")


def _as_they_come(logs: Sequence[Iterator[LogLine]]) -> Iterator[LogLine]:
    """Follow each log on a thread of its own. An instance that an update takes away just ends."""
    lines: queue.Queue[LogLine | None] = queue.Queue(1000)

    def follow(log: Iterator[LogLine]) -> None:
        try:
            for line in log:
                lines.put(line)
        except OarlockError:
            pass
        finally:
            lines.put(None)

    for log in logs:
        threading.Thread(target=follow, args=(log,), daemon=True).start()
    for _ in logs:
        yield from iter(lines.get, None)
