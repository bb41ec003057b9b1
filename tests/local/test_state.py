"""The stored state: private, safe under concurrency, versioned, and tidy after a crash."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from oarlock import BackendError, State
from tests.support import FOREVER, PATIENCE, eventually, oarlock, oarlock_json, write_files


@pytest.fixture
def state():
    return Path(os.environ["OARLOCK_HOME"], "state")


def test_state_is_readable_by_its_owner_only_and_the_environment_is_never_shown(local, state, monkeypatch):
    monkeypatch.setenv("INHERITED", "hunter2")
    state.parent.mkdir(mode=0o755)
    shown = oarlock("submit", "jax", "--name=job", "--wait", "-o", "yaml", "exit 1", umask=0, code=1)
    assert [file for file in [state, *state.rglob("*")] if file.stat().st_mode & 0o077] == []
    others = [
        oarlock(*words) for words in (["get", "job", "-o", "json"], ["why", "job"], ["submit", "jax", "--dry-run", "x"])
    ]
    assert not any("hunter2" in each.stdout + each.stderr for each in [shown, *others])
    assert [file.name for file in state.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()] == ["environ"]


def test_looking_creates_nothing(state):
    assert oarlock_json("list") == []
    oarlock("get", "job", code=1)
    oarlock("submit", "jax", "--dry-run", "true")
    assert not state.parent.exists()


def test_twenty_jobs_submitted_at_once_all_finish_with_ports_and_names_of_their_own(local):
    """Each replica holds its port until all forty do."""
    program = """
import json, os, socket, time
config = json.loads(os.environ["TF_CONFIG"])
port = config["cluster"]["worker"][config["task"]["index"]].split(":")[1]
held = socket.create_server(("127.0.0.1", int(port)))
os.mkdir(port)
while len(os.listdir()) < 40:
    time.sleep(0.3)
"""
    arguments = ["submit", "tfjob", "--workers=2", "--", "python", "-S", "-c", program]
    with ThreadPoolExecutor(20) as pool:
        names = set(pool.map(lambda _: oarlock(*arguments).stdout.strip(), range(20)))
    assert len(names) == 20
    assert {local.client.wait(name, timeout=PATIENCE, check=False).state for name in names} == {State.SUCCEEDED}
    assert len(list(Path().iterdir())) == 40


@pytest.mark.parametrize("replace", [[], ["--replace"]])
def test_submits_that_race_for_one_name_leave_one_job(local, state, replace):
    with ThreadPoolExecutor(6) as pool:
        done = list(pool.map(lambda _: oarlock("submit", "jax", "--name=job", *replace, FOREVER, code=None), range(6)))
    assert {each.returncode for each in done} <= {0, 1}
    assert sum(each.returncode == 0 for each in done) in (range(1, 7) if replace else [1])
    assert len(local.client.list()) == len(list((state / "jobs").iterdir())) == 1
    local.until_up()


def test_the_largest_local_job_runs_under_a_small_file_limit(local):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    done = oarlock("submit", "jax", "--workers=256", "--follow", "echo $PROCESS_ID", preexec_fn=limit)
    assert sorted(int(line.split()[1]) for line in done.stdout.splitlines()) == list(range(256))


def test_a_submit_killed_half_way_is_cleared_by_the_next_command(local, state):
    """The fault: a git that hangs, so that the submitter is caught while it copies the code."""
    write_files(".", {"bin/git": "#!/bin/sh\ntouch caught; while kill -0 $PPID 2> /dev/null; do sleep 0.1; done"})
    Path("bin/git").chmod(0o755)
    environment = os.environ | {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    with subprocess.Popen(
        [sys.executable, "-m", "oarlock", "submit", "jax", "--code=.", "true"], env=environment
    ) as submit:
        eventually(Path("caught").exists)
        assert local.client.list() == []
        assert len(list((state / "jobs").iterdir())) == 1
        submit.kill()
    assert local.client.list() == []
    assert list((state / "jobs").iterdir()) == []


@pytest.mark.parametrize("call", ["os.mkdir", "open"])
def test_a_submit_killed_just_as_it_makes_the_jobs_folder_leaves_nothing(local, state, call):
    hook = f"lambda event, given: event == {call!r} and '/jobs/job.' in str(given[0]) and os._exit(9)"
    program = f"import os, runpy, sys; sys.addaudithook({hook}); runpy.run_module('oarlock', run_name='__main__')"
    assert subprocess.run([sys.executable, "-c", program, "submit", "jax", "--name=job", "true"]).returncode == 9
    assert local.client.list() == []
    assert list((state / "jobs").iterdir()) == []
    with closing(sqlite3.connect(state / "jobs.db")) as db:
        assert db.execute("SELECT * FROM jobs").fetchall() == []


def test_delete_leaves_nothing_even_of_read_only_or_missing_folders(local, state):
    local.run('cd "$OARLOCK_OUTPUT_DIR"; mkdir -p a/b; chmod 500 a')
    shutil.rmtree(Path(local.run("true", name="gone").output_dir).parent)
    oarlock("delete", "job", "gone")
    assert local.client.list() == list((state / "jobs").iterdir()) == []


def test_state_from_a_newer_release_is_refused_not_misread(local, state):
    plan = Path(local.run("true").output_dir).with_name("plan.json")
    plan.write_text(json.dumps({"version": 2, "plan": {}}))
    with pytest.raises(BackendError, match="newer Oarlock"):
        local.client.rerun("job")
    with closing(sqlite3.connect(state / "jobs.db")) as db:
        db.execute("PRAGMA user_version = 2")
    assert "newer Oarlock" in oarlock("list", code=1).stderr


def test_a_home_that_cannot_be_used_is_named(state):
    state.parent.write_text("a file")
    assert str(state.parent) in oarlock("submit", "jax", "true", code=1).stderr
    state.parent.unlink()
    write_files(state, {"jobs.db": "not a database, and long enough to be read as one" * 9})
    assert "jobs.db" in oarlock("list", code=1).stderr
