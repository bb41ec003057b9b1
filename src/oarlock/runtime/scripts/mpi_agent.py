"""A remote shell for mpirun that runs only commands signed with the job's key, OARLOCK_JOB_KEY.

`serve [COMMAND...]` runs on a worker, until COMMAND ends if one is given. On the launcher, mpirun calls
`run HOST WORDS...` in place of ssh, and `await HOST...` returns once all hosts answer. Unlike sshd, this needs no
user account, and ranks inherit their worker's environment and working folder. `execute TEXT` runs one command for a
caller on the same machine, whose connection is the standard input.

The worker sends a nonce, which the launcher signs together with its command. So the key is never sent, and a
signature cannot be replayed.
This runs under the job's own Python, which may be old and has only its standard library.
"""

import contextlib
import hmac
import json
import os
import re
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO, Any, Callable  # noqa: UP035 (an old Python cannot subscript the newer name)

Output = Callable[[int, bytes], None]  # It gets STDOUT or STDERR, and a piece of that stream.

NONCE, SIGNATURE = 32, 32
HEAD = struct.Struct("!BI")  # A message's channel, and the length of the data that follows.
STDIN, STDOUT, STDERR, EXIT, COMMAND, JOIN = range(6)
MAX_LENGTH = 2**20
PATIENCE, CONNECT_PATIENCE = 600, 60
LOST = 255  # This is ssh's exit code for a host that it cannot reach.


def folder() -> Path:
    return Path(os.environ["OARLOCK_MPI_FOLDER"])


def sign(nonce: bytes, channel: int, data: bytes) -> bytes:
    key = os.environ.get("OARLOCK_JOB_KEY") or (folder() / "key").read_text()  # See wrap_launcher.py for the file.
    return hmac.new(key.encode(), nonce + bytes([channel]) + data, "sha256").digest()


def receive_exactly(peer: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:
        piece = peer.recv(length - len(data))
        if not piece:
            raise ConnectionError("the connection was closed")
        data += piece
    return data


def send(peer: socket.socket, channel: int, data: bytes) -> None:
    peer.sendall(HEAD.pack(channel, len(data)) + data)


def receive(peer: socket.socket) -> "tuple[int, bytes]":
    channel, length = HEAD.unpack(receive_exactly(peer, HEAD.size))
    if length > MAX_LENGTH:
        raise ConnectionError("a message was too long")
    return channel, receive_exactly(peer, length)


def send_signed(peer: socket.socket, channel: int, data: bytes) -> None:
    peer.sendall(sign(receive_exactly(peer, NONCE), channel, data))
    send(peer, channel, data)
    hold_open(peer)


def receive_signed(peer: socket.socket, channel: int) -> bytes:
    """Return the first message of a connection. Raise `PermissionError` unless it was signed for this channel."""
    nonce = os.urandom(NONCE)
    peer.settimeout(10)
    peer.sendall(nonce)
    signature, (_, data) = receive_exactly(peer, SIGNATURE), receive(peer)
    if not hmac.compare_digest(signature, sign(nonce, channel, data)):
        say("refused a request from", peer.getpeername()[0])
        raise PermissionError
    hold_open(peer)
    return data


def hold_open(peer: socket.socket) -> None:
    """Let a connection be silent for any time, but have it break within a minute if the peer's machine is lost."""
    peer.settimeout(None)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 6)):
        if hasattr(socket, name):
            peer.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def say(*words: object) -> None:
    write(STDERR, " ".join(["oarlock:", *map(str, words)]).encode(errors="replace") + b"\n")


def write(channel: int, data: bytes) -> None:
    stream = sys.stdout.buffer if channel == STDOUT else sys.stderr.buffer
    stream.write(data)
    stream.flush()


