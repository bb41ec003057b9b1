"""Oarlock's own routes for models, services and notebooks."""

import json

import pytest

from oarlock import Service
from tests.server.serving import start_quick_lab
from tests.server.support import Server
from tests.serving import REQUEST, add_version, model_service, replica, start
from tests.support import eventually


def test_an_alias_moves_only_from_the_version_that_was_meant_and_guards_its_version(server, local):
    add_version(local, "2", alias="champion")
    local.run("echo loss=nan; echo 3 >$OARLOCK_OUTPUT_DIR/factor")
    lineage = local.client.models.create("scale", from_job="job", path="factor").lineage
    (row,) = server.call("GET v1/models")
    assert (row["version_count"], [each["number"] for each in row["model"]["versions"]]) == (2, [2])
    found = server.call("GET v1/models/scale")
    assert found["model"]["versions"][1]["lineage"]["metrics"] == {"loss": "NaN"}
    assert (found["services"], found["job_uids"]) == ([], [lineage.uid])

    alias = "v1/models/scale/aliases/champion"
    for line, code, version, reason in [
        (f"PUT {alias}?held_by=0", 409, 2, "is now version 1"),
        (f"DELETE {alias}?held_by=2", 409, 2, "is now version 1"),
        (f"PUT {alias}", 404, 9, "There is no scale:9"),
        (f"PUT {alias}", 400, -1, "version: -1"),
        ("PUT v1/models/scale/aliases/latest", 400, 2, "cannot be an alias"),
        ("DELETE v1/models/scale/aliases/other", 404, 2, "It has champion"),
        ("DELETE v1/models/scale/versions/champion", 400, 2, "version: 'champion'"),
        ("DELETE v1/models/scale/versions/1", 409, 2, "scale@champion"),
        ("GET v1/models/scal", 404, 2, "Did you mean 'scale'"),
    ]:
        assert reason in server.call(line, code, json={"version": version})["error"]
    assert local.client.models.get("scale").aliases == {"champion": 1}

    assert server.call(f"PUT {alias}?held_by=1", json={"version": 2})["aliases"] == ["champion"]
    assert server.call("DELETE v1/models/scale/versions/1")["number"] == 1
    assert server.call(f"DELETE {alias}")["aliases"] == []
    server.call(f"PUT {alias}", json={"version": 2})
    server.call("DELETE v1/models/scale/versions/2?force=true")
    assert local.client.models.get("scale").versions == ()


@pytest.mark.local_only
@pytest.mark.local_only
def test_a_service_answers_through_the_server_which_never_shows_its_token(site, monkeypatch):
    add_version(site, "2")
    site.provide_secret(monkeypatch, "api-token", "hunter2")
    status = start(site, model_service(site, server={"token_secret": "api-token"}))
    with Server() as server:
        (row,) = server.call("GET v1/services")
        assert (row["state"], row["service"]["models"], row["open_path"]) == ("RUNNING", ["scale:1"], None)
        assert [each["service"]["uid"] for each in server.call("GET v1/models/scale")["services"]] == [status.uid]
        assert "in use by api" in server.call("DELETE v1/models/scale/versions/1", 409)["error"]

        send = "POST v1/services/api/request"
        assert server.call(send, json={"body": REQUEST})["status"] == 401
        reply = server.call(send, json={"body": REQUEST, "token": "hunter2"})
        assert json.loads(reply["text"])["outputs"][0]["data"] == [2]
        assert json.loads(server.call(send, json={"token": "hunter2"})["text"])["name"] == "api"
        assert "token:" in server.call(send, 400, json={"token": "a\nb"})["error"]
        answers = [server.call(f"GET v1/services/api{part}") for part in ("", "/why", "/logs")]
        assert "is ready" in answers[1]["summary"] and answers[2]

        assert "has none named" in server.call("GET v1/services/api/logs?instance=x", 400)["error"]
        assert "no such version" in server.call("GET v1/services/api?version=v9", 404)["error"]
        for line in (send, "DELETE v1/services/api"):
            assert "Another service" in server.call(f"{line}?uid=old", 409)["error"]
        server.call(f"DELETE v1/services/api?version=v1&kind=model&uid={status.uid}")
        assert site.client.services.list() == []
        assert "hunter2" not in f"{answers} {server.stop()}"


def test_a_service_that_is_not_ready_is_refused_and_not_waited_for(server, local):
    for version, port in (("v1", 29871), ("v2", 29872)):
        job = replica(local, "sleep 600 # $PORT")
        local.client.services.start(Service(name="slow", version=version, restful_port=port, job=job))
    assert "has the versions" in server.call("POST v1/services/slow/request", 400)["error"]
    assert "is not ready yet" in server.call("POST v1/services/slow/request?version=v2", 409)["error"]


@pytest.mark.parametrize("purge", [False, True])
def test_only_the_redirect_to_a_notebook_has_its_token(server, local, purge):
    status = start_quick_lab(local)
    (row,) = server.call("GET v1/notebooks")
    redirect = server.http.get(row["open_path"])
    with local.client.notebooks.connect("lab") as link:
        assert (redirect.status_code, redirect.headers["Location"]) == (303, link)
    assert redirect.headers["Referrer-Policy"] == "no-referrer"
    log = eventually(lambda: server.call("GET v1/notebooks/lab/logs")[1:] and server.call("GET v1/notebooks/lab/logs"))
    assert [each["text"] for each in log[:2]] == ["http://127.0.0.1/lab?token=***", "JUPYTER_TOKEN=***"]
    answers = [row, log, server.call("GET v1/notebooks/lab"), server.call("GET v1/notebooks/lab/why")]
    assert server.http.get("notebook/other/lab/lab").status_code == 404
    server.call("GET v1/services/lab", 404)

    for line in ("POST v1/notebooks/lab/stop", "DELETE v1/notebooks/lab"):
        assert "Another notebook" in server.call(f"{line}?uid=old", 409)["error"]
    assert server.call(f"POST v1/notebooks/lab/stop?uid={status.uid}")["state"] == "STOPPED"
    refusal = server.http.get(row["open_path"])
    assert (refusal.status_code, "lab is stopped" in refusal.text) == (409, True)
    server.call("DELETE v1/notebooks/lab", params={"purge": purge})
    assert local.client.notebooks.list() == [] and local.notebook_folder("lab").exists() != purge
    assert link.partition("token=")[2] not in f"{answers} {server.stop()}"


def test_the_last_lines_of_a_notebook_that_has_failed_have_no_token(server, local):
    start_quick_lab(local)
    with local.client.notebooks.connect("lab") as link:
        local.kill_instance(local.client.notebooks.get("lab").instances[0])
    why = eventually(lambda: (why := server.call("GET v1/notebooks/lab/why"))["last_lines"] and why)
    assert link.partition("token=")[2] not in f"{why} {server.call('GET v1/notebooks')}"
