"""The registry in a real `mlflow server` on loopback, with MLflow's own client on the other side."""

import json
import logging
import os
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from oarlock import BackendError, InvalidInputError, JobStateError, ModelNotFoundError, Service
from oarlock.backends.local.machine.free_ports import reserve_ports
from tests.serving import replica, start
from tests.support import PATIENCE, ROOT, eventually, need, need_module, write_files

pytestmark = pytest.mark.slow
PROGRAMS = ROOT / ".venv-mlflow/bin"
ROWS = [[0.0, 1.0], [3.0, 0.0]]
TRAIN = """
import numpy, xgboost
rows = xgboost.DMatrix(numpy.arange(8.0).reshape(4, 2), label=[0, 1, 2, 3])
model = xgboost.train({"nthread": 1}, rows, 3)
"""
THEIR_SIDE = f"""{TRAIN}
import json, mlflow
ours = mlflow.pyfunc.load_model("models:/ours@champion").predict(numpy.array({ROWS}))
with mlflow.start_run():
    mlflow.xgboost.log_model(model, name="model", registered_model_name="theirs", pip_requirements=[])
print(json.dumps([ours.tolist(), model.inplace_predict(numpy.array({ROWS})).tolist()]))
"""


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    need((PROGRAMS / "mlflow").exists(), "MLflow's server")
    need_module("mlflow")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    with reserve_ports(1) as (port,), (tmp_path / "mlflow.log").open("w") as log:
        flags = [
            f"--backend-store-uri=sqlite:///{tmp_path}/mlflow.db",
            "--host=127.0.0.1",
            f"--port={port}",
            "--workers=1",
        ]
        environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": f"{PROGRAMS}:{os.defpath}"}
        server = subprocess.Popen(
            [PROGRAMS / "mlflow", "server", *flags],
            cwd=tmp_path,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

        def answers():
            assert server.poll() is None, (tmp_path / "mlflow.log").read_text()
            try:
                return httpx.get(f"{url}/health").is_success
            except httpx.TransportError:
                return False

        try:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", url := f"http://127.0.0.1:{port}")
            eventually(answers)
            yield url
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def predictions(site, name):
    body = {"inputs": [{"name": "input", "datatype": "FP32", "shape": [2, 2], "data": ROWS}]}
    return json.loads(site.client.services.request(name, json.dumps(body)).body)["outputs"][0]["data"]


def test_mlflow_loads_our_version_and_we_serve_one_that_it_logged(site, mlflow):
    models, fields = site.client.models, {"labels": {"modelName": "ours"}, "annotations": {"modelSource": "model.json"}}
    save = f'{TRAIN}\nimport os; model.save_model(os.environ["OARLOCK_OUTPUT_DIR"] + "/model.json"); print("loss: 0.5")'
    site.submit(["python", "-c", save], kind="job", **fields).wait(timeout=PATIENCE)
    ours = models.update_version("ours:1", aliases=["champion"], tags={"acc": "0.9"}, description="First")
    assert (ours.aliases, ours.tags["acc"], ours.description) == (("champion",), "0.9", "First")
    assert (ours.lineage.job, ours.lineage.metrics, site.model_folders()) == ("job", {"loss": 0.5}, [])
    assert models.download("ours@champion", "copy").read_bytes() == site.client.cp("job", "model.json").read_bytes()
    assert os.listdir("copy") == ["model.json"]  # noqa: PTH208

    printed = subprocess.run(
        [PROGRAMS / "python", "-c", THEIR_SIDE], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    loaded_by_them, expected = json.loads(printed.splitlines()[-1])
    assert loaded_by_them == pytest.approx(expected)

    assert [(model.name, len(model.versions)) for model in models.list()] == [("ours", 1), ("theirs", 1)]
    start(site, Service(name="api", model="theirs:1", job=replica(site)))
    assert predictions(site, "api") == pytest.approx(expected)
    with pytest.raises(JobStateError, match="theirs:1 is in use by api"):
        models.delete("theirs")

    folder = models.create("ours", from_path=write_files("folder", {"a/b.txt": "b", "c.txt": "c"}))
    assert (folder.number, Path(models.download("ours:2", "second"), "a/b.txt").read_text()) == (2, "b")
    models.delete("ours", force=True)
    with pytest.raises(ModelNotFoundError):
        models.get("ours")


def test_what_mlflow_refuses_renames_or_shares(local, mlflow, monkeypatch, caplog):
    from mlflow import MlflowClient, artifacts

    def download_as_of_3_0(artifact_uri, dst_path, tracking_uri):
        artifacts.download_artifacts(artifact_uri, dst_path=dst_path, tracking_uri=tracking_uri)
        if not (note := Path(dst_path, "registered_model_meta")).exists():
            note.write_text("model_name: m")

    def runs():
        return [run.info.run_name for run in theirs.search_runs([experiment])]

    monkeypatch.setattr("oarlock.client.models.mlflow_registry.download_artifacts", download_as_of_3_0)
    monkeypatch.setattr(logging.getLogger("mlflow"), "propagate", True)
    models, theirs = local.client.models, MlflowClient()
    for source in ("", "/models/a", "file:///a"):
        assert models.create("noted", source=source).source == source
    with pytest.raises(InvalidInputError, match=r"noted:2 has no files\. It only notes '/models/a'"):
        models.download("noted:2", "none")
    assert "Waiting" not in caplog.text

    models.create("staged", from_path=write_files("plain", {"a": "a"}))
    experiment = theirs.get_experiment_by_name("oarlock-models").experiment_id
    with pytest.raises(BackendError, match=r"a\+b") as refused:
        models.create("tagged", from_path="plain", tags={"a+b": ""})
    assert "MLFLOW_TRACKING_URI" not in str(refused.value)
    with pytest.raises(InvalidInputError, match="'a%20b' under another name"):
        models.create("escaped", from_path=write_files("escaped", {"a%20b": ""}))

    theirs.copy_model_version("models:/staged/1", "live")
    models.delete("staged")
    assert runs() == ["staged"]
    assert [each.name for each in models.download("live", "live").iterdir()] == ["a"]
    models.delete("live")
    assert runs() == []

    models.create("again", from_path=write_files("again", {"9%": "", "registered_model_meta": "own"}))
    assert (models.download("again", "copy") / "registered_model_meta").read_text() == "own"


def test_a_server_that_is_down_is_named_without_its_password(local, monkeypatch):
    need_module("mlflow")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with reserve_ports(1) as (port,):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{port}")
        with pytest.raises(BackendError, match="Check MLFLOW_TRACKING_URI") as raised:
            local.client.models.list()
    assert "hunter2" not in str(raised.value) + str(local.notices)
