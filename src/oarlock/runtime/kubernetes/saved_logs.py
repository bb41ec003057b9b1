"""Save the ends of pods' logs in their job's ConfigMap, for when the pods are gone."""

import base64
import zlib
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

from oarlock.core.errors import BackendError
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, PODS, Object
from oarlock.runtime.kubernetes.pods import main_container
from oarlock.runtime.kubernetes.records import Layout

SAVED_LINES = 200
MAX_SAVED_LOGS = 32
CUT_SHORT = b"oarlock: lines may be missing here: the pod went first\n"
_SAVED_BYTES = 64 * 1024


def has_timestamp(line: bytes) -> bool:
    """Return False for a line that is not from the log, but the kubelet's complaint that the container is gone."""
    return line[:4].isdigit()


class LogSaver:
    """Collects the last lines of one pod's log with `read` and `follow`, until `save` stores them."""

    def __init__(self, api: Api, layout: Layout, pod: Object) -> None:
        self._api, self._layout, self._name = api, layout, pod["metadata"]["name"]
        self._query = {"container": main_container(pod, layout), "timestamps": "true", "tailLines": SAVED_LINES}
        self._lines: deque[bytes] = deque(maxlen=SAVED_LINES)

    def read(self) -> None:
        self._lines, _ = self._fetch(self._query, 20)

    def follow(self, timeout: float) -> None:
        """Read on until the container ends. Once a deleted pod has ended, its log is gone at once."""
        followed, is_whole = self._fetch(self._query | {"follow": "true"}, timeout)
        self._lines = max(followed, self._lines, key=len)
        if not is_whole or self._lines is not followed:
            self._lines.append(b"%s %s" % (datetime.now(UTC).isoformat().encode(), CUT_SHORT))

    def _fetch(self, query: Object, timeout: float) -> tuple[deque[bytes], bool]:
        """Return the lines, and whether the kubelet sent all of them."""
        lines: deque[bytes] = deque(maxlen=SAVED_LINES)
        try:
            for line in self._api.stream(f"{self._api.path(PODS, self._name)}/log", query, timeout):
                if not has_timestamp(line):
                    return lines, False
                lines.append(line)
        except (BackendError, ConnectionError):
            return lines, False
        return lines, True

    def save(self) -> None:
        content = b"".join(self._lines)
        if len(content) > _SAVED_BYTES:
            content = content[-_SAVED_BYTES:].partition(b"\n")[2]
        changes = {"binaryData": {self._name: base64.b64encode(zlib.compress(content)).decode()}}
        with suppress(ApiError):  # A ConfigMap holds 1 MiB. A tail that does not fit is reported as missing.
            self._api.call("PATCH", self._api.path(CONFIG_MAPS, self._layout.id), body=changes)


def saved_logs(api: Api, layout: Layout) -> dict[str, bytes]:
    """Return each pod's saved lines, which start with their timestamps."""
    saved = (api.get(CONFIG_MAPS, layout.id) or {}).get("binaryData", {}) if layout.id else {}
    return {pod: zlib.decompress(base64.b64decode(content)) for pod, content in saved.items()}
