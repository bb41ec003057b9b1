"""Carry one TLS connection inside another. `ssl` can wrap only a plain socket, so a thread relays to one."""

import selectors
import socket
import ssl
import threading
from contextlib import suppress

_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_BLOCK_SIZE = 2**16  # This exceeds a TLS record, so no decrypted bytes stay behind where a selector cannot see them.


def as_plain_socket(tunnel: ssl.SSLSocket) -> socket.socket:
    """Return a TCP socket that reads from and writes to the tunnel. Closing it closes the tunnel."""
    # Callers set TCP options, which the sockets of `socket.socketpair` refuse.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname(), tunnel.gettimeout())
        far, peer = listener.accept()
        while peer != near.getsockname():  # Another process must not get the tunnel.
            far.close()
            far, peer = listener.accept()
    for each in (far, tunnel):
        each.setblocking(False)
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=_relay, args=(far, tunnel), name="proxy relay", daemon=True).start()
    return near


class _Flow:
    """One direction of the relay."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source, self.sink, self.unsent, self.is_open = source, sink, b"", True

    def advance(self) -> None:
        """Pass on as much of one block as the sockets take without waiting."""
        try:
            self.unsent = self.unsent or self.source.recv(_BLOCK_SIZE)
        except _NOT_READY:
            return
        except OSError:
            pass
        if not self.unsent:
            self.is_open = False
            return
        try:
            self.unsent = self.unsent[self.sink.send(self.unsent) :]
        except _NOT_READY:
            pass
        except OSError:  # The sink has gone, but its last words may still be on their way in the other flow.
            self.unsent = b""


def _relay(local: socket.socket, tunnel: ssl.SSLSocket) -> None:
    """Run both directions in one thread, since OpenSSL does not let threads share a connection."""
    outward, inward = _Flow(local, tunnel), _Flow(tunnel, local)
    with local, tunnel:
        while outward.is_open:
            flows = [outward, inward] if inward.is_open else [outward]
            _wait(flows)
            for flow in flows:
                flow.advance()
            if inward in flows and not inward.is_open:
                with suppress(OSError):
                    local.shutdown(socket.SHUT_WR)


def _wait(flows: list[_Flow]) -> None:
    wanted: dict[socket.socket, int] = {}
    for flow in flows:
        end, event = (flow.sink, selectors.EVENT_WRITE) if flow.unsent else (flow.source, selectors.EVENT_READ)
        wanted[end] = wanted.get(end, 0) | event
    with selectors.DefaultSelector() as selector:
        for end, events in wanted.items():
            selector.register(end, events)
        selector.select()
