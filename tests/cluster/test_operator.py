"""Custom resources, against the real CRDs. No operator runs here: where one is needed, the test plays its part."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from oarlock import Cause, Elastic, InvalidJobError, JobExistsError, Placement, Resources, Role, Schedule, State
from tests.cluster.support import FLAGS, IMAGE, installed, manifest
from tests.cluster.test_cron import NEVER, rewind, ring
from tests.support import FOREVER, PATIENCE, eventually, oarlock, write_files

pytestmark = [pytest.mark.cluster, pytest.mark.alone]

JOBS = {
    "tf": {"kind": "tfjob", "chief": 1, "worker": 2, "ps": Role(resources=Resources(cpu=1)), "evaluator": 1},
    "tf-dynamic": {"kind": "tfjob", "worker": 2, "dynamic_workers": True, "success_policy": "AllWorkers"},
    "pytorch": {"master": 1, "worker": 2, "nproc_per_node": 2, "placement": Placement(gang=True, scheduler="volcano")},
    "elastic": {"worker": 2, "elastic": Elastic(max_restarts=2, rdzv_conf={"a": "b"}), "code": "."},
    "xgboost": {"kind": "xgboostjob", "master": 1, "worker": 1, "placement": Placement(queue_name="team")},
    "paddle": {"kind": "paddlejob", "master": 2, "worker": 2, "resources": Resources(gpus=1, memory="1Gi")},
    "jax": {"kind": "jaxjob", "worker": 2},
}


def resource(cluster, kind, name="job"):
    return json.loads(cluster.kubectl("get", kind, name, "-o", "json"))


def set_condition(cluster, kind, state, message="", name="job"):
    status = {"conditions": [{"type": state, "status": "True", "message": message}], "replicaStatuses": {}}
    cluster.kubectl("patch", kind, name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))


def make_pods(cluster, kind, name="job", prefix="training.kubeflow.org/"):
    """As the operator does, less its variables."""
    root = resource(cluster, kind, name)
    owner = {key: (root | root["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}
    (roles,) = (value for key, value in root["spec"].items() if key.endswith("ReplicaSpecs"))
    for role, spec in roles.items():
        for index in range(spec.get("replicas", 1)):
            labels = spec["template"].get("metadata", {}).get("labels", {}) | {
                f"{prefix}job-name": name,
                f"{prefix}replica-index": str(index),
            }
            metadata = {"labels": labels, "ownerReferences": [owner]}
            pod = spec["template"]["spec"] | {"restartPolicy": "Never"}
            cluster.create(manifest("Pod", f"{name}-{role.lower()}-{index}", metadata=metadata, spec=pod))
    set_condition(cluster, kind, "Running", name=name)


def test_without_the_crd_it_says_so_and_leaves_nothing(cluster):
    """arena#359"""
    with pytest.raises(InvalidJobError, match=r"has no PyTorchJob CRD. Leave out --via operator"):
        cluster.submit("true", via="operator")
    assert cluster.objects() == []


@pytest.mark.parametrize("version", ["v1.7.0", "v1.9.0"])
def test_every_kind_is_accepted_under_strict_validation(cluster, version):
    run = {"retry": 1, "running_timeout": "1h", "ttl_after_finished": "1d", "clean_task_policy": "All"}
    with installed(cluster, f"training-operator/{version}"):
        for name, fields in JOBS.items():
            if (name, version) != ("jax", "v1.7.0"):
                objects = cluster.client.dry_run(
                    cluster.job("torchrun x", name=name, via="operator", run=run, **fields)
                )
                cluster.create(*objects)  # kubectl's validation is strict by default.
        tensorflow, elastic = (
            resource(cluster, "tfjob", "tf")["spec"],
            resource(cluster, "pytorchjob", "elastic")["spec"],
        )
        assert {role: each["replicas"] for role, each in tensorflow["tfReplicaSpecs"].items()} == {
            "Chief": 1,
            "Worker": 2,
            "PS": 1,
            "Evaluator": 1,
        }
        assert tensorflow["runPolicy"]["cleanPodPolicy"] == "All"  # arena#1188
        assert (elastic["elasticPolicy"]["minReplicas"], elastic["elasticPolicy"]["maxReplicas"]) == (2, 2)
        listed = {status.name: status.state for status in cluster.client.list()}
        assert (listed["xgboost"], listed["paddle"], len(listed)) == (
            State.QUEUING,
            State.PENDING,
            7 - (version == "v1.7.0"),
        )


def test_an_elastic_policy_that_would_crash_the_operator_is_never_sent(kubeflow):
    with pytest.raises(InvalidJobError, match="needs workers"):
        kubeflow.submit("true", via="operator", master=1, elastic=Elastic())
    (root, *_) = kubeflow.client.dry_run(kubeflow.job("true", via="operator", worker=1, elastic=Elastic()))
    assert root["spec"]["elasticPolicy"] == {"minReplicas": 1, "maxReplicas": 1, "rdzvBackend": "c10d"}


def test_a_job_sent_to_the_operator_from_submit_to_delete(kubeflow):
    write_files(".", {"show": 'echo "up $OARLOCK_REPLICA $DMLC_TASK_ID $DMLC_TRACKER_URI"; sleep 600'})
    job = kubeflow.submit("sh show", kind="xgboostjob", master=1, worker=1, code=".", via="operator", storage=None)
    assert "no operator has picked it up" in kubeflow.notices[-1]
    assert "the operator runs" in job.why().hint
    with pytest.raises(JobExistsError):
        kubeflow.submit("true")
    make_pods(kubeflow, "xgboostjob")
    kubeflow.until_up()
    assert kubeflow.lines("worker-0") == ["up worker-0 1 job-master-0"]
    set_condition(kubeflow, "xgboostjob", "Succeeded")
    assert job.wait(timeout=PATIENCE).state is State.SUCCEEDED
    job.delete()
    assert kubeflow.objects("xgboostjobs,pods,configmaps,secrets") == []


