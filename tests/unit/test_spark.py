import base64
import json
import os
from pathlib import Path

import pytest
import yaml
from hypothesis import given

from oarlock import (
    Client,
    InvalidInputError,
    InvalidJobError,
    SparkJobBuilder,
    job_from_kubeflow,
    kubeflow_defaults,
    kubeflow_manifest,
    load_job,
)
from oarlock.backends.kubernetes.modes.driver import sample_pods
from tests.fragments import contains
from tests.manifests import OWN_FOLDER, OWN_SPARK_FILES, SPARK_FILES, application, save
from tests.support import UPSTREAM, found_or_skipped, need_shared, oarlock, quiet
from tests.unit.damaged_files import assert_gives_a_job_or_our_error, damaged


def pods(job):
    return [pod["spec"] for pod in sample_pods(Client("kubernetes", notify=quiet).dry_run(job))]


def amounts(job):
    return [spec["containers"][0]["resources"] for spec in pods(job)]


def test_arenas_defaults():
    job = SparkJobBuilder().name("job").build()
    spec = kubeflow_manifest(job, notify=quiet)["spec"]
    assert (spec["image"], spec["sparkVersion"], spec["type"]) == ("docker.io/library/spark:3.5.0", "3.5.0", "Scala")
    assert spec["mainClass"] == "org.apache.spark.examples.SparkPi"
    assert spec["mainApplicationFile"] == "local:///opt/spark/examples/jars/spark-examples_2.12-3.5.0.jar"
    assert [(spec[role]["cores"], spec[role]["memory"]) for role in ("driver", "executor")] == [(1, "500m")] * 2
    assert (spec["executor"]["instances"], spec["driver"]["serviceAccount"]) == (1, "spark")
    assert amounts(job) == [{"requests": {"cpu": "1", "memory": "884Mi"}, "limits": {"memory": "1140Mi"}}] * 2


@pytest.mark.parametrize(
    ("file", "executor", "conf", "mebibytes"),
    [
        ("a.jar", {"memory": "512m"}, {}, 512 + 384),
        ("a.jar", {}, {}, 1024 + 384),
        ("a.jar", {"memory": "10G"}, {}, 10240 + 1024),
        ("a.py", {"memory": "10gb"}, {}, 10240 + 4096),
        ("a.py", {"memory": 2000, "memoryOverhead": "100"}, {}, 2000 + 100),
        ("a.jar", {}, {"spark.executor.memory": "4g", "spark.executor.memoryOverheadFactor": "0.5"}, 4096 + 2048),
        ("a.py", {"memory": "500m"}, {"spark.executor.pyspark.memory": "1g"}, 500 + 384 + 1024),
        (
            "a.jar",
            {"memory": "500m"},
            {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": 2**30},
            1908,
        ),
    ],
)
def test_a_pod_asks_for_the_heap_and_sparks_overhead(file, executor, conf, mebibytes):
    job = job_from_kubeflow(application(file, executor=executor, sparkConf=conf), notify=quiet)
    assert amounts(job)[1]["requests"]["memory"] == f"{mebibytes}Mi"


def test_a_pods_own_size_gives_the_heap_and_the_cores():
    job = SparkJobBuilder().jar("a.jar").memory("2Gi").cpu(2).build()
    assert amounts(job)[1] == {"requests": {"cpu": "2", "memory": "2Gi"}, "limits": {"memory": "2Gi"}}
    assert {"spark.executor.memory=1408m", "spark.executor.cores=2"} < set(pods(job)[0]["containers"][0]["args"])


def test_what_arena_lacks_reaches_the_driver_and_the_executors_by_both_routes():
    builder = (
        SparkJobBuilder()
        .command("train.py --lr '1 $(A)'")
        .confs({"spark.a": "b c"})
        .jars(["a.jar,b.jar", "s3://c.jar"])
    )
    builder.py_files(["a.zip"]).envs({"A": "b"}).datas({"claim": "/data"}).node_selectors({"a": "b"}).tolerations(
        ["all"]
    )
    job = builder.gpu_count(1).working_dir("/app").build()
    spec = kubeflow_manifest(job, notify=quiet)["spec"]
    for pod in (*pods(job), spec["driver"]["template"]["spec"], spec["executor"]["template"]["spec"]):
        assert (pod["nodeSelector"], pod["tolerations"][-1]) == ({"a": "b"}, {"operator": "Exists"})
        assert {"name": "A", "value": "b"} in pod["containers"][0]["env"]
        assert "/data" in [mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]]
    assert [each["limits"].get("nvidia.com/gpu") for each in amounts(job)] == [None, "1"]
    words = pods(job)[0]["containers"][0]["args"]
    assert words[-7:] == ["--jars", "a.jar,b.jar,s3://c.jar", "--py-files", "a.zip", "train.py", "--lr", "1 $$(A)"]
    assert "spark.a=b c" in words
    assert (spec["type"], spec["mainApplicationFile"], spec["arguments"]) == (
        "Python",
        "local:///app/train.py",
        words[-2:],
    )
    assert spec["deps"]["jars"] == ["local:///app/a.jar", "local:///app/b.jar", "s3://c.jar"]


