import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support import eventually, write_files


@pytest.fixture
def model(cli):
    write_files(".", {"weights.bin": "1"})
    return lambda line, **options: cli(f"model {line}", **options)


def test_arenas_lines_keep_descriptions_and_tags(model):
    create = (
        "create --name m --tags key1,acc=0.9 --description 'About m' --version-tags a=b-c --version-description First"
    )
    assert model(f"{create} --source pvc://work/m/1").stdout == "m:1\n"
    model("update --name m --tags key1-,team=x --version 1 --version-description 'First\nof all'")

    data = json.loads(model("get --name m -o json").stdout)
    assert (data["description"], data["tags"], data["latestVersion"]) == ("About m", {"acc": "0.9", "team": "x"}, 1)
    text = model("get --name m --version 1").stdout
    assert "Source:           pvc://work/m/1\n" in text
    assert text.endswith("Description:\n  First\n  of all\nTags:\n  a: b-c\n  createdBy: oarlock\n")
    assert model("ls").stdout.split()[:6] == ["NAME", "LATEST_VERSION", "LAST_UPDATED_TIME", "ALIASES", "m", "1"]


def test_deleting_asks_as_arena_does(model):
    model("create --name m --from weights.bin --alias champion")
    model("create --name m --from weights.bin")
    assert "m:1 is m@champion" in model("delete --name m", input="yes\n", code=1).stderr
    assert "Nothing was deleted" in model("delete m:2", input="", code=1).stderr
    assert model("delete --name m --version 2", input="yes\n").stdout == "m:2 is deleted\n"
    assert model("update m --remove-alias champion").stdout == "m:1 is updated\n"
    assert model("delete m --yes").stdout == "m, with 1 version, is deleted\n"


def test_what_may_not_be_meant_gets_a_notice(model):
    assert "The new version of m has no files" in model("create --name m").stderr
    updated = model("update m:1 --description X")
    assert (updated.stdout, "as a whole" in updated.stderr) == ("m is updated\n", True)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("create --name 'a b' --from weights.bin", 2, "'a b' cannot name a model"),
        ("create --name n --from missing.bin", 2, "missing.bin does not exist"),
        ("create --name n --from empty", 2, "empty holds no file"),
        ("create --name n --from weights.bin --source s3://a", 2, "Give only one of"),
        ("create --name n --path weights.bin", 2, "needs --from-job"),
        ("create --name n --from-job nobody", 1, "No job on this machine is named 'nobody'"),
        ("create --name n --from-job job --path ../x", 2, "outside the job's output folder"),
        ("create --name n --version 3", 2, "versions number themselves"),
        ("create --name n --from weights.bin --alias latest", 2, "'latest' cannot be an alias"),
        ("create --name n --tags =x", 2, "a tag without a name"),
        ("get mm", 1, "No model is named 'mm'"),
        ("get m:7", 1, "There is no m:7. The model has m:1."),
        ("get m@best", 1, "There is no m@best"),
        ("get m:1 --version 1", 2, "Give one of them"),
        ("get", 2, "Name the model once"),
        ("update m --alias best", 2, "Say which version"),
        ("update m", 2, "Say what to change"),
        ("update m:1 --remove-alias best", 2, "does not have the alias 'best'"),
        ("download m", 2, "m:1 has no files. It only notes 's3://***@bucket/m'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(model, local, line, code, message):
    Path("empty").mkdir()
    model("create --name m --source s3://me:hunter2@bucket/m")
    before = local.client.models.list()
    assert message in model(line, code=code).stderr
    assert (local.client.models.list(), local.model_folders()) == (before, [])
    assert "hunter2" not in repr(before)


def test_a_jobs_model_is_evaluated_with_no_path(cli):
    train = """submit job --name train --model-name m --model-source '$OARLOCK_OUTPUT_DIR/m.txt' --wait"""
    assert "Its model is registered as m:1." in cli(f"""{train} 'echo 7 > "$OARLOCK_OUTPUT_DIR/m.txt"'""").stderr
    assert json.loads(cli("get train -o json").stdout)["modelVersion"] == "1"
    score = shlex.quote('echo "score,$(cat "$MODEL_PATH")$MODEL_VERSION" > "$METRICS_PATH"')
    assert "score  71" in cli(f"evaluate model --model m --name test --wait {score}").stdout
    assert "test  SUCCEEDED  score=71" in cli("model get m:1").stdout
    assert "--model: There is no m:2" in cli(f"evaluate model --model m:2 {score}", code=2).stderr
    assert cli("model create --name copy --from-job train").stdout == "copy:1\n"
    assert Path(cli("model download copy out").stdout.strip(), "m.txt").read_text() == "7\n"


def test_a_version_is_made_before_a_ttl_deletes_its_job(cli, local):
    cli("""submit job --model-name m --model-source m --ttl-after-finished 1ms 'touch "$OARLOCK_OUTPUT_DIR/m"'""")
    eventually(lambda: not local.client.list())
    assert local.client.models.version("m:1").files.entry == "m"


@pytest.mark.parametrize(
    ("flags", "notice"),
    [
        ("--model-source pvc://a/b", "only labelled modelName=m"),
        ("--model-source m.pt", "Without --storage"),
        ("--model-source m.pt --storage work --ttl-after-finished 1h", "If the job is gone by then"),
    ],
)
def test_a_job_that_may_give_no_version_gets_a_notice(arena, flags, notice):
    assert notice in arena(f"submit job --image a --model-name m {flags} --dry-run true").stderr


def test_a_cron_whose_runs_may_go_unregistered_gets_a_notice(arena):
    line = "cron job --schedule @daily --image a --storage s --model-name m --model-source m.txt --dry-run true"
    assert "registered by the next command" in arena(line).stderr


def test_mlflow_without_its_client_is_explained(model, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    monkeypatch.setitem(sys.modules, "oarlock.client.models.mlflow_registry", None)
    assert "pip install mlflow-skinny" in model("list", code=2).stderr


PIPELINE = """
version: 1
defaults: {command: "true", env: {A: b}}
steps:
  train: {}
  other: {}
  keep: %s
"""


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{needs: [train], register: {alias: best}}", "steps.keep.register.model_name: is missing"),
        ("{needs: [train], register: {model_name: m, model_job: other, model_path: m}}", "no step that keep needs"),
        ("{needs: [train], register: {model_name: m, model_job: train, model_path: /m}}", "outside the job's output"),
        ("{needs: [train], command: id, register: {model_name: m}}", "not for a step that registers a model"),
        ("{needs: [train], register: {name: m}}", "is not a known key"),
        ("{needs: [train], register: {alias: v2}}", "'v2' cannot be an alias"),
    ],
)
def test_a_register_step_is_checked_before_anything_runs(cli, local, step, message):
    Path("pipeline.yaml").write_text(PIPELINE % step)
    said = cli("pipeline run -f pipeline.yaml", code=2).stderr
    assert message in said and "pipeline.yaml:7" in said
    assert local.client.pipelines.list() == []


