"""Oarlock reads resources that kubectl or Arena made. No operator runs here: the tests play its part.

The CRDs of JobSet, Trainer, KubeRay and Arena's Cron are the real ones. The others only make their kinds exist.
"""

import json

import pytest

from oarlock import Client, JobExistsError, JobNotFoundError, JobStateError, Schedule, State
from oarlock.backends.kubernetes.connection.access import open_api
from oarlock.backends.kubernetes.submission import create_all
from oarlock.backends.protocols import Cluster
from oarlock.core.records import encode
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.objects import kind_of
from oarlock.runtime.kubernetes.records import Layout, RoleLayout
from oarlock.runtime.workflows.cluster.child import ClusterChild
from tests import resources
from tests.cluster import plain_operators as made
from tests.cluster.crds import crd, defined
from tests.cluster.operator import resource, set_condition
from tests.cluster.plain_operators import jobset_pod, owned_by, pod, replicated_job, set_status, template, true
from tests.cluster.support import installed, manifest
from tests.cluster.validation import convert
from tests.manifests import save
from tests.support import PATIENCE, eventually, oarlock, oarlock_json, states

pytestmark = pytest.mark.cluster

FAILS = "echo 'ValueError: bad'; exit 1"


def names(cluster, kinds):
    return cluster.kubectl("get", kinds, "-o", "jsonpath={.items[*].metadata.name}").split()


def arenas_note(name):
    return manifest("ConfigMap", name, metadata={"labels": {"createdBy": "arena"}})


@pytest.mark.alone
def test_trainjob_jobset_and_rayjob(cluster):
    client = cluster.client
    with installed("jobset/v0.12.0"), installed("trainer/v2.3.0"), installed("kuberay/v1.7.0"):
        steps = (made.jobset("set", replicated_job("workers", 2)), made.trainjob("train"), made.rayjob("ray"))
        cluster.create(*steps, validate="false")
        assert "no operator has picked it up" in client.get("train").reason
        owner = owned_by(resource(cluster, "trainjob", "train"))
        set_status(cluster, "rayjob/ray", {"jobDeploymentStatus": "Running", "rayClusterName": "ray-x"})
        cluster.create(
            made.jobset("train", replicated_job("node", pods=2), metadata=owner),
            jobset_pod("train", "node", 0, 0),
            jobset_pod("train", "node", 0, 1, command=FAILS),
            *(jobset_pod("set", "workers", job, jobs=2, command=f"echo job {job}; sleep 600") for job in (0, 1)),
            made.ray_pod("ray-x-head-abcde", "ray-x"),
            made.ray_pod("ray-x-small-worker-abcde", "ray-x", "small"),
            made.ray_pod("another-head", "another"),
            made.submitter_pod("ray", "echo 'KeyError: 7'"),
            validate="false",
        )
        expected = {
            "jobset": {"workers-0-0": "RUNNING", "workers-1-0": "RUNNING"},
            "rayjob": {"submitter-0": "SUCCEEDED", "head-0": "RUNNING", "small-0": "RUNNING"},
            "trainjob": {"node-0": "RUNNING", "node-1": "FAILED"},
        }
        eventually(lambda: {each.kind: states(each) for each in client.list()} == expected)
        assert len(client.list()) == len(expected)  # The TrainJob's JobSet is no job of its own.
        assert cluster.until_line("job", "workers-1", "set") == "job 1"

        set_status(cluster, "trainjob/train", true("Failed", "FailedJobs"))
        assert client.why("train").summary == "train failed: node-1 exited with code 1: ValueError: bad"

        with pytest.raises(JobStateError, match="cannot be stopped: KubeRay suspends only"):
            client.stop("ray")
        failed = {"jobDeploymentStatus": "Failed", "jobStatus": "FAILED", "message": "It failed with exit code 3"}
        set_status(cluster, "rayjob/ray", failed)
        assert oarlock("logs", "ray").stdout == "KeyError: 7\n"
        assert client.why("ray").summary == "ray failed: submitter-0 exited with code 3: KeyError: 7"
        assert client.stop("ray").state is State.FAILED and "oarlock delete ray" in cluster.notices[-1]

        cluster.kubectl("delete", "pods", "-l", "jobset.sigs.k8s.io/jobset-name=set", "--wait=false")
        assert client.suspend("set").state is State.SUSPENDED and resource(cluster, "jobset", "set")["spec"]["suspend"]
        assert client.resume("set").state is State.PENDING
        set_status(cluster, "jobset/set", true("Completed") | {"restarts": 0})
        assert client.wait("set", timeout=PATIENCE).state is State.SUCCEEDED

        oarlock("delete", "set", "ray", "train")
        assert names(cluster, "trainjobs,rayjobs,pods") == ["another-head"]
        check_what_oarlock_writes(cluster)


