"""These checks of what Oarlock writes run against minimal CRDs, and again against the real ones."""

from oarlock import Elastic, Placement, Resources, Role, State
from tests.cluster.operator import resource
from tests.cluster.support import FLAGS
from tests.support import eventually, oarlock, write_files

JOBS = {
    "tf": {"kind": "tfjob", "chief": 1, "worker": 2, "ps": Role(resources=Resources(cpu=1)), "evaluator": 1},
    "tf-dynamic": {"kind": "tfjob", "worker": 2, "dynamic_workers": True, "success_policy": "AllWorkers"},
    "pytorch": {"master": 1, "worker": 2, "nproc_per_node": 2, "placement": Placement(gang=True, scheduler="volcano")},
    "elastic": {"worker": 2, "elastic": Elastic(max_restarts=2, rdzv_conf={"a": "b"}), "code": "."},
    "xgboost": {"kind": "xgboostjob", "master": 1, "worker": 1, "placement": Placement(queue_name="team")},
    "paddle": {"kind": "paddlejob", "master": 2, "worker": 2, "resources": Resources(gpus=1, memory="1Gi")},
    "jax": {"kind": "jaxjob", "worker": 2},
}
GANG_SCHEDULERS = {
    "volcano": ("podgroups.scheduling.volcano.sh", "scheduling.k8s.io/group-name"),
    "scheduler-plugins-scheduler": ("podgroups.scheduling.x-k8s.io", "scheduling.x-k8s.io/pod-group"),
}


def check_every_training_kind(cluster, lacking=()):
    """Create each of JOBS under strict validation, and check what the server keeps and how it is listed."""
    run = {"retry": 1, "running_timeout": "1h", "ttl_after_finished": "1d", "clean_task_policy": "All"}
    names = [name for name in JOBS if name not in lacking]
    for name in names:
        cluster.create(
            *cluster.client.dry_run(cluster.job("torchrun x", name=name, via="operator", run=run, **JOBS[name]))
        )
    tensorflow = resource(cluster, "tfjob", "tf")["spec"]
    counts = {role: each["replicas"] for role, each in tensorflow["tfReplicaSpecs"].items()}
    assert counts == {"Chief": 1, "Worker": 2, "PS": 1, "Evaluator": 1}
    assert tensorflow["runPolicy"]["cleanPodPolicy"] == "All"  # arena#1188
    elastic = resource(cluster, "pytorchjob", "elastic")["spec"]["elasticPolicy"]
    assert (elastic["minReplicas"], elastic["maxReplicas"]) == (2, 2)
    listed = {status.name: status.state for status in cluster.client.list()}
    assert (listed["xgboost"], listed["paddle"], sorted(listed)) == (State.QUEUING, State.PENDING, sorted(names))


def submit_gang(scheduler, **options):
    flags = ["--name=job", "--workers=3", "--cpu=500m", "--gpus=1", "--gang", f"--scheduler={scheduler}"]
    return oarlock("submit", "pytorch", *flags, *FLAGS, "true", **options)


def check_gang(cluster, scheduler):
    """Submit a gang, check its PodGroup and a pod's link to it, and delete it."""
    kind, link = GANG_SCHEDULERS[scheduler]
    submit_gang(scheduler)
    (group,) = cluster.objects(kind)
    # Volcano would count them against its queue even after the job had ended.
    resources = None if scheduler == "volcano" else {"cpu": "1500m", "nvidia.com/gpu": "3"}
    assert (group["spec"]["minMember"], group["spec"].get("minResources")) == (3, resources)
    pod = eventually(lambda: cluster.objects("pods"))[0]
    assert (pod["metadata"]["labels"] | pod["metadata"]["annotations"])[link] == group["metadata"]["name"]
    assert pod["spec"]["schedulerName"] == scheduler
    cluster.client.delete("job")
    assert cluster.objects(kind) == []


def check_mpi_job(cluster, version):
    """Submit an MPIJob to a cluster that serves that version, check it, and return it."""
    flags = ["--name=job", "--via=operator", "--workers=1", "--gpus=2", "--code=.", "--mpi-implementation=MPICH"]
    said = oarlock("submit", "mpi", *flags, *FLAGS, "mpirun a").stderr
    root = resource(cluster, "mpijob")
    assert (root["apiVersion"], root["spec"]["slotsPerWorker"]) == (version, 2)
    assert ("has no mpiImplementation" in said) == ("mpiImplementation" not in root["spec"]) == version.endswith("/v1")
    assert "command" not in root["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    return root


def check_spark_application(cluster):
    """Submit a SparkApplication, check it, and return its spec."""
    write_files(".", {"code/train.py": ""})
    flags = ["--name=job", "--via=operator", "--code=code", "--retry=2", "--running-timeout=1h", "--replicas=2"]
    oarlock("submit", "spark", *flags, *FLAGS, "train.py 1")
    spec = resource(cluster, "sparkapplication")["spec"]
    assert (spec["mainApplicationFile"], spec["arguments"]) == ("local:///oarlock/work/train.py", ["1"])
    assert (spec["suspend"], spec["restartPolicy"]["onFailureRetries"]) == (False, 2)
    assert spec["driver"]["template"]["spec"]["activeDeadlineSeconds"] == 3600
    return spec
