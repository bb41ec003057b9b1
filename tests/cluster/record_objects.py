"""Record the objects that real jobs leave in the test cluster, as inputs for the quick tests of statuses.

    tests/cluster/testcluster with .venv/bin/pytest tests/cluster/record_objects.py --numprocesses 5

Each scenario writes `tests/data/recorded/VERSION/MODE-SCENARIO.json`. Recordings of a release are never replaced,
since clusters still hold objects like them. No operator runs in the test cluster, so these scenarios play its part.
"""

import json
import time

import pytest

import oarlock
from oarlock import Elastic, Placement, Resources, Role, State, Sync
from tests.cluster.operator import make_pods, set_condition
from tests.cluster.support import IMAGE, installed
from tests.support import FOREVER, PATIENCE, ROOT, eventually, states

FOLDER = ROOT / "tests/data/recorded" / oarlock.__version__
VIA = {"indexed": "jobs", "driver": "driver", "operator": "operator"}
SAVES = "trap 'echo saved; exit 0' TERM; echo up; sleep 600 & wait"
WORKER_FAILS = "echo up; [ $RANK = 0 ] && sleep 600; sleep 2; echo 'ValueError: bad batch'; exit 7"
PAIR = {"master": 1, "worker": 1}
BOTH = pytest.mark.parametrize("mode", ["indexed", "driver"])


def trimmed(item):
    """Drop what no status depends on, which is most of a spec."""
    item["metadata"].pop("managedFields", None)
    spec = item.get("spec", {})
    if item["kind"] == "Pod":
        for key in spec.keys() & {"containers", "initContainers"}:
            spec[key] = [
                {field: each[field] for field in each.keys() & {"name", "restartPolicy"}} for each in spec[key]
            ]
        item["spec"] = {key: spec[key] for key in spec.keys() - {"volumes", "tolerations"}}
        for key in item["status"].keys() & {"containerStatuses", "initContainerStatuses"}:
            kept = {"name", "image", "state", "lastState", "restartCount"}
            item["status"][key] = [{field: each[field] for field in each.keys() & kept} for each in item["status"][key]]
    for holder in (spec, *spec.get("pytorchReplicaSpecs", {}).values()):
        holder.get("template", {}).pop("spec", None)
    return item


class Recorder:
    def __init__(self, cluster, mode):
        self.cluster, self.mode = cluster, mode

    def submit(self, command, **fields):
        self.job = self.cluster.submit(command, via=VIA[self.mode], storage=None, **fields)

    def until(self, holds):
        eventually(lambda: holds(self.job.get()))

    def save(self, scenario):
        def listed(*arguments):
            return json.loads(self.cluster.kubectl("get", *arguments, "-o", "json"))["items"]

        (root,) = listed("pytorchjobs" if self.mode == "operator" else "jobs")
        events = listed("events", "--field-selector=type=Warning")
        recording = {
            "time": round(time.time()),
            "root": trimmed(root),
            "pods": [trimmed(pod) for pod in listed("pods")],
            "warnings": [{key: each.get(key) for key in ("involvedObject", "reason", "message")} for each in events],
        }
        FOLDER.mkdir(exist_ok=True)
        with (FOLDER / f"{self.mode}-{scenario}.json").open("x") as file:
            print(json.dumps(recording, sort_keys=True, separators=(",", ":")), file=file)

    def save_end(self, scenario):
        self.job.wait(timeout=PATIENCE, check=False)
        self.save(scenario)


@pytest.fixture
def recorder(cluster, mode):
    return Recorder(cluster, mode)


ENDINGS = {
    "succeeded": ("echo done", PAIR),
    "failed": (WORKER_FAILS, PAIR),
    "out-of-memory": (["python", "-c", "held = b'x' * 2**29"], {"resources": Resources(memory="100Mi")}),
    "restarts-used-up": ("exit 1", {"master": Role(restart_policy="OnFailure"), "run": {"backoff_limit": 1}}),
    "fatal-exit-code": ("exit 2", {"master": Role(restart_policy="ExitCode")}),
    "running-timeout": (FOREVER, {**PAIR, "run": {"running_timeout": "12s"}}),
    "setup-failed": ("true", {"sync": Sync(source="file:///absent.git", image=IMAGE)}),
    "peer-overran": ("[ $RANK = 0 ] || sleep 600", {**PAIR, "run": {"finish_timeout": "2s"}}),
}
DRIVER_ENDINGS = {
    "retried": ("[ $OARLOCK_ATTEMPT = 2 ] || exit 5", {"run": {"retry": 1}}),
    "retries-used-up": ("exit 5", {"run": {"retry": 1}}),
    "starting-timeout": ("true", {"placement": Placement(selector={"no": "node"}), "run": {"starting_timeout": "15s"}}),
    "rejected": ("true", {"resources": Resources(devices={"example.org/fpga": "0.5"})}),
    "always-exits": ("true", {"master": Role(restart_policy="Always"), "run": {"backoff_limit": 1}}),
    "cleaned-up": ("true", {**PAIR, "run": {"clean_task_policy": "All"}}),
}
WAITS = {
    "unschedulable": ("Insufficient cpu", {"resources": Resources(cpu=1000)}),
    "no-image": ("cannot get the image", {"image": "test.local/absent:1"}),
    "no-secret": ("not found", {"secret_env": {"A": "absent/key"}}),
    "no-scheduler": ("scheduler absent", {"placement": Placement(scheduler="absent")}),
    "no-priority": ("PriorityClass", {"placement": Placement(priority="absent")}),
    "created-suspended": ("created suspended", {"run": {"suspend": True}}),
}


