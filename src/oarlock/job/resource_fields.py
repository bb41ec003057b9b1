"""Define the schemas of the fields of a JobSet, a TrainJob, a Volcano job and a RayJob that a job has no field for.

A job keeps those among its `operator_fields`, in the resource's own shape. Lists match their items by name.
"""

from oarlock.job.kubernetes_schema import CLAIM, CONTAINER, METADATA, POD
from oarlock.job.ray_fields import RAYJOB
from oarlock.job.schema import STRING_MAP, MapOf, object_of

_POD_FAILURE_RULE = object_of(
    "action", onExitCodes=object_of("containerName operator", values=[int]), onPodConditions=[object_of("type status")]
)
BATCH_JOB = object_of(
    "completionMode podReplacementPolicy managedBy",
    parallelism=int,
    completions=int,
    backoffLimit=int,
    backoffLimitPerIndex=int,
    maxFailedIndexes=int,
    activeDeadlineSeconds=int,
    ttlSecondsAfterFinished=int,
    suspend=bool,
    podFailurePolicy=object_of(rules=[_POD_FAILURE_RULE]),
    successPolicy=object_of(rules=[object_of("succeededIndexes", succeededCount=int)]),
)
_RESTARTS = [f"Restart{what}{how}" for what in ("JobSet", "Job") for how in ("", "AndIgnoreMaxRestarts")]
_FAILURE_RULE = object_of(
    "name",
    action=("FailJobSet", *_RESTARTS),
    onJobFailureReasons=[str],
    onJobFailureMessagePatterns=[str],
    targetReplicatedJobs=[str],
)
JOBSET = object_of(
    "managedBy",
    replicatedJobs=[object_of("name groupName", template=object_of(metadata=METADATA, spec=BATCH_JOB))],
    network=object_of("subdomain", enableDNSHostnames=bool, publishNotReadyAddresses=bool),
    failurePolicy=object_of("restartStrategy", maxRestarts=int, rules=[_FAILURE_RULE]),
    volumeClaimPolicies=[
        object_of(templates=[object_of(metadata=METADATA, spec=CLAIM)], retentionPolicy=object_of("whenDeleted"))
    ],
)

NETWORK_TOPOLOGY = object_of("mode highestTierName", highestTierAllowed=int)
_ACTIONS = (
    "AbortJob",
    "CompleteJob",
    "RestartJob",
    "RestartPartition",
    "RestartPod",
    "RestartTask",
    "ResumeJob",
    "TerminateJob",
)
_EVENTS = (
    "*",
    "PodEvicted",
    "PodFailed",
    "PodPending",
    "PodRunning",
    "TaskCompleted",
    "TaskFailed",
    "Unknown",
    "JobUpdated",
)
_POLICIES = [object_of("timeout", action=_ACTIONS, event=_EVENTS, events=[_EVENTS], exitCode=int)]
VOLCANO_TASK = object_of(
    "name topologyPolicy",
    minAvailable=int,
    maxRetry=int,
    policies=_POLICIES,
    dependsOn=object_of(name=[str], iteration=("any", "all")),
    partitionPolicy=object_of(
        totalPartitions=int, partitionSize=int, minPartitions=int, networkTopology=NETWORK_TOPOLOGY
    ),
)
VOLCANO = object_of(
    "runningEstimate",
    tasks=[VOLCANO_TASK],
    policies=_POLICIES,
    plugins=MapOf([str]),
    volumes=[object_of("mountPath volumeClaimName", volumeClaim=CLAIM)],
    maxRetry=int,
    minSuccess=int,
    networkTopology=NETWORK_TOPOLOGY,
)

_INITIALIZER = object_of("storageUri", env=CONTAINER["env"], secretRef=object_of("name"))
_POD_PATCH = object_of(metadata=METADATA, spec=POD)
_TARGETS = object_of(targetJobs=[object_of("name")])
_JOB_PATCH = object_of("name", template=object_of(metadata=METADATA, spec=object_of(template=_POD_PATCH)))
TRAINJOB = object_of(
    runtimeRef=object_of("name apiGroup", kind=("ClusterTrainingRuntime", "TrainingRuntime")),
    initializer=object_of(dataset=_INITIALIZER, model=_INITIALIZER),
    labels=STRING_MAP,
    annotations=STRING_MAP,
    # Each release of Trainer has had one of these three.
    podSpecOverrides=[POD | _TARGETS],
    podTemplateOverrides=[_POD_PATCH | _TARGETS],
    runtimePatches=[
        object_of(
            "manager time",
            trainingRuntimeSpec=object_of(
                template=object_of(metadata=METADATA, spec=object_of(replicatedJobs=[_JOB_PATCH]))
            ),
        )
    ],
)

ONLY_FOR_OPERATORS = JOBSET | VOLCANO
ALREADY_APPLIED = TRAINJOB
"""A job has been made from these too, so it does not lack them when it runs without the operator."""
RESOURCE_FIELDS = ONLY_FOR_OPERATORS | TRAINJOB | RAYJOB
