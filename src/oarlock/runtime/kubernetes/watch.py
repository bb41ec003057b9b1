"""Wait for objects to change."""

import json
import threading
from collections.abc import Callable, Mapping

from oarlock.core.errors import BackendError
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import Kind, Object

_WATCH_SECONDS = 60


class Watch:
    """Tells when objects have changed. The caller then reads them again, so a missed event costs only time."""

    def __init__(
        self, api: Api, selectors: Mapping[Kind, str], on_change: Callable[[Object], None] | None = None
    ) -> None:
        """`on_change` gets each object as it changes, or as it last was when it is deleted."""
        self._api, self._on_change = api, on_change
        self._changed, self._closed = threading.Event(), threading.Event()
        for kind, selector in selectors.items():
            threading.Thread(target=self._watch, args=(kind, selector), daemon=True).start()

    def wait(self, timeout: float) -> bool:
        """Return whether anything has changed since the last call, waiting that long for it at most."""
        if changed := self._changed.wait(max(timeout, 0)):
            self._changed.clear()
        return changed

    def wake(self) -> None:
        self._changed.set()

    def close(self) -> None:
        self._closed.set()

    def _watch(self, kind: Kind, selector: str) -> None:
        version, query = None, {"watch": "1", "labelSelector": selector, "timeoutSeconds": _WATCH_SECONDS}
        while not self._closed.is_set():
            lines = self._api.stream(self._api.path(kind), query | {"resourceVersion": version}, _WATCH_SECONDS + 10)
            try:
                for event in map(json.loads, lines):
                    # After a 410 the version is too old, and a watch without one starts from the present.
                    version = None if event["type"] == "ERROR" else event["object"]["metadata"]["resourceVersion"]
                    if self._on_change and version:
                        self._on_change(event["object"])
                    self._changed.set()
                    if self._closed.is_set():
                        return
            except (BackendError, ConnectionError, ValueError):
                version = None
                self._changed.set()
            self._closed.wait(1)
