"""Run the real bundle of the model server on loopback, and talk to it."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from oarlock.frameworks.server_bundle import model_server_bundle
from tests.support import PATIENCE, eventually

INFER = "/v2/models/m/infer"


def tensor(name="x", data=(1.0,), shape=None, datatype="FP32", **fields):
    shape = [len(data)] if shape is None else shape
    return {"name": name, "datatype": datatype, "shape": shape, "data": data, **fields}


def body(*inputs, **fields):
    return json.dumps({"inputs": inputs, **fields}).encode()


class ModelServer:
    """The server starts at once, serves under the name `m`, and is killed at the end of a `with` block."""

    def __init__(self, folder, token=None, **flags):
        self.folder = Path(folder)
        own = Path(tempfile.mkdtemp(prefix=".server-", dir=folder))
        (own / "model-server.pyz").write_bytes(model_server_bundle())
        flags = {"name": "m", "host": "127.0.0.1", "port": 0, **flags}
        arguments = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
        variables = {name: value for name, value in os.environ.items() if name != "OARLOCK_SERVING_TOKEN"}
        variables |= {} if token is None else {"OARLOCK_SERVING_TOKEN": token}
        self._log = own / "log"
        with self._log.open("w") as log:
            command = [sys.executable, own / "model-server.pyz", *arguments]
            self.process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def port(self):
        """Wait until the server listens."""

        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"(?m)^Serving .* on port (\d+)", self.log)

        return int(eventually(announced)[1])

    def last_words(self):
        """Wait for the server to fail, and return the last line of its log."""
        assert self.process.wait(PATIENCE) == 1, self.log
        return self.log.splitlines()[-1]

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, content=None, path=INFER, headers=None, connection=None):
        """Send a request, and return the connection on which `answer` reads its response."""
        connection = connection or self.connect()
        connection.request("GET" if content is None else "POST", path, content, headers or {})
        return connection

    def ask(self, content=None, path=INFER, headers=None):
        connection = self.send(content, path, headers)
        try:
            return answer(connection)
        finally:
            connection.close()

    def metric(self, name):
        text = self.ask(path="/metrics").text
        return float(re.search(rf"(?m)^oarlock_model_{name}\S* (\S+)$", text)[1])


def answer(connection):
    """Return the response, with its body as `text`, and as `json` if it is that."""
    response = connection.getresponse()
    response.text = response.read().decode()
    response.json = json.loads(response.text) if response.getheader("content-type") == "application/json" else None
    return response


def outputs(response):
    assert response.status == 200, response.text
    return {each["name"]: each["data"] for each in response.json["outputs"]}
