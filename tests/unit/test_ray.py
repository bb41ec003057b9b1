"""Plans of Ray jobs, and what their scripts make of them. Nothing here starts Ray: tests/slow/test_ray.py does."""

import json
import os
import runpy
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from oarlock import Client, InvalidJobError, load_job
from oarlock.backends.kubernetes.modes.indexed import why_not_indexed
from oarlock.core.states import Cause
from oarlock.frameworks.planning import make_plan
from oarlock.job.plan import SCRIPTS
from oarlock.job.reading import read_job
from oarlock.runtime.scripts import ray_replica
from oarlock.runtime.scripts.ray_replica import as_flags, start_params
from tests.failure_logs import blame_logs, traceback
from tests.fragments import contains
from tests.manual import blocks
from tests.support import oarlock, quiet, write_files

WORKERS = "roles: {head: {}, worker: {replicas: 2}}\n"


def job_of(text):
    return read_job({"kind": "rj", "name": "job", "command": "python train.py"} | (yaml.safe_load(text) or {}))


def plan_of(text=""):
    return make_plan(job_of(text))


def test_the_head_decides_and_equal_roles_are_one_indexed_job():
    assert plan_of().replica_counts == {"head": 1}
    plan = plan_of(WORKERS + "resources: {cpu: 2, gpus: 1}")
    assert (plan.success.role, [role.serves for role in plan.roles], plan.role("worker").argv) == (
        "head",
        [False, True],
        [],
    )
    assert why_not_indexed(plan) is None


def test_the_head_waits_for_every_host_of_every_group():
    plan = plan_of("roles: {head: {}, worker: {replicas: 2}, big: {}}\nray: {groups: {worker: {hosts: 3}}}")
    assert plan.replica_counts == {"head": 1, "worker": 6, "big": 1}
    assert json.loads(plan.role("head").env["OARLOCK_RAY_ENTRYPOINT"])["nodes"] == 8


@pytest.mark.parametrize(
    ("text", "params"),
    [
        ("", {}),
        ("resources: {cpu: 100m, memory: 1Gi, gpus: 2}", {"num-cpus": "1", "num-gpus": "2", "memory": "1073741824"}),
        ("resources: {cpu: 1, cpu_limit: 2.5}", {"num-cpus": "3"}),
        ("resources: {devices: {amd.com/gpu: 2, example.org/fpga: 1}}", {"num-gpus": "2"}),
        ("template: {spec: {containers: [{name: a, resources: {requests: {cpu: 4}}}]}}", {"num-cpus": "4"}),
        ("resources: {cpu: 2}\nray: {groups: {head: {start_params: {num-cpus: 0, temp-dir: /a}}}}", {"num-cpus": "0"}),
    ],
)
def test_a_node_offers_its_replicas_resources(text, params):
    assert json.loads(plan_of(text).role("head").env["OARLOCK_RAY_NODE"])["params"] == params


def test_flags_are_written_as_kuberay_writes_them(monkeypatch):
    monkeypatch.setenv("ZONE", "a b")
    params = {"block": "true", "no-monitor": "False", "include-dashboard": "False", "labels": "a=$ZONE,b=$(ZONE);`c`"}
    assert list(as_flags(params)) == ["--block", "--include-dashboard=false", "--labels=a=a b,b=a b;`c`"]


def test_nodes_on_one_machine_share_it_and_take_no_fixed_port(capsys):
    given = {"metrics-export-port": "8080", "min-worker-port": "3000", "dashboard-host": "0.0.0.0"}
    assert start_params(given, is_head=True, nodes_here=None) == given | {"include-dashboard": "false"}
    alone, shared = (start_params(given, is_head=False, nodes_here=count) for count in (1, 4096))
    assert {value for name, value in shared.items() if name.endswith(("port", "host"))} == {"0"}
    assert (shared["num-cpus"], int(shared["memory"])) == ("1", int(alone["memory"]) // 4096)
    assert "metrics-export-port, min-worker-port, dashboard-host" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("error", "failures", "starts", "is_up"),
    [
        ("The current node timed out during startup.", 2, 3, True),
        ("No node info found for head node in GCS.", 9, 5, False),
        ("No such option: --a", 9, 1, False),
    ],
)
def test_only_a_node_that_was_too_slow_is_started_again(monkeypatch, error, failures, starts, is_up):
    """A script stands in for `ray start`."""
    node = f"""
print(file=open("starts", "a"), flush=True)
if len(open("starts").read()) <= {failures}:
    raise SystemExit({error!r})
open("ray_current_cluster", "w")
"""
    monkeypatch.setattr(ray_replica, "_HERE", write_files(".", {"ray_node.py": node}))
    monkeypatch.setattr(ray_replica.signal, "signal", lambda *_: None)
    monkeypatch.setenv("OARLOCK_RAY_FOLDER", ".")
    with ExitStack() as cleanup:
        ray_replica.Replica(cleanup).bring_up([], {})
    assert (len(Path("starts").read_text()), Path("ray_current_cluster").exists()) == (starts, is_up)


