"""Read an Arena v2 file into a job."""

import copy
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import match_spelling, quote
from oarlock.formats.arena import pods
from oarlock.formats.draft import Draft
from oarlock.frameworks import framework_for
from oarlock.job.schema import STRING_MAP, JsonObject, MapOf, object_of, validate

_KINDS = {
    "pytorch": "pytorchjob",
    "tensorflow": "tfjob",
    "mpi": "mpijob",
    "horovod": "horovodjob",
    "deepspeed": "deepspeedjob",
    "ray": "rayjob",
}
_ROLES = ("master", "chief", "launcher", "worker", "ps", "evaluator")

# These fields only have another name or place in a job.
_RENAMED: dict[str, FieldPath] = {
    **{key: (key,) for key in ("name", "namespace", "labels", "annotations", "image", "shell", "working_dir")},
    **{key: ("pod", key) for key in ("image_pull_policy", "image_pull_secrets", "service_account")},
    **{key: ("pod", key) for key in ("host_network", "host_ipc", "host_pid")},
    "run": ("command",),
    "description": ("annotations", "description"),
    "framework.options.nproc_per_node": ("nproc_per_node",),
    "framework.options.slots_per_worker": ("mpi", "slots_per_worker"),
    "framework.options.mounts_on_launcher": ("mpi", "mounts_on_launcher"),
    "framework.options.run_launcher_as_worker": ("mpi", "launcher_is_worker"),
    "framework.options.gpu_topology": ("mpi", "gpu_topology"),
    "framework.options.mpi_implementation": ("mpi", "implementation"),
    "framework.options.launcher_creation_policy": ("operator_fields", "launcherCreationPolicy"),
    "framework.options.ssh_auth_mount_path": ("operator_fields", "sshAuthMountPath"),
    "scheduling.priority_class_name": ("placement", "priority"),
    "scheduling.gang.enabled": ("placement", "gang"),
    "scheduling.scheduler_name": ("placement", "scheduler"),
    "scheduling.node_selector": ("placement", "selector"),
    "scheduling.queue": ("operator_fields", "runPolicy", "schedulingPolicy", "queue"),
    "lifecycle.clean_pod_policy": ("run", "clean_task_policy"),
    "lifecycle.active_deadline": ("run", "running_timeout"),
    "lifecycle.ttl_after_finished": ("run", "ttl_after_finished"),
    "lifecycle.backoff_limit": ("run", "backoff_limit"),
    "lifecycle.suspend": ("run", "suspend"),
    "lifecycle.success_policy": ("success_policy",),
    "lifecycle.managed_by": ("operator_fields", "runPolicy", "managedBy"),
    "logging.tensorboard.enabled": ("tensorboard", "enabled"),
    "logging.tensorboard.logdir": ("tensorboard", "logdir"),
    "logging.tensorboard.image": ("tensorboard", "image"),
}

_VARIABLES = MapOf(object_of("value secret configmap key"))
_ROLE = object_of("run", replicas=int, resources=STRING_MAP, envs=_VARIABLES)
_SCHEMA = object_of(
    "version name namespace description image run shell working_dir image_pull_policy service_account restart",
    labels=STRING_MAP,
    annotations=STRING_MAP,
    envs=_VARIABLES,
    framework=object_of(
        name=tuple(_KINDS),
        options=object_of(
            "nproc_per_node mpi_implementation launcher_creation_policy ssh_auth_mount_path",
            slots_per_worker=int,
            **dict.fromkeys(("mounts_on_launcher", "run_launcher_as_worker", "gpu_topology"), bool),
        ),
    ),
    sync=[object_of("git rsync hdfs branch local_path image", mounts=pods.MOUNTS)],
    init=pods.INIT,
    storages=pods.STORAGES,
    scheduling=pods.SCHEDULING
    | object_of("priority_class_name scheduler_name queue", gang=object_of(enabled=bool), node_selector=STRING_MAP),
    lifecycle=object_of(
        "clean_pod_policy active_deadline ttl_after_finished success_policy managed_by", backoff_limit=int, suspend=bool
    ),
    logging=object_of(tensorboard=object_of("logdir image", enabled=bool, mounts=pods.MOUNTS)),
    image_pull_secrets=[str],
    **dict.fromkeys(("host_network", "host_ipc", "host_pid"), bool),
    **dict.fromkeys(_ROLES, _ROLE),
)


def read_arena(data: Mapping[str, Any]) -> Draft:
    draft = Draft("an Arena v2 file")
    task = validate(_with_variables_as_mappings(data), _SCHEMA, unknown=draft.add_unknown_field_notice)
    if not re.fullmatch(r"0\.1(\.\d+)?", version := task.get("version", "0.1.0")):
        raise InvalidJobError(("version",), f"{quote(version)} is not a known version of Arena's files. Use 0.1.0.")
    if not (name := task.get("framework", {}).get("name")):
        raise InvalidJobError(("framework", "name"), f"is missing. Use one of {', '.join(_KINDS)}.")
    draft.set(("kind",), ("framework", "name"), _KINDS[name])
    for written, field in _RENAMED.items():
        value: Any = task
        for key in (origin := tuple(written.split("."))):
            value = (value or {}).get(key)
        draft.set(field, origin, value if value or field[-1] == "backoff_limit" else None)
    if draft.fields.get("nproc_per_node") == "auto":  # That is the default, and does not say that torchrun is used.
        del draft.fields["nproc_per_node"]
    draft.set(("env",), ("envs",), _literals(task) or None)
    _read_sync(draft, task)
    _read_logdir(draft, task)
    _read_roles(draft, task, pods.template(draft, task))
    return draft


