"""Merge a role's settings into its pod template. The result needs nothing of Oarlock's in order to run."""

import copy
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from oarlock.core.values import parse_secret_key, whole_seconds
from oarlock.frameworks import framework_for
from oarlock.job.model import Job, RunPolicy
from oarlock.job.plan import Plan, RolePlan
from oarlock.job.schema import JsonObject
from oarlock.job.sync import plan_fetch
from oarlock.job.template import escape_references, training_container, variable_names

WORK = "/oarlock/work"
_SYNC_IMAGES = {"git": "docker.io/library/buildpack-deps:scm", "rsync": "docker.io/instrumentisto/rsync-ssh"}
_SSH, _SSH_HOME = "/etc/git-secret", "/oarlock/ssh"
_PASSWD = "oarlock/passwd"

SecretKeys = Mapping[str, tuple[str, str]]
"""This maps each variable to the Secret and the key that hold its value."""


def merge_into(base: JsonObject, changes: Mapping[str, Any]) -> JsonObject:
    """Merge `changes` into `base` and return it. None and empty values are skipped, and list items match by name."""
    for key, value in changes.items():
        if isinstance(value, dict):
            value = merge_into(base.get(key, {}), value)
        elif isinstance(value, list):
            value = _add_items(base.get(key, []), value)
        if value not in (None, [], {}):
            base[key] = value
    return base


def _add_items(items: list[Any], more: list[Any]) -> list[Any]:
    for item in (merge_into({}, each) if isinstance(each, dict) else each for each in more):
        if isinstance(item, dict) and "name" in item and (same := _named(items, item["name"])):
            merge_into(same, item)
        elif item not in items:
            items.append(item)
    return items


def _named(items: list[JsonObject], name: str) -> JsonObject | None:
    return next((each for each in items if each.get("name") == name), None)


class PodDraft:
    """This is a copy of a pod template that is being filled in. `container` names its main container."""

    def __init__(self, template: JsonObject, container: str) -> None:
        self.template: JsonObject = {"metadata": {}, "spec": {}} | copy.deepcopy(template)
        self.spec: JsonObject = self.template["spec"]
        if (main := training_container(self.template, container)) is None:
            self.spec.setdefault("containers", []).insert(0, main := {})
        self.main = main
        main.setdefault("name", container)

    def mount(
        self, name: str, source: JsonObject, path: str, container: JsonObject | None = None, **options: object
    ) -> None:
        """Mount a volume at the path, replacing any mount that is there."""
        volumes = self.spec.setdefault("volumes", [])
        if claim := source.get("persistentVolumeClaim"):  # A pod that names one claim twice never starts.
            named = (
                each for each in volumes if each.get("persistentVolumeClaim", {}).get("claimName") == claim["claimName"]
            )
            name = next(named, {"name": name})["name"]
        if not _named(volumes, name):
            volumes.append({"name": name, **source})
        container = self.main if container is None else container
        others = [each for each in container.get("volumeMounts", ()) if each.get("mountPath") != path]
        container["volumeMounts"] = [*others, {"name": name, "mountPath": path, **options}]

    def mount_holding(self, path: str) -> tuple[JsonObject, JsonObject] | None:
        """Return the training container's innermost mount that contains the path, and that mount's volume."""
        mounts = self.main.get("volumeMounts", ())
        holding = [each for each in mounts if PurePosixPath(path).is_relative_to(each.get("mountPath", ""))]
        mount = max(holding, key=lambda each: len(each.get("mountPath", "")), default=None)
        return mount and (mount, _named(self.spec.get("volumes", []), mount.get("name", "")) or {})

    def finish(self) -> JsonObject:
        return {key: value for key, value in self.template.items() if value}


def put_variables(container: JsonObject, *, first: Sequence[JsonObject] = (), last: Sequence[JsonObject] = ()) -> None:
    """Put variables before and after the container's own, replacing any of the same names.

    The order matters, because $(NAME) can refer only to an earlier variable.
    """
    names = {each["name"] for each in (*first, *last)}
    kept = (each for each in container.get("env", ()) if each.get("name") not in names)
    if variables := [*first, *kept, *last]:
        container["env"] = variables


def working_folder(job: Job, role: RolePlan) -> str | None:
    """Return the folder where the command runs in a cluster, or None to leave that to the image."""
    given = PurePosixPath(job.working_dir or role.main.get("workingDir", ""))
    if job.code:
        return WORK if given.is_absolute() else str(WORK / given)
    if (job.conventions == "kubernetes" or not role.home) and not given.parts and not (job.sync and not job.sync.root):
        return None
    return str((WORK if job.pod.run_as_user or not role.home else role.home) / given)


def spare_folder(job: Job, role: RolePlan) -> str | None:
    """Return the folder that replaces a working folder in root's home, if the image's user turns out to be another."""
    folder = PurePosixPath(working_folder(job, role) or "")
    given = PurePosixPath(job.working_dir or role.main.get("workingDir", ""))
    if not role.has_command or not role.home or not folder.is_relative_to(role.home):
        return None
    is_arenas_default = job.conventions == "arena" and str(given) == role.home
    return str(WORK / folder.relative_to(role.home)) if is_arenas_default or not given.is_absolute() else None


