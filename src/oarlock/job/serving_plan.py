"""What a backend runs of a model server or a notebook."""

import math
import re
from typing import NamedTuple

import msgspec

from oarlock.job.plan import Plan
from oarlock.job.schema import JsonObject
from oarlock.job.serving import Service
from oarlock.job.serving_status import NAME_LABEL, SERVING_TYPES, TYPE_LABEL, VERSION_LABEL, Endpoint
from oarlock.job.status import MODEL_NAME, MODEL_VERSION

# A backend sets these for each replica.
FILES_VARIABLE, HOST_VARIABLE, PORT_VARIABLE = "OARLOCK_FILES", "OARLOCK_HOST", "PORT"
GROUP_VARIABLE = "GROUP_INDEX"


class OperatorResource(NamedTuple):
    """The custom resource of an operator that runs a service, and any objects that go with it."""

    operator: str
    objects: list[JsonObject]
    """The resource comes first."""
    pod_path: tuple[str | int, ...]
    """Where in the resource the fields of a pod's spec go. It is empty if the resource takes none."""
    container_path: tuple[str | int, ...]


class ServicePlan(msgspec.Struct, frozen=True, kw_only=True):
    service: Service
    """This has its defaults filled in, and any alias replaced by the version that it named."""
    name: str
    version: str
    kind: str
    replicas: int
    replica: Plan
    """What one replica runs. That is one process, or a leader and its workers."""
    endpoints: list[Endpoint]
    """The first one is the service's address."""
    suffix: str = ""
    """In a cluster, this ends the names of its Deployment and its Service, if Arena names them so."""
    container: str = ""
    """The same for the name of its container."""
    probes: dict[str, JsonObject] = {}
    """These are a container's fields, such as readinessProbe, as Kubernetes has them."""
    follows_port: bool = False
    """Whether it listens on whichever port it is given as PORT, so that several replicas can share a machine."""
    is_private: bool = False
    """Whether it listens on its own loopback address even in a cluster, where only `connect` then reaches it."""
    runs_once: bool = False
    """Whether it stays stopped once its command has exited with 0."""
    files: dict[str, bytes] = {}
    """These are put in the folder OARLOCK_FILES."""
    secrets: dict[str, str] = {}
    """These are variables whose values must stay out of sight."""
    resource: OperatorResource | None = None
    notices: list[str] = []

    @property
    def title(self) -> str:
        return f"{self.name}-{self.version}" if self.version else self.name

    @property
    def max_unavailable(self) -> int:
        """Kubernetes rounds a percentage down."""
        text = self.service.max_unavailable or "0"
        return math.floor(self.replicas * int(text[:-1]) / 100) if text.endswith("%") else int(text)


def serving_labels(plan: ServicePlan) -> dict[str, str]:
    """Return the user's labels with those by which Arena finds a service, so that either tool shows it."""
    service = plan.service
    name, _, version = (service.model or "").partition(":")
    model = {MODEL_NAME: service.model_name or name, MODEL_VERSION: service.model_version or version}
    own = {
        NAME_LABEL: plan.name,
        "serviceName": plan.name,
        VERSION_LABEL: plan.version,
        TYPE_LABEL: SERVING_TYPES[plan.kind],
    }
    valid = {key: value for key, value in model.items() if re.fullmatch(r"(?a)[^\W_]([-\w.]{0,61}[^\W_])?", value)}
    return service.job.labels | valid | {key: value for key, value in own.items() if value}


def kserve_predictor(service: Service) -> JsonObject:
    """Return the fields of KServe's predictor that the service gives, whether it is new or changes one."""
    kserve = service.kserve
    format, _, version = (kserve.model_format or "").partition(":")
    model = {
        "modelFormat": format and {"name": format, **({"version": version} if version else {})},
        "storageUri": service.storage_uri,
        "runtime": kserve.runtime,
        "runtimeVersion": kserve.runtime_version,
        "protocolVersion": kserve.protocol_version,
    }
    predictor = {
        "minReplicas": service.replicas if kserve.min_replicas is None else kserve.min_replicas,
        "maxReplicas": kserve.max_replicas or None,
        "scaleTarget": kserve.scale_target or None,
        "scaleMetric": kserve.scale_metric,
        "containerConcurrency": kserve.container_concurrency or None,
        "timeout": kserve.timeout or None,
        "canaryTrafficPercent": kserve.canary_traffic_percent,
        "securityContext": kserve.security_context or None,
        "model": {key: value for key, value in model.items() if value} or None,
    }
    return {key: value for key, value in predictor.items() if value is not None}
