"""Pod templates, and other projects' job files, against the real API server and kubelet."""

import json

import pytest

from oarlock import Cause, Client
from tests.cluster.support import IMAGE
from tests.manifests import resource, role, save
from tests.support import FOREVER, oarlock, oarlock_json, write_files

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("via", ["jobs", "driver"])
def test_every_field_of_a_pod_survives_and_only_the_training_container_decides(cluster, via):
    cluster.kubectl("create", "configmap", "settings", "--from-literal=a=from the map")
    scratch = {"name": "scratch", "mountPath": "/scratch"}
    pod = {
        "hostAliases": [{"ip": "10.9.8.7", "hostnames": ["alias"]}],
        "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]},
        "securityContext": {"runAsUser": 1234, "supplementalGroups": [7]},
        "topologySpreadConstraints": [
            {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
        ],
        "terminationGracePeriodSeconds": 2,
    }
    steps = [
        {"name": "first", "image": IMAGE, "args": ["sh", "-c", "echo made > /scratch/a"], "volumeMounts": [scratch]}
    ]
    sidecar = {"name": "side", "image": IMAGE, "args": ["sh", "-c", "echo side $RANK; touch /scratch/up; sleep 600"]}
    more = {"initContainers": steps, "containers": [sidecar | {"volumeMounts": [scratch]}]}
    main = {
        "volumeMounts": [scratch],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "securityContext": {"readOnlyRootFilesystem": True},
        "readinessProbe": {"exec": {"command": ["false"]}},
        "command": "until [ -e /scratch/up ]; do sleep 1; done; cat /scratch/a; echo $a $(id -u) $PWD",
    }
    each = role(pod=pod | more | {"volumes": [{"name": "scratch", "emptyDir": {}}]}, **main)
    each["template"]["metadata"] = {"labels": {"team": "a"}, "annotations": {"note": "b"}}
    oarlock("submit", "-f", save(resource(Master=each, Worker=each)), "--wait", f"--via={via}")
    assert cluster.lines("master-0") == ["made", "from the map 1234 /"]
    assert cluster.lines("master-0", container="side") == ["side 0"]
    made = json.loads(cluster.kubectl("get", "pod", cluster.pod("master-0"), "-o", "json"))
    assert made["spec"].items() >= pod.items()
    assert (made["metadata"]["labels"]["team"], made["metadata"]["annotations"]["note"]) == ("a", "b")


@pytest.mark.parametrize(("kind", "via"), [("PyTorchJob", "jobs"), ("PyTorchJob", "driver"), ("TFJob", "jobs")])
def test_a_container_with_only_args_runs_its_images_command(cluster, kind, via):
    """The test image has no entrypoint, so its args are all of its command."""
    program = """
import json, os, socket, sys, time
config = json.loads(os.environ.get("TF_CONFIG", "{}"))
lead = config["cluster"]["master"][0].split(":")[0] if config else os.environ["MASTER_ADDR"]
socket.gethostbyname(lead)
rank = config["task"]["index"] + (config["task"]["type"] == "worker") if config else sys.argv[1]
open(f"{os.environ['OARLOCK_OUTPUT_DIR']}/{rank}", "w").close()
print("rank", rank, flush=True)
while len(os.listdir(os.environ["OARLOCK_OUTPUT_DIR"])) < 3: time.sleep(0.5)
"""
    arguments = ["python3", "-c", program, "$(RANK)"]
    file = save(resource(kind, Master=role(args=arguments), Worker=role(2, args=arguments)))
    oarlock("submit", "-f", file, "--wait", f"--via={via}", "--storage=work")
    assert cluster.lines() == ["rank 0"]
    assert sorted(file.name for file in cluster.volume.glob("oarlock/*/output/*")) == ["0", "1", "2"]
    assert bool(cluster.objects("pods", "oarlock/part=driver")) == (via == "driver" or kind == "TFJob")


def test_under_a_driver_it_does_not_succeed_by_exiting_with_0_when_deleted(cluster):
    master = role(args=["sh", "-c", "trap 'exit 0' TERM; echo up; sleep 600 & wait"])
    oarlock("submit", "-f", save(resource(Master=master)), "--via=driver")
    cluster.until_up()
    cluster.kubectl("delete", "pod", cluster.pod("master-0"))
    assert cluster.client.wait("job", check=False).failure.cause is Cause.DELETED


def test_a_container_with_only_args_gets_its_code(cluster):
    write_files(".", {"code/show.sh": "echo shipped"})
    oarlock("submit", "-f", save(resource(Master=role(args=["sh", "show.sh"]))), "--code=code", "--wait")
    assert cluster.lines() == ["shipped"]


def test_a_pod_that_is_invalid_is_refused_at_once_under_a_driver_too(cluster):
    master = role(command="true", volumeMounts=[{"name": "missing", "mountPath": "/a"}])
    assert '"missing"' in oarlock("submit", "-f", save(resource(Master=master)), "--via=driver", code=2).stderr
    assert cluster.objects() == []


def test_why_names_an_init_container_or_a_sidecar_that_fails(cluster):
    other = {"name": "other", "image": IMAGE, "args": ["sh", "-c", "echo boom; exit 3"]}
    steps = resource(Master=role(command="true", pod={"initContainers": [other]}))
    sidecar = resource(
        name="side",
        Master=role(
            command="sleep 600", pod={"containers": [other | {"startupProbe": {"exec": {"command": ["false"]}}}]}
        ),
    )
    oarlock("submit", "-f", save(steps, sidecar))
    said = oarlock("wait", "job", code=1).stderr
    assert "step other exited with code 3: boom" in said
    assert "oarlock logs job -i master-0 -c other" in said
    assert "-c CONTAINER" in cluster.until_reason("other keeps failing: exited with code 3: boom", "side").hint


def test_a_manifests_namespace_is_used_unless_another_is_given(cluster, monkeypatch):
    namespace = cluster.namespace
    cluster.namespace = "default"
    monkeypatch.setenv("KUBECONFIG", str(cluster.write_kubeconfig(name="elsewhere")))
    cluster.namespace = namespace
    file = save(resource(Master=role(command="true"), metadata={"namespace": namespace}))
    assert oarlock_json("submit", "-f", file, "--wait")["namespace"] == namespace
    save(resource(name="other", Master=role(command="true"), metadata={"namespace": "missing"}))
    assert "and not to its own, missing" in oarlock("submit", "-f", file, "-n", namespace).stderr
    assert [status.name for status in Client(namespace=namespace).list()] == ["other", "job"]


@pytest.mark.alone
def test_prune_reaches_every_namespace(cluster):
    cluster.run("true")
    cluster.submit(FOREVER, name="running")
    assert f"{cluster.namespace}/job is deleted" in oarlock("prune", "-A", "-s", "0", "-n", "default").stdout
    assert [status.name for status in cluster.client.list()] == ["running"]
