"""The fields of a pod template as of Kubernetes 1.34, and those of Kubeflow's resources that only operators act on."""

from oarlock.core.values import parse_quantity
from oarlock.job.schema import IGNORED, NUMBER_OR_NAME, TEXTS, MapOf, record

_NAME = record("name")
_AMOUNTS = MapOf(parse_quantity)
_RESOURCES = record(limits=_AMOUNTS, requests=_AMOUNTS, claims=[record("name request")])
_REQUIREMENTS = [record("key operator", values=[str])]
_SELECTOR = record(matchExpressions=_REQUIREMENTS, matchLabels=TEXTS)
_PULL_POLICY = ("Always", "IfNotPresent", "Never")

SET_BY_THE_SERVER = dict.fromkeys(
    ("creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"), IGNORED
)
_METADATA = record("name namespace", labels=TEXTS, annotations=TEXTS, finalizers=[str], **SET_BY_THE_SERVER)

_FIELD = record("apiVersion fieldPath")
_RESOURCE_FIELD = record("containerName resource", divisor=parse_quantity)
_KEY = record("name key", optional=bool)
_WHOLE = record("name", optional=bool)
_VARIABLE = record(
    "name value",
    valueFrom=record(
        configMapKeyRef=_KEY,
        secretKeyRef=_KEY,
        fieldRef=_FIELD,
        resourceFieldRef=_RESOURCE_FIELD,
        fileKeyRef=record("key path volumeName", optional=bool),
    ),
)

_ACTIONS = record(
    exec=record(command=[str]),
    httpGet=record("host path scheme", port=NUMBER_OR_NAME, httpHeaders=[record("name value")]),
    tcpSocket=record("host", port=NUMBER_OR_NAME),
)
_HOOK = _ACTIONS | record(sleep=record(seconds=int))
_PROBE = _ACTIONS | record(
    grpc=record("service", port=int),
    failureThreshold=int,
    successThreshold=int,
    initialDelaySeconds=int,
    periodSeconds=int,
    timeoutSeconds=int,
    terminationGracePeriodSeconds=int,
)

_SECURITY = record(
    runAsUser=int,
    runAsGroup=int,
    runAsNonRoot=bool,
    appArmorProfile=record("type localhostProfile"),
    seccompProfile=record("type localhostProfile"),
    seLinuxOptions=record("level role type user"),
    windowsOptions=record("gmsaCredentialSpec gmsaCredentialSpecName runAsUserName", hostProcess=bool),
)

CONTAINER = record(
    "name image workingDir restartPolicy terminationMessagePath terminationMessagePolicy",
    command=[str],
    args=[str],
    imagePullPolicy=_PULL_POLICY,
    env=[_VARIABLE],
    envFrom=[record("prefix", configMapRef=_WHOLE, secretRef=_WHOLE)],
    ports=[record("name hostIP protocol", containerPort=int, hostPort=int)],
    resources=_RESOURCES,
    resizePolicy=[record("resourceName restartPolicy")],
    restartPolicyRules=[record("action", exitCodes=record("operator", values=[int]))],
    volumeMounts=[record("name mountPath mountPropagation recursiveReadOnly subPath subPathExpr", readOnly=bool)],
    volumeDevices=[record("name devicePath")],
    lifecycle=record("stopSignal", postStart=_HOOK, preStop=_HOOK),
    livenessProbe=_PROBE,
    readinessProbe=_PROBE,
    startupProbe=_PROBE,
    securityContext=_SECURITY
    | record(
        "procMount",
        allowPrivilegeEscalation=bool,
        privileged=bool,
        readOnlyRootFilesystem=bool,
        capabilities=record(add=[str], drop=[str]),
    ),
    stdin=bool,
    stdinOnce=bool,
    tty=bool,
)

