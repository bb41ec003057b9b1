"""Read NO_PROXY as Go does, and so as kubectl does. Python's own reading differs in most forms."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network


def is_exempt(host: str, port: int, no_proxy: str) -> bool:
    """Return whether the server is on loopback, or fits an entry of the list. A malformed entry fits nothing."""
    host = _in_ascii(host.lower())
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    return any(_fits(entry.strip(), address or host, port) for entry in no_proxy.lower().split(","))


def _fits(entry: str, host: str | IPv4Address | IPv6Address, port: int) -> bool:
    if entry == "*":
        return True
    if re.fullmatch(r"[^/]+/[0-9]+", entry):
        with suppress(ValueError):
            return not isinstance(host, str) and host in ip_network(entry, strict=False)
    if with_port := re.fullmatch(r"(?:\[(.*)\]|([^:]*)):([^:]*)", entry):
        if with_port[3] not in ("", str(port)):
            return False
        entry = with_port[1] or with_port[2] or ""
    if not isinstance(host, str):
        return host == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith("." + _in_ascii(entry.partition(".")[2]))
    return bool(entry) and f".{host}".endswith("." + _in_ascii(entry))


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def _in_ascii(name: str) -> str:
    try:
        return name.encode("idna").decode()
    except UnicodeError:
        return name
