"""Read KubeRay's RayJob. `rayjob_writer` writes one."""

import base64
import json
import math
import shlex

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.kubeflow import RAY_API_VERSION
from oarlock.core.text import quote
from oarlock.core.values import parse_quantity, to_valid_name
from oarlock.formats.document import parse_documents
from oarlock.formats.draft import Draft, FindRuntime
from oarlock.formats.metadata import read_metadata, read_resource, read_seconds, read_suspend
from oarlock.formats.pod_reader import read_pods
from oarlock.formats.resources import rayjob_writer
from oarlock.formats.resources.base import ResourceFormat, keep_rest
from oarlock.frameworks.ray import HEAD, Ray, names_gpus
from oarlock.job.kubernetes_schema import POD_TEMPLATE
from oarlock.job.ray_fields import CLUSTER, HEAD_GROUP, RAYJOB, WORKER_GROUP
from oarlock.job.schema import IGNORED, STRING_MAP, JsonObject, MapOf, as_mapping, object_of
from oarlock.job.template import containers
from oarlock.job.types import MAX_REPLICAS

_GROUP = object_of(rayStartParams=STRING_MAP, resources=MapOf(parse_quantity), labels=STRING_MAP, template=POD_TEMPLATE)
_CLUSTER = CLUSTER | object_of(
    "rayVersion",
    enableInTreeAutoscaling=bool,
    autoscalerOptions=CLUSTER["autoscalerOptions"]
    | object_of("image imagePullPolicy upscalingMode", idleTimeoutSeconds=int),
    headGroupSpec=HEAD_GROUP | _GROUP | object_of("serviceType", replicas=IGNORED),  # v1alpha1 had that, always 1.
    workerGroupSpecs=[
        WORKER_GROUP | _GROUP | object_of(replicas=int, minReplicas=int, maxReplicas=int, numOfHosts=int)
    ],
)
_SPEC = RAYJOB | object_of(
    "entrypoint entrypointResources runtimeEnvYAML runtimeEnv",
    rayClusterSpec=_CLUSTER,
    entrypointNumCpus=parse_quantity,
    entrypointNumGpus=parse_quantity,
    metadata=STRING_MAP,
    activeDeadlineSeconds=int,
    backoffLimit=int,
    shutdownAfterJobFinishes=bool,
    ttlSecondsAfterFinished=int,
    suspend=bool,
)
_AS_PARAMS = {"cpu": "num-cpus", "memory": "memory"}
_OWN_COMMAND = "ray.io/overwrite-container-cmd"
_IN_CLUSTER: FieldPath = ("spec", "rayClusterSpec")


def read(manifest: JsonObject, _: FindRuntime) -> Draft:
    draft, resource = read_resource(manifest, "RayJob", [RAY_API_VERSION, "ray.io/v1alpha1"], _SPEC)
    spec = resource["spec"]
    draft.set(("kind",), ("kind",), Ray.kind)
    read_metadata(draft, resource)
    draft.set(("roles",), _IN_CLUSTER, {HEAD: {}})
    if spec.get("clusterSelector"):
        why = "runs the job on a Ray cluster that exists, and Oarlock starts one for each job."
        draft.needs_operator(("spec", "clusterSelector"), why)
        if spec.pop("rayClusterSpec", None):
            draft.add_notice(_IN_CLUSTER, "is not used beside a clusterSelector, so it is left out.")
    else:
        spec.pop("clusterSelector", None)
        _read_cluster(draft, spec.get("rayClusterSpec", {}))
    _read_runtime_env(draft, spec)
    _read_entrypoint(draft, spec)
    _read_run(draft, spec)
    keep_rest(draft, spec)
    return draft


