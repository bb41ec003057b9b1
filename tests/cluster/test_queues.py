"""Jobs in Kueue's queues. See kueue.py for what plays its part."""

from contextlib import nullcontext

import pytest

from oarlock import Disruption, InvalidJobError, Placement, Resources, Role, State
from tests.cluster.crds import crd, defined
from tests.cluster.kueue import API_VERSION, RealQueue, StandInQueue
from tests.cluster.support import cluster_folder, kubectl
from tests.support import FOREVER, PATIENCE, eventually

pytestmark = [pytest.mark.cluster, pytest.mark.alone]

HALF = {"resources": Resources(cpu="500m")}  # Two such replicas take all of the queue's quota.
IN_TEAM = {"placement": Placement(queue_name="team"), **HALF}


@pytest.fixture(scope="module")
def is_real():
    is_real = "clusterqueues" in kubectl(cluster_folder() / "kubeconfig", "get", "crds", "-o", "name")
    with nullcontext() if is_real else defined(crd(API_VERSION, "Workload")):
        yield is_real


@pytest.fixture
def make_queue(cluster, is_real):
    queues = []

    def make(name):
        queues.append((RealQueue if is_real else StandInQueue)(cluster, name))
        return queues[-1]

    yield make
    for queue in queues:
        queue.close()


def test_a_drivers_pods_wait_are_preempted_and_are_retried_as_one_group(cluster, make_queue):
    queue = make_queue("team")
    worker = Role(command='echo "up $OARLOCK_ATTEMPT"')  # It has finished by the time of the preemption.
    master = f"case $OARLOCK_ATTEMPT in 1) {FOREVER};; 2) exit 7;; esac"
    job = cluster.submit(master=master, worker=worker, run={"retry": 1}, storage=None, **IN_TEAM)
    assert cluster.until_state(State.QUEUING).reason == "waiting in the queue team"
    queue.open()
    cluster.until_line("up")
    eventually(lambda: job.get().replicas[1].state is State.SUCCEEDED)
    with queue.preempted():
        assert cluster.until_reason("team, after master-0 was preempted by its queue").attempt == 2
    status = job.wait(timeout=PATIENCE)
    assert [(each.disruption, each.exit_code) for each in status.failures[1:]] == [(None, 7)]
    assert (status.attempt, status.failures[0].disruption) == (3, Disruption.QUEUE_PREEMPTION)
    assert (cluster.lines(attempt=1), cluster.lines("worker-0")) == (["up"], ["up 3"])
    eventually(lambda: not queue.unfinished())


def test_restarts_and_an_order_of_roles_work_in_a_queue(cluster, make_queue):
    make_queue("team").open()
    fails_once = Role(command='[ "$OARLOCK_RESTARTS" = 1 ]', restart_policy="OnFailure")
    placement = Placement(queue_name="team", role_sequence=["worker", "master"])
    status = cluster.run(master=fails_once, worker=fails_once, placement=placement, storage=None, **HALF)
    assert (status.state, [each.restarts for each in status.replicas]) == (State.SUCCEEDED, [1, 1])


def test_a_job_without_a_driver_starts_whole_again_if_a_replica_had_finished(cluster, make_queue):
    (queue := make_queue("team")).open()
    command = f"[ $OARLOCK_ATTEMPT = 2 ] || [ $RANK = 1 ] || {{ {FOREVER}; }}"
    job = cluster.submit(command, master=1, worker=1, storage=None, **IN_TEAM)
    assert "If Kueue preempts the job" in cluster.notices[-1]
    eventually(lambda: job.get().replicas[1].state is State.SUCCEEDED)
    with queue.preempted():
        eventually(lambda: job.get().attempt != 1)
    assert job.wait(timeout=PATIENCE).attempt == 2


@pytest.mark.parametrize("via", ["jobs", "driver"])
def test_a_job_that_is_stopped_or_deleted_while_it_waits_leaves_the_queue(cluster, make_queue, via):
    queue = make_queue("team")
    jobs = [cluster.submit("true", name=name, master=1, worker=1, via=via, **IN_TEAM) for name in ("a", "b")]
    for job in jobs:
        cluster.until_state(State.QUEUING, job.name)
    assert jobs[0].stop().state is State.STOPPED
    jobs[1].delete()
    eventually(lambda: not queue.unfinished())
    assert (jobs[0].get().state, cluster.objects(selector="oarlock/job=b")) == (State.STOPPED, [])


def test_a_default_queue_takes_every_job_and_its_helpers_take_no_quota(cluster, make_queue):
    queue = make_queue("default")
    plain = cluster.submit("echo up", name="plain", **HALF)
    assert "This one waits in 'default'" in cluster.notices[0]
    held = cluster.submit("true", name="held", run={"suspend": True}, **HALF)
    assert (plain.get().state, cluster.objects("pods")) == (State.QUEUING, [])
    queue.open()
    plain.wait(timeout=PATIENCE)
    command = f'echo $OARLOCK_ATTEMPT >"$OARLOCK_OUTPUT_DIR/file"; [ $OARLOCK_ATTEMPT = 2 ] || {{ {FOREVER}; }}'
    job = cluster.submit(command, master=1, worker=1, run={"retry": 1}, **HALF)
    cluster.until_up()
    assert job.cp("file").read_text() == "1\n"
    assert job.suspend().state is State.SUSPENDED
    job.resume()
    assert job.wait(timeout=PATIENCE).attempt == 2
    assert (held.get().state, held.get().attempt) == (State.SUSPENDED, 0)
    held.resume()
    assert held.wait(timeout=PATIENCE).attempt == 1


def test_a_driver_is_refused_where_its_pods_would_pass_the_queue_by(cluster, is_real):
    if is_real:
        pytest.skip("The real Kueue manages the pods of every namespace.")
    with pytest.raises(InvalidJobError, match="With --retry, the job needs a driver, whose pods Kueue does not manage"):
        cluster.submit("true", run={"retry": 1}, **IN_TEAM)
    assert cluster.objects() == []
