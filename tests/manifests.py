"""Tests get job files in other projects' formats here: built in code, from tests/data, or from ../shared."""

import re
from pathlib import Path

import yaml

from oarlock.formats.kubeflow.resources import RESOURCES
from tests.cluster.support import IMAGE
from tests.support import ROOT, upstream_jobs

OWN_FOLDER = ROOT / "tests/data/manifests"
OWN_KUBEFLOW_FILES, OWN_SPARK_FILES, OWN_SUBMARINE_FILES = (
    sorted((OWN_FOLDER / name).iterdir()) for name in ("kubeflow", "spark", "submarine")
)

KUBEFLOW_FILES = upstream_jobs("training-operator/**/*.yaml", r'kind: "?(TF|PyTorch|XGBoost|Paddle|JAX|MPI)Job')
SPARK_FILES = [
    file
    for file in upstream_jobs("spark-operator/**/*.yaml", "kind: SparkApplication")
    if not re.search("prometheus|pod-template", file.name)  # One is not valid YAML, and one holds other objects too.
]
SUBMARINE_FILES = [
    file
    for file in upstream_jobs("submarine/**/*", r'"?image"?:')
    if not re.search("experimentSpec|replicas: s", file.read_text())  # One is a template, and one has a mistake.
]


def role(replicas=1, *, pod=None, policy="Never", name=None, **container):
    """A command may be given as shell text."""
    if isinstance(container.get("command"), str):
        container["command"] = ["sh", "-c", container["command"]]
    container = {"name": name, "image": IMAGE, **container}
    pod = {**(pod or {}), "containers": [container, *(pod or {}).get("containers", ())]}
    return {"replicas": replicas, "restartPolicy": policy, "template": {"spec": pod}}


def resource(kind="PyTorchJob", name="job", *, metadata=None, **fields):
    """Fields that begin with a capital are roles."""
    names = RESOURCES[kind.lower()]
    roles = {key: fields.pop(key) for key in list(fields) if key[0].isupper()}
    for each in roles.values():
        main = each["template"]["spec"]["containers"][0]
        main["name"] = main["name"] or names.container
    spec = {**fields, names.replicas_field: roles}
    return {"apiVersion": "kubeflow.org/v1", "kind": kind, "metadata": {"name": name, **(metadata or {})}, "spec": spec}


def application(file="train.py", **fields):
    spec = {"type": "Python", "sparkVersion": "4.0.0", "image": IMAGE, "mainApplicationFile": file, **fields}
    return {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": "job"},
        "spec": spec,
    }


def experiment(command="python train.py", *, roles=None, meta=None, **fields):
    meta = {"name": "Job", "framework": "PyTorch", "cmd": command, **(meta or {})}
    return {"meta": meta, "environment": {"image": IMAGE}, "spec": roles or {"Master": {}}, **fields}


def save(*documents, file="job.yaml"):
    Path(file).write_text(yaml.safe_dump_all(documents, sort_keys=False))
    return file


def from_field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