def write_pod(
    plan: Plan,
    role: RolePlan,
    peers: Mapping[str, str],
    defaults: Mapping[str, str],
    secrets: SecretKeys,
    *,
    has_script: bool = True,
) -> PodDraft:
    """Return a role's pod. All its pods have the labels in `peers`. The job's variables override `defaults`.

    `has_script` says that Oarlock's script will start the command, so that it can choose the working folder.
    """
    job, pod, draft = plan.job, plan.job.pod, PodDraft(role.template, role.container)
    _write_container(draft, plan, role, defaults, secrets)
    grace = job.run.grace_period
    spec = {
        # With 0, Kubernetes would not wait for the processes to be killed.
        "terminationGracePeriodSeconds": None if grace == RunPolicy().grace_period else max(whole_seconds(grace), 1),
        "serviceAccountName": role.account or pod.service_account,
        "runtimeClassName": pod.runtime_class,
        "securityContext": pod_security(pod.run_as_user),
        "hostNetwork": pod.host_network or None,
        "dnsPolicy": "ClusterFirstWithHostNet" if pod.host_network else None,
        "hostIPC": pod.host_ipc or None,
        "hostPID": pod.host_pid or None,
        "nodeSelector": role.selector,
        "affinity": _affinity(role, peers),
        "schedulerName": job.placement.scheduler,
        **scheduling_fields(job),
    }
    merge_into(draft.spec, spec)
    folders = [each for each in (working_folder(job, role), spare_folder(job, role) if has_script else None) if each]
    _write_mounts(draft, job, role, folders)
    if job.sync:
        _write_sync(draft, plan, role, secrets, folders)
    return draft


def escape_command(plan: Plan, words: list[str]) -> list[str]:
    """Escape a command's words for a container's fields, unless the job wants $(NAME) expanded."""
    return words if plan.expands else [escape_references(word) for word in words]


def scheduling_fields(job: Job) -> JsonObject:
    """Return the priority class, pull secrets and tolerations that let a pod run wherever the replicas may."""
    return {
        "priorityClassName": job.placement.priority,
        "imagePullSecrets": [{"name": name} for name in job.pod.image_pull_secrets],
        "tolerations": [
            {
                "key": each.key,
                "operator": (operator := each.operator or ("Equal" if each.value else "Exists")),
                "value": each.value if operator == "Equal" else None,  # Kubernetes refuses a value with Exists.
                "effect": each.effect,
            }
            for each in job.placement.tolerations
        ],
    }


def pod_security(user: int | None) -> JsonObject | None:
    restricted = {"runAsNonRoot": True, "runAsUser": user, "fsGroup": user, "fsGroupChangePolicy": "OnRootMismatch"}
    return restricted | {"seccompProfile": {"type": "RuntimeDefault"}} if user else None


def container_security(user: int | None, *, rdma: bool = False) -> JsonObject:
    capabilities = {"drop": ["ALL"] if user else None, "add": ["IPC_LOCK"] if rdma else None}
    return {"allowPrivilegeEscalation": False if user else None, "capabilities": capabilities}


def _write_container(
    draft: PodDraft, plan: Plan, role: RolePlan, defaults: Mapping[str, str], secrets: SecretKeys
) -> None:
    job, main = plan.job, draft.main
    merge_into(main, _shared_by_containers(job, role, role.image) | {"workingDir": working_folder(job, role)})
    words = escape_command(plan, role.argv)
    split = len(words) - role.arguments
    main |= {field: part for field, part in (("command", words[:split]), ("args", words[split:])) if part}
    if port := framework_for(job.kind).resource.port_name:
        merge_into(main, {"ports": [{"name": port, "containerPort": role.port}]})

    if not plan.expands and not role.resources.gpus and not role.resources.devices:
        defaults = {**defaults, "NVIDIA_VISIBLE_DEVICES": "void"}  # CUDA images would see all of the node's GPUs.
    written = job.env | job.roles[role.name].env
    own = {name: value if plan.expands else escape_references(value) for name, value in written.items()}
    given = {*own, *variable_names(main), *job.secret_env}
    first = [{"name": name, "value": escape_references(value)} for name, value in defaults.items() if name not in given]
    put_variables(main, first=first, last=list(_variables(job, own, secrets)))


def _shared_by_containers(job: Job, role: RolePlan, image: str | None) -> JsonObject:
    return {
        "image": image,
        "imagePullPolicy": job.pod.image_pull_policy or ("Always" if job.conventions == "arena" else None),
        "resources": container_resources(role, rdma=job.pod.rdma),
        "securityContext": container_security(job.pod.run_as_user, rdma=job.pod.rdma),
        "envFrom": [{"secretRef": {"name": name}} for name in job.env_from_secrets],
    }


def container_resources(role: RolePlan, *, rdma: bool = False) -> JsonObject:
    resources = role.resources
    most_cpu = resources.cpu_limit or (None if role.bursts else resources.cpu)
    devices = {"nvidia.com/gpu": str(resources.gpus) if resources.gpus else None, "rdma/hca": "1" if rdma else None}
    devices |= resources.devices
    requests = {"cpu": resources.cpu, "memory": resources.memory}
    limits = {"cpu": most_cpu, "memory": resources.memory_limit or resources.memory}
    return {"requests": requests | devices, "limits": limits | devices}


