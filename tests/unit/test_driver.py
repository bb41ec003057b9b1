"""The real driver, against a cluster in memory. tests/cluster has it against a real one."""

import random
from contextlib import suppress

import pytest

from oarlock import BackendError, Cause, Disruption, Job, Placement, Role, RunPolicy, State
from oarlock.backends.kubernetes import modes
from oarlock.runtime.driver.runner import SupersededError
from oarlock.runtime.kubernetes import kueue
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, PODS, name_of
from oarlock.runtime.kubernetes.pods import read_run
from oarlock.runtime.kubernetes.records import layout_of
from oarlock.runtime.kubernetes.saved_logs import save_logs, saved_logs
from tests.failure_logs import LOST, buried
from tests.support import states
from tests.unit.memory_cluster import Killed, MemoryCluster

ON_A_NAMED_NODE = {"spec": {"nodeName": "node"}}


def submit(worker=None, run=None, **fields):
    roles = {"master": Role(), "worker": worker or Role()}
    job = Job(
        name="job",
        kind="pytorchjob",
        command="true",
        image="image",
        via="driver",
        roles=roles,
        **fields,
        run=RunPolicy(**run or {}),
    )
    return MemoryCluster(job)


def kill_driver_at_write(cluster, number):
    cluster.writes_left = number
    with suppress(Killed):
        cluster.run()
    cluster.replace_driver()


def patch_root(cluster, verb):
    objects = cluster.job_objects()
    mode = modes.mode_of(objects)
    if verb == "resume":
        mode.resume(cluster, objects, mode.observe(objects))
    else:
        cluster.patch(cluster.root, getattr(mode, f"{verb}_patch")(objects))


@pytest.mark.parametrize("write", range(8))
def test_a_job_goes_on_wherever_its_driver_dies(write):
    cluster = submit()
    kill_driver_at_write(cluster, write)
    assert set(states(cluster.run()).values()) == {"RUNNING"}
    for replica in ("worker-0", "master-0"):
        cluster.exit(cluster.pod(replica), 0)
    assert (cluster.run().state, list(cluster.starts.values())) == (State.SUCCEEDED, [1, 1])


@pytest.mark.parametrize("template", [None, ON_A_NAMED_NODE])
@pytest.mark.parametrize("write", range(8))
def test_no_replica_starts_twice_if_the_driver_dies_and_the_pods_are_deleted_before_the_next(write, template):
    cluster = submit(template=template)
    kill_driver_at_write(cluster, write)
    had_started = bool(cluster.starts)
    for pod in cluster.list(PODS):
        cluster.remove(pod)
    cluster.run()
    cluster.now += 10
    status = cluster.run()
    assert set(cluster.starts.values()) <= {1}
    if had_started or status.state is not State.RUNNING:
        assert (status.state, status.failure.cause) == (State.FAILED, Cause.DELETED)


@pytest.mark.parametrize("write", range(12))
def test_a_failure_costs_one_retry_wherever_the_driver_dies(write):
    cluster = submit(run={"retry": 1})
    cluster.run()
    cluster.exit(cluster.pod("worker-0"), 7)
    cluster.writes_left = write
    for _ in range(6):
        try:
            cluster.run()
        except Killed:
            cluster.replace_driver()
        cluster.now += 3
    status = cluster.status()
    assert (status.state, status.attempt, status.failed_attempts) == (State.RUNNING, 2, 1)
    assert (status.failures[0].exit_code, list(cluster.starts.values())) == (7, [1] * 4)


def test_a_restart_is_a_new_pod_and_shows_as_such_meanwhile():
    cluster = submit(Role(restart_policy="OnFailure"))
    cluster.run()
    cluster.exit(cluster.pod("worker-0"), 1)
    assert cluster.run().reason == "restarting worker-0, which exited with code 1"
    cluster.now = cluster.driver.wake_at
    worker = cluster.run().replicas[1]
    assert (worker.state, worker.restarts, worker.pod[-6:]) == (State.RUNNING, 1, "-a1-r1")


