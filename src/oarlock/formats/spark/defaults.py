"""Check a SparkApplication's fields, and fill in what its operator would."""

from oarlock.core.errors import InvalidJobError
from oarlock.core.kubeflow import SPARK_API_VERSION, SPARK_KIND
from oarlock.core.values import parse_jvm_memory, parse_memory
from oarlock.formats.draft import Draft
from oarlock.formats.metadata import read_resource
from oarlock.job.kubernetes_schema import CONTAINER, POD, POD_TEMPLATE, SPARK_OPERATOR_FIELDS
from oarlock.job.schema import STRING_MAP, JsonObject, MapOf, object_of

POD_FIELDS = {
    **{key: key for key in ("affinity", "dnsConfig", "hostAliases", "hostNetwork", "initContainers", "nodeSelector")},
    **{key: key for key in ("priorityClassName", "schedulerName", "shareProcessNamespace", "tolerations")},
    "terminationGracePeriodSeconds": "terminationGracePeriodSeconds",
    "podSecurityContext": "securityContext",
    "serviceAccount": "serviceAccountName",
    "sidecars": "containers",
}
"""This maps the older fields of the driver and the executor to their names in a pod template."""
CONTAINER_FIELDS = ("image", "env", "envFrom", "lifecycle", "ports", "securityContext", "volumeMounts")


def parse_memory_limit(text: str) -> int:
    """Parse a memoryLimit into bytes. The operator takes Kubernetes' units for this one size, and the JVM's."""
    return parse_memory(text) if text.endswith("i") else parse_jvm_memory(text)


_PROCESS = object_of(
    "coreRequest coreLimit javaOptions",
    cores=int,
    memory=parse_jvm_memory,
    memoryOverhead=parse_jvm_memory,
    memoryLimit=parse_memory_limit,
    gpu=object_of("name", quantity=int),
    labels=STRING_MAP,
    annotations=STRING_MAP,
    envVars=STRING_MAP,
    envSecretKeyRefs=MapOf(object_of("name key")),
    configMaps=[object_of("name path")],
    secrets=[object_of("name path secretType")],
    template=POD_TEMPLATE,
    **{key: POD[name] for key, name in POD_FIELDS.items()},
    **{key: CONTAINER[key] for key in CONTAINER_FIELDS},
)
_SPEC = SPARK_OPERATOR_FIELDS | object_of(
    "image mainApplicationFile mainClass sparkVersion proxyUser memoryOverheadFactor hadoopConfigMap sparkConfigMap",
    imagePullPolicy=CONTAINER["imagePullPolicy"],
    imagePullSecrets=[str],
    arguments=[str],
    sparkConf=STRING_MAP,
    hadoopConf=STRING_MAP,
    deps=dict.fromkeys(("archives", "excludePackages", "files", "jars", "packages", "pyFiles", "repositories"), [str]),  # noqa: RUF024
    nodeSelector=STRING_MAP,
    volumes=POD["volumes"],
    suspend=bool,
    timeToLiveSeconds=int,
    restartPolicy=SPARK_OPERATOR_FIELDS["restartPolicy"]
    | object_of(type=("Never", "OnFailure", "Always"), onFailureRetries=int),
    driver=SPARK_OPERATOR_FIELDS["driver"] | _PROCESS,
    executor=SPARK_OPERATOR_FIELDS["executor"] | _PROCESS | object_of(instances=int),
)


def with_defaults(manifest: JsonObject) -> tuple[Draft, JsonObject]:
    """Return a draft that holds only notices so far, and the manifest with its defaults filled in."""
    draft, result = read_resource(manifest, SPARK_KIND, (SPARK_API_VERSION,), _SPEC)
    spec = result["spec"]
    if not spec.get("mainApplicationFile"):
        raise InvalidJobError(("spec", "mainApplicationFile"), "is missing. Name the jar, or the Python or R file.")
    spec.setdefault("mode", "cluster")
    spec.setdefault("restartPolicy", {}).setdefault("type", "Never")
    conf = spec.get("sparkConf", {})
    for role in ("driver", "executor"):
        for key, default in (("cores", 1), ("memory", "1g")):
            if f"spark.{role}.{key}" not in conf:
                spec.setdefault(role, {}).setdefault(key, default)
    if not spec.get("dynamicAllocation", {}).get("enabled") and "spark.executor.instances" not in conf:
        spec.setdefault("executor", {}).setdefault("instances", 1)
    return draft, result
