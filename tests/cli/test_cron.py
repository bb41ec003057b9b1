import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from oarlock import CronTFJobBuilder, InvalidJobError, Schedule, load_job
from tests.manifests import application, resource, role, save
from tests.support import found_or_skipped, upstream_jobs


@pytest.mark.parametrize("on", ["local", "kubernetes"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--schedule: is missing"),
        ("--history-limit 3", "--schedule: is missing"),
        ("--schedule '61 * * * *'", r"--schedule: '61 \* \* \* \*' is not a schedule: its minute"),
        ("--schedule @daily --time-zone Europe/Berlim", "--time-zone: .* Did you mean 'Europe/Berlin'"),
        ("--schedule @daily --concurrency-policy Skip", "--concurrency-policy: 'Skip' .* Allow, Forbid or Replace"),
        ("--schedule @daily --history-limit -1", "--history-limit: '-1' is not allowed"),
        ("--schedule @daily --deadline 300", "--deadline: '300' is not a date with a time"),
        ("--schedule @daily --deadline 2021-10-01T13:00:12Z", "--deadline: .* has passed"),
        ("--schedule '@every 3650d' --deadline SOON", "--deadline: .* is not after the first tick"),
        ("--schedule @daily --ps 1 --memory 4GB", "--memory: .* Did you mean '4Gi'"),
    ],
)
def test_each_fault_is_refused_at_creation_with_its_own_reason(cli, local, on, flags, message):
    """spark-operator#3005"""
    flags = flags.replace("SOON", f"{datetime.now().year + 2}-01-01T00:00Z")
    assert re.search(f"Error: {message}", cli(f"cron tf --on {on} --image a {flags} true", code=2).stderr)
    assert local.client.crons.list() == []


def test_what_a_backend_cannot_honour_is_refused_too(cli):
    for schedule in ("30 * * * * *", "@every 90s"):
        assert (
            "Use whole minutes" in cli(f"cron tf --on k8s --image a --schedule '{schedule}' --dry-run a", code=2).stderr
        )
    assert "--image: is missing" in cli("cron tf --on k8s --schedule @daily --dry-run a", code=2).stderr
    assert "needs a cluster" in cli("cron tf --schedule @daily --data a:/a a", code=2).stderr
    assert "has no end to wait for" in cli("submit tf --schedule @daily --wait a", code=2).stderr
    assert "Did you mean 'suspend'" in cli("cron suspnd a", code=2).stderr


@pytest.mark.parametrize(
    "start", ["cron tf --name a", "cron --name a tf", "cron --on local create tf --name a", "submit tf --name a"]
)
def test_arenas_keys_and_columns(cli, start):
    flags = "--schedule '0 0 22 * * ?' --time-zone asia/tokyo --deadline 2999-01-01T09:00 --concurrency-policy forbid"
    made = json.loads(cli(f"{start} {flags} -o json true").stdout)
    assert json.loads(cli("cron ls -o json").stdout) == [made]
    assert (made["type"], made["deadline"], made["historyLimit"], made["cronHistory"]) == (
        "TFJob",
        "2999-01-01T00:00:00Z",
        10,
        [],
    )
    assert [tick[10:] for tick in made["nextRuns"]] == ["T13:00:00Z"] * 5
    assert cli("cron list").stdout.split()[:6] == [
        "NAME",
        "TYPE",
        "SCHEDULE",
        "SUSPEND",
        "DEADLINE",
        "CONCURRENCYPOLICY",
    ]
    assert cli("cron --on local get a").stdout.count("22:00:00 JST") == 5
    Path("again.yaml").write_text(cli("cron get a -o job").stdout)
    assert cli("cron -f again.yaml --name b --suspend").stdout == "b\n"
    done = cli("cron del a missing b", code=1)
    assert (done.stdout, cli("cron list -o json").stdout) == ("a is deleted\nb is deleted\n", "[]\n")


def test_the_builder_needs_a_schedule():
    builder = CronTFJobBuilder().command(["a"]).ps_count(1)
    with pytest.raises(InvalidJobError, match=r"^schedule\(\): is missing"):
        builder.build()
    job = (
        builder.schedule("@daily")
        .concurrency_policy("Replace")
        .deadline(datetime(2999, 1, 1, tzinfo=UTC))
        .history_limit(0)
        .build()
    )
    assert job.schedule == Schedule(
        cron="@daily", concurrency_policy="Replace", deadline="2999-01-01T00:00:00+00:00", history_limit=0
    )


