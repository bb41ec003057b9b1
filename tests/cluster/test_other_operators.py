"""Oarlock sends and reads Spark's and MPI's resources. No operator runs here: the tests play its part."""

import pytest

from oarlock import Cause, Client, State
from tests.cluster.crds import SPARK_OPERATOR, VOLCANO, crd, defined
from tests.cluster.operator import make_pod, resource, set_condition, set_spark_state
from tests.cluster.resource_checks import check_mpi_job, check_spark_application
from tests.cluster.support import manifest
from tests.cluster.validation import accepted_by_both_routes
from tests.manifests import OWN_SPARK_FILES, application
from tests.support import eventually, states

pytestmark = [pytest.mark.cluster, pytest.mark.alone]


def test_spark(cluster):
    with defined(SPARK_OPERATOR, VOLCANO):
        assert accepted_by_both_routes(cluster, OWN_SPARK_FILES) > 10

        spec = check_spark_application(cluster)
        pod = spec["executor"]["template"]["spec"] | {"restartPolicy": "Never"}
        pod["containers"][0]["args"] = ["test", "-e", "/oarlock/work/train.py"]
        cluster.create(manifest("Pod", "from-the-template", spec=pod))
        cluster.kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/from-the-template", "--timeout=100s")
        assert "no operator has picked it up" in cluster.client.get("job").reason
        assert cluster.client.stop("job").state is State.STOPPED
        cluster.client.delete("job")

        cluster.create(application(driver={}, executor={"instances": 2}))
        set_spark_state(cluster, "SUBMISSION_FAILED", "no such account")
        assert cluster.client.get("job").reason == "its pods cannot be created: no such account"
        set_spark_state(cluster, "RUNNING")
        labels = {"sparkoperator.k8s.io/app-name": "job", "sparkoperator.k8s.io/submission-id": "now"}
        make_pod(
            cluster,
            "job-driver",
            labels | {"spark-role": "driver"},
            "until [ -e /tmp/end ]; do sleep 0.3; done; echo 'ValueError: bad'; exit 1",
        )
        for number in (9, 10):
            make_pod(
                cluster,
                f"pi-exec-{number}",
                labels | {"spark-role": "executor", "spark-exec-id": str(number)},
                f"echo {number}; sleep 600",
            )
        cluster.until_state(State.RUNNING)
        assert eventually(lambda: cluster.lines("executor-1")) == ["10"]
        assert [states(each) for each in cluster.client.list()] == [
            dict.fromkeys(("driver-0", "executor-0", "executor-1"), "RUNNING")
        ]
        cluster.kubectl("exec", "job-driver", "--", "touch", "/tmp/end")
        eventually(lambda: cluster.client.get("job").lead.state is State.FAILED)
        set_spark_state(cluster, "FAILED", "driver container failed")
        assert cluster.client.why("job").summary == "job failed: driver-0 exited with code 1: ValueError: bad"
        set_spark_state(cluster, "COMPLETED")
        assert (cluster.client.get("job").state, cluster.client.job("job").spark.application) == (
            State.SUCCEEDED,
            "train.py",
        )


@pytest.mark.parametrize("version", ["kubeflow.org/v2beta1", "kubeflow.org/v1"])
def test_mpi_is_written_in_the_version_that_the_cluster_serves(cluster, version):
    with defined(crd(version, "MPIJob")):
        root = check_mpi_job(cluster, version)
        labels, owner, name = {"training.kubeflow.org/job-name": "job"}, root, "job-launcher"
        if version.endswith("beta1"):  # There, the launcher's pod belongs to an object of its own.
            cluster.create(manifest("ConfigMap", name))
            owner, name = resource(cluster, "configmap", name), f"{name}-24567"
        make_pod(cluster, "job-worker-0", labels, "sleep 600", root)
        make_pod(cluster, name, labels, "echo 'MPI_ABORT was invoked on rank 1 in'; exit 1", owner)
        eventually(lambda: states(Client().list()[0]) == {"launcher-0": "FAILED", "worker-0": "RUNNING"})
        set_condition(cluster, "mpijob", "Failed")
        failure = cluster.client.get("job").failure
        assert (failure.cause, failure.message) == (Cause.ERROR, "launcher-0 exited with code 1, since rank 1 failed")
