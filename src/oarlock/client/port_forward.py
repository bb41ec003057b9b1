"""Forward a loopback port to a web server that a backend can connect to."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from oarlock.backends.protocols import Connection
from oarlock.core.errors import BackendError, InvalidInputError, OarlockError
from oarlock.core.text import Notify, format_duration

Connect = Callable[[], Connection]

_LOOPBACK = "127.0.0.1"
_TIMEOUT_SECONDS = 600  # An image may have to be pulled.
_NOTIFY_AFTER_SECONDS = 10


def wait_for_server(connect: Connect, title: str, notify: Notify) -> None:
    """Wait until the server answers an HTTP request. Raise `BackendError` after ten minutes."""
    began, last_reason = time.monotonic(), ""
    while True:
        try:
            with closing(connect()) as connection:
                connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
                if connection.recv(2**10):
                    return
            why = "it does not answer yet"
        except OSError as error:
            why = str(error.strerror or error)
        if (waited := time.monotonic() - began) > _TIMEOUT_SECONDS:
            raise BackendError(f"{title} has not started after {format_duration(waited)}: {why}.")
        if waited > _NOTIFY_AFTER_SECONDS and why != last_reason:
            notify(f"Waiting for {title}: {(last_reason := why)}.")
        time.sleep(0.3)


@contextmanager
def forward_port(connect: Connect, port: int) -> Iterator[str]:
    """Forward the port for the length of a `with`, and yield its URL. Port 0 picks a free one."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise InvalidInputError(
            f"port: {port} cannot be listened on ({error}). Give another, or leave it out."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a body would wait 40 ms behind its head.
        threading.Thread(target=_accept, args=(listener, connect), daemon=True).start()
        try:
            yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}/"
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # Closing alone does not wake the thread.


def _accept(listener: socket.socket, connect: Connect) -> None:
    with suppress(OSError):
        while True:
            threading.Thread(target=_serve, args=(listener.accept()[0], connect), daemon=True).start()


def _serve(client: socket.socket, connect: Connect) -> None:
    with client, suppress(OSError, OarlockError), closing(connect()) as server:
        threading.Thread(target=_copy_responses, args=(server, client), daemon=True).start()
        _copy(client, server)


def _copy_responses(server: Connection, client: socket.socket) -> None:
    _copy(server, client)
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)


def _copy(source: Connection, target: Connection) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
