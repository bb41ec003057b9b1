"""What Oarlock writes, against each version of a CRD, and in a cluster that lacks it."""

import pytest

from oarlock import Elastic, InvalidJobError, Placement, Resources, Role, State
from tests.cluster.operator import resource
from tests.cluster.support import FLAGS, installed
from tests.support import eventually, oarlock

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


def test_without_the_crd_it_says_so_and_leaves_nothing(cluster):
    """arena#359"""
    with pytest.raises(InvalidJobError, match=r"has no PyTorchJob CRD. Leave out --via operator"):
        cluster.submit("true", via="operator")
    assert cluster.objects() == []


@pytest.mark.parametrize("version", ["v1.7.0", "v1.9.0"])
def test_every_kind_is_accepted_under_strict_validation(cluster, version):
    run = {"retry": 1, "running_timeout": "1h", "ttl_after_finished": "1d", "clean_task_policy": "All"}
    with installed(f"training-operator/{version}"):
        for name, fields in JOBS.items():
            if (name, version) != ("jax", "v1.7.0"):
                objects = cluster.client.dry_run(
                    cluster.job("torchrun x", name=name, via="operator", run=run, **fields)
                )
                cluster.create(*objects)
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
    with installed(folder):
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
