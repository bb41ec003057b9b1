"""Read a SparkApplication into a job."""

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.formats.draft import Draft
from oarlock.formats.metadata import read_metadata, read_queue, read_seconds, read_suspend
from oarlock.formats.pod_reader import lead_container, read_pods
from oarlock.formats.pod_writer import PodDraft, merge_into
from oarlock.formats.spark.defaults import CONTAINER_FIELDS, POD_FIELDS, parse_memory_limit, with_defaults
from oarlock.frameworks.spark import Spark
from oarlock.job.schema import JsonObject

_AS_FIELDS = {"mainApplicationFile": "application", "mainClass": "main_class", "sparkVersion": "version"}
_DEPENDENCIES = {"jars": "jars", "pyFiles": "py_files", "files": "files", "packages": "packages"}
_AS_CONF = {
    "archives": "spark.archives",
    "excludePackages": "spark.jars.excludes",
    "repositories": "spark.jars.repositories",
}
_CONFIG_MAPS = {
    "sparkConfigMap": ("SPARK_CONF_DIR", "/etc/spark/conf"),
    "hadoopConfigMap": ("HADOOP_CONF_DIR", "/etc/hadoop/conf"),
}
_SECRET_TYPES = {
    "GCPServiceAccount": ("GOOGLE_APPLICATION_CREDENTIALS", "key.json"),
    "HadoopDelegationToken": ("HADOOP_TOKEN_FILE_LOCATION", "hadoop.token"),
}
_GANG_SCHEDULERS = {"volcano": "volcano", "kube-scheduler": None}


def read_application(manifest: JsonObject) -> Draft:
    draft, filled = with_defaults(manifest)
    spec = filled["spec"]
    draft.set(("kind",), ("kind",), Spark.kind)
    read_metadata(draft, filled)
    draft.set(("roles",), ("spec",), {"driver": {}, "executor": {}})
    _read_application(draft, spec)
    templates = {role: (_template(draft, spec, role), ("spec", role, "template")) for role in Spark.roles}
    read_pods(draft, templates, Spark())
    for role in Spark.roles:
        _read_process(draft, role, spec.get(role, {}))
    for key in ("nodeSelector", "volumes", *_CONFIG_MAPS):
        spec.pop(key, None)
    _read_run(draft, spec)
    draft.set(("operator_fields",), ("spec",), {key: value for key, value in spec.items() if value != {}})
    return draft


def _set_conf(draft: Draft, key: str, origin: FieldPath, value: object) -> None:
    if value is not None:
        draft.set(("spark", "conf", key), ("spec", *origin), value)


def _read_application(draft: Draft, spec: JsonObject) -> None:
    for key, field in (*_AS_FIELDS.items(), ("proxyUser", "proxy_user")):
        draft.set(("spark", field), ("spec", key), spec.pop(key, None))
    draft.set(("args",), ("spec", "arguments"), spec.pop("arguments", None))
    draft.set(("spark", "conf"), ("spec", "sparkConf"), spec.pop("sparkConf", {}))
    for key, value in spec.pop("hadoopConf", {}).items():
        _set_conf(draft, f"spark.hadoop.{key}", ("hadoopConf", key), value)
    factor = spec.pop("memoryOverheadFactor", None)
    _set_conf(draft, "spark.kubernetes.memoryOverheadFactor", ("memoryOverheadFactor",), factor)
    for key, items in spec.pop("deps", {}).items():
        if key in _DEPENDENCIES:
            draft.set(("spark", _DEPENDENCIES[key]), ("spec", "deps", key), items)
        else:
            _set_conf(draft, _AS_CONF[key], ("deps", key), ",".join(items) or None)


def _template(draft: Draft, spec: JsonObject, role: str) -> JsonObject:
    """Return the role's pod template, with the spec's older pod fields moved into it."""
    process = spec.get(role, {})
    given = process.pop("template", {})
    if main := lead_container(given, f"spark-kubernetes-{role}"):
        main["name"] = Spark.resource.container
        ignored = [main.pop(key) for key in ("command", "args") if key in main]
        for amounts in main.get("resources", {}).values():
            ignored += [amounts.pop(key) for key in ("cpu", "memory") if key in amounts]
        if ignored:
            draft.add_notice(("spec", role, "template"), "gives a command, CPUs or memory, which Spark's own replace.")
    pod = PodDraft(given, Spark.resource.container)
    shared = {
        "nodeSelector": spec.get("nodeSelector"),
        "imagePullSecrets": [{"name": each} for each in spec.get("imagePullSecrets", ())],
    }
    merge_into(pod.spec, shared)
    merge_into(pod.main, {"image": spec.get("image"), "imagePullPolicy": spec.get("imagePullPolicy")})
    for holder, names in ((pod.spec, POD_FIELDS), (pod.main, {key: key for key in CONTAINER_FIELDS})):
        for key in (key for key in names if key in process):
            _add(holder, names[key], process.pop(key))
    read_queue(draft, process.get("labels", {}), ("spec", role, "labels"))
    merge_into(pod.template, {"metadata": {key: process.pop(key, None) for key in ("labels", "annotations")}})
    used = {
        mount.get("name")
        for each in (*pod.spec["containers"], *pod.spec.get("initContainers", ()))
        for mount in each.get("volumeMounts", ())
    }
    _add(pod.spec, "volumes", [volume for volume in spec.get("volumes", ()) if volume.get("name") in used])
    _add(pod.main, "env", list(_mount_files(pod, spec, process, role)))
    return pod.finish()


