"""Define the schema of those fields of KubeRay's RayJob that a job keeps among its `operator_fields`."""

from oarlock.core.values import parse_quantity
from oarlock.job.kubernetes_schema import CONTAINER, METADATA, POD_TEMPLATE
from oarlock.job.schema import INT_OR_STRING, STRING_MAP, object_of


def _of_a_container(names: str) -> dict[str, object]:
    return {name: CONTAINER[name] for name in names.split()}


_SERVICE = object_of(
    "type clusterIP externalName externalTrafficPolicy internalTrafficPolicy loadBalancerClass loadBalancerIP "
    "sessionAffinity ipFamilyPolicy",
    ports=[object_of("name protocol appProtocol", port=int, nodePort=int, targetPort=INT_OR_STRING)],
    selector=STRING_MAP,
    externalIPs=[str],
    ipFamilies=[str],
    loadBalancerSourceRanges=[str],
    publishNotReadyAddresses=bool,
)
HEAD_GROUP = object_of(
    enableIngress=bool,
    ingressOptions=object_of("host path pathType", tls=[object_of("secretName", hosts=[str])]),
    headService=object_of("apiVersion kind", metadata=METADATA, spec=_SERVICE),
)
WORKER_GROUP = object_of(
    "groupName", idleTimeoutSeconds=int, priority=int, suspend=bool, scaleStrategy=object_of(workersToDelete=[str])
)

_SELECTOR = object_of(matchLabels=STRING_MAP, matchExpressions=[object_of("key operator", values=[str])])
_PEER = object_of(podSelector=_SELECTOR, namespaceSelector=_SELECTOR, ipBlock=object_of("cidr") | {"except": [str]})
_PORTS = [object_of("protocol", port=INT_OR_STRING, endPort=int)]
_NETWORK_RULES = object_of(
    ingressRules=[{"from": [_PEER], "ports": _PORTS}], egressRules=[{"to": [_PEER], "ports": _PORTS}]
)
_CREDENTIAL = object_of("value", valueFrom=CONTAINER["env"][0]["valueFrom"])
CLUSTER = object_of(
    "managedBy",
    headGroupSpec=HEAD_GROUP,
    workerGroupSpecs=[WORKER_GROUP],
    autoscalerOptions=object_of("version")
    | _of_a_container("resources securityContext env envFrom volumeMounts command args"),
    authOptions=object_of("mode secretName", enableK8sTokenAuth=bool),
    gcsFaultToleranceOptions=object_of(
        "backend externalStorageNamespace redisAddress",
        redisUsername=_CREDENTIAL,
        redisPassword=_CREDENTIAL,
        storage=object_of("claimName storageClassName subPath deletionPolicy", size=parse_quantity, accessModes=[str]),
    ),
    headServiceAnnotations=STRING_MAP,
    historyServerOptions=object_of(collectorOptions=_of_a_container("image imagePullPolicy resources env")),
    networkPolicy=object_of(
        "mode", head=_NETWORK_RULES, worker=_NETWORK_RULES, workerGroups=[_NETWORK_RULES | object_of("groupName")]
    ),
    tlsOptions=object_of(enabled=bool),
    upgradeStrategy=object_of("type"),
    suspend=bool,
)

_DELETION_RULE = object_of("policy", condition=object_of("jobStatus jobDeploymentStatus", ttlSeconds=int))
RAYJOB = object_of(
    "jobId managedBy",
    rayClusterSpec=CLUSTER,
    clusterSelector=STRING_MAP,
    submissionMode=("K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode"),
    submitterPodTemplate=POD_TEMPLATE,
    submitterConfig=object_of(backoffLimit=int),
    preRunningDeadlineSeconds=int,
    deletionStrategy=object_of(
        onSuccess=object_of("policy"), onFailure=object_of("policy"), deletionRules=[_DELETION_RULE]
    ),
)
