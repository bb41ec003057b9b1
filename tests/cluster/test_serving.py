"""Services beside what else a cluster may have: Arena's own, operators' CRDs, Istio, and a restricted namespace.

No operator and no Istio runs here. Their CRDs only make the kinds exist.
"""

import json

import pytest

from oarlock import BackendError, Client, Job, KServe, Pod, Service, ServiceFailedError
from tests.cluster.crds import crd, defined
from tests.cluster.support import IMAGE, PATH, manifest
from tests.serving import ECHO, add_version, echo_service, model_service, predict, replica, start
from tests.support import eventually, oarlock, oarlock_json

pytestmark = pytest.mark.cluster


def arenas_service(name, version):
    """These have the shape of what Arena's chart custom-serving renders."""
    release = {"release": f"{name}-{version}", "app": "custom-serving"}
    labels = release | {"servingName": name, "servingVersion": version, "servingType": "custom-serving"}
    variables = [
        {"name": key, "value": value} for key, value in {"PATH": PATH, "ECHO": ECHO, "OARLOCK_HOST": "0.0.0.0"}.items()
    ]
    container = {
        "name": "custom-serving",
        "image": IMAGE,
        "command": ["sh", "-c", 'exec python -c "$ECHO" 5000'],
        "env": variables,
    }
    container |= {"readinessProbe": {"tcpSocket": {"port": 5000}, "periodSeconds": 1}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 1}}
    spec = {"selector": {"matchLabels": release}, "template": template}
    ports = [{"name": "http-serving", "port": 5000}]
    return [
        manifest("Deployment", f"{name}-{version}-custom-serving", "apps/v1", metadata={"labels": labels}, spec=spec),
        manifest(
            "Service", f"{name}-{version}", metadata={"labels": labels}, spec={"selector": release, "ports": ports}
        ),
        manifest("ConfigMap", f"{name}-{version}-custom-serving", metadata={"labels": {"createdBy": "arena"}}),
    ]


def test_what_arena_has_deployed_is_listed_read_updated_and_deleted(cluster):
    cluster.create(*arenas_service("style", "alpha"))
    address = cluster.client.services.wait("style").address
    assert oarlock("serve", "list").stdout.split()[7:] == [
        "style",
        "Custom",
        "alpha",
        "1",
        "1",
        address,
        "RESTFUL:5000",
    ]
    assert oarlock("serve", "logs", "style").stdout == "listening\n"
    assert oarlock("serve", "attach", "style", "--", "echo", "hello", input="").stdout == "hello\n"
    oarlock(
        "serve", "update", "custom", "--name=style", "-e", "WHO=$(PATH)", "--memory=256Mi", "--replicas=2", "--wait"
    )
    assert oarlock("serve", "request", "style", "WHO").stdout == "$(PATH)"
    assert oarlock_json("serve", "get", "style")["availableInstances"] == 2
    assert "Arena deployed" in oarlock("serve", "update", "--name=style", "--code=.", code=2).stderr
    oarlock("serve", "delete", "style")
    assert not cluster.objects(selector="servingName") and not cluster.objects("configmaps", "createdBy")


def test_why_names_what_a_cluster_lacks(cluster):
    lacking = {
        "image": ({"image": "test.local/missing:1"}, "test.local/missing:1"),
        "secret": ({"secret_env": {"KEY": "missing/key"}}, '"missing" not found'),
    }
    for name, (fields, _) in lacking.items():
        cluster.client.services.start(Service(name=name, port=80, job=replica(cluster, "sleep 600", **fields)))
    for name, (_, words) in lacking.items():
        with pytest.raises(ServiceFailedError, match=f"{name} .* cannot start: .*{words}"):
            cluster.client.services.wait(name)
        assert cluster.client.why(name).hint


def test_a_model_is_kept_and_served_with_only_the_edit_role_in_a_restricted_namespace(cluster):
    cluster.kubectl("label", "namespace", cluster.namespace, "pod-security.kubernetes.io/enforce=restricted")
    viewer = Client(kubeconfig=cluster.write_kubeconfig({"token": cluster.token_for("view")}, "viewer"))
    cluster.client = Client(kubeconfig=cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "editor"))
    with pytest.raises(BackendError, match="Add --run-as-user"):
        add_version(cluster, "2")
    add_version(cluster, "2", run_as_user=1000)
    start(cluster, model_service(cluster, job=replica(cluster, pod=Pod(run_as_user=1000))))
    assert predict(cluster) == 2
    assert [each.models for each in viewer.services.list()] == [("scale:1",)]
    assert viewer.models.version("scale").files.claim == "work"


@pytest.mark.alone
def test_an_operators_resource_is_written_where_its_kind_exists(cluster):
    services = cluster.client.services
    iris = Service(name="iris", kind="kserve", kserve=KServe(model_format="sklearn"), storage_uri="gs://models/1")
    with pytest.raises(
        BackendError, match=r"has no InferenceService of serving.kserve.io/v1beta1. Have KServe installed"
    ):
        services.start(iris)
    assert cluster.has_nothing_of_services()

    istio = [crd("networking.istio.io/v1alpha3", kind) for kind in ("VirtualService", "DestinationRule", "Gateway")]
    with defined(crd("serving.kserve.io/v1beta1", "InferenceService"), *istio):
        services = Client().services
        assert services.start(iris).reason == "no operator has taken up its InferenceService yet"
        services.update(Service(name="iris", storage_uri="gs://models/2", kserve=KServe(canary_traffic_percent=10)))
        (predictor,) = (each["spec"]["predictor"] for each in cluster.objects("inferenceservices", "servingName=iris"))
        assert (predictor["model"]["storageUri"], predictor["canaryTrafficPercent"]) == ("gs://models/2", 10)
        ready = {"status": {"url": "http://iris.test", "conditions": [{"type": "Ready", "status": "True"}]}}
        cluster.kubectl(
            "patch", "inferenceservice/iris", "--subresource=status", "--type=merge", "-p", json.dumps(ready)
        )
        assert services.wait("iris").url == "http://iris.test"

        labels = {"servingName": "theirs", "servingType": "kserve"}
        spec = {"predictor": {"containers": [{"name": "kserve-container", "image": "a"}]}}
        cluster.create(
            manifest("InferenceService", "theirs", "serving.kserve.io/v1beta1", metadata={"labels": labels}, spec=spec)
        )
        services.update(Service(name="theirs", job=Job(kind="job", image="b"), kserve=KServe(max_replicas=4)))
        (predictor,) = (
            each["spec"]["predictor"] for each in cluster.objects("inferenceservices", "servingName=theirs")
        )
        assert (predictor["containers"][0]["image"], predictor["maxReplicas"]) == ("b", 4)

        for version in ("v1", "v2"):
            services.start(echo_service(cluster, version=version, replicas=0))
        services.split("web", {"v1": 99, "v2": 1})
        (routes,) = (each["spec"]["http"][0]["route"] for each in cluster.objects("virtualservices", "servingName=web"))
        assert [(each["destination"]["subset"], each["weight"]) for each in routes] == [
            ("subset-v1", 99),
            ("subset-v2", 1),
        ]
        assert {(each.weight, each.desired) for each in services.list(kind="custom")} == {(99, 0), (1, 0)}

        for each in services.list():
            services.delete(each.name, version=each.version)
        assert not cluster.objects("inferenceservices,virtualservices,destinationrules", "servingName")
        eventually(cluster.has_nothing_of_services)
