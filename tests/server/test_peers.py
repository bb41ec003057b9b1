"""Other projects' programs against the server: Submarine's own client, and schemathesis."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from oarlock import Schedule
from oarlock.server.app import OWN_ROUTES
from tests.evaluations import submit_evaluation
from tests.server.serving import TRAIN, start_quick_lab
from tests.serving import model_service, start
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


MODELS_CLIENT = """
import json, sys, time, urllib.request
from submarine.client.api import ExperimentApi, ModelVersionApi, RegisteredModelApi
from submarine.client.api.notebook_client import NotebookClient
from submarine.client.api.serve_client import ServeClient
from submarine.client.exceptions import ApiException
from submarine.client.models import *
from submarine.client.utils.api_utils import get_api_client

host = sys.argv[1]
client = get_api_client(host)
experiments, models, versions = ExperimentApi(client), RegisteredModelApi(client), ModelVersionApi(client)
serving, notebooks = ServeClient(host), NotebookClient(host)
meta, pod = NotebookMeta(name="lab", namespace="default", owner_id="me"), NotebookPodSpec(resources="cpu=1,memory=1G")
id = notebooks.create_notebook(NotebookSpec(meta=meta, environment=EnvironmentSpec(name="env"), spec=pod))["notebookId"]

def patiently(work):
    for _ in range(600):
        try:
            return work()
        except OSError:
            time.sleep(0.1)
    return work()

seen = {"artifacts": experiments.get_artifact_paths("job").result}
models.create_registered_model(registered_model_entity=RegisteredModelEntity(name="Trees", tags=["a"]))
models.create_registered_model_tag(name="Trees", tag="b")
versions.create_model_version(base_dir="experiment/job/model", model_version_entity=ModelVersionEntity(name="Trees"))
versions.update_model_version(model_version_entity=ModelVersionEntity(name="Trees", version=1, dataset="d"))
url = serving.create_serve("Trees", 1, False).result["url"]
body = json.dumps({"inputs": [{"name": "input", "datatype": "FP32", "shape": [1, 2], "data": [1, 1]}]}).encode()
seen["predicted"] = patiently(lambda: json.load(urllib.request.urlopen(url, body)))["outputs"][0]["data"]
version = versions.get_model_version("Trees", 1).result
seen["version"] = [version[field] for field in ("currentStage", "modelType", "dataset")]
seen["tags"] = sorted(models.get_registered_model("Trees").result["tags"])
seen["refused"] = []
for attempt in (lambda: models.delete_registered_model("Trees"), lambda: serving.create_serve("Trees", 1, False)):
    try:
        attempt()
    except ApiException as error:
        seen["refused"].append(error.status)
serving.delete_serve("Trees", 1, False)
seen["then"] = versions.list_model_versions("Trees").result[0]["currentStage"]
versions.delete_model_version("Trees", 1)
models.delete_registered_model("Trees")

page = patiently(lambda: urllib.request.urlopen(host + notebooks.get_notebook(id)["url"]))
seen["lab"] = "/lab?token=" in page.url and "<title>JupyterLab</title>" in page.read().decode()
seen["notebooks"] = [each["status"] for each in notebooks.list_notebooks("me")]
seen["deleted"] = notebooks.delete_notebook(id)["status"]
print(json.dumps(seen))
"""


def test_submarines_client_registers_and_serves_a_model_and_opens_a_notebook(server, local):
    python = ROOT / ".venv-submarine/bin/python"
    need(python.exists(), "apache-submarine")
    need_module("xgboost")
    need_module("jupyterlab")
    Path("train.py").write_text(TRAIN)
    local.run("python train.py", labels={"submarine-experiment-name": "a"})
    server.result("POST /environment", json={"name": "env", "dockerImage": "a"})
    done = subprocess.run([python, "-c", MODELS_CLIENT, server.link], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "artifacts": ["experiment/job/model/description.json", "experiment/job/model/model.ubj"],
        "predicted": [7],
        "version": ["Production", "xgboost", "d"],
        "tags": ["a", "b"],
        "refused": [406, 409],
        "then": "None",
        "lab": True,
        "notebooks": ["running"],
        "deleted": "terminating",
    }
    assert local.client.models.list() == local.client.services.list() == local.client.notebooks.list() == []


@pytest.mark.parametrize("name", [None, "job"])
def test_schemathesis_finds_no_5xx_and_no_answer_that_the_description_lacks(server, local, name):
    """With a name, it reaches a real job, cron, sweep, model, service and notebook, so it must not delete them."""
    need_module("schemathesis")
    submit_evaluation(local, "echo loss=nan; echo a,nan >$METRICS_PATH", require=["a>1"]).wait(check=False)
    local.submit("true", schedule=Schedule(cron="@yearly", concurrency_policy="Forbid"))
    start_sweep(local, "echo loss={{x}}", {"x": "1,nan"})
    local.run("echo loss=nan; echo 2 >$OARLOCK_OUTPUT_DIR/factor", name="trained")
    local.client.models.create("job", from_job="trained", path="factor")
    if name:
        start(local, model_service(local, "job:1", name="job"))
        start_quick_lab(local, "job")
    Path("schemathesis.toml").write_text(f'[parameters]\n"path.name" = "{name}"' if name else "")
    Path("openapi.json").write_text(server.http.get("openapi.json").text)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = [f"--checks={checks}", "--max-examples=15", "--seed=1", "--phases=coverage,fuzzing", "--workers=1"]
    options += ["--exclude-method=DELETE", "--exclude-path-regex=/(re)?run$"] if name else []
    command = [Path(sys.executable).with_name("st"), "run", "openapi.json", f"--url={server.origin}", *options]
    done = subprocess.run([*command, f"--header=Authorization: Bearer {server.token}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert f"Tested: {len(OWN_ROUTES) - (10 if name else 0)}" in done.stdout
