"""A real HTTP server that records the notifications that it gets."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support import eventually

SECRET = "hunter2-of-the-hook"
SILENCE, HANG_UP = "silence", "hang up"


class Post(NamedTuple):
    path: str
    headers: object
    body: dict


class Webhook(ThreadingHTTPServer):
    """`answers` holds a status, SILENCE or HANG_UP for each request in turn. The last one goes on being given."""

    def __init__(self, host="127.0.0.1", tls=None):
        super().__init__((host, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}/{SECRET}"
        self.posts, self.answers, self.closed = [], [200], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender may have given up before it is answered."""

    def first(self):
        return eventually(lambda: self.posts)[0].body


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        answer = server.answers[min(len(server.posts), len(server.answers) - 1)]
        server.posts.append(Post(self.path, self.headers, json.loads(body, parse_constant=_refuse)))
        if answer == SILENCE:
            server.closed.wait()
            answer = 200  # A sender that still waits must not try again, when the port may be another test's.
        if answer != HANG_UP:
            self.send_response(answer)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        """The tests read `posts` instead."""


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")