def test_the_older_fields_of_a_manifest_reach_the_pod():
    driver = {
        "envVars": {"A": "b"},
        "envSecretKeyRefs": {"B": {"name": "s", "key": "k"}},
        "secrets": [{"name": "gcp", "path": "/gcp", "secretType": "GCPServiceAccount"}],
        "configMaps": [{"name": "map", "path": "/map"}],
        "sidecars": [{"name": "side", "image": "a"}],
        "podSecurityContext": {"runAsUser": 185},
        "javaOptions": "-Da=b",
        "gpu": {"name": "amd.com/gpu", "quantity": 1},
        "serviceAccount": "mine",
    }
    manifest = application(
        driver=driver, hadoopConf={"fs": "s3"}, hadoopConfigMap="hadoop", deps={"repositories": ["a", "b"]}
    )
    pod, executor = pods(job_from_kubeflow(manifest))
    main, sidecar = pod["containers"]
    variables = {each["name"]: each.get("value") for each in main["env"]}
    assert variables.items() >= {"A": "b", "B": None, "GOOGLE_APPLICATION_CREDENTIALS": "/gcp/key.json"}.items()
    assert {"/gcp", "/map", variables["HADOOP_CONF_DIR"]} < {mount["mountPath"] for mount in main["volumeMounts"]}
    assert {"spark.hadoop.fs=s3", "spark.jars.repositories=a,b", "spark.driver.extraJavaOptions=-Da=b"} < set(
        main["args"]
    )
    assert (sidecar["name"], pod["securityContext"], pod["serviceAccountName"]) == ("side", {"runAsUser": 185}, "mine")
    assert (main["resources"]["limits"]["amd.com/gpu"], executor["serviceAccountName"]) == ("1", "mine")


@pytest.mark.parametrize("file", OWN_SPARK_FILES, ids=lambda file: file.name)
def test_an_application_converts_and_comes_back_as_the_same_job(file):
    job = load_job(file, notify=quiet)
    manifest = kubeflow_manifest(job, notify=quiet)
    given = kubeflow_defaults(yaml.safe_load(file.read_text()))["spec"]
    kept = given.keys() - {"driver", "executor", "volumes", "sparkConfigMap"}  # Those move into the templates.
    assert {key: manifest["spec"][key] for key in kept} == {key: given[key] for key in kept}
    assert manifest["spec"]["executor"]["memory"] == "600m"
    assert pods(job)[0]["containers"][0]["securityContext"]["runAsUser"] == 1234
    assert kubeflow_manifest(job_from_kubeflow(manifest, notify=quiet), notify=quiet) == manifest


def test_an_applications_retries_ttl_and_volumes_become_the_jobs():
    job = load_job(OWN_FOLDER / "spark/jar.yaml", notify=quiet)
    assert (job.namespace, job.run.retry, job.run.ttl_after_finished) == ("text", 2, "900s")
    main = {
        "volumeMounts": [{"mountPath": "/books"}, {"mountPath": "/etc/spark/conf"}],
        "resources": {"requests": {"cpu": "250m"}, "limits": {"cpu": "2"}},
    }
    volumes = [{"persistentVolumeClaim": {"claimName": "books"}}, {"configMap": {"name": "settings"}}]
    assert [contains(pod, {"containers": [main], "volumes": volumes}) for pod in pods(job)] == [True, True]


def test_dynamic_allocation_starts_with_its_largest_initial_count_and_a_batch_scheduler_makes_a_gang():
    job = load_job(OWN_FOLDER / "spark/dynamic-gang.yaml", notify=quiet)
    assert (job.roles["executor"].replicas, job.placement.gang, job.placement.scheduler) == (3, True, "volcano")


def test_sparks_own_sizes_replace_those_of_a_pod_template():
    main = {
        "name": "spark-kubernetes-executor",
        "command": ["a"],
        "resources": {"requests": {"cpu": 9, "memory": "9Gi"}},
    }
    executor = {"memory": "1g", "memoryOverhead": "200m", "memoryLimit": "2g", "coreLimit": "1200m"}
    notices = []
    manifest = application(executor=executor | {"template": {"spec": {"containers": [main]}}})
    assert amounts(job_from_kubeflow(manifest, notify=notices.append))[1] == {
        "requests": {"cpu": "1", "memory": "1224Mi"},
        "limits": {"cpu": "1200m", "memory": "2048Mi"},
    }
    assert notices == ["spec.executor.template: gives a command, CPUs or memory, which Spark's own replace."]