def test_stop_suspends_the_resource_and_keeps_the_last_lines(kubeflow):
    kubeflow.submit(FOREVER, kind="jaxjob", via="operator", storage=None)
    make_pods(kubeflow, "jaxjob")
    kubeflow.until_up()
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(kubeflow.client.stop, "job")
        eventually(lambda: resource(kubeflow, "jaxjob")["spec"]["runPolicy"].get("suspend"))
        kubeflow.kubectl("delete", "pods", "--all")
        assert stopping.result().state is State.STOPPED
    assert kubeflow.lines() == ["up"]


@pytest.mark.parametrize("prefix", ["training.kubeflow.org/", ""])
def test_a_resource_that_another_tool_made_is_listed_explained_and_deleted(kubeflow, prefix):
    def role(command):
        container = {"name": "tensorflow", "image": IMAGE, "command": ["sh", "-c", command]}
        sidecar = {"name": "sidecar", "image": IMAGE, "command": ["sleep", "600"]}
        return {"template": {"spec": {"containers": [sidecar, container], "terminationGracePeriodSeconds": 1}}}

    roles = {"ps": role("echo serving; sleep 600"), "Worker": role("echo 'KeyError: 1'; exit 1")}
    kubeflow.create(
        manifest("TFJob", "job", "kubeflow.org/v1", spec={"tfReplicaSpecs": roles}),
        manifest("ConfigMap", "job-tfjob", metadata={"labels": {"createdBy": "arena"}}),
        manifest(
            "Pod",
            "other-worker-0",
            metadata={"labels": {f"{prefix}job-name": "job"}},
            spec=role(FOREVER)["template"]["spec"],
        ),
    )
    make_pods(kubeflow, "tfjob", prefix=prefix)
    kubeflow.until_line("serving", "ps-0")
    eventually(lambda: kubeflow.client.get("job").lead.state is State.FAILED)
    set_condition(kubeflow, "tfjob", "Failed", "1 Worker replica(s) failed")
    (status,) = kubeflow.client.list()
    assert (status.kind, status.reason) == ("tfjob", "worker-0 exited with code 1")
    assert kubeflow.client.why("job").summary.endswith("KeyError: 1")
    with pytest.raises(JobExistsError, match="did not create"):
        kubeflow.client.submit(kubeflow.job("true"), replace=True)
    kubeflow.client.delete("job")
    assert kubeflow.kubectl("get", "tfjobs,pods,configmaps", "-o", "name").split() == [
        "pod/other-worker-0",
        "configmap/kube-root-ca.crt",
    ]


def test_a_deadline_that_took_the_pods_with_it_is_explained(kubeflow):
    kubeflow.submit("true", via="operator", storage=None, run={"running_timeout": "1s"})
    set_condition(
        kubeflow,
        "pytorchjob",
        "Failed",
        "PyTorchJob job has failed because it was active longer than specified deadline",
    )
    assert kubeflow.client.why("job").failure.cause is Cause.RUNNING_TIMEOUT
    assert "deleted with their pods" in str(kubeflow.client.why("job"))


def test_kinds_that_a_user_may_not_list_are_named_and_doctor_finds_no_operator(kubeflow):
    editor = kubeflow.write_kubeconfig({"token": kubeflow.token_for("edit")}, "editor")
    assert "may not list jaxjobs" in oarlock("list", "--config", editor).stderr
    assert "no running Deployment" in oarlock("doctor").stdout


@pytest.mark.parametrize(
    ("folder", "scheduler", "link"),
    [
        ("volcano/v1.15.1", "volcano", "scheduling.k8s.io/group-name"),
        ("scheduler-plugins/v0.34.7", "scheduler-plugins-scheduler", "scheduling.x-k8s.io/pod-group"),
    ],
)
def test_a_gang_gets_a_pod_group_that_its_crd_accepts(cluster, folder, scheduler, link):
    words = [
        "submit",
        "pytorch",
        "--name=job",
        "--workers=3",
        "--cpu=500m",
        "--gpus=1",
        "--gang",
        f"--scheduler={scheduler}",
        *FLAGS,
        "true",
    ]
    assert "which the cluster lacks" in oarlock(*words, code=2).stderr
    with installed(cluster, folder):
        oarlock(*words)
        (group,) = cluster.objects("podgroups")
        assert (group["spec"]["minMember"], group["spec"]["minResources"]) == (
            3,
            {"cpu": "1500m", "nvidia.com/gpu": "3"},
        )
        pod = eventually(lambda: cluster.objects("pods"))[0]
        assert (pod["metadata"]["labels"] | pod["metadata"]["annotations"])[link] == group["metadata"]["name"]
        assert pod["spec"]["schedulerName"] == scheduler
        cluster.client.delete("job")
        assert cluster.objects("podgroups") == []


def test_a_crons_tick_creates_the_resource_and_replaces_the_one_before(kubeflow):
    schedule = Schedule(cron=NEVER, concurrency_policy="Replace")
    kubeflow.submit("true", via="operator", schedule=schedule)
    first = kubeflow.client.crons.run("job")
    rewind(kubeflow)
    ring(kubeflow, "tick")
    eventually(lambda: [run.state for run in kubeflow.runs()] == [State.STOPPED, State.PENDING], 0.3)
    assert resource(kubeflow, "pytorchjob", first.name)["spec"]["runPolicy"]["suspend"]
