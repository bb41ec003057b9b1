"""The pod template of a role: the job's settings, and what Oarlock adds in order to run it."""

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.common.record import storage_folder
from oarlock.backends.kubernetes.objects import gang, tensorboard
from oarlock.backends.kubernetes.objects.blueprint import RUN, STORAGE, Blueprint
from oarlock.backends.kubernetes.objects.declared import declare_variables, identity
from oarlock.backends.kubernetes.objects.helpers import NO_MESH, add_guest
from oarlock.backends.kubernetes.objects.judge import add_judge
from oarlock.backends.kubernetes.objects.payload import Payload, code_secret
from oarlock.formats.kubeflow.resources import RESOURCES
from oarlock.formats.pod_writer import WORK, PodDraft, as_written, lay_over, put_variables, write_pod
from oarlock.job.plan import KEY_VARIABLE, RolePlan
from oarlock.job.sync import LOGIN
from oarlock.job.template import OPERATOR_LABEL

_SCRIPTS, _CODE = "/oarlock/job", "/oarlock/code"
_WRAPPER = ["sh", f"{_SCRIPTS}/run.sh"]


def replica_pod(blueprint: Blueprint, role: RolePlan, payload: Payload) -> PodDraft:
    job, plan = blueprint.job, blueprint.plan
    own = {} if blueprint.via == "indexed" else {record.ROLE: role.name}
    defaults = role.thread_variables() | ({"HOME": RUN} if job.pod.run_as_user else {})  # The image has none for it.
    login = {name: (blueprint.id, name) for name in LOGIN if name in job.env or job.sync}
    pod = write_pod(plan, role, blueprint.replicas | own, defaults, login)
    _label(pod, blueprint, role, own | {record.ATTEMPT: "1"})
    pod.spec["restartPolicy"] = "Never"
    pod.spec.setdefault("enableServiceLinks", False)  # A Service named master would set MASTER_PORT.
    if blueprint.has_services:
        pod.spec["subdomain"] = blueprint.id
    for container in (*pod.spec["containers"], *pod.spec.get("initContainers", ())):
        container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")  # Its last lines, in its status.
    _mount_own(pod, blueprint, role, payload)
    if role.scripts:
        key = {"secretKeyRef": {"name": blueprint.id, "key": record.SECRET_KEY}}
        put_variables(pod.main, first=[{"name": KEY_VARIABLE, "valueFrom": key}])
    if blueprint.via == "operator" and RESOURCES[job.kind].port_name:
        pod.main["name"] = role.container  # The operator refuses any other.
    declare_variables(pod, blueprint, role)
    if role.has_command:
        pod.main |= {"command": _WRAPPER, "args": as_written(plan, role.command(_SCRIPTS))}
        if job.code:
            pod.main["workingDir"] = WORK  # Its own folder may be in the code, which is yet to be unpacked.
    else:
        _add_first_steps(pod, blueprint)
    if blueprint.via == "indexed":
        _make_sidecars_native(pod)
    add_judge(pod, blueprint, role)
    tensorboard.connect(pod, blueprint, role)
    return pod


def _label(pod: PodDraft, blueprint: Blueprint, role: RolePlan, own: dict[str, str]) -> None:
    job, metadata = blueprint.job, pod.template["metadata"]
    labels, annotations = job.labels | metadata.get("labels", {}), job.annotations | metadata.get("annotations", {})
    if blueprint.via != "operator":  # What selects the operator's pods selects these too.
        labels[f"{OPERATOR_LABEL}job-name"] = blueprint.plan.name
        if blueprint.via == "driver" or len(blueprint.plan.roles) == 1:
            labels[f"{OPERATOR_LABEL}replica-type"] = role.name
    mesh = {} if NO_MESH.keys() & {*labels, *annotations} else NO_MESH
    labels |= blueprint.metadata("", "replica")["labels"] | own | gang.pod_labels(blueprint)
    lay_over(metadata, {"labels": labels, "annotations": mesh | annotations | gang.pod_annotations(blueprint, role)})


def _mount_own(pod: PodDraft, blueprint: Blueprint, role: RolePlan, payload: Payload) -> None:
    job = blueprint.job
    pod.mount("oarlock-job", _scripts(blueprint), _SCRIPTS)
    pod.mount("oarlock-run", {"emptyDir": {}}, RUN)
    if role.scratch:
        pod.mount("oarlock-scratch", {"emptyDir": {}}, role.scratch)
    home, source, folder = RUN, dict[str, object](), ""
    if job.storage:
        home, source = STORAGE, {"persistentVolumeClaim": {"claimName": job.storage}}
        pod.mount("oarlock-storage", source, home, subPath=storage_folder(blueprint.id))
        folder = f"{storage_folder(blueprint.id)}/"
    if not role.has_command:  # With no script to make the folder, a mount has the kubelet do it.
        pod.mount(
            "oarlock-storage" if job.storage else "oarlock-run", source, f"{home}/output", subPath=f"{folder}output"
        )
    if job.code:
        pieces = [{"secret": {"name": code_secret(blueprint, at)}} for at in range(len(payload.code))]
        pod.mount("oarlock-code", {"projected": {"sources": pieces}}, _CODE)
    if files := [{"key": key, "path": key} for key in sorted(payload.files)]:
        pod.mount("oarlock-files", {"secret": {"secretName": blueprint.id, "items": files}}, "/oarlock/files")
    for at, mount in enumerate(job.mounts):
        if mount.file:  # The file alone, so that the rest of its folder stays as the image has it.
            pod.mount("oarlock-files", {}, mount.path or mount.file, subPath=f"file-{at}")


def _scripts(blueprint: Blueprint) -> Object:
    names = ["run.sh", "variables.sh", *(["install_requirements.py"] if blueprint.job.requirements else [])]
    names += blueprint.plan.scripts
    return {"configMap": {"name": blueprint.id, "items": [{"key": name, "path": name} for name in names]}}


def _add_first_steps(pod: PodDraft, blueprint: Blueprint) -> None:
    """What the script would do before a command. Given none, it only waits for the peers."""
    if blueprint.job.code:
        step = add_guest(pod, blueprint, "oarlock-unpack", ["sh", "-c", f"cat {_CODE}/* | tar -xzomf - -C {WORK}"])
        for name, path in (("oarlock-code", _CODE), ("oarlock-work", WORK)):
            pod.mount(name, {}, path, step)
    if blueprint.has_services:
        gate = add_guest(pod, blueprint, "oarlock-wait", _WRAPPER)
        put_variables(gate, first=identity(blueprint))
        pod.mount("oarlock-job", {}, _SCRIPTS, gate)


def _make_sidecars_native(pod: PodDraft) -> None:
    """A Job waits for every ordinary container, and only the training container is to decide."""
    for sidecar in (each for each in pod.spec["containers"] if each is not pod.main):
        pod.spec.setdefault("initContainers", []).append(sidecar | {"restartPolicy": "Always"})
    pod.spec["containers"] = [pod.main]
