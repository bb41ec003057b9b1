"""Listen on a service's loopback port, and pass each connection on to one of its replicas."""

import asyncio
import re
import socket
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

from oarlock.backends.local.machine import LOOPBACK

_REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.1\r\n(?!(?is:.*\r\nupgrade:|upgrade:))")


class Proxy:
    """It runs in a thread of its own. With `per_request`, it asks HTTP servers to end each connection after a request.

    That makes weights hold for a client that would otherwise keep one connection, and so one version, for good.
    """

    def __init__(self, port: int, *, per_request: bool = False) -> None:
        self.connections = Counter[int]()
        """How many connections each replica's port has."""
        self.per_request = per_request
        self._weights: Mapping[int, int] = {}
        self._credit = Counter[int]()
        self._tasks: set[asyncio.Task[None]] = set()
        listener = socket.create_server((LOOPBACK, port), backlog=1024)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a body would wait 40 ms behind its head.
        threading.Thread(target=asyncio.run, args=(self._serve(listener),), daemon=True).start()

    def route(self, weights: Mapping[int, int]) -> None:
        """Send new connections to those ports, in proportion to their weights."""
        self._weights = weights

    def connect(self, client: "_End") -> None:
        self._tasks.add(task := asyncio.ensure_future(self._connect(client)))
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.get_running_loop().create_server(lambda: _Client(self), sock=listener, backlog=1024)
        await server.serve_forever()

    async def _connect(self, client: "_End") -> None:
        """A replica that has just crashed refuses the connection, and the next one gets it."""
        for port in self._ports_in_turn():
            self.connections[port] += 1
            with suppress(OSError):
                await asyncio.get_running_loop().create_connection(
                    partial(_Replica, self, port, client), LOOPBACK, port
                )
                return
            self.connections[port] -= 1
        client.transport.close()

    def _ports_in_turn(self) -> list[int]:
        """Each port earns credit by its weight, and the richest pays for the connection. That spreads turns evenly."""
        weights = self._weights
        self._credit = Counter({port: self._credit[port] + weight for port, weight in weights.items()})
        ports = [port for port, _ in self._credit.most_common()]
        for port in ports[:1]:
            self._credit[port] -= sum(weights.values())
        return ports


class _End(asyncio.Protocol):
    """One of the two connections that are joined. It reads only while the other can write."""

    transport: asyncio.Transport
    other: "_End | None" = None
    has_ended_input = False

    def data_received(self, data: bytes) -> None:
        if self.other:
            self.other.transport.write(data)

    def eof_received(self) -> bool:
        self.has_ended_input = True
        if not self.other or self.other.has_ended_input:
            return False
        with suppress(OSError):
            self.other.transport.write_eof()
        return True

    def pause_writing(self) -> None:
        if self.other:
            self.other.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.other:
            self.other.transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        if other := self.other:
            self.other = other.other = None
            other.transport.close()


class _Client(_End):
    def __init__(self, proxy: Proxy) -> None:
        self._proxy, self._is_first = proxy, proxy.per_request

    def connection_made(self, transport: Any) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.pause_reading()
        self._proxy.connect(self)

    def data_received(self, data: bytes) -> None:
        if self._is_first and (line := _REQUEST_LINE.match(data)):
            data = b"%sConnection: close\r\n%s" % (line[0], data[line.end() :])
        self._is_first = False
        super().data_received(data)


class _Replica(_End):
    def __init__(self, proxy: Proxy, port: int, client: _End) -> None:
        self._proxy, self._port, self.other = proxy, port, client

    def connection_made(self, transport: Any) -> None:
        self.transport = cast(asyncio.Transport, transport)
        assert self.other
        self.other.other = self
        self.other.transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._proxy.connections[self._port] -= 1
        super().connection_lost(exc)
