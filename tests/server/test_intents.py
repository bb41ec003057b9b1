"""A request acts on the job or cron that its sender means, and once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from oarlock import Client, Schedule, State, dump_job
from oarlock.server import api
from tests.server.support import Server

HELD = {"run": {"suspend": True}}


def test_every_route_that_acts_on_a_name_refuses_another_uid(server, site):
    job, cron = site.submit("true", **HELD).submitted, site.submit("true", name="c", schedule=Schedule(cron="@yearly"))
    routes = [f"{each.method} {each.path[1:]}" for each in api.route if each.method != "GET" and "{" in each.path]
    assert len(routes) >= 10
    for line in routes:
        problem = server.call(line.format(name="c" if "crons" in line else "job"), 409, params={"uid": "other"})
        assert "has taken the name" in problem["error"]
    assert [(each.uid, each.state) for each in site.client.list()] == [(job.uid, State.SUSPENDED)]
    assert not site.client.crons.get("c").suspended
    server.call(f"DELETE v1/jobs/job?uid={job.uid}")
    server.call(f"DELETE v1/crons/c?uid={cron.submitted.uid}")
    assert site.client.list() == site.client.crons.list() == []


def test_requests_with_one_key_make_one_job_even_at_the_same_time(server, site):
    body = {"text": dump_job(site.job("true", name=None, **HELD)), "key": "a"}
    assert server.call("POST v1/jobs", json=body | {"dry_run": True})["made"] == []
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: server.call("POST v1/jobs", json=body), range(4)))
    (job,) = site.client.list()
    assert [answer["made"][0]["name"] for answer in answers] == [job.name] * 4
    assert "different request" in server.call("POST v1/jobs", 400, json=body | {"replace": True})["error"]
    server.call(f"POST v1/jobs/{job.name}/rerun?key=a", 400)
    server.call(f"POST v1/jobs/{job.name}/stop?unknown=1")  # Release 0.1.0 allowed that.
    server.call("POST v1/jobs", json=body | {"key": "b"})
    assert len(site.client.list()) == 2


def test_a_key_repeats_an_error_too_and_a_restart_shows(server, local):
    body = {"text": dump_job(local.job("true")), "key": "a"}
    local.run("true")
    refusal = server.call("POST v1/jobs", 409, json=body)
    local.client.delete("job")
    assert server.call("POST v1/jobs", 409, json=body) == refusal and local.client.list() == []
    with Server() as other:
        assert other.call("GET v1/about")["instance"] != server.call("GET v1/about")["instance"]


def test_an_error_says_what_became_of_the_earlier_jobs_of_a_file(server, local):
    local.run("true", name="second")
    text = "---\n".join(dump_job(local.job("true", name=name)) for name in ("first", "second"))
    assert server.call("POST v1/jobs", 409, json={"text": text})["notices"] == [
        "first, earlier in the file, is taken back."
    ]


@pytest.mark.cluster
def test_what_would_be_replaced_is_looked_for_in_the_files_namespace(server, cluster):
    namespace = f"{cluster.namespace}-other"
    cluster.kubectl("create", "namespace", namespace)
    job = cluster.job("true", namespace=namespace, storage=None, **HELD)
    old, body = cluster.client.submit(job).submitted, {"text": dump_job(job), "replace": True}
    (found,) = server.call("POST v1/jobs", json=body | {"dry_run": True})["would_replace"]
    assert found["uid"] == old.uid and namespace in found["location"]
    server.call("POST v1/jobs", 409, json=body | {"replace_only": []})
    server.call("POST v1/jobs", json=body | {"replace_only": [old.uid]})
    assert Client(namespace=namespace).get("job").uid != old.uid
