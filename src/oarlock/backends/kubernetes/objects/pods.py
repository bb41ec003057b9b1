"""The pod template of a role."""

import re
import shlex
from collections.abc import Iterator, Mapping

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.objects import gang
from oarlock.backends.kubernetes.objects.blueprint import WORK, Blueprint
from oarlock.backends.kubernetes.objects.payload import Payload, code_secret
from oarlock.backends.kubernetes.objects.variables import STORAGE
from oarlock.backends.sync import LOGIN, plan_fetch
from oarlock.formats.kubeflow import RESOURCES
from oarlock.job.model import Job, Resources
from oarlock.job.plan import RolePlan
from oarlock.job.values import parse_secret_key

NO_MESH = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}
_SYNC_IMAGES = {"git": "buildpack-deps:scm", "rsync": "instrumentisto/rsync-ssh"}
_Volume = tuple[Object, Object]  # Its source, and its mount.


def pod_template(blueprint: Blueprint, role: RolePlan, payload: Payload) -> Object:
    job, pod, metadata = blueprint.job, blueprint.job.pod, blueprint.metadata("", "replica")
    own = {record.ATTEMPT: "1"} | ({} if blueprint.via == "indexed" else {record.ROLE: role.name})
    mesh = {} if NO_MESH.keys() & {*job.labels, *job.annotations} else NO_MESH
    volumes = dict(_volumes(blueprint, payload))
    container = {
        "name": blueprint.layout.container,
        **_shared_by_containers(job, role, str(role.image)),
        "command": ["sh", "/oarlock/job/run.sh"],
        "args": [_literal(word) for word in role.argv],
        "workingDir": WORK if job.code else blueprint.folder,
        "env": [*_variables(blueprint, _text_variables(blueprint, role)), *_identity(blueprint)],
        "ports": [{"name": RESOURCES[job.kind].port_name, "containerPort": role.port}],
        "volumeMounts": [{"name": mount.pop("of", name), **mount} for name, (_, mount) in volumes.items()],
    }
    return {
        "metadata": {
            "labels": job.labels | metadata["labels"] | own | gang.pod_labels(blueprint),
            "annotations": mesh | job.annotations | gang.pod_annotations(blueprint, role),
        },
        "spec": {
            "restartPolicy": "Never",
            "subdomain": blueprint.id if blueprint.via != "operator" and blueprint.plan.size > 1 else None,
            "terminationGracePeriodSeconds": max(blueprint.layout.grace, 1),  # 0 would not wait for the kill.
            "enableServiceLinks": False,  # A Service named master would set MASTER_PORT.
            "serviceAccountName": pod.service_account,
            "securityContext": pod_security(pod.run_as_user),
            "hostNetwork": pod.host_network or None,
            "dnsPolicy": "ClusterFirstWithHostNet" if pod.host_network else None,
            "hostIPC": pod.host_ipc or None,
            "hostPID": pod.host_pid or None,
            "nodeSelector": role.selector,
            "affinity": _affinity(blueprint, role),
            "schedulerName": job.placement.scheduler,
            **admittance(job),
            "initContainers": [_sync_container(blueprint, role)] if job.sync else [],
            "containers": [container],
            "volumes": [{"name": name, **source} for name, (source, _) in volumes.items() if source],
        },
    }


def admittance(job: Job) -> Object:
    """What a helper's pod needs in order to run wherever the replicas may."""
    return {
        "priorityClassName": job.placement.priority,
        "imagePullSecrets": [{"name": name} for name in job.pod.image_pull_secrets],
        "tolerations": [
            {
                "key": each.key,
                "operator": (operator := each.operator or ("Equal" if each.value else "Exists")),
                "value": each.value if operator == "Equal" else None,  # Kubernetes refuses one beside Exists.
                "effect": each.effect,
            }
            for each in job.placement.tolerations
        ],
    }


