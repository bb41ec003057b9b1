"""Define the parts of a job that only a cluster acts on."""

from typing import Annotated, Any, Literal

import msgspec

from oarlock.job import options
from oarlock.job.companions import read_companion
from oarlock.job.kubernetes_schema import OPERATOR_FIELDS, POD_TEMPLATE
from oarlock.job.options import Flag, option, read_by, with_schema
from oarlock.job.resource_fields import RESOURCE_FIELDS
from oarlock.job.types import LabelKey, Labels, Memory, Model, NonEmpty, ObjectName, pairs

PodTemplate = Annotated[dict[str, Any], with_schema(POD_TEMPLATE)]
OperatorFields = Annotated[dict[str, Any], with_schema(OPERATOR_FIELDS | RESOURCE_FIELDS)]
Companion = Annotated[dict[str, Any], read_by(read_companion)]


class Affinity(Model, frozen=True, kw_only=True):
    """This says how a role's replicas are laid out over nodes."""

    policy: Annotated[
        Literal["none", "spread", "binpack"],
        option(
            "Place the role's replicas on different nodes (spread) or on the same one (binpack).",
            Flag("--affinity-policy", "none|spread|binpack"),
            per_role=True,
        ),
    ] = "none"
    constraint: Annotated[
        Literal["preferred", "required"],
        option(
            "Whether the affinity policy is only preferred, or required.",
            Flag("--affinity-constraint", "preferred|required"),
            per_role=True,
        ),
    ] = "preferred"


class Toleration(Model, frozen=True, kw_only=True):
    """A toleration names a node taint that the job accepts. An empty one accepts every taint."""

    key: Annotated[LabelKey | None, option("The taint's key.")] = None
    value: Annotated[str | None, option("The taint's value.")] = None
    effect: Annotated[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None, option("The taint's effect.")] = (
        None
    )
    operator: Annotated[Literal["Equal", "Exists"] | None, option("By default Equal with a value, else Exists.")] = None


class Placement(Model, frozen=True, kw_only=True):
    """This says where and when a cluster runs the replicas."""

    selector: Annotated[Labels, option("Run only on nodes with this label.", pairs("--selector"))] = {}
    tolerations: Annotated[
        list[Toleration],
        option("Node taints to accept.", Flag("--toleration", "KEY=VALUE:EFFECT,OP", options.parse_toleration)),
    ] = []
    priority: Annotated[ObjectName | None, option("The priority class.", Flag("--priority -p", "CLASS"))] = None
    scheduler: Annotated[ObjectName | None, option("The scheduler's name.", Flag("--scheduler", "NAME"))] = None
    gang: Annotated[
        bool, option("Schedule all replicas or none, through a PodGroup of the scheduler.", Flag("--gang"))
    ] = False
    queue_name: Annotated[
        ObjectName | None, option("Wait in this Kueue LocalQueue.", Flag("--queue-name", "QUEUE"))
    ] = None
    kube_queue: Annotated[
        bool, option("Mark the job for kube-queue, which an operator must support.", Flag("--queue"))
    ] = False
    role_sequence: Annotated[
        list[NonEmpty],
        option(
            "Start roles in this order, each once the one before it is running.",
            Flag("--role-sequence", "ROLE,ROLE", options.parse_words),
        ),
    ] = []


class Pod(Model, frozen=True, kw_only=True):
    """These settings apply to every replica's pod."""

    image_pull_policy: Annotated[
        Literal["Always", "IfNotPresent", "Never"] | None,
        option(
            "When to pull images. The default is Always, as in Arena, unless the job comes from a manifest.",
            Flag("--image-pull-policy", "Always|IfNotPresent|Never"),
        ),
    ] = None
    image_pull_secrets: Annotated[
        list[ObjectName], option("Secrets to pull images with.", Flag("--image-pull-secret", "SECRET"))
    ] = []
    service_account: Annotated[ObjectName | None, option("The service account.", Flag("--service-account", "NAME"))] = (
        None
    )
    runtime_class: Annotated[
        ObjectName | None, option("The RuntimeClass, such as nvidia or gvisor.", Flag("--runtime-class", "CLASS"))
    ] = None
    run_as_user: Annotated[
        Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] | None,
        option("Run as this user, within the restricted Pod Security Standard.", Flag("--run-as-user", "UID")),
    ] = None
    share_memory: Annotated[
        Memory | None, option("The size of /dev/shm; by Arena's conventions, 2Gi.", Flag("--share-memory", "SIZE"))
    ] = None
    rdma: Annotated[bool, option("Give each replica an RDMA device.", Flag("--rdma"))] = False
    host_network: Annotated[bool, option("Use the node's network.", Flag("--hostNetwork"))] = False
    host_ipc: Annotated[bool, option("Use the node's IPC namespace.", Flag("--hostIPC"))] = False
    host_pid: Annotated[bool, option("Use the node's process namespace.", Flag("--hostPID"))] = False
