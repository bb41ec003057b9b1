"""A running elastic job gains and loses workers, on either backend."""

import subprocess
import sys

import pytest

from oarlock import Elastic, InvalidInputError, JobStateError, Resources, State
from tests.support import FOREVER, PATIENCE, eventually, oarlock, oarlock_json, states

# As torchrun does, it exits with 1 when it is told to end.
WORKER = 'trap "exit 1" TERM; echo "up $PET_NNODES"; until test -e "$OARLOCK_OUTPUT_DIR/done"; do sleep 0.2; done'
RANGE = Elastic(min_replicas=1, max_replicas=3)


def running(count):
    return {f"worker-{index}": "RUNNING" for index in range(count)}


def test_it_grows_and_shrinks_without_a_failure_and_a_retry_keeps_the_size(site):
    job = site.submit(WORKER, worker=1, elastic=RANGE, run={"retry": 1})
    first = site.until_up().lead
    followed = job.logs(all=True, follow=True)
    assert next(followed).replica == "worker-0"
    assert oarlock("scale", "job", "--workers=3").stdout == "job is scaled to 3 workers.\n"
    assert site.until_line("up", "worker-2") == "up 1:3"
    assert {next(followed).replica for _ in range(2)} == {"worker-1", "worker-2"}
    assert states(job.scale(workers=1)) == running(1)
    assert [each["status"] for each in oarlock_json("scaleout", "--name=job")["instances"]] == ["Running"] * 2
    status = job.get()
    assert (status.lead.started_at, status.attempt, status.failures, status.reason) == (first.started_at, 1, (), "")
    assert "restarted" not in str(job.why())

    for replica in ("worker-1", "worker-0"):
        site.kill(replica)
    eventually(lambda: (now := job.get()).attempt == 2 and states(now) == running(2))
    site.until_up()
    job.attach(command=["sh", "-c", 'touch "$OARLOCK_OUTPUT_DIR/done"'])
    assert job.wait(timeout=PATIENCE).reason == ""
    assert {line.replica for line in followed if line.attempt == 2} == {"worker-0", "worker-1"}
    with pytest.raises(JobStateError, match="is SUCCEEDED, so it cannot be scaled"):
        job.scale(workers=2)


def test_a_new_workers_lines_are_printed_under_its_name(local):
    job = local.submit(WORKER, worker=1, elastic=RANGE)
    command = [sys.executable, "-m", "oarlock", "logs", "job", "--all", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as logs:
        first = logs.stdout.readline()
        job.scale(by=1)
        local.until_up()
        job.stop(grace=0)
        assert [first, logs.stdout.readline()] == ["[worker-0] up 1:3\n", "[worker-1] up 1:3\n"]


def test_a_master_counts_as_a_worker_and_the_rendezvous_host_stays(local):
    job = local.submit(WORKER, master=1, worker=2, elastic=RANGE)
    local.until_up()
    assert list(states(job.scale(by=-1))) == ["master-0", "worker-0"]
    for workers in (1, 4):
        with pytest.raises(
            InvalidInputError, match=f"workers: {workers} is outside the range of job job, which is 2 to 3"
        ):
            job.scale(workers=workers)
    with pytest.raises(InvalidInputError, match=r"Job job has 2 workers and may have 2 to 3, so it cannot lose 5"):
        job.scale(by=-5)
    job.suspend()
    with pytest.raises(JobStateError, match="oarlock resume job"):
        job.scale(by=1)
    job.resume()
    assert list(states(local.until_up())) == ["master-0", "worker-0"]


def test_new_workers_wait_for_gpus_and_those_that_go_free_theirs(local, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    gpu, wide = Resources(gpus=1), Elastic(min_replicas=1, max_replicas=5)
    job = local.submit(WORKER, worker=1, elastic=wide, resources=gpu)
    local.until_up()
    other = local.submit(FOREVER, name="other", kind="job", resources=gpu)
    local.until_up("other")
    with pytest.raises(InvalidInputError, match="workers: 1 for each replica makes 3 GPUs, and this machine offers 2"):
        job.scale(workers=3)
    assert "worker-1 did not start" in oarlock("scaleout", "pytorch", "--name=job", "--timeout=0.3s").stderr
    assert (job.get().state, job.get().reason_code) == (State.RUNNING, "WaitingForGPUs")
    other.stop(grace=0)
    assert [each.gpus for each in local.until_up().replicas] == [("0",), ("1",)]
    oarlock("scalein", "--name=job")
    assert local.run("true", name="next", kind="job", resources=gpu).lead.gpus == ("1",)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("scale job --workers 3", 1, "Job job is not elastic"),
        ("scalein etjob --name job", 1, "but a pytorchjob is"),
        ("scaleout --name job --script a.sh", 2, "--script: Oarlock keeps the host files up to date itself"),
        ("scaleout --name job --count 0", 2, "--count"),
    ],
)
def test_what_cannot_be_scaled_is_refused(local, line, code, message):
    local.submit(FOREVER, master=1, run={"suspend": True})
    assert message in oarlock(*line.split(), code=code).stderr
