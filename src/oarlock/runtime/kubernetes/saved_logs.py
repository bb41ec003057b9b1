"""Read the ends of pods' logs, and save them in their job's ConfigMap for when the pods are gone."""

import base64
import zlib
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from oarlock.core.blame import DEEP_LINES, find_buried_error
from oarlock.core.errors import BackendError
from oarlock.core.packages import LOG_SUFFIX
from oarlock.core.states import Cause
from oarlock.core.text import as_displayed
from oarlock.runtime.kubernetes import saved_data
from oarlock.runtime.kubernetes.api import Api, ApiError, UnreachableError, in_parallel
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, PODS, Object, name_of
from oarlock.runtime.kubernetes.pods import is_unreachable, main_container
from oarlock.runtime.kubernetes.records import Layout, PodRun

SAVED_LINES = 200
MAX_SAVED_LOGS = 32
NODE_SECONDS = 6
"""A node that has not begun to send a log after this long counts as not answering."""
LOG_START = "oarlock: start of the log"
"""run.sh prints this first, so a log without it has lost its start."""
SILENT_MARK, PRINTING_MARK = "oarlock: silent for the stall timeout", "oarlock: printing again"
"""run.sh prints these for the driver's `StallWatch`."""
CUT_SHORT = b"oarlock: lines may be missing here: the pod went first\n"
_SAVED_BYTES = 64 * 1024
_DEEP_BYTES = 1024 * 1024
_ROOM = 600 * 1024
_CONFIG_MAP_BYTES = 1000 * 1024  # A ConfigMap holds 1 MiB, and this one has the job's scripts and results too.


def has_timestamp(line: bytes) -> bool:
    """Return False for a line that is not from the log, but the kubelet's complaint that the container is gone."""
    return line[:4].isdigit()


def is_nodes_fault(error: Exception) -> bool:
    """Return whether a request for a log failed as it does when the API server cannot reach the pod's node."""
    return isinstance(error, UnreachableError) or (isinstance(error, ApiError) and error.code >= 500)


def silent_nodes(api: Api, pods: list[Object]) -> set[str]:
    """Return those of the pods' nodes that do not answer. Kubernetes takes about 50 seconds to notice that itself."""

    def is_silent(pod: Object) -> bool:
        query = {"container": pod["spec"]["containers"][0]["name"], "tailLines": 1, "limitBytes": 1}
        try:
            list(api.stream(f"{api.path(PODS, name_of(pod))}/log", query, NODE_SECONDS, within=NODE_SECONDS))
        except (BackendError, ConnectionError) as error:
            return is_nodes_fault(error)
        return False

    marked = {pod["spec"]["nodeName"] for pod in pods if is_unreachable(pod)}
    others = {node: pod for pod in pods if (node := pod["spec"].get("nodeName")) and node not in marked}
    return marked | {
        node for node, silent in zip(others, in_parallel(is_silent, [*others.values()]), strict=True) if silent
    }


class LogEnd:
    """The last lines of one pod's log, which `read` and `follow` collect."""

    def __init__(self, api: Api, layout: Layout, pod: Object, *, deep: bool = False) -> None:
        self._max_lines, self._max_bytes = (DEEP_LINES, _DEEP_BYTES) if deep else (SAVED_LINES, _SAVED_BYTES)
        self._api, self.pod = api, name_of(pod)
        self._query = {"container": main_container(pod, layout), "timestamps": "true", "tailLines": self._max_lines}
        self._lines: deque[bytes] = deque(maxlen=self._max_lines)
        self.node_answers = not is_unreachable(pod)

    def read(self) -> "LogEnd":
        self._lines, _ = self._fetch(self._query, 20)
        return self

    def follow(self, timeout: float) -> None:
        """Read on until the container ends. Once a deleted pod has ended, its log is gone at once."""
        followed, is_whole = self._fetch(self._query | {"follow": "true"}, timeout)
        self._lines = max(followed, self._lines, key=len)
        if self._lines and (not is_whole or self._lines is not followed):
            self._lines.append(b"%s %s" % (datetime.now(UTC).isoformat().encode(), CUT_SHORT))

    def content(self) -> bytes:
        """Return the lines, each with its timestamp."""
        content = b"".join(self._lines)
        return content[-self._max_bytes :].partition(b"\n")[2] if len(content) > self._max_bytes else content

    def _fetch(self, query: Object, timeout: float) -> tuple[deque[bytes], bool]:
        """Return the lines, and whether the kubelet sent all of them."""
        lines: deque[bytes] = deque(maxlen=self._max_lines)
        if not self.node_answers:
            return lines, False
        try:
            for line in self._api.stream(f"{self._api.path(PODS, self.pod)}/log", query, timeout, within=NODE_SECONDS):
                if not has_timestamp(line):
                    return lines, False
                lines.append(line)
        except (BackendError, ConnectionError) as error:
            self.node_answers = not is_nodes_fault(error)
            return lines, False
        return lines, True


