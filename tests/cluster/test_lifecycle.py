"""What Kubernetes does to a Job by itself, and that the job rules hold all the same."""

import json
import re

import pytest

from oarlock import Cause, Disruption, Placement, Resources, Role, State
from tests.cluster.support import FLAGS, OWN_KINDS
from tests.support import FOREVER, PATIENCE, eventually, oarlock, states

pytestmark = pytest.mark.cluster

SAVES = "trap 'echo saved; exit 0' TERM; echo up; sleep 600 & wait"
BOTH = pytest.mark.parametrize("via", ["jobs", "driver"])


def driver_pods(cluster):
    return [pod["metadata"]["name"] for pod in cluster.objects("pods", "oarlock/part=driver")]


def test_replicas_that_share_a_pod_are_one_indexed_job(cluster):
    cluster.run("echo $RANK", master=1, worker=2, storage=None)
    (job,) = cluster.objects("jobs")
    assert (job["spec"]["completionMode"], job["spec"]["template"]["spec"]["restartPolicy"]) == ("Indexed", "Never")
    assert not driver_pods(cluster)
    assert sorted(cluster.lines(all=True)) == ["0", "1", "2"]


@BOTH
def test_a_deleted_pod_that_exits_0_on_sigterm_fails_the_job(cluster, via):
    job = cluster.submit(SAVES, kind="jaxjob", worker=2, via=via, storage=None)
    cluster.until_up()
    cluster.kubectl("delete", "pod", cluster.pod("worker-1"))
    failure = job.wait(timeout=PATIENCE, check=False).failure
    assert (failure.replica, failure.cause) == ("worker-1", Cause.DELETED)
    assert job.get().duration > 0
    if via == "driver":
        assert failure.last_lines == ("up", "saved")
    else:
        assert re.search(r"Missing, .*worker-1", str(job.why()))
        assert "went with its pod" in cluster.lines("worker-1")[0]


def test_a_retry_after_a_deleted_pod_resumes_from_the_checkpoint(cluster):
    saving = "trap 'echo 7 > \"$OARLOCK_OUTPUT_DIR/$RANK\"; exit 0' TERM; echo up; sleep 600 & wait"
    job = cluster.submit(
        f'cat "$OARLOCK_OUTPUT_DIR/1" 2>/dev/null || {{ {saving}; }}', master=1, worker=1, run={"retry": 1}
    )
    cluster.until_up()
    cluster.kubectl("delete", "pod", cluster.pod("worker-0"))
    status = job.wait(timeout=PATIENCE)
    assert (status.attempt, status.failures[0].cause, cluster.lines()) == (2, Cause.DELETED, ["7"])


@BOTH
def test_an_evicted_replica_is_named(cluster, via):
    """The replica outlasts SIGTERM until a client has seen it, since without a driver only its pod tells the cause."""
    job = cluster.submit(f"trap '' TERM; {FOREVER}", via=via, storage=None)
    cluster.until_up()
    pod = cluster.pod("master-0")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/{pod}/eviction"
    cluster.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))
    cluster.until_reason("failed, and")
    cluster.kubectl("delete", "pod", pod, "--force", "--ignore-not-found")
    failure = job.wait(timeout=PATIENCE, check=False).failure
    assert (failure.replica, failure.cause, failure.disruption) == ("master-0", Cause.EVICTED, Disruption.DRAIN)


def test_a_pod_deleted_by_force_is_noticed(cluster):
    job = cluster.submit(FOREVER, master=1, worker=1, via="driver")
    cluster.until_up()
    cluster.kubectl("delete", "pod", cluster.pod("worker-0"), "--force")
    assert job.wait(timeout=PATIENCE, check=False).failure.cause is Cause.DELETED


def test_with_a_driver_a_failure_deletes_no_log(cluster):
    status = cluster.run(master=FOREVER, worker="sleep 1; echo broken; exit 1", storage=None)
    assert states(status) == {"master-0": "STOPPED", "worker-0": "FAILED"}
    assert cluster.lines(all=True) == ["up", "broken"]


def test_without_a_driver_the_claim_keeps_the_logs_that_kubernetes_deletes(cluster):
    cluster.submit("echo up; [ $RANK = 0 ] && sleep 600; sleep 1; exit 1", master=1, worker=1)
    cluster.kubectl("wait", "job/job", "--for=condition=Failed", f"--timeout={PATIENCE}s")
    eventually(lambda: len(cluster.objects("pods")) == 1)
    assert cluster.lines("master-0") == ["up"]
    assert "Their logs are on the claim" in str(cluster.client.why("job"))


@BOTH
def test_a_stop_keeps_the_last_lines_with_no_claim(cluster, via):
    job = cluster.submit(SAVES, master=1, worker=1, via=via, storage=None)
    cluster.until_up()
    job.stop()
    assert cluster.lines() == cluster.lines("worker-0") == ["up", "saved"]
    assert not [pod for pod in cluster.objects("pods") if pod["status"]["phase"] in ("Pending", "Running")]
    assert "oarlock/stopped" in cluster.objects("jobs")[0]["metadata"]["annotations"]


