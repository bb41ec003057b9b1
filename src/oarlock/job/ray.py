"""Define the settings of a Ray job."""

from typing import Annotated, Any, Literal

import msgspec

from oarlock.job.options import Flag, option
from oarlock.job.types import Count, Cpu, Duration, Memory, Model, NonEmpty, Positive

Amount = Annotated[float, msgspec.Meta(ge=0)]


class Group(Model, frozen=True, kw_only=True):
    """This says how the replicas of one role are started as Ray's nodes."""

    start_params: Annotated[dict[NonEmpty, str], option("Flags of `ray start`, without their dashes.")] = {}
    hosts: Annotated[Positive, option("The nodes that each of the role's replicas stands for.")] = 1
    min_replicas: Annotated[Count | None, option("The fewest replicas that the autoscaler keeps.")] = None
    max_replicas: Annotated[Count | None, option("The most replicas that the autoscaler starts.")] = None
    name: Annotated[NonEmpty | None, option("The group's name in a RayJob, if that is not the role's.")] = None


class Autoscaler(Model, frozen=True, kw_only=True):
    """KubeRay's autoscaler runs only under the operator. It has its own default for whatever is left out."""

    enabled: Annotated[
        bool, option("Let KubeRay add and remove workers, with --via operator.", Flag("--enable-autoscaling"))
    ] = False
    cpu: Annotated[Cpu | None, option("The autoscaler's CPUs.", Flag("--autoscaler-cpu", "CPUS"))] = None
    memory: Annotated[Memory | None, option("The autoscaler's memory.", Flag("--autoscaler-memory", "SIZE"))] = None
    image: Annotated[NonEmpty | None, option("The autoscaler's image.", Flag("--autoscaler-image", "IMAGE"))] = None
    image_pull_policy: Annotated[
        Literal["Always", "IfNotPresent", "Never"] | None,
        option("When that image is pulled.", Flag("--autoscaler-image-pull-policy", "Always|IfNotPresent|Never")),
    ] = None
    idle_timeout_seconds: Annotated[
        Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None,
        option("How long a worker may be idle before it is removed.", Flag("--autoscaler-idle-timeout-seconds", "N")),
    ] = None
    upscaling_mode: Annotated[
        Literal["Conservative", "Default", "Aggressive"] | None,
        option("How fast workers are added.", Flag("--autoscaler-upscaling-mode", "Conservative|Default|Aggressive")),
    ] = None


class Ray(Model, frozen=True, kw_only=True):
    """These are a Ray job's own settings."""

    runtime_env: Annotated[
        dict[NonEmpty, Any], option("Ray's runtime environment, such as pip and env_vars, for the command and tasks.")
    ] = {}
    entrypoint_resources: Annotated[
        dict[NonEmpty, Amount], option("What the command holds of the head's CPU, GPU and custom resources.")
    ] = {}
    metadata: Annotated[dict[NonEmpty, str], option("The metadata of the command's job in Ray.")] = {}
    groups: Annotated[dict[NonEmpty, Group], option("More settings for the nodes of each role.")] = {}
    pre_stop_command: Annotated[
        NonEmpty | None,
        option("Shell text that a cluster runs in a pod before it stops it.", Flag("--pre-stop-command", "COMMAND")),
    ] = None
    version: Annotated[
        NonEmpty | None, option("The version of Ray that the operator is told.", Flag("--ray-version", "X.Y.Z"))
    ] = None
    shutdown_after_finished: Annotated[
        bool, option("Have the operator remove Ray's cluster when the job ends.", Flag("--shutdown-after-finished"))
    ] = True
    cluster_ttl: Annotated[
        Duration | None,
        option(
            "How long the operator keeps Ray's cluster before that. The job and its logs are not deleted.",
            Flag("--ttl-after-finished", "DURATION"),
        ),
    ] = None
    head_service_type: Annotated[
        Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"] | None,
        option(
            "The type of the Service that the operator gives the head.",
            Flag("--head-service-type", "ClusterIP|NodePort|LoadBalancer|ExternalName"),
        ),
    ] = None
    autoscaler: Annotated[Autoscaler, option("KubeRay's autoscaler.")] = Autoscaler()
