"""What a pod template asks for that a process cannot have."""

from pathlib import Path

import pytest

from tests.manifests import from_field, resource, role, save
from tests.support import oarlock

SECRET = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"command": None}, "command: is left to the image 'test.local/host:1', which a local run does not use"),
        (
            {"command": ["python", "/opt/mnist.py"]},
            "command: '/opt/mnist.py' is not on this machine. Give its folder with --code. If it is in the image",
        ),
        (
            {"workingDir": "/workspace/a"},
            "workingDir: '/workspace/a' is not a folder on this machine. If it is the image's",
        ),
        ({"volumeMounts": [{"name": "a", "mountPath": "/no/a"}]}, "volumeMounts[0]: a local run cannot mount anything"),
        ({"pod": {"initContainers": [{"name": "a", "image": "a"}]}}, "initContainers[0]: 'a' needs its image"),
        ({"env": [SECRET]}, "env[0]: comes from a cluster's secretKeyRef. Locally, export TOKEN instead"),
        ({"env": [from_field("A", "status.podIp")]}, "env[0].valueFrom: names nothing that the downward API has"),
        ({"envFrom": [{"secretRef": {"name": "a"}}]}, "envFrom[0]: needs a cluster"),
    ],
)
def test_what_needs_the_image_or_a_cluster_is_explained(local, fields, message):
    said = oarlock("submit", "-f", save(resource(Master=role(**{"command": "true", **fields}))), code=2).stderr
    assert said.startswith("Error: job.yaml:")
    assert "spec.pytorchReplicaSpecs.Master.template.spec." in said
    assert message in said
    assert local.client.list() == []


def test_a_command_stands_in_for_the_images_and_takes_its_args(local):
    save(resource(Master=role(args=["a b", "$(RANK)"])))
    assert oarlock("submit", "-f", "job.yaml", "--follow", "printf '[%s]'").stdout == "[a b][0]"
    save(resource(name="other", Master=role(command=["false"], args=["a"])))
    assert oarlock("submit", "-f", "job.yaml", "--follow", "--", "echo", "$(RANK)").stdout == "$(RANK)\n"


def test_the_machine_stands_in_where_it_can_and_the_rest_is_named(local, monkeypatch):
    monkeypatch.setenv("TOKEN", "exported")
    pod = {"tolerations": [{"operator": "Exists"}], "containers": [{"name": "proxy", "image": "a"}]}
    mounts = [{"name": "a", "mountPath": str(Path.cwd())}]
    master = role(command=["echo", "$(TOKEN)"], env=[SECRET], volumeMounts=mounts, stdin=True, pod=pod)
    done = oarlock("submit", "-f", save(resource(Master=master, metadata={"namespace": "team"})), "--follow")
    assert done.stdout == "exported\n"
    for name in ("image", "namespace", "tolerations", "sidecar proxy", "stdin", f"own {Path.cwd()}"):
        assert name in done.stderr.splitlines()[0]
