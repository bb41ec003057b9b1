"""Connect to a server through an HTTP, HTTPS or SOCKS proxy."""

import socket
import ssl
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from python_socks import ProxyError, ProxyType
from python_socks.sync.v2 import Proxy

from oarlock.backends.kubernetes.connection.relay import as_plain_socket
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import MASK, printable, quote, shorten
from oarlock.runtime.kubernetes.api import CONNECT_TIMEOUT

# Each scheme has a protocol and a default port.
_SCHEMES = {
    "http": (ProxyType.HTTP, 80),
    "https": (ProxyType.HTTP, 443),
    "socks4": (ProxyType.SOCKS4, 1080),
    "socks5": (ProxyType.SOCKS5, 1080),
    "socks5h": (ProxyType.SOCKS5, 1080),
}


class ProxyAddress(NamedTuple):
    scheme: str
    host: str
    port: int
    user: str
    password: str

    def __repr__(self) -> str:
        return quote(f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}")


def parse(text: str, field: str) -> ProxyAddress:
    """Read a proxy's URL, in which the scheme and the port are optional. `field` says where it was written."""
    text = text.strip()
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        # An @ after the host shows that a character of the password was taken for the end of the host.
        if url.scheme in _SCHEMES and url.hostname and "@" not in url.path + url.query + url.fragment:
            # The library sends these as Latin-1, so this passes their bytes on unchanged.
            user, password = (unquote_to_bytes(each or "").decode("latin-1") for each in (url.username, url.password))
            host = url.hostname.encode("idna").decode()
            return ProxyAddress(url.scheme, host, url.port or _SCHEMES[url.scheme][1], user, password)
    except ValueError:
        pass
    shown = f"{MASK}@{text.rpartition('@')[2]}" if "@" in text else text
    raise InvalidInputError(
        f"{field} {quote(shown)} is not a proxy's URL. Write it like http://host:port, with http, https or socks5, "
        "and percent-encode any password."
    )


def connect(proxy: ProxyAddress, address: tuple[str, int], new_tls: Callable[[], ssl.SSLContext]) -> socket.socket:
    tls = None
    if proxy.scheme == "https":
        tls = new_tls()
        tls.load_default_certs()  # kubectl trusts only the server's authority, but a proxy rarely shares that.
    client = Proxy(_SCHEMES[proxy.scheme][0], proxy.host, proxy.port, proxy.user, proxy.password, proxy_ssl=tls)
    try:
        tunnel = client.connect(address[0].encode("idna").decode(), address[1], timeout=CONNECT_TIMEOUT).socket
    except ssl.SSLCertVerificationError as error:
        why = f"{error.verify_message.rstrip('.')}. If its authority is a private one, name that in SSL_CERT_FILE"
    except (ProxyError, OSError) as error:
        why = shorten(printable(str(error)), 200)
    except ValueError:  # Its message could quote the password.
        why = "its user or password has a character that this kind of proxy cannot take"
    else:
        assert isinstance(tunnel, socket.socket)
        return as_plain_socket(tunnel) if isinstance(tunnel, ssl.SSLSocket) else tunnel
    raise OSError(f"through the proxy {proxy!r}: {why}")
