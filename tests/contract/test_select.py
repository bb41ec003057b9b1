"""Selecting jobs, waiting for them and copying from them, on each backend."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from oarlock import JobNotFoundError, State
from tests.support import FOREVER, PATIENCE, oarlock, oarlock_json
from tests.terminal import terminal


def names(jobs):
    return [job["name"] if isinstance(job, dict) else job.name for job in jobs]


def test_each_command_acts_on_the_selected_jobs_and_no_others(site):
    sweep = {"sweep": "lr"}
    site.submit("echo step=1 loss=0.5", name="worse", labels=sweep)
    site.submit("echo step=1 loss=0.2", name="better", labels=sweep | {"seed": "1"})
    site.submit(FOREVER, name="other", labels={"sweep": "depth"}, run={"grace_period": "1s"})
    assert names(oarlock_json("wait", "-l", "sweep=lr")) == ["worse", "better"]
    site.until_up("other")

    assert names(oarlock_json("list", "-l", "sweep=lr", "-l", "seed=1")) == ["better"]
    assert names(site.client.list(status=State.RUNNING)) == ["other"]
    assert names(site.client.list(names=["worse", "other"], labels=sweep)) == ["worse"]
    assert [each["job"] for each in oarlock_json("metrics", "-l", "sweep=lr", "--sort", "loss")] == ["better", "worse"]
    ranked = site.client.rank("loss", ["other", "worse", "better"])
    assert [(job, metric and metric.best) for job, metric in ranked.items()] == [
        ("better", 0.2),
        ("worse", 0.5),
        ("other", None),
    ]

    assert oarlock("stop", "--status", "running").stdout == "other is STOPPED\n"
    assert oarlock("prune", "-l", "seed=1", "--yes").stdout == "better is deleted\n"
    assert names(site.client.prune(0, status="stopped")) == ["other"]
    assert names(site.client.list()) == ["worse"]


def test_deleting_by_selector_spares_a_job_that_took_a_shown_name(site):
    fields = {"labels": {"sweep": "lr"}, "run": {"suspend": True}}
    old = site.submit("true", name="taken", **fields).submitted
    site.submit("true", name="shown", **fields)
    with terminal("delete", "-l", "sweep=lr") as tty:
        tty.until("Delete 2 jobs? [y/N]")
        assert b"taken  SUSPENDED" in tty.shown
        site.client.submit(site.job("true", name="taken", **fields), replace=True)
        site.submit("true", name="later", **fields)
        os.write(tty.descriptor, b"y\n")
        tty.until("shown is deleted")
        assert tty.process.wait(PATIENCE) == 0
    assert b"taken has gone meanwhile" in tty.shown
    for verb in (site.client.wait, site.client.stop, site.client.delete):
        with pytest.raises(JobNotFoundError, match="'taken' was replaced"):
            verb("taken", uid=old.uid)
    assert {job.name: job.state for job in site.client.list()} == dict.fromkeys(["taken", "later"], State.SUSPENDED)


@pytest.mark.local_only  # test_verbs.py copies from the cluster.
def test_cp_does_what_it_looks_like(site):
    site.run("cd $OARLOCK_OUTPUT_DIR; echo weights > model.pt; echo notes > log")
    assert oarlock("cp", "job:model.pt", "best.pt").stdout == "best.pt\n"
    assert oarlock("cp", "job", "model.pt").stdout == "model.pt\n"
    assert Path("best.pt").read_text() == Path("model.pt").read_text() == "weights\n"
    assert "job has no file run.v2, so run.v2 is a folder" in oarlock("cp", "job", "run.v2").stderr
    assert sorted(file.name for file in Path("run.v2").iterdir()) == ["log", "model.pt"]


@pytest.mark.cluster
def test_only_purge_removes_a_folder_from_the_claim(cluster):
    for name in ("kept", "deleted", "pruned", "python"):
        cluster.submit(f"echo x > $OARLOCK_OUTPUT_DIR/{name}", name=name)
    oarlock("wait", "kept", "deleted", "pruned", "python")
    assert "--purge removes them too" in oarlock("prune", "-s", "0", "--dry-run").stderr
    notice = oarlock("delete", "kept").stderr
    assert "The output and logs of kept stay on claim work" in notice
    assert "--purge" not in notice
    assert "stay" not in oarlock("delete", "deleted", "--purge").stderr
    assert "stay" not in oarlock("prune", "pruned", "--purge").stderr
    assert names(cluster.client.prune(0, purge=True)) == ["python"]
    assert [file.name for file in cluster.volume.glob("**/output/*")] == ["kept"]


@pytest.mark.cluster
def test_a_suggested_command_reaches_the_same_cluster(cluster, monkeypatch):
    cluster.submit("true", run={"suspend": True})
    kubeconfig = cluster.write_kubeconfig(name="my config")
    monkeypatch.delenv("OARLOCK_ON")
    hint = oarlock_json("-n", cluster.namespace, "why", "job", "--config", kubeconfig)["hint"]
    assert hint == f"oarlock resume job -n {cluster.namespace} --config '{kubeconfig}'"
    subprocess.run(hint, shell=True, check=True)
    assert cluster.client.wait("job", timeout=PATIENCE).state is State.SUCCEEDED


def test_the_progress_of_a_retry_counts_no_failed_replicas(site):
    line = "submit", "jax", "--workers=3", "--retry=1", *site.flags, "--wait", "sleep 1; [ $OARLOCK_ATTEMPT = 2 ]"
    progress = oarlock(*line).stderr
    assert "Attempt 1 failed" in progress
    assert not re.search(r"[(,] ?\d+ failed", progress)
