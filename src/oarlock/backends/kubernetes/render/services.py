"""A job's services. Each is a Deployment that listens only inside its own pod, with a way to the folder that it reads.

A folder on a claim or an NFS share is mounted, and a URL is read as it is. Any other folder is each pod's own, so a
sidecar copies its files to the service's pod (see runtime/file_sync.py).
"""

import copy

from oarlock.backends.kubernetes.render import runtime_files
from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.backends.kubernetes.render.folders import shared_path
from oarlock.backends.kubernetes.render.helpers import NO_MESH, add_helper, helper_placement, identity_of
from oarlock.formats.pod_writer import PodDraft, merge_into, put_variables
from oarlock.job.plan import RolePlan
from oarlock.job.services import Service
from oarlock.job.template import containers, escape_references, variable_names
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object

_SYNC_PORT = 6007
_SYNC_CODE, _COPIES = "/oarlock/sync", "/logs"
_SHARED_VOLUMES = ("persistentVolumeClaim", "nfs")
_COPIED_FROM_LEAD = ("serviceAccountName", "securityContext", "nodeSelector")  # With these it can read the same data.


def share_folder(pod: PodDraft, context: RenderContext, role: RolePlan, service: Service) -> None:
    """Give a replica the folder that the service reads."""
    job, folder = context.job, shared_path(service.reads, context.plan, role)
    if "://" in folder:
        return
    if not pod.mount_holding(folder):
        if job.storage:
            on_claim = f"{keys.storage_folder(context.id)}/output/{service.reads.in_output}"
            pod.mount(
                "oarlock-storage", {"persistentVolumeClaim": {"claimName": job.storage}}, folder, subPath=on_claim
            )
        else:
            pod.mount(_helper_name(service), {"emptyDir": {}}, folder)
    if (holding := pod.mount_holding(folder)) and not any(source in holding[1] for source in _SHARED_VOLUMES):
        address = f"{_object_name(context, service)}:{_SYNC_PORT}"
        sender = _add_file_sync(pod, context, service, "send", folder, service.reads.pattern, address)
        sender["volumeMounts"].append(holding[0] | {"readOnly": True})


def syncs_files(context: RenderContext, pods: dict[str, PodDraft]) -> bool:
    return any(_has_sender(service, pods) for service in context.plan.services)


def objects(context: RenderContext, service: Service, pods: dict[str, PodDraft]) -> list[Object]:
    role, metadata = context.plan.roles[0], context.metadata(_object_name(context, service))
    lead, folder = pods[role.name], shared_path(service.reads, context.plan, role)
    selector, others = {keys.service_label(service.name): context.id}, []
    pod = _service_pod(context, service, lead, selector, reads_url="://" in folder)
    if _has_sender(service, pods):
        receiver = _add_file_sync(pod, context, service, "receive", folder := _COPIES, str(_SYNC_PORT))
        for container in (receiver, pod.main):
            pod.mount(_helper_name(service), {"emptyDir": {}}, _COPIES, container)
        # The receiver takes files while the service's image is still being pulled.
        spec = {"selector": selector, "ports": [{"port": _SYNC_PORT}], "publishNotReadyAddresses": True}
        others = [{"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}]
    elif holding := None if "://" in folder else lead.mount_holding(folder):
        pod.main["volumeMounts"], pod.spec["volumes"] = [holding[0]], [holding[1]]
    pod.main["command"] = [escape_references(word) for word in service.argv(folder, service.port)]
    spec = {"selector": {"matchLabels": selector}, "strategy": {"type": "Recreate"}, "template": pod.finish()}
    return [{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": copy.deepcopy(metadata), "spec": spec}, *others]


def _service_pod(
    context: RenderContext, service: Service, lead: PodDraft, selector: dict[str, str], *, reads_url: bool
) -> PodDraft:
    job, role, resources = context.job, context.plan.roles[0], service.resources
    labels = job.labels | {keys.JOB: context.plan.name} | selector  # With the job's id, the job would wait for it.
    annotations = NO_MESH | job.annotations | role.template.get("metadata", {}).get("annotations", {})
    pod = PodDraft({"metadata": {"labels": labels, "annotations": annotations}}, service.name)
    near = {"labelSelector": {"matchLabels": context.replica_selector}, "topologyKey": "kubernetes.io/hostname"}
    nearby = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": near}]}
    spec = {key: copy.deepcopy(lead.spec.get(key)) for key in _COPIED_FROM_LEAD} | helper_placement(job)
    merge_into(pod.spec, spec | {"affinity": {"podAffinity": nearby}, "terminationGracePeriodSeconds": 1})
    container = {
        "image": service.image or service.default_image,
        "imagePullPolicy": job.pod.image_pull_policy or "IfNotPresent",
        "resources": {
            "requests": {"cpu": resources.cpu, "memory": resources.memory},
            "limits": {"cpu": resources.cpu_limit, "memory": resources.memory_limit},
        },
        "securityContext": identity_of(lead.main),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    merge_into(pod.main, container)
    has_same_image = pod.main["image"] == role.image
    if has_same_image or reads_url:  # The job's variables may find its Python, or hold a bucket's credentials.
        given = {*context.plan.own_env(role), *job.secret_env, *variable_names(role.main)}
        names = {name for name in given if has_same_image or not name.endswith("PATH")}
        variables = [each for each in lead.main["env"] if each.get("name") in names]
        merge_into(pod.main, copy.deepcopy({"envFrom": lead.main.get("envFrom"), "env": variables}))
    put_variables(pod.main, last=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}])
    return pod


def _add_file_sync(pod: PodDraft, context: RenderContext, service: Service, *arguments: str) -> Object:
    command = [*runtime_files.command("file_sync"), *map(escape_references, arguments)]
    container = add_helper(pod, context, _helper_name(service), command)
    token = {"secretKeyRef": {"name": context.id, "key": keys.TOKEN_KEY}}
    container |= {"restartPolicy": "Always", "workingDir": _SYNC_CODE, "env": [{"name": "TOKEN", "valueFrom": token}]}
    pod.mount("oarlock-sync", runtime_files.volume_source(context.code_config_map), _SYNC_CODE, container)
    return container


def _has_sender(service: Service, pods: dict[str, PodDraft]) -> bool:
    helpers = (each for pod in pods.values() for each in containers(pod.template, "initContainers"))
    return any(each.get("name") == _helper_name(service) for each in helpers)


def _helper_name(service: Service) -> str:
    """Return the name of the container that copies the service's files, and of the volume that holds them."""
    return f"oarlock-{service.short_name}-files"


def _object_name(context: RenderContext, service: Service) -> str:
    return f"{context.id}-{service.short_name}"
