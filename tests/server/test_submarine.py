"""Submarine's routes, over plain HTTP. Its own client is in tests/server/test_peers.py."""

import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError, job_from_submarine
from oarlock.formats.submarine_stored import checked_environment, checked_template, fill_template
from tests.cluster.support import IMAGE
from tests.server.support import Server
from tests.support import eventually, found_or_skipped, oarlock, oarlock_json, upstream_jobs


def spec(cmd="echo $(JOB_ID) $(RANK)", **meta):
    roles = {
        "Worker": {"resources": "cpu=100m,memory=64M"},
        "Master": {"replicas": 1, "resources": "cpu=100m,memory=64M"},
    }
    return {
        "meta": {"name": "My Test", "framework": "PyTorch", "cmd": cmd, **meta},
        "environment": {"image": IMAGE},
        "spec": roles,
    }


def template(**changes):
    parameters = [
        {"name": "word", "value": 0.1, "required": False},
        {"name": "title", "value": "a", "required": "true"},
    ]
    return {"name": "t", "parameters": parameters, "experimentSpec": spec("echo {{word}}", name="{{title}}"), **changes}


def test_an_experiment_from_create_to_delete_on_either_backend(site):
    site.submit("true", run={"suspend": True})
    with Server() as server:
        given = spec(envVars={"MY_PASSWORD": "hunter2", "A": "b"}, experimentId="mine")
        made = server.result(
            "POST /experiment", content=yaml.safe_dump(given), headers={"Content-Type": "application/yaml"}
        )
        id = made["experimentId"]
        assert re.fullmatch(r"experiment-\d{13}-0001", id) and (made["status"], made["finishedTime"]) == (
            "Accepted",
            None,
        )
        assert made["spec"]["meta"]["envVars"] == {"MY_PASSWORD": "***", "A": "b"}
        assert made["spec"]["spec"]["Worker"]["resourceMap"] == {"cpu": "100m", "memory": "64M"}
        assert "hunter2" not in oarlock("get", id, "-o", "json").stdout
        site.client.wait(id)
        (listed,) = eventually(lambda: server.result("GET /experiment?status=succeeded"))
        assert (
            re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", listed["finishedTime"]) and listed["spec"] == made["spec"]
        )
        assert [each["podLog"] for each in server.result(f"GET /experiment/logs/{id}")["logContent"]] == [
            [f"{id} 0"],
            [f"{id} 1"],
        ]
        assert server.result("GET /experiment/logs?status=Running") == []

        assert "Give that value again" in server.result(f"PATCH /experiment/{id}", 400, json=made["spec"])
        assert server.result(f"PATCH /experiment/{id}", json=spec("echo again"))["uid"] != made["uid"]
        site.client.wait(id)
        assert site.lines(name=id) == ["again"]
        assert server.result(f"DELETE /experiment/{id}")["status"] == "Deleted"
        assert "not an experiment" in server.result("DELETE /experiment/job", 404)
        assert server.result("GET /experiment") == []


def test_the_envelope_and_bad_input(server, local):
    pong = {"status": "OK", "code": 200, "success": True, "message": None, "result": "Pong", "attributes": {}}
    assert server.call("GET api/v1/experiment/ping") == pong
    missing = server.call("GET api/v1/experiment/none", 404)
    assert (missing["status"], missing["success"], missing["result"]) == ("NOT_FOUND", None, None)
    for body, reason in [
        (spec(framework="mxnet"), "meta.framework: 'mxnet' is not a supported framework"),
        (spec() | {"spec": {"Boss": {}}}, "spec.Boss: 'boss' is not a role"),
        (spec() | {"spec": {"Master": {"resources": "cpu"}}}, "spec.Master.resources: 'cpu' is not NAME=AMOUNT"),
        ({"version": 1, "kind": "jax", "command": "true"}, "meta: is missing"),
        ([], "is not one object"),
    ]:
        assert reason in server.result("POST /experiment", 400, json=body)
    assert "not valid YAML or JSON" in server.result("POST /experiment", 400, content=b'{"meta": ')
    assert "status: 'done'" in server.result("GET /experiment?status=done", 400)
    assert "oarlock tensorboard" in server.result("GET /experiment/tensorboard", 404)
    server.result("PUT /experiment", 405)
    assert local.client.list() == []


def test_experiments_may_share_a_name_and_names_that_are_not_latin_stay_apart(server):
    ids = {server.result("POST /experiment", json=spec(name="训练"))["experimentId"] for _ in range(2)}
    assert {each["experimentId"] for each in server.result("GET /experiment")} == ids and len(ids) == 2
    names = {job_from_submarine(spec(name=name)).name for name in ("训练", "обучение", "训练-v2", "обучение-v2")}
    assert len(names) == 4


def test_a_spec_that_was_submitted_from_a_file_is_an_experiment_too(server):
    Path("spec.json").write_text(json.dumps(spec()))
    oarlock("submit", "-f", "spec.json", "--suspend")
    (found,) = server.result("GET /experiment")
    assert (found["experimentId"], found["status"], found["spec"]["meta"]["framework"]) == (
        "my-test",
        "Created",
        "pytorch",
    )


