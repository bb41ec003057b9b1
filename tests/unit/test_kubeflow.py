import copy
import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from oarlock import (
    Client,
    Elastic,
    InvalidInputError,
    InvalidJobError,
    Job,
    Mount,
    Resources,
    RunPolicy,
    TensorBoard,
    dump_job,
    job_from_kubeflow,
    kubeflow_defaults,
    kubeflow_manifest,
    load_job,
    load_jobs,
)
from oarlock.job.template import escape_references, expand
from tests.manifests import KUBEFLOW_FILES, OWN_FOLDER, OWN_KUBEFLOW_FILES, from_field, resource, role, save
from tests.support import RUNS, found_or_skipped, quiet, recorded_or_skipped
from tests.unit.damaged_files import assert_gives_a_job_or_our_error, damaged


def bare(kind="PaddleJob", field="paddleReplicaSpecs", roles=("Worker",), containers=({"name": "paddle"},), **spec):
    specs = {name: {"template": {"spec": {"containers": list(containers)}}} for name in roles}
    return {"kind": kind, "spec": {field: specs, **spec}}


@pytest.mark.parametrize(
    ("kind", "field", "container", "policy", "port"),
    [
        ("TFJob", "tfReplicaSpecs", "tensorflow", "Never", ("tfjob-port", 2222)),
        ("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "OnFailure", ("pytorchjob-port", 23456)),
        ("XGBoostJob", "xgbReplicaSpecs", "xgboost", "Never", ("xgboostjob-port", 9999)),
        ("PaddleJob", "paddleReplicaSpecs", "paddle", "OnFailure", ("master", 36543)),
        ("JAXJob", "jaxReplicaSpecs", "jax", "Never", ("jaxjob-port", 6666)),
    ],
)
def test_the_defaults_of_each_kind(kind, field, container, policy, port):
    given = bare(kind, field, ["wORKER"], [{"name": "first"}, {"name": container}])
    before = copy.deepcopy(given)
    filled = kubeflow_defaults(given)
    containers = [{"name": "first"}, {"name": container, "ports": [{"name": port[0], "containerPort": port[1]}]}]
    assert filled["spec"][field] == {
        "Worker": {"replicas": 1, "restartPolicy": policy, "template": {"spec": {"containers": containers}}}
    }
    assert filled["spec"]["runPolicy"] == {"cleanPodPolicy": "None"}
    assert filled["spec"].get("nprocPerNode") == ("auto" if kind == "PyTorchJob" else None)
    assert given == before
    assert kubeflow_defaults(filled) == filled


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        ([], [("master", 36543)]),
        ([("other", 1)], [("other", 1), ("master", 36543)]),
        ([("master", 7), ("other", 1)], [("master", 7), ("other", 1)]),
    ],
)
def test_the_port_goes_on_the_first_container_unless_it_has_one_of_that_name(ports, expected):
    first = {"name": "a", "ports": [{"name": name, "containerPort": number} for name, number in ports]}
    roles = kubeflow_defaults(bare(roles=["MASTER"], containers=[first, {"name": "b"}]))["spec"]["paddleReplicaSpecs"]
    first, second = roles["Master"]["template"]["spec"]["containers"]
    assert ([tuple(port.values()) for port in first["ports"]], second) == (expected, {"name": "b"})


@pytest.mark.parametrize("kind", ["PaddleJob", "PyTorchJob"])
@pytest.mark.parametrize(
    ("policy", "bounds"),
    [
        ({}, (3, 3)),
        ({"minReplicas": 2}, (2, 2)),
        ({"maxReplicas": 5}, (5, 5)),
        ({"minReplicas": 1, "maxReplicas": 4}, (1, 4)),
    ],
)
def test_elastic_bounds(kind, policy, bounds):
    filled = kubeflow_defaults(resource(kind, Worker=role(3), elasticPolicy=policy))["spec"]["elasticPolicy"]
    assert (filled["minReplicas"], filled["maxReplicas"]) == bounds


def test_the_flat_layout_is_the_same_job():
    policy = {"cleanPodPolicy": "All", "backoffLimit": 2, "activeDeadlineSeconds": 60, "ttlSecondsAfterFinished": 5}
    worker = role(policy="OnFailure", command="true")
    flat = resource("TFJob", Worker=worker, **policy) | {"apiVersion": "kubeflow.org/v1beta2"}
    job = job_from_kubeflow(flat)
    assert job == job_from_kubeflow(resource("TFJob", Worker=worker, runPolicy=policy))
    assert job.run == RunPolicy(
        clean_task_policy="All", backoff_limit=2, running_timeout="60s", ttl_after_finished="5s"
    )


