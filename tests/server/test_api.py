"""Our own routes."""

from pathlib import Path

from oarlock import Schedule, dump_job
from tests.evaluations import submit_evaluation
from tests.server.history import add_finished_jobs
from tests.server.support import Server
from tests.support import FOREVER, eventually, oarlock


def test_a_job_from_submit_to_delete_on_either_backend(site):
    command = f"printf '1%%\\r2%%\\r\\033[31mdone\\n'; echo step=1 loss=nan; echo step=2 loss=1; {FOREVER}"
    job = site.job(command, env={"API_TOKEN": "hunter2"}, run={"grace_period": "1s"})
    with Server() as server:
        body = {"text": dump_job(job)}
        assert server.call("POST v1/jobs", json=body | {"dry_run": True})["made"] == site.client.list() == []
        assert server.call("POST v1/jobs", json=body)["made"][0]["name"] == "job"
        assert "exists" in server.call("POST v1/jobs", 409, json=body)["error"]
        server.call("POST v1/jobs", 409, json=body | {"dry_run": True})
        site.until_up()
        assert server.call("GET v1/jobs?state=RUNNING")["jobs"][0]["replicas"][0]["state"] == "RUNNING"
        assert [line["text"] for line in server.call("GET v1/jobs/job/logs")] == [
            "done",
            "step=1 loss=nan",
            "step=2 loss=1",
            "up",
        ]
        assert server.http.get("v1/jobs/job/logs.txt").text.startswith("1%\r2%\r\x1b[31mdone\n")
        assert server.call("GET v1/jobs/job/metrics")[0]["points"] == [[1, "NaN"], [2, 1]]
        masked = server.call("GET v1/jobs/job/file")
        assert "API_TOKEN: '***'" in masked["text"]
        assert "Give that value again" in server.call("POST v1/jobs", 400, json=masked)["error"]
        assert server.call("POST v1/jobs/job/stop")["state"] == server.call("GET v1/jobs/job/why")["state"] == "STOPPED"
        server.call("POST v1/jobs/job/resume", 409)
        assert server.call("POST v1/jobs/job/rerun")["name"] == "job-2"
        server.call("DELETE v1/jobs/job")
        assert [each["name"] for each in server.call("GET v1/jobs")["jobs"]] == ["job-2"]
        server.call("GET v1/jobs/job", 404)


def test_an_error_in_a_file_comes_with_its_line(server):
    problem = server.call(
        "POST v1/jobs", 400, json={"text": "version: 1\nkind: tf\ncommand: a\nresources: {cpu: lots}"}
    )
    assert problem["line"] == 4
    assert problem["error"].startswith("resources.cpu: 'lots' is not a number of CPUs")
    assert server.call("POST v1/jobs", 400, json={"text": ""})["error"].startswith("The file is empty")


def test_a_backend_that_cannot_be_reached_is_a_502(local, cluster_that_is_away):
    with Server("--config", str(cluster_that_is_away)) as server:
        assert "Cannot reach" in server.call("GET v1/jobs", 502)["error"]


def test_filters_search_and_paging_over_ten_thousand_jobs(server, local):
    add_finished_jobs(local, 10_000)

    def names(query):
        page = server.call(f"GET v1/jobs?{query}")
        return page["total"], [job["name"] for job in page["jobs"]]

    assert names("limit=2") == (10_000, ["job", "sweep-9998"])
    assert names("state=failed&offset=998") == (1000, ["sweep-10", "sweep-0"])
    assert names("search=SWEEP+9997") == (1, ["sweep-9997"])
    assert (names("search=team=vision"), names("kind=tf")) == ((1, ["job"]), (0, []))
    assert server.call("GET v1/jobs?state=FAILED")["states"] == {"SUCCEEDED": 9000, "FAILED": 1000}


def test_a_long_curve_keeps_its_ends_and_its_peak(server, local):
    local.run("""awk 'BEGIN { for (n = 1; n <= 20000; n++) print "step=" n, "loss=" (n == 12345 ? 99 : 1) }'""")
    points = server.call("GET v1/jobs/job/metrics")[0]["points"]
    assert len(points) <= 602 and [12345, 99] in points and (points[0][0], points[-1][0]) == (1, 20000)


def test_polls_of_a_running_jobs_metrics_do_not_read_its_log_again(server, local):
    local.submit("echo dim=8; echo loss=1; sleep 0.1; echo up; sleep 600")
    local.until_up()
    curves = server.call("GET v1/jobs/job/metrics")
    assert [(curve["name"], curve["is_setting"]) for curve in curves] == [("loss", False), ("dim", True)]
    log = next(Path(local.client.get("job").output_dir).parent.glob("attempt-1/*.log"))
    log.write_text(log.read_text().replace("loss=1", "loss=2"))
    assert server.call("GET v1/jobs/job/metrics") == curves and local.client.metrics("job")["loss"].last == 2


def test_crons(server, local):
    made = server.call("POST v1/jobs", json={"text": dump_job(local.job("true", schedule=Schedule(cron="@yearly")))})
    assert made["made"][0]["is_cron"] and server.call("POST v1/crons/job/suspend")["next_runs"] == []
    run = server.call("POST v1/crons/job/run")["name"]
    assert len(server.call("POST v1/crons/job/resume")["next_runs"]) == 5
    eventually(
        lambda: (
            [(each["name"], each["state"]) for each in server.call("GET v1/crons")[0]["runs"]] == [(run, "SUCCEEDED")]
        )
    )
    server.call("DELETE v1/crons/job")
    assert server.call("GET v1/crons") == server.call("GET v1/jobs")["jobs"] == []


def test_results_get_more_digits_where_six_would_make_them_look_alike_or_like_a_bound(server, local):
    for name, accuracy in (("one", 0.89999996), ("two", 0.89999997)):
        command = f"echo 'accuracy,{accuracy}\nloss,0.123456789' >$METRICS_PATH"
        submit_evaluation(local, command, name=name, require=["Accuracy>=0.9"]).wait(check=False)
    assert server.call("GET v1/evaluations/one")["shown"] == {"accuracy": "0.89999996", "loss": "0.123457"}
    comparison = server.call("GET v1/comparison?model_name=m")
    assert [(each["shown"], each["shown_differences"]) for each in comparison["metrics"]] == [
        (["0.89999996", "0.89999997"], ["", "+1e-08"]),
        (["0.123457", "0.123457"], ["", ""]),
    ]
    assert comparison["notices"] == []
    assert "0.89999997 (+1e-08) *" in oarlock("evaluate", "compare", "one", "two").stdout
