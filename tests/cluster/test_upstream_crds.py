"""The real CRDs, from ../shared, accept what Oarlock writes. Each set is slow to install, so it has one test."""

import pytest

from tests import manifests
from tests.cluster.resource_checks import (
    GANG_SCHEDULERS,
    check_every_training_kind,
    check_gang,
    check_mpi_job,
    check_spark_application,
)
from tests.cluster.support import installed, manifest
from tests.cluster.validation import accepted_by_both_routes
from tests.support import ROOT, eventually, oarlock, upstream_jobs

pytestmark = [pytest.mark.cluster, pytest.mark.alone]


def test_training_operator_1_7(cluster):
    with installed("training-operator/v1.7.0"):
        check_every_training_kind(cluster, lacking=["jax"])


def test_training_operator_1_9(cluster):
    with installed("training-operator/v1.9.0"):
        assert accepted_by_both_routes(cluster, manifests.KUBEFLOW_FILES + manifests.SUBMARINE_FILES) > 300
        check_every_training_kind(cluster)
        check_mpi_job(cluster, "kubeflow.org/v1")


def test_mpi_operator(cluster):
    with installed("mpi-operator/v0.8.0"):
        check_mpi_job(cluster, "kubeflow.org/v2beta1")


def test_kuberay(cluster):
    files = [ROOT / "tests/data/manifests/ray/groups.yaml", *upstream_jobs("kuberay/*/*", "rayClusterSpec:")]
    flags = "--image a --workers 2 --gpus 1 --enable-autoscaling --worker-max-replicas 4 --autoscaler-cpu 1 --retry 1"
    with installed("kuberay/v1.7.0"):
        assert accepted_by_both_routes(cluster, files) > 20
        oarlock("submit", "rayjob", "--name=job", "--via=operator", "--head-port=7000", *flags.split(), "a && b")
        (made,) = cluster.objects("rayjobs")
        assert made["spec"]["entrypoint"] == "sh -c 'a && b'"
        assert [each.name for each in cluster.client.get("job").replicas][:2] == ["submitter-0", "head-0"]
        cluster.client.delete("job")


def test_spark_operator_and_the_gang_schedulers(cluster):
    spark = "spark-operator/v2.5.2/sparkoperator.k8s.io_sparkapplications.yaml"
    with installed(spark), installed("volcano/v1.15.1"), installed("scheduler-plugins/v0.34.7"):
        cluster.create(manifest("ServiceAccount", "spark-operator-spark"))
        assert accepted_by_both_routes(cluster, manifests.SPARK_FILES) > 40
        for scheduler in GANG_SCHEDULERS:
            check_gang(cluster, scheduler)
            eventually(lambda: not cluster.objects())
        check_spark_application(cluster)