def check_what_oarlock_writes(cluster):
    """This is part of the test above, since the real CRDs are slow to install."""
    files = [file for file in resources.UPSTREAM_FILES if "/jobset/" in str(file) or "/trainer/" in str(file)]
    files += [save(*each, file=f"{at}.yaml") for at, each in enumerate(resources.SAMPLE_FILES[:2])]
    written = [convert("-f", file, "--to=kubeflow", "--via=operator") for file in files]
    for each in written:
        each["spec"].pop("podTemplateOverrides", None)  # It is passed on, for the earlier releases that have it.
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": written})
    accepted = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", input=listed)
    assert len(accepted.splitlines()) == len(files) > 8

    with defined(crd("trainer.kubeflow.org/v1alpha1", "TrainingRuntime")):
        own = resources.trainjob("echo $JAX_PROCESS_ID of $JAX_NUM_PROCESSES", "own", numNodes=1)
        own["spec"]["runtimeRef"]["kind"] = "TrainingRuntime"
        file = save(resources.runtime(policy={"jax": {}}), own)
        oarlock("submit", "-f", file, "--via=operator", "--workers=2")
        assert resource(cluster, "trainjob", "job")["spec"]["trainer"]["numNodes"] == 2
        assert (cluster.client.get("job").kind, names(cluster, "trainingruntimes")) == ("trainjob", ["own"])
        oarlock("submit", "-f", save(own), "--replace", "--wait")  # Its runtime is now the cluster's.
        assert (cluster.lines(), names(cluster, "trainjobs")) == (["0 of 1"], [])


@pytest.mark.alone
def test_volcano_and_arenas_own_kinds(cluster):
    client, kinds = cluster.client, {made.VOLCANO: "Job", made.ARENA_MPI: "MPIJob", made.ARENA_TRAINING: "TrainingJob"}
    with defined(*(crd(*each) for each in kinds.items())):
        cluster.create(
            made.volcano_job("vc", {"name": "task", "replicas": 1}),
            made.arena_mpijob("mpi"),
            made.arena_training_job("deep", "deepspeedjob"),
            arenas_note("deep-deepspeedjob"),
            validate="false",
        )
        volcano = "jobs.batch.volcano.sh"
        cluster.create(
            pod("vc-task-0", {"volcano.sh/job-name": "vc"}, "echo from a task", resource(cluster, volcano, "vc")),
            pod("mpi-launcher-abcde", {"mpi_job_name": "mpi"}, FAILS),
            pod("deep-launcher", {"training-job-name": "deep"}),
            pod("deep-worker-0", {"training-job-name": "deep"}),
            validate="false",
        )
        with pytest.raises(JobStateError, match="cannot be suspended: Volcano's Job has no field"):
            client.suspend("vc")
        assert cluster.until_line("from", name="vc") == "from a task"
        set_status(cluster, f"{volcano}/vc", {"state": {"phase": "Completed"}})
        eventually(lambda: client.get("mpi").lead.state is State.FAILED)
        set_status(cluster, "mpijob/mpi", {"launcherStatus": "Failed"})
        assert client.why("mpi").summary == "mpi failed: launcher-0 exited with code 1: ValueError: bad"
        cluster.until_state(State.RUNNING, "deep")
        assert {each["trainer"]: each["status"] for each in oarlock_json("list")} == {
            "volcanojob": "SUCCEEDED",
            "mpijob": "FAILED",
            "deepspeedjob": "RUNNING",
        }
        assert "Name:" in oarlock("get", "deep", "-T", "dp").stdout
        oarlock("delete", "vc", "mpi", "deep")
        assert names(cluster, f"{volcano},mpijobs,trainingjobs,pods,configmaps") in ([], ["kube-root-ca.crt"])


@pytest.mark.alone
def test_a_resource_of_ours_whose_pods_are_plain(cluster):
    """The root is made here, with no more of Oarlock's than every such root has."""
    api, labels = open_api(Cluster()), {keys.JOB: "job", keys.ID: "job-1", keys.WORKFLOW_ID: "flow"}
    layout = Layout("job-1", "jobset", "operator", [RoleLayout("a", 1, 0, False)], "main", grace=1)
    metadata = {"labels": labels, "annotations": {keys.LAYOUT: encode(layout)}}
    root = made.jobset("job", replicated_job("a"), metadata=metadata)
    with defined(crd(made.JOBSET, "JobSet")):
        created = create_all(api, [root, manifest("ConfigMap", "job-1", metadata={"labels": labels})], api.delete)
        assert created["metadata"]["generation"] == 1 and keys.SUBMITTING not in created["metadata"]["annotations"]
        cluster.create(jobset_pod("job", "a", command="echo up; sleep 600"), validate="false")
        cluster.until_up()
        child = ClusterChild(api, "job", kind_of(root), "flow", None, lambda: None, is_awaited=False)
        assert child.observe().state is State.RUNNING  # This is how a pipeline sees it.

        assert cluster.client.stop("job", grace=1).state is State.STOPPED
        assert roots.is_finished(resource(cluster, "jobset")) and cluster.lines()[0] == "up"
        cluster.create(jobset_pod("job", "a", index=1), validate="false")
        cluster.client.delete("job")
        assert names(cluster, "jobsets,pods") == [] and cluster.objects() == []