def test_cleaning_up_removes_the_pods_and_keeps_their_last_lines(cluster):
    status = cluster.run("echo $RANK", master=1, worker=1, storage=None, run={"clean_task_policy": "All"})
    assert set(states(status).values()) == {"SUCCEEDED"}
    eventually(lambda: not cluster.objects("pods", "oarlock/part=replica"))
    assert sorted(cluster.lines(all=True)) == ["0", "1"]


@BOTH
def test_restarts_keep_every_log_up_to_the_backoff_limit(cluster, via):
    role = Role(restart_policy="OnFailure")
    status = cluster.run("echo try; exit 1", master=role, via=via, storage=None, run={"backoff_limit": 1})
    assert (status.state, cluster.lines()) == (State.FAILED, ["try", "try"])


def test_a_restart_waits_for_the_pod_before_it_to_save_its_checkpoint(cluster):
    """Kubernetes starts the next pod after ten seconds, and the old one saves only once that pod is running."""
    saving = 'until [ -e "$OARLOCK_OUTPUT_DIR/go" ]; do sleep 0.2; done; echo 7 >"$OARLOCK_OUTPUT_DIR/step"; exit 0'
    command = f"""[ -e "$OARLOCK_OUTPUT_DIR/began" ] && exec cat "$OARLOCK_OUTPUT_DIR/step"
        touch "$OARLOCK_OUTPUT_DIR/began"; trap '{saving}' TERM; echo up; sleep 600 & wait"""
    job = cluster.submit(command, master=Role(restart_policy="OnFailure"), run={"grace_period": "5m"})
    first = cluster.until_up()
    cluster.kubectl("delete", "pod", first.lead.pod, "--wait=false")
    eventually(lambda: (lead := job.get().lead).pod != first.lead.pod and lead.started_at)
    (cluster.volume / "oarlock" / first.uid / "output/go").touch()
    job.wait(timeout=PATIENCE)
    assert cluster.lines()[-1] == "7"


@BOTH
def test_a_deadline_keeps_the_leads_last_lines(cluster, via):
    status = cluster.run(FOREVER, master=1, worker=1, via=via, storage=None, run={"running_timeout": "12s"})
    assert (status.failure.cause, status.failure.last_lines) == (Cause.RUNNING_TIMEOUT, ("up",))


def test_a_job_that_only_partly_starts_still_meets_its_running_timeout(cluster):
    status = cluster.run(FOREVER, master=1, worker=Role(selector={"no": "node"}), run={"running_timeout": "3s"})
    assert status.failure.cause is Cause.RUNNING_TIMEOUT


def test_a_deadline_fires_on_a_pod_that_is_never_scheduled(cluster):
    status = cluster.run("true", placement=Placement(selector={"no": "node"}), run={"running_timeout": "1s"})
    assert status.failure.cause is Cause.RUNNING_TIMEOUT


@pytest.mark.dns
def test_resuming_starts_even_the_replicas_that_had_completed(cluster):
    command = 'echo "up $OARLOCK_ATTEMPT"; [ $OARLOCK_ATTEMPT = 2 ] || [ $PROCESS_ID = 0 ] || sleep 600'
    job = cluster.submit(command, kind="jaxjob", worker=2)
    eventually(lambda: states(job.get())["worker-0"] == "SUCCEEDED")
    job.suspend()
    job.resume()
    job.wait(timeout=PATIENCE)
    assert cluster.lines(all=True) == ["up 2", "up 2"]
    assert cluster.lines(all=True, attempt=1) == ["up 1", "up 1"]
    assert len(cluster.objects("jobs")) == 1


def test_suspending_the_root_with_kubectl_reaches_the_replicas(cluster):
    job = cluster.submit(f"[ $OARLOCK_ATTEMPT = 2 ] || {{ {FOREVER}; }}", master=1, worker=1, via="driver")
    cluster.until_up()
    cluster.kubectl("patch", "job", "job", "-p", '{"spec": {"suspend": true}}')
    assert set(states(cluster.until_state(State.SUSPENDED)).values()) == {"STOPPED"}
    cluster.kubectl("patch", "job", "job", "-p", '{"spec": {"suspend": false}}')
    status = job.wait(timeout=PATIENCE)
    assert (status.attempt, status.failed_attempts) == (2, 0)


def test_a_deleted_driver_is_replaced_and_the_job_goes_on(cluster):
    command = 'echo up; until [ -e "$OARLOCK_OUTPUT_DIR/go" ]; do sleep 0.2; done'
    job = cluster.submit(command, master=1, worker=1, via="driver")
    before = cluster.until_up()
    (first,) = driver_pods(cluster)
    cluster.kubectl("delete", "pod", first)
    assert job.get().state is State.RUNNING
    (cluster.volume / "oarlock" / before.uid / "output/go").touch()
    status = job.wait(timeout=PATIENCE)
    assert (status.attempt, [each.pod for each in status.replicas]) == (1, [each.pod for each in before.replicas])
    assert first not in driver_pods(cluster)


