"""Arena's flags and command lines work under `alias arena='oarlock --on kubernetes'`."""

import base64
import json
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError
from oarlock.backends.kubernetes.modes.driver import sample_pods
from oarlock.client.arena_settings import parse_settings
from oarlock.core.policy import Policy
from oarlock.runtime.kubernetes.keys import DRIVER_CONFIG_KEY
from tests.cli.arena_flags import EFFECT_OF
from tests.fragments import contains


def main_container(arena, line):
    root = json.loads(arena(f"submit --dry-run -o json --image a {line}").stdout)["items"][0]
    return root["spec"]["template"]["spec"]["containers"][0]


def objects_and_notices(arena, line):
    """Return what a submit would create, with its driver's pods and policy, and its notices."""
    result = arena(f"submit --dry-run -o json {line}")
    objects = json.loads(result.stdout)["items"]
    is_driven = contains(objects[0], {"serviceAccountName": "oarlock-driver"})
    return objects + ([*sample_pods(objects), drivers_policy(objects)] if is_driven else []), result.stderr


def drivers_policy(objects):
    orders = next(each["data"][DRIVER_CONFIG_KEY] for each in objects if DRIVER_CONFIG_KEY in each.get("data", ()))
    return Policy(*json.loads(base64.b64decode(orders))[2])._asdict()


@pytest.mark.parametrize(("kind", "flag"), EFFECT_OF)
def test_each_flag_puts_its_value_in_the_objects_and_its_default_changes_nothing(arena, sent, kind, flag):
    Path("settings").write_text("a")
    effect = EFFECT_OF[kind, flag]
    base = f"{kind} --name job --image a {effect.beside} 1"

    def has_effect(line):
        objects, notices = objects_and_notices(arena, line)
        return effect.fragment in notices if isinstance(effect.fragment, str) else contains(objects, effect.fragment)

    assert (has_effect(base), has_effect(f"{base} {flag}={effect.value}")) == (False, True)
    if effect.default:
        assert sent(f"{base} {flag}={effect.default}") == sent(base)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("--workerCpu 2", "--worker-cpu 2"),
        ("--ChiefMemory=1Gi", "--chief-memory 1Gi"),
        ("--psPort 1234", "--ps-port 1234"),
        ("--cleanTaskPolicy=All", "--clean-task-policy All"),
        ("--dataDir /a", "--data-dir /a"),
        ("-e A=b -e=C=d", "--env A=b --env C=d"),
        ("-a a=b", "--annotation a=b"),
        ("-l=a=b", "--label a=b"),
        ("-d work:/a", "--data work:/a"),
        ("-p high", "--priority high"),
    ],
)
def test_old_and_short_spellings_mean_the_same(sent, written, meant):
    base = "tf --name job --image a --chief --ps 1 x"
    assert sent(f"{base} {written}") == sent(f"{base} {meant}") != sent(base)


def test_a_whole_command_line_becomes_the_pod_that_it_describes(arena):
    line = """pytorch --name=digits --workers=3 --gpus=1 --image=example.org/torch:2 --data=rows:/rows
        --sync-mode=git --sync-source=https://127.0.0.1:9/team/digits.git --env=GIT_SYNC_BRANCH=next
        --toleration all --tensorboard --logdir=/rows/logs 'python code/digits/train.py --data /rows'"""
    objects, _ = objects_and_notices(arena, line)
    main = {
        "image": "example.org/torch:2",
        "args": ["python code/digits/train.py --data /rows"],
        "resources": {"limits": {"nvidia.com/gpu": "1"}},
        "volumeMounts": [{"mountPath": "/rows"}, {"mountPath": "/root/code"}],
    }
    clone = {"command": ["*git clone*--branch=next*https://127.0.0.1:9/team/digits.git code/digits *"]}
    pod = {"containers": [main], "initContainers": [clone], "tolerations": [{"operator": "Exists"}]}
    assert contains(objects, {"metadata": {"name": "digits"}, "spec": {"completions": 3, "template": {"spec": pod}}})
    board = {"containers": [{"name": "tensorboard"}], "volumes": [{"persistentVolumeClaim": {"claimName": "rows"}}]}
    assert contains(objects, {"kind": "Deployment", "spec": {"template": {"spec": board}}})