@pytest.mark.parametrize(
    ("mode", "scenario"),
    [*(("indexed", each) for each in ENDINGS), *(("driver", each) for each in ENDINGS | DRIVER_ENDINGS)],
)
def test_ends_by_itself(recorder, scenario):
    command, fields = (ENDINGS | DRIVER_ENDINGS)[scenario]
    recorder.submit(command, **fields)
    recorder.save_end(scenario)


@BOTH
@pytest.mark.parametrize("scenario", WAITS)
def test_waits(cluster, recorder, scenario):
    recorder.submit("true", **WAITS[scenario][1])
    cluster.until_reason(WAITS[scenario][0])
    recorder.save(scenario)


@BOTH
def test_is_suspended_resumed_and_stopped(cluster, recorder):
    recorder.submit(FOREVER, **PAIR)
    cluster.until_up()
    recorder.save("running")
    recorder.job.suspend()
    recorder.save("suspended")
    recorder.job.resume()
    recorder.until(lambda status: (status.attempt, status.state) == (2, State.RUNNING))
    recorder.save("resumed")
    recorder.job.stop()
    recorder.save("stopped")


@BOTH
@pytest.mark.parametrize("scenario", ["deleted", "evicted"])
def test_loses_a_pod(cluster, recorder, scenario):
    recorder.submit(SAVES, **PAIR)
    cluster.until_up()
    pod = cluster.pod("worker-0")
    if scenario == "deleted":
        cluster.kubectl("delete", "pod", pod)
    else:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{cluster.namespace}/pods/{pod}/eviction"
        cluster.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))
    recorder.save_end(scenario)


@pytest.mark.parametrize("mode", ["indexed"])
def test_waits_in_a_queue(recorder):
    recorder.submit("true", placement=Placement(queue_name="team"))
    recorder.save("queued")


@pytest.mark.parametrize("mode", ["driver"])
def test_waits_for_a_peer(cluster, recorder):
    recorder.submit("[ $RANK = 0 ] || sleep 600", **PAIR, run={"finish_timeout": "10m"})
    cluster.until_reason("waiting for worker-0")
    recorder.save("waiting-for-peer")


@pytest.mark.parametrize("mode", ["driver"])
def test_goes_on_without_a_replica(cluster, recorder):
    recorder.submit(FOREVER, worker=2, elastic=Elastic(min_replicas=1, max_replicas=2))
    cluster.until_up()
    cluster.kill("worker-1")
    cluster.until_reason("going on without")
    recorder.save("elastic")


@pytest.mark.parametrize("mode", ["driver"])
def test_loses_its_driver(cluster, recorder):
    recorder.submit(FOREVER)
    cluster.until_up()
    cluster.kubectl("patch", "job", "job", "-p", '{"spec": {"backoffLimit": 0}}')
    cluster.kubectl("delete", "rolebinding", "oarlock-driver")
    recorder.save_end("driver-lost")


@pytest.mark.parametrize("mode", ["operator"])
def test_runs_under_an_operator(cluster, recorder):
    def run(command, worker):
        recorder.submit(command, **PAIR)
        make_pods(cluster, "pytorchjob")
        recorder.until(lambda status: states(status)["worker-0"] == worker and status.lead.started_at)

    with installed("training-operator/v1.9.0"):
        recorder.cluster.client = oarlock.Client()
        recorder.submit("true", **PAIR)
        recorder.save("unanswered")
        recorder.job.suspend()
        recorder.save("suspended")
        recorder.job.stop()
        recorder.save("stopped")
        recorder.job.delete()

        run(WORKER_FAILS, "FAILED")
        set_condition(cluster, "pytorchjob", "Failed", "PyTorchJob job is failed because 1 Worker replica(s) failed.")
        recorder.save("failed")
        cluster.kubectl("delete", "pods", "--all", "--grace-period=1")
        recorder.save("failed-without-pods")
        set_condition(cluster, "pytorchjob", "Failed", "It was active longer than specified deadline")
        recorder.save("running-timeout")
        recorder.job.delete()

        run(FOREVER, "RUNNING")
        recorder.save("running")
        recorder.job.delete()

        run("true", "SUCCEEDED")
        recorder.until(lambda status: status.lead.state is State.SUCCEEDED)
        set_condition(cluster, "pytorchjob", "Succeeded")
        recorder.save("succeeded")
