"""Nodes that die, are cut off or are drained. Kubernetes takes a minute to notice, so one fault strikes many jobs."""

import time

import pytest
from msgspec.structs import replace

from oarlock import Affinity, Cause, Disruption, Placement, Resources, Role, State
from tests.cluster.nodes import MOVABLE, ON_THE_FIRST, Nodes
from tests.cluster.support import manifest
from tests.support import FOREVER, PATIENCE, eventually, oarlock, states

pytestmark = [pytest.mark.cluster, pytest.mark.nodes, pytest.mark.timeout(900)]

ONCE = f"[ $OARLOCK_ATTEMPT != 1 ] || {{ {FOREVER}; }}"
PAIR = {"master": ON_THE_FIRST, "worker": MOVABLE}
NOTICED = 90 + PATIENCE


@pytest.fixture
def nodes(cluster):
    yield (nodes := Nodes())
    cluster.clean_up()
    nodes.restore()


def live_pods(cluster, name):
    """Return the nodes of the job's pods that run, or that were last seen to."""
    pods = cluster.objects("pods", f"oarlock/job={name}")
    return sorted(pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running")


def test_a_node_dies_while_another_is_cut_off_for_a_moment(cluster, nodes):
    with nodes.drivers_on("node", cluster):
        cluster.submit(ONCE, name="retried", run={"retry": 1}, **PAIR)
        cluster.submit(ONCE, name="recovered", run={"recover": 1}, storage=None, **PAIR)
        cluster.submit(FOREVER, name="patient", run={"node_timeout": "1h"}, storage=None, **PAIR)
        cluster.submit(FOREVER, name="stopped", storage=None, **PAIR)
    nodes.move_to("node2")
    everywhere = Role(replicas=3, affinity=Affinity(policy="spread", constraint="required"))
    cluster.submit(FOREVER, name="plain", kind="jaxjob", worker=everywhere, storage=None)
    cluster.submit(FOREVER, name="deleted", master=MOVABLE, storage=None)
    cluster.submit(FOREVER, name="spared", master=Role(selector={"kubernetes.io/hostname": "node3"}), storage=None)
    before = {job.name: cluster.until_up(job.name) for job in cluster.client.list()}
    lost = next(each.name for each in before["plain"].replicas if each.node == "node2")

    nodes.do("kill", "node2")
    nodes.move_to("node")
    nodes.do("cut", "node3")
    time.sleep(20)  # This is the fault itself.
    nodes.do("join", "node3")

    assert "node2" in oarlock("why", "patient").stdout
    for verb, name in (("stop", "stopped"), ("delete", "deleted")):
        assert "no answer from node node2" in oarlock(verb, name).stderr
    assert cluster.client.get("stopped").state is State.STOPPED
    assert cluster.objects(selector="oarlock/job=deleted") == []
    assert sorted(cluster.lines(name="patient", all=True)) == [
        "oarlock: lines may be missing here: the node node2 does not answer",
        "up",
    ]

    for name in ("retried", "recovered"):
        status = cluster.client.wait(name, timeout=NOTICED)
        (failure,) = status.failures
        assert (status.attempt, failure.cause, failure.replica, failure.node) == (
            2,
            Cause.NODE_LOST,
            "worker-0",
            "node2",
        )
    assert cluster.lines("worker-0", "retried", attempt=1) == ["up"]

    eventually(lambda: live_pods(cluster, "plain") == ["node2"])  # No client has looked at it since.
    status = cluster.client.get("plain")
    assert (status.state, status.failure.cause) == (State.FAILED, Cause.NODE_LOST)
    assert status.reason.startswith(f"{lost} lost its node node2")
    assert "--recover" in cluster.client.why("plain").hint
    assert live_pods(cluster, "plain") == []

    assert cluster.client.get("patient").reason == "the node of worker-0, node2, has stopped answering"
    assert cluster.client.get("spared").replicas == before["spared"].replicas


def test_a_driver_that_is_cut_off_is_replaced_and_what_comes_back_changes_nothing(cluster, nodes):
    save = 'echo $OARLOCK_ATTEMPT >"$OARLOCK_OUTPUT_DIR/checkpoint"'
    go_on = 'until [ -e "$OARLOCK_OUTPUT_DIR/go" ]; do sleep 0.2; done'
    command = f"[ $RANK = 0 ] || {{ trap '{save}' TERM; {save}; }}; echo up; {go_on}"
    with nodes.drivers_on("node3", cluster):
        job = cluster.submit(command, run={"recover": 1}, **PAIR)
        cluster.submit(
            command, name="restarted", master=ON_THE_FIRST, worker=replace(MOVABLE, restart_policy="OnFailure")
        )
    nodes.move_to("node3")
    restarted = cluster.volume / "oarlock" / cluster.until_up("restarted").uid
    output = cluster.volume / "oarlock" / cluster.until_up().uid / "output"

    nodes.do("cut", "node3")
    nodes.move_to("node")
    assert "node3" in cluster.until_reason("has stopped answering").reason
    eventually(lambda: job.get().attempt == 2)
    second = cluster.until_up()
    eventually(lambda: "attempt 2 has begun" in (output.parent / "logs/attempt-1/worker-0.log").read_text())
    eventually(lambda: "its next run has begun" in (restarted / "logs/attempt-1/worker-0.log").read_text())

    nodes.do("join", "node3")
    eventually(lambda: "node3" not in live_pods(cluster, "job"))
    assert job.get().replicas == second.replicas
    (output / "go").touch()
    status = job.wait(timeout=PATIENCE)
    assert (status.attempt, [each.cause for each in status.failures]) == (2, [Cause.NODE_LOST])
    assert (output / "checkpoint").read_text() == "2\n"


def test_a_drain_that_takes_the_driver_too_spends_no_retry_and_loses_no_log(cluster, nodes):
    saves = "trap 'sleep 2; echo saved; exit 0' TERM; echo up; sleep 600 & wait"
    command = f"case $OARLOCK_ATTEMPT in 1) {saves};; 2) exit 7;; esac"
    with nodes.drivers_on("node2", cluster):
        job = cluster.submit(command, run={"recover": 1, "retry": 1}, storage=None, **PAIR)
    nodes.move_to("node2")
    cluster.submit(FOREVER, name="plain", master=MOVABLE, storage=None)
    cluster.until_up(), cluster.until_up("plain")
    nodes.move_to("node3")
    nodes.kubectl("drain", "node2", "--force", "--delete-emptydir-data")

    status = job.wait(timeout=PATIENCE)
    drain, crash = status.failures
    assert (status.attempt, drain.disruption, crash.exit_code) == (3, Disruption.DRAIN, 7)
    assert drain.message == "worker-0 was evicted as its node node2 was drained"
    assert cluster.lines("worker-0", attempt=1) == ["up", "saved"]
    assert cluster.until_state(State.FAILED, "plain").failure.disruption is Disruption.DRAIN


def test_a_pod_of_higher_priority_preempts_a_replica(cluster, nodes):
    nodes.move_to("node2")
    large = {"master": MOVABLE, "resources": Resources(cpu="1200m"), "storage": None}
    job = cluster.submit(FOREVER, **large)
    cluster.until_up()
    cluster.create(manifest("PriorityClass", cluster.namespace, "scheduling.k8s.io/v1", value=1000))
    cluster.run("true", name="urgent", placement=Placement(priority=cluster.namespace), **large)
    failure = job.wait(timeout=PATIENCE, check=False).failure
    assert (failure.cause, failure.disruption, failure.node) == (Cause.EVICTED, Disruption.PREEMPTION, "node2")
    assert "--priority" in failure.hint


def test_after_a_hardware_error_the_next_attempts_avoid_that_node(cluster, nodes):
    """No node has a GPU, so the command only prints what PyTorch prints for one that is broken."""
    nodes.move_to("node2")
    broken = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered'; exit 1"
    job = cluster.submit(f"[ $OARLOCK_ATTEMPT = 2 ] || {{ {broken}; }}", master=MOVABLE, run={"retry": 1}, storage=None)
    cluster.until_reason("cannot be scheduled")
    assert "It avoids node2" in str(job.why())
    nodes.admit_movable("node3")
    status = job.wait(timeout=PATIENCE)
    assert (states(status), status.lead.node) == ({"master-0": "SUCCEEDED"}, "node3")
    assert (status.failures[0].cause, status.failures[0].node) == (Cause.HARDWARE, "node2")


def test_on_their_nodes_networks_replicas_find_each_other_and_the_lead_waits(cluster):
    command = 'getent hosts "$MASTER_ADDR" >/dev/null && { [ $RANK = 0 ] || sleep 5; }'
    fields = {"template": {"spec": {"hostNetwork": True}}, "run": {"finish_timeout": "20s"}, "storage": None}
    assert set(states(cluster.run(command, master=1, worker=1, **fields)).values()) == {"SUCCEEDED"}
