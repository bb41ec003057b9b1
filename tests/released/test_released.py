"""What each release offered still works, and what it stored still opens."""

import gzip
import json
import os
import tarfile
from pathlib import Path

import pytest

from oarlock import Client, Schedule, State, load_job, load_pipeline
from tests.released.surface import surface
from tests.support import oarlock, oarlock_json

pytestmark = pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("*.*.*/")), ids=lambda at: at.name)


def test_nothing_public_has_gone(release):
    now, lines = surface(), (release / "surface.txt").read_text().splitlines()
    then = {name: set(words.split()) for name, words in (line.split("\t") for line in lines)}
    assert then.keys() - now.keys() == set()
    assert {name: gone for name, words in then.items() if (gone := words - set(now[name]))} == {}


def test_its_job_file_loads(release):
    job = load_job(release / "job.yaml")
    assert (job.kind, job.command, job.labels, len(job.roles)) == ("pytorchjob", "sh train.sh", {"team": "a"}, 2)


def assert_whole(site):
    client = site.client
    assert client.wait("trained").labels == client.job("trained").labels == {"team": "a"}
    assert site.lines("worker-0", "trained") == ["step=1 loss=0.5"]
    failure = client.wait("failed", check=False).failure
    assert (failure.attempt, failure.exit_code, failure.last_lines[0]) == (2, 3, "ValueError: attempt 2")
    assert site.lines(name="failed", attempt=1)[0] == "ValueError: attempt 1"
    client.wait("scored")
    assert client.evaluations.get("scored").values == {"accuracy": 0.95}
    assert client.get("paused").state is State.SUSPENDED
    assert client.crons.get("nightly").schedule == "0 0 29 2 *"
    for started in (client.resume("paused"), client.rerun("trained"), client.crons.run("nightly")):
        client.wait(started.name)
        assert client.metrics(started.name)["loss"].last == 0.5


def test_its_state_folder_opens(local, release):
    with tarfile.open(release / "home.tar.gz") as archive:
        archive.extractall(os.environ["OARLOCK_HOME"], filter="data")
    local.client = Client()
    for now, then in zip(oarlock_json("list"), json.loads((release / "list.json").read_text()), strict=True):
        assert then.keys() <= now.keys()
        assert all(now[key] == then[key] for key in ("name", "uuid", "status", "reason", "submitTime", "failures"))
    assert local.client.cp("trained", "model").read_text() == "weights\n"
    assert oarlock("config", "get", "helper_image").stdout == "python:3\n"
    assert "name: boost" in oarlock("convert", "--stored-template=boost").stdout
    assert_whole(local)
    if (release / "pipeline.yaml").exists():  # Release 0.1.0 had no pipelines, sweeps or models.
        assert list(load_pipeline(release / "pipeline.yaml").steps) == ["tune", "keep"]
        assert local.client.pipelines.get("chain").state is State.SUCCEEDED
        assert [trial.value for trial in local.client.sweeps.get("chain-tune").trials] == [1, 2]
        assert local.client.models.version("kept@champion").lineage.job == "chain-tune-t1"
        oarlock("model", "download", "kept@champion", "kept")
        assert Path("kept/model").read_text() == "1\n"


@pytest.mark.cluster
def test_its_objects_in_a_cluster_are_understood(cluster, release):
    """They run that release's driver and scripts."""
    cluster.submit("true", run={"retry": 1}, schedule=Schedule(cron="@yearly"))  # That makes the accounts.
    objects = json.loads(gzip.decompress((release / "cluster.json.gz").read_bytes()))
    cluster.create(*objects)
    assert_whole(cluster)