def in_background(function: "Callable[..., object]", *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def exit_code(returned: int) -> int:
    """Return a process's exit code as a shell reports it."""
    return 128 - returned if returned < 0 else returned


def shell(command: str) -> "list[str]":
    """Return the words that run a command. Launchers write theirs for a login shell, which is usually bash."""
    return [shutil.which("bash") or "sh", "-c", command]


def execute(caller: socket.socket, command: str) -> None:
    """Run a command for the other end of a connection, and end it if that goes away."""
    pipe, sending = subprocess.PIPE, threading.Lock()
    child = subprocess.Popen(shell(command), bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)

    def pass_on(channel: int, stream: "IO[bytes]") -> None:
        with stream, contextlib.suppress(OSError):
            for piece in iter(lambda: stream.read(2**16), b""):
                with sending:
                    send(caller, channel, piece)

    feeder = in_background(feed, caller, child)
    for reader in [in_background(pass_on, STDOUT, child.stdout), in_background(pass_on, STDERR, child.stderr)]:
        reader.join()
    with contextlib.suppress(OSError):
        send(caller, EXIT, bytes([exit_code(child.wait())]))
    feeder.join()  # Closing with input unread would reset the connection, and might lose the exit code.


def feed(caller: socket.socket, child: "subprocess.Popen[bytes]") -> None:
    assert child.stdin
    with child.stdin as stdin, contextlib.suppress(OSError):
        while True:
            piece = receive(caller)[1]
            if not piece:
                stdin.close()
            with contextlib.suppress(BrokenPipeError):
                while piece:
                    piece = piece[stdin.write(piece) :]
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)


class Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with contextlib.suppress(OSError):
            execute(self.request, os.fsdecode(receive_signed(self.request, COMMAND)))


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN
    address_family = socket.AF_INET6 if ":" in os.environ.get("OARLOCK_POD_IP", "") else socket.AF_INET

    def __init__(self, port: int, handler: "Callable[..., socketserver.BaseRequestHandler]") -> None:
        super().__init__((os.environ.get("OARLOCK_POD_IP", "127.0.0.1"), port), handler)


def serve(command: "list[str]", server: Server) -> int:
    if not command:
        say("ready for the launcher. What its ranks print is in the launcher's log")
        server.serve_forever()
    in_background(server.serve_forever)
    return exit_code(subprocess.call(command))


def elastic_hosts() -> "dict[str, Any]":
    """Return the address of each worker that has joined an elastic job, or None for one that has left."""
    try:
        return dict(json.loads((folder() / "addresses.json").read_text()))
    except FileNotFoundError:
        return {}


def connect(host: str) -> socket.socket:
    """Connect to a host's agent. One that has not announced itself may still be starting, so it is given time."""
    announced = elastic_hosts()
    if host in announced:
        if not announced[host]:
            raise ConnectionError("it has left the job")
        return socket.create_connection(tuple(announced[host]), 30)
    deadline = time.monotonic() + CONNECT_PATIENCE
    while True:
        try:
            return socket.create_connection((host, int(os.environ["OARLOCK_MPI_PORT"])), 30)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def run(host: str, text: str, output: Output = write, *, has_input: bool = False) -> int:
    """Run shell text on a host, and return its exit code."""
    with connect(host) as worker:
        # MPICH tells its proxies to call back at the launcher's bare host name, which other pods cannot resolve.
        command = re.sub(r"(--control-port |--upstream-host )[^\s:]+", r"\g<1>" + worker.getsockname()[0], text)
        send_signed(worker, COMMAND, os.fsencode(command))
        return follow(worker, output, has_input=has_input)


def follow(worker: socket.socket, output: Output, *, has_input: bool) -> int:
    """Pass on the input and output of a command that has been started, and return its exit code."""
    in_background(send_input, worker, has_input)
    while True:
        channel, data = receive(worker)
        if channel == EXIT:
            return data[0]
        output(channel, data)


def send_input(worker: socket.socket, has_input: bool) -> None:
    with contextlib.suppress(OSError):
        for piece in iter(lambda: os.read(0, 2**16), b"") if has_input else ():
            send(worker, STDIN, piece)
    with contextlib.suppress(OSError):
        send(worker, STDIN, b"")


def report_lost(host: str, error: OSError) -> int:
    say("lost the worker", host + ":", error)
    return LOST


def wait_for(host: str, deadline: float) -> None:
    while True:
        try:
            run(host, "true")
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def main(verb: str, words: "list[str]") -> int:
    if verb == "serve":
        return serve(words, Server(int(os.environ["OARLOCK_MPI_PORT"]), Handler))
    if verb == "execute":
        execute(socket.fromfd(0, socket.AF_UNIX, socket.SOCK_STREAM), words[0])
        return 0
    host, deadline = "", time.monotonic() + PATIENCE
    try:
        if verb == "run":
            while words[0].startswith("-"):  # Skip the options that are meant for ssh.
                del words[: 2 if words[0] in ("-o", "-p", "-i", "-l") else 1]
            host = words[0]
            return run(host, " ".join(words[1:]))
        for host in words:
            if host != "localhost":
                wait_for(host, deadline)
    except OSError as error:
        return report_lost(host, error)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
