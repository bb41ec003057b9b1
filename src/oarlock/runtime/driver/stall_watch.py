"""Find out from the pods' logs whether all replicas have been silent for the stall timeout.

A container's log gets a line only once it is whole, so a progress bar can go on for hours and leave no trace there.
run.sh sees every byte, so it marks in the log when such a silence begins and when it ends.
"""

from oarlock.core.errors import BackendError
from oarlock.core.states import State
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.objects import PODS, Object, name_of
from oarlock.runtime.kubernetes.pods import main_container
from oarlock.runtime.kubernetes.records import Layout, PodRun
from oarlock.runtime.kubernetes.saved_logs import NODE_SECONDS, SILENT_MARK

_MOST_SECONDS_APART = 15


class StallWatch:
    """While the job prints, a look costs one request, since the replica that was last found printing is asked first."""

    def __init__(self, api: Api, layout: Layout, timeout: float | None) -> None:
        self._api, self._layout, self._timeout = api, layout, timeout
        self._talker: str | None = None
        self.next_look = 0.0 if timeout else float("inf")

    def last_output(self, runs: list[PodRun], pods: dict[str, Object], now: float) -> float | None:
        """Return the latest time at which a replica can have printed, if that is a whole timeout ago."""
        if not self._timeout or now < self.next_look:
            return None
        self.next_look = now + min(max(self._timeout / 4, 1), _MOST_SECONDS_APART)
        running = [run for run in runs if run.state is State.RUNNING and run.pod in pods]
        if not running:
            return None
        first = next((run for run in running if run.name == self._talker), running[0])
        for batch in ([first], [run for run in running if run is not first]):
            silent = in_parallel(lambda run: self._is_silent(pods[str(run.pod)]), batch)
            if not all(silent):
                self._talker = batch[silent.index(False)].name
                return None
        return max([now - self._timeout - 1, *(run.ended_at or 0 for run in runs)])

    def _is_silent(self, pod: Object) -> bool:
        """A log that cannot be read proves no silence."""
        path, query = f"{self._api.path(PODS, name_of(pod))}/log", {"container": main_container(pod, self._layout)}
        try:
            last = b"".join(self._api.stream(path, query | {"tailLines": "1"}, NODE_SECONDS, within=NODE_SECONDS))
        except (BackendError, ConnectionError):
            return False
        return last.rstrip().endswith(SILENT_MARK.encode())
