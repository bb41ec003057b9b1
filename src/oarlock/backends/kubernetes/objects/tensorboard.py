"""A job's TensorBoard: a Deployment that listens only inside its own pod, and its way to the replicas' logs.

Logs on a claim or an NFS share are mounted, and a URL is read as it is. Any other folder is each pod's own, so a
sidecar copies its event files over (see relay.py).
"""

import copy
from pathlib import PurePosixPath

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.common.record import storage_folder
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.backends.kubernetes.objects.helpers import NO_MESH, add_guest, helper_admittance
from oarlock.formats.pod_writer import PodDraft, container_security, lay_over, put_variables
from oarlock.job.model import TENSORBOARD_IMAGE
from oarlock.job.plan import RolePlan
from oarlock.job.template import literal, variable_names

_RELAY_PORT = 6007
_COPIES = "/logs"
_SHARED = ("persistentVolumeClaim", "nfs")
_LIKE_THE_LEAD = ("serviceAccountName", "securityContext", "nodeSelector")  # To reach what it reaches.


def connect(pod: PodDraft, blueprint: Blueprint, role: RolePlan) -> None:
    """Give a replica the folder to write to."""
    job, logdir = blueprint.job, blueprint.logdir(role)
    if not job.tensorboard.enabled or "://" in logdir:
        return
    if not pod.mount_holding(logdir):
        if job.storage:
            claim = {"persistentVolumeClaim": {"claimName": job.storage}}
            pod.mount("oarlock-storage", claim, logdir, subPath=f"{storage_folder(blueprint.id)}/output/tensorboard")
        else:
            pod.mount("oarlock-logs", {"emptyDir": {}}, logdir)
    if (holding := pod.mount_holding(logdir)) and not _is_shared(holding[1]):
        sender = _relay(pod, blueprint, "send", logdir, f"{_name(blueprint)}:{_RELAY_PORT}")
        sender["volumeMounts"].append(holding[0] | {"readOnly": True})


def is_relayed(blueprint: Blueprint, pods: dict[str, PodDraft]) -> bool:
    steps = (each for pod in pods.values() for each in pod.spec.get("initContainers", ()))
    return blueprint.job.tensorboard.enabled and any(each.get("name") == "oarlock-relay" for each in steps)


def objects(blueprint: Blueprint, pods: dict[str, PodDraft]) -> list[Object]:
    job, name, role = blueprint.job, _name(blueprint), blueprint.plan.roles[0]
    if not job.tensorboard.enabled:
        return []
    lead, logdir, selector = pods[role.name], blueprint.logdir(role), {record.BOARD: blueprint.id}
    pod, service = _board_pod(blueprint, lead, selector), []
    if is_relayed(blueprint, pods):
        receiver = _relay(pod, blueprint, "receive", logdir := _COPIES, str(_RELAY_PORT))
        for container in (receiver, pod.main):
            pod.mount("oarlock-logs", {"emptyDir": {}}, _COPIES, container)
        # The relay takes files while TensorBoard's image is still being pulled.
        spec = {"selector": selector, "ports": [{"port": _RELAY_PORT}], "publishNotReadyAddresses": True}
        service = [{"apiVersion": "v1", "kind": "Service", "metadata": blueprint.metadata(name), "spec": spec}]
    elif holding := None if "://" in logdir else lead.mount_holding(logdir):
        pod.main["volumeMounts"], pod.spec["volumes"] = [holding[0]], [holding[1]]
    pod.main["command"] = [
        "tensorboard",
        f"--logdir={literal(logdir)}",
        "--host=127.0.0.1",
        f"--port={record.BOARD_PORT}",
    ]
    spec = {"selector": {"matchLabels": selector}, "strategy": {"type": "Recreate"}, "template": pod.finish()}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": blueprint.metadata(name), "spec": spec},
        *service,
    ]


def _board_pod(blueprint: Blueprint, lead: PodDraft, selector: dict[str, str]) -> PodDraft:
    job = blueprint.job
    # Without the job's id, which would make it one of the pods that the job waits for.
    labels = job.labels | {record.JOB: blueprint.plan.name} | selector
    pod = PodDraft({"metadata": {"labels": labels, "annotations": dict(NO_MESH)}}, "tensorboard")
    near = {"labelSelector": {"matchLabels": blueprint.replicas}, "topologyKey": "kubernetes.io/hostname"}
    nearby = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": near}]}
    spec = {key: copy.deepcopy(lead.spec.get(key)) for key in _LIKE_THE_LEAD} | helper_admittance(job)
    lay_over(pod.spec, spec | {"affinity": {"podAffinity": nearby}, "terminationGracePeriodSeconds": 1})
    container = {
        "image": job.tensorboard.image or TENSORBOARD_IMAGE,
        "imagePullPolicy": job.pod.image_pull_policy or "IfNotPresent",
        "resources": {"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"cpu": "2", "memory": "4Gi"}},
        "securityContext": container_security(job.pod.run_as_user),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    lay_over(pod.main, container)
    role = blueprint.plan.roles[0]
    is_alike = pod.main["image"] == role.image
    if is_alike or "://" in blueprint.logdir(role):  # They may find its Python, or hold a bucket's credentials.
        given = {*blueprint.plan.own_env(role), *job.secret_env, *variable_names(role.main)}
        names = {name for name in given if is_alike or not name.endswith("PATH")}
        variables = [each for each in lead.main["env"] if each.get("name") in names]
        lay_over(pod.main, copy.deepcopy({"envFrom": lead.main.get("envFrom"), "env": variables}))
    put_variables(pod.main, last=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}])
    return pod


def _relay(pod: PodDraft, blueprint: Blueprint, *arguments: str) -> Object:
    command = ["python3", "-S", "/oarlock/relay/relay.py", *map(literal, arguments)]
    container = add_guest(pod, blueprint, "oarlock-relay", command)
    container["restartPolicy"] = "Always"
    container["env"] = [
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": blueprint.id, "key": record.SECRET_KEY}}}
    ]
    script = {"configMap": {"name": blueprint.id, "items": [{"key": "relay.py", "path": "relay.py"}]}}
    pod.mount("oarlock-relay", script, str(PurePosixPath(command[2]).parent), container)
    return container


def _is_shared(volume: Object) -> bool:
    return any(source in volume for source in _SHARED)


def _name(blueprint: Blueprint) -> str:
    return f"{blueprint.id}-board"