_ITEMS = [record("key path", mode=int)]
_FILES = record("name", items=_ITEMS, optional=bool)
_DOWNWARD = record(items=[record("path", mode=int, fieldRef=_FIELD, resourceFieldRef=_RESOURCE_FIELD)])
_PROJECTION = record(
    configMap=_FILES,
    secret=_FILES,
    downwardAPI=_DOWNWARD,
    serviceAccountToken=record("audience path", expirationSeconds=int),
    clusterTrustBundle=record("name path signerName", labelSelector=_SELECTOR, optional=bool),
    podCertificate=record(
        "certificateChainPath credentialBundlePath keyPath keyType signerName", maxExpirationSeconds=int
    ),
)
_CLAIM = record(
    "storageClassName volumeAttributesClassName volumeMode volumeName",
    accessModes=[str],
    dataSource=record("apiGroup kind name"),
    dataSourceRef=record("apiGroup kind name namespace"),
    resources=record(limits=_AMOUNTS, requests=_AMOUNTS),
    selector=_SELECTOR,
)
_DISK = record("fsType", readOnly=bool)
_GUARDED_DISK = _DISK | record(secretRef=_NAME)
_VOLUME = record(
    "name",
    emptyDir=record("medium", sizeLimit=parse_quantity),
    hostPath=record("path type"),
    persistentVolumeClaim=record("claimName", readOnly=bool),
    ephemeral=record(volumeClaimTemplate=record(metadata=_METADATA, spec=_CLAIM)),
    configMap=_FILES | record(defaultMode=int),
    secret=record("secretName", defaultMode=int, items=_ITEMS, optional=bool),
    downwardAPI=_DOWNWARD | record(defaultMode=int),
    projected=record(defaultMode=int, sources=[_PROJECTION]),
    image=record("reference", pullPolicy=_PULL_POLICY),
    nfs=record("server path", readOnly=bool),
    csi=_DISK | record("driver", nodePublishSecretRef=_NAME, volumeAttributes=TEXTS),
    awsElasticBlockStore=_DISK | record("volumeID", partition=int),
    azureDisk=_DISK | record("cachingMode diskName diskURI kind"),
    azureFile=record("secretName shareName", readOnly=bool),
    cephfs=record("path secretFile user", monitors=[str], readOnly=bool, secretRef=_NAME),
    cinder=_GUARDED_DISK | record("volumeID"),
    fc=_DISK | record(lun=int, targetWWNs=[str], wwids=[str]),
    flexVolume=_GUARDED_DISK | record("driver", options=TEXTS),
    flocker=record("datasetName datasetUUID"),
    gcePersistentDisk=_DISK | record("pdName", partition=int),
    gitRepo=record("directory repository revision"),
    glusterfs=record("endpoints path", readOnly=bool),
    iscsi=_GUARDED_DISK
    | record(
        "initiatorName iqn iscsiInterface targetPortal",
        chapAuthDiscovery=bool,
        chapAuthSession=bool,
        lun=int,
        portals=[str],
    ),
    photonPersistentDisk=record("fsType pdID"),
    portworxVolume=_DISK | record("volumeID"),
    quobyte=record("group registry tenant user volume", readOnly=bool),
    rbd=_GUARDED_DISK | record("image keyring pool user", monitors=[str]),
    scaleIO=_GUARDED_DISK
    | record("gateway protectionDomain storageMode storagePool system volumeName", sslEnabled=bool),
    storageos=_GUARDED_DISK | record("volumeName volumeNamespace"),
    vsphereVolume=record("fsType storagePolicyID storagePolicyName volumePath"),
)

_NODES = record(matchExpressions=_REQUIREMENTS, matchFields=_REQUIREMENTS)
_PEERS = record(
    "topologyKey",
    labelSelector=_SELECTOR,
    namespaceSelector=_SELECTOR,
    namespaces=[str],
    matchLabelKeys=[str],
    mismatchLabelKeys=[str],
)
_POD_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=[_PEERS],
    preferredDuringSchedulingIgnoredDuringExecution=[record(weight=int, podAffinityTerm=_PEERS)],
)
_NODE_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=record(nodeSelectorTerms=[_NODES]),
    preferredDuringSchedulingIgnoredDuringExecution=[record(weight=int, preference=_NODES)],
)

