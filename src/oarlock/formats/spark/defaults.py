"""Check a SparkApplication's fields, and fill in what its operator would."""

from oarlock.core.errors import InvalidJobError
from oarlock.core.values import parse_jvm_memory
from oarlock.formats.draft import Draft
from oarlock.formats.metadata import read_resource
from oarlock.formats.spark import API_VERSION, KIND
from oarlock.job.kubernetes_schema import CONTAINER, POD, POD_TEMPLATE, SPARK_OPERATORS
from oarlock.job.schema import TEXTS, Data, MapOf, record

OF_THE_POD = {
    **{key: key for key in ("affinity", "dnsConfig", "hostAliases", "hostNetwork", "initContainers", "nodeSelector")},
    **{key: key for key in ("priorityClassName", "schedulerName", "shareProcessNamespace", "tolerations")},
    "terminationGracePeriodSeconds": "terminationGracePeriodSeconds",
    "podSecurityContext": "securityContext",
    "serviceAccount": "serviceAccountName",
    "sidecars": "containers",
}
"""Fields of the driver and the executor from before they had a template, with their names in one."""
OF_THE_CONTAINER = ("image", "env", "envFrom", "lifecycle", "ports", "securityContext", "volumeMounts")

_PROCESS = record(
    "coreRequest coreLimit javaOptions",
    cores=int,
    memory=parse_jvm_memory,
    memoryOverhead=parse_jvm_memory,
    memoryLimit=parse_jvm_memory,
    gpu=record("name", quantity=int),
    labels=TEXTS,
    annotations=TEXTS,
    envVars=TEXTS,
    envSecretKeyRefs=MapOf(record("name key")),
    configMaps=[record("name path")],
    secrets=[record("name path secretType")],
    template=POD_TEMPLATE,
    **{key: POD[name] for key, name in OF_THE_POD.items()},
    **{key: CONTAINER[key] for key in OF_THE_CONTAINER},
)
_SPEC = SPARK_OPERATORS | record(
    "image mainApplicationFile mainClass sparkVersion proxyUser memoryOverheadFactor hadoopConfigMap sparkConfigMap",
    imagePullPolicy=CONTAINER["imagePullPolicy"],
    imagePullSecrets=[str],
    arguments=[str],
    sparkConf=TEXTS,
    hadoopConf=TEXTS,
    deps=dict.fromkeys(("archives", "excludePackages", "files", "jars", "packages", "pyFiles", "repositories"), [str]),  # noqa: RUF024
    nodeSelector=TEXTS,
    volumes=POD["volumes"],
    suspend=bool,
    timeToLiveSeconds=int,
    restartPolicy=SPARK_OPERATORS["restartPolicy"]
    | record(type=("Never", "OnFailure", "Always"), onFailureRetries=int),
    driver=SPARK_OPERATORS["driver"] | _PROCESS,
    executor=SPARK_OPERATORS["executor"] | _PROCESS | record(instances=int),
)


def with_defaults(manifest: Data) -> tuple[Draft, Data]:
    """The draft has only the notices so far."""
    draft, result = read_resource(manifest, KIND, (API_VERSION,), _SPEC)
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
