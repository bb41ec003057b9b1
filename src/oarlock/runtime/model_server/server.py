"""Run uvicorn, and drain it on SIGTERM so that no request is dropped."""

import asyncio
import gc
import os
import signal
import socket
import sys
import threading
import time
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from .exchange import Exchange
from .routes import Routes

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_IDLE_SECONDS = 2
_DRAIN_SECONDS = 18
_KEEP_ALIVE_SECONDS = 620  # This outlasts the idle limits of common load balancers, so that they close first.


def log(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def listen(host: str, port: int) -> socket.socket:
    if host in ("", "0.0.0.0") and socket.has_dualstack_ipv6():
        listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    else:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Each connection inherits this.
    return listener


def catch_stop_signals() -> socket.socket:
    """Return a socket that gets the number of each signal, even while the main thread is in the model's native code."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    os.register_at_fork(after_in_child=_restore_signals)
    return reader


def _restore_signals() -> None:
    """A signal to a process that the model has forked must end that process, and leave the server alone."""
    signal.set_wakeup_fd(-1)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


class _JoinedWrites:
    """A transport that sends a response's head and body together. Sent apart, each would wake the client or a proxy."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._pieces = transport, list[bytes]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pieces:
            asyncio.get_running_loop().call_soon(self._flush)
        self._pieces.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        self._transport.write(b"".join(self._pieces))
        self._pieces.clear()


class _Connection(H11Protocol):
    def connection_made(self, transport: Any) -> None:
        joined: Any = _JoinedWrites(transport)
        super().connection_made(joined)


class Server(uvicorn.Server):
    """Once this is constructed, uvicorn has imported all that it needs."""

    _routes: Routes

    def __init__(self) -> None:
        config = uvicorn.Config(
            self._handle,
            interface="asgi3",
            http=_Connection,  # An httptools in the user's environment need not match the uvicorn that is shipped.
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        config.load()
        super().__init__(config)
        self._in_flight = 0
        self._last_active = 0.0

    async def serve_until_drained(self, routes: Routes, listener: socket.socket, signals: socket.socket) -> None:
        self._routes = routes
        asyncio.get_running_loop().add_reader(signals, self._on_signal, signals)
        gc.freeze()  # A collection that looked at all that the model's library has imported would stall requests.
        await self.serve([listener])

    async def on_tick(self, counter: int) -> bool:
        """Tell uvicorn when to stop. Left to itself, it would close a connection on which a request is on its way."""
        if not self._routes.is_draining or self._in_flight:
            return False
        return not self.server_state.connections or time.monotonic() - self._last_active > _IDLE_SECONDS

    async def _handle(self, scope: Any, receive: Any, send: Any) -> None:
        self._in_flight += 1
        try:
            exchange = Exchange(scope, receive, send)
            response = await self._routes.answer(exchange)
            await exchange.respond(response, close=self._routes.is_draining)
        finally:
            self._in_flight -= 1
            if scope["method"] == "POST":  # Probes do not keep a draining server alive.
                self._last_active = time.monotonic()

    def _on_signal(self, signals: socket.socket) -> None:
        if set(signals.recv(64)).isdisjoint(STOP_SIGNALS) or self._routes.is_draining:
            return
        self._routes.is_draining, self._last_active = True, time.monotonic()
        log("Stopping once the open connections are done.")
        deadline = threading.Timer(_DRAIN_SECONDS, self._give_up)
        deadline.daemon = True
        deadline.start()

    def _give_up(self) -> None:
        log(f"Stopped after {_DRAIN_SECONDS} seconds of waiting. Requests left unanswered: {self._in_flight}.")
        os._exit(0)
