"""From the objects that real jobs left in a cluster to their statuses. See tests/cluster/record_objects.py."""

import json
import time
from pathlib import Path

import pytest

from oarlock import Cause
from oarlock.runtime.kubernetes import records
from oarlock.backends.kubernetes.observe.state import course_of
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.inventory import _operated
from oarlock.backends.kubernetes.observe.status import status_of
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
    "driver-no-priority": ("PENDING 0: PENDING", "its pods cannot be created: no PriorityClass", "--replace"),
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
    "failed-without-pods": ("FAILED 1: STOPPED STOPPED", "PyTorchJob job is failed because 1 Worker", "Fix"),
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


def read_status(file: Path, monkeypatch):
    recording = json.loads(file.read_text())
    monkeypatch.setattr(time, "time", lambda: recording["time"] + 1)
    root, pods = recording["root"], recording["pods"]
    objects = JobObjects("job", root, records.layout_of(root), pods) if root["kind"] == "Job" else _operated(root, pods)
    warnings = {event["involvedObject"]["uid"]: [event] for event in recording["warnings"]}
    return status_of(objects, course_of(objects), lambda: warnings)


@pytest.mark.parametrize("file", RECORDINGS, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_the_status_of_recorded_objects(file, monkeypatch):
    scenario = file.stem.partition("-")[2]
    summary, reason, hint = EXPECTED.get(file.stem) or EXPECTED[scenario]
    status = read_status(file, monkeypatch)
    assert f"{status.state} {status.attempt}: {' '.join(each.state for each in status.replicas)}" == summary
    assert status.reason.startswith(reason) and bool(status.reason) == bool(reason)
    given = status.failure.hint if status.failure else status.hint
    assert hint in given and bool(given) == bool(hint)
    causes = CAUSES.get(scenario, [Cause.ERROR] if summary.startswith("FAILED") else [])
    assert [failure.cause for failure in status.failures] == causes
    assert (status.ended_at is not None) == status.state.finished


def test_every_expectation_has_a_recording():
    recorded = {name for file in RECORDINGS for name in (file.stem, file.stem.partition("-")[2])}
    assert EXPECTED.keys() - recorded == set()