def test_replicas_carry_their_own_deadline_and_a_lost_driver_fails_the_job(cluster):
    job = cluster.submit(FOREVER, via="driver", run={"running_timeout": "1h"})
    cluster.until_up()
    assert cluster.objects("pods", "oarlock/part=replica")[0]["spec"]["activeDeadlineSeconds"] > 3600
    cluster.kubectl("patch", "job", "job", "-p", '{"spec": {"backoffLimit": 0}}')
    cluster.kubectl("delete", "rolebinding", "oarlock-driver")
    failure = job.wait(timeout=PATIENCE, check=False).failure
    assert failure.cause is Cause.SUPERVISOR_LOST
    assert "403" in failure.last_lines[-1]
    eventually(lambda: cluster.objects("pods", "oarlock/part=replica")[0]["status"]["phase"] == "Failed")


@pytest.mark.dns
@BOTH
def test_every_peers_name_resolves_at_once_and_a_quick_lead_strands_nobody(cluster, via):
    program = """
import json, os, socket
for address in json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"]:
    print(socket.gethostbyname(address.split(":")[0]))
"""
    status = cluster.run(["python", "-S", "-c", program], kind="tfjob", worker=3, via=via, storage=None)
    assert (status.state, status.reason) == (State.SUCCEEDED, "")
    for replica in status.replicas:
        assert cluster.lines(replica.name) == [each.address for each in status.replicas]


@pytest.mark.dns
def test_a_worker_that_starts_first_waits_for_the_master_without_using_a_retry(cluster):
    """trainer#1775. A quota holds the last pod back, so the first has been looking for it in vain."""
    cluster.create_quota("one", {"pods": 1})
    job = cluster.submit('getent hosts "$MASTER_ADDR" "${WORKER_ADDRS}"', kind="xgboostjob", master=1, worker=1)
    eventually(lambda: "RUNNING" in states(job.get()).values())
    assert cluster.lines(all=True) == []
    cluster.kubectl("delete", "quota", "one")
    status = job.wait(timeout=PATIENCE)
    assert (status.attempt, len(cluster.lines(all=True))) == (1, 4)


@BOTH
def test_the_longest_name_fits_everywhere(cluster, via):
    name = "n" * 49
    job = cluster.submit(
        f"[ $OARLOCK_ATTEMPT = 2 ] || {{ {FOREVER}; }}", name=name, kind="tfjob", chief=1, evaluator=1, via=via
    )
    cluster.until_up(name)
    job.suspend()
    job.resume()
    assert job.wait(timeout=PATIENCE).attempt == 2


def test_roles_start_in_their_sequence_with_their_own_resources(cluster):
    ps = Role(resources=Resources(memory="64Mi"))
    command = 'echo up; until test -e "$OARLOCK_OUTPUT_DIR/done"; do sleep 0.2; done'
    job = cluster.submit(command, kind="tfjob", worker=1, ps=ps, placement=Placement(role_sequence=["p", "Worker"]))
    cluster.until_up()  # At the job's end, a server's pod is deleted if it still runs.
    pods = {pod["metadata"]["labels"]["oarlock/role"]: pod for pod in cluster.objects("pods", "oarlock/part=replica")}
    ps_started = pods["ps"]["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
    (cluster.volume / "oarlock" / job.get().uid / "output/done").touch()
    assert job.wait(timeout=PATIENCE, check=False).state is State.SUCCEEDED
    assert ps_started <= pods["worker"]["metadata"]["creationTimestamp"]
    assert [pods[role]["spec"]["containers"][0]["resources"].get("limits") for role in ("ps", "worker")] == [
        {"memory": "64Mi"},
        None,
    ]


@BOTH
def test_delete_leaves_no_object_behind(cluster, via):
    oarlock("submit", "pytorch", "--name=job", "--workers=2", "--code=.", f"--via={via}", *FLAGS, FOREVER)
    cluster.until_up()
    assert {each["kind"] for each in cluster.objects()} == {"Job", "Pod", "Service", "ConfigMap", "Secret"}
    assert oarlock("delete", "missing", "job", code=1).stdout == "job is deleted\n"
    assert cluster.objects() == []


def test_deleting_the_root_with_kubectl_takes_everything(cluster):
    cluster.submit(FOREVER, master=1, worker=1, via="driver")
    cluster.until_up()
    cluster.kubectl("delete", "job", "job")
    eventually(lambda: cluster.objects(OWN_KINDS) == [])


def test_a_driver_starts_a_pod_that_names_its_node_and_so_can_have_no_gate(cluster):
    status = cluster.run("echo up", via="driver", storage=None, template={"spec": {"nodeName": "node"}})
    assert (status.state, status.lead.node, cluster.lines()) == (State.SUCCEEDED, "node", ["up"])
