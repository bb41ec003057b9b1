"""Loopback ports that no other job holds."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from oarlock.backends.local.machine import LOOPBACK
from oarlock.core.errors import BackendError

_PORTS = range(20000, 30000)  # These lie below those that the kernel hands to outgoing connections.


@contextmanager
def reserve_ports(wanted: int) -> Iterator[list[int]]:
    """Reserve free TCP ports by binding the UDP ports of the same numbers.

    That leaves the TCP ports to the replicas, holds against the jobs of other users too, and ends with the
    supervisor however it dies.
    """
    start = int.from_bytes(os.urandom(4)) % len(_PORTS)
    ports: list[int] = []
    with ExitStack() as held:
        for port in (*_PORTS[start:], *_PORTS[:start]):
            if (claim := _bind(socket.SOCK_DGRAM, LOOPBACK, port)) is None:
                continue
            if (probe := _bind(socket.SOCK_STREAM, "", port)) is None:
                claim.close()
                continue
            probe.close()
            held.enter_context(claim)
            ports.append(port)
            if len(ports) == wanted:
                yield ports
                return
    raise BackendError(f"fewer than {wanted} ports from {_PORTS[0]} to {_PORTS[-1]} are free")


def _bind(kind: socket.SocketKind, host: str, port: int) -> socket.socket | None:
    bound = socket.socket(socket.AF_INET, kind)
    try:
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            return None
        raise
    return bound
