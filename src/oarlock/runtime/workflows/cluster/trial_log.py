"""Follow the log of a trial's lead while it runs, since the kubelet rotates logs and deletes them with their pods."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from oarlock.core.errors import BackendError
from oarlock.core.reasons import Code, Reason
from oarlock.core.workflows.record import Score, Search
from oarlock.core.workflows.scores import ScoreReader
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS
from oarlock.runtime.kubernetes.pods import main_container, read_run
from oarlock.runtime.kubernetes.records import Layout, PodRun
from oarlock.runtime.kubernetes.saved_logs import NODE_SECONDS, has_timestamp, saved_logs

_SILENT_SECONDS = 60
_TRIES_AFTER_THE_END = 3


class TrialLog:
    def __init__(self, api: Api, layout: Layout, search: Search, on_end: Callable[[], None]) -> None:
        """`on_end` is called whenever a pod's log has been read to its end."""
        self._api, self._layout, self._metric, self._on_end = api, layout, search.metric, on_end
        self._scores, self._lock = ScoreReader(search), threading.Lock()
        self._times: dict[str, bytes] = {}  # For each pod that has been followed, the time of its last line.
        self._is_following = self._has_looked_for_saved = self.is_closed = False

    def follow(self, runs: Sequence[PodRun]) -> bool:
        """Go on to the next of the lead's runs, which come oldest first. Return whether all have been read."""
        unread = next((run for run in runs if run.started_at and run.pod not in self._times), None)
        if unread and not self._is_following:
            self._is_following, self._times[str(unread.pod)] = True, b""
            threading.Thread(target=self._follow, args=(str(unread.pod), unread.attempt), daemon=True).start()
        return not self._is_following and not unread

    def read_saved(self, leads: Callable[[str], bool]) -> None:
        """If no pod has given a line, read what the job has saved of the pods that `leads` accepts by their names."""
        if not self._has_looked_for_saved and not any(self._times.values()):
            for pod, content in sorted(saved_logs(self._api, self._layout).items()):
                for line in content.split(b"\n") if leads(pod) else ():
                    self._feed(pod, line + b"\n", 1)
            self._has_looked_for_saved = True

    def score(self) -> Score:
        with self._lock:
            return self._scores.score()

    def why_no_score(self) -> Reason:
        with self._lock:
            has_lines = any(self._times.values()) or not self._layout.roles[0].wrapped
            return self._scores.why_no_score() if has_lines else Reason.of(Code.SCORE_LOST, metric=self._metric)

    def _follow(self, name: str, attempt: int) -> None:
        failures = 0
        while not self.is_closed and failures < _TRIES_AFTER_THE_END:
            is_over = False
            with suppress(BackendError, ConnectionError):
                if not (pod := self._api.get(PODS, name)):
                    break
                run = read_run(pod, self._layout)
                is_over = not run.live or run.state.finished
                self._stream(name, main_container(pod, self._layout), attempt)
                if (
                    is_over
                ):  # A stream also ends when the log is rotated, so only one that began after the end is whole.
                    break
            failures += is_over
            time.sleep(1 if is_over else 0.2)
        self._is_following = False
        self._on_end()

    def _stream(self, pod: str, container: str, attempt: int) -> None:
        after = self._times[pod]
        since = f"{after[:19].decode()}Z" if after.endswith(b"Z") else after.decode()
        query = {"container": container, "follow": "true", "timestamps": "true", "sinceTime": since}
        path = f"{self._api.path(PODS, pod)}/log"
        for line in self._api.stream(path, query, _SILENT_SECONDS, within=NODE_SECONDS):
            if line.partition(b" ")[0] > after:
                self._feed(pod, line, attempt)

    def _feed(self, pod: str, line: bytes, attempt: int) -> None:
        if has_timestamp(line):
            with self._lock:
                self._times[pod], _, output = line.partition(b" ")
                self._scores.feed(output, attempt)
