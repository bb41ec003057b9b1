"""A remote shell for mpirun that runs only commands signed with the job's key, OARLOCK_JOB_KEY.

`serve [COMMAND...]` runs on a worker, until COMMAND ends if one is given. On the launcher, mpirun calls
`run HOST WORDS...` in place of ssh, and `await HOST...` returns once all hosts answer. Unlike sshd, this needs no
user account, and ranks inherit their worker's environment and working folder.

The worker sends a nonce, which the launcher signs together with its command. So the key is never sent, and a
signature cannot be replayed.
This runs under the job's own Python, which may be old and has only its standard library.
"""

import hmac
import os
import re
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import time

NONCE, SIGNATURE = 32, 32
HEAD = struct.Struct("!i")  # The length of the data that follows, or in the last message, -1 minus the exit code.
MAX_COMMAND = 2**20
PATIENCE = 600


def sign(nonce: bytes, command: bytes) -> bytes:
    return hmac.new(os.environ["OARLOCK_JOB_KEY"].encode(), nonce + command, "sha256").digest()


def receive(peer: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:
        piece = peer.recv(length - len(data))
        if not piece:
            raise ConnectionError("the connection was closed")
        data += piece
    return data


class Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        nonce = os.urandom(NONCE)
        try:
            self.request.settimeout(10)
            self.request.sendall(nonce)
            signature = receive(self.request, SIGNATURE)
            (length,) = HEAD.unpack(receive(self.request, HEAD.size))
            command = receive(self.request, length) if 0 <= length <= MAX_COMMAND else b""
            if not hmac.compare_digest(signature, sign(nonce, command)):
                print("oarlock: refused a command from", self.client_address[0], flush=True)
                return
            self.request.settimeout(None)
            self.run(command)
        except OSError:
            return

    def run(self, command: bytes) -> None:
        child = subprocess.Popen(
            [b"sh", b"-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert child.stdout
        threading.Thread(target=self.end_with_launcher, args=(child,), daemon=True).start()
        with child.stdout as output:
            for piece in iter(lambda: os.read(output.fileno(), 2**16), b""):
                self.request.sendall(HEAD.pack(len(piece)) + piece)
        code = child.wait()
        self.request.sendall(HEAD.pack(-1 - (128 - code if code < 0 else code)))

    def end_with_launcher(self, child: "subprocess.Popen[bytes]") -> None:
        try:
            self.request.recv(1)
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGTERM)
        except OSError:
            return


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    address_family = socket.AF_INET6 if ":" in os.environ.get("OARLOCK_POD_IP", "") else socket.AF_INET


def serve(command: "list[str]") -> int:
    server = Server((os.environ.get("OARLOCK_POD_IP", "127.0.0.1"), int(os.environ["OARLOCK_MPI_PORT"])), Handler)
    print("oarlock: ready for mpirun. What its ranks print is in the launcher's log", flush=True)
    if not command:
        server.serve_forever()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    code = subprocess.call(command)
    return 128 - code if code < 0 else code


def run(host: str, text: str) -> int:
    with socket.create_connection((host, int(os.environ["OARLOCK_MPI_PORT"])), 30) as worker:
        # MPICH tells its proxies to call back at the launcher's bare host name, which other pods cannot resolve.
        command = os.fsencode(
            re.sub(r"(--control-port |--upstream-host )[^\s:]+", r"\g<1>" + worker.getsockname()[0], text)
        )
        worker.sendall(sign(receive(worker, NONCE), command) + HEAD.pack(len(command)) + command)
        worker.settimeout(None)
        while True:
            (length,) = HEAD.unpack(receive(worker, HEAD.size))
            if length < 0:
                return int(-1 - length)
            sys.stdout.buffer.write(receive(worker, length))
            sys.stdout.buffer.flush()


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
        return serve(words)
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
        print("oarlock: lost the worker", host + ":", error, file=sys.stderr)
        return 255
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
