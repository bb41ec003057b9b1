"""What is sent to a cluster, checked without one."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from oarlock import (
    Client,
    Elastic,
    Evaluation,
    InvalidInputError,
    InvalidJobError,
    Job,
    Mount,
    Placement,
    Resources,
    Role,
    RunPolicy,
    Schedule,
    Sync,
    TensorBoard,
)
from oarlock.backends.kubernetes.connection.access import open_api
from oarlock.backends.protocols import Cluster
from oarlock.core.records import decode
from oarlock.job.template import expand
from oarlock.runtime.kubernetes.records import DriverConfig
from tests.fragments import contains
from tests.support import roles
from tests.unit.operator_variables import RECORDS, job_and_variables


def objects(job=None, **fields):
    job = replace(job or Job(kind="pytorchjob", name="j", command="true"), **{"image": "image", **fields})
    return Client("kubernetes", notify=print).dry_run(job)


def replicas_of(root):
    roles = json.loads(root["metadata"]["annotations"]["oarlock/layout"])["roles"]
    return [(role, index) for role, count, *_ in roles for index in range(count)]


def as_the_operators(text, order):
    if len(order) == 1:
        return text.replace("127.0.0.1", "j-{}-{}".format(*order[0]))
    text = re.sub(r"j-(\d+)\.j-\w+", lambda host: "j-{}-{}".format(*order[int(host[1])]), text)
    return re.sub(r"a1-(\w+-\d+)\.j-\w+", r"j-\1", text)


@pytest.mark.parametrize("via", ["jobs", "driver"])
@pytest.mark.parametrize("case", RECORDS)
def test_each_pod_works_out_the_operators_variables(case, via):
    job, expected = job_and_variables(case)
    root, files, *_ = objects(job, via=via)
    order = replicas_of(root)
    for ordinal, (role, index) in enumerate(order):
        given = {"JOB_COMPLETION_INDEX": ordinal, "OARLOCK_ROLE": role, "OARLOCK_INDEX": index, "OARLOCK_ATTEMPT": 1}
        given |= {"OARLOCK_ROOT": "j", "OARLOCK_POD_IP": f"j-{role}-{index}", "PATH": os.defpath}
        given |= next(each.env for name, each in job.roles.items() if name.lower() == role)  # The pod's spec has these.
        script = files["data"]["variables.sh"] + "env"
        printed = subprocess.check_output(
            ["sh", "-c", script], env={key: str(each) for key, each in given.items()}, text=True
        )
        printed = as_the_operators(printed, order)
        assert dict(line.split("=", 1) for line in printed.splitlines()).items() >= expected[f"{role}-{index}"].items()


@pytest.mark.parametrize(
    ("fields", "driven"),
    [
        (
            {"roles": roles(master=1, worker=3), "run": RunPolicy(running_timeout="1h", clean_task_policy="Running")},
            False,
        ),
        ({"kind": "tfjob", "roles": roles(chief=1, worker=2, ps=1)}, False),
        ({"kind": "tfjob", "roles": roles(worker=2, ps=1), "resources": Resources(gpus=1)}, True),
        ({"roles": {"master": Role(image="other"), "worker": Role()}}, True),
        ({"roles": roles(worker=2), "elastic": Elastic()}, True),
        ({"run": RunPolicy(retry=1)}, True),
        ({"roles": roles(master=1, worker=3), "command": None, "args": []}, False),
        ({"kind": "tfjob", "roles": roles(worker=3), "command": None, "args": []}, False),
        ({"kind": "tfjob", "roles": roles(worker=3, ps=1), "command": None, "args": []}, True),
        ({"roles": roles(master=1, worker=3), "command": "$(RANK)", "conventions": "kubernetes"}, False),
        (
            {"kind": "paddle", "roles": roles(worker=2), "command": "$(PADDLE_MASTER)", "conventions": "kubernetes"},
            True,
        ),
        ({"run": RunPolicy(starting_timeout="1m")}, True),
        ({"run": RunPolicy(stall_timeout="1m")}, True),
        ({"run": RunPolicy(stall_timeout="0")}, False),
    ],
)
def test_a_driver_is_used_only_where_one_job_cannot_do(fields, driven):
    spec = objects(**fields)[0]["spec"]["template"]["spec"]
    assert (spec.get("serviceAccountName") == "oarlock-driver") == driven


@pytest.mark.parametrize("via", ["jobs", "driver", "operator"])
def test_the_objects_do_not_grow_with_the_replica_count(via):
    small, large = (len(json.dumps(objects(via=via, roles=roles(master=1, worker=count)))) for count in (100, 9000))
    assert large - small < 50


@pytest.mark.parametrize("via", ["jobs", "driver", "operator"])
def test_variables_are_in_no_config_map_and_git_credentials_only_in_a_secret(via):
    sent = objects(via=via, env={"KEY": "value-of-key"}, sync=Sync(source="https://me:hunter2@example.org/a.git"))
    assert "hunter2" not in json.dumps([each for each in sent if each["kind"] != "Secret"])
    assert "value-of-key" not in json.dumps([each for each in sent if each["kind"] == "ConfigMap"])


def kubelets_variables(container, fields):
    variables = {}
    for each in container["env"]:
        source = each.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        variables[each["name"]] = str(fields[source.split("/")[-1].strip("']")]) if source else each["value"]
        value = variables[each["name"]]
        variables[each["name"]] = expand(value[fields["index"]] if isinstance(value, list) else value, variables)
    return variables


@pytest.mark.parametrize("via", ["jobs", "driver"])
@pytest.mark.parametrize("case", RECORDS)
def test_a_container_with_no_command_has_them_declared(case, via):
    job, expected = job_and_variables(case)
    root, *others = objects(job, via=via, command=None, args=[])
    secret = next(each for each in others if each["kind"] == "Secret")
    stored, order = secret["data"].get("orders.json"), replicas_of(root)
    config = stored and decode(DriverConfig, json.loads(base64.b64decode(stored)))
    for ordinal, (role, index) in enumerate(order):
        pod = config.templates[role] if config else root["spec"]["template"]
        fields = {"job-completion-index": ordinal, "role": role, "index": index, "attempt": 1, "try": 0}
        fields |= {"job-name": "j", "status.podIP": f"j-{role}-{index}"}
        (container,) = pod["spec"]["containers"]
        variables = {key: as_the_operators(each, order) for key, each in kubelets_variables(container, fields).items()}
        assert "command" not in container
        assert variables.items() >= expected[f"{role}-{index}"].items()


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"image": None}, "image"),
        ({"labels": {"oarlock/job": "x"}}, "labels.oarlock/job"),
        ({"mounts": [Mount(claim="a", path="/oarlock")]}, "mounts[0]"),
        ({"mounts": [Mount(file="missing")]}, "mounts[0]"),
        ({"requirements": "missing"}, "requirements"),
        ({"sync": Sync(source="local/folder")}, "sync.source"),
        ({"placement": Placement(role_sequence=["boss"])}, "placement.role_sequence[0]"),
        ({"via": "operator", "run": RunPolicy(starting_timeout="1m")}, "run.starting_timeout"),
        ({"via": "operator", "run": RunPolicy(stall_timeout="1m")}, "run.stall_timeout"),
        ({"command": None, "args": [], "run": RunPolicy(stall_timeout="1m")}, "run.stall_timeout"),
        ({"kind": "tfjob", "roles": roles(worker=9000)}, "roles.worker.replicas"),
    ],
)
def test_what_a_cluster_cannot_honour_is_refused(fields, field):
    with pytest.raises(InvalidJobError) as caught:
        objects(**fields)
    assert caught.value.field == field


def test_an_elastic_policy_that_would_crash_the_operator_is_never_sent():
    with pytest.raises(InvalidJobError, match="needs workers"):
        objects(via="operator", roles=roles(master=1), elastic=Elastic())
    root, *_ = objects(via="operator", roles=roles(worker=1), elastic=Elastic())
    assert root["spec"]["elasticPolicy"] == {"minReplicas": 1, "maxReplicas": 1, "rdzvBackend": "c10d"}


def test_an_ssh_key_is_mounted_only_where_the_code_is_cloned():
    root, *_ = objects(sync=Sync(source="ssh://git@example.org/a.git", ssh_secret="keys"))
    pod, mount = root["spec"]["template"]["spec"], {"mountPath": "/etc/git-secret"}
    command = {"name": "GIT_SSH_COMMAND", "value": "ssh -i /oarlock/ssh/key *"}
    assert contains(pod["volumes"], {"secret": {"secretName": "keys", "defaultMode": 0o400}})
    assert contains(pod["initContainers"], {"volumeMounts": [mount], "env": [command]})
    assert not contains(pod["containers"], mount)


def test_an_evaluation_with_no_command_has_its_results_read_from_their_volume():
    def evaluation(metrics_path):
        notices, settings = [], Evaluation(model_name="m", model_path="p", metrics_path=metrics_path)
        job = Job(kind="evaluatejob", image="a", args=[], evaluation=settings, mounts=[Mount(claim="a", path="/data")])
        root, *_ = Client("kubernetes", notify=notices.append).dry_run(job)
        return root, any(each.startswith("No results will be kept") for each in notices)

    reader = {
        "restartPolicy": "Always",
        "volumeMounts": [{"mountPath": "/data", "readOnly": True}],
        "env": [{"name": "METRICS_PATH", "value": "/data/out"}],
    }
    root, is_warned = evaluation("/data/out")
    assert (contains(root, {"initContainers": [reader]}), is_warned) == (True, False)
    root, is_warned = evaluation("/elsewhere")
    assert (contains(root, {"initContainers": []}), is_warned) == (False, True)


@pytest.mark.parametrize(
    ("via", "account"), [("jobs", "oarlock-cron"), ("operator", "oarlock-cron-pytorchjobs.kubeflow.org")]
)
def test_a_crons_ticks_run_under_an_account_for_the_kind_that_they_create(via, account):
    cronjob, *_ = objects(via=via, schedule=Schedule(cron="@daily"))
    assert cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["serviceAccountName"] == account


def test_a_toleration_that_is_given_twice_is_sent_once():
    everything = {"operator": "Exists"}
    root, *_ = objects(
        template={"spec": {"tolerations": [everything]}},
        roles={"master": Role(template={"spec": {"tolerations": [everything]}})},
    )
    assert root["spec"]["template"]["spec"]["tolerations"][1:] == [everything]


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.sampled_from(["a", "", "https://127.0.0.1:1", "http://[", "a b"])
)
WORDS = "name cluster user context server namespace token exec command client-key tokenFile auth-provider"
ANY = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS.split()), inner, max_size=3),
)
SECTIONS = {
    f"{name}s": ANY | st.builds(lambda body, name=name: [{"name": "a", name: body}], ANY | st.just(usual))
    for name, usual in {"context": {"cluster": "a", "user": "a"}, "cluster": {"server": "host"}, "user": {}}.items()
}


@given(
    st.binary()
    | st.fixed_dictionaries({"current-context": st.just("a") | ANY, **SECTIONS}).map(
        lambda each: json.dumps(each).encode()
    )
)
def test_any_kubeconfig_gives_a_cluster_or_our_error(content):
    Path("config").write_bytes(content)
    try:
        assert open_api(Cluster("config")).namespace
    except InvalidInputError as error:
        assert "config" in str(error) or "context" in str(error)


def test_no_error_shows_a_line_of_the_kubeconfig():
    Path("config").write_text("users:\n- user: {token: 'hunter2}\n")
    with pytest.raises(InvalidInputError, match=r"config:\d+: is not valid YAML") as caught:
        Client(kubeconfig="config").list()
    assert "hunter2" not in str(caught.value)


ON_A_CLAIM = Evaluation(model_name="m", model_path="m", metrics_path="/data/results")


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "mpijob"},
        {"via": "driver"},
        {"tensorboard": TensorBoard(enabled=True)},
        {"schedule": Schedule(cron="@daily")},
        {"kind": "evaluatejob", "evaluation": ON_A_CLAIM},
        {"kind": "evaluatejob", "evaluation": ON_A_CLAIM, "command": None, "args": []},
    ],
    ids=lambda fields: "-".join(fields),
)
def test_every_file_that_a_pod_mounts_is_in_its_config_map(fields):
    made = objects(mounts=[Mount(claim="data", path="/data")], **fields)
    config_maps = {each["metadata"]["name"]: each["data"] for each in made if each["kind"] == "ConfigMap"}
    sources = [source for each in made for source in config_map_sources(each)]
    mounted = {(source["name"], item["key"]) for source in sources for item in source["items"]}
    assert mounted
    assert [(name, key) for name, key in mounted if key not in config_maps[name]] == []


def config_map_sources(value):
    if isinstance(value, dict) and "configMap" in value:
        yield value["configMap"]
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from config_map_sources(each)