@pytest.mark.alone
def test_arenas_crons(cluster):
    crons, version = cluster.client.crons, "kubeflow.org/v1"
    run = {"spec": {"tfReplicaSpecs": {"Worker": {"replicas": 1, "template": template(name="tensorflow")}}}}
    spec = {"schedule": "0 0 22 * * ?", "template": {"apiVersion": version, "kind": "TFJob", "workload": run}}
    with installed("arena/v0.15.5"), defined(crd(version, "TFJob")):
        for name in ("job", "kept"):
            cluster.create(manifest("Cron", name, "apps.kubedl.io/v1alpha1", spec=spec), validate="false")
            owner = owned_by(resource(cluster, "crons.apps.kubedl.io", name))
            cluster.create(manifest("TFJob", f"{name}-1", version, metadata=owner, **run), validate="false")
        cluster.create(arenas_note("job-tfjob"), validate="false")
        set_condition(cluster, "tfjob", "Succeeded", name="job-1")

        shown = oarlock_json("cron", "get", "job")
        assert (shown["type"], shown["nextRuns"][0][-9:]) == ("TFJob", "22:00:00Z")
        assert [(each["name"], each["status"]) for each in shown["cronHistory"]] == [("job-1", "Succeeded")]
        assert crons.job("job").schedule.cron == spec["schedule"]
        assert crons.suspend("job").suspended and resource(cluster, "crons.apps.kubedl.io")["spec"]["suspend"]
        assert crons.resume("job").next_runs
        with pytest.raises(JobStateError, match="only on schedule"):
            crons.run("job")
        with pytest.raises(JobNotFoundError, match="is a cron"):
            cluster.client.get("job")
        with pytest.raises(JobExistsError, match="did not create"):
            cluster.client.submit(cluster.job("true", schedule=Schedule(cron="@daily")), replace=True)

        crons.delete("job")
        crons.delete("kept", keep_runs=True)
        assert crons.list() == [] and names(cluster, "tfjobs") == ["kept-1"]
        assert "ownerReferences" not in resource(cluster, "tfjob", "kept-1")["metadata"]
        assert "job-tfjob" not in names(cluster, "configmaps")


def test_arenas_evaluations(cluster):
    """These are batch Jobs, so Kubernetes itself runs them."""

    def evaluation(name, command):
        labels, env = {"app": "evaluatejob", "release": name}, {"MODEL_NAME": "digits", "MODEL_PATH": "/model"}
        spec = {"manualSelector": True, "selector": {"matchLabels": labels}, "backoffLimit": 0}
        spec["template"] = template(command, "evaluatejob", env, labels)
        own = labels | {"createdBy": "EvaluateJob", "jobId": f"id-{name}"}
        return manifest("Job", name, "batch/v1", metadata={"labels": own}, spec=spec)

    other = manifest("Job", "other", "batch/v1", spec={"suspend": True, "template": template()})
    jobs = evaluation("good", "echo scored"), evaluation("bad", FAILS), evaluation("slow", "sleep 600")
    cluster.create(*jobs, other, arenas_note("good-evaluatejob"), validate="false")
    cluster.client.wait("good", timeout=PATIENCE)
    cluster.client.wait("bad", timeout=PATIENCE, check=False)
    assert cluster.client.stop("slow").state is State.STOPPED
    listed = {each["jobId"]: (each["modelName"], each["status"]) for each in oarlock_json("evaluate", "list")}
    assert listed == {
        "id-good": ("digits", "Complete"),
        "id-bad": ("digits", "Failed"),
        "id-slow": ("digits", "Stopped"),
    }
    assert "Arena started this evaluation" in cluster.client.evaluations.get("good").problem
    assert cluster.lines(name="good") == ["scored"]
    assert cluster.client.why("bad").summary == "bad failed: worker-0 exited with code 1: ValueError: bad"
    with pytest.raises(JobNotFoundError):
        cluster.client.get("other")
    oarlock("evaluate", "delete", "good", "bad", "slow")
    assert names(cluster, "jobs,pods") == ["other"] and "good-evaluatejob" not in names(cluster, "configmaps")


def test_whoami(cluster):
    viewer = cluster.write_kubeconfig({"token": cluster.token_for("view")}, "viewer")
    shown = json.loads(oarlock("whoami", "--config", viewer).stdout)
    assert (shown["Name"], shown["IsAdminUser"]) == (f"system:serviceaccount:{cluster.namespace}:view", False)
    assert "system:authenticated" in Client().whoami().groups