def pod_security(user: int | None) -> Object | None:
    restricted = {"runAsNonRoot": True, "runAsUser": user, "fsGroup": user, "fsGroupChangePolicy": "OnRootMismatch"}
    return restricted | {"seccompProfile": {"type": "RuntimeDefault"}} if user else None


def container_security(user: int | None, *, rdma: bool = False) -> Object:
    capabilities = {"drop": ["ALL"] if user else None, "add": ["IPC_LOCK"] if rdma else None}
    return {"allowPrivilegeEscalation": False if user else None, "capabilities": capabilities}


def _shared_by_containers(job: Job, role: RolePlan, image: str) -> Object:
    return {
        "image": image,
        "imagePullPolicy": job.pod.image_pull_policy or "Always",
        "resources": _resources(role.resources, rdma=job.pod.rdma),
        "securityContext": container_security(job.pod.run_as_user, rdma=job.pod.rdma),
        "envFrom": [{"secretRef": {"name": name}} for name in job.env_from_secrets],
        "terminationMessagePolicy": "FallbackToLogsOnError",  # Puts a failure's last lines in the pod's status.
    }


def _resources(resources: Resources, *, rdma: bool) -> Object:
    devices = {"nvidia.com/gpu": str(resources.gpus) if resources.gpus else None, "rdma/hca": "1" if rdma else None}
    devices |= resources.devices
    requests = {"cpu": resources.cpu, "memory": resources.memory}
    limits = {"cpu": resources.cpu_limit or resources.cpu, "memory": resources.memory_limit or resources.memory}
    return {"requests": requests | devices, "limits": limits | devices}


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in commands and variables, and turns $$ into $."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _text_variables(blueprint: Blueprint, role: RolePlan) -> dict[str, str]:
    variables = role.thread_variables()
    if not role.resources.gpus and not role.resources.devices:
        variables["NVIDIA_VISIBLE_DEVICES"] = "void"  # CUDA images would otherwise see all of the node's GPUs.
    if blueprint.job.pod.run_as_user:
        variables["HOME"] = "/oarlock/run"  # The image has none for this user.
    return variables | blueprint.user_env(role)


