"""A job's logs, each from the best place that still has it: its pod, the job's claim, or the saved tail."""

import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Protocol

from oarlock.backends.kubernetes.logs.pod_log import GAP, PodLog, SilentNodeError, TimedLine, parse_lines, with_gap
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import ObservedState
from oarlock.backends.log_lines import log_line
from oarlock.backends.protocols import LogQuery
from oarlock.core.states import Cause, State
from oarlock.job.status import LogLine
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.objects import is_being_deleted
from oarlock.runtime.kubernetes.pods import POD_LOSSES, is_unreachable
from oarlock.runtime.kubernetes.records import PodRun
from oarlock.runtime.kubernetes.saved_logs import PRINTING_MARK, SILENT_MARK, saved_logs

_LOST = b"oarlock: this log went with its pod. --storage keeps whole logs, and --via driver their ends\n"
_LOST_WITH_NODE = b"oarlock: this log went with its node. --storage keeps whole logs\n"
_CUT = b"oarlock: earlier lines went with the pod. --storage keeps whole logs\n"
_MAX_OPEN = 64


class StoredLogs(Protocol):
    """The whole logs on the job's claim, and what a replica has left beside its log."""

    def file(self, path: str) -> bytes: ...

    def log(self, attempt: int, replica: str, tail: int | None) -> Iterator[TimedLine]: ...

    def stack_report(self, attempt: int, replica: str) -> str: ...


