"""Submarine's routes for artifacts, models and notebooks, over plain HTTP. Its own client is in test_peers.py."""

import re

from tests.server.serving import quick_lab_variables
from tests.server.support import Server
from tests.serving import add_version
from tests.support import eventually, oarlock

WRITE = """cd "$OARLOCK_OUTPUT_DIR"; mkdir -p model bad; echo 2 >model/factor; echo 3 >'a b'
echo [ >bad/description.json
echo '{"id": "abc", "model_type": "tensorflow"}' >model/description.json
"""
EXPERIMENT = {"submarine-experiment-name": "a"}


def test_an_experiments_artifacts_become_versions_on_either_backend(site):
    site.run(WRITE, labels=EXPERIMENT)
    with Server() as server:
        paths = ["a b", "bad/description.json", "model/description.json", "model/factor"]
        assert server.result("GET /experiment/artifacts/job") == [f"experiment/job/{path}" for path in paths]
        given = {"name": "m", "userId": "u", "dataset": "d", "description": "first", "tags": ["a"], "id": "mine"}
        made = server.call("POST api/v1/model-version?baseDir=experiment/job/model/", json=given)
        assert made["result"] is None and "description.json has 'abc'" in made["attributes"]["notices"][0]
        absent = server.result("POST /model-version?baseDir=experiment/job/absent", 400, json={"name": "m"})
        assert "baseDir: 'absent' is missing" in absent
        (first,) = server.result("GET /model-version/m")
        noted = {"id": "abc", "modelType": "tensorflow", "experimentId": "job", "version": 1, "currentStage": "None"}
        assert first == first | given | noted and re.fullmatch(r"[-\d]{10} [:\d]{8}", first["creationTime"])
        assert "serve tensorflow" in server.result("POST /serve", 400, json={"modelName": "m", "modelVersion": 1})


def test_base_dir_reaches_nothing_but_an_experiments_output(server, local, tmp_path):
    (tmp_path / "private").write_text("mine")
    local.run(f"{WRITE} ln -s {tmp_path}/private link; ln -s {tmp_path}/private model/link", labels=EXPERIMENT)
    local.run("echo 1 >$OARLOCK_OUTPUT_DIR/a", name="plain")
    for base_dir, code, reason in [
        ("", 400, "baseDir: is missing"),
        (f"{tmp_path}/private", 400, "is not in an experiment's output"),
        (f"experiment/job/{tmp_path}/private", 400, "is outside the job's output folder"),
        ("experiment/job/../", 400, "is outside the job's output folder"),
        ("experiment/job/link", 400, "is a link out"),
        ("experiment/job/model", 400, "is a link out"),
        ("experiment/job/bad", 400, "is not a JSON object"),
        ("experiment/plain/a", 404, "not an experiment"),
    ]:
        assert reason in server.result("POST /model-version", code, params={"baseDir": base_dir}, json={"name": "m"})
    for body, reason in [
        ({}, "name: is missing"),
        ({"name": "a b"}, "name: 'a b' cannot name a model"),
        ({"name": "m", "currentStage": "Live"}, "currentStage: 'Live'"),
        ({"name": "m", "experimentId": "other"}, "experimentId: the files come from job"),
        ({"name": "m", "tags": ["submarine.id"]}, "tag: 'submarine.id'"),
        ({"name": "m", "datset": "d"}, "Did you mean 'dataset'"),
    ]:
        assert reason in server.result("POST /model-version?baseDir=experiment/job/a%20b", 400, json=body)
    assert local.client.models.list() == []
    server.result("POST /model-version?baseDir=experiment/job/a%20b", json={"name": "m"})
    assert local.client.models.download("m:1", "copy").read_text() == "3\n"


