"""Open a TCP connection to a server, through the proxy that applies to it."""

import os
import socket
import ssl
from collections.abc import Callable

from oarlock.backends.kubernetes import connection
from oarlock.runtime.kubernetes.api import CONNECT_TIMEOUT


def connect(
    scheme: str, address: tuple[str, int], title: str, proxy_tls: Callable[[], ssl.SSLContext], proxy_url: str = ""
) -> socket.socket:
    """Use `proxy_url`, or else the environment's proxy for the scheme. Only an https:// proxy calls `proxy_tls`."""
    field = "proxy-url"
    if not proxy_url:
        field, proxy_url = _variable(f"{scheme}_proxy")
        if not proxy_url or connection.no_proxy.is_exempt(*address, _variable("no_proxy")[1]):
            return socket.create_connection(address, CONNECT_TIMEOUT)
    return connection.proxy.connect(connection.proxy.parse(proxy_url, f"{title}: {field}"), address, proxy_tls)


def _variable(name: str) -> tuple[str, str]:
    """Return the name and value of a variable. Its upper-case spelling wins, unless that is empty."""
    name = name.upper() if os.environ.get(name.upper()) else name
    return name, os.environ.get(name, "")
