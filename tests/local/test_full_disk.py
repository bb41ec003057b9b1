"""With no room left on the state disk, jobs still end, and deleting them makes room."""

import os
import subprocess
from pathlib import Path

import pytest

from oarlock import Client, State
from tests.support import FOREVER, eventually, oarlock, oarlock_json

FILL = 'cat /dev/zero >>"$OARLOCK_OUTPUT_DIR/big"'


@pytest.mark.parametrize(("code", "state"), [(0, "SUCCEEDED"), (3, "FAILED")])
def test_a_job_that_fills_the_disk_ends_and_can_be_deleted(small_disk, code, state):
    ended = oarlock_json("submit", "job", "--name=job", "--wait", f"sleep 0.5; {FILL}; exit {code}", code=min(code, 1))
    assert ended["status"] == state and os.statvfs(small_disk).f_bavail < 64
    assert [each["status"] for each in oarlock_json("list")] == [state]
    oarlock("delete", "job")
    assert not list(small_disk.glob("state/jobs/*"))
    oarlock("submit", "job", "--wait", "true")


def test_jobs_can_be_stopped_and_deleted_while_another_takes_all_room_that_comes_free(small_disk, local):
    local.run("true", name="old")
    jobs = [local.submit(FOREVER, name=name) for name in ("stopped", "suspended")]
    for job in jobs:
        local.until_up(job.name)
    local.submit(f"while :; do {FILL}; sleep 0.05; done 2>/dev/null", name="greedy")
    eventually(lambda: os.statvfs(small_disk).f_bavail == 0)
    assert (jobs[0].stop().state, jobs[1].suspend().state) == (State.STOPPED, State.SUSPENDED)
    oarlock("delete", "greedy", "old")
    jobs[1].resume()
    assert local.until_up("suspended").attempt == 2
    assert {each.name: each.state for each in Client().list()} == {"stopped": State.STOPPED, "suspended": State.RUNNING}
    assert not list(small_disk.glob("state/jobs/*/status")), "the database has caught up"


def test_a_disk_that_something_else_has_filled_can_still_be_read(small_disk):
    oarlock("submit", "job", "--name=job", "--wait", "true")
    eventually(lambda: not Path(small_disk, "state/jobs.db-shm").exists())
    subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/other", "bs=1M"], capture_output=True)
    assert [each["name"] for each in oarlock_json("list")] == ["job"]
    oarlock("delete", "job")
