"""Other projects' programs against the server: Submarine's own client, and schemathesis."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from oarlock import Schedule
from oarlock.server.app import OWN_ROUTES
from tests.evaluations import submit_evaluation
from tests.slow.examples import assert_one_good_model
from tests.support import EXAMPLES, ROOT, need, need_module
from tests.workflows import start_sweep

pytestmark = pytest.mark.slow

CLIENT = """
import json, sys
from submarine.client.api.environment_client import EnvironmentClient
from submarine.client.api.experiment_client import ExperimentClient
from submarine.client.exceptions import ApiException
from submarine.client.models import EnvironmentSpec, ExperimentMeta, ExperimentSpec, ExperimentTaskSpec, KernelSpec

host, script = sys.argv[1:]
experiments, environments = ExperimentClient(host), EnvironmentClient(host)
environments.create_environment(EnvironmentSpec(name="env", docker_image="a", kernel_spec=KernelSpec(name="py")))
environments.update_environment("env", EnvironmentSpec(name="env", docker_image="b"))

def spec(command, workers):
    roles = {"Master": 1, "Worker": workers}
    tasks = {role: ExperimentTaskSpec(replicas=n, resources="cpu=1,memory=512M") for role, n in roles.items()}
    meta = ExperimentMeta(name="cancer", namespace="default", framework="XGBoost", cmd=command)
    return ExperimentSpec(meta=meta, environment=EnvironmentSpec(name="env"), spec=tasks)

id = experiments.create_experiment(spec("sleep 600", 1))["experimentId"]
seen = {"listed": [each["experimentId"] for each in experiments.list_experiments()] == [id]}
seen["workers"] = experiments.patch_experiment(id, spec(f"python {script}", 2))["spec"]["spec"]["Worker"]["replicas"]
while experiments.get_experiment(id)["status"] not in ("Succeeded", "Failed"):
    pass
assert experiments.get_experiment(id)["status"] == "Succeeded"
seen["pods"] = len(experiments.list_log("Succeeded")[0]["logContent"])
experiments.get_log(id)
print("WAITING", file=sys.stderr, flush=True)
experiments.wait_for_finish(id)
seen["deleted"] = experiments.delete_experiment(id)["status"]
seen["image"] = environments.delete_environment("env")["environmentSpec"]["dockerImage"]
try:
    experiments.get_experiment(id)
except ApiException as error:
    seen["then"] = error.status
print(json.dumps(seen))
"""


def test_submarines_client_trains_a_model(server, local):
    python = ROOT / ".venv-submarine/bin/python"
    need(python.exists(), "apache-submarine")
    need_module("xgboost")
    done = subprocess.run(
        [python, "-c", CLIENT, server.link, EXAMPLES / "xgboost/train.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "listed": True,
        "workers": 2,
        "pods": 3,
        "deleted": "Deleted",
        "image": "b",
        "then": 404,
    }
    every_log, masters_log = done.stderr.split("WAITING")
    assert_one_good_model(every_log, 3)
    assert "round=20 loss=" in masters_log and local.client.list() == []


@pytest.mark.parametrize("name", [None, "job"])
def test_schemathesis_finds_no_5xx_and_no_answer_that_the_description_lacks(server, local, name):
    """With a name, it reaches a real job, cron and sweep, so it must not delete them."""
    need_module("schemathesis")
    submit_evaluation(local, "echo loss=nan; echo a,nan >$METRICS_PATH", require=["a>1"]).wait(check=False)
    local.submit("true", schedule=Schedule(cron="@yearly", concurrency_policy="Forbid"))
    start_sweep(local, "echo loss={{x}}", {"x": "1,nan"})
    Path("schemathesis.toml").write_text(f'[parameters]\n"path.name" = "{name}"' if name else "")
    Path("openapi.json").write_text(server.http.get("openapi.json").text)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = [f"--checks={checks}", "--max-examples=15", "--seed=1", "--phases=coverage,fuzzing", "--workers=1"]
    options += ["--exclude-method=DELETE", "--exclude-path-regex=/(re)?run$"] if name else []
    command = [Path(sys.executable).with_name("st"), "run", "openapi.json", f"--url={server.origin}", *options]
    done = subprocess.run([*command, f"--header=Authorization: Bearer {server.token}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert f"Tested: {len(OWN_ROUTES) - (6 if name else 0)}" in done.stdout
