"""The tests of services share a tiny model, a tiny server, and clients that keep asking."""

import http.client
import json
import threading
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from oarlock import Job, ModelServer, Service
from oarlock.backends.local.machine.free_ports import reserve_ports
from tests.support import PATIENCE

_HELD = ExitStack()
HANDLER = """
from pathlib import Path

def load(path):
    return float(Path(path).read_text())

def predict(factor, inputs):
    return inputs["x"] * factor
"""
REQUEST = json.dumps({"inputs": [{"name": "x", "datatype": "FP64", "shape": [1], "data": [1]}]})
ECHO = """
import http.server, os, socket, sys

class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = os.environ.get(self.path[1:], "").encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

socket.getaddrinfo(os.environ["OARLOCK_HOST"], 0)  # As python -m http.server does.
print("listening", flush=True)
http.server.ThreadingHTTPServer((os.environ["OARLOCK_HOST"], int(sys.argv[1])), Echo).serve_forever()
"""
"""This server answers a GET of /NAME with that variable."""


@cache
def free_port():
    """Return a port that no other test's service gets. This process holds it for as long as it runs."""
    return _HELD.enter_context(reserve_ports(1))[0]


def replica(site, command=None, **fields):
    """Return the job of a service's replicas, with what the backend needs."""
    job = site.job(command, kind="job", **fields)
    return replace(job, name=None, storage=fields.get("storage"))


def add_version(site, text, name="scale", **options):
    """Register a model that multiplies by the number in `text`."""
    Path("factor.txt").write_text(text)
    return site.client.models.create(name, from_path="factor.txt", **options)


def model_service(site, model="scale:1", **fields):
    Path("handler.py").write_text(HANDLER)
    server = ModelServer(handler="handler.py", **fields.pop("server", {}))
    return Service(**{"name": "api", "model": model, "server": server, "job": replica(site), **fields})


def echo_service(site, env=(), **fields):
    job = replica(site, 'exec python -c "$ECHO" $PORT', env={"ECHO": ECHO, **dict(env)})
    return Service(**{"name": "web", "restful_port": free_port(), "job": job, **fields})


def start(site, service, **options):
    status = site.client.services.start(service, **options)
    return site.client.services.wait(status.name, version=status.version, timeout=PATIENCE)


def update(site, name="api", version=None, **changes):
    site.client.services.update(Service(name=name, version=version, **changes))
    return site.client.services.wait(name, version=version, timeout=PATIENCE)


def with_env(**variables):
    return Job(kind="job", env=variables)


def predict(site, name="api", **options):
    reply = site.client.services.request(name, REQUEST, **options)
    assert reply.status == 200, reply
    return json.loads(reply.body)["outputs"][0]["data"][0]


def get(address, path):
    with closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


@contextmanager
def asking(address, name="api"):
    """Keep four clients asking for predictions, and count the answers. Two of them keep their connections open.

    None of them tries a request again, so any that is dropped is counted as its error.
    """
    answers, done = Counter(), threading.Event()

    def ask(keeps_open):
        connection = http.client.HTTPConnection(address, timeout=PATIENCE)
        while not done.wait(0.01):
            try:
                connection.request("POST", f"/v2/models/{name}/infer", REQUEST)
                answer = json.load(connection.getresponse())["outputs"][0]["data"][0]
            except Exception as error:
                answer = repr(error)
            with lock:
                answers[answer] += 1
            if not keeps_open or isinstance(answer, str):
                connection.close()

    lock, threads = threading.Lock(), [threading.Thread(target=ask, args=(at % 2,)) for at in range(4)]
    for thread in threads:
        thread.start()
    try:
        yield answers
    finally:
        done.set()
        for thread in threads:
            thread.join()