def test_an_analysis_runs_the_program_that_arena_runs(cli):
    write_files(".", {"easy_inference/main.py": "import sys; print(sys.argv[1:])"})
    flags = "--name bench --model-config-file 'a b.json' --report-path '$(id)' --concurrency 5 --inputs x"
    done = cli(f"model analyze benchmark {flags} --follow")
    given = ["--model-config-file=a b.json", "--report-path=$(id)", "--concurrency=5", "--requests=0", "--duration=0"]
    assert done.stdout == f"{['benchmark', *given]}\n"
    assert "the program is not given --inputs" in done.stderr
    assert cli("model analyze list").stdout.split()[6:9] == ["bench", "COMPLETE", "Benchmark"]
    assert json.loads(cli("model analyze get bench -o json").stdout)["params"]["--concurrency"] == "5"
    assert "no analysis of that type" in cli("model analyze delete bench -T profile", code=1).stderr
    assert cli("model analyze delete bench").stdout == "bench is deleted\n"
    assert "--export-path: is missing" in cli("model analyze optimize --model-config-file a", code=2).stderr


def test_an_analysis_in_a_cluster_starts_in_its_images_folder(arena):
    line = (
        "model analyze profile --image a --model-config-file '$(HOME)' --report-path /r --gpumemory 4 --dry-run -o json"
    )
    (container,) = json.loads(arena(line).stdout)["items"][0]["spec"]["template"]["spec"]["containers"]
    assert "workingDir" not in container
    assert (
        container["args"][-1] == "python easy_inference/main.py profile '--model-config-file=$$(HOME)' --report-path=/r"
    )
    assert container["resources"]["limits"] == {"aliyun.com/gpu-mem": "4"}


def test_a_model_that_cannot_be_stored_keeps_its_job_from_one_deletion(cli, local):
    local.run("true", name="first")
    Path("../home/state/models").write_text("This file is in the way.")
    said = cli(
        """submit job --name train --model-name m --model-source m --wait 'touch "$OARLOCK_OUTPUT_DIR/m"'"""
    ).stderr
    assert "The model of train is not registered" in said
    assert "So the job is not deleted" in cli("delete train", code=1).stderr
    assert cli("delete train").stdout == "train is deleted\n"
