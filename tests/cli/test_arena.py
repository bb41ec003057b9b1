"""Arena's own flags and documented command lines, under `alias arena='oarlock --on kubernetes'`."""

import base64
import json
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError
from oarlock.arena_settings import parse_settings
from oarlock.builders.flags import job_flags
from oarlock.frameworks import find_framework
from tests.cli.flag_values import value_for
from tests.support import UPSTREAM, found_or_skipped

FLAGS = json.loads((UPSTREAM / "arena-flags.json").read_text()) if UPSTREAM.exists() else {"commands": {}}
LINES = [json.loads(line) for file in UPSTREAM.glob("arena-commands.jsonl") for line in file.read_text().splitlines()]
OTHER_VALUES = {
    "--sync-source": "https://127.0.0.1:9/b",
    "--logdir": "/a",
    "--working-dir": "/a",
    "--nproc-per-node": 2,
}
VERBS = ("list", "get", "logs", "attach", "delete", "prune")
VERBS += tuple(f"{group} {verb}" for group in ("cron", "evaluate") for verb in ("list", "get", "delete"))
VERBS += ("cron suspend", "cron resume", "top node", "top job", "data list")


def is_our_kind(command):
    return command in ("cron tfjob", "evaluate model") or (
        command.startswith("submit ") and find_framework(command.split()[1])
    )


@pytest.fixture
def arena(cli):
    return lambda line, **options: cli(f"--on kubernetes {line}", **options)


@pytest.fixture
def sent(arena):
    """What a command line would create, less the job as it was given and what differs from one run to the next."""

    def run(line):
        result = arena(f"submit --dry-run -o json {line}")
        objects = json.loads(result.stdout)["items"]
        for data in (each["data"] for each in objects if each["kind"] == "Secret"):
            data |= {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}
            data |= {"job.json": "", "key": ""}
        return re.sub(r"(?<=job-)[0-9a-f]{5}\b|created\W+[0-9.]+", "", json.dumps(objects)), result.stderr

    return run


def main_container(arena, line):
    root = json.loads(arena(f"submit --dry-run -o json --image a {line}").stdout)["items"][0]
    return root["spec"]["template"]["spec"]["containers"][0]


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


def test_every_command_and_kind_that_we_lack_says_just_that(arena):
    for name, command in (
        found_or_skipped(FLAGS["commands"].items()) if FLAGS["commands"] else [("serve", {"aliases": []})]
    ):
        if is_our_kind(name) or name in (*VERBS, "submit", "cron", "evaluate", "top", "data", "version", "completion"):
            continue
        start, _, last = name.rpartition(" ")
        for word in (last, *command["aliases"]):
            said = arena(f"{start} {word} --name a --max-workers 2", code=2).stderr
            assert re.fullmatch(r"Error: Oarlock does not have Arena's \w+.*\n", said), said


def flags_of(*commands):
    return found_or_skipped(
        pytest.param((name, flag), id=f"{name}-{flag['name']}")
        for name in commands or (each for each in FLAGS["commands"] if is_our_kind(each) and "submit" in each)
        for flag in FLAGS["commands"].get(name, {}).get("flags", ())
    )


@pytest.mark.parametrize("case", flags_of())
def test_each_flag_changes_what_is_sent_or_gives_a_notice_and_its_default_does_neither(sent, case):
    command, flag = case
    ours = next(each for each in job_flags() if each.name == f"--{flag.get('replaced_by', flag['name'])}")
    kind, name = command.split()[1], flag["name"]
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
    base += " 1"  # A command, or Spark's argument.
    before, changed = sent(base), sent(f"{base} --{name}={value}")
    assert changed != before or (kind, name) == ("mpijob", "clean-task-policy")  # For MPI, All is the default's work.
    if flag["shorthand"]:
        assert sent(f"{base} -{flag['shorthand']} {value}") == changed == sent(f"{base} -{flag['shorthand']}={value}")
    is_the_operators = name == "driver-service-account"
    if flag["default"] != [] and f"{ours.name} " not in base and not is_the_operators:
        assert sent(f"{base} --{name}={shlex.quote(str(flag['default']))}") == before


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
    values["gpu-mode"] = "e"
    value = "true" if flag["type"] == "bool" else values.get(flag["name"], "a")
    start = (
        command
        if command.endswith("list") or (command == "top job" and flag["name"] != "instance")
        else "prune -s 1h"
        if command == "prune"
        else f"{command} job"
    )
    for spelling in filter(None, (f"-{flag['name']}", flag["shorthand"])):
        assert "No kubeconfig was found" in arena(f"{start} -{spelling}={value}", code=None).stderr


def test_aliases_and_global_flags_in_any_position(arena, sent):
    expected = sent("pytorchjob --name job --image a -n team x")[0]
    assert '"namespace": "team"' in expected
    for line in (
        "-n=team --loglevel info pytorch --name job --image a x",
        "pytorch x --image=a --name job --namespace=team",
    ):
        assert sent(line) == (expected, "")
    for flag in ("--pprof", "--trace=true", "--helm-binary", "--arena-namespace a", "--loglevel=debug"):
        for line in (f"{flag} version", f"version {flag}"):
            assert f"Note: {re.split('[ =]', flag)[0]}" in arena(line).stderr
    assert arena("--pprof=false --trace --loglevel error submit tf --image a --queue --dry-run x").stderr == ""


