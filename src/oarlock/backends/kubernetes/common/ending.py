"""End pods without losing their logs."""

import base64
import time
import zlib
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

from oarlock.backends.kubernetes.common.api import CONFIG_MAPS, PODS, Api, ApiError, Object
from oarlock.backends.kubernetes.common.record import STOPPED, Layout, Run, annotate, annotations
from oarlock.backends.kubernetes.common.runs import main_container
from oarlock.core.errors import BackendError

KEPT_LINES = 200
MOST_KEPT_PODS = 32
CUT_SHORT = b"oarlock: lines may be missing here: the pod went first\n"
_KEPT_BYTES = 64 * 1024


def end_pod(api: Api, pod: Object, run: Run) -> None:
    """Have the kubelet stop it, gracefully. Unlike deleting it, a deadline leaves the pod and its log."""
    if STOPPED in annotations(pod) or "deletionTimestamp" in pod["metadata"]:
        return
    has_ended = run.state in ("SUCCEEDED", "FAILED")  # At most its sidecars are left, and its own result stands.
    api.patch(
        pod, {**annotate({STOPPED: "" if has_ended else str(int(time.time()))}), "spec": {"activeDeadlineSeconds": 1}}
    )
    if not pod["spec"].get("nodeName"):  # A deadline never fires on a pod that has no node.
        api.delete(pod)


class LogKeeper:
    """Saves the end of a pod's log in the job's ConfigMap, for when the pod is gone."""

    def __init__(self, api: Api, layout: Layout, pod: Object) -> None:
        self._api, self._layout, self._name = api, layout, pod["metadata"]["name"]
        self._query = {"container": main_container(pod, layout), "timestamps": "true", "tailLines": KEPT_LINES}
        self._lines: deque[bytes] = deque(maxlen=KEPT_LINES)

    def read(self) -> None:
        self._lines, _ = self._fetch(self._query, 20)

    def follow(self, timeout: float) -> None:
        """Read on until the container ends, which a pod that is being deleted gives little time for."""
        followed, is_whole = self._fetch(self._query | {"follow": "true"}, timeout)
        self._lines = max(followed, self._lines, key=len)
        if not is_whole or self._lines is not followed:
            self._lines.append(b"%s %s" % (datetime.now(UTC).isoformat().encode(), CUT_SHORT))

    def _fetch(self, query: Object, timeout: float) -> tuple[deque[bytes], bool]:
        """The lines, and whether the kubelet gave them to their end."""
        lines: deque[bytes] = deque(maxlen=KEPT_LINES)
        try:
            for line in self._api.stream(f"{self._api.path(PODS, self._name)}/log", query, timeout):
                if not line[:4].isdigit():  # No time in front: its complaint about a container that is gone.
                    return lines, False
                lines.append(line)
        except (BackendError, ConnectionError):
            return lines, False
        return lines, True

    def save(self) -> None:
        content = b"".join(self._lines)
        if len(content) > _KEPT_BYTES:
            content = content[-_KEPT_BYTES:].partition(b"\n")[2]
        changes = {"binaryData": {self._name: base64.b64encode(zlib.compress(content)).decode()}}
        with suppress(ApiError):  # A ConfigMap holds 1 MiB. A tail that does not fit is reported as missing.
            self._api.call("PATCH", self._api.path(CONFIG_MAPS, self._layout.id), body=changes)


def kept_logs(api: Api, layout: Layout) -> dict[str, bytes]:
    """By pod, with each line's time in front."""
    kept = (api.get(CONFIG_MAPS, layout.id) or {}).get("binaryData", {}) if layout.id else {}
    return {pod: zlib.decompress(base64.b64decode(content)) for pod, content in kept.items()}
