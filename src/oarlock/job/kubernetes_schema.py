"""Describe a pod template as of Kubernetes 1.34, and the fields of Kubeflow's resources that only operators act on.

These schemas let a manifest be checked without a cluster. tests/cluster/test_pod_schema.py compares all that Kubernetes
itself defines with the test cluster's OpenAPI document, in both directions: field names, types and choices. It also
lists the few fields that are left out on purpose. The operators' own fields are not part of that check.
"""

from oarlock.core.values import parse_quantity
from oarlock.job.schema import IGNORED, INT_OR_STRING, STRING_MAP, JsonObject, MapOf, object_of

_NAME = object_of("name")
_QUANTITIES = MapOf(parse_quantity)
_RESOURCES = object_of(limits=_QUANTITIES, requests=_QUANTITIES, claims=[object_of("name request")])
_REQUIREMENTS = [object_of("key operator", values=[str])]
_SELECTOR = object_of(matchExpressions=_REQUIREMENTS, matchLabels=STRING_MAP)
_PULL_POLICY = ("Always", "IfNotPresent", "Never")

SERVER_SET_METADATA = dict.fromkeys(
    ("creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"), IGNORED
)
METADATA = object_of(
    "name namespace", labels=STRING_MAP, annotations=STRING_MAP, finalizers=[str], **SERVER_SET_METADATA
)

_FIELD_SELECTOR = object_of("apiVersion fieldPath")
_RESOURCE_FIELD_SELECTOR = object_of("containerName resource", divisor=parse_quantity)
_KEY_SELECTOR = object_of("name key", optional=bool)
_OPTIONAL_REFERENCE = object_of("name", optional=bool)
_ENV_VAR = object_of(
    "name value",
    valueFrom=object_of(
        configMapKeyRef=_KEY_SELECTOR,
        secretKeyRef=_KEY_SELECTOR,
        fieldRef=_FIELD_SELECTOR,
        resourceFieldRef=_RESOURCE_FIELD_SELECTOR,
        fileKeyRef=object_of("key path volumeName", optional=bool),
    ),
)

_ACTIONS = object_of(
    exec=object_of(command=[str]),
    httpGet=object_of("host path scheme", port=INT_OR_STRING, httpHeaders=[object_of("name value")]),
    tcpSocket=object_of("host", port=INT_OR_STRING),
)
_LIFECYCLE_HANDLER = _ACTIONS | object_of(sleep=object_of(seconds=int))
_PROBE = _ACTIONS | object_of(
    grpc=object_of("service", port=int),
    failureThreshold=int,
    successThreshold=int,
    initialDelaySeconds=int,
    periodSeconds=int,
    timeoutSeconds=int,
    terminationGracePeriodSeconds=int,
)

_SECURITY = object_of(
    runAsUser=int,
    runAsGroup=int,
    runAsNonRoot=bool,
    appArmorProfile=object_of("type localhostProfile"),
    seccompProfile=object_of("type localhostProfile"),
    seLinuxOptions=object_of("level role type user"),
    windowsOptions=object_of("gmsaCredentialSpec gmsaCredentialSpecName runAsUserName", hostProcess=bool),
)

CONTAINER = object_of(
    "name image workingDir restartPolicy terminationMessagePath terminationMessagePolicy",
    command=[str],
    args=[str],
    imagePullPolicy=_PULL_POLICY,
    env=[_ENV_VAR],
    envFrom=[object_of("prefix", configMapRef=_OPTIONAL_REFERENCE, secretRef=_OPTIONAL_REFERENCE)],
    ports=[object_of("name hostIP protocol", containerPort=int, hostPort=int)],
    resources=_RESOURCES,
    resizePolicy=[object_of("resourceName restartPolicy")],
    restartPolicyRules=[object_of("action", exitCodes=object_of("operator", values=[int]))],
    volumeMounts=[object_of("name mountPath mountPropagation recursiveReadOnly subPath subPathExpr", readOnly=bool)],
    volumeDevices=[object_of("name devicePath")],
    lifecycle=object_of("stopSignal", postStart=_LIFECYCLE_HANDLER, preStop=_LIFECYCLE_HANDLER),
    livenessProbe=_PROBE,
    readinessProbe=_PROBE,
    startupProbe=_PROBE,
    securityContext=_SECURITY
    | object_of(
        "procMount",
        allowPrivilegeEscalation=bool,
        privileged=bool,
        readOnlyRootFilesystem=bool,
        capabilities=object_of(add=[str], drop=[str]),
    ),
    stdin=bool,
    stdinOnce=bool,
    tty=bool,
)