def _variables(blueprint: Blueprint, texts: Mapping[str, str]) -> Iterator[Object]:
    secrets = {
        name: (blueprint.id, name)
        for name in LOGIN
        if name in texts and (blueprint.job.sync or name in blueprint.job.env)
    }
    secrets |= {name: parse_secret_key(reference) for name, reference in blueprint.job.secret_env.items()}
    yield from ({"name": name, "value": _literal(value)} for name, value in texts.items() if name not in secrets)
    for name, (secret, key) in secrets.items():
        yield {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


def _identity(blueprint: Blueprint) -> Iterator[Object]:
    """What variables.sh starts from."""
    labels = {"OARLOCK_ATTEMPT": record.ATTEMPT} | {
        "indexed": {"OARLOCK_ROOT": "batch.kubernetes.io/job-name"},
        "driver": {"OARLOCK_ROLE": record.ROLE, "OARLOCK_INDEX": record.INDEX, "OARLOCK_RESTARTS": record.TRY},
        "operator": {"OARLOCK_ROLE": record.ROLE, "OARLOCK_INDEX": "training.kubeflow.org/replica-index"},
    }[blueprint.via]
    fields = {name: f"metadata.labels['{label}']" for name, label in labels.items()} | {
        "OARLOCK_POD_IP": "status.podIP"
    }
    return ({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items())


def _volumes(blueprint: Blueprint, payload: Payload) -> Iterator[tuple[str, _Volume]]:
    """A mount with `of` shares the volume of that name, since a pod that names one claim twice never starts."""
    job = blueprint.job
    scripts = ["run.sh", "variables.sh", *(["install_requirements.py"] if job.requirements else [])]
    items = [{"key": name, "path": name} for name in scripts]
    yield "oarlock-job", ({"configMap": {"name": blueprint.id, "items": items}}, {"mountPath": "/oarlock/job"})
    yield "oarlock-run", ({"emptyDir": {}}, {"mountPath": "/oarlock/run"})
    if not job.pod.host_ipc:
        memory = {"medium": "Memory", "sizeLimit": job.pod.share_memory or "2Gi"}
        yield "dshm", ({"emptyDir": memory}, {"mountPath": "/dev/shm"})
    if blueprint.folder.startswith(WORK):
        yield "oarlock-work", ({"emptyDir": {}}, {"mountPath": WORK})
    if job.code:
        pieces = [{"secret": {"name": code_secret(blueprint, at)}} for at in range(len(payload.code))]
        yield "oarlock-code", ({"projected": {"sources": pieces}}, {"mountPath": "/oarlock/code"})
    if job.sync:
        yield "code-sync", ({"emptyDir": {}}, {"mountPath": f"{blueprint.folder.rstrip('/')}/code"})
    if files := [{"key": key, "path": key} for key in sorted(payload.files)]:
        yield (
            "oarlock-files",
            ({"secret": {"secretName": blueprint.id, "items": files}}, {"mountPath": "/oarlock/files"}),
        )
    yield from _data_volumes(blueprint)


def _data_volumes(blueprint: Blueprint) -> Iterator[tuple[str, _Volume]]:
    job, claims = blueprint.job, dict[str, str]()

    def of_claim(name: str, claim: str, mount: Object) -> tuple[str, _Volume]:
        if claims.setdefault(claim, name) != name:
            return name, ({}, {"of": claims[claim], **mount})
        return name, ({"persistentVolumeClaim": {"claimName": claim}}, mount)

    if job.storage:
        yield of_claim("oarlock-storage", job.storage, {"mountPath": STORAGE, "subPath": storage_folder(blueprint.id)})
    for at, mount in enumerate(job.mounts):
        name = f"data-{at}"
        if mount.claim:
            yield of_claim(name, mount.claim, {"mountPath": mount.path})
        elif mount.host_path:
            yield name, ({"hostPath": {"path": mount.host_path}}, {"mountPath": mount.path or mount.host_path})
        else:  # The file alone, so that the rest of its folder stays as the image has it.
            yield name, ({}, {"of": "oarlock-files", "mountPath": mount.path or mount.file, "subPath": f"file-{at}"})


def storage_folder(job_id: str) -> str:
    return f"oarlock/{job_id}"


def _sync_container(blueprint: Blueprint, role: RolePlan) -> Object:
    job = blueprint.job
    assert job.sync
    fetch = plan_fetch(job)
    # The operator may restart this in its pod, where the last try's clone would be in the way.
    commands = [["rm", "-rf", fetch.target]] * (job.sync.mode == "git") + fetch.commands
    return {
        "name": "init-code",
        **_shared_by_containers(job, role, job.sync.image or _SYNC_IMAGES[job.sync.mode]),
        "command": ["sh", "-c", _literal(" && ".join(map(shlex.join, commands)))],
        "workingDir": "/oarlock",
        "env": list(_variables(blueprint, fetch.env)),
        "volumeMounts": [{"name": "code-sync", "mountPath": "/oarlock/code"}],
    }


def _affinity(blueprint: Blueprint, role: RolePlan) -> Object | None:
    if role.affinity.policy == "none":
        return None
    peers = {record.ID: blueprint.id, record.PART: "replica"} | (
        {} if blueprint.via == "indexed" else {record.ROLE: role.name}
    )
    term = {"labelSelector": {"matchLabels": peers}, "topologyKey": "kubernetes.io/hostname"}
    rule = term if role.affinity.constraint == "required" else {"weight": 100, "podAffinityTerm": term}
    kind = "podAntiAffinity" if role.affinity.policy == "spread" else "podAffinity"
    return {kind: {f"{role.affinity.constraint}DuringSchedulingIgnoredDuringExecution": [rule]}}
