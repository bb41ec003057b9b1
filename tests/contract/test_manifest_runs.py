"""A Kubeflow manifest's roles and policies decide how its job ends, on either backend."""

import pytest
from msgspec.structs import replace

from oarlock import Cause, JobNotFoundError, State, job_from_kubeflow
from tests.manifests import resource, role
from tests.support import PATIENCE, eventually, local_row, states

IDLE = "sleep 600"


def by_host_name(first, others):
    return f"case $HOSTNAME in *-0) {first};; *) {others};; esac"


def submit(site, manifest):
    """Submit it with timeouts that a manifest cannot give, so that no test waits for an idle replica."""
    job = job_from_kubeflow(manifest)
    return site.client.submit(replace(job, run=replace(job.run, finish_timeout="1s", grace_period="1s")))


SUCCESSES = {
    "worker 0": (resource("TFJob", Worker=role(2, command=by_host_name("true", IDLE))), ["worker-0"]),
    "all workers": (
        resource("TFJob", successPolicy="AllWorkers", Worker=role(2, command=by_host_name("true", "sleep 5"))),
        ["worker-0", "worker-1"],
    ),
    "chief": (resource("TFJob", Chief=role(command="true"), PS=role(command=IDLE)), ["chief-0"]),
    "any elastic worker": (
        resource(
            elasticPolicy={"minReplicas": 1, "maxReplicas": 2}, Worker=role(2, command=by_host_name(IDLE, "true"))
        ),
        ["worker-1"],
    ),
    "xgboost master": (resource("XGBoostJob", Master=role(command="true"), Worker=role(command=IDLE)), ["master-0"]),
    "paddle worker": (resource("PaddleJob", Worker=role(command="true")), ["worker-0"]),
    "mpi launcher": (resource("MPIJob", Launcher=role(command="true"), Worker=role(command=IDLE)), ["launcher-0"]),
}


@pytest.mark.parametrize(
    "decided_by",
    [local_row(each) if each.startswith(("xgboost", "paddle", "chief", "mpi")) else each for each in SUCCESSES],
)
def test_it_succeeds_when_the_replicas_that_decide_have(site, decided_by):
    manifest, deciding = SUCCESSES[decided_by]
    status = submit(site, manifest).wait(timeout=PATIENCE)
    assert status.state is State.SUCCEEDED
    assert {name: states(status)[name] for name in deciding} == dict.fromkeys(deciding, "SUCCEEDED")


@pytest.mark.parametrize(
    ("policy", "code", "restarts"),
    [local_row("Never", 1, 0), local_row("OnFailure", 1, 1), ("ExitCode", 1, 0), local_row("ExitCode", 137, 1)],
)
def test_it_fails_with_a_worker_that_its_restart_policy_gives_up_on(site, policy, code, restarts):
    master, worker = role(command=IDLE, policy=policy), role(command=f"sleep 1; exit {code}", policy=policy)
    job = submit(site, resource(Master=master, Worker=worker, runPolicy={"backoffLimit": 1}))
    status = job.wait(timeout=PATIENCE, check=False)
    assert (status.state, status.failure.replica, status.failure.exit_code) == (State.FAILED, "worker-0", code)
    assert status.replicas[1].restarts == restarts


@pytest.mark.local_only
def test_its_deadline_fires(site):
    job = submit(site, resource("TFJob", Worker=role(command=IDLE), runPolicy={"activeDeadlineSeconds": 2}))
    assert job.wait(timeout=PATIENCE, check=False).failure.cause is Cause.RUNNING_TIMEOUT


def test_it_may_start_suspended_and_is_removed_after_its_ttl(site):
    policy = {"suspend": True, "ttlSecondsAfterFinished": 1}
    job = submit(site, resource("JAXJob", Worker=role(command="true"), runPolicy=policy))
    assert job.get().state is State.SUSPENDED
    job.resume()
    with pytest.raises(JobNotFoundError):
        eventually(lambda: not job.get())