def comparable(manifest):
    """Even out what Kubernetes and the operator take as the same: a number or its text, and a default or none."""

    def plain(value):
        if isinstance(value, list):
            return [plain(each) for each in value]
        if not isinstance(value, dict):
            return str(value)
        if "limits" in value:
            value = value | {"requests": value["limits"] | value.get("requests", {})}
        return {key: plain(each) for key, each in value.items() if (key, each) != ("rdzvBackend", "c10d")}

    return plain(kubeflow_defaults(manifest, notify=quiet))


def there_and_back(file):
    Path("ours.yaml").write_text(dump_job(load_job(file, notify=quiet)))
    return kubeflow_manifest(load_job("ours.yaml"), notify=quiet)


RECORDED = [file for file in sorted(RUNS.glob("*/*/job.yaml")) if not re.search("no-worker$", file.parent.name)]


@pytest.mark.parametrize(
    "file",
    OWN_KUBEFLOW_FILES + found_or_skipped(KUBEFLOW_FILES) + recorded_or_skipped(RECORDED),
    ids=lambda file: file and f"{file.parent.name}/{file.name}",
)
def test_to_our_format_and_back_loses_nothing(file):
    assert comparable(there_and_back(file)) == comparable(yaml.safe_load(file.read_text()))


@pytest.mark.parametrize(
    ("name", "kind", "counts", "fields"),
    [
        ("tensorflow", "tfjob", {"chief": 1, "worker": 3, "ps": 2, "evaluator": 1}, {"dynamic_workers": True}),
        ("tensorflow-all-workers", "tfjob", {"worker": 2}, {"success_policy": "AllWorkers", "command": None}),
        ("pytorch-elastic", "pytorchjob", {"worker": 4}, {"env": {"CORPUS": "small"}}),
        ("xgboost", "xgboostjob", {"master": 1, "worker": 2}, {"args": ["--depth=4"]}),
        ("paddle", "paddlejob", {"master": 1, "worker": 2}, {"image": "example.org/clicks:1"}),
        ("jax", "jaxjob", {"worker": 4}, {"command": ["python", "fit.py"]}),
        ("mpi", "mpijob", {"launcher": 1, "worker": 3}, {"image": "example.org/ring:1"}),
    ],
)
def test_each_kinds_manifest_gives_its_job_by_both_routes(name, kind, counts, fields):
    file = OWN_FOLDER / f"kubeflow/{name}.yaml"
    job, client = load_job(file, notify=quiet), Client("kubernetes", notify=quiet)
    assert (job.kind, {name: each.replicas for name, each in job.roles.items()}) == (kind, counts)
    assert {field: getattr(job, field) for field in fields} == fields
    roots = [client.dry_run(replace(job, via=via))[0]["kind"] for via in ("jobs", "operator")]
    assert roots == ["Job", yaml.safe_load(file.read_text())["kind"]]


def test_a_manifest_that_has_everything_comes_back_the_same():
    variables = [{"name": "A", "value": "1"}, from_field("IP", "status.podIP"), {"name": "B", "value": "$(IP) $$"}]
    main = {
        "args": ["--rank=$(RANK)"],
        "env": variables,
        "ports": [{"name": "pytorchjob-port", "containerPort": 1, "hostPort": 1}, {"name": "web", "containerPort": 2}],
        "resources": {
            "requests": {"cpu": 1, "memory": "1Gi"},
            "limits": {"memory": "2Gi", "nvidia.com/gpu": 1, "a/b": 2},
        },
        "securityContext": {},
        "readinessProbe": {"tcpSocket": {"port": 2}},
    }
    pod = {
        "containers": [{"name": "side", "image": "other"}],
        "volumes": [{"name": "a", "emptyDir": {}}],
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": {}}]}},
        "nodeSelector": {"a": "b"},
        "schedulerName": "volcano",
    }
    manifest = resource(
        metadata={
            "namespace": "team",
            "labels": {"kueue.x-k8s.io/queue-name": "q", "a": "b"},
            "annotations": {"c": "d"},
        },
        nprocPerNode="gpu",
        elasticPolicy={"rdzvConf": [{"key": "a", "value": "b"}], "metrics": [{"type": "Pods"}], "rdzvPort": 5},
        runPolicy={"suspend": True, "backoffLimit": 6, "schedulingPolicy": {"queue": "a"}, "managedBy": "a/b"},
        Master=role(pod=pod, **main),
        Worker=role(
            2,
            policy="ExitCode",
            name="main",
            command=["a"],
            args=["b"],
            workingDir="/w",
            pod={"schedulerName": "volcano"},
            resources={"limits": {"nvidia.com/gpu": 2}},
        ),
    )
    assert comparable(there_and_back(save(manifest))) == comparable(manifest)


