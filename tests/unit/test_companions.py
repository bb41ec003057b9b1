"""The objects beside a job in its file, as far as no cluster is needed."""

import base64
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Client, InvalidInputError, dump_job, kubeflow_manifest, load_job, load_jobs
from tests.cluster.support import manifest
from tests.manifests import OWN_FOLDER, resource, role, save
from tests.support import oarlock, quiet
from tests.unit.damaged_files import assert_gives_a_job_or_our_error, damaged

FILE = OWN_FOLDER / "field/companion-object.yaml"
JOB = resource(Master=role(command="true"))
SECRET = manifest("Secret", "keys", stringData={"a": "hunter2"})


def beside(text):
    Path("job.yaml").write_text(f"{text}\n---\n{yaml.safe_dump(JOB)}")
    return load_job("job.yaml").objects


@pytest.mark.parametrize("target", ["oarlock", "kubeflow", "kubernetes"])
def test_convert_names_them_and_leaves_them_out(target):
    done = oarlock("convert", "-f", FILE, "--to", target)
    assert done.stderr.count("leaves out the objects beside the job: PersistentVolumeClaim data.") == 1
    assert "beside" in done.stdout
    assert "PersistentVolumeClaim" not in done.stdout


def test_a_manifest_from_python_names_them_too():
    notices = []
    kubeflow_manifest(load_job(FILE), notify=notices.append)
    assert notices == ["The manifest leaves out the objects beside the job: PersistentVolumeClaim data."]


@pytest.mark.parametrize("flags", [["--wait"], ["--schedule=@yearly", "--suspend"]])
def test_a_local_run_names_them_and_stores_nothing_of_them(local, flags):
    said = oarlock("submit", "-f", save(SECRET, JOB), *flags).stderr
    assert "A local run leaves out the objects beside the job: Secret keys." in said
    stored = [file.read_bytes() for file in Path("../home").rglob("*") if file.is_file()]
    assert any(b"pytorchjob" in content for content in stored)
    assert not any(b"hunter2" in content for content in stored)


@pytest.mark.parametrize("flags", [[], ["--schedule=@daily"]])
def test_a_dry_run_shows_them_except_secrets_and_they_follow_the_jobs_namespace(flags):
    own, other = (manifest("Service", name, metadata={"namespace": name}) for name in ("own", "other"))
    file = save(SECRET, manifest("ConfigMap", "a"), own, other, JOB | {"metadata": {"name": "a", "namespace": "own"}})
    done = oarlock("submit", "-f", file, "--on=kubernetes", "-n=chosen", "--dry-run", "-o=json", *flags)
    items = json.loads(done.stdout)["items"]
    places = [(each["metadata"]["name"], each["metadata"]["namespace"]) for each in items[-3:]]
    assert places == [("a", "chosen"), ("own", "chosen"), ("other", "other")]
    assert "a dry run leaves out the objects beside the job: Secret keys." in done.stderr
    packed = [base64.b64decode(value) for each in items if each["kind"] == "Secret" for value in each["data"].values()]
    assert "hunter2" not in f"{done.stdout}{done.stderr}{packed}"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("80", 80), ("'80'", "80"), ("-1", -1), ("0644", 420), ("0o17", 15), ("0x1F", 31), ("1_000", 1000)],
        *[
            ("0.5", 0.5),
            ("1e3", 1000),
            ("1Gi", "1Gi"),
            ("1.2.3", "1.2.3"),
            ("2026-01-02", "2026-01-02"),
            ("1:30", "1:30"),
        ],
        *[("true", True), ("No", False), ('"no"', "no"), ("tRue", "tRue"), ("~", None), ("''", "")],
        *[("!!str 1", "1"), ("!!int '1'", 1), ("[&a 1, *a, &b '2', *b]", [1, 1, "2", "2"])],
        ("{<<: {a: 1, b: 2}, b: '3'}", {"a": 1, "b": "3"}),
    ],
)
def test_values_have_the_types_that_kubectl_gives_them(written, value):
    (item,) = beside(f"apiVersion: a.b/v1\nkind: Thing\nmetadata: {{name: a}}\nspec: {written}")
    assert json.dumps(item["spec"], sort_keys=True) == json.dumps(value)