def _read_cluster(draft: Draft, cluster: JsonObject) -> None:
    if not cluster.get("headGroupSpec"):
        raise InvalidJobError((*_IN_CLUSTER, "headGroupSpec"), "is missing. Add it, with the head's pod template.")
    head, path = cluster["headGroupSpec"], (*_IN_CLUSTER, "headGroupSpec")
    draft.set(("ray", "head_service_type"), (*path, "serviceType"), head.pop("serviceType", None) or None)
    port = head.get("rayStartParams", {}).pop("port", None)
    draft.set(("roles", HEAD, "port"), (*path, "rayStartParams", "port"), port)
    templates = {HEAD: _read_group(draft, HEAD, head, path)}
    groups = cluster.get("workerGroupSpecs", [])
    for at, group in enumerate(groups):
        path = (*_IN_CLUSTER, "workerGroupSpecs", at)
        role = _name_group(draft, group.get("groupName"), (*path, "groupName"), is_only=len(groups) == 1)
        _read_size(draft, role, group, path)
        templates[role] = _read_group(draft, role, group, path)
    read_pods(draft, templates, Ray())
    del draft.fields["roles"][HEAD]["args"]  # The head runs the entrypoint, never its image's own command.

    draft.set(("ray", "version"), (*_IN_CLUSTER, "rayVersion"), cluster.pop("rayVersion", None) or None)
    key = "enableInTreeAutoscaling"
    draft.set(("ray", "autoscaler", "enabled"), (*_IN_CLUSTER, key), cluster.pop(key, None))
    for field, key in rayjob_writer.AUTOSCALER_KEYS.items():
        value = cluster.get("autoscalerOptions", {}).pop(key, None)
        draft.set(("ray", "autoscaler", field), (*_IN_CLUSTER, "autoscalerOptions", key), value)
    if cluster.get("tlsOptions", {}).get("enabled"):
        draft.needs_operator((*_IN_CLUSTER, "tlsOptions"), "needs certificates, which only KubeRay has issued.")
    if cluster.get("networkPolicy"):
        draft.needs_operator((*_IN_CLUSTER, "networkPolicy"), "limits the pods' traffic, and Oarlock would not.")


def _name_group(draft: Draft, name: str | None, origin: FieldPath, *, is_only: bool) -> str:
    """Return the group's role. A job's only group is its `worker`, so that --workers and the like reach it."""
    if not name:
        raise InvalidJobError(origin, "is missing. Add one.")
    role = "worker" if is_only else to_valid_name(f"{name}-group" if name.lower() == HEAD else name)
    if role in draft.fields["roles"]:
        raise InvalidJobError(origin, f"{quote(name)} is used twice. Give each group its own name.")
    draft.set(("roles", role), origin, {"restart_policy": "OnFailure"})  # KubeRay replaces a worker that fails.
    draft.set(("ray", "groups", role), origin, {} if name == role else {"name": name})
    return role


def _read_size(draft: Draft, role: str, group: JsonObject, path: FieldPath) -> None:
    """As under KubeRay, the bounds win over the number of replicas."""
    least, most = group.pop("minReplicas", 0), group.pop("maxReplicas", None)
    written = group.pop("replicas", 0)
    wanted = max(written, least) if most is None else min(max(written, least), most)
    if written and written != wanted:
        draft.add_notice((*path, "replicas"), f"{written} is outside the group's bounds, so it gets {wanted}.")
    draft.set(("roles", role, "replicas"), (*path, "replicas"), 0 if group.get("suspend") else wanted)
    for field, key, value in (
        ("min_replicas", "minReplicas", least),
        ("max_replicas", "maxReplicas", None if most is None or most > MAX_REPLICAS else most),
        ("hosts", "numOfHosts", group.pop("numOfHosts", None) or None),
    ):
        draft.set(("ray", "groups", role, field), (*path, key), value)


def _read_group(draft: Draft, role: str, group: JsonObject, path: FieldPath) -> tuple[JsonObject, FieldPath]:
    """Read how a group's nodes are started, and return its pod template."""
    within = (*path, "rayStartParams")
    params = {key: _unquoted(value, (*within, key)) for key, value in group.pop("rayStartParams", {}).items()}
    params |= _params_of(group.pop("resources", {}), group.pop("labels", {}))
    draft.set(("ray", "groups", role, "start_params"), within, params or None)

    template, within = group.pop("template", {}), (*path, "template", "spec", "containers", 0)
    main = next(iter(containers(template)), {})
    setup = [*main.pop("command", ()), *main.pop("args", ())]
    draft.set(("ray", "groups", role, "setup"), (*within, "command"), setup or None)
    annotations = template.get("metadata", {}).get("annotations", {})
    if "ray start" in " ".join(setup) or annotations.get(_OWN_COMMAND, "").lower() == "true":
        draft.needs_operator((*within, "command"), "starts Ray by itself, from what KubeRay tells its pod.")
    return template, (*path, "template")


def _unquoted(value: str, origin: FieldPath) -> str:
    """KubeRay pastes each value into a shell's command line, so files put quotes around JSON."""
    try:
        words = shlex.split(value)
    except ValueError:
        raise InvalidJobError(origin, "has a quote that is not closed. Close it.") from None
    if len(words) > 1:
        raise InvalidJobError(origin, "is several words to the shell that starts Ray. Put quotes within the text.")
    return "".join(words)