def _with_variables_as_mappings(data: Mapping[str, Any]) -> JsonObject:
    """A variable is text, or a mapping that names a Secret's or a ConfigMap's key. A schema has one type for it."""
    result = copy.deepcopy(dict(data))
    for holder in (each for each in (result, *result.values()) if isinstance(each, dict)):
        if isinstance(variables := holder.get(match_spelling("envs", map(str, holder)) or "envs"), dict):
            variables |= {name: {"value": each} for name, each in variables.items() if not isinstance(each, dict)}
    return result


def _literals(holder: JsonObject) -> dict[str, str]:
    return {name: each.get("value", "") for name, each in holder.get("envs", {}).items() if "key" not in each}


def _read_roles(draft: Draft, task: JsonObject, template: JsonObject) -> None:
    framework = framework_for(draft.fields["kind"])
    roles = {name: (task[name], (name,)) for name in _ROLES if name in task}
    if not roles:
        raise InvalidJobError(("worker",), "is missing. Add it, in the singular, with its replicas.")
    lead = framework.roles[0]
    if lead in ("master", "launcher", "head") and lead not in roles:  # Without one, it is like the workers.
        like_workers = {key: each for key, each in task.get("worker", {}).items() if key != "replicas"}
        roles[lead] = copy.deepcopy(like_workers), ("worker",)
    for name, (role, path) in roles.items():
        here = ("roles", name)
        draft.set(here, path, {})
        draft.set((*here, "replicas"), (*path, "replicas"), role.get("replicas", 1) if name in ("worker", "ps") else 1)
        draft.set((*here, "restart_policy"), ("restart",), task.get("restart", "OnFailure"))
        runs_command = framework.command_roles is None or name in framework.command_roles
        draft.set((*here, "command"), (*path, "run"), role.get("run") if runs_command else None)
        draft.set((*here, "env"), (*path, "envs"), _literals(role) or None)
        own, amounts = copy.deepcopy(template), role.get("resources", {})
        for key, field in (("cpu", "cpu"), ("memory", "memory"), ("nvidia.com/gpu", "gpus")):
            amount = amounts.pop(key, None)
            is_kept = field != "gpus" or path == (name,) or framework.shares_gpus(name)
            draft.set((*here, "resources", field), (*path, "resources", key), amount if is_kept else None)
        for key in (key for key in amounts if not re.search("/|^hugepages-|^ephemeral-storage$", key)):
            problem = "is not a resource that Kubernetes knows. Use cpu, memory, or a full name such as nvidia.com/gpu."
            raise InvalidJobError((*path, "resources", key), problem)
        pods.add_to_container(own, framework.resource.container, task.get("envs", {}) | role.get("envs", {}), amounts)
        draft.set((*here, "template"), ("storages",) if "storages" in task else path, own or None)
        for within, key in ((("containers", 0, "volumeMounts"), "storages"), (("initContainers",), "init")):
            draft.set((*here, "template", "spec", *within), (key,), None)
    draft.hoist_shared("template")


def _read_sync(draft: Draft, task: JsonObject) -> None:
    for at, entry in enumerate(task.get("sync", ())):
        mode = next((key for key in ("git", "rsync") if key in entry), None)
        if at or not mode:
            problem = "is a second source" if mode else "has no git or rsync source"
            raise InvalidJobError(("sync", at), f"{problem}, and a job syncs one of those. Fetch it in an init step.")
        draft.set(("sync", "mode"), ("sync", at), mode)
        for field, key in (("source", mode), ("branch", "branch"), ("root", "local_path")):
            draft.set(("sync", field), ("sync", at, key), entry.get(key))
        if "image" in entry:
            draft.add_notice(
                ("sync", at, "image"), f"is not used: Oarlock runs {mode} itself. --sync-image names another."
            )


def _read_logdir(draft: Draft, task: JsonObject) -> None:
    """TensorBoard may mount a storage elsewhere than the replicas do. A job's logdir is where the replicas see it."""
    board, storages = task.get("logging", {}).get("tensorboard", {}), pods.storages_by_name(task)
    logdir = PurePosixPath(board.get("logdir", ""))
    for mount in board.get("mounts", ()):
        there, here = mount.get("mount_path"), storages.get(mount.get("name"), {}).get("mount_path")
        if there and here and logdir.is_relative_to(there):
            draft.fields["tensorboard"]["logdir"] = str(here / logdir.relative_to(there))
