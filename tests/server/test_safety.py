import re
import socket

import httpx
import psutil
import pytest

from oarlock.server import submarine
from oarlock.server.app import OWN_ROUTES
from tests.server.support import Server
from tests.support import oarlock

JOB = {"text": "version: 1\nname: job\nkind: jax\ncommand: env"}
ROUTES = [
    *(("GET", path) for path in ("/", "/openapi.json", "/static/app.js", "/notebook/local/job/lab", "/absent")),
    *((each.method, each.path) for each in OWN_ROUTES),
    *((each.method, submarine.PREFIX + each.path) for each in submarine.route),
]


def test_no_route_answers_without_the_token(server, local):
    local.submit("true", run={"suspend": True})
    ways = [("", {}), ("/t/wrong", {}), ("/t/", {}), (f"/t/{server.token[:-1]}", {}), (f"/t/{server.token}x", {})]
    ways += [("", {"Authorization": value}) for value in ("Bearer wrong", "Bearer", f"Basic {server.token}")]
    with httpx.Client(base_url=server.origin, trust_env=False) as http:
        for method, path in ROUTES:
            for prefix, headers in ways:
                url = prefix + re.sub(r"\{\w+\}", "job", path)
                response = http.request(method, url, headers=headers, params={"token": server.token}, json=JOB)
                assert (response.status_code, "token" in response.text) == (401, True), (method, url)
        assert http.get("/v1/jobs", headers={"Authorization": f"Bearer {server.token}"}).json()["total"] == 1
        assert http.get("/api/v1/experiment/ping").json()["status"] == "UNAUTHORIZED"
    assert len(ROUTES) > 40 and local.client.get("job").state == "SUSPENDED"


def test_foreign_hosts_and_origins_are_refused_even_with_the_token(server, local):
    port = server.origin.rpartition(":")[2]
    foreign = [{"Host": host} for host in ("example.org", f"127.0.0.1.example.org:{port}", "localhost@example.org")]
    foreign += [
        {"Origin": origin} for origin in ("http://example.org", "null", "http://127.0.0.1:1", f"{server.origin}0")
    ]
    for headers in foreign:
        server.call("POST v1/jobs", 403, json=JOB, headers=headers)
    assert local.client.list() == []
    server.call("GET v1/about", headers={"Origin": server.origin})
    server.call("GET v1/about", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"})  # A tunnel.


def test_an_oversized_body_is_refused_whether_it_says_its_length_or_not(server):
    assert "5 MiB" in server.call("POST v1/jobs", 413, content=b" " * (5 * 2**20 + 1))["error"]
    assert "5 MiB" in server.result("POST /experiment", 413, content=iter([b" " * 2**20] * 6))


def test_it_listens_on_loopback_and_keeps_the_token_from_logs_referrers_and_jobs(local, monkeypatch):
    monkeypatch.setenv("OARLOCK_TOKEN", "chosen-by-the-user")
    with Server() as server:
        assert server.token == "chosen-by-the-user"
        listening = psutil.Process(server.process.pid).net_connections()
        assert [each.laddr.ip for each in listening if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
        page = server.http.get(server.link.rstrip("/"), follow_redirects=True)
        assert "<title>Oarlock" in page.text and page.headers["Referrer-Policy"] == "no-referrer"
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert server.token not in server.http.get("absent").text + server.http.put("v1/jobs").text
        assert server.http.get("static/%2e%2e/guard.py").status_code == 404
        server.call("POST v1/jobs", json=JOB)
        local.client.wait("job")
        assert local.lines() and server.token not in "".join(local.lines())


def test_each_start_has_its_own_token_and_a_bad_start_says_why(server, monkeypatch):
    with Server() as other:
        assert len(other.token) >= 32 and other.token != server.token
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in oarlock("server", "--port", taken.getsockname()[1], code=1).stderr
    monkeypatch.setenv("OARLOCK_TOKEN", "hunter2/")
    said = oarlock("server", code=2).stderr
    assert "cannot stand in a link" in said and "hunter2" not in said


@pytest.mark.parametrize(
    "line",
    [
        "GET v1/jobs?limit=0",
        "GET v1/jobs?stat=a",
        "GET v1/jobs?state=a",
        "GET v1/jobs?kind=a",
        "POST v1/jobs",
        "GET v1/comparison",
    ],
)
def test_a_bad_request_is_a_400_with_its_reason(server, line):
    assert server.call(line, 400)["error"].endswith((".", "?"))
