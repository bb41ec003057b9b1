"""A job's logs, each from the best place that still has it: its pod, the job's claim, or the saved tail."""

import heapq
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING

from oarlock.backends.base import LogQuery, log_line
from oarlock.backends.kubernetes.common.api import Api, in_parallel
from oarlock.backends.kubernetes.common.ending import CUT_SHORT, KEPT_LINES, kept_logs
from oarlock.backends.kubernetes.common.record import INTERRUPTIONS, Run
from oarlock.backends.kubernetes.course import Course
from oarlock.backends.kubernetes.inventory import Sighting
from oarlock.backends.kubernetes.podlogs import GAP, PodLog, Timed, parse, with_gap
from oarlock.backends.kubernetes.status import short_tail
from oarlock.core.errors import BackendError
from oarlock.job.status import JobStatus, LogLine

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.storage import Reader

Observation = tuple[Sighting, Course, JobStatus]

_LOST = b"oarlock: this log went with its pod. --storage keeps whole logs, and --via driver their ends\n"
_CUT = b"oarlock: earlier lines went with the pod. --storage keeps whole logs\n"
_MOST_OPEN = 64


class JobLogs:
    """The logs as of one sighting."""

    def __init__(self, api: Api, sighting: Sighting, course: Course) -> None:
        self._api, self._sighting, self._course = api, sighting, course
        self._pods = {pod["metadata"]["name"]: pod for pod in sighting.pods}

    def read(self, query: LogQuery, open_reader: Callable[[], AbstractContextManager["Reader"]]) -> Iterator[LogLine]:
        with ExitStack() as stack:
            readers: list[Reader] = []
            opening = threading.Lock()

            def stored(replica: str) -> Iterator[Timed]:
                with opening:
                    readers[:] = readers or [stack.enter_context(open_reader())]
                return readers[0].log(query.attempt, replica, query.tail)

            def lines(replica: str) -> Iterator[LogLine]:
                timed = self._of_replica(replica, query, stored)
                return _as_lines(
                    timed if query.tail is None else deque(timed, query.tail), replica, query.attempt, query
                )

            logs: list[Iterable[LogLine]] = [lines(replica) for replica in query.replicas[:_MOST_OPEN]]
            logs += in_parallel(lambda replica: list(lines(replica)), list(query.replicas[_MOST_OPEN:]))
            yield from heapq.merge(*logs, key=lambda line: line.time)

    def of_run(self, run: Run, query: LogQuery, *, follow: bool = False, patient: bool = True) -> Iterator[Timed]:
        last, is_empty = run.ended or run.started or 0, True
        if pod := self._pods.get(run.pod):
            log = PodLog(self._api, self._sighting.layout, pod, run, query)
            for last, text in log.read(follow=follow, patient=patient):
                is_empty = False
                yield last, text
        if query.container:
            return
        if is_empty and (not pod or "deletionTimestamp" in pod["metadata"] or run.cause == "Evicted"):
            kept = self._kept_of(run, last)
            for last, text in kept:
                yield last, text
        yield from _last_word(run, last)

    def tail(self, run: Run) -> list[str]:
        """For `blame`, which wants more than a pod's status holds."""
        if not run.started or run.cause == "SetupFailed":
            return short_tail(run)
        try:
            timed = list(self.of_run(run, LogQuery(tail=KEPT_LINES), patient=False))
        except BackendError:  # The user may not read logs, or the node is down.
            return short_tail(run)
        texts = (text for _, text in timed if text not in (GAP, CUT_SHORT, _CUT, _LOST))
        lines = [text.decode(errors="replace").rstrip("\r\n").rpartition("\r")[2] for text in texts]
        return lines or short_tail(run)

    def runs(self, replica: str, attempt: int) -> list[Run]:
        """Those that have, or have had, a log."""
        runs = [run for run in self._course.runs if (run.name, run.attempt) == (replica, attempt)]
        if not runs and (attempt < self._course.attempt or self._course.over or self._course.suspended):
            role, _, index = replica.rpartition("-")
            return [Run(role, int(index), attempt)] if self._course.attempt else []  # Nothing is left of it.
        # A pod that was ended from outside may have started since it was last seen.
        begun = (run for run in runs if run.started or run.code is not None or run.cause in INTERRUPTIONS)
        return sorted(begun, key=lambda run: run.restarts)

    def uid(self, run: Run) -> str | None:
        return self._pods[run.pod]["metadata"]["uid"] if run.pod in self._pods else None

    def lost(self) -> list[str]:
        """Replicas of the latest attempt of whose log nothing is left outside the job's claim."""
        runs = (run for each in self._course.latest for run in self.runs(each.name, self._course.attempt))
        return list(dict.fromkeys(run.name for run in runs if run.pod not in self._pods and run.pod not in self._kept))

    @cached_property
    def _kept(self) -> dict[str, bytes]:
        return kept_logs(self._api, self._sighting.layout)

    def _kept_of(self, run: Run, time: float) -> list[Timed]:
        kept = self._kept.get(str(run.pod))
        is_marked = self._sighting.layout.is_wrapped(run.role)
        lines = list(parse((kept or b"").splitlines(keepends=True)))
        if kept is None or (is_marked and not lines):  # Even a silent replica's log has the mark of its start.
            return [(time, _LOST)]
        return [(at, _CUT if text == GAP else text) for at, text in with_gap(lines)] if is_marked else lines

    def _of_replica(self, replica: str, query: LogQuery, stored: Callable[[str], Iterator[Timed]]) -> Iterator[Timed]:
        runs = self.runs(replica, query.attempt)
        layout = self._sighting.layout
        is_stored = layout.storage and not query.container and all(layout.is_wrapped(run.role) for run in runs)
        if is_stored and not all(map(self._is_whole, runs)):
            last = 0.0
            for last, text in stored(replica):
                yield last, text
            yield from _last_word(runs[-1], last)
            return
        for run in runs:
            yield from self.of_run(run, query)

    def _is_whole(self, run: Run) -> bool:
        if not (pod := self._pods.get(run.pod)) or (not run.live and "deletionTimestamp" in pod["metadata"]):
            return False
        first = next(PodLog(self._api, self._sighting.layout, pod, run, LogQuery()).read(), None)
        return first[1] != GAP if first else run.live