_ITEMS = [object_of("key path", mode=int)]
_FILES = object_of("name", items=_ITEMS, optional=bool)
_DOWNWARD = object_of(
    items=[object_of("path", mode=int, fieldRef=_FIELD_SELECTOR, resourceFieldRef=_RESOURCE_FIELD_SELECTOR)]
)
_PROJECTION = object_of(
    configMap=_FILES,
    secret=_FILES,
    downwardAPI=_DOWNWARD,
    serviceAccountToken=object_of("audience path", expirationSeconds=int),
    clusterTrustBundle=object_of("name path signerName", labelSelector=_SELECTOR, optional=bool),
    podCertificate=object_of(
        "certificateChainPath credentialBundlePath keyPath keyType signerName", maxExpirationSeconds=int
    ),
)
CLAIM = object_of(
    "storageClassName volumeAttributesClassName volumeMode volumeName",
    accessModes=[str],
    dataSource=object_of("apiGroup kind name"),
    dataSourceRef=object_of("apiGroup kind name namespace"),
    resources=object_of(limits=_QUANTITIES, requests=_QUANTITIES),
    selector=_SELECTOR,
)
_DISK = object_of("fsType", readOnly=bool)
_DISK_WITH_SECRET = _DISK | object_of(secretRef=_NAME)
_VOLUME = object_of(
    "name",
    emptyDir=object_of("medium", sizeLimit=parse_quantity),
    hostPath=object_of("path type"),
    persistentVolumeClaim=object_of("claimName", readOnly=bool),
    ephemeral=object_of(volumeClaimTemplate=object_of(metadata=METADATA, spec=CLAIM)),
    configMap=_FILES | object_of(defaultMode=int),
    secret=object_of("secretName", defaultMode=int, items=_ITEMS, optional=bool),
    downwardAPI=_DOWNWARD | object_of(defaultMode=int),
    projected=object_of(defaultMode=int, sources=[_PROJECTION]),
    image=object_of("reference", pullPolicy=_PULL_POLICY),
    nfs=object_of("server path", readOnly=bool),
    csi=_DISK | object_of("driver", nodePublishSecretRef=_NAME, volumeAttributes=STRING_MAP),
    awsElasticBlockStore=_DISK | object_of("volumeID", partition=int),
    azureDisk=_DISK | object_of("cachingMode diskName diskURI kind"),
    azureFile=object_of("secretName shareName", readOnly=bool),
    cephfs=object_of("path secretFile user", monitors=[str], readOnly=bool, secretRef=_NAME),
    cinder=_DISK_WITH_SECRET | object_of("volumeID"),
    fc=_DISK | object_of(lun=int, targetWWNs=[str], wwids=[str]),
    flexVolume=_DISK_WITH_SECRET | object_of("driver", options=STRING_MAP),
    flocker=object_of("datasetName datasetUUID"),
    gcePersistentDisk=_DISK | object_of("pdName", partition=int),
    gitRepo=object_of("directory repository revision"),
    glusterfs=object_of("endpoints path", readOnly=bool),
    iscsi=_DISK_WITH_SECRET
    | object_of(
        "initiatorName iqn iscsiInterface targetPortal",
        chapAuthDiscovery=bool,
        chapAuthSession=bool,
        lun=int,
        portals=[str],
    ),
    photonPersistentDisk=object_of("fsType pdID"),
    portworxVolume=_DISK | object_of("volumeID"),
    quobyte=object_of("group registry tenant user volume", readOnly=bool),
    rbd=_DISK_WITH_SECRET | object_of("image keyring pool user", monitors=[str]),
    scaleIO=_DISK_WITH_SECRET
    | object_of("gateway protectionDomain storageMode storagePool system volumeName", sslEnabled=bool),
    storageos=_DISK_WITH_SECRET | object_of("volumeName volumeNamespace"),
    vsphereVolume=object_of("fsType storagePolicyID storagePolicyName volumePath"),
)

_NODE_SELECTOR_TERM = object_of(matchExpressions=_REQUIREMENTS, matchFields=_REQUIREMENTS)
_POD_AFFINITY_TERM = object_of(
    "topologyKey",
    labelSelector=_SELECTOR,
    namespaceSelector=_SELECTOR,
    namespaces=[str],
    matchLabelKeys=[str],
    mismatchLabelKeys=[str],
)
_POD_AFFINITY = object_of(
    requiredDuringSchedulingIgnoredDuringExecution=[_POD_AFFINITY_TERM],
    preferredDuringSchedulingIgnoredDuringExecution=[object_of(weight=int, podAffinityTerm=_POD_AFFINITY_TERM)],
)
_NODE_AFFINITY = object_of(
    requiredDuringSchedulingIgnoredDuringExecution=object_of(nodeSelectorTerms=[_NODE_SELECTOR_TERM]),
    preferredDuringSchedulingIgnoredDuringExecution=[object_of(weight=int, preference=_NODE_SELECTOR_TERM)],
)

