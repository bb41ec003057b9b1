"""Katib's Experiments and W&B's sweep files."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from msgspec.structs import replace

from oarlock import Client, InvalidInputError, InvalidJobError, Sweep, dump_job, load_job
from tests.support import ROOT, found_or_skipped, quiet, upstream_jobs
from tests.unit.damaged_files import damaged

FILES = {name: yaml.safe_load((ROOT / f"tests/data/sweeps/{name}.yaml").read_text()) for name in ("katib", "wandb")}


def read(name, changes, notify=quiet):
    """`changes` maps dotted paths to new values."""
    data = json.loads(json.dumps(FILES[name]))
    for path, value in changes.items():
        *parents, last = [int(step) if step.isdigit() else step for step in path.split(".")]
        node = data
        for step in parents:
            node = node[step] if isinstance(step, int) else node.setdefault(step, {})
        node[last] = value
    Path("sweep.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    return load_job("sweep.yaml", notify=notify)


@pytest.mark.parametrize(
    "file", found_or_skipped(upstream_jobs("katib/*/*/*.yaml", "kind: Experiment")), ids=lambda file: file and file.stem
)
def test_katibs_own_examples_are_planned_and_convert_to_our_file(file):
    job, spec = load_job(file, notify=quiet), yaml.safe_load(file.read_text())["spec"]
    sweep = job.sweep
    assert (sweep.trials, sweep.parallel, sweep.max_failed) == (spec["maxTrialCount"], spec["parallelTrialCount"], 3)
    assert (sweep.minimize, sweep.goal, sweep.method) == ("loss", "0.001", spec["algorithm"]["algorithmName"])
    assert job.command[-2:] == ["--lr={{lr}}", "--momentum={{momentum}}"]
    assert bool(sweep.prune) == ("earlyStopping" in spec)
    assert Client("kubernetes", notify=quiet).sweeps.dry_run(job)[0]["metadata"]["name"] == f"{job.name}.workflow"
    Path("ours.yaml").write_text(dump_job(job))
    assert load_job("ours.yaml") == job


SPACE = "spec.parameters.0.feasibleSpace"
MEDIAN = {"algorithmName": "medianstop", "algorithmSettings": [{"name": "start_step", "value": "2"}]}


@pytest.mark.parametrize(
    ("name", "changes", "fields"),
    [
        (
            "katib",
            {},
            {"maximize": "Validation-accuracy", "goal": "0.99", "parallel": 3, "max_failed": 2, "size": "2..4:2"},
        ),
        ("katib", {"spec.parameters.0.parameterType": "double"}, {"size": "2.0..4.0:2"}),
        ("katib", {SPACE: {"min": "1", "max": "64", "distribution": "logUniform"}}, {"size": "1..64:log"}),
        ("katib", {f"{SPACE}.max": "2"}, {"size": ["2"]}),
        (
            "katib",
            {"spec.algorithm": {"algorithmName": "TPE", "algorithmSettings": [{"name": "random_state", "value": "7"}]}},
            {"method": "tpe", "seed": 7},
        ),
        ("katib", {"spec.earlyStopping": MEDIAN}, {"prune": "median", "prune_after": 2, "prune_trials": 3}),
        (
            "katib",
            {"spec.objective.metricStrategies": [{"name": "Validation-accuracy", "value": "latest"}]},
            {"score": "last"},
        ),
        (
            "wandb",
            {},
            {"minimize": "val_loss", "score": "last", "lr": ["0.1", "1e-3"], "augment": ["True"], "net.depth": "2..3"},
        ),
        (
            "wandb",
            {"method": "bayes", "run_cap": 9, "metric.target": 0.1},
            {"method": "tpe", "trials": 9, "goal": "0.1"},
        ),
        ("wandb", {"parameters.lr": {"min": 1, "max": 2.0}}, {"lr": "1.0..2.0"}),
        ("wandb", {"parameters.lr": {"min": 0, "max": 1, "distribution": "uniform"}}, {"lr": "0.0..1.0"}),
        (
            "wandb",
            {"parameters.lr": {"min": -1, "max": 0, "distribution": "log_uniform"}},
            {"lr": "0.36787944117144233..1.0:log"},
        ),
        (
            "wandb",
            {"parameters.lr": {"min": 1e-5, "max": 1, "distribution": "log_uniform_values"}},
            {"lr": "1e-05..1.0:log"},
        ),
        (
            "wandb",
            {"parameters.lr": {"min": 30, "max": 130, "q": 32, "distribution": "q_uniform"}},
            {"lr": "32..128:32"},
        ),
        ("wandb", {"parameters.lr": {"values": [[64, 32], None]}}, {"lr": ["[64, 32]", "None"]}),
        (
            "wandb",
            {"early_terminate": {"type": "hyperband", "max_iter": 27, "s": 2}},
            {"prune": "hyperband", "prune_after": 3},
        ),
    ],
)
def test_what_a_file_becomes(name, changes, fields):
    sweep = read(name, changes).sweep
    assert {
        key: getattr(sweep, key) if key in Sweep.__struct_fields__ else sweep.parameters[key] for key in fields
    } == fields


POD = "spec.trialTemplate.trialSpec.spec"


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        (
            "katib",
            {"spec.algorithm.algorithmName": "darts"},
            "algorithmName: 'darts', which is architecture search, is not",
        ),
        ("katib", {"spec.algorithm.algorithmName": "cmaes"}, "'cmaes' is not supported. Use grid, random or tpe"),
        ("katib", {"spec.nasConfig": {"graphConfig": {}}}, "nasConfig: is for architecture search"),
        ("katib", {f"{SPACE}.distribution": "normal"}, "distribution: 'normal' is not supported"),
        ("katib", {f"{SPACE}.min": "9"}, r"spec.parameters\[0\]: size's range '9..4:2' does not rise"),
        ("katib", {"spec.maxTrialCount": 10_001}, "maxTrialCount: '10001' is not allowed"),
        ("katib", {"spec.metricsCollectorSpec.collector.kind": "File"}, "'File' is not supported"),
        ("katib", {"spec.trialTemplate.configMap": {"configMapName": "a"}}, "configMap: is not supported"),
        ("katib", {"spec.trialTemplate.trialParameters.0.reference": "sise"}, "Did you mean 'size'"),
        ("katib", {"spec.trialTemplate.trialParameters.0.name": "other"}, "not among the trialParameters"),
        (
            "katib",
            {f"{POD}.template.spec.containers.0.image": "a:${trialParameters.layers}"},
            "image: has .* works only in",
        ),
        ("katib", {f"{POD}.parallelism": 2}, "trialSpec.spec.parallelism: 2 is not supported"),
        ("katib", {"spec.trialTemplate.trialSpec.kind": "Workflow"}, "trialSpec.kind: 'Workflow' is not a kind"),
        ("wandb", {"parameters.lr": {"distribution": "normal", "mu": 0}}, "lr.distribution: 'normal' is not supported"),
        ("wandb", {"parameters.lr.probabilities": [0.9, 0.1]}, "probabilities: is not supported"),
        ("wandb", {"parameters.lr": {"min": 1}}, "lr.max: is missing"),
        ("wandb", {"command": ["a", "${args_json_file}"]}, r"command\[1\]: '\$\{args_json_file\}' is not supported"),
        ("wandb", {"command": ["a", "${args_no_boolean_flags}"]}, "is not supported for this sweep"),
        ("wandb", {"program": None}, "program: is missing"),
    ],
)
def test_what_oarlock_lacks_is_refused_by_name_and_line(name, changes, words):
    with pytest.raises(InvalidInputError, match=rf"^sweep.yaml:\d+: .*{words}"):
        read(name, changes)


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("katib", {"spec.algorithm.algorithmSettings": [{"name": "gamma", "value": "1"}]}, "'gamma' is not used"),
        ("katib", {"spec.trialTemplate.successCondition": "a"}, "successCondition: is not used"),
        ("katib", {"spec.algorithm.algorithmName": "random"}, "20 trials unless"),
        ("wandb", {"name": "Проба"}, "so a name is made up"),
        ("wandb", {"project": "a"}, "nothing is sent to W&B"),
        ("wandb", {"controller": {"type": "local"}}, "controller: is not a field"),
    ],
)
def test_what_has_no_effect_gets_a_notice(name, changes, words):
    read(name, changes, (notices := []).append)
    assert any(words in notice for notice in notices)


def test_katibs_filter_may_have_more_than_two_groups():
    formats = [r"\{name: ([\w(]+), value: ((-?\d+)(\.\d+)?)\}"]
    job = read("katib", {"spec.metricsCollectorSpec.source.filter.metricsFormat": formats})
    assert job.metric_patterns == [r"\{name: (?P<name>[\w(]+), value: (?P<value>(?:-?\d+)(?:\.\d+)?)\}"]


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_gives_a_sweep_or_our_error(name):
    @given(damaged(FILES[name]))
    def check(data):
        Path("sweep.json").write_text(json.dumps(data))
        try:
            job = load_job("sweep.json", notify=quiet)
            assert Client(notify=quiet).sweeps.dry_run(replace(job, image=None))
        except InvalidInputError as error:
            assert str(error).startswith("sweep.json:") or (isinstance(error, InvalidJobError) and error.field)

    check()