def test_a_whole_number_in_json_is_an_integer():
    listed = {"kind": "List", "items": [manifest("Thing", "a", "a.b/v1", spec=[80.0, 0.5]), JOB]}
    Path("list.json").write_text(json.dumps(listed))
    assert json.dumps(load_job("list.json").objects[0]["spec"]) == "[80, 0.5]"


def test_fields_that_hold_only_text_keep_it_and_what_a_cluster_set_is_dropped():
    metadata = "{name: 010, labels: {a: 1.10}, uid: a, resourceVersion: 1, creationTimestamp: null}"
    (item,) = beside(f"{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {{a: no}}, status: {{}}}}")
    assert item == manifest("ConfigMap", "010", metadata={"labels": {"a": "1.10"}}, data={"a": "no"})


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.text("019.eExoyn_-:😀", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab1"), inner, max_size=3),
    max_leaves=6,
)


@given(VALUES)
def test_any_object_survives_json_and_a_job_file(spec):
    objects = [manifest("Thing", "a", "a.b/v1", spec=spec)]
    Path("list.json").write_text(json.dumps({"kind": "List", "items": [*objects, JOB]}))
    Path("job.yaml").write_text(dump_job(load_job("list.json")))
    assert json.dumps(load_job("job.yaml").objects) == json.dumps(objects)


@given(
    damaged({"kind": "List", "items": [SECRET | {"data": {"b": "YQ=="}}, manifest("A", "a", metadata={"labels": {}})]})
)
def test_any_objects_give_a_job_or_our_error(listed):
    if isinstance(listed["items"], list):
        listed["items"].append(JOB)
    assert_gives_a_job_or_our_error(listed)


def test_each_job_gets_all_but_those_of_another_jobs_namespace():
    jobs = [resource(Master=role(command="true"), metadata={"namespace": name}) for name in "ab"]
    objects = [manifest("ConfigMap", name, metadata={"namespace": name}) for name in "abc"]
    loaded = load_jobs(save(*jobs, *objects, manifest("Notebook", "all", "kubeflow.org/v1")))
    assert [[each["metadata"]["name"] for each in job.objects] for job in loaded] == [
        ["a", "c", "all"],
        ["b", "c", "all"],
    ]


def test_a_job_file_may_have_them_in_a_field_and_beside_it():
    job = {"version": 1, "kind": "jaxjob", "image": "a", "command": "a", "objects": [manifest("ConfigMap", "a")]}
    shown = Client("kubernetes", notify=quiet).dry_run(load_job(save(job, manifest("Service", "b"))))
    assert shown[-2:] == [manifest("ConfigMap", "a"), manifest("Service", "b")]


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([SECRET, manifest("ConfigMap", "a")], "2: kind: 'Secret' is not a kind of job .* beside a TFJob"),
        ([JOB | {"kind": "PyTorhJob"}, JOB], "2: kind: .* Did you mean 'PyTorchJob'"),
        ([JOB | {"apiVersion": "kubeflow.og/v1"}, JOB], "1: apiVersion: .* Did you mean 'kubeflow.org/v1'"),
        ([SECRET | {"metadata": {"generateName": "a"}}, JOB], "3: metadata.name: is missing"),
        ([manifest("Secret", "a/b"), JOB], "4: metadata.name: 'a/b' is not valid"),
        ([{"kind": "Secret", "metadata": {"name": "a"}}, JOB], "1: apiVersion: is missing"),
        ([manifest("Secret", "a", metadata={"namespace": "A"}), JOB], "5: metadata.namespace: 'A' cannot"),
        ([manifest("Secret", "a", data={"a": "hunter2"}), JOB], "6: data.a: is not base64"),
        ([manifest("Secret", "a", stringData="hunter2"), JOB], "5: stringData: is not a mapping"),
        ([manifest("Secret", "a", stringData={"a": ["hunter2"]}), JOB], "6: stringData.a: is a list"),
        ([SECRET, manifest("Secret", "keys"), JOB], "8: is a second Secret keys"),
    ],
)
def test_bad_input_names_its_line_and_no_secret(documents, message):
    with pytest.raises(InvalidInputError, match=f"^job.yaml:{message}") as raised:
        load_job(save(*documents))
    assert "hunter2" not in str(raised.value)
