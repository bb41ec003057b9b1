"""The manifests that Kubeflow's operator v1.9.0 was recorded running end here as they did there, or by our rules.

They run locally. test_manifest_runs.py runs a small manifest for each of their policies on both backends.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from oarlock import Cause, Client, InvalidJobError, JobNotFoundError, State, load_job
from tests.support import PATIENCE, RUNS, eventually, recorded_or_skipped

FOLDERS = sorted(file.parent for file in RUNS.glob("*/*/job.yaml"))
REFUSED = ("pytorch-elastic-no-worker", "nowebhook-pytorch-elastic-no-worker", "paddle-elastic-no-worker")
BY_OUR_RULES = {
    # The operator's webhook refuses what its own defaults would mend.
    "pytorch-lowercase-roles": State.SUCCEEDED,
    "pytorch-master-no-replicas": State.SUCCEEDED,
    # There, deadlines do not fire, and restarts under ExitCode are not counted.
    **dict.fromkeys(("deadline", "pt-deadline"), State.FAILED),
    **dict.fromkeys(("exit137-exitcode-backoff2", "pt-exit137-exitcode-backoff2"), State.FAILED),
    "ttl": State.SUCCEEDED,
}
WAITING = ("missing-image", "unschedulable")
RESTARTING = ("exit137-exitcode", "pt-exit137-exitcode")


def recorded_state(observed):
    true = {each["type"].upper() for each in observed["status"]["conditions"] if each["status"] == "True"}
    (state,) = true & {"SUCCEEDED", "FAILED"}
    return State(state)


def check(client, folder):
    name, observed = folder.name, json.loads((folder / "observed.json").read_text())
    if name in REFUSED:
        with pytest.raises(InvalidJobError, match="no Worker"):
            load_job(folder / "job.yaml")
        return
    handle = client.submit(load_job(folder / "job.yaml", notify=print))
    if name.startswith(WAITING):  # A process needs neither an image nor a node.
        handle.wait(timeout=PATIENCE)
    elif name in RESTARTING:
        eventually(lambda: any(each.restarts for each in handle.get().replicas), every=1)
        assert not handle.get().state.finished
    else:
        check_end(handle, observed)
    if "ttl" in name:
        with pytest.raises(JobNotFoundError):
            eventually(lambda: not handle.get(), every=1)
    else:
        handle.delete()


def check_end(handle, observed):
    name = handle.name
    if "suspend-resume" in name:
        eventually(lambda: handle.get().state is State.RUNNING, every=1)
        handle.suspend()
    if "suspend" in name:
        assert handle.get().state is State.SUSPENDED
        handle.resume()
    status = handle.wait(timeout=PATIENCE * 2, check=False)
    assert status.state is (BY_OUR_RULES.get(name) or recorded_state(observed)), status.reason
    if "deadline" in name:
        assert status.failure.cause is Cause.RUNNING_TIMEOUT
    ends = {f"{name}-{each.name}": f"{each.state.capitalize()} exit={each.exit_code}" for each in status.replicas}
    ends |= {pod.removesuffix("-0"): end for pod, end in ends.items()}  # A launcher's pod has no index.
    finished = {pod: end for pod, end in observed.get("atEnd", {}).get("pods", {}).items() if "exit=" in end}
    assert finished.items() <= ends.items() or name in BY_OUR_RULES


@pytest.mark.skipif(not RUNS.exists(), reason=f"needs {RUNS}")
@pytest.mark.timeout(900)
def test_each_ends_as_recorded(local):
    """They run side by side in one test, the longest first, since they mostly sleep."""
    assert FOLDERS
    folders = sorted(FOLDERS, key=lambda folder: ("backoff2" not in folder.name, "suspend" not in folder.name))
    client = Client(notify=print)
    with ThreadPoolExecutor(32) as pool:
        results = {folder.name: pool.submit(check, client, folder) for folder in folders}
    assert {name: repr(result.exception()) for name, result in results.items() if result.exception()} == {}


@pytest.mark.parametrize(
    "folder",
    recorded_or_skipped(each for each in FOLDERS if each.name not in REFUSED),
    ids=lambda each: each and each.name,
)
def test_each_becomes_a_job_of_its_name_in_a_cluster(folder):
    root, *_ = Client("kubernetes", notify=print).dry_run(load_job(folder / "job.yaml", notify=print))
    assert (root["kind"], root["metadata"]["name"]) == ("Job", folder.name)