@pytest.mark.parametrize("template", [None, ON_A_NAMED_NODE])
def test_a_quota_holds_the_job_up_until_it_is_lifted(template):
    cluster = submit(template=template)
    cluster.refusal = 403, 'pods "job" is forbidden: exceeded quota: small'
    status = cluster.run()
    assert (status.reason_code, status.reason) == ("PodRefused", "its pods cannot be created: exceeded quota: small")
    cluster.replace_driver()
    cluster.refusal = None
    assert (cluster.run().state, cluster.status().reason) == (State.RUNNING, "")


@pytest.mark.parametrize("template", [None, ON_A_NAMED_NODE])
def test_an_invalid_pod_fails_the_job_with_no_retry(template):
    cluster = submit(run={"retry": 3}, template=template)
    cluster.refusal = 422, "spec is invalid"
    status = cluster.run()
    assert (status.failure.cause, status.reason) == (Cause.REJECTED, "its pods were rejected: spec is invalid")


def test_the_starting_timeout_says_what_the_pods_waited_for():
    cluster = submit(run={"starting_timeout": "1m"}, placement=Placement(selector={"no": "node"}))
    assert "activeDeadlineSeconds" in cluster.root["spec"]
    cluster.run()
    assert "activeDeadlineSeconds" not in cluster.root["spec"]
    message = "0/1 nodes are available: 1 Insufficient cpu."
    cluster.pod("worker-0")["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "message": message}]
    cluster.now += 61
    failure = cluster.run().failure
    assert (
        failure.message == f"not started after its starting timeout of 1m: worker-0 cannot be scheduled: {message[:-1]}"
    )
    assert (failure.cause, failure.hint[:12], cluster.list(PODS)) == (Cause.STARTING_TIMEOUT, "Ask for less", [])


@pytest.mark.parametrize("sees_the_suspension", [True, False])
def test_a_suspension_ends_the_attempt_and_costs_no_retry(sees_the_suspension):
    cluster = submit()
    cluster.run()
    patch_root(cluster, "suspend")
    cluster.remove(cluster.pod("worker-0"))
    if sees_the_suspension:
        assert cluster.run().state is State.SUSPENDED
    patch_root(cluster, "resume")
    cluster.replace_driver()
    status = cluster.run()
    assert (status.state, status.attempt, status.failed_attempts) == (State.RUNNING, 2, 0)


def test_a_success_stands_through_a_suspension():
    cluster = submit()
    cluster.run()
    cluster.exit(cluster.pod("master-0"), 0)
    assert cluster.run().reason == "succeeded, and waiting for worker-0 to finish"
    patch_root(cluster, "suspend")
    assert cluster.run().state is State.SUSPENDED
    patch_root(cluster, "resume")
    assert (cluster.run().state, cluster.status().attempt) == (State.SUCCEEDED, 1)


def test_pods_that_a_stop_deletes_are_no_failure():
    cluster = submit(run={"retry": 1})
    cluster.run()
    patch_root(cluster, "stop")
    cluster.remove(cluster.pod("worker-0"))
    status = cluster.run()
    assert (status.state, status.failures, set(states(status).values())) == (State.STOPPED, (), {"STOPPED"})


@pytest.mark.parametrize(("policy", "code", "left"), [("None", 0, 2), ("Running", 0, 1), ("All", 0, 0), ("All", 1, 2)])
def test_the_clean_policy_deletes_pods_only_after_a_success(policy, code, left):
    cluster = submit(run={"clean_task_policy": policy})
    cluster.run()
    cluster.exit(cluster.pod("master-0"), code)
    cluster.run()
    cluster.now += 31
    assert states(cluster.run()) == {"master-0": "FAILED" if code else "SUCCEEDED", "worker-0": "STOPPED"}
    assert len(cluster.list(PODS)) == left


def test_a_pods_own_scheduling_gates_stay():
    cluster = submit(template={"spec": {"schedulingGates": [{"name": "example.org/own"}]}})
    assert cluster.run().state is State.PENDING
    assert cluster.pod("master-0")["spec"]["schedulingGates"] == [{"name": "example.org/own"}]


def test_a_large_job_is_created_in_batches_and_its_progress_stays_small():
    cluster = submit(Role(replicas=299))
    cluster.run(steps=1)
    assert len(cluster.list(PODS)) == 250
    assert (cluster.run().state, len(cluster.starts)) == (State.RUNNING, 300)
    assert len(cluster.root["metadata"]["annotations"]["oarlock/progress"]) < 400


def test_a_gate_that_may_not_be_lifted_is_named_and_tried_again():
    cluster = submit()
    cluster.patch_errors["Pod"] = 403, "a webhook denied the request"
    assert cluster.run().reason.endswith("a webhook denied the request")
    cluster.patch_errors.clear()
    assert cluster.run().state is State.RUNNING


def test_a_container_that_the_kubelet_counts_as_restarted_still_gets_its_restart():
    cluster = submit(Role(restart_policy="OnFailure"), run={"backoff_limit": 1})
    cluster.run()
    cluster.exit(pod := cluster.pod("worker-0"), 137)
    pod["status"]["containerStatuses"][0]["restartCount"] = 1
    cluster.run()
    cluster.now += 1
    assert (states(cluster.run())["worker-0"], len(cluster.starts)) == ("RUNNING", 3)


@pytest.mark.parametrize(("workers", "saving_fails"), [(1, True), (210, False)])
def test_replicas_that_succeeded_stay_so_when_their_pods_are_removed(workers, saving_fails):
    cluster = submit(Role(replicas=workers))
    cluster.run()
    pods = [cluster.pod(f"worker-{index}") for index in range(workers)]
    for pod in pods:
        cluster.exit(pod, 0)
    if saving_fails:
        cluster.patch_errors["Job"] = 503, "unavailable"
        with pytest.raises(BackendError):
            cluster.run(steps=1)
        cluster.patch_errors.clear()
    else:
        cluster.run(steps=1)
    for pod in pods:
        cluster.remove(pod)
    if not saving_fails:
        cluster.replace_driver()
    cluster.run(steps=3)
    cluster.exit(cluster.pod("master-0"), 0)
    assert cluster.run().state is State.SUCCEEDED


def run_to_the_end_of_the_attempt(cluster):
    for _ in range(3):
        status = cluster.run()
        cluster.now += 3
    return status


@pytest.mark.parametrize(
    ("reason", "message", "disruption", "words", "advice"),
    [
        (
            "EvictionByEvictionAPI",
            "",
            Disruption.DRAIN,
            "was evicted as its node node was drained",
            "did nothing wrong",
        ),
        ("PreemptionByScheduler", "preempting", Disruption.PREEMPTION, "was preempted: preempting", "--priority"),
        (
            "TerminationByKubelet",
            "The node was low on resource: ephemeral-storage. Threshold quantity: 1Gi",
            Disruption.DISK_PRESSURE,
            "was evicted, since its node node was short of disk space",
            "container's own disk",
        ),
        ("TerminationByKubelet", "The node had condition: [DiskPressure].", Disruption.DISK_PRESSURE, "disk", "claim"),
        (
            "TerminationByKubelet",
            "The node was low on resource: memory.",
            Disruption.MEMORY_PRESSURE,
            "of memory",
            "--memory",
        ),
        ("TerminationByKubelet", "in response to imminent node shutdown.", Disruption.SHUTDOWN, "shut down", "Spot"),
        (
            "Evicted",
            'Usage of EmptyDir volume "a" exceeds the limit "2Gi".',
            Disruption.STORAGE_LIMIT,
            "its own",
            "limit",
        ),
        ("WorkloadEvictedDueToPodsReadyTimeout", "", Disruption.QUEUE_EVICTION, "evicted by its queue", "Workload"),
        ("DeletionByTaintManager", "", None, "lost its node node", "--node-timeout"),
        ("SomethingNew", "for a reason", None, "was evicted: for a reason", "--recover"),
    ],
)
def test_each_way_to_be_taken_away_has_its_words_and_advice(reason, message, disruption, words, advice):
    cluster = submit()
    cluster.run()
    cluster.disrupt(cluster.pod("worker-0"), reason, message)
    failure = run_to_the_end_of_the_attempt(cluster).failure
    assert (failure.replica, failure.disruption) == ("worker-0", disruption)
    assert words in failure.message and advice in failure.hint


def test_a_pod_that_a_node_turns_away_as_it_shuts_down_is_interrupted():
    status = {"phase": "Failed", "reason": "NodeShutdown", "message": "the node is shutting down"}
    cluster = submit()
    cluster.run()
    run = read_run(cluster.pod("worker-0") | {"status": status}, layout_of(cluster.root))
    assert (run.state, run.cause, run.disruption) == (State.FAILED, Cause.NODE_LOST, Disruption.SHUTDOWN)


def test_peers_that_fail_before_a_lost_node_is_noticed_are_not_blamed_and_spend_no_retry():
    cluster = submit(run={"recover": 1})
    cluster.run()
    cluster.lose_node(lost := cluster.pod("worker-0"))
    assert cluster.run().reason == "the node of worker-0, node, has stopped answering"
    cluster.exit(cluster.pod("master-0"), 1)
    status = run_to_the_end_of_the_attempt(cluster)
    assert (status.attempt, status.failures[0].replica, status.failures[0].cause) == (2, "worker-0", Cause.NODE_LOST)
    assert cluster.get(PODS, name_of(lost)) is None


def test_a_pod_that_went_together_with_the_last_driver_counts_as_an_interruption():
    cluster = submit(run={"recover": 1})
    cluster.run()
    cluster.remove(cluster.pod("worker-0"))
    cluster.root["status"]["failed"] = 1
    cluster.replace_driver()
    status = run_to_the_end_of_the_attempt(cluster)
    assert (status.attempt, status.failures[0].cause) == (2, Cause.EVICTED)


def test_nothing_starts_until_the_submitter_has_released_the_root():
    cluster = submit()
    cluster.root["metadata"]["annotations"]["oarlock/unfinished"] = "60"
    assert (cluster.run().state, cluster.list(PODS)) == (State.PENDING, [])
    del cluster.root["metadata"]["annotations"]["oarlock/unfinished"]
    assert cluster.run().state is State.RUNNING


def test_a_driver_that_has_been_replaced_can_change_nothing():
    cluster = submit()
    cluster.run()
    old = cluster.driver
    cluster.now += 70
    cluster.replace_driver()
    cluster.exit(cluster.pod("worker-0"), 1)
    old.cache.list_all()
    cluster.writes_left = 0
    with pytest.raises(SupersededError):
        old.step()


def test_a_driver_that_starts_after_its_successor_does_not_take_charge():
    cluster = submit()
    cluster.now -= 70
    with pytest.raises(SupersededError):
        cluster.replace_driver()


def test_only_drivers_that_crashed_count_against_the_root():
    cluster = submit()
    cluster.root["status"]["failed"], cluster.drivers[0]["status"]["phase"] = 3, "Failed"
    cluster.replace_driver()
    assert cluster.root["spec"]["backoffLimit"] == 4 + 2


@pytest.mark.parametrize("workers", [1, 250])
def test_a_finished_jobs_status_does_not_change_when_its_pods_are_removed(workers):
    cluster = submit(Role(replicas=workers))
    cluster.run()
    for index in range(workers):
        cluster.exit(cluster.pod(f"worker-{index}"), 0)
    cluster.logs[name_of(master := cluster.pod("master-0"))] = ["ValueError: bad batch"]
    cluster.exit(master, 7)
    before = run_to_the_end_of_the_attempt(cluster)
    for pod in cluster.list(PODS):
        cluster.remove(pod)
    after = cluster.status()
    assert after.reason == "master-0 exited with code 7: ValueError: bad batch"
    assert (after.failures, states(after), after.replicas[:2]) == (before.failures, states(before), before.replicas[:2])


def test_an_error_that_peers_have_buried_is_found_and_saved_and_other_logs_stay_short():
    cluster = submit()
    cluster.run()
    pods = [cluster.pod("master-0"), cluster.pod("worker-0")]
    for pod, error in zip(pods, [LOST, "ValueError: bad batch"], strict=True):
        cluster.logs[name_of(pod)] = ["setting up"] * 1000 + buried(error).splitlines()
        cluster.exit(pod, 1)
    assert run_to_the_end_of_the_attempt(cluster).reason == "worker-0 exited with code 1: ValueError: bad batch"
    saved = saved_logs(cluster, cluster.job_objects().layout)
    casualty, culprit = (saved[name_of(pod)] for pod in pods)
    assert b"ValueError: bad batch" in culprit
    assert casualty.count(b"\n") == 200 < culprit.count(b"\n") < 600


def test_saved_logs_leave_room_for_what_else_the_config_map_holds():
    cluster = submit()
    layout, chance = cluster.job_objects().layout, random.Random(1)
    cluster.objects[CONFIG_MAPS, layout.id]["data"]["more"] = "x" * 300_000
    save_logs(cluster, layout, {f"pod-{index}": chance.randbytes(60_000) for index in range(32)})
    held = [*cluster.get(CONFIG_MAPS, layout.id)["data"].values(), *saved_logs(cluster, layout).values()]
    assert 900_000 < sum(map(len, held)) < 2**20


def test_a_hardware_error_keeps_the_next_attempt_off_that_node_within_the_jobs_own_affinity():
    terms = [{"matchExpressions": [{"key": zone, "operator": "Exists"}]} for zone in "ab"]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    cluster = submit(run={"retry": 1}, template={"spec": {"affinity": affinity}})
    cluster.run()
    cluster.logs[name_of(pod := cluster.pod("worker-0"))] = ["RuntimeError: CUDA error: uncorrectable ECC error"]
    cluster.exit(pod, 1)
    assert run_to_the_end_of_the_attempt(cluster).failures[0].message.startswith("worker-0 had a hardware error")
    (required,) = cluster.pod("master-0")["spec"]["affinity"]["nodeAffinity"].values()
    avoided = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["node"]}]}
    assert required["nodeSelectorTerms"] == [term | avoided for term in terms]