def test_tags_are_words_and_production_keeps_a_model_from_being_deleted(server, local):
    for group in ("registered-model", "model-version", "serve", "notebook"):
        assert server.result(f"GET /{group}/ping") == "Pong"
    server.result("POST /registered-model", json={"name": "old", "description": "text", "tags": ["a"]})
    assert "exists" in server.result("POST /registered-model", 409, json={"name": "old"})
    server.result("POST /registered-model", 400, json={"name": "long", "description": "x" * 2**20})
    server.result("PATCH /registered-model/old", json={"name": "scale"})
    local.client.models.update("scale", tags={"team": "vision"})
    server.result("POST /registered-model/tag?name=scale&tag=b")
    server.result("DELETE /registered-model/tag?name=scale&tag=a")
    (model,) = server.result("GET /registered-model")
    assert (model["name"], model["description"], model["tags"]) == ("scale", "text", ["b"])
    server.result("PATCH /registered-model/scale", json=model | {"tags": ["c"]})
    assert local.client.models.get("scale").tags == {"team": "vision", "c": ""}

    add_version(local, "2")
    server.result("POST /model-version/tag?name=scale&version=1&tag=x")
    version = server.result("GET /model-version/scale/1")
    server.result("PATCH /model-version", json=version | {"currentStage": "production", "dataset": "d"})
    server.result("DELETE /model-version/tag?name=scale&version=1&tag=x")
    changed = server.result("GET /model-version/scale/1")
    assert (version["tags"], changed["tags"], changed["currentStage"]) == (["x"], [], "Production")
    for line, code, body, reason in [
        ("DELETE /registered-model/scale", 406, {}, "in Production: scale:1"),
        ("PATCH /registered-model/scale", 400, {"name": "new"}, "has versions"),
        ("POST /registered-model/tag?name=scale&tag=team", 409, {}, "a tag with a value"),
        ("DELETE /registered-model/tag?name=scale&tag=team", 404, {}, "It has c"),
        ("POST /model-version/tag?name=scale&tag=x", 400, {}, "version: is missing"),
        ("PATCH /model-version", 400, {"name": "scale"}, "version: is missing"),
        ("GET /model-version/scale/2", 404, {}, "There is no scale:2"),
        ("POST /serve", 400, {"modelName": "scale"}, "modelVersion: is missing"),
        ("DELETE /serve", 404, {"modelName": "scale", "modelVersion": 1}, "No service named scale-1"),
    ]:
        assert reason in server.result(line, code, json=body)
    server.result("PATCH /model-version", json={"name": "scale", "version": 1, "currentStage": "None"})
    server.result("DELETE /registered-model/scale")
    assert local.client.models.list() == [] and local.model_folders() == []


def test_a_notebook_takes_its_stored_environment_and_a_bad_spec_starts_none(server, local):
    server.result("POST /environment", json={"name": "env", "dockerImage": "mine:1", "kernelSpec": {"name": "py"}})
    pod = {"envVars": {"MY_PASSWORD": "hunter2", **quick_lab_variables()}, "resources": "cpu=1,memory=1.0Gi"}
    spec = {"meta": {"name": "My Lab", "ownerId": "a b"}, "environment": {"name": "env"}, "spec": pod}
    for change, reason in [
        ({"meta": {}}, "meta.name: is missing"),
        ({"meta": {"name": "a", "labels": {"a": "b c"}}}, "meta.labels.a"),
        ({"environment": {"name": "enw"}}, "environment.name: no stored environment is named 'enw'"),
        ({"spec": {"resources": "disk=1"}}, "spec.resources: 'disk' is not a resource"),
        ({"spec": {"resources": "memory=lots"}}, "spec.resources.memory: 'lots'"),
        ({"spec": {"resources": "nvidia.com/gpu=99"}}, "spec.resources"),
        ({"spec": {"envVars": {"A": "***"}}}, "spec.envVars.A: has ***"),
    ]:
        assert reason in server.result("POST /notebook", 400, json=spec | change)
    assert local.client.notebooks.list() == []

    answer = server.call("POST api/v1/notebook", json=spec)
    made, notices = answer["result"], " ".join(answer["attributes"]["notices"])
    id = made["notebookId"]
    assert re.fullmatch(r"notebook_\d{13}_\d{4}", id) and made["name"] == "my-lab"
    assert "'my-lab'" in notices and "kernelSpec" in notices and "hunter2" not in str(answer)
    assert made["spec"]["environment"]["dockerImage"] == "mine:1"
    assert "exists" in server.result("POST /notebook", 409, json=spec)
    eventually(lambda: server.result(f"GET /notebook/{id}")["status"] == "running")
    assert local.client.notebooks.get("my-lab").instances[0].cpus == 1
    assert oarlock("notebook", "attach", "my-lab", "--", "printenv", "MY_PASSWORD").stdout == "hunter2\n"
    assert [len(server.result("GET /notebook", params={"id": owner})) for owner in ("a b", "", "c")] == [1, 1, 0]
    assert server.result(f"DELETE /notebook/{id}")["status"] == "terminating"
    assert "No notebook has the id" in server.result(f"GET /notebook/{id}", 404)