def _add(holder: JsonObject, key: str, value: object) -> None:
    """Merge a value into `holder[key]`. Unlike `merge_into`, this keeps empty items within the value."""
    if isinstance(value, list):
        value = [*holder.get(key, ()), *value] or None
    elif isinstance(value, dict):
        value = holder.get(key, {}) | value
    if value is not None:
        holder[key] = value


def _mount_files(pod: PodDraft, spec: JsonObject, process: JsonObject, role: str) -> list[JsonObject]:
    """Mount the ConfigMaps and Secrets. Return their variables, and those that the older fields give."""
    values = process.pop("envVars", {})
    for key, (variable, path) in _CONFIG_MAPS.items():
        if key in spec:
            pod.mount(key.lower(), {"configMap": {"name": spec[key]}}, path)
            values[variable] = path
    for field, kind, name in (("configMaps", "configMap", "name"), ("secrets", "secret", "secretName")):
        for at, each in enumerate(process.pop(field, ())):
            if not each.get("name") or not each.get("path"):
                raise InvalidJobError(("spec", role, field, at), "needs a name and a path. Give both.")
            pod.mount(f"{kind.lower()}-{at}", {kind: {name: each["name"]}}, each["path"])
            if each.get("secretType") in _SECRET_TYPES:
                variable, file = _SECRET_TYPES[each["secretType"]]
                values[variable] = f"{each['path'].rstrip('/')}/{file}"
    secrets = process.pop("envSecretKeyRefs", {}).items()
    return [
        *({"name": name, "valueFrom": {"secretKeyRef": key}} for name, key in secrets),
        *({"name": name, "value": value} for name, value in values.items()),
    ]


def _read_process(draft: Draft, role: str, process: JsonObject) -> None:
    def put(field: FieldPath, key: str, value: object) -> None:
        draft.set(field, ("spec", role, key), value)

    for key in ("cores", "memory"):
        put(("spark", f"{role}_{key}"), key, process.pop(key, None))
    for key, name in (("memoryOverhead", "memoryOverhead"), ("javaOptions", "extraJavaOptions")):
        _set_conf(draft, f"spark.{role}.{name}", (role, key), process.pop(key, None))
    resources: FieldPath = ("roles", role, "resources")
    put((*resources, "cpu"), "coreRequest", process.pop("coreRequest", None))
    put((*resources, "cpu_limit"), "coreLimit", process.pop("coreLimit", None))
    if limit := process.pop("memoryLimit", None):
        put((*resources, "memory_limit"), "memoryLimit", f"{parse_memory_limit(str(limit)) // 2**20}Mi")
    if gpu := process.pop("gpu", None):
        name = gpu.get("name", "nvidia.com/gpu")
        put((*resources, *(["gpus"] if name == "nvidia.com/gpu" else ["devices", name])), "gpu", gpu.get("quantity"))
    put(("roles", role, "replicas"), "instances", process.pop("instances", None))


def _read_run(draft: Draft, spec: JsonObject) -> None:
    for key in ("image", "imagePullPolicy", "imagePullSecrets"):
        spec.pop(key, None)
    policy, path = spec["restartPolicy"], ("spec", "restartPolicy")
    kind, retries = policy.pop("type"), policy.pop("onFailureRetries", None)
    if kind == "Always":  # Only the operator can do that, so it stays among the operator's fields.
        policy["type"] = kind
    draft.set(("run", "retry"), (*path, "onFailureRetries"), retries if kind == "OnFailure" else None)
    read_suspend(draft, ("spec", "suspend"), spec.pop("suspend", None))
    read_seconds(draft, "ttl_after_finished", ("spec", "timeToLiveSeconds"), spec.pop("timeToLiveSeconds", None))
    if (scheduler := spec.get("batchScheduler")) in _GANG_SCHEDULERS:
        draft.set(("placement", "gang"), ("spec", "batchScheduler"), True)
        draft.set(("placement", "scheduler"), ("spec", "batchScheduler"), _GANG_SCHEDULERS[scheduler])
    if (dynamic := spec.get("dynamicAllocation", {})).get("enabled"):
        executor = draft.fields["roles"]["executor"]
        counts = (executor.get("replicas"), dynamic.get("initialExecutors"), dynamic.get("minExecutors"))
        executor["replicas"] = max(count or 1 for count in counts)
