"""The commands of sweeps and pipelines: what they refuse, and what they print."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given

from oarlock import Client, InvalidInputError, load_pipeline
from oarlock.cli.views.graph import lanes
from oarlock.frameworks import FRAMEWORKS
from oarlock.runtime.kubernetes.job_template import JobTemplate
from oarlock.runtime.kubernetes.objects import secret_data
from tests.support import ROOT, eventually, quiet, write_files
from tests.unit.damaged_files import damaged

X = "--vary x=1,2 --minimize loss"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("job --minimize loss true", "--vary: is missing"),
        ("job --vary x --minimize loss true", "--vary: 'x' has no '='"),
        ("job --vary x=5..1 --minimize loss 'a {{x}}'", "--vary: x's range '5..1' does not rise"),
        ("job --vary 'x=[1' --minimize loss 'a {{x}}'", "is not a JSON list"),
        ("job --vary 'a b=1' --minimize loss true", "'a b' cannot name a parameter"),
        (f"job {X} --vary x=3 'a {{{{x}}}}'", "--vary: x is given twice"),
        ("job --vary x=1,2 'a {{x}}'", "--minimize: is missing"),
        (f"job {X} --maximize acc 'a {{{{x}}}}'", "--maximize: is given beside minimize"),
        (
            "job --vary rate=1 --minimize loss 'a {{rate}} {{rates}}'",
            "COMMAND: has {{rates}}, which is unknown. Did you mean {{rate}}?",
        ),
        (f"job {X} -e A={{{{other}}}} 'a {{{{x}}}}'", "--env: has {{other}}, which is no parameter"),
        (f"job {X} --vary y=1 'a {{{{x}}}}'", "--vary: y is not used"),
        (f"job {X} --image 'a:{{{{x}}}}' 'a {{{{x}}}}'", "--image: has {{x}}, which works only in commands"),
        (f"job {X} 'a ${{{{x}}}}'", "has a $ before {{x}}"),
        (
            f"job {X} --trials 10001 'a {{{{x}}}}'",
            "--trials: '10001' is not allowed. Use a whole number from 1 to 10,000",
        ),
        ("job --vary x=1..101 --vary y=1..100 --method grid --minimize a 'a {{x}} {{y}}'", "grid of 10,100 points"),
        ("job --vary x=0.1..1 --method grid --minimize a 'a {{x}}'", "x has no grid"),
        (f"job {X} --parallel 0 'a {{{{x}}}}'", "--parallel: '0' is not allowed"),
        (f"job {X} --goal high 'a {{{{x}}}}'", "--goal: 'high' is not a number"),
        (f"job {X} --method bayes 'a {{{{x}}}}'", "Use grid, random or tpe"),
        (f"job {X} --prune-after 2 'a {{{{x}}}}'", "--prune-after: needs --prune median or hyperband"),
        (f"job {X} --schedule @daily 'a {{{{x}}}}'", "Make the sweep a step of a pipeline"),
        (f"job {X} --suspend 'a {{{{x}}}}'", "--suspend: would hold up the sweep"),
        (f"job {X} --tensorboard 'a {{{{x}}}}'", "a TensorBoard for every trial"),
        (f"job {X} --code absent 'a {{{{x}}}}'", "--code: "),
        ("lst", "Did you mean 'list'?"),
        ("why a", "Try: oarlock why NAME"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_created(cli, line, words):
    assert words in cli(f"sweep {line}", code=2).stderr
    assert not Path(os.environ["OARLOCK_HOME"]).exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--vary x=0..1", "For fractions, write 0.0..1.0"),
        ("--vary x=1,2 --trials 5", "only 2 points"),
        ("--vary x=1,2 --trials 1", "only the first 1 are tried"),
        ("--vary x=1 --notify http://127.0.0.1:9", "Each trial sends its own"),
    ],
)
def test_a_sweep_that_may_surprise_gets_a_notice(cli, flags, words):
    assert words in cli(f"sweep job {flags} --minimize a --dry-run 'a {{{{x}}}}'").stderr


def test_optuna_is_asked_for_where_it_is_missing(cli, monkeypatch):
    monkeypatch.setattr("oarlock.backends.local.workflow_commands.find_spec", lambda name: None)
    assert "--prune: median needs Optuna" in cli(f"sweep job {X} --prune median 'a {{{{x}}}}'", code=2).stderr


def test_a_program_that_reads_all_parameters_itself_says_so(cli):
    (process,) = json.loads(cli(f"sweep job {X} --name a -e OARLOCK_PARAMS= --dry-run -o json true").stdout)
    assert (process["job"], process["env"]["OARLOCK_PARAMS"]) == ("a-t1", "{{OARLOCK_PARAMS}}")


@pytest.mark.parametrize("kind", [each.kind for each in FRAMEWORKS if "evaluation" not in each.options])
def test_in_a_cluster_no_script_holds_a_value(arena, kind):
    """Values are bound as JSON text, which would not keep them apart from the code of a script."""
    line = f"sweep {kind} --image a --vary 'x=[\"a b\"]' --minimize a -e A={{{{x}}}} --dry-run -o json 'a.py {{{{x}}}}'"
    root, _, plan, _ = json.loads(arena(line).stdout)["items"]
    record = json.loads(root["data"]["record.json"])
    tokens = [f"{record['marker']}-{record['steps'][0]['slots'].index(slot)}x" for slot in ("x", "OARLOCK_PARAMS")]
    objects = json.loads(JobTemplate(secret_data(plan)["objects"]).text)
    scripts = json.dumps([each for each in objects if each["kind"] == "ConfigMap"] + [objects[0]["metadata"]])
    assert tokens[0] in str(secret_data(*(each for each in objects if each["kind"] == "Secret")))
    assert not any(token in scripts for token in tokens)


def test_the_leaderboard_as_text_and_as_csv(cli):
    done = cli("""sweep job --name a --vary 'x=["2", "1", "=A1\\u001b[2J"]' --minimize loss --wait 'echo loss={{x}}'""")
    assert "a-t2 (x=1) is SUCCEEDED: loss=1" in done.stderr and "The best is a-t2, with loss 1." in done.stderr
    assert [line.split()[:5] for line in done.stdout.splitlines()[-4:]] == [
        ["RANK", "NAME", "STATUS", "loss", "x"],
        ["1", "a-t2", "SUCCEEDED", "1", "1"],
        ["2", "a-t1", "SUCCEEDED", "2", "2"],
        ["-", "a-t3", "FAILED", "-", "=A1"],
    ]
    assert cli("sweep get a --top 1").stdout.endswith("and 2 more\n")
    rows = list(csv.reader(cli("sweep get a -o csv").stdout.splitlines()))
    assert [row[:4] for row in rows[::3]] == [["name", "status", "value", "x"], ["a-t3", "FAILED", "", "'=A1"]]
    assert cli("sweep best a").stdout == "a-t2\n"
    assert cli("sweep list").stdout.splitlines()[1].split()[:6] == ["a", "SUCCEEDED", "grid", "3/3", "a-t2", "loss=1"]
    assert "is a sweep, not a pipeline" in cli("pipeline get a", code=1).stderr
    assert "Did you mean 'a'?" in cli("sweep get aa", code=1).stderr

    cli("sweep job --name a --vary value=7 --minimize loss --replace --wait 'echo loss={{value}}'")
    assert cli("sweep get a -o csv").stdout.startswith("name,status,value,params.value,")
    assert [each["name"] for each in json.loads(cli("list -o json").stdout)] == ["a-t1"]


def test_a_job_that_has_a_trials_name_is_never_touched(cli, local):
    local.run("true", name="a-t2")
    assert (
        "'a-t2' exists, and the sweep needs that name" in cli(f"sweep job --name a {X} 'echo {{{{x}}}}'", code=1).stderr
    )
    cli(f"sweep job --name b {X} 'echo loss={{{{x}}}}; until [ -e go ]; do sleep 0.05; done'")
    local.run("true", name="b-t2")
    Path("go").touch()
    assert "another job has taken its name" in cli("sweep get b --wait").stdout
    cli("sweep delete b")
    assert sorted(each.name for each in local.client.list()) == ["a-t2", "b-t2"]


def test_a_sweep_whose_processes_are_all_killed_goes_on_with_the_next_command(cli, local):
    cli(f"sweep job --name a {X} 'echo loss={{{{x}}}}; until [ -e go ]; do sleep 0.05; done'")
    for process in sorted(
        eventually(lambda: len(found := local.runners()) == 2 and found), key=lambda each: each.create_time()
    ):
        process.kill()
    Path("go").touch()
    assert [each["value"] for each in json.loads(cli("sweep get a --wait -o json").stdout)["trials"]] == [1, 2]


def test_katibs_file_runs(cli, local):
    done = cli(f"sweep -f {ROOT}/tests/data/sweeps/katib.yaml --wait -o json")
    best = json.loads(done.stdout)["trials"][0]
    assert (best["params"]["size"], best["value"]) == (4, 0.4)
    assert local.lines(name="tune-t2")[0] == "tune-t2|a b; $(HOME)|{{kept}}|"


def test_wandbs_file_runs_and_flags_override_it(cli, local):
    shutil.copy(ROOT / "tests/data/sweeps/wandb.yaml", ".")
    Path("train.py").write_text("import sys; print(*sys.argv[1:]); print('acc:', sys.argv[3][-1])")
    done = cli("sweep -f wandb.yaml --maximize acc --vary lr=1e-3 --wait -o json")
    assert json.loads(done.stdout)["best"] == "first-try-t2"
    assert local.lines(name="first-try-t2")[0] == "--lr=1e-3 --augment=True --net.depth=3"
    assert "Start that with 'oarlock sweep'" in cli("submit -f wandb.yaml", code=2).stderr


PIPELINE = """version: 1
name: weekly
defaults:
  env: {A: shared, B: shared}
  run: {retry: 1}
