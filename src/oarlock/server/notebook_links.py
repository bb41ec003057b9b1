"""Lead a browser to a notebook. The redirect that does so is the only answer that holds a notebook's token."""

import threading
from contextlib import ExitStack
from typing import NamedTuple

from oarlock.client.jobs import Client
from oarlock.core.errors import ServiceNotFoundError
from oarlock.core.text import quote
from oarlock.job.serving_status import ServiceStatus
from oarlock.server.targets import require_available

NOTEBOOK_PATH = "/notebook/{namespace}/{name}/lab"


class _Link(NamedTuple):
    instances: tuple[str, ...]
    url: str
    forwarding: ExitStack


def notebook_path(status: ServiceStatus) -> str:
    """Return the path on this server that opens the notebook."""
    return NOTEBOOK_PATH.format(namespace=_namespace(status), name=status.name)


class NotebookLinks:
    """For a cluster, each link is a port that the server forwards until it stops or deletes the notebook, or exits."""

    def __init__(self, client: Client) -> None:
        self._client, self._lock, self._links = client, threading.RLock(), dict[str, _Link]()

    def open(self, namespace: str, name: str) -> str:
        """Return the notebook's loopback link, with its token. One that is not ready is refused, not waited for."""
        status = self._client.notebooks.get(name)
        if namespace != _namespace(status):
            raise ServiceNotFoundError(f"{name} is not in {quote(namespace)}. Open {notebook_path(status)}.")
        require_available(status)
        instances = (status.uid, *(each.name for each in status.instances if each.is_ready))
        with self._lock:
            if name not in self._links or self._links[name].instances != instances:
                self.close(name)
                forwarding = ExitStack()
                url = forwarding.enter_context(self._client.notebooks.connect(name))
                self._links[name] = _Link(instances, url, forwarding)
            return self._links[name].url

    def close(self, name: str) -> None:
        with self._lock:
            if link := self._links.pop(name, None):
                link.forwarding.close()


def _namespace(status: ServiceStatus) -> str:
    return status.namespace or "local"