def _params_of(resources: JsonObject, labels: JsonObject) -> dict[str, str]:
    """Turn a group's own fields into the flags that they stand for."""
    amounts = {name: parse_quantity(str(amount)) for name, amount in resources.items()}
    flags = {name: "num-gpus" if names_gpus(name.lower()) else _AS_PARAMS.get(name.lower()) for name in amounts}
    params = {flag: str(math.ceil(amounts[name])) for name, flag in flags.items() if flag}
    if custom := {name: amount for name, amount in amounts.items() if not flags[name]}:
        params["resources"] = json.dumps(custom)
    if labels:
        params["labels"] = ",".join(f"{key}={value}" for key, value in labels.items())
    return params


def _read_runtime_env(draft: Draft, spec: JsonObject) -> None:
    text, encoded = spec.pop("runtimeEnvYAML", ""), spec.pop("runtimeEnv", "")  # v1alpha1 had JSON in base64.
    origin = ("spec", "runtimeEnv" if encoded and not text else "runtimeEnvYAML")
    try:
        content = text.encode() if text else base64.b64decode(encoded)
    except ValueError:
        raise InvalidJobError(origin, "is not base64. Write it as plain text, in runtimeEnvYAML.") from None
    draft.set(("ray", "runtime_env"), origin, _mapping_in(content, origin) or None)


def _mapping_in(content: bytes, origin: FieldPath) -> JsonObject:
    """Read the YAML or JSON that a field holds as text."""
    try:
        documents = parse_documents(content, "its text")
    except InvalidInputError as error:
        raise InvalidJobError(origin, str(error)) from None
    if len(documents) > 1:
        raise InvalidJobError(origin, "holds several documents. Remove the '---'.")
    return dict(as_mapping(documents[0].data, origin, "KEY: value")) if documents and documents[0].data else {}


def _read_entrypoint(draft: Draft, spec: JsonObject) -> None:
    entrypoint = spec.pop("entrypoint", "").strip()
    draft.set(("command",), ("spec", "entrypoint"), entrypoint or None)
    draft.set(("ray", "metadata"), ("spec", "metadata"), spec.pop("metadata", None))
    origin = ("spec", "entrypointResources")
    draft.set(("ray", "entrypoint_resources"), origin, _mapping_in(spec.pop(origin[1], "").encode(), origin) or None)
    for name, key in rayjob_writer.ENTRYPOINT_KEYS.items():
        draft.set(("ray", "entrypoint_resources", name), ("spec", key), spec.pop(key, None))

    if spec.get("submissionMode") == "K8sJobMode":
        del spec["submissionMode"]
    submitter, origin = (
        next(iter(containers(spec.get("submitterPodTemplate", {}))), {}),
        ("spec", "submitterPodTemplate"),
    )
    runtime_env = draft.fields.get("ray", {}).get("runtime_env", {})
    if spec.get("submissionMode") == "InteractiveMode":
        draft.needs_operator(("spec", "submissionMode"), "waits for you to submit to Ray's dashboard yourself.")
    elif submitter.get("command") or submitter.get("args"):
        draft.needs_operator(origin, "submits the job with its own command, and Oarlock starts no submitter.")
    elif submitter.get("volumeMounts") and runtime_env.keys() & {"working_dir", "py_modules"}:
        draft.needs_operator(origin, "mounts files for the runtime environment, and Oarlock starts no submitter.")
    if not entrypoint and "needs_operator" in draft.fields:
        draft.set(("args",), ("spec", "entrypoint"), [])


def _read_run(draft: Draft, spec: JsonObject) -> None:
    key = "activeDeadlineSeconds"
    read_seconds(draft, "running_timeout", ("spec", key), spec.pop(key, None))
    read_suspend(draft, ("spec", "suspend"), spec.pop("suspend", False))
    draft.set(("run", "retry"), ("spec", "backoffLimit"), spec.pop("backoffLimit", None))
    key = "shutdownAfterJobFinishes"
    draft.set(("ray", "shutdown_after_finished"), ("spec", key), spec.pop(key, False))
    key = "ttlSecondsAfterFinished"  # This is the cluster's. The RayJob stays, so the job must too.
    draft.set(("ray", "cluster_ttl"), ("spec", key), f"{spec.pop(key, 0)}s")


FORMAT = ResourceFormat(
    "RayJob", RAY_API_VERSION, read, rayjob_writer.write_spec, rayjob_writer.role_labels, rayjob_writer.with_idle_groups
)
