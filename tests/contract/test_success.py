"""Who decides that a job has succeeded, and what becomes of the other replicas."""

import pytest

from oarlock import Elastic, Role, State
from tests.support import FOREVER, eventually, local_row, states

AFTER_PEERS = 'until [ -e "$OARLOCK_OUTPUT_DIR/ready" ]; do sleep 0.1; done'
READY = 'touch "$OARLOCK_OUTPUT_DIR/ready"'


@pytest.mark.parametrize("kind", ["paddlejob", *map(local_row, ["tfjob", "pytorchjob", "xgboostjob", "jaxjob"])])
def test_a_job_of_one_replica_needs_only_a_command(site, kind):
    status = site.run('echo "$OARLOCK_JOB $OARLOCK_ATTEMPT"', kind=kind)
    assert (status.state, status.kind, status.lead.exit_code) == (State.SUCCEEDED, kind, 0)
    assert site.lines() == ["job 1"]


def test_replicas_reach_the_master_at_the_address_they_are_given(site):
    program = """
import os, socket, time
address, rank = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])), os.environ["RANK"]
if rank == "0":
    time.sleep(1)  # The workers start first, and must not be charged a retry for it.
    server = socket.create_server(("", address[1]))
    print(sorted(server.accept()[0].recv(9).decode() for _ in range(2)))
else:
    while (peer := socket.socket()).connect_ex(address):
        time.sleep(0.1)
    peer.send(rank.encode())
"""
    status = site.run(["python", "-c", program], kind="xgboostjob", master=1, worker=2)
    assert (status.state, status.attempt) == (State.SUCCEEDED, 1)
    assert site.lines() == ["['1', '2']"]  # xgboost-operator#50: worker 0 is not also rank 0.


def test_the_evaluator_may_finish_and_the_parameter_server_is_not_waited_for(site):
    """trainer#1658"""
    status = site.run(
        kind="tfjob",
        chief=READY,
        ps=FOREVER,
        worker=FOREVER,
        evaluator=f"{AFTER_PEERS}; sleep 2; echo evaluated",
        run={"finish_timeout": "1h", "clean_task_policy": "Running"},
    )
    assert (status.state, status.reason) == (State.SUCCEEDED, "")
    assert states(status) == {
        "chief-0": "SUCCEEDED",
        "worker-0": "STOPPED",
        "ps-0": "STOPPED",
        "evaluator-0": "SUCCEEDED",
    }
    assert site.lines("evaluator") == ["evaluated"]


def test_peers_get_only_a_bounded_time_to_finish(site):
    status = site.run(master="true", worker=FOREVER, run={"finish_timeout": "1s"})
    assert status.state is State.SUCCEEDED
    assert states(status)["worker-0"] == "STOPPED"
    assert "worker-0 did not finish" in status.reason


def test_a_peer_that_fails_after_the_success_is_reported_but_does_not_undo_it(site):
    status = site.run(master=READY, worker=f"{AFTER_PEERS}; sleep {site.settling}; exit 4")
    assert status.state is State.SUCCEEDED
    assert "worker-0 exited with code 4" in status.reason


@pytest.mark.local_only
def test_a_worker_that_ends_first_decides_nothing(site):
    job = site.submit(master=FOREVER, worker="true")
    eventually(lambda: states(job.get())["worker-0"] == "SUCCEEDED")
    assert job.get().state is State.RUNNING


FIRST_ONLY = '[ "$OARLOCK_REPLICA" = worker-0 ] || sleep 600'


@pytest.mark.local_only
def test_worker_0_decides_a_tensorflow_job_by_default(site):
    """arena#1169"""
    status = site.run(FIRST_ONLY, kind="tfjob", worker=2, run={"finish_timeout": "1s"})
    assert (status.state, states(status)["worker-1"]) == (State.SUCCEEDED, "STOPPED")


@pytest.mark.local_only
def test_all_workers_decide_if_asked_to(site):
    job = site.submit(FIRST_ONLY, kind="tfjob", worker=2, success_policy="AllWorkers", run={"finish_timeout": "0s"})
    eventually(lambda: states(job.get())["worker-0"] == "SUCCEEDED")
    assert job.stop().state is State.STOPPED


@pytest.mark.local_only
def test_any_elastic_worker_decides(site):
    command = '[ "$OARLOCK_REPLICA" = worker-1 ] || sleep 600'
    assert site.run(command, worker=2, elastic=Elastic(), run={"finish_timeout": "1s"}).state is State.SUCCEEDED


@pytest.mark.local_only
def test_paddle_servers_decide_but_cannot_hold_a_trained_job_for_ever(site):
    failing = site.run(kind="paddlejob", name="failing", master=f"{AFTER_PEERS}; sleep 1; exit 1", worker=READY)
    assert failing.state is State.FAILED
    serving = site.run(kind="paddlejob", master=FOREVER, worker=Role(command="true"), run={"finish_timeout": "1s"})
    assert (serving.state, states(serving)["master-0"]) == (State.SUCCEEDED, "STOPPED")


def test_a_jobs_only_replica_can_reach_itself_at_the_masters_address(site):
    """torchrun with several processes in one replica needs that."""
    address = "(os.environ['MASTER_ADDR'], int(os.environ['MASTER_PORT']))"
    program = f"import os, socket; at = {address}; server = socket.create_server(at); socket.create_connection(at)"
    assert site.run(["python", "-c", program]).state is State.SUCCEEDED
