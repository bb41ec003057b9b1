"""KubeRay's RayJobs, read and written."""

import base64
import json
import shlex
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Client, InvalidJobError, RayJobBuilder, job_from_kubeflow, kubeflow_manifest, load_job
from oarlock.formats.manifests import read_manifest
from oarlock.frameworks.planning import make_plan
from oarlock.job.reading import read_job
from tests.fragments import contains
from tests.support import ROOT, found_or_skipped, quiet, upstream_jobs

OWN_FILE = ROOT / "tests/data/manifests/ray/groups.yaml"


def template(**main):
    return {"spec": {"containers": [{"name": "ray-node", "image": "ray", **main}]}}


def group(name="small", **fields):
    return {"groupName": name, "replicas": 1, "rayStartParams": {}, "template": template()} | fields


def rayjob(*groups, head=(), cluster=(), **spec):
    head = {"rayStartParams": {}, "template": template()} | dict(head)
    cluster = {"headGroupSpec": head, "workerGroupSpecs": list(groups)} | dict(cluster)
    spec = {"entrypoint": "python a.py", "shutdownAfterJobFinishes": True, "rayClusterSpec": cluster} | spec
    return {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "job"}, "spec": spec}


def read(manifest):
    return job_from_kubeflow(manifest, notify=quiet)


def written_back(manifest):
    return kubeflow_manifest(read_job(read_manifest(manifest).fields), notify=quiet)


def test_a_file_becomes_a_job_and_comes_back_whole():
    job, manifest = load_job(OWN_FILE), yaml.safe_load(OWN_FILE.read_text())
    plan = make_plan(job)
    assert plan.replica_counts == {"head": 1, "cpu-pool": 2, "tpus": 4}
    assert [role.restart_policy for role in plan.roles] == ["Never", "OnFailure", "OnFailure"]
    assert (job.run.retry, job.run.running_timeout, job.run.ttl_after_finished) == (2, "600s", None)
    assert (job.roles["head"].port, job.ray.groups["cpu-pool"].setup) == (6380, ["pip", "install", "a"])
    assert job.ray.groups["head"].start_params == {"num-cpus": "2", "resources": '{"licence": 2}'}
    assert job.ray.runtime_env == {"pip": ["a==1.0"], "env_vars": {"A": "1"}}
    assert kubeflow_manifest(job, notify=quiet) == manifest


@pytest.mark.parametrize(
    ("fields", "replicas"),
    [
        ({"replicas": 3}, 3),
        ({"replicas": None, "minReplicas": 2}, 2),
        ({"replicas": 9, "maxReplicas": 4}, 4),
        ({"replicas": 3, "maxReplicas": 2147483647}, 3),
        ({"replicas": 3, "suspend": True}, 0),
    ],
)
def test_an_only_group_is_the_worker_within_its_bounds(fields, replicas):
    assert read(rayjob(group(**fields))).roles["worker"].replicas == replicas


def test_a_group_that_only_the_autoscaler_fills_is_still_written():
    manifest = rayjob(group(replicas=0, minReplicas=0, maxReplicas=5), cluster={"enableInTreeAutoscaling": True})
    with pytest.raises(InvalidJobError, match=r"enableInTreeAutoscaling: .*--via operator"):
        read(manifest)
    assert written_back(manifest) == manifest


def test_the_first_version_of_the_resource_is_read():
    encoded = base64.b64encode(b'{"pip": ["a"]}').decode()
    manifest, notices = rayjob(head={"replicas": 1}, runtimeEnv=encoded) | {"apiVersion": "ray.io/v1alpha1"}, []
    assert (job_from_kubeflow(manifest, notify=notices.append).ray.runtime_env, notices) == ({"pip": ["a"]}, [])


def test_a_groups_own_resources_and_labels_are_flags():
    job = read(rayjob(group(resources={"CPU": "2", "memory": "1Ki", "licence": "3"}, labels={"a": "b", "c": "d"})))
    params = {"num-cpus": "2", "memory": "1024", "resources": '{"licence": 3.0}', "labels": "a=b,c=d"}
    assert job.ray.groups["worker"].start_params == params


