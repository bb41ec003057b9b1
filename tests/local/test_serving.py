"""What only a local service has: a runner, a proxy and this machine's ports and GPUs."""

import http.client
import os
import socket
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from oarlock import InvalidJobError, Probe, Resources, Service, WaitTimeoutError
from tests.serving import ECHO, echo_service, free_port, get, replica, start, update, with_env
from tests.support import eventually, is_alive


def runners():
    lines = ((each, " ".join(each.info["cmdline"] or ())) for each in psutil.process_iter(["cmdline"]))
    return [each for each, line in lines if f".run_service {os.environ['OARLOCK_HOME']}/" in line and is_alive(each)]


@pytest.fixture
def port():
    return free_port()


def test_a_runner_that_is_killed_is_replaced_and_keeps_the_replica(local, port):
    status = start(local, echo_service(local, {"WHO": "me"}))
    (runner,) = runners()
    assert {each.laddr for each in runner.net_connections() if each.status == psutil.CONN_LISTEN} == {
        ("127.0.0.1", port)
    }
    local.check_listens_on_loopback(status)
    runner.kill()
    eventually(lambda: not is_alive(runner))
    assert local.client.services.request("web", path="WHO").body == b"me"
    assert [each.pid for each in local.client.services.get("web").instances] == [status.instances[0].pid]


def test_after_a_restart_of_the_machine_the_next_command_starts_it_again(local):
    status = start(local, echo_service(local, {"WHO": "me"}))
    server = psutil.Process(status.instances[0].pid)
    for process in (*runners(), server.parent(), server):
        process.kill()
        eventually(lambda process=process: not is_alive(process))
    assert local.client.services.request("web", path="WHO").body == b"me"


def test_a_command_with_a_fixed_port_gets_that_port_and_a_notice_of_the_gap(local, port):
    job = replica(local, f'exec python -c "$ECHO" {port}', env={"ECHO": ECHO, "WHO": "old"})
    with socket.create_server(("127.0.0.1", port)), pytest.raises(InvalidJobError, match="Address already in use"):
        start(local, Service(name="web", restful_port=port, job=job))
    assert start(local, Service(name="web", restful_port=port, job=job)).url == f"http://127.0.0.1:{port}"
    update(local, "web", job=with_env(WHO="new"))
    assert get(f"127.0.0.1:{port}", "/WHO") == "new"
    assert "the old replica ends before the new one starts" in local.notices[-1]


def test_a_stopped_service_starts_again_without_its_old_revision(local):
    """A notebook's user would lose their kernels when the new revision took its place."""
    services = local.client.services
    start(local, echo_service(local))
    update(local, "web", replicas=0)
    never_ready = with_env(ECHO="import time; print('up', flush=True); time.sleep(600)")
    services.update(Service(name="web", replicas=1, job=never_ready))
    eventually(lambda: any(each.is_current for each in services.get("web").instances))
    eventually(lambda: "up" in [line.text for line in services.logs("web")])
    assert [each.is_current for each in services.get("web").instances] == [True]


def test_a_replica_gets_no_request_until_its_probe_passes(local, port):
    probe = Probe(action="httpGet", action_options={"path": "/ready"}, options={"periodSeconds": 1})
    job = replica(local, "exec python -m http.server --bind 127.0.0.1 $PORT")
    local.client.services.start(Service(name="web", restful_port=port, readiness_probe=probe, job=job))
    eventually(lambda: any("404" in line.text for line in local.client.services.logs("web")))
    with pytest.raises(WaitTimeoutError, match="does not pass its readiness check"):
        local.client.services.wait("web", timeout=0)
    with pytest.raises(ConnectionError):
        get(f"127.0.0.1:{port}", "/")
    Path("ready").touch()
    assert local.client.services.wait("web").available == 1


def test_weights_hold_for_a_client_that_keeps_its_connection(local):
    server = ECHO.replace(
        "        self.end_headers()",
        "        self.send_header('Connection', self.headers.get('Connection', ''))\n        self.end_headers()",
    )
    for version in ("a", "b"):
        start(local, echo_service(local, {"WHO": version, "ECHO": server}, version=version))
    address = local.reach(local.client.services.split("web", {"a": 90, "b": 10}))
    with closing(http.client.HTTPConnection(address)) as connection:
        answers = Counter(connection.request("GET", "/WHO") or connection.getresponse().read() for _ in range(50))
    assert answers == {b"a": 45, b"b": 5}


def test_replicas_hold_gpus_as_jobs_do(local, port, monkeypatch):
    monkeypatch.setenv("OARLOCK_GPUS", "3")
    service = echo_service(local)
    start(local, replace(service, job=replace(service.job, resources=Resources(gpus=1))))
    assert get(f"127.0.0.1:{port}", "/CUDA_VISIBLE_DEVICES") == "3"

    local.client.services.update(Service(name="web", job=with_env(WHO="new")))
    eventually(lambda: "GPU" in local.client.why("web").summary)
    assert "The earlier replicas go on serving" in local.client.why("web").details[0]
    update(local, "web", max_unavailable="1")
    assert get(f"127.0.0.1:{port}", "/WHO") == "new"

    waiting = local.submit("true", kind="job", resources=Resources(gpus=1))
    eventually(lambda: "web-" in waiting.get().reason)
    update(local, "web", replicas=0)
    waiting.wait()
    eventually(lambda: not runners())
