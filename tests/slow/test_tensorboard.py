"""A real TensorBoard, on event files that a job writes."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from oarlock import JobStateError, Mount, TensorBoard
from tests.cluster.support import IMAGE
from tests.support import PATIENCE, eventually, need_module, oarlock, write_files

pytestmark = pytest.mark.slow

PROGRAM = """
import os
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

writer = EventFileWriter(f"{os.environ['OARLOCK_LOGDIR']}/{os.environ['OARLOCK_REPLICA']}")
for step in range(3):
    writer.add_event(Event(step=step, summary={"value": [{"tag": "loss", "simple_value": 8 - step}]}))
writer.close()
"""


@pytest.fixture(autouse=True)
def program():
    need_module("tensorboard")
    write_files(".", {"code/write.py": PROGRAM})


def losses(url, run):
    try:
        with urlopen(f"{url}data/plugin/scalars/scalars?run={run}&tag=loss", timeout=PATIENCE) as answer:
            return [value for _, _, value in json.load(answer)]
    except OSError:
        return None


def test_it_serves_what_every_replica_wrote_until_the_job_is_deleted(site):
    flags = [flag for flag in site.flags if not flag.startswith("--storage")]  # So no volume is shared.
    board = ["--tensorboard", "--tensorboard-image", IMAGE]
    oarlock("submit", "jax", "--name=job", "--workers=2", "--code=code", *board, *flags, "--wait", "python write.py")
    with subprocess.Popen(
        [sys.executable, "-m", "oarlock", "tensorboard", "job"], stdout=subprocess.PIPE, text=True
    ) as command:
        try:
            url = command.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            for run in ("worker-0", "worker-1"):
                eventually(lambda run=run: losses(url, run) == [8, 7, 6], every=0.5)
            site.check_tensorboard_is_private()
            site.client.delete("job")
            eventually(lambda: losses(url, "worker-0") is None)
            assert command.wait(PATIENCE) == (1 if site.flags else 0)  # Only a forwarder was still there.
        finally:
            command.send_signal(signal.SIGINT)
    eventually(site.has_no_tensorboard)


@pytest.mark.cluster
def test_it_mounts_the_claim_that_the_logs_are_on_and_outlives_a_suspension(cluster):
    write_files(cluster.volume, {"write.py": PROGRAM})
    board = TensorBoard(enabled=True, image=IMAGE, logdir="logs")
    job = cluster.submit(
        "python write.py && echo up && sleep 600",
        tensorboard=board,
        working_dir="/data",
        mounts=[Mount(claim="work", path="/data")],
    )
    cluster.until_up()
    job.suspend()
    job.resume()
    with job.tensorboard() as url:
        eventually(lambda: losses(url, "master-0") == [8, 7, 6], every=0.5)
    assert cluster.objects("services") == []
    cluster.kubectl("delete", "jobs", "--all")
    eventually(cluster.has_no_tensorboard)


def test_locally_it_is_started_again_after_it_has_gone_and_ends_with_the_ttl(local):
    board = TensorBoard(enabled=True, logdir="logs")
    job = local.submit(
        "python code/write.py; until [ -e end ]; do sleep 0.1; done",
        tensorboard=board,
        run={"ttl_after_finished": "1ms"},
    )
    for process in eventually(local.tensorboards):
        process.kill()
    eventually(local.has_no_tensorboard)
    with job.tensorboard() as url:
        eventually(lambda: losses(url, "master-0") == [8, 7, 6], every=0.5)
    assert (url, Path("logs").is_dir()) == (job.get().tensorboard, True)
    Path("end").touch()
    eventually(lambda: not local.client.list())
    assert local.has_no_tensorboard()


def test_a_job_without_one_says_how_to_get_it(local):
    with pytest.raises(JobStateError, match="Submit it with --tensorboard"), local.submit("true").tensorboard():
        pass
