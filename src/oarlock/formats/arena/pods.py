"""Make a pod template of the settings in an Arena v2 file that a job has no field for."""

import re
from collections.abc import Iterator
from typing import Any

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import quote, spelling_hint
from oarlock.formats.draft import Draft
from oarlock.formats.pod_writer import merge_into
from oarlock.job.schema import STRING_MAP, JsonObject, object_of

MOUNTS = [object_of("name mount_path sub_path")]
INIT = [object_of("name image run shell", mounts=MOUNTS)]
STORAGES = [object_of("name mount_path sub_path pvc shm tmp hostpath configmap secret key")]
_EXPRESSIONS = [object_of("key operator", values=[str])]
_SELECTOR = object_of(match_expressions=_EXPRESSIONS, match_labels=STRING_MAP)
_RULE = _SELECTOR | object_of(
    "topology_key", weight=int, match_fields=_EXPRESSIONS, namespaces=[str], namespace_selector=_SELECTOR
)
SCHEDULING = object_of(
    priority=int,
    tolerations=[object_of("key operator value effect", toleration_seconds=int)],
    affinity=object_of(
        policy=("none", "spread", "binpack"),
        constraint=("preferred", "required"),
        target=("pod", "node"),
        rules=[_RULE],
    ),
)
_OPPOSITES = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists", "Gt": "Lt", "Lt": "Gt"}


def storages_by_name(task: JsonObject) -> dict[str, JsonObject]:
    return {each.get("name"): each for each in task.get("storages", ())}


def template(draft: Draft, task: JsonObject) -> JsonObject:
    """Return what all roles share. Its one container has no name yet."""
    storages, scheduling = storages_by_name(task), task.get("scheduling", {})
    volumes = [_volume(each, ("storages", at)) for at, each in enumerate(task.get("storages", ()))]
    synced = draft.fields.get("sync", {}).get("root")  # Oarlock mounts the code there itself.
    mounts = [mount for name in storages if (mount := _mount({"name": name}, storages, ()))["mountPath"] != synced]
    spec = {
        "containers": [{"volumeMounts": mounts}] if mounts else None,
        "initContainers": list(_init_containers(task, storages)),
        "priority": scheduling.get("priority") or None,
        "tolerations": _camel(scheduling.get("tolerations")),
        "affinity": _affinity(scheduling.get("affinity", {})),
    }
    result = merge_into({}, {"spec": spec})
    return {"spec": result.get("spec", {}) | {"volumes": volumes}} if volumes else result


def add_to_container(pod: JsonObject, name: str, variables: JsonObject, amounts: dict[str, str]) -> None:
    """Name the training container, and give it the variables that are references, and any other resources."""
    references = [
        {"name": variable, "valueFrom": {source: {"name": each[kind], "key": each["key"]}}}
        for variable, each in variables.items()
        for kind, source in (("secret", "secretKeyRef"), ("configmap", "configMapKeyRef"))
        if kind in each and "key" in each
    ]
    own: JsonObject = next(iter(pod.get("spec", {}).get("containers", ())), {})
    if merge_into(own, {"env": references, "resources": {"limits": amounts, "requests": amounts}}):
        pod.setdefault("spec", {})["containers"] = [{"name": name, **own}]


def _volume(storage: JsonObject, path: FieldPath) -> JsonObject:
    sources = {
        "pvc": {"persistentVolumeClaim": {"claimName": storage.get("pvc")}},
        "shm": {"emptyDir": {"medium": "Memory", "sizeLimit": storage.get("shm")}},
        "tmp": {"emptyDir": {"sizeLimit": storage.get("tmp")}},
        "hostpath": {"hostPath": {"path": storage.get("hostpath")}},
        "configmap": {"configMap": {"name": storage.get("configmap")}},
        "secret": {"secret": {"secretName": storage.get("secret")}},
    }
    if len(given := storage.keys() & sources) != 1:
        raise InvalidJobError(path, f"has {len(given)} sources. Give it one of {', '.join(sources)}.")
    for key in {"name", *([] if "shm" in storage else ["mount_path"])} - storage.keys():
        raise InvalidJobError((*path, key), "is missing. Add it.")
    return {"name": storage["name"], **sources[given.pop()]}


def _mount(mount: JsonObject, storages: dict[str, JsonObject], path: FieldPath) -> JsonObject:
    if (storage := storages.get(mount.get("name", ""))) is None:
        hint = spelling_hint(str(mount.get("name")), storages) if storages else "Add it to storages."
        raise InvalidJobError((*path, "name"), f"{quote(mount.get('name'))} is not a storage. {hint}")
    own = storage | mount
    sub_path = own.get("sub_path") or own.get("key")
    return merge_into({}, {"name": own["name"], "mountPath": own.get("mount_path", "/dev/shm"), "subPath": sub_path})


def _init_containers(task: JsonObject, storages: dict[str, JsonObject]) -> Iterator[JsonObject]:
    for at, step in enumerate(task.get("init", ())):
        for key in {"name", "image", "run"} - step.keys():
            raise InvalidJobError(("init", at, key), "is missing. Add it.")
        mounts = step.get("mounts") or [{"name": name} for name in storages]
        yield {
            "name": step["name"],
            "image": step["image"],
            "command": [step.get("shell") or task.get("shell") or "sh", "-c"],
            "args": [step["run"]],
            "volumeMounts": [_mount(each, storages, ("init", at, "mounts", i)) for i, each in enumerate(mounts)],
        }


def _affinity(given: JsonObject) -> JsonObject | None:
    rules, is_spread = _camel(given.get("rules", [])), given.get("policy") == "spread"
    if given.get("policy") == "none" or not rules:
        return None
    is_node, is_required = given.get("target") == "node", given.get("constraint") == "required"
    terms = [_node_term(rule, is_spread) if is_node else _pod_term(rule) for rule in rules]
    holder = "preference" if is_node else "podAffinityTerm"
    weighted = [{"weight": rule.get("weight", 100), holder: term} for rule, term in zip(rules, terms, strict=True)]
    required = {"nodeSelectorTerms": terms} if is_node else terms
    kind = "nodeAffinity" if is_node else "podAntiAffinity" if is_spread else "podAffinity"
    key = f"{'required' if is_required else 'preferred'}DuringSchedulingIgnoredDuringExecution"
    return {kind: {key: required if is_required else weighted}}


def _pod_term(rule: JsonObject) -> JsonObject:
    selector = {key: rule.get(key) for key in ("matchLabels", "matchExpressions")}
    return {key: rule.get(key) for key in ("topologyKey", "namespaces", "namespaceSelector")} | {
        "labelSelector": selector
    }


def _node_term(rule: JsonObject, is_spread: bool) -> JsonObject:
    """To Arena, spreading over nodes means keeping away from those that the rule selects."""
    labels = [{"key": key, "operator": "In", "values": [value]} for key, value in rule.get("matchLabels", {}).items()]
    term = {
        "matchExpressions": [*rule.get("matchExpressions", ()), *labels],
        "matchFields": rule.get("matchFields", []),
    }
    for each in (each for listed in term.values() for each in listed if is_spread):
        each["operator"] = _OPPOSITES.get(each.get("operator"), each.get("operator"))
    return term


def _camel(value: Any) -> Any:
    """Spell keys as Kubernetes does. The keys of labels are the user's own."""
    if isinstance(value, list):
        return [_camel(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        re.sub(r"_(\w)", lambda found: found[1].upper(), key): each if key == "match_labels" else _camel(each)
        for key, each in value.items()
    }
