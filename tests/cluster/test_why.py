"""What `why` and `list` say about a job that the cluster holds up."""

import re

import pytest

from oarlock import Cause, Client, JobStateError, Mount, Placement, Pod, Resources, State, Sync
from tests.cluster.support import IMAGE
from tests.support import PATIENCE

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(
    ("via", "fields", "reason", "hint"),
    [
        ("jobs", {"resources": Resources(cpu=1000)}, "Insufficient cpu", "Ask for less"),
        ("jobs", {"placement": Placement(selector={"no": "node"})}, "node affinity/selector", "--selector"),
        (
            "driver",
            {"mounts": [Mount(claim="absent", path="/data")]},
            'persistentvolumeclaim "absent" not found',
            "Create the claim",
        ),
        ("jobs", {"pod": Pod(service_account="absent")}, 'serviceaccount "absent" not found', "--replace"),
        ("driver", {"pod": Pod(service_account="absent")}, 'serviceaccount "absent" not found', "--replace"),
        ("driver", {"image": "test.local/absent:1"}, "cannot get the image test.local/absent:1", "--image-pull-secret"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pending_job_says_what_it_waits_for(cluster, via, fields, reason, hint):
    """tests/unit/test_cluster_status.py has the other reasons, from recorded objects."""
    job = cluster.submit("true", via=via, storage=None, **fields)
    assert cluster.until_reason(reason).state is State.PENDING
    assert reason in cluster.client.list()[0].reason
    assert hint in job.why().hint
    assert job.suspend().state is State.SUSPENDED
    assert job.stop().state is State.STOPPED


def test_what_was_asked_is_set_against_what_is_free(cluster):
    job = cluster.submit("true", resources=Resources(memory="4Ti", gpus=2), storage=None)
    cluster.until_reason("Insufficient")
    assert re.search(r"asks for 4Ti memory. The most that a node has free is [\d.]+Gi, on node", str(job.why()))
    assert "asks for 2 nvidia.com/gpu. The most that a node has free is 0" in str(job.why())


def test_an_image_that_cannot_be_pulled_fails_at_the_starting_timeout(cluster):
    """trainer#2001"""
    status = cluster.run("true", image="test.local/absent:1", storage=None, run={"starting_timeout": "20s", "retry": 3})
    assert (status.failure.cause, status.attempt) == (Cause.STARTING_TIMEOUT, 1)
    assert "test.local/absent:1" in status.reason


def test_a_driver_that_cannot_start_is_named_and_times_out_too(cluster, monkeypatch):
    monkeypatch.setenv("OARLOCK_HELPER_IMAGE", "test.local/absent:1")
    job = cluster.submit("true", run={"starting_timeout": "5s"})
    assert "OARLOCK_HELPER_IMAGE" in cluster.until_reason("its driver cannot get the image").hint
    assert job.wait(timeout=PATIENCE, check=False).failure.cause is Cause.STARTING_TIMEOUT


@pytest.mark.parametrize("via", ["jobs", "driver"])
def test_a_quota_is_named_and_the_job_starts_once_it_is_lifted(cluster, via):
    cluster.create_quota("small", {"requests.memory": "100Mi"})
    job = cluster.submit("true", via=via, resources=Resources(memory="200Mi"))
    assert "quota" in cluster.until_reason("exceeded quota: small").hint
    cluster.kubectl("delete", "quota", "small")
    job.wait(timeout=PATIENCE)


def test_a_restricted_namespace_rejects_root_and_admits_a_job_with_a_user(cluster):
    cluster.kubectl("label", "namespace", cluster.namespace, "pod-security.kubernetes.io/enforce=restricted")
    cluster.submit("true", name="root")
    assert "--run-as-user" in cluster.until_reason("violates PodSecurity", "root").hint
    cluster.run('id -u > "$OARLOCK_OUTPUT_DIR/user"', via="driver", pod=Pod(run_as_user=1234))
    assert cluster.client.cp("job", "user").read_text() == "1234\n"


def test_a_pod_that_the_server_finds_invalid_fails_a_driven_job(cluster):
    failure = cluster.run("true", via="driver", resources=Resources(devices={"example.org/fpga": "0.5"})).failure
    assert failure.cause is Cause.REJECTED
    assert "example.org/fpga" in failure.message


def test_a_failed_init_step_is_named_with_its_words(cluster):
    failure = cluster.run("true", sync=Sync(source="file:///absent.git", image=IMAGE)).failure
    assert failure.cause is Cause.SETUP
    assert "init-code exited with code 128: fatal: '/absent.git'" in failure.message


def test_a_failure_is_told_though_its_node_does_not_answer_for_logs(cluster, faulty):
    cluster.submit("echo 'KeyError: 1'; exit 1", storage=None)
    cluster.kubectl("wait", "job/job", "--for=condition=Failed", f"--timeout={PATIENCE}s")
    faulty.fault = lambda _, path: "ignore" if "/log?" in path else None
    faulty.requests.clear()
    assert Client().get("job").failure.last_lines == ("KeyError: 1",)
    assert 1 <= sum("/log?" in path for _, path in faulty.requests) <= 2


def test_a_job_in_a_queue_is_queuing_until_it_is_let_go(cluster):
    """No Kueue runs here: the test clears `suspend`, as Kueue does when it admits a job."""
    queued = {"placement": Placement(queue_name="team")}
    job, other = cluster.submit("true", **queued), cluster.submit("true", name="other", **queued)
    assert (job.get().state, job.get().reason) == (State.QUEUING, "waiting in the queue team")
    with pytest.raises(JobStateError, match="Kueue"):
        job.suspend()
    assert other.stop().state is State.STOPPED
    cluster.kubectl("patch", "job", "job", "-p", '{"spec": {"suspend": false}}')
    job.wait(timeout=PATIENCE)
