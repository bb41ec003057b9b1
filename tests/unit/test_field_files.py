"""Job files as people publish them. Each in tests/data/manifests/field says in its first line what once went wrong."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from oarlock import Client, InvalidJobError, Job, Pod, Role, SparkJobBuilder, Sync, kubeflow_manifest, load_job
from oarlock.backends.kubernetes.modes.driver import sample_pods
from oarlock.frameworks.planning import make_plan
from oarlock.job.plan import SCRIPTS
from tests.manifests import OWN_FOLDER, application, resource, role, save
from tests.support import oarlock, quiet, write_files

FIELD = OWN_FOLDER / "field"
QUEUE = "kueue.x-k8s.io/queue-name"


def dry_run(job, notify=quiet):
    return Client("kubernetes", notify=notify).dry_run(job)


def pods(job):
    return [pod["spec"] for pod in sample_pods(dry_run(replace(job, via="driver")))]


def load(*documents, **options):
    return load_job(save(*documents), notify=quiet, **options)


def test_an_empty_quantity_asks_for_a_number():
    advice = r"gpu: has no value. Give it one, such as 1, or remove it.$"
    with pytest.raises(InvalidJobError, match=f"yaml:16: .*{advice}"):
        load_job(FIELD / "empty-quantity.yaml")
    with pytest.raises(InvalidJobError, match=advice):
        load({"version": 1, "kind": "jaxjob", "command": "a", "resources": {"devices": {"amd.com/gpu": None}}})


def queued(name):
    return {"labels": {QUEUE: name}}


def labelled_role(name):
    each = role(command="true")
    each["template"]["metadata"] = queued(name)
    return each


def job_file(**fields):
    return {"version": 1, "kind": "pytorchjob", "image": "a", "command": "true", **fields}


def scheduled(outer, inner):
    spec = {"schedule": "@daily", "template": application(driver=queued(inner))["spec"]}
    return application() | {"kind": "ScheduledSparkApplication", "metadata": queued(outer), "spec": spec}


@pytest.mark.parametrize(
    "document",
    [
        yaml.safe_load((FIELD / "kueue-label.yaml").read_text()),
        resource(Master=labelled_role("team"), Worker=role(command="true"), runPolicy={"suspend": True}),
        resource(metadata=queued("team"), Master=labelled_role("team"), Worker=labelled_role("team")),
        application(driver=queued("team"), executor={"template": {"metadata": queued("team")}}, suspend=True),
        scheduled("team", "team"),
        job_file(**queued("team")),
        job_file(template={"metadata": queued("team")}, placement={"queue_name": "team"}),
        job_file(roles={"master": {"template": {"metadata": queued("team")}}}),
    ],
)
def test_a_queues_label_becomes_the_jobs_queue_and_convert_writes_it_once(document):
    job = load(document)
    assert (job.placement.queue_name, job.run.suspend) == ("team", False)
    assert QUEUE not in repr(make_plan(job))
    manifest = kubeflow_manifest(job, notify=quiet)
    assert (manifest["metadata"]["labels"], json.dumps(manifest).count(QUEUE)) == ({QUEUE: "team"}, 1)


def test_a_flag_gives_the_label_too_and_queue_name_overrides_a_files():
    def converted(*words):
        job = yaml.safe_load(oarlock("convert", *words).stdout)
        return job["placement"], job.get("labels")

    assert converted("jaxjob", f"--label={QUEUE}=team", "--label=a=b", "id") == ({"queue_name": "team"}, {"a": "b"})
    assert converted("-f", save(job_file(**queued("team"))), "--queue-name=other") == ({"queue_name": "other"}, None)
    said = oarlock("convert", "jaxjob", f"--label={QUEUE}=a", "--queue-name=b", "id", code=2).stderr
    assert "--label: 'a' is a second queue: the job is in 'b' already" in said


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (resource(metadata=queued("a"), Master=labelled_role("b")), "Master.template.metadata.labels.*'b' is a second"),
        (resource(Master=labelled_role("a"), Worker=labelled_role("b")), "Worker.template.*'b' is a second queue"),
        (application(driver=queued("a"), executor=queued("b")), "spec.executor.labels.*'b' is a second queue"),
        (scheduled("b", "a"), ": metadata.labels.*'b' is a second queue: the job is in 'a'"),
        (job_file(template={"metadata": queued("b")}, **queued("a")), "template.metadata.*'b' is a second queue"),
        (job_file(**queued("")), "labels.*'' cannot name"),
    ],
)
def test_two_queues_are_refused(document, message):
    with pytest.raises(InvalidJobError, match=rf"^job.yaml:\d+.*{message}"):
        load(document)


def account(name, key="serviceAccountName"):
    return {"template": {"spec": {key: name}}}


@pytest.mark.parametrize(
    ("make", "accounts"),
    [
        (lambda: load_job(FIELD / "spark-executor-account.yaml"), ["reader", "reader"]),
        (lambda: load(application(driver=account("a"))), ["a", "a"]),
        (lambda: load(application(driver=account("a"), executor={"serviceAccount": "b"})), ["a", "b"]),
        (lambda: load(application(driver=account("a"), executor=account("b", "serviceAccount"))), ["a", None]),
        (lambda: load(application(executor={"serviceAccount": "b"})), [None, "b"]),
        (lambda: SparkJobBuilder().driver_service_account("a").build(), ["a", "a"]),
        (lambda: SparkJobBuilder().driver_service_account("a").service_account("b").build(), ["a", "b"]),
    ],
)
def test_executors_have_the_drivers_account_unless_they_name_one(make, accounts):
    assert [pod.get("serviceAccountName") for pod in pods(make())] == accounts


def test_a_role_spills_to_its_own_volumes_of_that_name():
    driver, executor = make_plan(load_job(FIELD / "spark-local-dir.yaml")).roles
    assert (driver.env.get("SPARK_LOCAL_DIRS"), executor.env["SPARK_LOCAL_DIRS"]) == (None, "/scratch")
    names = ("spark-local-dir-a", "other", "spark-local-dir-b")
    mounts = [{"name": name, "mountPath": f"/{name[-1]}"} for name in names]
    job = load(application(volumes=[{"name": name, "emptyDir": {}} for name in names], driver={"volumeMounts": mounts}))
    assert make_plan(job).roles[0].env["SPARK_LOCAL_DIRS"] == "/a,/b"
    assert "SPARK_LOCAL_DIRS" not in json.dumps(dry_run(replace(job, via="operator")))  # Spark then sets it.


@pytest.mark.parametrize(
    ("given", "variables", "used"),
    [
        (None, {}, "own/scratch"),
        ("a,b c", {}, "a,b c"),
        ("/dev/null/a,b", {}, "b"),
        ("/dev/null/a", {}, "own/scratch"),
        ("a", {"SPARK_LOCAL_DIRS": "mine"}, "mine"),
    ],
)
def test_spark_local_dir_is_used_where_it_can_be_written(given, variables, used):
    """A script stands in for Spark's launcher, and prints the folders that the worker would get."""
    write_files("spark", {"bin/spark-class": '#!/bin/sh\necho "$SPARK_LOCAL_DIRS"'})
    Path("spark/bin/spark-class").chmod(0o755)
    driver = make_plan(SparkJobBuilder().confs({"spark.local.dir": given} if given else {}).build()).roles[0]
    env = {name: value for name, value in driver.env.items() if isinstance(value, str)} | variables
    env |= {"SPARK_HOME": "spark", "OARLOCK_SPARK_FOLDER": "own", "PATH": os.environ["PATH"]}
    done = subprocess.run(["sh", SCRIPTS / "spark.sh"], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == [used]
    assert ("cannot write to /dev/null/a" in done.stderr) == ("null" in str(given))


def test_a_notice_names_the_field_and_not_its_section():
    notices = []
    dry_run(load_job(FIELD / "spark-notice.yaml"), notices.append)
    assert "Only --via operator uses the application's executor.deleteOnTermination." in notices


def test_a_main_class_beside_a_python_file_is_passed_on_with_a_notice():
    job, notices = load_job(FIELD / "spark-python-mainclass.yaml"), []
    assert kubeflow_manifest(job, notify=notices.append)["spec"]["mainClass"] == "org.apache.spark.deploy.PythonRunner"
    assert "Spark picks the class that runs 'local:///app/main.py', so the main class is not used." in notices


@pytest.mark.parametrize(
    ("role_name", "conf", "least"),
    [
        ("executor", {}, 472),
        ("executor", {"spark.testing.reservedMemory": str(100 * 2**20)}, 158),
        ("executor", {"spark.testing": "true"}, 1),
        ("executor", {"spark.testing.memory": str(2**30)}, 472),
        ("driver", {"spark.testing.memory": str(2**30)}, 1),
    ],
)
def test_the_least_heap_follows_sparks_properties(role_name, conf, least):
    load(application(sparkConf=conf, **{role_name: {"memory": f"{least}m"}}))
    with pytest.raises(InvalidJobError, match=f"too little for Spark to start. Use {least}m or more"):
        load(application(sparkConf=conf, **{role_name: {"memory": f"{least - 1}m"}}))


def test_a_small_heap_and_a_limit_in_kubernetes_units_reach_the_pod():
    assert (
        "spark.executor.memory=256m" in pods(load_job(FIELD / "spark-reserved-memory.yaml"))[0]["containers"][0]["args"]
    )
    executor = pods(load(application(executor={"memoryLimit": "3Gi"})))[1]
    assert executor["containers"][0]["resources"]["limits"]["memory"] == "3072Mi"


def tfjob(**counts):
    return resource("TFJob", **{name: role(count, command="true") for name, count in counts.items()})


@pytest.mark.parametrize(
    ("document", "path", "value"),
    [
        (application(executor={"memory": "100m"}), "executor memory", "100m"),
        (application(restartPolicy={"type": "Always"}), "restartPolicy type", "Always"),
        (application(sparkConf={"spark.authenticate": "true"}), "sparkConf spark.authenticate", "true"),
        (application(sparkConf={"spark.driver.host": "a"}), "sparkConf spark.driver.host", "a"),
        (application(sparkConf={"spark.executor.instances": "0"}), "sparkConf spark.executor.instances", "0"),
        (application(sparkConf={"spark.executor.instances": "0"}), "executor instances", None),
        (resource(Master=role(command="true"), nprocPerNode="gpu"), "nprocPerNode", "gpu"),
        (tfjob(Worker=1, Evaluator=2), "tfReplicaSpecs Evaluator replicas", 2),
        (tfjob(Worker=1, Dispatcher=3), "tfReplicaSpecs Dispatcher replicas", 3),
        (tfjob(Evaluator=1), "tfReplicaSpecs Evaluator replicas", 1),
    ],
)
def test_what_only_the_operator_takes_is_refused_without_it_and_reaches_it_unchanged(document, path, value):
    with pytest.raises(InvalidJobError, match=r"^job.yaml:\d+: spec"):
        load(document)
    found = dry_run(load(document, via="operator"))[0]["spec"]
    for key in path.split():
        found = found.get(key)
    assert found == value


def test_the_flag_lets_such_a_file_through_and_says_what_is_odd():
    done = oarlock("submit", "-f", save(tfjob(Wroker=1)), "--via=operator", "--on=kubernetes", "--dry-run")
    assert "would refuse: roles.wroker: 'wroker' is not a role of a tfjob. Did you mean 'worker'?" in done.stderr


@pytest.mark.parametrize(
    "document", [application(sparkConf={"spark.master": "local"}), resource(Master=role(2, command="true"))]
)
def test_what_the_operator_refuses_too_is_still_refused(document):
    with pytest.raises(InvalidJobError, match=r"spark.master is set|one master at most"):
        load(document, via="operator")


@pytest.mark.parametrize(
    "words", ["sparkjob --tensorboard --sync-source=https://a/b", "sparkjob --sync-mode=rsync --sync-source=a::b"]
)
def test_every_default_image_names_its_registry(words):
    objects = json.loads(oarlock("convert", *words.split(), "--to=kubernetes", "-o=json").stdout)["items"]
    specs = [pod["spec"] for pod in sample_pods(objects)]
    specs += [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Job", "Deployment")]
    images = {each["image"] for spec in specs for each in (*spec["containers"], *spec.get("initContainers", ()))}
    assert len(images) == 3 + ("--tensorboard" in words)
    assert {(image.split("/")[0], image.count("/")) for image in images} == {("docker.io", 2)}


def test_a_runtime_class_is_read_from_manifests_and_written_to_them():
    def classes(job):
        specs = kubeflow_manifest(job, notify=quiet)["spec"]["pytorchReplicaSpecs"].values()
        return [each["template"]["spec"].get("runtimeClassName") for each in specs]

    def each(name):
        return role(command="true", pod={"runtimeClassName": name})

    shared, mixed = (
        load(resource(Master=each("a"), Worker=each("a"))),
        load(resource(Master=each("a"), Worker=each("b"))),
    )
    assert (shared.pod.runtime_class, shared.template, classes(shared)) == ("a", None, ["a", "a"])
    assert (mixed.pod.runtime_class, classes(mixed)) == (None, ["a", "b"])
    assert classes(replace(mixed, pod=Pod(runtime_class="c"))) == ["c", "c"]
    assert [pod["runtimeClassName"] for pod in pods(SparkJobBuilder().runtime_class("a").build())] == ["a", "a"]


@pytest.mark.parametrize(
    ("fields", "spare"),
    [
        ({}, "/oarlock/work"),
        ({"working_dir": "/root"}, "/oarlock/work"),
        ({"working_dir": "src"}, "/oarlock/work/src"),
        ({"working_dir": "/root/src"}, None),
        ({"working_dir": "/app"}, None),
        ({"pod": Pod(run_as_user=5)}, None),
        ({"conventions": "kubernetes"}, None),
        ({"conventions": "kubernetes", "working_dir": "/root"}, None),
        ({"conventions": "kubernetes", "sync": Sync(source="https://a/b")}, "/oarlock/work"),
    ],
)
def test_only_a_folder_that_oarlock_chose_in_roots_home_has_a_spare(fields, spare):
    script = dry_run(Job(kind="jaxjob", image="a", command="true", **fields))[1]["data"]["variables.sh"]
    spares = [line.partition("|| ok_folder=")[2] for line in script.splitlines() if "|| ok_folder=" in line]
    assert spares == ([spare] if spare else [])


@pytest.mark.parametrize(
    ("source", "user", "is_named"),
    [("git@a:b", 5, True), ("ssh://a/b", 5, True), ("https://a/b", 5, False), ("ssh://a/b", None, False)],
)
def test_a_user_gets_a_name_where_ssh_needs_one(source, user, is_named):
    roles = {"worker": Role(template={"spec": {"securityContext": {"runAsUser": user}}})}
    (pod,) = pods(Job(kind="jaxjob", image="a", command="true", sync=Sync(source=source), roles=roles))
    assert ("/etc/passwd" in str(pod["initContainers"]), "/etc/passwd" in str(pod["containers"])) == (is_named, False)
