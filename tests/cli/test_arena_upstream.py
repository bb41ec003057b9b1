"""These tests go through Arena's own list of flags and its documented command lines, which are in ../shared."""

import json
import shlex
from functools import reduce
from pathlib import Path

import click
import pytest

from oarlock.builders.flags import job_flags
from oarlock.cli.main import oarlock
from oarlock.frameworks import find_framework
from tests.cli.arena_flags import EFFECT_OF
from tests.cli.flag_values import value_for
from tests.support import UPSTREAM, found_or_skipped, need_shared

FLAGS = json.loads((UPSTREAM / "arena-flags.json").read_text()) if UPSTREAM.exists() else {"commands": {}}
LINES = [json.loads(line) for file in UPSTREAM.glob("arena-commands.jsonl") for line in file.read_text().splitlines()]
OTHER_VALUES = {
    "--sync-source": "https://127.0.0.1:9/b",
    "--logdir": "/a",
    "--working-dir": "/a",
    "--nproc-per-node": 2,
    "--name": "other-job",
}
VERBS = ("list", "get", "logs", "attach", "delete", "prune")
VERBS += tuple(f"{group} {verb}" for group in ("cron", "evaluate") for verb in ("list", "get", "delete"))
VERBS += ("cron suspend", "cron resume", "top node", "top job", "data list")
VERBS += ("logviewer", "whoami", "scalein etjob", "scaleout etjob")


def is_our_kind(command):
    return command in ("cron tfjob", "evaluate model") or (
        command.startswith("submit ") and find_framework(command.split()[1])
    )


@pytest.mark.parametrize("line", found_or_skipped(each for each in LINES if is_our_kind(each["command"])))
def test_every_documented_submit_passes_a_dry_run(arena, line):
    Path("config.json").write_text("{}")
    words = shlex.join(line["argv"][1:]).replace("/tmp/test-config.json", "config.json")
    if "unknown_flags" in line:
        assert "--image-pull-secret" in arena(f"{words} --dry-run", code=2).stderr
        return
    if "--deadline=2021" in words:
        assert "has passed" in arena(f"{words} --dry-run", code=2).stderr
    root = json.loads(arena(f"{words.replace('=2021-', '=2999-')} --dry-run -o json").stdout)["items"][0]
    assert root["kind"] == ("CronJob" if words.startswith("cron") else "Job")


@pytest.mark.parametrize("line", found_or_skipped(each for each in LINES if each["command"] in VERBS))
def test_every_other_documented_line_gets_as_far_as_the_cluster(arena, line):
    expected = "'--since'" if line["argv"][1:] == ["prune", "--all-namespaces"] else "No kubeconfig was found"
    assert expected in arena(shlex.join(line["argv"][1:]), code=None).stderr


def test_the_tests_here_leave_out_no_documented_line(arena):
    need_shared(UPSTREAM)
    for line in LINES:
        if not is_our_kind(command := line["command"]) and command not in VERBS and not is_for_models(command):
            result = arena(shlex.join(line["argv"][1:]), code=None)
            assert result.exit_code == 0 or command == "llm", (line, result.output)


@pytest.mark.parametrize("name", found_or_skipped(name for name in FLAGS["commands"] if name.startswith("submit ")))
def test_each_kind_has_arenas_name_and_aliases(name):
    for word in (kind := name.split()[1], *FLAGS["commands"][name]["aliases"]):
        assert find_framework(word).kind == kind


def is_for_models(command):
    return command.startswith(("serve ", "model "))


def starts_something(command):
    *_, last = command.split()
    return "update" not in command and last not in (
        "list",
        "get",
        "logs",
        "attach",
        "delete",
        "create",
        "traffic-split",
    )


@pytest.mark.parametrize("line", found_or_skipped(each for each in LINES if is_for_models(each["command"])))
def test_every_documented_line_for_models_passes_a_dry_run_or_gets_as_far_as_the_cluster(arena, line):
    words = shlex.join(line["argv"][1:])
    if "unknown_flags" in line or words == "serve update custom":
        arena(words, code=2)
    elif starts_something(line["command"]):
        assert json.loads(arena(f"{words} --dry-run -o json").stdout)["items"]
    else:
        assert "No kubeconfig was found" in arena(words, code=None).stderr


@pytest.mark.parametrize("name", found_or_skipped(filter(is_for_models, FLAGS["commands"])))
def test_the_commands_for_models_have_each_of_arenas_flags_and_aliases(name):
    *above, last = name.split()
    ctx = click.Context(oarlock)
    parent = reduce(lambda group, word: group.get_command(ctx, word), above, oarlock)
    command = parent.get_command(ctx, last)
    assert all(parent.get_command(ctx, alias) is command for alias in FLAGS["commands"][name]["aliases"])
    ctx = command.make_context(last, [], ctx, resilient_parsing=True)
    for flag in FLAGS["commands"][name]["flags"]:
        for spelling in filter(None, (f"-{flag['name']}", flag["shorthand"])):
            (word, *_) = command._normalize_args(ctx, iter([f"-{spelling}=true"]), {})
            assert word in command._options(ctx), flag


