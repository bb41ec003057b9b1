"""From the objects that real jobs left in a cluster to their statuses. See tests/cluster/record_objects.py."""

import json
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from oarlock import Cause, State
from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.status import status_of
from oarlock.core.job_state import LifecycleState, Phase
from oarlock.core.lifecycle import Observed, step
from oarlock.core.policy import Policy, RolePolicy, Success
from oarlock.formats import layout_of_resource
from oarlock.runtime.kubernetes.records import layout_of
from tests.support import ROOT

RECORDINGS = sorted((ROOT / "tests/data/recorded").glob("*/*.json"))
BAD_BATCH = "exited with code 7: ValueError: bad batch"

# The job's state and attempt with its replicas' states, then the start of its reason, and a part of its hint.
# An entry for a scenario holds for every mode that has no entry of its own.
EXPECTED = {
    "created-suspended": ("SUSPENDED 0: PENDING", "created suspended", ""),
    "queued": ("QUEUING 0: PENDING", "waiting in the queue team", "Check that Kueue runs"),
    "unanswered": ("PENDING 1: PENDING PENDING", "no operator has picked it up", "the operator runs"),
    "unschedulable": ("PENDING 1: PENDING", "master-0 cannot be scheduled: 0/1 nodes", "Ask for less"),
    "no-image": ("PENDING 1: PENDING", "master-0 cannot get the image test.local/absent:1", "--image-pull-secret"),
    "no-secret": ("PENDING 1: PENDING", 'master-0 cannot start: secret "absent" not found', "Create the Secret"),
    "no-scheduler": ("PENDING 1: PENDING", "master-0 has not been looked at by the scheduler absent", "that name"),
    "indexed-no-priority": ("PENDING 1: PENDING", "its pods cannot be created: no PriorityClass", "--replace"),
    "driver-no-priority": ("PENDING 0: PENDING", "the pod of its driver cannot be created: no Priority", "--replace"),
    "running": ("RUNNING 1: RUNNING RUNNING", "", ""),
    "resumed": ("RUNNING 2: RUNNING RUNNING", "", ""),
    "elastic": ("RUNNING 1: RUNNING FAILED", "going on without worker-1", ""),
    "waiting-for-peer": ("RUNNING 1: SUCCEEDED RUNNING", "succeeded, and waiting for worker-0 to finish", ""),
    "suspended": ("SUSPENDED 1: STOPPED STOPPED", "suspended on request", ""),
    "stopped": ("STOPPED 2: STOPPED STOPPED", "stopped on request", ""),
    "operator-stopped": ("STOPPED 1: STOPPED STOPPED", "stopped on request", ""),
    "succeeded": ("SUCCEEDED 1: SUCCEEDED SUCCEEDED", "", ""),
    "cleaned-up": ("SUCCEEDED 1: SUCCEEDED SUCCEEDED", "", ""),
    "retried": ("SUCCEEDED 2: SUCCEEDED", "", ""),
    "peer-overran": ("SUCCEEDED 1: SUCCEEDED STOPPED", "but worker-0 did not finish in time", ""),
    "failed": ("FAILED 1: STOPPED FAILED", f"worker-0 {BAD_BATCH}", "Fix the error"),
    "operator-failed": ("FAILED 1: FAILED FAILED", f"master-0 {BAD_BATCH}", "Fix the error"),
    "failed-without-pods": ("FAILED 1: STOPPED STOPPED", "PyTorchJob job is failed because 1", "--storage"),
    "out-of-memory": ("FAILED 1: FAILED", "master-0 ran out of memory (exit code 137)", "Raise --memory"),
    "deleted": ("FAILED 1: STOPPED FAILED", "worker-0 was deleted from outside", "deleted its pod"),
    "evicted": ("FAILED 1: STOPPED FAILED", "worker-0 was evicted", "--priority"),
    "fatal-exit-code": ("FAILED 1: FAILED", "master-0 exited with code 2", "exit code"),
    "restarts-used-up": ("FAILED 1: FAILED", "master-0 exited with code 1 on restart 1", "exit code"),
    "always-exits": ("FAILED 1: FAILED", "master-0 exited with code 0 on restart 1", "exit code"),
    "retries-used-up": ("FAILED 2: FAILED", "master-0 exited with code 5", "exit code"),
    "setup-failed": ("FAILED 1: FAILED", "master-0 failed before its command started: step init-code", "its branch"),
    "rejected": ("FAILED 1: STOPPED", "its pods were rejected: Pod ", "Change what the message names"),
    "running-timeout": ("FAILED 1: STOPPED STOPPED", "still running after its running timeout", "--running-timeout"),
    "indexed-running-timeout": ("FAILED 1: FAILED FAILED", "still running after its running timeout of 12s", "Raise"),
    "starting-timeout": ("FAILED 1: STOPPED", "not started after its starting timeout of 15s: master-0", "--selector"),
    "driver-lost": ("FAILED 1: RUNNING", "the job's driver kept failing", "oarlock doctor"),
}
CAUSES = {
    "retried": [Cause.ERROR],
    "retries-used-up": [Cause.ERROR, Cause.ERROR],
    "out-of-memory": [Cause.OUT_OF_MEMORY],
    "deleted": [Cause.DELETED],
    "evicted": [Cause.EVICTED],
    "setup-failed": [Cause.SETUP],
    "rejected": [Cause.REJECTED],
    "running-timeout": [Cause.RUNNING_TIMEOUT],
    "starting-timeout": [Cause.STARTING_TIMEOUT],
    "driver-lost": [Cause.SUPERVISOR_LOST],
}


