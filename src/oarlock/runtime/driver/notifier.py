"""Send the job's notification once, beside the driver's other work, and record on the root what became of it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from oarlock.core.errors import BackendError
from oarlock.core.notification import LOG_LINES, document
from oarlock.core.states import State
from oarlock.runtime.driver.ending import ending_of
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS, Object, annotate, annotations_of
from oarlock.runtime.kubernetes.pods import is_unreachable, main_container
from oarlock.runtime.kubernetes.records import Layout, PodRun, Progress, layout_of
from oarlock.runtime.kubernetes.saved_logs import CUT_SHORT, has_timestamp, saved_logs
from oarlock.runtime.webhook import PATIENCE, Delivery, metrics_in

_HURRIED_SECONDS = 3.0  # `stop` and `delete` wait for the driver's pod, so a delivery then gets only this long in all.
_LOG_SECONDS = 2.0


class Notifier:
    def __init__(self, api: Api, url: str, patterns: Sequence[str]) -> None:
        self._api, self._url, self._patterns = api, url, patterns
        self._lines: list[bytes] | None = None
        self._sent: tuple[Object, Delivery] | None = None

    def read_log(self, root: Object, latest: list[PodRun], pods: dict[str, Object]) -> None:
        """Keep the end of the lead's log, before anything may delete its pod."""
        if self._lines is None:
            layout = layout_of(root)
            lead = next((run.pod for run in latest if (run.role, run.index) == (layout.roles[0].name, 0)), None)
            lines = (self._from_pod(layout, pods.get(lead)) or self._as_saved(layout, lead)) if lead else []
            self._lines = [text for line in lines if (text := line.partition(b" ")[2]) != CUT_SHORT]

    def send(self, root: Object, progress: Progress, latest: list[PodRun], state: State, ended_at: float) -> None:
        """Begin the delivery, unless this driver has begun it or an earlier one has finished it."""
        if not self._sent and keys.NOTIFICATION not in annotations_of(root):
            ending = ending_of(root, progress, latest, state, ended_at)
            metrics = metrics_in(self._lines or (), self._patterns)
            self._sent = root, Delivery(self._url, document(ending, metrics, self._url))

    def finish(self, is_hurried: Callable[[], bool]) -> None:
        """Wait for the delivery, if there is one, and report it."""
        if not self._sent:
            return
        root, delivery = self._sent
        while not delivery.wait(0.05):
            if time.monotonic() - delivery.began > (_HURRIED_SECONDS if is_hurried() else PATIENCE):
                break
        print(delivery.report, flush=True)
        with suppress(BackendError):
            self._api.patch(root, annotate({keys.NOTIFICATION: delivery.report}))

    def _from_pod(self, layout: Layout, pod: Object | None) -> list[bytes]:
        if not pod or is_unreachable(pod):
            return []
        path = f"{self._api.path(PODS, pod['metadata']['name'])}/log"
        query = {"container": main_container(pod, layout), "timestamps": "true", "tailLines": LOG_LINES}
        try:
            return list(filter(has_timestamp, self._api.stream(path, query, _LOG_SECONDS, within=_LOG_SECONDS)))
        except (BackendError, ConnectionError):  # A part of the log would give values that are not the last.
            return []

    def _as_saved(self, layout: Layout, pod: str) -> list[bytes]:
        with suppress(BackendError):
            return [line + b"\n" for line in saved_logs(self._api, layout).get(pod, b"").split(b"\n") if line]
        return []
