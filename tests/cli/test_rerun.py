"""The rules of `rerun`, which are the same on both backends."""

from pathlib import Path

import pytest

from oarlock import InvalidInputError, Role
from tests.support import PATIENCE, git, oarlock, oarlock_json, write_files


@pytest.fixture
def job(local):
    return local.submit("true", env={"A": "a", "B": "b"}, labels={"team": "x"}, run={"suspend": True, "retry": 2})


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--workers=many"], "--workers: 'many'"),
        (["--memory=lots"], "--memory: 'lots'"),
        (["--ps=1"], "--ps is not a flag of a pytorchjob"),
        (["--schedule=@daily"], "--schedule: would make a cron"),
        (["--code=absent"], "--code: "),
        (["--name=Bad Name"], "--name: 'Bad Name'"),
        (["--lr=1"], "put the command in quotes or after --"),
        (["--", "--lr", "1"], "COMMAND: '--lr' is no program. Give the whole new command."),
    ],
)
def test_a_bad_change_names_its_flag_and_creates_nothing(local, job, flags, error):
    assert error in oarlock("rerun", "job", *flags, code=2).stderr
    assert len(local.client.list()) == 1


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"kind": "tfjob"}, "kind: 'tfjob' is not the old job's"),
        ({"name": "other"}, "Give new_name"),
        ({"envs": {}}, "envs"),
        ("true", "changes: 'true' is neither"),
    ],
)
def test_a_bad_change_from_python_is_refused(job, changes, error):
    with pytest.raises(InvalidInputError, match=error):
        job.rerun(changes=changes)


def test_only_what_the_job_has_can_be_read_anew(job):
    with pytest.raises(InvalidInputError, match="fresh: 'cod' is not the job's code"):
        job.rerun(fresh=["cod"])


def test_changes_are_merged_and_none_removes(local, job):
    again = job.rerun(changes={"env": {"A": None, "C": "c"}, "run": {"suspend": True}})
    new = local.client.job(again.name)
    assert (new.env, new.labels, new.run.retry) == ({"B": "b", "C": "c"}, {"team": "x"}, 2)


def test_a_new_command_replaces_those_of_the_roles(local):
    job = local.submit(master="false", worker=Role(command=["false"], args=["x"]), run={"suspend": True})
    job.rerun(changes={"command": "true"}).wait(timeout=PATIENCE)
    oarlock("rerun", "job", "--wait", "true")


def test_a_dry_run_shows_the_change_and_starts_nothing(local, job):
    (replica,) = oarlock_json("rerun", "job", "--dry-run", "-e", "A=new")
    assert (replica["env"]["A"], replica["env"]["B"], replica["env"]["OARLOCK_JOB"]) == ("new", "b", "job-2")
    assert len(local.client.list()) == 1


def test_edited_code_never_runs_without_a_word(local):
    write_files(".", {"main.sh": "true", "project/a": ""})
    for step in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(".", *step)
    job = local.submit("sh main.sh", run={"suspend": True})
    job.rerun(changes={"run": {"suspend": True}})
    assert local.notices == []
    Path("main.sh").write_text("false")
    assert job.rerun(changes={"run": {"suspend": True}}).provenance().code.dirty
    assert local.notices == ["job was submitted without --code, so the rerun uses the files as they are now."]
    local.submit("true", name="shipped", code="project", run={"suspend": True})
    assert "This file takes a new snapshot" in oarlock("get", "shipped", "-o", "job").stderr