@pytest.mark.parametrize(("text", "size"), [("", "2Gi"), ("resources: {memory: 32Gi}", "32Gi")])
def test_a_pods_shared_memory_has_room_for_the_object_store(text, size):
    objects = Client(on="kubernetes", notify=quiet).dry_run(job_of(f"image: a\nconventions: kubernetes\n{text}"))
    assert contains(objects, {"medium": "Memory", "sizeLimit": size})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("roles: {worker: {}}", "roles: has no head"),
        ("roles: {head: {replicas: 2}}", "one head at most"),
        ("roles: {head: {}, worker: {command: a}}", "roles.worker.command: would never run"),
        ("ray: {groups: {wroker: {}}}", "Did you mean 'worker'?"),
        ("ray: {groups: {head: {hosts: 2}}}", "ray.groups.head: is for workers"),
        ("ray: {groups: {head: {start_params: {--num-cpus: 1}}}}", "without dashes"),
        ("ray: {groups: {worker: {min_replicas: 3, max_replicas: 2}}}", "3 is above the most, 2"),
        (WORKERS + "ray: {groups: {worker: {hosts: 9000}}}", "18,000 nodes"),
        ("ray: {runtime_env: [pip]}", "ray.runtime_env: .* stands where a mapping belongs"),
        ("ray: {runtime_env: {env_vars: {A: [b]}}}", "ray.runtime_env.env_vars.A"),
        ("ray: {runtime_env: {config: {setup_timeout_seconds: long}}}", "not a whole number"),
        ("ray: {entrypoint_resources: {GPU: 0.5}}", "0.5 is more GPU than the head has"),
        ("ray: {entrypoint_resources: {licence: 1}}", "more licence than the head has"),
        ("resources: {cpu: 1}\nray: {entrypoint_resources: {CPU: 2}}", "2 is more CPU"),
        ("ray: {autoscaler: {enabled: true}, groups: {worker: {max_replicas: 4}}}", "wait for ever.*--via operator"),
        ("template: {spec: {containers: [{name: a, livenessProbe: {tcpSocket: {port: 8265}}}]}}", "dashboard"),
        ("via: operator\nray: {entrypoint_resources: {memory: 1Gi}}", "memory: has no field in a RayJob"),
        (f"via: operator\nname: {'a' * 48}", "47 characters"),
        ("via: operator\nrun: {suspend: true}\nray: {shutdown_after_finished: false}", "Turn it on"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InvalidJobError, match=message):
        plan_of(text)


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        (WORKERS + "ray: {autoscaler: {enabled: true}}", "keeps 2 workers"),
        (WORKERS + "ray: {groups: {worker: {max_replicas: 4}}}", "autoscaler settings"),
        ("ray: {version: 2.52.0, head_service_type: NodePort}", "Ray version and head service type"),
        ("ray: {cluster_ttl: 1h}", "cluster ends with the job"),
        ("ray: {groups: {head: {start_params: {node-ip-address: a}}}}", "Oarlock sets Ray's node-ip-address"),
        ("ray: {groups: {head: {start_params: {dashboard-host: 0.0.0.0}}}}", "dashboard is off"),
        ("resources: {memory: 512Mi}", "Give it 1024Mi or more"),
    ],
)
def test_notices(text, notice):
    (only,) = plan_of(text).notices
    assert notice in only


def test_the_manuals_job_file_is_planned_without_a_notice():
    Path("job.yaml").write_text(*blocks("yaml", "docs/ray.md"))
    assert make_plan(load_job("job.yaml")).notices == []


def test_a_runtime_environment_gets_its_types_and_keeps_its_secrets(monkeypatch):
    ray = "{runtime_env: {pip: {packages: [a], pip_check: false}, env_vars: {HF_TOKEN: hunter2, SEED: 010}}}"
    Path("job.yaml").write_text(f"version: 1\nkind: ray\ncommand: a\nrequirements: job.yaml\nray: {ray}")
    assert load_job("job.yaml").ray.runtime_env == {
        "pip": {"packages": ["a"], "pip_check": False},
        "env_vars": {"HF_TOKEN": "hunter2", "SEED": "010"},
    }
    shown = oarlock("submit", "-f", "job.yaml", "--dry-run").stdout
    assert "pip_check" in shown and "hunter2" not in shown


def test_without_ray_a_local_job_is_refused_and_a_pod_says_so(local, monkeypatch):
    programs = write_files("bin", {"python": "#!/bin/sh\nexit 1"}).absolute()
    (programs / "python").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(InvalidJobError, match=r"Ray is not on this machine\. Install"):
        local.client.dry_run(job_of(""))
    done = subprocess.run(["/bin/sh", SCRIPTS / "ray.sh", "true"], capture_output=True, text=True, env=os.environ)
    blame = blame_logs(done.stdout, code=done.returncode)
    assert blame.cause is Cause.MISSING_COMMAND and "cannot run Ray" in blame.message


@pytest.mark.parametrize(
    ("wrapper", "error"),
    [
        ("RayTaskError(KeyError): \x1b[36mray::load()\x1b[39m (pid=7, ip=127.0.0.1)", "KeyError: 'shard-3'"),
        (
            "ActorDiedError: The actor died because of an error raised in its creation task, ray::A.__init__()",
            "FileNotFoundError: [Errno 2] No such file or directory: '/data/a.csv'",
        ),
    ],
)
def test_why_names_the_error_inside_rays_own(wrapper, error):
    log = traceback(f'ray.exceptions.{wrapper}\n  File "/app/train.py", line 4, in load\n    read()\n{error}')
    assert blame_logs(log).message.endswith(f": {error}")


def test_the_commands_memory_is_not_asked_for_as_a_custom_resource(monkeypatch):
    ray, held = Mock(), {"CPU": 1, "memory": 2**30, "licence": 1}
    ray.nodes.return_value = [{"NodeID": ray.get_runtime_context().get_node_id(), "Resources": held}]
    for name in ("ray", "ray.util.scheduling_strategies"):
        monkeypatch.setitem(sys.modules, name, ray)
    runpy.run_path(str(Path(ray_replica.__file__).with_name("ray_entrypoint.py")))["start_actor"](held)
    assert contains(ray.remote.call_args.kwargs, {"num_cpus": 1, "memory": 2**30})
    assert ray.remote.call_args.kwargs["resources"] == {"licence": 1}
