"""Run a command in a pod, or connect to one of its ports, over the API server's WebSocket."""

import json
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from urllib.parse import urlencode, urlsplit

import websocket

from oarlock.core.errors import BackendError
from oarlock.core.text import output_text
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.objects import PODS, Object

_V4 = "v4.channel.k8s.io"
# Each message starts with its channel.
_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255
_PING_SECONDS = 5.0  # kubectl pings as often.


class _Stream:
    """A WebSocket that pings while it waits for a message, since load balancers drop a silent connection."""

    def __init__(self, opened: websocket.WebSocket) -> None:
        self._socket, self._is_waiting, self._closed = opened, False, threading.Event()
        opened.settimeout(None)
        threading.Thread(target=self._ping, name="stream pings", daemon=True).start()

    def send_binary(self, message: bytes) -> None:
        self._socket.send_binary(message)

    def recv(self) -> str | bytes:
        self._is_waiting = True
        try:
            return self._socket.recv()
        finally:
            self._is_waiting = False

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            self._socket.abort()  # type: ignore[no-untyped-call, unused-ignore]
        self._socket.shutdown()  # type: ignore[no-untyped-call, unused-ignore]

    def _ping(self) -> None:
        with suppress(OSError, websocket.WebSocketException):
            while not self._closed.wait(_PING_SECONDS):
                # A server that has finished answers a ping with a reset, which drops what a slow reader has yet to get.
                if self._is_waiting:
                    self._socket.ping()


def _open(api: Api, pod: str, path: str, purpose: str, protocols: list[str]) -> _Stream:
    server = urlsplit(api.access.server)
    try:
        connection: websocket.WebSocket = websocket.create_connection(
            f"ws://{server.netloc}{server.path.rstrip('/')}{api.path(PODS, pod)}/{path}",
            socket=api.access.connect(),  # This has the TLS and the proxy already.
            header=api.access.headers(),
            subprotocols=protocols,
            suppress_origin=True,
        )
    except websocket.WebSocketBadStatusException as error:
        message = f"cannot {purpose} pod {pod}"
        with suppress(ValueError, LookupError, TypeError):
            message = json.loads(error.resp_body or "")["message"]
        raise ApiError(error.status_code, message, api.access.title) from None
    except (OSError, websocket.WebSocketException) as error:
        raise BackendError(f"Cannot {purpose} pod {pod} of {api.access.title}: {error}.") from None
    return _Stream(connection)


class PodPort:
    """A connection to a port on a pod's own loopback."""

    def __init__(self, api: Api, pod: str, port: int) -> None:
        self._socket = _open(api, pod, f"portforward?ports={port}", "forward a port of", [_V4])
        self._greetings = 2  # The channels for data and errors each begin with the port's number.

    def sendall(self, data: bytes, /) -> None:
        try:
            self._socket.send_binary(b"\0" + data)
        except websocket.WebSocketException as error:
            raise ConnectionError(error) from None

    def recv(self, most: int, /) -> bytes:
        with suppress(websocket.WebSocketException):
            while isinstance(message := self._socket.recv(), bytes):
                if self._greetings:
                    self._greetings -= 1
                elif message[:1] != b"\0":
                    raise ConnectionRefusedError("it does not listen yet")
                elif message[1:]:
                    return message[1:]
        return b""

    def close(self) -> None:
        self._socket.close()


class CommandError(BackendError):
    def __init__(self, exit_code: int, stderr: str) -> None:
        super().__init__(stderr or f"A helper exited with code {exit_code}.")
        self.exit_code, self.stderr = exit_code, stderr


class ExecSession:
    """A command that runs in a container of a pod."""

    def __init__(self, api: Api, pod: str, container: str, command: Sequence[str], **streams: bool) -> None:
        wanted = {name: "true" for name, on in {"stdout": True, "stderr": True, **streams}.items() if on}
        query = urlencode({"container": container, "command": command, **wanted}, doseq=True)
        self.exit_code: int | None = None
        self._socket = _open(api, pod, f"exec?{query}", "run a command in", ["v5.channel.k8s.io", _V4])

    def send(self, channel: int, data: bytes) -> None:
        with suppress(OSError, websocket.WebSocketException):
            self._socket.send_binary(bytes([channel]) + data)

    def send_input(self, data: bytes) -> None:
        self.send(_STDIN, data)

    def end_input(self) -> None:
        self.send(_CLOSE, bytes([_STDIN]))

    def output(self) -> Iterator[tuple[int, bytes]]:
        """Yield pieces of stdout and stderr, each after its channel, until the command ends."""
        try:
            while self.exit_code is None:
                message = self._socket.recv()
                if not isinstance(message, bytes):
                    raise websocket.WebSocketConnectionClosedException
                if message[:1] == bytes([_STATUS]) and message[1:]:
                    self.exit_code = _exit_code(json.loads(message[1:]))
                elif message[1:]:
                    yield message[0], message[1:]
        except (OSError, websocket.WebSocketException):
            raise BackendError("The connection to the pod was lost before the command had ended.") from None
        finally:
            self._socket.close()

    def stdout(self) -> Iterator[bytes]:
        """Yield pieces of stdout. Raises `CommandError` if the command fails."""
        errors = b""
        for channel, data in self.output():
            if channel == _STDOUT:
                yield data
            else:
                errors += data
        if self.exit_code:
            raise CommandError(self.exit_code, output_text(errors).strip())


def _exit_code(status: Object) -> int:
    for cause in status.get("details", {}).get("causes", ()):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    if status.get("status") != "Success":
        raise BackendError(f"The command could not be run: {status.get('message')}")
    return 0


def interact(api: Api, pod: str, container: str, command: Sequence[str]) -> int:
    """Run a command on this process's own streams."""
    terminal = os.isatty(0) and os.isatty(1)
    session = ExecSession(api, pod, container, command, stdin=True, tty=terminal, stderr=not terminal)

    def pass_input() -> None:
        with suppress(OSError):
            while data := os.read(0, 2**15):
                session.send_input(data)
        session.end_input()

    def resize() -> None:
        columns, lines = os.get_terminal_size(1)
        session.send(_RESIZE, json.dumps({"Width": columns, "Height": lines}).encode())

    with ExitStack() as restore:
        if terminal:
            restore.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSADRAIN)
            resize()
            with suppress(ValueError):  # Only the main thread may handle signals.
                earlier = signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(target=resize).start())
                restore.callback(signal.signal, signal.SIGWINCH, earlier)
        threading.Thread(target=pass_input, daemon=True).start()
        for channel, data in session.output():
            stream = sys.stderr if channel == _STDERR else sys.stdout
            stream.buffer.write(data)
            stream.buffer.flush()
    return session.exit_code or 0
