"""The job's pods as the driver last heard of them: from one list, then from a watch and from its own requests."""

import json
import threading
import time
from contextlib import suppress

from oarlock.core.errors import BackendError
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS, Object, name_of

_PAGE = 100
_WATCH_SECONDS = 60

# A pod takes tens of kilobytes as Python objects, so only the fields that the driver reads are kept.
_STATE = dict.fromkeys(("reason", "message", "exitCode", "startedAt", "finishedAt"))
_STATES = dict.fromkeys(("waiting", "running", "terminated"), _STATE)
_CONTAINER = {"name": None, "image": None, "restartCount": None, "state": _STATES, "lastState": _STATES}
_FIELDS: Object = {
    "metadata": dict.fromkeys(
        "name uid resourceVersion labels annotations finalizers creationTimestamp deletionTimestamp "  # noqa: SIM905
        "deletionGracePeriodSeconds".split()
    ),
    "spec": {
        "nodeName": None,
        "schedulingGates": None,
        "containers": {"name": None},
        "initContainers": {"name": None, "restartPolicy": None},
    },
    "status": dict.fromkeys(("phase", "reason", "message", "podIP", "hostIP"))
    | {
        "conditions": dict.fromkeys(("type", "status", "reason", "message")),
        "containerStatuses": _CONTAINER | {"imageID": None},
        "initContainerStatuses": _CONTAINER,
    },
}


class PodCache:
    """One thread may keep this up to date while another reads it."""

    def __init__(self, api: Api, selector: str) -> None:
        self._api, self._selector, self._lock = api, selector, threading.Lock()
        self._pods: dict[str, Object] = {}
        self._removed: dict[str, Object] = {}
        self._version: str | None = None
        self.changed = threading.Event()

    def take(self) -> tuple[dict[str, Object], list[Object]]:
        """Return the pods by name, and those that were removed since the last call, as they last were."""
        with self._lock:
            self.changed.clear()
            removed, self._removed = self._removed, {}
            return dict(self._pods), list(removed.values())

    def note(self, pod: Object, *, is_removed: bool = False) -> None:
        """Take in news of a pod, unless later news has come first, as the watch's may before a request's answer."""
        name, kept = name_of(pod), {"apiVersion": "v1", "kind": "Pod", **_only(pod, _FIELDS)}
        with self._lock:
            if (known := self._pods.get(name) or self._removed.get(name)) and _version(known) > _version(pod):
                return
            self._pods.pop(name, None)
            (self._removed if is_removed else self._pods)[name] = kept
            self.changed.set()

    def forget(self, names: list[str]) -> None:
        """Drop pods that no longer matter, so that memory does not grow with the attempts."""
        with self._lock:
            for name in names:
                self._pods.pop(name, None)

    def list_all(self) -> None:
        listed, version = set(), ""
        for page in self._api.pages(PODS, self._selector, _PAGE):
            version = page["metadata"]["resourceVersion"]
            for pod in page["items"]:
                listed.add(name_of(pod))
                self.note(pod)
        with self._lock:
            missing = [pod for name, pod in self._pods.items() if name not in listed and _version(pod) <= int(version)]
        for pod in missing:
            self.note(pod, is_removed=True)
        self._version = version

    def watch(self) -> None:
        """Keep the pods up to date, without end. They are listed again only if the server can no longer resume."""
        while True:
            with suppress(BackendError, ConnectionError, ValueError):
                if self._version is None:
                    self.list_all()
                self._watch_once()
            time.sleep(0.5)

    def _watch_once(self) -> None:
        query = {"watch": "1", "labelSelector": self._selector, "allowWatchBookmarks": "true"}
        query |= {"resourceVersion": str(self._version), "timeoutSeconds": str(_WATCH_SECONDS)}
        for event in map(json.loads, self._api.stream(self._api.path(PODS), query, _WATCH_SECONDS + 10)):
            if event["type"] == "ERROR":
                self._version = None
                return
            if event["type"] != "BOOKMARK":
                self.note(event["object"], is_removed=event["type"] == "DELETED")
            self._version = event["object"]["metadata"]["resourceVersion"]


def _version(pod: Object) -> int:
    return int(pod["metadata"]["resourceVersion"])


def _only(item: Object, fields: Object) -> Object:
    """Return those fields of the item. A field's own fields apply to each item of a list, and None keeps all of it."""
    kept = {key: item[key] for key in fields if key in item}
    for key, value in kept.items():
        if inner := fields[key]:
            kept[key] = [_only(each, inner) for each in value] if isinstance(value, list) else _only(value, inner)
    return kept
