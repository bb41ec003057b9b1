"""Oarlock sends and reads Kubeflow's resources. No operator runs here: a test plays its part, as v1.9.0 was seen to."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from oarlock import Cause, Client, JobExistsError, Schedule, State
from tests import manifests
from tests.cluster.crds import TRAINING_OPERATOR, defined
from tests.cluster.operator import make_pods, quote_exit, resource, set_condition
from tests.cluster.resource_checks import check_every_training_kind
from tests.cluster.support import IMAGE, manifest
from tests.cluster.ticks import make_tick_due, start_tick
from tests.cluster.validation import accepted_by_both_routes
from tests.schedules import NEVER
from tests.support import FOREVER, PATIENCE, eventually, oarlock, states, write_files

pytestmark = [pytest.mark.cluster, pytest.mark.alone]


@pytest.fixture(scope="module", autouse=True)
def crds():
    with defined(*TRAINING_OPERATOR):
        yield


def test_every_kind_is_written_and_listed(cluster):
    check_every_training_kind(cluster)


def test_a_job_sent_to_the_operator_from_submit_to_delete(cluster):
    write_files(".", {"show": 'echo "up $OARLOCK_REPLICA $DMLC_TASK_ID $DMLC_TRACKER_URI"; sleep 600'})
    job = cluster.submit("sh show", kind="xgboostjob", master=1, worker=1, code=".", via="operator", storage=None)
    assert "no operator has picked it up" in cluster.notices[-1]
    assert "the operator runs" in job.why().hint
    with pytest.raises(JobExistsError):
        cluster.submit("true")
    make_pods(cluster, "xgboostjob")
    cluster.until_up()
    assert cluster.lines("worker-0") == ["up worker-0 1 job-master-0"]
    set_condition(cluster, "xgboostjob", "Succeeded")
    assert job.wait(timeout=PATIENCE).state is State.SUCCEEDED
    job.delete()
    assert cluster.objects("xgboostjobs,pods,configmaps,secrets") == []


def test_stop_suspends_the_resource_and_keeps_the_last_lines(cluster):
    cluster.submit(FOREVER, kind="jaxjob", via="operator", storage=None)
    make_pods(cluster, "jaxjob")
    cluster.until_up()
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(cluster.client.stop, "job")
        eventually(lambda: resource(cluster, "jaxjob")["spec"]["runPolicy"].get("suspend"))
        cluster.kubectl("delete", "pods", "--all")
        assert stopping.result().state is State.STOPPED
    assert cluster.lines() == ["up"]


@pytest.mark.parametrize("prefix", ["training.kubeflow.org/", ""])
def test_a_resource_that_another_tool_made_is_listed_explained_and_deleted(cluster, prefix):
    def role(command):
        container = {"name": "tensorflow", "image": IMAGE, "command": ["sh", "-c", command]}
        sidecar = {"name": "sidecar", "image": IMAGE, "command": ["sleep", "600"]}
        return {"template": {"spec": {"containers": [sidecar, container], "terminationGracePeriodSeconds": 1}}}

    roles = {"ps": role("echo serving; sleep 600"), "Worker": role("echo 'KeyError: 1'; exit 1")}
    cluster.create(
        manifest("TFJob", "job", "kubeflow.org/v1", spec={"tfReplicaSpecs": roles}),
        manifest("ConfigMap", "job-tfjob", metadata={"labels": {"createdBy": "arena"}}),
        manifest(
            "Pod",
            "other-worker-0",
            metadata={"labels": {f"{prefix}job-name": "job"}},
            spec=role(FOREVER)["template"]["spec"],
        ),
    )
    make_pods(cluster, "tfjob", prefix=prefix)
    cluster.until_line("serving", "ps-0")
    eventually(lambda: cluster.client.get("job").lead.state is State.FAILED)
    set_condition(cluster, "tfjob", "Failed", "1 Worker replica(s) failed")
    (status,) = cluster.client.list()
    assert (status.kind, status.reason) == ("tfjob", "worker-0 exited with code 1")
    assert cluster.client.why("job").summary.endswith("KeyError: 1")
    with pytest.raises(JobExistsError, match="did not create"):
        cluster.client.submit(cluster.job("true"), replace=True)
    cluster.client.delete("job")
    assert cluster.kubectl("get", "tfjobs,pods,configmaps", "-o", "name").split() == [
        "pod/other-worker-0",
        "configmap/kube-root-ca.crt",
    ]


def test_a_deadline_that_took_the_pods_with_it_is_explained(cluster):
    cluster.submit("true", via="operator", storage=None, run={"running_timeout": "1s"})
    set_condition(
        cluster,
        "pytorchjob",
        "Failed",
        "PyTorchJob job has failed because it was active longer than specified deadline",
    )
    assert cluster.client.why("job").failure.cause is Cause.RUNNING_TIMEOUT
    assert "deleted with their pods" in str(cluster.client.why("job"))


def test_kinds_that_a_user_may_not_list_are_named_and_doctor_finds_no_operator(cluster):
    editor = cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "editor")
    assert "may not list jaxjobs" in oarlock("list", "--config", editor).stderr
    assert "no running Deployment" in oarlock("doctor").stdout


def test_a_crons_tick_creates_the_resource_and_replaces_the_one_before(cluster):
    schedule = Schedule(cron=NEVER, concurrency_policy="Replace")
    cluster.submit("true", via="operator", schedule=schedule)
    first = cluster.client.crons.run("job")
    make_tick_due(cluster)
    start_tick(cluster, "tick")
    eventually(lambda: [run.state for run in cluster.runs()] == [State.STOPPED, State.PENDING], 0.3)
    assert resource(cluster, "pytorchjob", first.name)["spec"]["runPolicy"]["suspend"]


def test_the_server_accepts_each_kinds_manifest_by_both_routes(cluster):
    assert accepted_by_both_routes(cluster, manifests.OWN_KUBEFLOW_FILES + manifests.OWN_SUBMARINE_FILES) > 50


def test_a_resource_that_another_tool_made_gives_a_job_file_and_runs_again(cluster):
    cluster.create(
        manifests.resource(Master=manifests.role(command="echo $(RANK)")),
        manifests.resource("TFJob", Worker=manifests.role(command="true")),
    )
    assert "Say which with -T" in oarlock("delete", "job", code=None).stderr
    printed = oarlock("get", "job", "-T", "pytorch", "-o", "job").stdout
    oarlock("submit", "-f", "-", "--name=again", "--wait", input=printed)
    assert cluster.lines(name="again") == ["0"]
    assert Client(kind="tf").rerun("job").wait().state is State.SUCCEEDED


BACKOFF_LIMIT = "Job job has failed because it has reached the specified backoff limit"


def test_a_crash_loop_is_followed_and_named_and_the_claim_explains_its_end(cluster):
    job = cluster.submit("echo 'ValueError: bad batch'; sleep 2; exit 7", via="operator", run={"retry": 1})
    make_pods(cluster, "pytorchjob", restart_policy="OnFailure")
    assert [line.text for line in islice(job.logs(follow=True), 2)] == ["ValueError: bad batch"] * 2
    eventually(lambda: "time. The last time, master-0 exited with code 7: ValueError" in str(job.why()))
    cluster.kubectl("delete", "pods", "--all")
    set_condition(cluster, "pytorchjob", "Failed", BACKOFF_LIMIT)
    assert job.why().summary == "job failed: master-0 ended with an error: ValueError: bad batch"
    assert job.get().failure.replica == "master-0"


def test_without_a_claim_the_operators_events_explain_a_job_whose_pods_it_deleted(cluster):
    job = cluster.submit("true", master=1, worker=1, via="operator", storage=None, run={"retry": 1})
    quote_exit(cluster, "pytorchjob", "job-worker-0", 7, "oarlock: start of the log\nValueError: bad batch\n")
    set_condition(cluster, "pytorchjob", "Failed", BACKOFF_LIMIT)
    assert job.get().reason == "worker-0 exited with code 7: ValueError: bad batch"


def test_resuming_begins_a_new_attempt_and_keeps_the_last_ones_log(cluster):
    job = cluster.submit('echo "up $OARLOCK_ATTEMPT"; sleep 600', via="operator", storage=None)
    make_pods(cluster, "pytorchjob")
    cluster.until_up()
    with ThreadPoolExecutor() as pool:
        suspending = pool.submit(job.suspend)
        eventually(lambda: resource(cluster, "pytorchjob")["spec"]["runPolicy"].get("suspend"))
        cluster.kubectl("delete", "pods", "--all")
        suspending.result()
    job.resume()
    make_pods(cluster, "pytorchjob")
    assert (cluster.until_up().attempt, cluster.lines(), cluster.lines(attempt=1)) == (2, ["up 2"], ["up 1"])


def test_stop_ends_what_a_failed_resource_leaves_running(cluster):
    job = cluster.submit(master=FOREVER, worker="exit 3", via="operator", storage=None)
    make_pods(cluster, "pytorchjob")
    eventually(lambda: states(job.get()) == {"master-0": "RUNNING", "worker-0": "FAILED"})
    set_condition(cluster, "pytorchjob", "Failed")
    status = job.stop()
    assert (status.state, states(status)) == (State.FAILED, {"master-0": "STOPPED", "worker-0": "FAILED"})


def test_deadlines_make_the_operator_finish_a_job_that_times_out_or_is_stopped_with_a_ttl(cluster):
    cluster.submit(
        "true", via="operator", storage=None, run={"running_timeout": "1m", "ttl_after_finished": "1h"}
    ).stop()
    spec = resource(cluster, "pytorchjob")["spec"]
    assert spec["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["activeDeadlineSeconds"] == 60
    assert (spec["runPolicy"]["suspend"], spec["runPolicy"]["activeDeadlineSeconds"]) == (False, 0)
