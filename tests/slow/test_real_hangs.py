"""A rank that sleeps while its peers wait for it in PyTorch's all_reduce."""

import pytest

from oarlock import Cause
from oarlock.runtime.kubernetes.objects import condition, is_being_deleted
from tests.hanging import SLEEPING_RANK
from tests.support import PATIENCE, eventually, need_module, write_files

pytestmark = pytest.mark.slow

IN_FETCH = "in `fetch_batch` (train.py:5)"


def submit(site, command, **fields):
    need_module("torch")
    code = write_files("code", {"train.py": SLEEPING_RANK}).resolve()
    return site.submit(command, code=str(code), run={"grace_period": "10s"}, **fields)


@pytest.mark.local_only  # In the cluster, the contract takes stacks, and a test below has those of torchrun.
def test_stacks_name_the_sleeping_rank_under_torchrun(site):
    job = submit(site, "torchrun train.py 1 600", master=1, nproc_per_node=3)
    site.until_up()
    expected = f"master-0 (rank 1) is {IN_FETCH}; the other 2 wait in `all_reduce`."
    why = eventually(lambda: (why := job.why(stacks=True)).summary == expected and why)
    assert [(each.purpose, each.count) for each in why.stacks] == [("trains", 1), ("trains", 2), ("launches", 1)]


def check_worker_1_is_blamed(job):
    failure = job.why().failure
    assert (failure.cause, failure.replica) == (Cause.TIMEOUT, "worker-1")
    assert failure.last_lines
    assert failure.message.startswith(f"worker-1 never reached a collective call, and was {IN_FETCH}")
    assert job.get().failure == failure
    assert job.why(stacks=True).stacks[0].processes == ("worker-1",)


def until_failed_with_no_client(cluster):
    eventually(lambda: condition(cluster.objects("jobs")[0], "Failed"), 0.5)
    eventually(lambda: not any(is_being_deleted(pod) for pod in cluster.objects("pods")), 0.5)


def test_a_timeout_is_blamed_on_the_replica_that_never_came(site):
    job = submit(site, "python train.py 2 5 handles-sigterm", master=1, worker=2, via="driver", storage=None)
    job.wait(timeout=PATIENCE, check=False)
    check_worker_1_is_blamed(job)


@pytest.mark.cluster
def test_without_a_driver_the_absent_replicas_stack_is_on_the_claim(cluster):
    job = submit(cluster, "python train.py 2 5", master=1, worker=2)
    until_failed_with_no_client(cluster)
    check_worker_1_is_blamed(job)


def test_a_timeout_is_blamed_on_the_rank_that_torchrun_had_to_end(site):
    job = submit(site, "torchrun train.py 1 5", master=1, nproc_per_node=2)
    failure = job.wait(timeout=PATIENCE, check=False).failure
    assert failure.message.startswith(f"master-0 (rank 1) never reached a collective call, and was {IN_FETCH}")


@pytest.mark.cluster
def test_without_a_driver_or_storage_the_absent_replica_is_named_and_so_is_the_loss_of_its_log(cluster):
    job = submit(cluster, "python train.py 2 5", master=1, worker=2, storage=None)
    until_failed_with_no_client(cluster)
    why = job.why()
    assert "worker-1 never reached a collective call" in why.summary
    assert "worker-1" in why.details[0]
    assert "--via driver" in why.details[0]