def _variables(job: Job, values: Mapping[str, str], secrets: SecretKeys) -> Iterator[JsonObject]:
    """Yield a container's `env`. Variables from Secrets come first, so that the others can refer to them."""
    hidden = {name: key for name, key in secrets.items() if name in values}
    hidden |= {name: parse_secret_key(reference) for name, reference in job.secret_env.items()}
    for name, (secret, key) in hidden.items():
        yield {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}
    yield from ({"name": name, "value": value} for name, value in values.items() if name not in hidden)


def _write_mounts(draft: PodDraft, job: Job, role: RolePlan, working_folders: list[str]) -> None:
    has_default = (role.share_memory or job.conventions == "arena") and not draft.mount_holding("/dev/shm")
    if not job.pod.host_ipc and (job.pod.share_memory or has_default):
        memory = {"medium": "Memory", "sizeLimit": job.pod.share_memory or role.share_memory or "2Gi"}
        draft.mount("oarlock-shm", {"emptyDir": memory}, "/dev/shm")
    if any(folder.startswith(WORK) for folder in working_folders):
        draft.mount("oarlock-work", {"emptyDir": {}}, WORK)
    for at, mount in enumerate(job.mounts):
        if mount.claim:
            draft.mount(f"oarlock-data-{at}", {"persistentVolumeClaim": {"claimName": mount.claim}}, str(mount.path))
        elif mount.host_path:
            draft.mount(f"oarlock-data-{at}", {"hostPath": {"path": mount.host_path}}, mount.path or mount.host_path)


def _write_sync(draft: PodDraft, plan: Plan, role: RolePlan, secrets: SecretKeys, working_folders: list[str]) -> None:
    job, sync = plan.job, plan.job.sync
    assert sync
    fetch = plan_fetch(job)
    # The operator may restart this in its pod, where the last try's clone would be in the way.
    commands = [["rm", "-rf", fetch.target]] * (sync.mode == "git") + fetch.commands
    step = merge_into({"name": "init-code"}, _shared_by_containers(job, role, sync.image or _SYNC_IMAGES[sync.mode]))
    script = list(map(shlex.join, commands))
    variables = {name: escape_references(value) for name, value in fetch.env.items()}
    user = draft.spec.get("securityContext", {}).get("runAsUser")
    if sync.ssh_secret:
        # ssh refuses its user's key if a group may read it, as an fsGroup makes it. A private copy suits every user.
        script.insert(0, f"(umask 077 && cat {_SSH}/ssh >{_SSH_HOME}/key && echo >>{_SSH_HOME}/key)")
        variables.setdefault("GIT_SSH_COMMAND", f"ssh -i {_SSH_HOME}/key -o UserKnownHostsFile={_SSH}/known_hosts")
        secret = {"secretName": sync.ssh_secret, "defaultMode": 0o444 if user else 0o400}
        draft.mount("oarlock-ssh", {"secret": secret}, _SSH, step)
        draft.mount("oarlock-ssh-home", {"emptyDir": {"medium": "Memory"}}, _SSH_HOME, step)
    if user and (sync.ssh_secret or re.match(r"ssh://|[^/:]+:(?!//|:)", sync.source)):
        _name_the_user(draft, step, user)
    step |= {"command": ["sh", "-c", escape_references(" && ".join(script))], "workingDir": "/oarlock"}
    put_variables(step, last=list(_variables(job, variables, secrets)))
    draft.spec.setdefault("initContainers", []).insert(0, step)
    draft.mount("code-sync", {"emptyDir": {}}, "/oarlock/code", step)
    for root in [sync.root] if sync.root else (str(PurePosixPath(each, "code")) for each in working_folders):
        draft.mount("code-sync", {}, root)


def _name_the_user(draft: PodDraft, container: JsonObject, user: int) -> None:
    """Give a container an /etc/passwd that has the user. Without an entry there, ssh does not start."""
    merge_into(draft.template, {"metadata": {"annotations": {_PASSWD: f"oarlock:x:{user}:0::{_SSH_HOME}:/bin/sh\n"}}})
    file = {"path": "passwd", "fieldRef": {"fieldPath": f"metadata.annotations['{_PASSWD}']"}}
    draft.mount("oarlock-passwd", {"downwardAPI": {"items": [file]}}, "/etc/passwd", container, subPath="passwd")


def _affinity(role: RolePlan, peers: Mapping[str, str]) -> JsonObject | None:
    if role.affinity.policy == "none":
        return None
    term = {"labelSelector": {"matchLabels": dict(peers)}, "topologyKey": "kubernetes.io/hostname"}
    rule = term if role.affinity.constraint == "required" else {"weight": 100, "podAffinityTerm": term}
    kind = "podAntiAffinity" if role.affinity.policy == "spread" else "podAffinity"
    return {kind: {f"{role.affinity.constraint}DuringSchedulingIgnoredDuringExecution": [rule]}}
