"""Real Ray. It may query the clouds' metadata addresses, so it is started only where there is no route out."""

import json
import os
import re
import subprocess
from pathlib import Path

import psutil
import pytest

from oarlock import State
from oarlock.core.states import Cause
from tests.manual import blocks
from tests.slow.examples import submit_example
from tests.support import EXAMPLES, PATIENCE, eventually, need_module, need_program, oarlock, states, write_files

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

RAYJOB = r"""
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: job}
spec:
  entrypoint: python /home/ray/code/main.py
  entrypointNumCpus: 0.5
  entrypointResources: '{"licence": 1}'
  runtimeEnvYAML: |
    env_vars: {GREETING: "it's a b"}
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {resources: '"{\"licence\": 3}"', metrics-export-port: "8080"}
      template:
        spec:
          containers:
          - name: ray-head
            command: [export, PREPARED=yes]
            resources: {requests: {cpu: 400m}}
            volumeMounts: [{name: code, mountPath: /home/ray/code}]
          volumes: [{name: code, configMap: {name: code}}]
    workerGroupSpecs: WORKERS
---
apiVersion: v1
kind: ConfigMap
metadata: {name: code}
data:
  main.py: |
    import json, os, time, ray
    ray.init()
    greeting = ray.get(ray.remote(num_cpus=0)(lambda: os.environ["GREETING"]).remote())
    free = ray.available_resources()
    print(json.dumps([os.environ["PREPARED"], os.environ["GREETING"], greeting, free["licence"], len(ray.nodes())]))

    @ray.remote(num_cpus=0, resources={"licence": 1})
    def load():
        return {}["shard-3"]

    @ray.remote(max_retries=0)
    def fill():
        rows = []
        while True:
            rows.append(b"1" * 3_000_000)  # Ray must notice before the kernel does.
            time.sleep(0.1)

    ENDING
"""
SMALL_WORKER = """[{groupName: small, replicas: 1, template: {spec: {containers: [
      {name: ray-worker, resources: {requests: {cpu: 400m}, limits: {memory: 700Mi}}}]}}}]"""
SURVEY = """
import json, os, subprocess, sys, psutil
listening = [each.laddr for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
lines = [" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])]
ours = [line for line in lines if os.environ["RAY_ADDRESS"] in line]
other = os.environ | {"RAY_AUTH_TOKEN": "another"}
refusal = subprocess.run([sys.executable, "-c", "import ray; ray.init()"], env=other, capture_output=True).stderr
found = {"listening": listening, "refusal": str(refusal), "processes": ours, "key": os.environ["OARLOCK_JOB_KEY"]}
print("survey", json.dumps(found))
"""
FREE_PORTS = range(53000, 65536)  # The kernel's usual range holds ports that Ray has as defaults, up to 52365.
PREPARE_NETWORK = f"ip link set lo up; echo {FREE_PORTS[0]} {FREE_PORTS[-1]} >/proc/sys/net/ipv4/ip_local_port_range"


@pytest.fixture(autouse=True)
def has_ray():
    need_module("ray")


def with_only_loopback(script):
    """Run shell text in a network namespace of its own. The jobs that it submits stay in there."""
    need_program("unshare")
    env = {name: value for name, value in os.environ.items() if name != "RAY_START_HOOK"}
    as_root = [] if os.getuid() == 0 else ["--map-root-user"]
    command = ["unshare", "--net", *as_root, "sh", "-ec", f"{PREPARE_NETWORK}\n{script}"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE * 2)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def is_of_this_test(process):
    env = process.info["environ"] or {}
    return env.get("OARLOCK_HOME") == os.environ["OARLOCK_HOME"] and "RAY_ADDRESS" in env


def write_rayjob(workers, ending):
    Path("rayjob.yaml").write_text(RAYJOB.replace("WORKERS", workers).replace("ENDING", ending))


def assert_trained_on_both_nodes(lines):
    assert "shards on head-0 worker-0" in lines
    assert float(next(line for line in lines if line.startswith("accuracy=")).partition("=")[2]) > 0.85


def test_two_jobs_at_once_on_this_machine(local, monkeypatch, tmp_path):
    """The manual's job trains while a RayJob's driver looks at both clusters, and then fails in a task."""
    monkeypatch.setenv("TMPDIR", str(write_files(tmp_path / "tmp", {"other": ""})))
    Path("examples").symlink_to(EXAMPLES)
    Path("survey.py").write_text(SURVEY)
    write_rayjob("[]", 'exec(open("survey.py").read()); ray.get(load.remote())')
    (block,) = blocks("shell", "docs/ray.md")
    with_only_loopback(f"oarlock submit -f rayjob.yaml\n{block.splitlines()[-1]}")

    assert_trained_on_both_nodes(local.lines(name="digits-ray"))
    assert states(local.client.get("digits-ray")) == {"head-0": "SUCCEEDED", "worker-0": "STOPPED"}
    assert local.lines("worker-0", "digits-ray") == []

    status = local.client.wait("job", timeout=PATIENCE, check=False)
    assert status.reason == "head-0 exited with code 1: KeyError: 'shard-3'"
    assert json.loads(local.until_line("[")) == ["yes", "it's a b", "it's a b", 2, 1]
    survey = json.loads(local.until_line("survey").partition(" ")[2])
    hosts, ports = zip(*survey["listening"], strict=True)
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    heads = range(20000, 30000)  # Oarlock picks these.
    assert [port for port in ports if port not in FREE_PORTS and port not in heads] == []
    assert "AuthenticationError" in survey["refusal"]
    assert any("raylet" in line for line in survey["processes"])
    assert not any("dashboard/dashboard.py" in line or survey["key"] in line for line in survey["processes"])
    assert [file.name for file in (tmp_path / "tmp").iterdir()] == ["other"]
    eventually(lambda: not [each for each in psutil.process_iter(["environ"]) if is_of_this_test(each)])


@pytest.mark.cluster
def test_the_example_trains_as_one_indexed_job(cluster):
    submit_example(cluster, "ray/job.yaml", "--wait", "--cpu=400m")  # With less, Ray may not start in time.
    assert_trained_on_both_nodes(cluster.lines())
    assert [each["spec"]["completionMode"] for each in cluster.objects("jobs")] == ["Indexed"]
    assert [file.name for file in cluster.client.cp("job", destination="out").iterdir()] == ["model.npy"]


@pytest.mark.cluster
def test_a_rayjobs_worker_runs_out_of_memory(cluster):
    write_rayjob(SMALL_WORKER, "ray.get(fill.remote())")  # Of the head's one CPU, the command holds half.
    oarlock("submit", "-f", "rayjob.yaml", *(flag for flag in cluster.flags if not flag.startswith("--cpu")))
    status = cluster.client.wait("job", timeout=PATIENCE * 2, check=False)
    assert (status.state, status.failures[0].cause) == (State.FAILED, Cause.OUT_OF_MEMORY), cluster.lines(all=True)
    assert json.loads(cluster.until_line("[")) == ["yes", "it's a b", "it's a b", 2, 2]
    assert re.search("(?i)memory", oarlock("why", "job", code=None).stdout)