def arenas_cron(workload, **spec):
    template = {key: workload.pop(key) for key in ("apiVersion", "kind")} | {"workload": workload}
    spec = {"schedule": "0 0 22 * * ?", "template": template, **spec}
    return {"apiVersion": "apps.kubedl.io/v1alpha1", "kind": "Cron", "metadata": {"name": "nightly"}, "spec": spec}


def test_arenas_cron_is_read_and_its_runs_find_their_own_replicas(cli, local):
    workload = resource(
        "TFJob", metadata={"name": "", "labels": {"a": "b"}}, Worker=role(command="echo nightly-worker-0")
    )
    file = save(
        arenas_cron(
            workload, schedule="CRON_TZ=Asia/Tokyo 0 9 * * *", historyLimit=0, suspend=True, concurrencyPolicy="Forbid"
        )
    )
    job = load_job(file)
    assert (job.name, job.kind, job.labels, job.run.suspend) == ("nightly", "tfjob", {"a": "b"}, True)
    assert job.schedule == Schedule(
        cron="0 9 * * *", time_zone="Asia/Tokyo", concurrency_policy="Forbid", history_limit=0
    )
    cli(f"cron -f {file} --history-limit 1")
    assert cli("cron run nightly --follow").stdout == "127.0.0.1\n"
    assert "cannot hold the job's schedule" in cli(f"convert -f {file} --to kubeflow").stderr


@pytest.mark.parametrize(
    ("replicas", "spec", "field"),
    [
        ("many", {}, "spec.template.workload.spec.tfReplicaSpecs.Worker.replicas"),
        (1, {"historyLimit": -1}, "spec.historyLimit"),
        (1, {"schedule": "often"}, "spec.schedule"),
        (1, {"deadline": "2020-01-01T00:00:00Z"}, "spec.deadline"),
        (1, {"template": {"kind": "TFJob"}}, "spec.template.workload"),
    ],
)
def test_a_fault_in_such_a_file_names_its_line_and_field(cli, replicas, spec, field):
    file = save(arenas_cron(resource("TFJob", Worker=role(command="a") | {"replicas": replicas}), **spec))
    assert re.search(rf"Error: {file}:\d+: {field}: ", cli(f"cron -f {file}", code=2).stderr)


def scheduled_application(**spec):
    spec = {"schedule": "15 4 * * *", "template": application()["spec"], **spec}
    return application() | {"kind": "ScheduledSparkApplication", "spec": spec}


@pytest.mark.parametrize(
    ("spec", "settings", "notice"),
    [
        ({}, {"history_limit": 2}, "is in UTC"),
        (
            {"timeZone": "Asia/Tokyo", "concurrencyPolicy": "Replace", "successfulRunHistoryLimit": 4},
            {"time_zone": "Asia/Tokyo", "concurrency_policy": "Replace", "history_limit": 5},
            "the last 5 finished runs are kept, however they ended",
        ),
    ],
)
def test_a_scheduled_spark_application_keeps_the_sum_of_its_history_limits(cli, spec, settings, notice):
    file, notices = save(scheduled_application(**spec)), []
    job = load_job(file, notify=notices.append)
    assert (job.kind, job.spark.application) == ("sparkjob", "train.py")
    assert job.schedule == Schedule(cron="15 4 * * *", **settings)
    assert [notice in each for each in notices] == [True]
    root = json.loads(cli(f"cron -f {file} --on k8s --dry-run -o json").stdout)["items"][0]
    assert (root["kind"], root["spec"]["schedule"]) == ("CronJob", "15 4 * * *")


def test_an_interval_needs_no_notice_about_its_time_zone():
    notices = []
    job = load_job(save(scheduled_application(schedule="@every 10m")), notify=notices.append)
    assert (job.schedule.cron, notices) == ("@every 10m", [])


def test_a_negative_history_limit_of_spark_is_refused(cli):
    file = save(scheduled_application(failedRunHistoryLimit=-1))
    assert "spec.failedRunHistoryLimit: -1 is negative" in cli(f"cron -f {file}", code=2).stderr


@pytest.mark.parametrize("file", found_or_skipped(upstream_jobs("**/*.yaml", "kind: ScheduledSpark")))
def test_the_spark_operators_own_scheduled_application(cli, file):
    job = load_job(file)
    assert (job.kind, job.schedule) == ("sparkjob", Schedule(cron="@every 3m", history_limit=2))
    assert (
        json.loads(cli(f"cron -f {file} --on k8s --dry-run -o json").stdout)["items"][0]["spec"]["schedule"]
        == "@every 3m"
    )
    manifest = yaml.safe_load(file.read_text())
    manifest["spec"]["failedRunHistoryLimit"] = -1
    assert "spec.failedRunHistoryLimit: -1 is negative" in cli(f"cron -f {save(manifest)}", code=2).stderr
