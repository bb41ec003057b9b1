"""What only a cluster's crons have: their objects, rights and tick pods."""

import re

import pytest

from oarlock import Client, InvalidInputError, JobExistsError, Schedule
from tests.cluster.support import FLAGS, IMAGE
from tests.cluster.ticks import make_tick_due, start_tick
from tests.schedules import NEVER
from tests.support import eventually, oarlock

pytestmark = pytest.mark.cluster


def test_an_admin_gives_the_rights_once_and_they_are_enough_for_a_tick(cluster):
    as_editor = ["--config", cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "editor")]
    line = ["cron", "mpi", "--name=job", *as_editor, *FLAGS, "--schedule", NEVER, "--retry=1", "echo $OARLOCK_JOB_KEY"]
    said = oarlock(*line, code=1).stderr
    assert cluster.has_nothing_of_crons()
    cluster.kubectl("apply", "-f", "-", input=re.search(r"(?s)<<'END'\n(.*)END", said)[1])
    oarlock(*line)
    make_tick_due(cluster)
    start_tick(cluster, "tick")
    eventually(cluster.runs)
    oarlock("cron", "run", "job", *as_editor)
    keys = [cluster.lines(name=cluster.client.wait(run.name).name)[0] for run in cluster.runs()]
    assert len(set(keys)) == 2 and all(re.fullmatch("[0-9a-f]{64}", key) for key in keys)


def test_why_no_run_starts_is_said(cluster, monkeypatch):
    cluster.submit("true", schedule=Schedule(cron=NEVER))
    cluster.create_quota("few", {"count/secrets": 2})
    make_tick_due(cluster)
    start_tick(cluster, "refused")
    assert "exceeded quota" in eventually(lambda: cluster.client.crons.get("job").note, 0.3)
    assert cluster.runs() == ()
    cluster.kubectl("delete", "quota", "few")
    monkeypatch.setenv("OARLOCK_HELPER_IMAGE", "test.local/absent:1")
    Client().submit(cluster.job("true", schedule=Schedule(cron=NEVER)), replace=True)
    start_tick(cluster, "stuck")
    eventually(lambda: "cannot get the image test.local/absent:1" in cluster.client.crons.get("job").note, 0.3)


def test_a_job_that_the_server_would_refuse_and_anothers_cronjob_are_found_at_creation(cluster):
    template = {"spec": {"containers": [{"name": "pytorch", "volumeMounts": [{"name": "missing", "mountPath": "/a"}]}]}}
    with pytest.raises(InvalidInputError, match='"missing"'):
        cluster.submit("true", template=template, schedule=Schedule(cron=NEVER))
    assert cluster.has_nothing_of_crons()
    cluster.kubectl("create", "cronjob", "job", f"--image={IMAGE}", f"--schedule={NEVER}")
    with pytest.raises(JobExistsError, match="did not create"):
        cluster.client.submit(cluster.job("true", schedule=Schedule(cron=NEVER)), replace=True)


def test_kubectl_creates_what_a_dry_run_prints(cluster):
    line = [
        "cron",
        "tf",
        "--name=job",
        *FLAGS,
        "--schedule=0 30 2 29 2 ?",
        "--time-zone=Europe/Berlin",
        "--dry-run",
        "true",
    ]
    cluster.kubectl("create", "-f", "-", input=oarlock(*line).stdout)
    cluster.client.wait(cluster.client.crons.run("job").name)
    cluster.kubectl("patch", "cronjob", "job", "-p", '{"spec": {"suspend": true}}')
    assert cluster.client.crons.get("job").suspended