def test_templates_and_environments_survive_a_restart_and_serve_the_command_line_too(local):
    environment = {"name": "my env", "dockerImage": "a", "kernelSpec": {"channels": ["defaults"]}}
    with Server() as server:
        stored = server.result("POST /template", json=template())
        assert re.fullmatch(r"experimentTemplate_\d+_\d+", stored["experimentTemplateId"])
        made = server.result("POST /environment", json=environment)
        assert "already" in server.result("POST /environment", 409, json=environment)
        changed = server.result("PATCH /environment/my%20env", json={"dockerImage": "b"})
        assert (changed["environmentId"], changed["environmentSpec"]["dockerImage"]) == (made["environmentId"], "b")
    with Server() as server:
        assert (server.result("GET /template/t"), server.result("GET /environment")) == (stored, [changed])
        assert "'title' needs a value" in server.result("POST /experiment/t", 400, json={"params": {}})
        assert "Did you mean 'title'" in server.result("POST /experiment/t", 400, json={"params": {"titel": "a"}})
        params = {"title": "b", "word": '"{{title}}', "spec.Worker.replicas": 2}
        status = local.client.wait(server.result("POST /experiment/t", json={"params": params})["experimentId"])
        assert local.lines("worker-1", status.name) == ['"{{title}}']

        assert oarlock("submit", "--stored-template=t", "--param=title=c", "--follow").stdout.count(" 0.1\n") == 2
        Path("spec.json").write_text(json.dumps(spec() | {"environment": {"name": "my env"}}))
        assert oarlock_json("convert", "-f", "spec.json")["image"] == "b"
        assert server.result("DELETE /template/t") == stored
        assert "is not a stored template" in oarlock("submit", "--stored-template=t", code=2).stderr
        server.result("GET /template/t", 404)


def test_a_template_file_is_filled_and_keeps_its_gpus():
    written = template()
    written["experimentSpec"]["spec"]["Worker"] = {"replicas": "{{word}}", "resources": "cpu=1,nvidia.com/gpu=2"}
    Path("t.yaml").write_text(yaml.safe_dump(written))
    line = ["convert", "-f", "t.yaml", "--param=title=a", "--param=spec.Worker.resourceMap.cpu=3"]
    worker = oarlock_json(*line, "--param=word=4")["roles"]["worker"]
    assert (worker["replicas"], worker["resources"]) == (4, {"cpu": "3", "gpus": 2})
    assert re.search(r"t.yaml:\d+: experimentSpec.spec.Worker.replicas: '0.1'", oarlock(*line, code=2).stderr)
    Path("t.yaml").write_text(yaml.safe_dump(spec()))
    assert "Leave out --param" in oarlock(*line, code=2).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": []}, "has 'title' in braces|has 'word' in braces"),
        ({"parameters": [{"name": "word"}, {"name": "title"}, {"name": "spare"}]}, "'spare' is not used"),
        ({"parameters": [{"name": "word"}, {"name": "word"}]}, "is there twice"),
        ({"experimentSpec": None}, "experimentSpec: is missing"),
        ({"name": "a/b"}, "cannot name the template"),
    ],
)
def test_a_bad_template_is_refused(changes, message):
    with pytest.raises(InvalidInputError, match=message):
        checked_template(template(**changes))


def test_a_stored_template_gains_a_parameter_for_each_roles_size_and_can_be_stored_again():
    stored = checked_template(template())
    sizes = [
        f"spec.{role}.{part}"
        for role in ("Worker", "Master")
        for part in ("replicas", "resourceMap.cpu", "resourceMap.memory")
    ]
    assert [each["name"] for each in stored["parameters"]] == ["word", "title", *sizes]
    assert checked_template(stored) == stored


def test_an_environment_is_stored_with_its_kernel():
    kernel = {"name": "py", "channels": ["a"], "condaDependencies": ["numpy=2"], "pipDependencies": ["rich==13"]}
    written = {"name": "env", "dockerImage": "example.org/a:1", "kernelSpec": kernel}
    assert checked_environment(written) == written


@pytest.mark.parametrize(
    "file", found_or_skipped(upstream_jobs("submarine/**/*.json", r'"experimentSpec"|"dockerImage"'))
)
def test_submarines_own_templates_and_environments(file):
    written = json.loads(file.read_text())
    if "experimentSpec" in written:
        params = [f"--param={each['name']}={each['value']}" for each in written["parameters"]]
        assert "--batch_size=150" in oarlock_json("convert", "-f", file, *params)["command"]
        assert checked_template(checked_template(written)) == checked_template(written)
    else:
        assert checked_environment(written.get("environment", written)) == written.get("environment", written)


NAMES = st.sampled_from(
    [
        "word",
        "title",
        "meta.cmd",
        "meta.envVars.A",
        "spec.Master.replicas",
        "spec.a.b",
        "spec.worker.resourceMap.cpu",
        ".",
        "",
    ]
)


@given(st.lists(NAMES, unique=True), st.dictionaries(NAMES, st.text()))
def test_any_parameters_give_a_spec_or_our_error(declared, values):
    parameters = [{"name": name, "value": "1"} for name in dict.fromkeys(["word", "title", *declared])]
    try:
        filled = fill_template(template(parameters=parameters), values)
    except InvalidInputError as error:
        assert str(error).startswith("parameters")
    else:
        assert filled["meta"]["name"] == values.get("title", "1")
