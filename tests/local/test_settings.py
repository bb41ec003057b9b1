"""Each setting is honoured, named in a notice, or refused."""

import os
from pathlib import Path

import pytest

from oarlock import InvalidJobError, Mount, Placement, Resources, Role, State, Toleration
from tests.support import PATIENCE, write_files


def test_replicas_get_the_submitters_environment_and_folder_on_every_start(local, monkeypatch):
    here = Path.cwd()
    monkeypatch.setenv("MINE", "kept")
    monkeypatch.setenv("BOTH", "submitter's")
    monkeypatch.setitem(os.environb, b"RAW", b"\xff")
    job = local.submit('echo "$MINE $BOTH $(pwd)"; printf "$RAW" > raw', env={"BOTH": "job's"}, run={"suspend": True})
    monkeypatch.setenv("MINE", "changed")
    monkeypatch.chdir("/")
    job.resume()
    job.wait(timeout=PATIENCE)
    job.rerun().wait(timeout=PATIENCE)
    assert local.lines() == local.lines(name="job-2") == [f"kept job's {here}"]
    assert (here / "raw").read_bytes() == b"\xff"


@pytest.mark.parametrize(
    ("fields", "threads"),
    [
        ({"resources": Resources(cpu=3)}, "3 3"),
        ({"resources": Resources(cpu="500m")}, "1 1"),
        ({"resources": Resources(cpu=1, cpu_limit=5)}, "5 5"),
        ({"resources": Resources(cpu=6), "nproc_per_node": 2}, "3 3"),
        ({"resources": Resources(cpu=3), "env": {"OMP_NUM_THREADS": "7"}}, "7 3"),
        ({}, "99 "),
    ],
)
def test_cpu_sets_the_thread_counts(local, monkeypatch, fields, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", "99")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    local.run('echo "$OMP_NUM_THREADS $MKL_NUM_THREADS"', **fields)
    assert local.lines() == [threads]


def test_replicas_bypass_a_proxy_to_reach_each_other(local, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "example.org")
    assert local.client.dry_run(local.job("true"))[0]["env"]["no_proxy"] == "example.org,127.0.0.1"


def test_what_cannot_change_a_local_result_is_named_in_a_notice(local):
    placement = Placement(selector={"a": "b"}, tolerations=[Toleration()], priority="high", scheduler="volcano")
    status = local.run("true", image="x", master=Role(port=1234), placement=placement, run={"clean_task_policy": "All"})
    assert status.state is State.SUCCEEDED
    for setting in ("image", "port", "selector", "tolerations", "priority", "scheduler", "clean_task_policy"):
        assert setting in local.notices[0]


def test_a_mount_is_honoured_where_it_changes_nothing(local):
    data = write_files("data", {"rows": "1"}).absolute()
    mounts = [Mount(host_path=str(data)), Mount(file="data/rows")]
    assert local.run(f"cat {data}/rows", mounts=mounts).state is State.SUCCEEDED
    assert local.notices == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mounts": [Mount(claim="data", path="/data")]}, r"mounts\[0\]: claim 'data' needs a cluster"),
        ({"mounts": [Mount(host_path="/usr", path="/data")]}, "cannot show '/usr' at '/data'"),
        ({"mounts": [Mount(file="missing")]}, "does not exist"),
        ({"working_dir": "missing"}, "working_dir: .*missing' is not a folder"),
        ({"code": "missing"}, "code: .*missing' is not a folder"),
        ({"kind": "jaxjob", "worker": 257}, "roles.worker.replicas: .*257 replicas.* 256"),
    ],
)
def test_the_rest_is_refused_before_anything_is_created(local, fields, message):
    for verb in (local.client.submit, local.client.dry_run):
        with pytest.raises(InvalidJobError, match=message):
            verb(local.job("true", **fields))
    assert not Path(os.environ["OARLOCK_HOME"]).exists()


def test_working_dir_is_relative_to_the_code(local):
    write_files("project", {"sub/file": "found\n"})
    local.run("cat file", code="project", working_dir="sub")
    local.run("cat file", name="plain", working_dir="project/sub")
    assert local.lines() == local.lines(name="plain") == ["found"]


def test_a_working_dir_that_the_snapshot_lacks_is_made(local):
    Path("project/empty").mkdir(parents=True)
    assert local.run("true", code="project", working_dir="empty").state is State.SUCCEEDED


def test_a_snapshot_keeps_modes_and_links_and_leaves_out_oarlocks_own_state(local, tmp_path):
    write_files(tmp_path / "cwd", {"run.sh": "#!/bin/sh\ncat cwd/inside cwd/outside; ls", "real": "before\n"})
    Path("run.sh").chmod(0o755)
    Path("inside").symlink_to(Path("real").absolute())
    Path("outside").symlink_to(os.path.relpath(write_files(f"{tmp_path}-data", {"rows": "data\n"}) / "rows"))
    job = local.submit("cwd/run.sh", code=str(tmp_path), run={"suspend": True})
    Path("real").write_text("after\n")
    job.resume()
    job.wait(timeout=PATIENCE)
    assert local.lines() == ["before", "data", "cwd"]
