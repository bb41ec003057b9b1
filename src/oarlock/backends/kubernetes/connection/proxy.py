"""Connect to an API server through an HTTP or SOCKS5 proxy."""

import os
import socket
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult
from urllib.request import proxy_bypass

import python_socks
from python_socks.sync import Proxy

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote
from oarlock.runtime.kubernetes.api import CONNECT_TIMEOUT


def is_exempt(server: SplitResult) -> bool:
    """Return whether the environment's proxy does not apply, since the server is on loopback or in NO_PROXY."""
    host, exempt = server.hostname or "", os.environ.get("NO_PROXY") or os.environ.get("no_proxy", "")
    for network in ("127.0.0.0/8", "::1", *exempt.split(",")):
        with suppress(ValueError):
            if ip_address(host) in ip_network(network.strip(), strict=False):
                return True
    return host == "localhost" or bool(proxy_bypass(server.netloc))


def connect(url: str, address: tuple[str, int], title: str) -> socket.socket:
    try:
        proxy = Proxy.from_url(url if "://" in url else f"http://{url}")
    except ValueError:
        raise InvalidInputError(f"{title}: proxy {quote(url)} is not http:// or socks5:// with a port.") from None
    try:
        return proxy.connect(*address, timeout=CONNECT_TIMEOUT)
    except (python_socks.ProxyError, OSError) as error:
        raise OSError(f"through the proxy {quote(url)}: {error}") from None