def load(file: Path, monkeypatch):
    """Return the job's objects and its warnings, and set the clock to just after they were recorded."""
    recording = json.loads(file.read_text())
    monkeypatch.setattr(time, "time", lambda: recording["time"] + 1)
    root, pods = recording["root"], recording["pods"]
    layout = layout_of(root) if root["kind"] == "Job" else layout_of_resource(root, pods)
    warnings = {event["involvedObject"]["uid"]: [event] for event in recording["warnings"]}
    return JobObjects("job", root, layout, pods), lambda: warnings


@pytest.mark.parametrize("file", RECORDINGS, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_the_status_of_recorded_objects(file, monkeypatch):
    scenario = file.stem.partition("-")[2]
    summary, reason, hint = EXPECTED.get(file.stem) or EXPECTED[scenario]
    objects, warnings = load(file, monkeypatch)
    status = status_of(objects, modes.observe(objects), warnings)
    assert f"{status.state} {status.attempt}: {' '.join(each.state for each in status.replicas)}" == summary
    assert status.reason.startswith(reason) and bool(status.reason) == bool(reason)
    given = status.failure.hint if status.failure else status.hint
    assert hint in given and bool(given) == bool(hint)
    causes = CAUSES.get(scenario, [Cause.ERROR] if summary.startswith("FAILED") else [])
    assert [failure.cause for failure in status.failures] == causes
    if objects.root["kind"] == "Job":  # The conditions that stood in for an operator's have no times.
        assert (status.ended_at is not None) == status.state.finished


@pytest.mark.parametrize(
    "scenario",
    [
        "running",
        "succeeded",
        "peer-overran",
        "failed",
        "out-of-memory",
        "deleted",
        "evicted",
        "fatal-exit-code",
        "restarts-used-up",
    ],
)
def test_the_job_controller_decided_as_the_lifecycle_does(scenario, monkeypatch):
    objects, _ = load(ROOT / f"tests/data/recorded/0.1.0/indexed-{scenario}.json", monkeypatch)
    observed, roles = modes.observe(objects), objects.layout.roles
    policy = Policy(
        tuple(RolePolicy(role.name, role.restart_policy) for role in roles),
        Success("master"),
        backoff_limit=objects.root["spec"]["backoffLimit"],
    )
    restarts = {run.name: run.restarts for run in observed.latest}
    counts = {role.name: role.replicas for role in roles}
    state = LifecycleState(counts, Phase.RUNNING, attempt=1, restarts=restarts, restarts_used=sum(restarts.values()))
    assert step(policy, state, Observed(observed.latest), time.time()).state.verdict is observed.verdict
    assert (observed.verdict is State.FAILED) == EXPECTED[scenario][0].startswith("FAILED")


def test_every_expectation_has_a_recording():
    recorded = {name for file in RECORDINGS for name in (file.stem, file.stem.partition("-")[2])}
    assert EXPECTED.keys() - recorded == set()


@pytest.mark.parametrize("named_by", ["failure policy", "failed indexes"])
def test_a_job_that_failed_over_a_pod_which_its_suspension_deleted_is_still_suspended(named_by, monkeypatch):
    objects, warnings = load(ROOT / "tests/data/recorded/0.1.0/indexed-suspended.json", monkeypatch)
    root, pod = objects.root, modes.observe(objects).latest[0].pod
    message = f"Container pytorch for pod default/{pod} failed with exit code 143 matching FailJob rule at index 1"
    failure = root["status"]["conditions"][0] | {"type": "Failed", "status": "True"}
    root["status"]["conditions"].append(failure | {"message": message if named_by == "failure policy" else ""})
    root["status"]["failedIndexes"] = "0" if named_by == "failed indexes" else ""
    assert status_of(objects, modes.observe(objects), warnings).state is State.SUSPENDED


def test_a_pod_that_its_node_does_not_take_is_named(monkeypatch):
    objects, _ = load(ROOT / "tests/data/recorded/0.1.0/indexed-no-image.json", monkeypatch)
    (pod,) = objects.pods
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    pod["status"] = {"phase": "Pending", "conditions": [scheduled]}
    reason = status_of(objects, modes.observe(objects), dict).reason
    assert reason == f"master-0 cannot start: its node {pod['spec']['nodeName']} has not taken it"


@pytest.mark.parametrize(("scenario", "is_kept"), [("queued", False), ("suspended", True)])
def test_a_job_that_is_queued_anew_names_no_earlier_request_for_nodes(scenario, is_kept, monkeypatch):
    objects, _ = load(ROOT / f"tests/data/recorded/0.1.0/indexed-{scenario}.json", monkeypatch)
    key, observed = "autoscaling.x-k8s.io/consume-provisioning-request", modes.observe(objects)
    objects.root["spec"]["template"]["metadata"]["annotations"], observed.attempt = {key: "earlier"}, 1
    api = Mock(**{"create.return_value": objects.root, "list.return_value": []})
    modes.mode_of(objects).resume(api, objects, observed)
    assert (key in api.create.call_args.args[0]["spec"]["template"]["metadata"]["annotations"]) == is_kept