steps:
  prepare: {command: 'echo $A $B'}
  train:
    needs: [prepare]
    env: {B: own, A: null}
    command: cat {{prepare.output}}/data
  report:
    needs: [train]
    command: ls {{prepare.output}}
"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "prepare: {",
            "prepare: {needs: [report], ",
            "p.yaml:7: steps.prepare.needs[0]: makes a circle: prepare needs report needs train needs prepare.",
        ),
        ("needs: [prepare]", "needs: [train]", "p.yaml:9: steps.train.needs[0]: makes a circle: train needs train."),
        (
            "needs: [train]",
            "needs: [trian]",
            "p.yaml:13: steps.report.needs[0]: 'trian' is not a step. Did you mean 'train'?",
        ),
        (
            "needs: [train]",
            "needs: []",
            "p.yaml:14: steps.report.command: has {{prepare.output}}, but report does not need",
        ),
        (
            "cat {{prepare",
            "cat {{train",
            "p.yaml:11: steps.train.command: has {{train.output}}, which is this step itself",
        ),
        ("ls {{prepare.output", "ls {{prepare.outputs", "Did you mean {{prepare.output}}?"),
        ("needs: [train]", "depends_on: [train]", "steps.report.depends_on: is not a known key. Did you mean 'needs'?"),
        ("retry: 1", "retry: many", "p.yaml:5: defaults.run.retry, in step prepare: 'many' is not allowed"),
        ("    command: ls {{prepare.output}}\n", "", "p.yaml:12: steps.report.command: is missing"),
        ("  report:", "  Report_1:", "p.yaml:12: steps.Report_1: 'Report_1' is not a valid name"),
        ("  report:", "  train-r2:", "steps.train-r2: has a name that another step's jobs may get"),
        ("  report:", "  train:", "p.yaml:12: 'train' is already on line 8"),
        ("    needs: [train]", "    name: a\n    needs: [train]", "p.yaml:13: steps.report.name: is not for a step"),
        ("name: weekly", "image: a", "p.yaml:2: image: is not a key of a pipeline"),
        ("name: weekly", "schedule: {cron: '@daily'}", "p.yaml:2: schedule: makes it a cron"),
        ("name: weekly", "suspend: true", "p.yaml:2: suspend: is only for a pipeline with a schedule"),
        ("version: 1", "version: 2", "p.yaml:1: version: '2' is not known"),
        ("steps:", "stages:", "is not a pipeline"),
        (
            "    needs: [train]",
            "    evaluation: {model_name: m, model_path: m, model_job: train}\n    needs: prepare",
            "model_job: names 'train', but report does not need",
        ),
    ],
)
def test_a_bad_pipeline_is_refused_with_its_line(cli, old, new, words):
    assert old in PIPELINE
    Path("p.yaml").write_text(PIPELINE.replace(old, new))
    assert words in cli("pipeline run -f p.yaml", code=2).stderr
    assert not Path(os.environ["OARLOCK_HOME"]).exists()


