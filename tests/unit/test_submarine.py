import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import (
    Client,
    InvalidInputError,
    InvalidJobError,
    Resources,
    Sync,
    job_from_submarine,
    kubeflow_manifest,
    load_job,
    submarine_selector,
)
from oarlock.backends.kubernetes.modes.driver import sample_pods
from oarlock.formats.submarine import parse_resources
from tests.manifests import OWN_FOLDER, SUBMARINE_FILES, experiment, save
from tests.support import found_or_skipped, quiet
from tests.unit.damaged_files import assert_gives_a_job_or_our_error, damaged


@pytest.mark.parametrize(
    ("framework", "kind", "field", "roles"),
    [
        ("TensorFlow", "TFJob", "tfReplicaSpecs", {"Worker": "Worker", "Ps": "PS"}),
        ("tensorflow", "TFJob", "tfReplicaSpecs", {"worker": "Worker", "PS": "PS"}),
        ("PYTORCH", "PyTorchJob", "pytorchReplicaSpecs", {"Master": "Master", "Worker": "Worker"}),
        ("XGBoost", "XGBoostJob", "xgbReplicaSpecs", {"Master": "Master"}),
    ],
)
def test_the_framework_selects_the_kind(framework, kind, field, roles):
    spec = experiment(meta={"framework": framework}, roles={name: {} for name in roles})
    manifest = kubeflow_manifest(job_from_submarine(spec), notify=quiet)
    assert (manifest["kind"], list(manifest["spec"][field])) == (kind, list(roles.values()))
    assert {each["restartPolicy"] for each in manifest["spec"][field].values()} == {"OnFailure"}
    assert manifest["spec"]["runPolicy"]["backoffLimit"] == 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cpu=1,memory=1024M,nvidia.com/gpu=1", Resources(cpu="1", memory="1024M", memory_limit="2048M", gpus=1)),
        (" CPU = 500m , memory=1Gi, ", Resources(cpu="500m", memory="1Gi", memory_limit="2Gi")),
        ("memory=1.5G,gpu=2", Resources(memory="1.5G", memory_limit="3G", gpus=2)),
        ("memory=50M,amd.com/gpu=1", Resources(memory="50M", memory_limit="100M", devices={"amd.com/gpu": "1"})),
        (None, Resources()),
    ],
)
def test_resource_strings(text, expected):
    assert job_from_submarine(experiment(roles={"Master": {"resources": text}})).resources == expected


def test_a_roles_command_image_and_variables_replace_the_experiments():
    own = {"cmd": "own  $(A)", "image": "own", "envVars": {"B": 2}, "replicas": 2, "name": "unused"}
    job = job_from_submarine(experiment(meta={"envVars": {"A": "1"}}, roles={"Master": {}, "Worker": own}))
    master, worker = job.roles.values()
    assert (job.command, master.command, master.env) == (["python", "train.py"], None, {"A": "1"})
    assert (worker.command, worker.image, worker.env, worker.replicas) == (["own", "$(A)"], "own", {"B": "2"}, 2)
    assert job.env["JOB_ID"] == "$(OARLOCK_JOB)"