@pytest.mark.parametrize("file", found_or_skipped(SPARK_FILES), ids=lambda file: file and file.name)
def test_the_operators_own_files_convert_and_come_back_as_the_same_job(file):
    job = load_job(file, notify=quiet)
    manifest = kubeflow_manifest(job, notify=quiet)
    given = kubeflow_defaults(yaml.safe_load(file.read_text()))["spec"]
    assert {key: manifest["spec"][key] for key in given.keys() - {"driver", "executor"}}.items() <= given.items()
    assert manifest["spec"]["executor"]["memory"] == "512m"
    assert pods(job)[0]["containers"][0]["securityContext"]["runAsUser"] == 185
    assert kubeflow_manifest(job_from_kubeflow(manifest, notify=quiet), notify=quiet) == manifest


def test_the_operators_other_files_are_read_or_say_what_is_wrong():
    need_shared(UPSTREAM)
    folder = SPARK_FILES[0].parent
    with pytest.raises(InvalidInputError, match=r"prometheus.yaml:2\d: is not valid YAML"):
        load_job(folder / "spark-pi-prometheus.yaml")
    job = load_job(folder / "spark-pi-pod-template.yaml", notify=quiet)
    assert {each["kind"] for each in job.objects} == {"ConfigMap", "Secret"}
    assert amounts(job)[1] == {
        "requests": {"cpu": "1", "memory": "1536Mi"},
        "limits": {"cpu": "1500m", "memory": "1792Mi"},
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"executor": {"memory": "2Gi"}}, r"11: spec.executor.memory: .* Did you mean '2048m'\?"),
        ({"executor": {"memory": "100m"}}, "11: spec.executor.memory: '100m' is too little"),
        ({"executor": {"instances": 0}}, "11: spec.executor.instances: 0 leaves no executor"),
        ({"driver": {"cores": 0}}, "11: spec.driver.cores: 0 is not allowed"),
        ({"sparkConf": {"spark.master": "local"}}, "11: spec.sparkConf.spark.master: .* is set by Oarlock"),
        ({"restartPolicy": {"type": "Always"}}, "11: spec.restartPolicy.type: 'Always' would never let the job end"),
        ({"mainApplicationFile": None}, "9: spec.mainApplicationFile: is missing"),
    ],
)
def test_bad_input_names_the_file_the_line_and_the_fix(fields, message):
    with pytest.raises(InvalidJobError, match=f"^job.yaml:{message}"):
        load_job(save(application(**fields)))


def test_a_missing_spark_java_or_application_says_how_to_get_it(local):
    def said(*words, **variables):
        environment = {
            name: value for name, value in os.environ.items() if not name.endswith(("SPARK_HOME", "JAVA_HOME"))
        }
        return oarlock("submit", "spark", *words, code=2, env=environment | {"PATH": "bin"} | variables).stderr

    Path("bin").mkdir()
    assert "Java is not on this machine. Install Java 17" in said()
    Path("bin/java").touch(0o755)
    assert "Spark is not on this machine. Run 'pip install pyspark'" in said()
    assert "Check SPARK_HOME, '/nowhere'" in said(SPARK_HOME="/nowhere")
    Path("bin/spark-submit").touch(0o755)
    assert "'missing.py' is not on this machine" in said("missing.py")
    assert (
        "hunter2"
        not in oarlock(
            "submit",
            "spark",
            "--dry-run",
            "--conf=spark.s3.secret.key=hunter2",
            env=os.environ | {"PATH": "bin", "JAVA_HOME": "", "SPARK_HOME": ""},
        ).stdout
    )
    assert local.client.list() == []


@pytest.mark.parametrize("kind", ["sparkjob", "mpijob"])
def test_each_job_has_a_key_of_its_own_that_is_only_in_its_secret(kind):
    def sent():
        return json.loads(oarlock("convert", kind, "--image=a", "--to=kubernetes", "-o=json", "1").stdout)["items"]

    first, second = sent(), sent()
    key, other = (
        next(each for each in objects if each["kind"] == "Secret")["data"]["key"] for objects in (first, second)
    )
    assert key != other
    assert base64.b64decode(key).decode() not in json.dumps(first)


@given(
    damaged(
        application(
            sparkConf={"spark.executor.cores": "1", "spark.driver.memoryOverheadFactor": "1"},
            deps={"jars": ["a"]},
            volumes=[{"name": "a", "emptyDir": {}}],
            dynamicAllocation={"enabled": True, "minExecutors": 1},
            driver={
                "secrets": [{"name": "a", "path": "/a"}],
                "gpu": {"name": "a/b", "quantity": 1},
                "memoryLimit": "3g",
            },
            executor={"template": {"spec": {"containers": [{"name": "a", "resources": {"claims": [], "limits": {}}}]}}},
        )
    )
)
def test_any_application_gives_a_job_or_our_error(manifest):
    assert_gives_a_job_or_our_error(manifest)