def queued(worker=None, **fields):
    cluster = submit(worker, placement=Placement(queue_name="team"), **fields)
    cluster.kueue = True
    return cluster


def group(cluster, replica):
    name, size = kueue.group_of(cluster.pod(replica))
    return name.removeprefix(cluster.config.id), size


def test_pods_wait_in_their_queue_as_one_group_for_each_attempt():
    cluster = queued(run={"retry": 1})
    assert (cluster.run().state, cluster.starts) == (State.QUEUING, {})
    assert group(cluster, "master-0") == group(cluster, "worker-0") == ("-a1", 2)
    cluster.admit()
    cluster.run()
    cluster.exit(cluster.pod("worker-0"), 1)
    status = run_to_the_end_of_the_attempt(cluster)
    assert status.reason == "waiting in the queue team, after worker-0 exited with code 1"
    assert group(cluster, "master-0") == ("-a2", 2)


def test_a_restart_joins_its_group_unless_kueue_has_finished_that_meanwhile():
    cluster = queued(Role(restart_policy="OnFailure"))
    cluster.run(), cluster.admit(), cluster.run()
    cluster.exit(cluster.pod("worker-0"), 1)
    run_to_the_end_of_the_attempt(cluster)
    assert group(cluster, "worker-0") == ("-a1", 2)
    for replica in ("master-0", "worker-0"):
        del cluster.pod(replica)["metadata"]["finalizers"]
    cluster.run()
    assert (group(cluster, "worker-0"), cluster.status().replicas[1].restarts) == (("-a1-r1", 1), 1)


def test_a_replica_that_has_once_succeeded_never_joins_its_group_again():
    cluster = queued(Role(restart_policy="Always"))
    for code in (0, 1):
        cluster.run(), cluster.admit(), cluster.run()
        cluster.exit(cluster.pod("worker-0"), code)
        run_to_the_end_of_the_attempt(cluster)
    assert group(cluster, "worker-0") == ("-a1-worker-0-r2", 1)


def test_pods_that_kueue_ignores_never_start():
    cluster = submit(placement=Placement(queue_name="team"))
    failure = cluster.run().failure
    assert (failure.cause, cluster.starts) == (Cause.REJECTED, {})
    assert "pod integration" in failure.hint


def test_the_starting_timeout_covers_the_queue():
    cluster = queued(run={"starting_timeout": "1m"})
    cluster.run()
    cluster.now += 61
    assert cluster.run().reason == "not started after its starting timeout of 1m: waiting in the queue team"