def test_git_code_in_both_of_its_shapes():
    old = job_from_submarine(experiment(code={"syncMode": "git", "url": "ssh://git@example.org/a.git"}))
    assert old.sync == Sync(
        source="ssh://git@example.org/a.git", root="/code", folder="current", ssh_secret="git-creds"
    )
    git = {"url": "https://example.org/a.git", "branch": "b", "username": "m e", "password": "p@$$", "trustCerts": True}
    job = job_from_submarine(experiment(code={"git": git}))
    pod = kubeflow_manifest(job, notify=quiet)["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]
    step, main = (
        {each["name"]: each["value"] for each in pod[key][0]["env"]} for key in ("initContainers", "containers")
    )
    assert (step["GIT_SYNC_USERNAME"], step["GIT_SYNC_PASSWORD"], step["GIT_SSL_NO_VERIFY"]) == ("m e", "p@$$$", "true")
    assert (main["CODE_PATH"], "GIT_SYNC_PASSWORD" in main) == ("/code", False)
    assert "--branch=b" in pod["initContainers"][0]["command"][2]


def test_the_selector_for_either_generation_of_operator():
    spec = experiment(meta={"experimentId": "experiment-1647192232698-0001"})
    assert submarine_selector(spec) == "training.kubeflow.org/job-name=experiment-1647192232698-0001"
    assert submarine_selector(spec, legacy=True) == f"job-name={job_from_submarine(spec).name}"
    assert submarine_selector(experiment()) == "training.kubeflow.org/job-name=job"


@pytest.mark.parametrize(("worker", "templates"), [({}, 1), ({"resources": "cpu=100m"}, 2)])
def test_the_selector_finds_the_pods_of_every_role(worker, templates):
    spec = experiment("true", roles={"Master": {}, "Worker": worker})
    objects = Client("kubernetes", notify=quiet).dry_run(job_from_submarine(spec))
    pods = sample_pods(objects) if worker else [objects[0]["spec"]["template"]]
    key, value = submarine_selector(spec).split("=")
    assert [pod["metadata"]["labels"][key] for pod in pods] == [value] * templates


@pytest.mark.parametrize(
    ("fields", "notice"),
    [
        ({"meta": {"namespace": "a"}}, "meta.namespace: is not used"),
        ({"meta": {"name": "1_a"}}, "meta.name: cannot be a job's name as it is, so the job is 'job-1-a'"),
        ({"command": "cd a && b"}, "meta.cmd: is split at spaces and read by no shell"),
        ({"environment": {"name": "a"}}, "environment.name: is left out"),
        ({"experimentHandlerSpec": {"HDFS_HOST": "a"}}, "experimentHandlerSpec: is left out"),
        ({"code": {"syncMode": "HDFS", "url": "a"}}, "code.syncMode: 'HDFS' fetches nothing"),
        ({"meta": {"envVar": {}}}, "meta.envVar: is not a field of an ExperimentSpec"),
    ],
)
def test_what_does_not_carry_over_is_named(fields, notice):
    notices = []
    job_from_submarine(experiment(**fields), notify=notices.append)
    assert [each[: len(notice)] for each in notices] == [notice]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"meta": {"framework": "fooframework"}}, "3: meta.framework: .* Use tensorflow, pytorch or xgboost"),
        ({"meta": {"framework": "tf"}}, "3: meta.framework: 'tf' is not a supported"),
        ({"meta": {"framework": "paddle"}}, "3: meta.framework: 'paddle' is not a supported"),
        ({"meta": {"name": None}}, "2: meta.name: is missing"),
        ({"command": None}, "4: meta.cmd: is missing"),
        ({"roles": {"foo": {}}}, "8: spec.foo: 'foo' is not a role"),
        ({"roles": {"Master": {}, "master": {}}}, "9: spec.master: is a second spelling"),
        ({"roles": {"Master": {"resources": "cpu"}}}, "9: spec.Master.resources: 'cpu' is not NAME=AMOUNT"),
        ({"roles": {"Master": {"resources": "cpus=1"}}}, "9: spec.Master.resources: 'cpus' is not a resource"),
        ({"roles": {"Master": {"resources": "cpu=x"}}}, "9: spec.Master.resources: 'x' is not a number of CPUs"),
        ({"roles": {"Master": {"resources": "memory=1GB"}}}, "9: spec.Master.resources: .* Did you mean '1Gi'"),
        ({"code": {"syncMode": "git"}}, "9: code.git.url: is missing"),
    ],
)
def test_bad_input_names_the_file_the_line_and_the_fix(fields, message):
    with pytest.raises(InvalidJobError, match=f"^job.yaml:{message}"):
        load_job(save(experiment(**fields)))


def test_an_environment_that_is_not_stored_leaves_the_specs_own_image():
    notices = []
    job = load_job(save(experiment(environment={"name": "absent", "image": "own"})), notify=notices.append)
    assert (job.image, notices) == (
        "own",
        ["job.yaml:6: environment.name: is left out: no stored environment is named 'absent'."],
    )


def test_a_json_spec_gives_each_role_its_own_resources():
    job = load_job(OWN_FOLDER / "submarine/tensorflow.json", notify=quiet)
    assert (job.name, job.kind, job.image, job.sync.branch) == ("flowers", "tfjob", "example.org/flowers:3", "next")
    assert (job.env["SEED"], job.annotations) == ("7", {"submarine-experiment-tags": "vision,nightly"})
    assert {name: (role.replicas, role.resources) for name, role in job.roles.items()} == {
        "ps": (1, Resources(cpu="1", memory="256M", memory_limit="512M")),
        "worker": (2, Resources(cpu="2", memory="1G", memory_limit="2G", gpus=1)),
    }


@pytest.mark.parametrize("file", found_or_skipped(SUBMARINE_FILES), ids=lambda file: file and file.name)
def test_submarines_own_files_convert(file):
    manifest = kubeflow_manifest(load_job(file, notify=quiet), notify=quiet)
    assert manifest["kind"].removesuffix("Job").replace("TF", "TensorFlow").lower() in file.read_text().lower()


@given(st.text("cpumeory=, 1.G/") | st.text())
def test_any_resource_string_gives_amounts_or_our_error(text):
    try:
        amounts = parse_resources(text)
    except InvalidInputError as error:
        assert "\n" not in str(error)
    else:
        assert parse_resources(",".join(map("=".join, amounts.items()))) == amounts


@given(
    damaged(
        experiment(
            meta={"envVars": {"A": "b"}, "tags": ["a"]},
            roles={"Master": {"resources": "cpu=1", "resourceMap": {"memory": "1G"}, "replicas": 1}},
            code={"syncMode": "git", "git": {"url": "https://127.0.0.1:9/a", "username": "a"}},
        )
    )
)
def test_any_spec_gives_a_job_or_our_error(spec):
    assert_gives_a_job_or_our_error(spec)