POD = record(
    "dnsPolicy hostname hostnameOverride nodeName preemptionPolicy priorityClassName restartPolicy runtimeClassName "
    "schedulerName serviceAccount serviceAccountName subdomain",
    containers=[CONTAINER],
    initContainers=[CONTAINER],
    volumes=[_VOLUME],
    imagePullSecrets=[_NAME],
    nodeSelector=TEXTS,
    affinity=record(nodeAffinity=_NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    tolerations=[record("key operator value effect", tolerationSeconds=int)],
    topologySpreadConstraints=[
        record(
            "nodeAffinityPolicy nodeTaintsPolicy topologyKey whenUnsatisfiable",
            labelSelector=_SELECTOR,
            matchLabelKeys=[str],
            maxSkew=int,
            minDomains=int,
        )
    ],
    securityContext=_SECURITY
    | record(
        "fsGroupChangePolicy seLinuxChangePolicy supplementalGroupsPolicy",
        fsGroup=int,
        supplementalGroups=[int],
        sysctls=[record("name value")],
    ),
    dnsConfig=record(nameservers=[str], searches=[str], options=[record("name value")]),
    hostAliases=[record("ip", hostnames=[str])],
    resources=_RESOURCES,
    overhead=_AMOUNTS,
    resourceClaims=[record("name resourceClaimName resourceClaimTemplateName")],
    readinessGates=[record("conditionType")],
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
POD_TEMPLATE = record(metadata=_METADATA, spec=POD)

_TARGET = record("type", averageUtilization=int, averageValue=parse_quantity, value=parse_quantity)
_MEASURED = record(metric=record("name", selector=_SELECTOR), target=_TARGET)
_METRIC = record(
    "type",
    resource=record("name", target=_TARGET),
    containerResource=record("container name", target=_TARGET),
    object=_MEASURED | record(describedObject=record("apiVersion kind name")),
    pods=_MEASURED,
    external=_MEASURED,
)
RUN_POLICY = record(
    "managedBy",
    schedulingPolicy=record("queue priorityClass", minAvailable=int, minResources=_AMOUNTS, scheduleTimeoutSeconds=int),
)
ELASTIC_POLICY = record(minReplicas=int, maxReplicas=int, maxRestarts=int, metrics=[_METRIC])
MPI_OPERATORS = record("mainContainer sshAuthMountPath", launcherCreationPolicy=("AtStartup", "WaitForWorkersReady"))

_SERVICE = record(serviceAnnotations=TEXTS, serviceLabels=TEXTS)
_WEB_PAGE = _SERVICE | record(
    "servicePortName serviceType",
    servicePort=int,
    ingressAnnotations=TEXTS,
    ingressTLS=[record("secretName", hosts=[str])],
)
SPARK_OPERATORS = record(
    "batchScheduler",
    type=("Java", "Scala", "Python", "R"),
    mode=("cluster", "client"),
    pythonVersion=("2", "3"),
    batchSchedulerOptions=record("priorityClassName queue", resources=_AMOUNTS),
    dynamicAllocation=record(
        enabled=bool,
        initialExecutors=int,
        minExecutors=int,
        maxExecutors=int,
        shuffleTrackingEnabled=bool,
        shuffleTrackingTimeout=int,
    ),
    monitoring=record(
        "metricsProperties metricsPropertiesFile",
        exposeDriverMetrics=bool,
        exposeExecutorMetrics=bool,
        prometheus=record("configFile configuration jmxExporterJar portName", port=int),
    ),
    sparkUIOptions=_WEB_PAGE,
    driverIngressOptions=[_WEB_PAGE | record("ingressURLFormat")],
    restartPolicy=record(
        onFailureRetryInterval=int, onSubmissionFailureRetries=int, onSubmissionFailureRetryInterval=int
    ),
    failureRetries=int,
    retryInterval=int,
    driver=_SERVICE | record("podName kubernetesMaster"),
    executor=record(deleteOnTermination=bool),
)
OPERATOR_FIELDS = (
    record("apiVersion", runPolicy=RUN_POLICY, elasticPolicy=ELASTIC_POLICY) | MPI_OPERATORS | SPARK_OPERATORS
)
