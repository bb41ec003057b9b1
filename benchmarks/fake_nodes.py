"""Nodes that run nothing. One process stands in for all of their kubelets, so that a job can have thousands of pods."""

import json
import os
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from oarlock.core.errors import BackendError
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import NODES, PODS, Object, is_being_deleted, name_of
from oarlock.runtime.kubernetes.watch import Watch

LABEL = {"fake": "yes"}
_ADDRESS, _COUNT, _PODS_EACH = "10.250.0.1", 10, 1000


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class _Logs(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        log = f"{_now()} oarlock: start of the log\n{_now()} step 1\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(log)))
        self.end_headers()
        self.wfile.write(log)

    def log_message(self, *_: object) -> None:
        pass


class Kubelets:
    """Pods run as soon as they are on a fake node, and end when they are told to."""

    def __init__(self, api: Api) -> None:
        self._api, self._pool, self._done = api, ThreadPoolExecutor(8), set[tuple[str, str]]()
        self.created: dict[str, dict[str, float]] = defaultdict(dict)
        self.running: dict[str, dict[str, float]] = defaultdict(dict)
        """For each job, these say when each replica's pod was first seen, and first seen to run."""

    def on_change(self, pod: Object) -> None:
        job = pod["metadata"]["labels"]["oarlock/job"]
        self.created[job].setdefault(name_of(pod), time.monotonic())
        phase, uid = pod["status"]["phase"], pod["metadata"]["uid"]
        if phase == "Running":
            self.running[job].setdefault(name_of(pod), time.monotonic())
        must_end = pod["spec"].get("activeDeadlineSeconds") == 1
        step = "delete" if is_being_deleted(pod) else "end" if must_end else "start"
        if "nodeName" in pod["spec"] and (step == "delete" or phase != "Failed") and (uid, step) not in self._done:
            self._done.add((uid, step))
            if step == "delete":
                self._pool.submit(self._api.delete, pod, grace=0)
            else:
                self._pool.submit(self.set_state, pod, 143 if must_end else None)

    def set_state(self, pod: Object, exit_code: int | None) -> None:
        (container,), is_running = pod["spec"]["containers"], exit_code is None
        ended = {"terminated": {"exitCode": exit_code, "startedAt": _now(), "finishedAt": _now()}}
        state = {"running": {"startedAt": _now()}} if is_running else ended
        its = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
        status = {
            "phase": "Running" if is_running else "Failed",
            "containerStatuses": [its | {"ready": is_running, "state": state}],
            "conditions": [
                {"type": kind, "status": str(is_running), "lastTransitionTime": _now()}
                for kind in ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
            ],
        }
        self._api.call("PATCH", f"{self._api.path(PODS, name_of(pod))}/status", body={"status": status})


@contextmanager
def fake_nodes(api: Api) -> Iterator[Kubelets]:
    """The nodes offer no CPU, so a driver goes to the real node. Only replicas that ask for none fit them."""
    folder, tls = Path(os.environ["TESTCLUSTER"]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.crt", folder / "server.key")
    server, closed, kubelets = ThreadingHTTPServer((_ADDRESS, 0), _Logs), threading.Event(), Kubelets(api)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.socket.listen(128)
    metadata = ({"name": f"fake-{number}", "labels": LABEL} for number in range(_COUNT))
    nodes = [api.call("POST", api.path(NODES), body={"metadata": each}) | {"kind": "Node"} for each in metadata]

    def report_status() -> None:
        while not closed.is_set():
            status = {
                "capacity": {"pods": _PODS_EACH},
                "allocatable": {"pods": _PODS_EACH},
                "addresses": [{"type": "InternalIP", "address": _ADDRESS}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
                "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": _now()}],
            }
            for node in nodes:
                with suppress(BackendError):
                    api.call("PATCH", f"{api.path(NODES, name_of(node))}/status", body={"status": status})
            closed.wait(10)

    for task in (server.serve_forever, report_status):
        threading.Thread(target=task, daemon=True).start()
    watch = Watch(api, {PODS: "oarlock/part=replica"}, kubelets.on_change)
    try:
        while "taints" in json.dumps([node["spec"] for node in api.list(NODES, "fake")]):
            time.sleep(1)
        yield kubelets
    finally:
        watch.close()
        closed.set()
        server.shutdown()
        for node in nodes:
            api.call("DELETE", api.path(NODES, name_of(node)))
