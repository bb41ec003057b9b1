"""What is said of a job that has ended stays the same when its pods are removed."""

import pytest

from oarlock import Cause, Client, State
from oarlock.runtime.kubernetes import history, roots
from oarlock.runtime.kubernetes.objects import condition
from tests.cluster.support import FLAGS
from tests.evaluations import submit_evaluation
from tests.support import FOREVER, eventually, oarlock

pytestmark = pytest.mark.cluster

FAILS = "[ $RANK = 0 ] || exit 0; sleep 3; echo 'ValueError: bad batch'; exit 7"


def remove_pods_once_finished(cluster):
    """No client of Oarlock's looks at the job meanwhile."""
    eventually(lambda: condition(cluster.objects("jobs")[0], "Complete", "Failed"), 0.5)
    cluster.kubectl("delete", "pods", "--all")


def test_a_driver_records_the_outcomes_as_they_happen(cluster):
    job = cluster.submit(FAILS, master=1, worker=1, via="driver", storage=None)
    remove_pods_once_finished(cluster)
    (status,) = cluster.client.list()
    assert [(each.state, each.exit_code) for each in status.replicas] == [(State.FAILED, 7), (State.SUCCEEDED, 0)]
    assert status.reason == "master-0 exited with code 7: ValueError: bad batch"
    assert job.why().last_lines == tuple(cluster.lines()) == ("ValueError: bad batch",)


def test_a_driver_records_a_stop_too(cluster):
    job = cluster.submit(FOREVER, via="driver", storage=None)
    cluster.until_up()
    before = job.stop()
    cluster.kubectl("delete", "pods", "--all")
    assert (job.get().replicas, before.lead.exit_code, cluster.lines()) == (before.replicas, 143, ["up"])


def test_without_a_driver_the_first_client_that_sees_the_end_records_it(cluster):
    cluster.run(FAILS, master=1, worker=1, storage=None)
    eventually(lambda: condition(cluster.objects("jobs")[0], "Failed"))
    before = cluster.client.get("job")
    cluster.kubectl("delete", "pods", "--all")
    assert cluster.client.list() == [before]
    assert (before.failure.exit_code, cluster.lines()) == (7, ["ValueError: bad batch"])


def test_if_no_client_saw_the_end_the_replica_is_still_named(cluster):
    job = cluster.submit(FAILS, master=1, worker=1, storage=None)
    remove_pods_once_finished(cluster)
    assert job.get().reason == "master-0 failed, and its pod has since been deleted"
    assert "--via driver" in job.why().hint
    assert "the logs of master-0" in job.why().details[0]
    assert "went with its pod" in cluster.lines()[0]


@pytest.mark.parametrize("storage", [None, "work"])
def test_an_evaluations_results_outlast_its_pod(cluster, storage):
    submit_evaluation(cluster, """echo '{"acc": 0.5}' >"$METRICS_PATH" """, fields={"storage": storage})
    remove_pods_once_finished(cluster)
    assert cluster.client.evaluations.get("job").values == {"acc": 0.5}


def test_a_submit_that_is_killed_half_way_ends_by_itself(cluster, monkeypatch):
    """The client's death is injected: it neither releases the job nor cleans up."""
    monkeypatch.setattr(roots, "_SUBMIT_SECONDS", 1)
    monkeypatch.setattr(roots, "release", lambda _api, created, _wanted: created)
    Client().submit(cluster.job(FOREVER, storage=None))
    Client().submit(cluster.job(FOREVER, name="held", storage=None, run={"suspend": True}))
    eventually(lambda: "DeadlineExceeded" in cluster.kubectl("get", "job", "job", "-o", "json"))
    for name in ("job", "held"):
        failure = cluster.until_state(State.FAILED, name).failure
        assert (failure.cause, failure.message[:26]) == (Cause.SETUP, "its submit was interrupted")
    assert cluster.objects("pods") == []
    oarlock("submit", "pytorch", "--name=job", "--replace", "--wait", *FLAGS, "true")


def test_the_history_is_recorded_though_the_job_changes_meanwhile(cluster, monkeypatch):
    """The Job controller writes the Job's status at just that time."""
    job = cluster.submit("echo 'ValueError: bad batch'; exit 7", storage=None)
    eventually(lambda: condition(cluster.objects("jobs")[0], "Failed"), 0.5)
    patch_for = history.history_patch

    def after_a_change(root, progress):
        cluster.kubectl("annotate", "job", "job", "changed=yes", "--overwrite")
        return patch_for(root, progress)

    monkeypatch.setattr(history, "history_patch", after_a_change)
    before = job.get()
    cluster.kubectl("delete", "pods", "--all")
    assert job.get().reason == before.reason == "master-0 exited with code 7: ValueError: bad batch"