def test_a_cron_and_an_evaluation_take_the_flags_of_a_job(arena):
    flags = "--name job --image a --gpus 1 --syncSource https://127.0.0.1:9/a --dry-run -o json x"
    cron = json.loads(arena(f"cron tfjob --schedule '0 30 2 * * ?' {flags}").stdout)["items"][0]
    assert (cron["kind"], cron["spec"]["schedule"]) == ("CronJob", "30 2 * * *")
    job = json.loads(arena(f"evaluate model --model-name m --model-path p --namespace team {flags}").stdout)["items"][0]
    assert (job["kind"], job["metadata"]["namespace"]) == ("Job", "team")
    main = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
    assert contains(job, {"containers": [main], "initContainers": [{"name": "init-code"}]})


@pytest.mark.parametrize(
    ("line", "notice"),
    [
        ("tf --logdir /a", "Without --tensorboard, no TensorBoard is started"),
        ("tf --tensorboard-image b", "Without --tensorboard, no TensorBoard is started"),
        ("tf --queue", "The job starts at once: --queue is for kube-queue"),
        ("spark --spark-version 4.0.0", "The image's own Spark runs"),
    ],
)
def test_a_flag_that_has_no_effect_by_itself_gets_a_notice(arena, line, notice):
    assert objects_and_notices(arena, f"{line} --image a 1")[1].startswith(f"Note: {notice}")


def test_gpu_topology_asks_for_alibabas_gpus_in_place_of_nvidias(arena):
    objects, _ = objects_and_notices(arena, "mpi --image a --gpus 2 --gputopology x")
    assert [contains(objects, {"limits": {name: "2"}}) for name in ("aliyun.com/gpu", "nvidia.com/gpu")] == [
        True,
        False,
    ]


def test_a_misspelt_flag_gets_the_right_one(arena):
    said = arena("submit tf --image a --image-pull-secrets=b --dry-run x", code=2).stderr
    assert re.search(r"--image-pull-secret\b", said)


@pytest.mark.parametrize(
    "line",
    [
        "list -A -T TF -o=yaml",
        "ls --allNamespaces=true --output wide",
        "get job -e -g --type=py -o json",
        "logs job -f -i worker-0 -c main -t 3 --timestamps -T tf",
        "log job --since 5m --tail=-1",
        "logs job --since-time 2026-01-01T00:00:00Z",
        "attach job -i worker-0 -c main -T tf",
        "del job other -T tf",
        "prune -s 1h -A",
        "top node -d -m e --metric -r=false -o json",
        "top node some-node --gpu-mode exclusive",
        "top job -A -T tf -r=false",
        "top job job -i worker-0",
        "data list --allNamespaces",
        "cron list -A",
        "cron get job -o yaml",
        "cron suspend job",
        "cron resume job",
        "cron del job",
        "evaluate ls -A",
        "evaluate get job -o json",
        "evaluate del job",
    ],
)
def test_the_other_commands_take_arenas_flags_and_go_to_the_cluster(arena, line):
    assert "No kubeconfig was found" in arena(line, code=None).stderr


def test_prune_needs_an_age(arena):
    assert "'--since'" in arena("prune -A", code=2).stderr


def test_the_one_command_that_we_lack_is_named_whatever_its_flags(arena):
    said = "Error: Oarlock does not have Arena's llm command. 'oarlock serve --help' shows how to serve a model.\n"
    assert arena("llm --name a --max-workers 2", code=2).stderr == said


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


def test_a_model_outside_the_output_folder_only_labels_the_job(cli):
    result = cli("submit tf --suspend -o json --model-name bert --model-source pvc://a/b x")
    assert "The job is only labelled modelName=bert" in result.stderr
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
        ("tfjob_role_sequence=boss", "settings: 'boss' is an unknown or repeated role"),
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
