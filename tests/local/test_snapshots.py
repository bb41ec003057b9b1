"""The two copies of a job's code, and the large files that they share."""

import os
import shutil
from pathlib import Path

import pytest

from oarlock import JobStateError, State
from oarlock.backends import code, progress
from oarlock.backends.local.machine import snapshot
from tests.support import PATIENCE, write_files


@pytest.fixture
def large(monkeypatch):
    """A file of 100 kB stands for a large one."""
    for module in (code, snapshot):
        monkeypatch.setattr(module, "LARGE_FILE", 100_000)
    write_files("project", {"data/weights": "w" * 100_000, "small": "s"})


def stored(pattern):
    return [file.stat().st_ino for file in Path(os.environ["OARLOCK_HOME"]).glob(f"state/jobs/{pattern}")]


def test_a_copy_has_the_contents_times_and_permissions_of_its_files(local):
    sizes = {"empty": 0, "block": 2**16, "more": 2**16 + 1, "caf\udce9 \n": 1}
    write_files("project", {f"a/{name}": "x" * size for name, size in sizes.items()})
    for at, name in enumerate(sizes):
        Path("project/a", name).chmod(0o700 if at % 2 else 0o400)
        os.utime(Path("project/a", name), ns=(0, 10**18 + at))

    def described(folder):
        return {
            file.name: (file.read_bytes(), file.stat().st_mode, file.stat().st_mtime_ns) for file in folder.iterdir()
        }

    job = Path(local.run("true", code="project").output_dir).parent
    assert described(job / "code/a") == described(job / "work/a") == described(Path("project/a"))


def test_a_large_file_gets_a_notice_and_each_job_stores_it_once(local, large):
    local.run("echo changed > small", code="project")
    assert any("includes 'data/weights' (98Ki)" in notice and ".oarlockignore" in notice for notice in local.notices)
    local.client.rerun("job", changes={"command": "cat small; wc -c < data/weights"}).wait(timeout=PATIENCE)
    assert local.lines(name="job-2") == ["s100000"]
    assert (len(stored("*/*/data/weights")), len(set(stored("*/*/data/weights")))) == (4, 2)
    assert len(set(stored("*/*/small"))) == 4


@pytest.mark.parametrize("command", ["rm data/weights", "echo new > new; mv new data/weights"])
def test_a_job_that_replaces_a_large_file_keeps_its_snapshot(local, large, command):
    local.run(command, code="project")
    local.client.rerun("job", changes={"command": "wc -c < data/weights"}).wait(timeout=PATIENCE)
    assert local.lines(name="job-2") == ["100000"]


def test_a_large_file_that_a_job_wrote_into_is_taken_from_the_users_folder_again(local, large):
    local.run("echo more >> data/weights", code="project")
    local.run("true", name="other", code="project")
    assert "has written into a large file" in local.client.provenance("job").summary()["Snapshot"]
    assert "job wrote into a large file" in local.client.diff("job", "other").unknown[0]
    local.client.rerun("job", changes={"command": "wc -c < data/weights"}).wait(timeout=PATIENCE)
    assert local.lines(name="job-2") == ["100000"]
    assert len({local.client.provenance(name).code.digest for name in ("job", "job-2", "other")}) == 1


def test_if_the_users_file_has_changed_too_a_rerun_needs_a_new_snapshot(local, large):
    local.run("echo more >> data/weights", code="project")
    os.utime("project/data/weights", (1, 1))
    with pytest.raises(JobStateError, match=r"has lost 'data/weights'.*--code .*project"):
        local.client.rerun("job")
    assert local.client.rerun("job", fresh=["project"]).wait(timeout=PATIENCE).state is State.SUCCEEDED


def test_files_that_go_while_the_code_is_copied_are_left_out(local, monkeypatch):
    listed = code.code_files(write_files("project", {"a": "", "scratch/small": "", "scratch/more": "x" * 2**17}))
    monkeypatch.setattr(code, "code_files", lambda _: listed)
    shutil.rmtree("project/scratch")
    local.run("find . -type f", code="project")
    assert (local.lines(), local.notices) == (["./a"], ["--code ships 1 file, under 1Ki."])


def test_a_long_copy_says_how_far_it_has_come(local, monkeypatch):
    monkeypatch.setattr(progress, "_SILENT_SECONDS", 0)
    write_files("project", {str(number): "" for number in range(300)})
    local.run("true", code="project")
    assert local.notices == ["--code has copied 250 of 300 files.", "--code ships 300 files, under 1Ki."]
