"""A rerun changes what it is told to, and nothing else."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from oarlock import JobStateError, State
from tests.support import FOREVER, PATIENCE, oarlock, write_files

TRAIN = """
cd "$OARLOCK_OUTPUT_DIR"
echo "from $(cat latest/step 2>/dev/null || echo nothing)"
mkdir -p "checkpoint 1" && echo "$STEP" >"checkpoint 1/step" && ln -sfn "$PWD/checkpoint 1" latest
exit "$CODE"
"""


def test_a_rerun_takes_flags_and_a_command_and_keeps_the_snapshot(site):
    code = write_files("project", {"main.sh": 'echo "first $A $B $WORLD_SIZE $1"'})
    site.run("sh main.sh", code="project", env={"A": "a", "B": "b"})
    write_files(code, {"main.sh": 'echo "edited $A $B"'})
    oarlock("rerun", "job", "-e", "B=new", "--workers=2", "--wait", "--", "sh", "main.sh", "x y")
    assert site.lines(name="job-2") == ["first a new 2 x y"]
    oarlock("rerun", "job", "--code=project", "--name=fresh", "--wait")
    assert site.lines(name="fresh") == ["edited a b"]
    assert site.client.provenance("fresh").rerun_of == "job"


def test_a_failed_job_is_continued_from_its_output_and_each_keeps_its_own(site):
    assert site.run(TRAIN, env={"STEP": "7", "CODE": "1"}).state is State.FAILED
    site.client.rerun("job", keep_output=True, changes={"env": {"STEP": "8", "CODE": "0"}}).wait(timeout=PATIENCE)
    assert site.lines(name="job-2") == ["from 7"]
    assert site.client.cp("job", "checkpoint 1/step", "old").read_text() == "7\n"

    third = site.client.rerun("job-2", keep_output=True, changes={"run": {"suspend": True}})
    site.client.delete("job-2", purge=True)
    third.resume()
    assert third.wait(timeout=PATIENCE).name == "job-3"
    assert site.lines(name="job-3") == ["from 8"]
    third.delete(purge=True)
    assert site.client.cp("job", "latest/step", "still").read_text() == "7\n"


def test_a_job_that_replaces_itself_keeps_its_output(site):
    site.run(TRAIN, env={"STEP": "1", "CODE": "0"})
    old = site.client.get("job")
    said = oarlock("rerun", "job", "--keep-output", "--replace", "--wait").stderr
    assert (f"replaced stay on {old.output_dir.removesuffix('/output')}\n" in said) == bool(old.namespace)
    assert site.lines() == ["from 1"]
    assert "Rerun of:  job, from its output" in oarlock("get", "job").stdout


def test_a_dry_run_of_a_rerun_shows_no_secret_and_creates_nothing(site, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    site.submit("true", notify="https://127.0.0.1:9/hunter2", pass_env=["TOKEN"], run={"suspend": True})
    documents = site.client.dry_rerun("job")
    secrets = [each["data"] for each in documents if each.get("kind") == "Secret"]
    hidden = b"".join(base64.b64decode(value) for data in secrets for value in data.values())
    assert "job-2" in repr(documents) and "hunter2" not in repr((documents, hidden))
    assert [each.name for each in site.client.list()] == ["job"]


def test_the_output_of_a_running_job_is_not_taken(site):
    job = site.submit(FOREVER)
    site.until_up()
    with pytest.raises(JobStateError, match="job is RUNNING, so its output may still change"):
        job.rerun(keep_output=True)
    assert [each.name for each in site.client.list()] == ["job"]
    job.stop(grace=0)
    job.rerun(keep_output=True, changes={"run": {"suspend": True}})
    assert "job wrote nothing to $OARLOCK_OUTPUT_DIR, so there is no output to keep." in site.notices


@pytest.mark.cluster
def test_files_stay_as_they_were_shipped_unless_a_flag_names_them(cluster):
    write_files(".", {"a": "old a\n", "b": "old b\n"})
    files = ["--config-file=a:/etc/a", "--config-file=b:/etc/b"]
    oarlock("submit", "pytorchjob", "--name=job", *cluster.flags, *files, "--suspend", "cat /etc/a /etc/b")
    Path("a").unlink()
    write_files(".", {"b": "new b\n"})
    oarlock("rerun", "job", files[1], "--wait")
    assert cluster.lines(name="job-2") == ["old a", "new b"]


def test_reruns_at_once_each_get_a_name_of_their_own(site):
    job, together = site.submit("true", kind="job", run={"suspend": True}), threading.Barrier(3)

    def rerun(_):
        together.wait()
        return job.rerun(changes={"run": {"suspend": True}}).name

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(rerun, range(3))) == ["job-2", "job-3", "job-4"]
