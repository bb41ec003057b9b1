"""Read one pod's log, and follow it across dropped connections without losing or repeating a line."""

import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

from oarlock.backends.protocols import LogQuery
from oarlock.core.errors import BackendError
from oarlock.core.packages import LOG_SUFFIX
from oarlock.core.states import State
from oarlock.runtime.kubernetes.api import Api, ApiError, UnreachableError
from oarlock.runtime.kubernetes.objects import PODS, Object
from oarlock.runtime.kubernetes.pods import is_unreachable, main_container, read_run
from oarlock.runtime.kubernetes.records import Layout, PodRun
from oarlock.runtime.kubernetes.saved_logs import LOG_START, NODE_SECONDS, has_timestamp, is_nodes_fault

TimedLine = tuple[float, bytes]

GAP = b"oarlock: lines are missing here: the kubelet has rotated them away. --storage keeps whole logs\n"
_START = f"{LOG_START}\n".encode()
_END_OF_PACKAGES = f"{LOG_SUFFIX}\n".encode()
_HIDDEN_LINES = 2  # So many more are read for a tail, since they may be the packages.
_SILENCE = 40  # A connection that has died looks just like a silent replica, so make a new one now and then.
_OUTAGE = 120


class SilentNodeError(BackendError):
    """The log cannot be read, since the pod's node does not answer."""


def parse_lines(lines: Iterable[bytes]) -> Iterator[TimedLine]:
    """Split the timestamp off each line. Lines without one are the kubelet's complaints, and are skipped."""
    for line in lines:
        stamp, _, text = line.partition(b" ")
        try:
            yield datetime.fromisoformat(stamp.decode()).timestamp(), text
        except ValueError:
            continue


def with_gap(lines: Iterable[TimedLine], tail: int | None = None) -> Iterator[TimedLine]:
    """Drop the marker at the start of a log. If that is missing, though `tail` did not cut it off, report a gap."""
    lines = iter(lines if tail is None else (held := list(lines)))
    first = next(lines, None)
    if first and first[1] != _START:
        if tail is None or len(held) < tail:
            yield first[0], GAP
        lines = chain([first], lines)
    yield from filter(_is_shown, lines)


def _is_shown(line: TimedLine) -> bool:
    """run.sh prints the mark of the start, again in a container that restarts, and the packages for Oarlock alone."""
    return line[1] != _START and not line[1].endswith(_END_OF_PACKAGES)


class PodLog:
    def __init__(
        self, api: Api, layout: Layout, pod: Object, run: PodRun, query: LogQuery, restarts_in_place: bool
    ) -> None:
        self._restarts_in_place = restarts_in_place
        self._api, self._layout, self._pod = api, layout, pod
        self._container = query.container or main_container(pod, layout)
        self._is_marked = layout.is_wrapped(run.role) and self._container == main_container(pod, layout)
        self._tail, self._since = query.tail, query.since
        self._last = b""  # This is the timestamp of the last line that was yielded.
        self._repeats = 0  # This many lines had that same timestamp.

    def read(self, *, follow: bool = False) -> Iterator[TimedLine]:
        """Yield the lines. This waits for an API server that is away, but for a node only if it follows the log.

        A tail that is not followed may have more lines than were asked for.
        """
        if self._is_marked and self._tail and not follow:
            self._tail += _HIDDEN_LINES
        lines = parse_lines(self._lines(follow))
        if self._is_marked and self._since is None and not (follow and self._tail is not None):
            return with_gap(lines, self._tail)
        return filter(_is_shown, lines)

    def _lines(self, follow: bool) -> Iterator[bytes]:
        heard, finished = time.monotonic(), not follow
        while True:
            if finished and is_unreachable(self._pod):
                raise SilentNodeError
            try:
                yield from self._once(follow=not finished)
                if finished:
                    return
                # A stream also ends when a proxy closes it. One more read, after the pod's end, has all there is.
                heard, finished = time.monotonic(), self._has_ended()
            except SilentNodeError:
                if finished or self._has_ended():
                    raise
                time.sleep(1)  # The node may yet come back.
            except (ConnectionError, UnreachableError) as error:
                heard = time.monotonic() if isinstance(error.__cause__, TimeoutError) else heard
                if time.monotonic() - heard > _OUTAGE:
                    raise UnreachableError(f"Lost the log of pod {self._pod['metadata']['name']}: {error}") from None
            except ApiError as error:
                if error.code not in (400, 404):
                    raise
                if finished or self._has_ended():  # It never started, or it is gone.
                    return
            time.sleep(0 if finished and follow else 0.3)

    def _once(self, *, follow: bool) -> Iterator[bytes]:
        query: dict[str, object] = {"container": self._container, "timestamps": "true"}
        if self._last:
            query["sinceTime"] = (
                f"{self._last[:19].decode()}{'Z' if self._last.endswith(b'Z') else self._last[-6:].decode()}"
            )
        else:
            since = self._since and datetime.fromtimestamp(max(int(self._since), 1), UTC).isoformat()
            query |= {"tailLines": None if self._tail is None else str(self._tail), "sinceTime": since}
        path = f"{self._api.path(PODS, self._pod['metadata']['name'])}/log"
        resumed_at, to_skip = self._last, self._repeats
        for line in self._stream(path, query | {"follow": follow and "true"}):
            if not has_timestamp(line):
                continue
            stamp = line.partition(b" ")[0]
            if to_skip:  # The kubelet starts at a whole second, so first comes what was given out before.
                if stamp <= resumed_at:
                    to_skip -= stamp == resumed_at
                    continue
                to_skip = 0
                if not self._restarts_in_place:  # A container that restarts begins a new log, which is no gap.
                    yield b"%s %s" % (stamp, GAP)
            self._last, self._repeats = stamp, self._repeats + 1 if stamp == self._last else 1
            yield line

    def _stream(self, path: str, query: Object) -> Iterator[bytes]:
        try:
            yield from self._api.stream(path, query, _SILENCE, within=NODE_SECONDS)
        except BackendError as error:
            if not is_nodes_fault(error):
                raise
            self._has_ended()  # This raises if it is the API server that does not answer.
            raise SilentNodeError from None

    def _has_ended(self) -> bool:
        pod = self._api.get(PODS, self._pod["metadata"]["name"])
        if pod is None or pod["metadata"]["uid"] != self._pod["metadata"]["uid"]:
            return True
        self._pod, run = pod, read_run(pod, self._layout)
        may_restart = self._restarts_in_place and pod["spec"]["restartPolicy"] != "Never" and run.exit_code
        return not run.live or (run.exit_code is not None and run.state is not State.PENDING and not may_restart)