def test_defaults_are_written_once_and_flags_reach_every_step(cli, arena):
    write_files(".", {"p.yaml": PIPELINE})
    done = cli("pipeline run -f p.yaml --name other -e C=flag --image a --dry-run -o json")
    variables = {each["job"]: [each["env"].get(name) for name in "ABC"] for each in json.loads(done.stdout)}
    assert variables["other-prepare"] == ["shared", "shared", "flag"] and variables["other-train"] == [
        None,
        "own",
        "flag",
    ]
    assert "prepare, train and report: A local run does not use the job's image." in done.stderr
    assert "--cpu, in step prepare: 'x' is not a number" in cli("pipeline run -f p.yaml --cpu x", code=2).stderr
    assert (
        "p.yaml:9: steps.train.needs: reads the output of prepare"
        in arena("pipeline run -f p.yaml --image a --dry-run", code=2).stderr
    )
    assert "is a pipeline. Start it with" in cli("submit -f p.yaml", code=2).stderr
    assert "is missing. Say when it runs" in cli("cron -f p.yaml", code=2).stderr


def test_a_damaged_pipeline_gives_a_plan_or_our_error():
    @given(damaged(yaml.safe_load((ROOT / "examples/pipeline/pipeline.yaml").read_text())))
    def check(data):
        Path("p.json").write_text(json.dumps(data))
        try:
            assert Client(notify=quiet).pipelines.dry_run(load_pipeline("p.json"))
        except InvalidInputError as error:
            assert ": " in str(error)

    check()


@pytest.mark.parametrize(
    ("needs", "drawn"),
    [
        ({"a": "", "b": "a", "c": "b"}, ["●", "●", "●"]),
        ({"a": "", "b": "a", "c": "a", "d": "bc"}, ["●", "├─●", "● │", "●─╯"]),
        ({"a": "", "b": "", "c": "a", "d": "ab"}, ["●", "│ ●", "├─│─●", "●─╯"]),
    ],
)
def test_the_graph(needs, drawn):
    assert lanes(needs) == drawn
