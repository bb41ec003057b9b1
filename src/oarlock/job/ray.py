"""Define the settings of a Ray job."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from oarlock.core.errors import FieldPath
from oarlock.core.values import parse_quantity
from oarlock.job.options import Flag, checked, option, read_by
from oarlock.job.schema import STRING_MAP, JsonObject, as_mapping, validate
from oarlock.job.types import Count, Cpu, Duration, Memory, Model, NonEmpty, Positive

_TYPED_IN_RUNTIME_ENV: dict[FieldPath, object] = {
    ("env_vars",): STRING_MAP,
    ("pip", "pip_check"): bool,
    ("uv", "uv_check"): bool,
    ("config", "eager_install"): bool,
    ("config", "setup_timeout_seconds"): int,
}


def read_runtime_env(value: object, path: FieldPath) -> JsonObject:
    """Give types to the few values that are not text. The keys are left for Ray to check, since plugins add more."""

    def typed(item: object, within: FieldPath) -> Any:
        if schema := _TYPED_IN_RUNTIME_ENV.get(within):
            return validate(item, schema, (*path, *within))
        if isinstance(item, Mapping):
            return {str(key): typed(each, (*within, str(key))) for key, each in item.items() if each is not None}
        if isinstance(item, list | tuple):
            return [typed(each, (*within, at)) for at, each in enumerate(item)]
        return validate(item, str, (*path, *within))

    return dict(typed(as_mapping(value, path, "{pip: [...], env_vars: {NAME: value}}"), ()))


RuntimeEnv = Annotated[dict[str, Any], read_by(read_runtime_env)]
Amount = Annotated[str, checked(parse_quantity)] | float


class Group(Model, frozen=True, kw_only=True):
    """This says how the replicas of one role are started as Ray's nodes."""

    start_params: Annotated[dict[NonEmpty, str], option("Flags of `ray start`, without their dashes.")] = {}
    setup: Annotated[
        list[str], option("Words that bash runs before the node starts. As in KubeRay, they are joined by spaces.")
    ] = []
    hosts: Annotated[Positive, option("The nodes that each of the role's replicas stands for.")] = 1
    min_replicas: Annotated[Count | None, option("The fewest replicas that the autoscaler keeps.")] = None
    max_replicas: Annotated[Count | None, option("The most replicas that the autoscaler starts.")] = None
    name: Annotated[NonEmpty | None, option("The group's name in a RayJob, if that is not the role's.")] = None


class Autoscaler(Model, frozen=True, kw_only=True):
    """KubeRay's autoscaler runs only under the operator. The defaults are KubeRay's own."""

    enabled: Annotated[
        bool, option("Let KubeRay add and remove workers, with --via operator.", Flag("--enable-autoscaling"))
    ] = False
    cpu: Annotated[Cpu, option("The autoscaler's CPUs.", Flag("--autoscaler-cpu", "CPUS"))] = "500m"
    memory: Annotated[Memory, option("The autoscaler's memory.", Flag("--autoscaler-memory", "SIZE"))] = "512Mi"
    image: Annotated[NonEmpty | None, option("The autoscaler's image.", Flag("--autoscaler-image", "IMAGE"))] = None
    image_pull_policy: Annotated[
        Literal["Always", "IfNotPresent", "Never"],
        option("When that image is pulled.", Flag("--autoscaler-image-pull-policy", "Always|IfNotPresent|Never")),
    ] = "IfNotPresent"
    idle_timeout_seconds: Annotated[
        Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)],
        option("How long a worker may be idle before it is removed.", Flag("--autoscaler-idle-timeout-seconds", "N")),
    ] = 60
    upscaling_mode: Annotated[
        Literal["Conservative", "Default", "Aggressive"],
        option("How fast workers are added.", Flag("--autoscaler-upscaling-mode", "Conservative|Default|Aggressive")),
    ] = "Default"


class Ray(Model, frozen=True, kw_only=True):
    """These are a Ray job's own settings."""

    runtime_env: Annotated[
        RuntimeEnv, option("Ray's runtime environment, such as pip and env_vars, for the command and tasks.")
    ] = {}
    entrypoint_resources: Annotated[
        dict[NonEmpty, Amount], option("What the command holds of the head's CPU, GPU and custom resources.")
    ] = {}
    metadata: Annotated[dict[NonEmpty, str], option("The metadata of the command's job in Ray.")] = {}
    groups: Annotated[dict[NonEmpty, Group], option("More settings for the nodes of each role.")] = {}
    pre_stop_command: Annotated[
        NonEmpty,
        option("Shell text that a cluster runs in a pod before it stops it.", Flag("--pre-stop-command", "COMMAND")),
    ] = "ray stop"
    version: Annotated[
        NonEmpty | None, option("The version of Ray that the operator is told.", Flag("--ray-version", "X.Y.Z"))
    ] = None
    shutdown_after_finished: Annotated[
        bool, option("Have the operator remove Ray's cluster when the job ends.", Flag("--shutdown-after-finished"))
    ] = True
    cluster_ttl: Annotated[
        Duration,
        option(
            "How long the operator keeps Ray's cluster before that. The job and its logs are not deleted.",
            Flag("--ttl-after-finished", "DURATION"),
        ),
    ] = "10s"
    head_service_type: Annotated[
        Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"],
        option(
            "The type of the Service that the operator gives the head.",
            Flag("--head-service-type", "ClusterIP|NodePort|LoadBalancer|ExternalName"),
        ),
    ] = "ClusterIP"
    autoscaler: Annotated[Autoscaler, option("KubeRay's autoscaler.")] = Autoscaler()
