"""The evaluate and metrics commands."""

import csv
import json
import re
import shlex

import pytest

from oarlock import EvaluateJobBuilder


@pytest.fixture
def evaluated(cli):
    def run(version, results, flags="", code=0):
        command = shlex.quote(f"echo {shlex.quote(json.dumps(results))} >$METRICS_PATH")
        model = f"--model-name m --model-version {version} --model-path p"
        cli(f"evaluate model --name v{version} {model} {flags} --wait {command}", code)

    return run


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_versions_stand_side_by_side_in_order_with_differences_and_the_best(cli, evaluated):
    evaluated(
        10, {"accuracy": 0.95, "loss": float("nan"), "size": 3, "=cmd()": "\x1b[2J@a"}, "--require 'size<2'", code=1
    )
    evaluated(9, {"Accuracy": 0.9, "loss": 0.5, "size": 1, "speed": 1})
    evaluated(11, {}, "--dataset-path other")
    done = cli("evaluate compare --model-name m")
    assert words(done.stdout)[:9] == [
        "v9 v10 v11",
        "model m 9 m 10 m 11",
        "status Complete Failed Complete",
        "",
        "accuracy 0.9 0.95 (+0.05) * -",
        "loss 0.5 * NaN -",
        "size 1 * 3 (+2) -",
        "speed 1 - -",
        "=cmd() - @a -",
    ]
    assert re.search(r"v11: \S+/metrics.json holds no numbers", done.stdout) and "different data" in done.stderr

    size = json.loads(cli("evaluate compare v10 v9 --higher size -o json").stdout)["metrics"][2]
    assert (size["values"], size["differences"], size["best"]) == (
        {"v10": 3, "v9": 1},
        {"v10": None, "v9": -2},
        ["v10"],
    )
    rows = list(csv.DictReader(cli("evaluate compare --model-name m -o csv").stdout.splitlines()))
    assert [(row["metric"], row["value"]) for row in rows if row["version"] == "10"][-2:] == [
        ("speed", ""),
        ("'=cmd()", "'@a"),
    ]
    assert (rows[-1]["value"], "holds no numbers" in rows[-1]["problem"]) == ("", True)
    assert "size<2 missed: it is 3" in words(cli("evaluate get v10").stdout)
    assert cli("evaluate get v9 -o csv").stdout.splitlines()[:2] == ["metric,value", "Accuracy,0.9"]
    assert "Did you mean 'size'" in cli("evaluate compare v9 --lower sise", code=2).stderr
    assert "Did you mean 'm'" in cli("evaluate compare --model-name mm", code=1).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("true", "--model-name: is missing"),
        ("--model-name m true", "--model-path: is missing"),
        ("--model-name m --model-path p", "COMMAND: is missing"),
        ("--model-name m --model-path p --require accuracy true", "--require: 'accuracy' is not a requirement"),
        ("--model-name m --model-path p --require 'a>1' --image a", "--require: cannot fail an image's own command"),
        ("--model-name m --model-path p --metrics-path s3://a true", "--metrics-path: 's3://a' is a URL"),
        ("--model-name m --model-path p --model-job none true", "--model-job: No job on this machine is named 'none'"),
        ("--model-name m --model-path p --via operator true", "--via: Oarlock gives evaluatejobs to no operator"),
        ("--model-name m --model-path p --workers 2 true", "--workers: 2 is too many"),
    ],
)
def test_bad_input_creates_nothing(cli, local, flags, message):
    assert f"Error: {message}" in cli(f"evaluate model {flags}", code=2).stderr
    assert local.client.list() == []


def test_only_evaluations_are_listed_and_deleted_and_one_that_has_not_run_says_so(cli, local):
    cli("submit jax --name train --model-name m --suspend true")
    job = (
        EvaluateJobBuilder()
        .name("test")
        .model_name("m")
        .model_path("p")
        .command(["true"])
        .enable_suspend()
        .gpu(0)
        .build()
    )
    local.client.submit(job)
    assert [line.split()[:4] for line in cli("evaluate ls").stdout.splitlines()[1:]] == [
        ["test", "m", "N/A", "Suspended"]
    ]
    assert "has not been read: the evaluation is SUSPENDED" in cli("evaluate get test").stdout
    assert "not an evaluation" in cli("evaluate get train", code=1).stderr
    assert cli("evaluate delete train test", code=1).stdout == "test is deleted\n"


def test_a_command_that_fails_keeps_its_exit_code_and_what_it_wrote(cli):
    line = (
        "evaluate model --model-name m --model-path p --require 'a>5' --wait -o json 'echo a,1 >$METRICS_PATH; exit 7'"
    )
    data = json.loads(cli(line, code=1).stdout)
    assert (data["failure"]["exitCode"], data["metrics"]) == (7, {"a": 1})


def test_metrics_of_jobs_are_shown_compared_and_exported(cli):
    cli("submit jax --name a --wait 'for n in 1 2 3; do echo epoch=$n loss=$((8 - n * 2)) lr=1; done; echo loss=nan'")
    cli("submit jax --name b --wait --workers 2 'echo epoch=1 loss=$((PROCESS_ID + 3)); echo epoch=2 loss=5'")
    cli("submit jax --name c --wait true")
    done = cli("metrics a b c")
    assert words(done.stdout) == [
        "METRIC JOB LAST BEST AT CURVE",
        "loss a NaN 2 * epoch 3 █▅▁x",
        "loss b 5 3 epoch 1 ▃▆",
        "lr a 1 - - ▁▁▁",
    ]
    assert "c has printed no metrics" in done.stderr
    drawn = cli("metrics a b -m LOSS").stdout
    assert re.search(r"\n6 │●.*\n2 │ +●+\n.*\n +1 +epoch +3\n +● a +○ b", drawn, re.DOTALL)
    assert cli("metrics b -i worker-1 -o csv").stdout == "job,metric,step,value\nb,loss,1,4\nb,loss,2,5\n"
    loss = json.loads(cli("metrics a --higher loss -o json").stdout)[0]
    assert (loss["values"], loss["best"], loss["stepName"]) == ([6, 4, 2, "NaN"], 6, "epoch")
