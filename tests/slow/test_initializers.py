"""Oarlock's own initializer, with the real huggingface_hub. A server on loopback stands in for the hub."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from oarlock import Client
from tests.resources import loaded, trainjob
from tests.support import PATIENCE, need_module, quiet

pytestmark = pytest.mark.slow

COMMIT = "0" * 40
FILES = {"config.json": b"{}", "model.safetensors": b"weights", "pytorch_model.bin": b"the same weights"}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if "/resolve/" in self.path:
            body = FILES[self.path.rpartition("/")[2]]
        elif "/tree/" in self.path:
            body = json.dumps(
                [{"type": "file", "path": n, "size": len(b), "oid": n} for n, b in FILES.items()]
            ).encode()
        else:
            body = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": n} for n in FILES]}).encode()
        self.send_response(200 if self.headers["Authorization"] == "Bearer token" else 401)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub():
    need_module("huggingface_hub")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_model_is_fetched_from_the_hub_with_its_token_and_without_a_second_copy_of_its_weights(hub, tmp_path):
    variables = {"HF_ENDPOINT": hub, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0", "ACCESS_TOKEN": "token"}
    model = {"storageUri": "hf://a/b", "env": [{"name": name, "value": value} for name, value in variables.items()]}
    manifest = trainjob("cd /workspace/model; ls; cat model.safetensors", spec={"initializer": {"model": model}})
    job = Client(notify=quiet).submit(loaded(manifest))
    job.wait(timeout=PATIENCE)
    assert [line.text for line in job.logs()] == ["config.json", "model.safetensors", "weights"]