def flags_of(*commands):
    return found_or_skipped(
        pytest.param((name, flag), id=f"{name}-{flag['name']}")
        for name in commands or (each for each in FLAGS["commands"] if is_our_kind(each) and "submit" in each)
        for flag in FLAGS["commands"].get(name, {}).get("flags", ())
    )


@pytest.mark.parametrize("case", flags_of())
def test_each_flag_has_a_known_effect_in_every_spelling_and_its_default_has_none(sent, case):
    """test_arena.py checks the value that each of those effects puts in the objects."""
    command, flag = case
    kind, name = command.split()[1], flag["name"]
    own = (each for each in job_flags() if each.applies_to(find_framework(kind)))
    ours = next(each for each in own if each.name == f"--{flag.get('replaced_by', name)}")
    base = f"{kind} --name job --image a"
    base += " --sync-source https://127.0.0.1:9/a" if "sync" in name else ""
    base += " --tensorboard" if ours.name in ("--logdir", "--tensorboard-image") else ""
    base += (
        f" --{ours.role}" + ("=1" if ours.role == "ps" else "")
        if ours.role in ("ps", "chief", "evaluator") and not ours.is_count
        else ""
    )
    base += f" --{ours.role}-affinity-policy=spread" if "constraint" in name else ""
    value = OTHER_VALUES.get(ours.name, value_for(ours)) or "true"
    if (kind, ours.name) == ("mpijob", "--clean-task-policy"):  # Its default is All.
        value, base = "None", f"{base} --via driver"
    if kind == "rayjob" and name.startswith("worker-") and name != "worker-replicas":
        base += " --worker-replicas 1"
    base += " --shutdown-after-finished=false" if name == "shutdown-after-finished" else ""
    base += " --workers 2" if name == "min-workers" else ""
    base = f"{kind} --name job --via operator" if kind == "volcanojob" else base
    base += " 1"  # A command, or Spark's argument.
    before, changed = sent(base), sent(f"{base} --{name}={value}")
    assert (kind, ours.name) in EFFECT_OF
    assert changed == sent(f"{base} {ours.name}={value}")
    assert changed != before
    if flag["shorthand"]:
        assert sent(f"{base} -{flag['shorthand']} {value}") == changed == sent(f"{base} -{flag['shorthand']}={value}")
    is_the_operators = name == "driver-service-account"
    if (kind, name) in (("rayjob", "workers"), ("rayjob", "shutdown-after-finished")):
        return  # Arena's rayjob ignores --workers, and the other's default is what has just been given.
    default = ",".join(flag["default"]) if isinstance(flag["default"], list) else str(flag["default"])
    if ours.name in ("--queue", "--task-port") and kind == "volcanojob":
        return  # Only what is given is written: Volcano has the same default queue, and a port need not be declared.
    if flag["default"] != [] and f"{ours.name} " not in base and not is_the_operators:
        assert sent(f"{base} --{name}={shlex.quote(default)}") == before


@pytest.mark.parametrize("case", flags_of("cron tfjob", "evaluate model"))
def test_cron_and_evaluate_take_each_of_their_flags_into_the_job(cli, case):
    command, flag = case
    kind = (
        "tfjob --schedule @hourly --ps 1" if command.startswith("cron") else "evaluatejob --model-name m --model-path p"
    )
    name = f"--{flag.get('replaced_by', flag['name'])}"
    ours = next((each for each in job_flags() if each.name == name), None)
    value = OTHER_VALUES.get(name, value_for(ours) if ours else "team") or "true"
    line = f"--name job --image a --sync-source https://127.0.0.1:9/a --tensorboard {kind.partition(' ')[2]}"
    line += f" --{ours.role}-affinity-policy=spread" if "constraint" in name else ""
    given = f"--{flag['name']}={shlex.quote(str(value))}"
    assert cli(f"--on k8s {command} {line} {given} --dry-run true").stdout.startswith("apiVersion: batch/v1")
    convert = f"--on k8s convert {kind.split()[0]} {line}"
    before = convert.replace(" --tensorboard", "") if name == "--tensorboard" else convert
    assert cli(f"{convert} {given} true").stdout != cli(f"{before} true").stdout


@pytest.mark.parametrize("case", flags_of(*VERBS))
def test_the_other_commands_take_each_of_their_flags(arena, case):
    command, flag = case
    values = {"type": "TF", "output": "yaml", "since": "5m", "since-time": "2026-01-01T00:00:00Z", "tail": "3"}
    values |= {"gpu-mode": "e", "count": "2", "retry": "1", "timeout": "1m"}
    value = "true" if flag["type"] == "bool" else values.get(flag["name"], "a")
    start = (
        command
        if command.endswith("list") or (command == "top job" and flag["name"] != "instance")
        else f"{command} --name job"
        if command.startswith("scale")
        else "prune -s 1h"
        if command == "prune"
        else f"{command} job"
    )
    for spelling in filter(None, (f"-{flag['name']}", flag["shorthand"])):
        is_refused = command.startswith("scale") and flag["name"] in ("script", "env")
        expected = "runs no script" if is_refused else "No kubeconfig was found"
        assert expected in arena(f"{start} -{spelling}={value}", code=None).stderr