POD = object_of(
    "dnsPolicy hostname hostnameOverride nodeName preemptionPolicy priorityClassName restartPolicy runtimeClassName "
    "schedulerName serviceAccount serviceAccountName subdomain",
    containers=[CONTAINER],
    initContainers=[CONTAINER],
    volumes=[_VOLUME],
    imagePullSecrets=[_NAME],
    nodeSelector=STRING_MAP,
    affinity=object_of(nodeAffinity=_NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    tolerations=[object_of("key operator value effect", tolerationSeconds=int)],
    topologySpreadConstraints=[
        object_of(
            "nodeAffinityPolicy nodeTaintsPolicy topologyKey whenUnsatisfiable",
            labelSelector=_SELECTOR,
            matchLabelKeys=[str],
            maxSkew=int,
            minDomains=int,
        )
    ],
    securityContext=_SECURITY
    | object_of(
        "fsGroupChangePolicy seLinuxChangePolicy supplementalGroupsPolicy",
        fsGroup=int,
        supplementalGroups=[int],
        sysctls=[object_of("name value")],
    ),
    dnsConfig=object_of(nameservers=[str], searches=[str], options=[object_of("name value")]),
    hostAliases=[object_of("ip", hostnames=[str])],
    resources=_RESOURCES,
    overhead=_QUANTITIES,
    resourceClaims=[object_of("name resourceClaimName resourceClaimTemplateName")],
    readinessGates=[object_of("conditionType")],
    schedulingGates=[_NAME],
    os=_NAME,
    priority=int,
    activeDeadlineSeconds=int,
    terminationGracePeriodSeconds=int,
    automountServiceAccountToken=bool,
    enableServiceLinks=bool,
    hostIPC=bool,
    hostNetwork=bool,
    hostPID=bool,
    hostUsers=bool,
    setHostnameAsFQDN=bool,
    shareProcessNamespace=bool,
)
POD_TEMPLATE = object_of(metadata=METADATA, spec=POD)

_TARGET = object_of("type", averageUtilization=int, averageValue=parse_quantity, value=parse_quantity)
_METRIC_SOURCE = object_of(metric=object_of("name", selector=_SELECTOR), target=_TARGET)
_METRIC = object_of(
    "type",
    resource=object_of("name", target=_TARGET),
    containerResource=object_of("container name", target=_TARGET),
    object=_METRIC_SOURCE | object_of(describedObject=object_of("apiVersion kind name")),
    pods=_METRIC_SOURCE,
    external=_METRIC_SOURCE,
)
RUN_POLICY = object_of(
    "managedBy",
    schedulingPolicy=object_of(
        "queue priorityClass", minAvailable=int, minResources=_QUANTITIES, scheduleTimeoutSeconds=int
    ),
)
ELASTIC_POLICY = object_of(minReplicas=int, maxReplicas=int, maxRestarts=int, metrics=[_METRIC])
MPI_OPERATOR_FIELDS = object_of(
    "mainContainer sshAuthMountPath", launcherCreationPolicy=("AtStartup", "WaitForWorkersReady")
)

_SERVICE = object_of(serviceAnnotations=STRING_MAP, serviceLabels=STRING_MAP)
_SPARK_UI = _SERVICE | object_of(
    "servicePortName serviceType",
    servicePort=int,
    ingressAnnotations=STRING_MAP,
    ingressTLS=[object_of("secretName", hosts=[str])],
)
SPARK_OPERATOR_FIELDS = object_of(
    "batchScheduler",
    type=("Java", "Scala", "Python", "R"),
    mode=("cluster", "client"),
    pythonVersion=("2", "3"),
    batchSchedulerOptions=object_of("priorityClassName queue", resources=_QUANTITIES),
    dynamicAllocation=object_of(
        enabled=bool,
        initialExecutors=int,
        minExecutors=int,
        maxExecutors=int,
        shuffleTrackingEnabled=bool,
        shuffleTrackingTimeout=int,
    ),
    monitoring=object_of(
        "metricsProperties metricsPropertiesFile",
        exposeDriverMetrics=bool,
        exposeExecutorMetrics=bool,
        prometheus=object_of("configFile configuration jmxExporterJar portName", port=int),
    ),
    sparkUIOptions=_SPARK_UI,
    driverIngressOptions=[_SPARK_UI | object_of("ingressURLFormat")],
    restartPolicy=object_of(
        type=("Always",),
        onFailureRetryInterval=int,
        onSubmissionFailureRetries=int,
        onSubmissionFailureRetryInterval=int,
    ),
    failureRetries=int,
    retryInterval=int,
    driver=_SERVICE | object_of("podName kubernetesMaster"),
    executor=object_of(deleteOnTermination=bool),
)
OPERATOR_FIELDS = (
    object_of("apiVersion", runPolicy=RUN_POLICY, elasticPolicy=ELASTIC_POLICY)
    | MPI_OPERATOR_FIELDS
    | SPARK_OPERATOR_FIELDS
)
_SHARED_SECTIONS = ("runPolicy", "elasticPolicy", "restartPolicy", "driver", "executor", "rayClusterSpec")


def operator_field_names(fields: JsonObject) -> list[str]:
    """Name a job's `operator_fields` for a notice. Where Oarlock uses the rest of a section, name each field in it."""
    return [
        name
        for key, value in fields.items()
        for name in ([f"{key}.{inner}" for inner in value] if key in _SHARED_SECTIONS else [key])
    ]