@pytest.mark.parametrize("gpu", ["GPU", "nvidia.com/gpu", "nvidia.com/mig-1g.5gb"])
def test_a_groups_cpus_are_rounded_up_and_its_gpus_have_several_names(gpu):
    job = read(rayjob(group(resources={"cpu": "500m", gpu: "2"})))
    assert job.ray.groups["worker"].start_params == {"num-cpus": "1", "num-gpus": "2"}


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (rayjob(rayClusterSpec=None, clusterSelector={"ray.io/cluster": "a"}), "clusterSelector"),
        (rayjob(submissionMode="InteractiveMode", entrypoint=None), "submissionMode"),
        (rayjob(cluster={"tlsOptions": {"enabled": True}}), "tlsOptions"),
        (rayjob(cluster={"networkPolicy": {"mode": "DenyAll"}}), "networkPolicy"),
        (rayjob(head={"template": template(command=["ray start --head --block"])}), "command"),
        (rayjob(submitterPodTemplate=template(command=["submit.sh"])), "submitterPodTemplate"),
    ],
)
def test_what_has_no_equal_is_left_to_the_operator(manifest, field):
    with pytest.raises(InvalidJobError, match=rf"{field}: .*--via operator"):
        read(manifest)
    given = {key: value for key, value in manifest["spec"].items() if value}
    given.get("rayClusterSpec", {}).pop("workerGroupSpecs", None)
    assert written_back(manifest)["spec"] == given


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (rayjob(rayClusterSpec=None), "spec.rayClusterSpec.headGroupSpec: is missing"),
        (rayjob(entrypoint=" "), "spec.entrypoint: is missing"),
        (rayjob(head={"template": {}}), "template.spec.containers: is missing"),
        (rayjob(group(None)), r"workerGroupSpecs\[0\].groupName: is missing"),
        (rayjob(group("a"), group("A")), "'A' is used twice"),
        (rayjob(group(replicas="${WORKERS}")), "is not a whole number"),
        (rayjob(group(numOfHosts=-1)), r"workerGroupSpecs\[0\].numOfHosts"),
        (rayjob(head={"rayStartParams": {"resources": '{"a": 1}'}}), "rayStartParams.resources: is several words"),
        (rayjob(head={"rayStartParams": {"labels": "'a"}}), "quote that is not closed"),
        (rayjob(runtimeEnvYAML="pip: [a"), "spec.runtimeEnvYAML: its text"),
        (rayjob(runtimeEnvYAML="- a"), "spec.runtimeEnvYAML: .* where a mapping belongs"),
        (rayjob(runtimeEnv="a"), "spec.runtimeEnv: is not base64"),
        (rayjob(entrypointResources='{"a": "b"}'), "spec.entrypointResources.a"),
        (rayjob(entrypointNumGpus=1), "spec.entrypointNumGpus: 1 is more GPU"),
        (rayjob(ttlSecondsAfterFinished=-1), "spec.ttlSecondsAfterFinished"),
    ],
)
def test_errors_name_the_files_own_field(manifest, message):
    with pytest.raises(InvalidJobError, match=message):
        read(manifest)


@given(st.text(st.sampled_from("a1 '\"\\`{}:,;=#*\n")))
def test_a_start_parameter_survives_kuberays_shell(value):
    job = read_job(
        {"kind": "ray", "image": "a", "command": "a", "ray": {"groups": {"head": {"start_params": {"b": value}}}}}
    )
    assert read(kubeflow_manifest(job, notify=quiet)).ray.groups["head"].start_params == {"b": value}


@given(st.sampled_from(["runtimeEnvYAML", "runtimeEnv", "entrypointResources"]), st.text("ab1 \n:-[]{}\"'&*,=é"))
def test_any_text_in_a_field_gives_a_job_or_our_error(field, text):
    try:
        assert read(rayjob(**{field: text})).kind == "rayjob"
    except InvalidJobError as error:
        assert error.path[:2] == ("spec", field)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["python train.py --lr=1"], ["python", "train.py", "--lr=1"]),
        (["cd a && python 'b c.py'"], ["sh", "-c", "cd a && python 'b c.py'"]),
        (["python", "-c", "print('a; b')"], ["python", "-c", "print('a; b')"]),
    ],
)
def test_a_command_from_flags_passes_the_submitters_shell_whole(command, words):
    manifest = kubeflow_manifest(RayJobBuilder().image("a").command(command).build(), notify=quiet)
    assert shlex.split(manifest["spec"]["entrypoint"]) == words
    assert not contains(manifest, {"name": "ray", "command": []}) and "/root" not in json.dumps(manifest)


@pytest.mark.parametrize("file", found_or_skipped(upstream_jobs("kuberay/*/*", "rayClusterSpec:")))
def test_kuberays_samples_run_with_and_without_their_operator(file):
    job = load_job(file)
    assert Client(on="kubernetes", notify=quiet).dry_run(job)[0]["kind"] == "Job"
    given, written = next(yaml.safe_load_all(Path(file).read_text())), kubeflow_manifest(job, notify=quiet)
    for spec in (given["spec"], written["spec"]):
        spec |= {key: yaml.safe_load(spec.get(key, "")) for key in ("runtimeEnvYAML", "entrypointResources")}
    assert written == given


@pytest.mark.parametrize(
    ("spec", "labels"), [({"suspend": True}, {}), ({"backoffLimit": 1}, {}), ({}, {"kueue.x-k8s.io/queue-name": "q"})]
)
def test_a_job_on_an_existing_cluster_is_not_suspended_retried_or_queued(spec, labels):
    manifest = rayjob(rayClusterSpec=None, clusterSelector={"ray.io/cluster": "a"}, **spec)
    manifest["metadata"]["labels"] = labels
    with pytest.raises(InvalidJobError, match="a Ray cluster of the job's own"):
        make_plan(read_job(read_manifest(manifest).fields | {"via": "operator"}))