def test_a_job_of_ours_becomes_a_manifest_and_what_that_cannot_hold_is_named():
    notices = []
    job = Job(
        kind="xgboost",
        name="a",
        image="image",
        command="echo $(date) $$",
        code=".",
        mounts=[Mount(claim="data", path="/data"), Mount(file="/etc/hosts")],
        tensorboard=TensorBoard(enabled=True),
        resources=Resources(cpu=2),
    )
    manifest = kubeflow_manifest(job, notify=notices.append)
    pod = manifest["spec"]["xgbReplicaSpecs"]["Master"]["template"]["spec"]
    assert [expand(word, {"date": "no"}) for word in pod["containers"][0]["command"]] == ["sh", "-c", "echo $(date) $$"]
    assert {"claimName": "data"} in [volume.get("persistentVolumeClaim") for volume in pod["volumes"]]
    assert "configMap" not in json.dumps(manifest)
    assert "code, mounted files and tensorboard" in notices[0]
    assert "DMLC_TRACKER_URI" in notices[1]


def test_pytorchs_own_fields():
    policy = {"nProcPerNode": 2, "maxRestarts": 1, "rdzvConf": [], "standalone": True}
    job = job_from_kubeflow(resource(Worker=role(2, command="torchrun a"), elasticPolicy=policy))
    assert job.nproc_per_node == "2"
    assert job.elastic == Elastic(min_replicas=2, max_replicas=2, max_restarts=1, standalone=True)


def test_nproc_per_node_is_read_under_its_new_name_too():
    assert job_from_kubeflow(resource(Master=role(command="torchrun a"), nprocPerNode="3")).nproc_per_node == "3"


def test_paddles_elastic_policy_gets_a_notice():
    notices = []
    job = job_from_kubeflow(
        resource("PaddleJob", Worker=role(command="a"), elasticPolicy={"maxReplicas": 2}), notify=quiet
    )
    Client("kubernetes", notify=notices.append).dry_run(job)
    assert "A paddlejob's elasticPolicy has no effect, here or under Kubeflow's operator." in notices


MANIFEST = """\
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: job}
spec:
  runPolicy: {cleanPodPolicy: None}
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          volumes: [{name: a, configMap: {name: a, defaultMode: 0644, optional: yes}}]
          containers:
          - name: paddle
            image: image
            command: [sleep, 010]
            env: [{name: A, value: 1.10}]
            resources:
              limits: {memory: 1Gi}
"""