def test_a_switch_that_is_false_wins_over_the_file_and_a_value_is_never_respelt(cli):
    Path("job.yaml").write_text("version: 1\nkind: tf\ncommand: a\npod: {rdma: true}\nroles: {chief: {}, worker: {}}")
    job = json.loads(cli("convert -f job.yaml --rdma=F --chief=0 --image --workerImage -o json -- a --rdma=no").stdout)
    assert ("pod" in job, job["roles"]["chief"]["replicas"]) == (False, 0)
    assert (job["image"], job["command"]) == ("--workerImage", ["a", "--rdma=no"])
    assert "--gang: 'maybe' is neither true nor false" in cli("convert tf --gang=maybe a", code=2).stderr


@pytest.mark.parametrize(
    ("given", "run"),
    [
        ("'python a.py --b 1'", "python a.py --b 1"),
        ('"python -c \\"print(1)\\""', 'python -c "print(1)"'),
        ("'echo ''a'''", "echo 'a'"),
        *(
            (text, text)
            for text in ("'a' b 'c'", '"$PY" t.py "$A"', '"$PY"', "echo a: b #c", "true", "[ -f x ] && y", "a\nb")
        ),
    ],
)
def test_shell_text_arrives_as_it_was_written_less_one_pair_of_quotes_around_it(arena, given, run):
    assert main_container(arena, f"tf {shlex.quote(given)}")["args"] == ["sh", "-c", run]


@pytest.mark.parametrize("words", ["cd /tmp '&&' ls", "A=1 python a.py", "'python a.py' 1"])
def test_words_that_only_a_shell_could_run_are_joined_unless_they_follow_two_dashes(arena, words):
    assert main_container(arena, f"tf {words}")["args"] == ["sh", "-c", " ".join(shlex.split(words))]
    assert main_container(arena, f"tf -- {words}")["args"] == shlex.split(words)


def test_variables_keep_their_text_their_order_and_names_that_arena_overwrites(arena, local, cli):
    line = r"""-e 'Z={"a": "\n"}' -e NVIDIA_VISIBLE_DEVICES=all -e workers=9"""
    variables = [
        (each["name"], each["value"]) for each in main_container(arena, f"tf {line} x")["env"] if "value" in each
    ]
    assert variables == [("Z", r'{"a": "\n"}'), ("NVIDIA_VISIBLE_DEVICES", "all"), ("workers", "9")]
    assert cli("submit tf --follow -e gpus=mine --workers 1 'echo $workers $gpus'").stdout == "1 mine\n"


def test_the_only_worker_takes_the_chiefs_flags_and_its_own(arena):
    resources = main_container(arena, "tf --chief-cpu 1 --chief-memory 1Gi --worker-cpu 2 x")["resources"]
    assert resources["limits"] == {"cpu": "2", "memory": "1Gi"}


def test_the_workers_image_is_the_chiefs_and_the_evaluators_too(cli):
    job = json.loads(cli("convert tf -o json --chief --evaluator --ps 1 --workerImage w --evaluator-image e x").stdout)
    assert [role.get("image") for role in job["roles"].values()] == ["w", "w", None, "e"]


def test_the_model_name_labels_the_job_and_says_that_no_registry_has_it(cli):
    result = cli("submit tf --suspend -o json --model-name bert --model-source pvc://a/b x")
    assert "No entry is made in a model registry" in result.stderr
    data = json.loads(result.stdout)
    assert (data["modelName"], data["labels"], data["modelSource"]) == ("bert", {"modelName": "bert"}, "pvc://a/b")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_settings_file_stands_in_for_flags(sent, monkeypatch, encoding):
    base = "tf --name job --image a --ps 1 x"
    flags = "-n team --image-pull-secret a --image-pull-secret b --role-sequence ps,w"
    others = "-n other --image-pull-secret c --role-sequence w,ps"
    expected = sent(f"{base} {flags}"), sent(f"{base} {others}")
    text = "# ours\r\nnamespace = team\r\n\r\nimagePullSecrets=a, b\r\ntfjob_role_sequence=PS,w\r\nprometheus_token=a=b"
    Path("settings").write_bytes(text.encode(encoding))
    monkeypatch.setenv("ARENA_CONFIG", "settings")
    assert (sent(base), sent(f"{base} {others}")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hunter2", "settings:1: has no '='"),
        ("\nnamespaec=a", "settings:2: is not one of Arena's settings. Did you mean 'namespace'?"),
        ("namespace=a b", "settings: namespace: 'a b' cannot be a namespace"),
        ("tfjob_role_sequence=boss", "settings: 'boss' is not a further role"),
    ],
)
def test_a_bad_setting_names_its_file(arena, monkeypatch, text, message):
    Path("settings").write_text(text)
    monkeypatch.setenv("ARENA_CONFIG", "settings")
    said = arena("submit tf --image a --ps 1 --dry-run x", code=2).stderr
    assert message in said
    assert "hunter2" not in said


@given(
    st.text() | st.lists(st.sampled_from(["namespace", "imagePullSecrets", "=", "\n", ",", " ", "#", "a"])).map("".join)
)
def test_any_settings_file_gives_settings_or_our_error(text):
    try:
        assert "" not in parse_settings(text, "file").image_pull_secrets
    except InvalidInputError as error:
        assert re.match(r"file:\d*", str(error))
