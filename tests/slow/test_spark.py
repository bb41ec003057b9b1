"""Real Spark, with its executors in processes or pods of their own."""

import re
from pathlib import Path

import psutil
import pytest

from oarlock import State
from tests.manifests import application, save
from tests.slow.examples import submit_example
from tests.slow.spark import QUICK_JVM, build_pi, link_spark
from tests.support import eventually, need_module, oarlock, write_files

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def spark():
    need_module("pyspark")


def assert_pi_from_two_executors(site):
    pi, executors = re.fullmatch(r"pi=(\S+) executors=(\S+)", site.until_line("pi=")).groups()
    assert (round(float(pi), 1), executors) == (3.1, "0,1")
    for replica in ("executor-0", "executor-1"):
        assert any("Running task" in line for line in site.lines(replica))


def marked():
    """Return a flag by which `jvms` tells this test's job from those of the tests that run beside it."""
    return f"--env=TEST_FOLDER={Path.cwd()}"


def jvms():
    found = (each.info for each in psutil.process_iter(["name", "environ"], ad_value={}))
    return [each for each in found if each["name"] == "java" and each["environ"].get("TEST_FOLDER") == str(Path.cwd())]


def test_a_jar_runs_on_two_local_executors(local):
    build_pi("code/pi.jar")
    flags = ["--name=job", "--replicas=2", "--code=code", "--jar=pi.jar", "--main-class=Pi", QUICK_JVM]
    oarlock("submit", "spark", *flags, marked(), "--wait", "40")
    assert_pi_from_two_executors(local)
    assert jvms() == []


@pytest.mark.cluster
def test_a_spark_application_runs_in_the_stock_images_layout(cluster):
    """spark-operator#1725: driver and executors both get what is given for their pods, with no webhook."""
    link_spark(cluster)
    build_pi("code/pi.jar")
    cluster.kubectl("create", "configmap", "settings", "--from-literal=a=b")
    linux = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
    given = {
        "tolerations": [{"operator": "Exists"}],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [linux]}}
        },
    }
    mount = {"name": "settings", "mountPath": "/settings"}
    process = given | {"volumeMounts": [mount], "coreRequest": "100m", "memory": "512m"}
    volumes = [{"name": "settings", "configMap": {"name": "settings"}}]
    fields = {"type": "Java", "image": "test.local/spark:1", "mainClass": "Pi", "arguments": ["40"], "volumes": volumes}
    file = save(application("pi.jar", driver=process, executor=process | {"instances": 2}, **fields))
    oarlock("submit", "-f", file, "--code=code", "--clean-task-policy=None", QUICK_JVM, "--wait")
    assert_pi_from_two_executors(cluster)
    pods = cluster.objects("pods", "oarlock/part=replica")
    assert len(pods) == 3
    for spec in (pod["spec"] for pod in pods):
        assert (spec["affinity"], spec["tolerations"][1:]) == (given["affinity"], given["tolerations"])
        assert spec["tolerations"][0]["key"] == "node.kubernetes.io/unreachable"  # Oarlock's own comes first.
        assert mount in spec["containers"][0]["volumeMounts"]
        assert spec["containers"][0]["resources"]["requests"] == {"cpu": "100m", "memory": "896Mi"}


def test_the_example_trains_on_two_executors_and_survives_losing_one(site):
    submit_example(site, "spark/job.yaml", QUICK_JVM, marked(), "--", "--rounds", "12")
    site.until_line("round=2 ")
    assert len(jvms()) >= 3
    site.kill("executor-1")
    status = site.client.wait("job")
    end = dict(pair.split("=") for pair in site.until_line("accuracy=").split())
    assert (float(end["accuracy"]) > 0.85, end["executors"]) == (True, "executor-0,executor-1")
    assert any("Lost executor" in line for line in site.lines())
    assert (status.attempt, [each.restarts for each in status.replicas]) == (1, [0, 0, 1])
    assert [file.name for file in site.client.cp("job", destination="out").iterdir()] == ["model.npy"]


def test_a_failed_driver_fails_the_job_is_named_and_leaves_nothing(site):
    write_files(
        ".",
        {
            "code/fail.py": "import sys, helper\nraise ValueError(f'{helper.WHAT} {sys.argv[1]}')",
            "code/lib/helper.py": "WHAT = 'bad'",
        },
    )
    line = [
        "spark",
        "--name=job",
        "--code=code",
        "--py-files=lib/helper.py",
        *site.flags,
        QUICK_JVM,
        marked(),
        "--wait",
        "fail.py 'a $b'",
    ]
    assert "job failed: driver-0 exited with code 1: ValueError: bad a $b" in oarlock("submit", *line, code=1).stderr
    assert [replica.state for replica in site.client.get("job").replicas] == [State.FAILED, State.STOPPED]
    eventually(lambda: not jvms())