def read_log_ends(
    api: Api, layout: Layout, pods: list[Object], failed: Collection[str | None] = ()
) -> dict[str, bytes]:
    """Return the last lines of each pod that has any to give, by the pod's name.

    If the error of a pod that `failed` names lies further back, that pod's lines reach back to it.
    """
    read = in_parallel(lambda pod: LogEnd(api, layout, pod).read(), pods[:MAX_SAVED_LOGS])
    ends = {end.pod: content for end in read if (content := end.content())}
    by_name, deep = {name_of(pod): pod for pod in pods}, {}

    def deep_tail(name: str) -> list[str]:
        if LOG_START.encode() in ends[name]:  # The whole log has been read.
            return []
        deep[name] = LogEnd(api, layout, by_name[name], deep=True).read().content()
        return _texts(deep[name])

    if buried := find_buried_error(
        (name for name in ends if name in failed), lambda name: _texts(ends[name]), deep_tail
    ):
        name, count = buried
        ends[name] = b"".join(line + b"\n" for line in deep[name].removesuffix(b"\n").split(b"\n")[-count:])
    return ends


def last_lines_of(run: PodRun, ends: Mapping[str, bytes]) -> list[str]:
    """Return what the run printed last: from the end of its log, or else the little that its pod's status held."""
    content = b"" if run.cause is Cause.SETUP else ends.get(str(run.pod), b"")
    lines = _texts(content) or run.tail.splitlines()
    marks = (LOG_START, SILENT_MARK, PRINTING_MARK)
    return [line for line in lines if line not in marks and not line.endswith(LOG_SUFFIX)]


def _texts(content: bytes) -> list[str]:
    texts = (line.partition(b" ")[2] + b"\n" for line in content.split(b"\n") if line)
    return [as_displayed(text) for text in texts if text != CUT_SHORT]


def save_logs(api: Api, layout: Layout, ends: Mapping[str, bytes], drop: Collection[str | None] = ()) -> None:
    """Add the ends of logs to those that are saved. Where room is short, the first of them count most, then the old."""
    if not ends:
        return
    with suppress(ApiError):  # A log that could not be saved is reported as missing.
        config_map = api.get(CONFIG_MAPS, layout.id) or {}
        old = config_map.get("binaryData", {})
        new = {pod: base64.b64encode(zlib.compress(content)).decode() for pod, content in ends.items()}
        changes: dict[str, str | None] = {pod: None for pod in old if pod in drop}
        room = min(_ROOM, _CONFIG_MAP_BYTES - sum(len(text.encode()) for text in config_map.get("data", {}).values()))
        for pod, packed in (
            new | {pod: packed for pod, packed in old.items() if pod not in new and pod not in drop}
        ).items():
            room -= len(packed) * 3 // 4
            if room < 0 or pod in new:
                changes[pod] = packed if room >= 0 else None
        api.call("PATCH", api.path(CONFIG_MAPS, layout.id), body={"binaryData": changes})


def saved_logs(api: Api, layout: Layout) -> dict[str, bytes]:
    """Return each pod's saved lines, which start with their timestamps."""
    saved = saved_data.load(api, layout, "binaryData")
    return {pod: zlib.decompress(base64.b64decode(content)) for pod, content in saved.items()}
