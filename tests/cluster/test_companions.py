"""The objects beside a job in its file, against the real API server."""

import json
import re

import pytest

from oarlock import Client, OarlockError, load_job
from tests.cluster.support import manifest
from tests.manifests import OWN_FOLDER, resource, role, save
from tests.support import eventually, oarlock

pytestmark = pytest.mark.cluster

SECRET = manifest("Secret", "keys", stringData={"B": "hunter2"})
POLICY = manifest("NetworkPolicy", "open", "networking.k8s.io/v1", spec={"podSelector": {}, "ingress": [{}]})


def job(name="job", command="true", **container):
    return resource(name=name, Master=role(command=command, **container))


def settings(value):
    return manifest("ConfigMap", "settings", data={"A": value})


def present(cluster):
    names = cluster.kubectl("get", "configmaps,secrets,networkpolicies,services,jobs,cronjobs", "-o", "name").split()
    return {name.partition("/")[2] for name in names} - {"kube-root-ca.crt"}


def test_they_are_created_once_and_outlive_the_job(cluster):
    sources = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "keys"}}]
    reader = job(command="echo $A ${#B}", envFrom=sources)
    service = manifest("Service", "web", spec={"ports": [{"port": 80}], "publishNotReadyAddresses": True})
    said = oarlock("submit", "-f", save(settings("first"), SECRET, reader, POLICY, service), "--wait").stderr
    assert "is deleted: ConfigMap settings, Secret keys, NetworkPolicy open and Service web." in said
    assert cluster.lines() == ["first 7"]
    assert "hunter2" not in said + oarlock("get", "job", "-o", "job").stdout

    said = oarlock("submit", "-f", save(settings("second"), reader), "--replace", "--wait").stderr
    assert "Already in the cluster, and left unchanged: ConfigMap settings." in said
    oarlock("rerun", "job", "--replace", "--wait")
    assert cluster.lines() == ["first 7"]
    cluster.client.delete("job")
    eventually(lambda: present(cluster) == {"settings", "keys", "open", "web"})


def test_a_published_files_claim_is_created(cluster):
    oarlock("submit", "-f", OWN_FOLDER / "field/companion-object.yaml", "--suspend")
    claim = json.loads(cluster.kubectl("get", "pvc", "data", "-o", "json"))
    assert (claim["spec"]["resources"]["requests"], claim["metadata"].get("ownerReferences")) == (
        {"storage": "1Gi"},
        None,
    )


def test_a_cron_creates_them_when_it_is_created(cluster):
    oarlock("submit", "-f", save(SECRET, job()), "--schedule=@yearly")
    assert "hunter2" not in oarlock("cron", "get", "job", "-o", "job").stdout
    run = cluster.client.crons.run("job")
    assert cluster.client.job(run.name).objects == []
    cluster.client.crons.delete("job")
    eventually(lambda: present(cluster) == {"keys"})


BROKEN = job("broken", volumeMounts=[{"name": "missing", "mountPath": "/a"}])


@pytest.mark.parametrize(
    ("more", "flags"),
    [([BROKEN], []), ([BROKEN], ["--schedule=@yearly"]), ([job(), BROKEN], [])],
    ids=["job", "cron", "later job"],
)
def test_a_failed_submission_takes_back_only_what_it_created(cluster, more, flags):
    cluster.create(settings("old"))
    said = oarlock("submit", "-f", save(settings("new"), SECRET, POLICY, *more), *flags, code=2).stderr
    assert "Secret keys was created for the job, and is taken back." in said
    eventually(lambda: present(cluster) == {"settings"})


def test_what_the_cluster_cannot_take_is_refused_before_anything_is_created(cluster):
    for item, message in [
        (manifest("Service", "a", spec={"prots": []}), 'job.yaml:8: The cluster refuses Service a: .*"spec.prots"'),
        (manifest("Thing", "a", "example.org/v1"), "job.yaml:8: apiVersion: 'example.org/v1' is not served"),
        (manifest("Configmap", "a"), "job.yaml:9: kind: .* Did you mean 'ConfigMap'"),
        (manifest("Namespace", f"{cluster.namespace}-a"), "is for the whole cluster and does not exist"),
        (manifest("ConfigMap", cluster.namespace, metadata={"namespace": "default"}), "is for namespace default"),
        (manifest("Secret", "a", stringData={"hunter2 !": "hunter2"}), r"Invalid value: .\*\*\* !"),
    ]:
        said = oarlock("submit", "-f", save(SECRET, item, job()), code=2).stderr
        assert re.search(message, said), said
        assert not re.search("hunter2|taken back", said)
    assert present(cluster) == set()


def test_objects_outside_the_namespace_pass_if_they_exist(cluster):
    elsewhere = manifest("Service", "kubernetes", metadata={"namespace": "default"})
    said = oarlock("submit", "-f", save(manifest("Namespace", cluster.namespace), elsewhere, job()), "--suspend").stderr
    assert f"left unchanged: Namespace {cluster.namespace} and Service kubernetes." in said


def test_a_user_with_few_rights_is_told_what_an_admin_must_create(cluster):
    notices = []
    client = Client(
        kubeconfig=cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "edit"), notify=notices.append
    )
    quota = manifest("ResourceQuota", "most", spec={"hard": {"pods": 9}})
    with pytest.raises(OarlockError, match=r"Cannot create ResourceQuota most, .* Have an admin"):
        client.submit(load_job(save(SECRET, quota, job())))
    assert present(cluster) == set()
    client.submit(load_job(save(manifest("Role", "spark", "rbac.authorization.k8s.io/v1"), job())))
    assert "Not created, and you may not read whether they exist: Role spark." in notices