class JobLogs:
    """The logs of the runs that one observation of the job has found."""

    def __init__(self, api: Api, objects: JobObjects, observed: ObservedState) -> None:
        self._api, self._objects, self._observed = api, objects, observed
        self._pods = objects.pods_by_name()
        self._silent_nodes: set[str | None] = set()

    def read(self, query: LogQuery, open_reader: Callable[[], AbstractContextManager[StoredLogs]]) -> Iterator[LogLine]:
        with ExitStack() as stack:
            readers: list[StoredLogs] = []
            opening = threading.Lock()

            def stored(replica: str) -> Iterator[TimedLine]:
                with opening:
                    readers[:] = readers or [stack.enter_context(open_reader())]
                return readers[0].log(query.attempt, replica, query.tail)

            def lines(replica: str) -> Iterator[LogLine]:
                timed = self._of_replica(replica, query, stored)
                return as_log_lines(
                    timed if query.tail is None else deque(timed, query.tail), replica, query.attempt, query
                )

            def opened(replica: str) -> Iterable[LogLine]:
                rest = lines(replica)
                return itertools.chain(list(itertools.islice(rest, 1)), rest)

            logs = in_parallel(opened, list(query.replicas[:_MAX_OPEN]))  # So nodes that are slow are so together.
            logs += in_parallel(lambda replica: list(lines(replica)), list(query.replicas[_MAX_OPEN:]))
            yield from heapq.merge(*logs, key=lambda line: line.time)

    def last_lines(self, replicas: Sequence[str], count: int) -> dict[str, list[LogLine]]:
        """Return the last lines in each replica's current pod, except where its node does not answer."""
        query, latest = LogQuery(tail=count), {run.name: run for run in self._observed.latest}

        def read(run: PodRun) -> list[LogLine] | None:
            try:
                lines = list(as_log_lines(self._from_pod(run, query), run.name, run.attempt, query))
            except SilentNodeError:
                return None
            return [line for line in lines if line.text not in (SILENT_MARK, PRINTING_MARK)][-count:]

        found = zip(replicas, in_parallel(read, [latest[name] for name in replicas]), strict=True)
        return {name: lines for name, lines in found if lines is not None}

    def of_run(self, run: PodRun, query: LogQuery, *, follow: bool = False) -> Iterator[TimedLine]:
        last, is_empty = run.ended_at or run.started_at or 0, True
        pod = self._pods.get(run.pod)
        try:
            for last, text in self._from_pod(run, query, follow=follow):
                is_empty = False
                yield last, text
        except SilentNodeError:
            if is_empty and not query.container and run.pod in self._saved:
                yield from self._saved_lines(run, last)
            yield last, f"oarlock: lines may be missing here: the node {run.node} does not answer\n".encode()
            return
        if query.container:
            return
        if is_empty and (not pod or is_being_deleted(pod) or run.cause is Cause.EVICTED):
            saved = self._saved_lines(run, last)
            for last, text in saved:
                yield last, text
        yield from _kill_notice(run, last)

    def runs(self, replica: str, attempt: int) -> list[PodRun]:
        """Return the replica's runs in that attempt which have a log, or once had one."""
        runs = self._runs.get((replica, attempt), [])
        if not runs and (attempt < self._observed.attempt or self._observed.is_over or self._observed.is_suspended):
            role, _, index = replica.rpartition("-")
            return [PodRun(role, int(index), attempt)] if self._observed.attempt else []  # Nothing is left of it.
        begun = (run for run in runs if run.started_at or run.exit_code is not None or _has_gone_unseen(run))
        return sorted(begun, key=lambda run: run.restarts)

    def uid(self, run: PodRun) -> str | None:
        return self._pods[run.pod]["metadata"]["uid"] if run.pod in self._pods else None

    def lost(self) -> list[str]:
        """Return the replicas of the latest attempt whose logs are gone, except from the job's claim."""
        runs = (run for each in self._observed.latest for run in self.runs(each.name, self._observed.attempt))
        return list(dict.fromkeys(run.name for run in runs if run.pod not in self._pods and run.pod not in self._saved))

    @cached_property
    def _runs(self) -> dict[tuple[str, int], list[PodRun]]:
        runs: dict[tuple[str, int], list[PodRun]] = {}
        for run in self._observed.runs:
            runs.setdefault((run.name, run.attempt), []).append(run)
        return runs

    @cached_property
    def _saved(self) -> dict[str, bytes]:
        return saved_logs(self._api, self._objects.layout)

    def _saved_lines(self, run: PodRun, time: float) -> list[TimedLine]:
        saved = self._saved.get(str(run.pod))
        is_marked = self._objects.layout.is_wrapped(run.role)
        lines = list(parse_lines((saved or b"").splitlines(keepends=True)))
        if saved is None or (is_marked and not lines):  # Even a silent replica's log has the mark of its start.
            return [(time, _LOST_WITH_NODE if run.cause is Cause.NODE_LOST else _LOST)]
        return [(at, _CUT if text == GAP else text) for at, text in with_gap(lines)] if is_marked else lines

    def _of_replica(
        self, replica: str, query: LogQuery, stored: Callable[[str], Iterator[TimedLine]]
    ) -> Iterator[TimedLine]:
        runs = self.runs(replica, query.attempt)
        layout = self._objects.layout
        is_stored = layout.storage and not query.container and all(layout.is_wrapped(run.role) for run in runs)
        if is_stored and not all(map(self._is_whole, runs)):
            last = 0.0
            for last, text in stored(replica):
                yield last, text
            yield from _kill_notice(runs[-1], last)
            return
        for run in runs:
            yield from self.of_run(run, query)

    def _from_pod(self, run: PodRun, query: LogQuery, *, follow: bool = False) -> Iterator[TimedLine]:
        if not (pod := self._pods.get(run.pod)):
            return
        if run.node in self._silent_nodes:
            raise SilentNodeError
        log = PodLog(self._api, self._objects.layout, pod, run, query, self._observed.restarts_in_place)
        try:
            yield from log.read(follow=follow)
        except SilentNodeError:
            self._silent_nodes.add(run.node)
            raise

    def _is_whole(self, run: PodRun) -> bool:
        """Return whether the claim has nothing to add to the pod's own log."""
        pod = self._pods.get(run.pod)
        if not pod or is_unreachable(pod) or (not run.live and is_being_deleted(pod)):
            return False
        if self._observed.restarts_in_place and run.restarts:
            return False
        try:
            first = next(self._from_pod(run, LogQuery()), None)
        except SilentNodeError:
            return True  # Until Kubernetes has noticed, it could put the claim's reader on that very node.
        return first[1] != GAP if first else run.live


def _has_gone_unseen(run: PodRun) -> bool:
    """A pod that was ended from outside, or removed after it had failed, may have started since it was last seen."""
    return run.cause in POD_LOSSES or (run.state is State.FAILED and not run.pod)


def _kill_notice(run: PodRun, after: float) -> Iterator[TimedLine]:
    """Say so if the run was killed for its memory, since the kernel writes nothing to the log."""
    if run.cause is Cause.OUT_OF_MEMORY:
        yield (
            max(after, run.ended_at or 0),
            f"oarlock: {run.name} was killed, out of memory (exit code {run.exit_code})\n".encode(),
        )


def as_log_lines(timed: Iterable[TimedLine], replica: str, attempt: int, query: LogQuery) -> Iterator[LogLine]:
    for time, data in timed:
        for line in data.splitlines(keepends=True) if time >= (query.since or 0) else ():
            yield log_line(replica, attempt, time, line)