def _last_word(run: Run, after: float) -> Iterator[Timed]:
    """The kernel leaves no word in the log of what it kills."""
    if run.cause == "OutOfMemory":
        yield (
            max(after, run.ended or 0),
            f"oarlock: {run.name} was killed, out of memory (exit code {run.code})\n".encode(),
        )


def _as_lines(timed: Iterable[Timed], replica: str, attempt: int, query: LogQuery) -> Iterator[LogLine]:
    for time, data in timed:
        for line in data.splitlines(keepends=True) if time >= (query.since or 0) else ():
            yield log_line(replica, attempt, time, line)


class Follower:
    """Follows each replica on a thread of its own, from one pod to the next, until the job has finished."""

    def __init__(self, api: Api, query: LogQuery, observations: Iterator[Observation]) -> None:
        self._api, self._query, self._observations = api, query, observations
        self._now = self._first = next(observations)
        self._news = threading.Condition()
        self._lines: queue.Queue[LogLine | BaseException | None] = queue.Queue(10_000)
        self._closed = False

    def lines(self) -> Iterator[LogLine]:
        tasks = [self._observe, *(partial(self._follow, replica) for replica in self._query.replicas)]
        for task in tasks:
            threading.Thread(target=self._run, args=(task,), daemon=True).start()
        try:
            for _ in tasks:
                while (item := self._lines.get()) is not None:
                    if isinstance(item, BaseException):
                        raise item
                    yield item
        finally:
            with self._news:
                self._closed = True
                self._news.notify_all()

    def _run(self, task: Callable[[], None]) -> None:
        try:
            task()
        except Exception as error:
            self._put(error)
        self._put(None)

    def _put(self, item: LogLine | BaseException | None) -> bool:
        while not self._closed:
            try:
                self._lines.put(item, timeout=1)
            except queue.Full:
                continue
            return True
        return False

    def _observe(self) -> None:
        while not self._now[2].state.finished and not self._closed:
            observation = next(self._observations)
            with self._news:
                self._now = observation
                self._news.notify_all()

    def _follow(self, replica: str) -> None:
        query, done = self._query, set[tuple[int, str | None]]()
        while not self._closed:
            now = sighting, course, status = self._now
            logs = JobLogs(self._api, sighting, course)
            for run in (
                run for attempt in range(query.attempt, course.attempt + 1) for run in logs.runs(replica, attempt)
            ):
                # By uid, since an operator gives a new pod the old one's name.
                key = (run.attempt, logs.uid(run))
                if key in done or (any(each[0] == run.attempt for each in done) and not logs.uid(run)):
                    continue
                done.add(key)
                timed = logs.of_run(run, query if now is self._first else query._replace(tail=None), follow=True)
                if not all(map(self._put, _as_lines(timed, replica, run.attempt, query))):
                    return
            if status.state.finished:
                return
            with self._news:
                while self._now is now and not self._closed:
                    self._news.wait()
