"""Ask a local replica whether it is ready, as the kubelet would."""

import http.client
import socket
from contextlib import closing

from oarlock.backends.local.machine import LOOPBACK
from oarlock.job.schema import JsonObject


def is_ready(probe: JsonObject, port: int) -> bool:
    """Any other kind of probe than a plain httpGet only needs the port to be open."""
    timeout = probe.get("timeoutSeconds") or 1
    try:
        if not is_plain_http(probe):
            socket.create_connection((LOOPBACK, port), timeout).close()
            return True
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=timeout)) as connection:
            connection.request("GET", "/" + probe["httpGet"].get("path", "").removeprefix("/"))
            return 200 <= connection.getresponse().status < 400
    except (OSError, ValueError, http.client.HTTPException):
        return False


def is_plain_http(probe: JsonObject) -> bool:
    return "httpGet" in probe and probe["httpGet"].get("scheme", "HTTP").upper() == "HTTP"