def load(text):
    notices = []
    Path("job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_jobs("job.yaml", notify=notices.append), notices


def test_the_field_gives_a_value_its_type():
    (job,), _ = load(MANIFEST)
    assert (job.command, job.env) == (["sleep", "010"], {"A": "1.10"})
    assert job.template["spec"]["volumes"][0]["configMap"] == {"name": "a", "defaultMode": 0o644, "optional": True}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n# only this\n---\n{text}---\n",
        lambda text: text.replace("PaddleJob", "paddlejob").replace("Worker", "worker").replace("Never", "never"),
        lambda text: text.replace("restartPolicy", "RestartPolicy").replace("kind:", "Kind:"),
        lambda text: text + "status: {conditions: []}\n",
        lambda text: "apiVersion: v1\nkind: List\nitems:\n- " + text.replace("\n", "\n  "),
    ],
)
def test_a_file_as_people_save_it_is_the_same_job(saved):
    assert load(saved(MANIFEST)) == load(MANIFEST)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kind: PaddleJob", "kind: Deployment", r"2: kind: 'Deployment' is not a kind of job .* Apply it with kubectl"),
        ("kind: PaddleJob", "kind: PadleJob", r"2: kind: .* Did you mean 'PaddleJob'\?"),
        ("org/v1", "org/v2", r"1: apiVersion: .* Did you mean 'kubeflow.org/v1'\?"),
        ("replicas: 2", "replicas: 2\n      replicas: 3", r"9: 'replicas' is already on line 8"),
        ("    Worker:", "    worker: {}\n    Worker:", r"8: spec.paddleReplicaSpecs.Worker: is a second spelling"),
        ("Worker:", "Wroker:", r"7: spec.paddleReplicaSpecs.Wroker: .* Did you mean 'Worker'\?"),
        ("Never", "OnFailur", r"9: spec.paddleReplicaSpecs.Worker.restartPolicy: .* Did you mean 'OnFailure'\?"),
        ("None}", "Runing}", r"5: spec.runPolicy.cleanPodPolicy: .* Did you mean 'Running'\?"),
        ("None}", "None, backoffLimit: -1}", r"5: spec.runPolicy.backoffLimit: -1 is not allowed"),
        ("spec:\n  run", "spec:\n  activeDeadlineSeconds: 0\n  run", r"5: spec.activeDeadlineSeconds: 0 is too few"),
        ("spec:\n  run", "spec:\n  elasticPolicy:\n    minReplicas: 3\n    maxReplicas: 2\n  run", r"6: .*3 is above"),
        (
            "  paddleReplicaSpecs:\n    Worker",
            "  elasticPolicy: {}\n  paddleReplicaSpecs:\n    Master",
            "6: .*no Worker",
        ),
        ("replicas: 2", "replicas: -2", r"8: spec.paddleReplicaSpecs.Worker.replicas: -2 is not allowed"),
        ("replicas: 2", "replicas: two", r"8: .*'two' is not a whole number"),
        ("1Gi", "1m", r"19: .*containers\[0\].resources.limits.memory: .* Did you mean '1Mi'\?"),
        ("[sleep, 010]", "sleep 1", r"16: .*command: 'sleep 1' is not a list"),
        ("{name: job}", "{name: job", r"4: is not valid YAML or JSON"),
        ("name: job", "name: Job_1", r"3: metadata.name: .* Try 'job-1'"),
        ("paddleReplicaSpecs", "tfReplicaSpecs", r"6: spec.tfReplicaSpecs: .* Write paddleReplicaSpecs"),
    ],
)
def test_bad_input_names_the_file_the_line_and_the_fix(old, new, message):
    with pytest.raises(InvalidInputError, match=f"^job.yaml:{message}"):
        load(MANIFEST.replace(old, new))


def test_a_field_that_the_crd_does_not_know_gets_a_warning():
    jobs, notices = load(MANIFEST.replace("image: image", "image: image\n            imagePullPolcy: Never"))
    assert jobs == load(MANIFEST)[0]
    assert notices == [
        "job.yaml:16: spec.paddleReplicaSpecs.Worker.template.spec.containers[0].imagePullPolcy: is not a field of the "
        "PaddleJob CRD, so it is left out. Did you mean 'imagePullPolicy'?"
    ]


def test_in_a_job_file_such_a_field_is_an_error():
    with pytest.raises(InvalidJobError, match=r"job.yaml:4: template.spec.hostNetwrok: .* 'hostNetwork'"):
        load("version: 1\nkind: jax\ncommand: a\ntemplate: {spec: {hostNetwrok: true}}")


WHOLE = resource(
    elasticPolicy={"rdzvConf": [{"key": "a"}]},
    runPolicy={"backoffLimit": 1},
    Worker=role(
        2,
        command="true",
        env=[from_field("A", "metadata.name"), {"name": "B", "value": "b"}],
        volumeMounts=[{"name": "a", "mountPath": "/tmp"}],
        resources={"limits": {"cpu": 1}},
        pod={
            "volumes": [{"name": "a", "emptyDir": {}}],
            "containers": [{"name": "b", "image": "b", "env": [{"name": "C"}]}],
        },
    ),
)


@given(
    damaged(WHOLE)
    | damaged(WHOLE["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]).map(
        lambda pod: WHOLE | {"spec": {"pytorchReplicaSpecs": {"Master": {"template": {"spec": pod}}}}}
    )
)
def test_any_manifest_gives_a_job_or_our_error(manifest):
    assert_gives_a_job_or_our_error(manifest)


@given(st.text("$()AB "))
def test_literal_text_survives_expansion(text):
    assert expand(escape_references(text), {"A": "expanded", "": "expanded"}) == text


@pytest.mark.parametrize(
    ("text", "expanded"),
    [("$(A)$(A)", "11"), ("$(B)", "$(B)"), ("$$(A)", "$(A)"), ("$$$(A)", "$1"), ("$A $(A", "$A $(A"), ("$(C)", "$(A)")],
)
def test_expansion_is_the_kubelets(text, expanded):
    assert expand(text, {"A": "1", "C": "$(A)"}) == expanded
