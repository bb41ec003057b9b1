"""What is known about a model server or a notebook. Times are seconds since the Unix epoch."""

import msgspec

from oarlock.core.errors import InvalidInputError, OarlockError
from oarlock.core.states import State
from oarlock.core.text import quote, spelling_hint
from oarlock.job.status import Failure

NOTEBOOK = "notebook"
NAME_LABEL, VERSION_LABEL, TYPE_LABEL = "servingName", "servingVersion", "servingType"
SERVING_TYPES = {
    "model": "model-serving",
    "custom": "custom-serving",
    "tensorflow": "tf-serving",
    "triton": "triton-serving",
    "tensorrt": "trt-serving",
    "distributed": "distributed-serving",
    "kserve": "kserve",
    "seldon": "seldon-serving",
    "kfserving": "kf-serving",
    NOTEBOOK: NOTEBOOK,
}
"""Arena finds a service by those three labels. This has the last one's value for each kind."""
GPU_SHARES = {"gpumemory": "aliyun.com/gpu-mem", "gpucore": "aliyun.com/gpu-core.percentage"}
"""Arena has a flag and a key for each of these devices."""
RESTFUL, GRPC, METRICS = "RESTFUL", "GRPC", "METRICS"


def parse_kind(text: str) -> str:
    """Return the kind of service that any of Arena's names for it stands for."""
    names = {
        name: kind for kind, label in SERVING_TYPES.items() for name in (kind, label, label.removesuffix("-serving"))
    }
    if not (kind := (names | {"kfs": "kfserving"}).get(text.lower())):
        raise InvalidInputError(f"type: {quote(text)} is not a kind of service. {spelling_hint(text, SERVING_TYPES)}")
    return kind


class _Record(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    pass


class Endpoint(_Record):
    name: str
    """RESTFUL, GRPC or METRICS."""
    port: int
    node_port: int = 0


class Instance(_Record, kw_only=True):
    """One pod or process of a service."""

    name: str
    status: str
    """A word as kubectl shows it, such as Running or CrashLoopBackOff."""
    created_at: float
    is_ready: bool = False
    is_current: bool = True
    """Whether it runs what the service was last started or updated with."""
    ready_containers: int = 0
    containers: int = 1
    restarts: int = 0
    node: str | None = None
    node_address: str | None = None
    address: str | None = None
    pid: int | None = None
    cpus: float = 0
    gpus: int = 0
    devices: dict[str, int] = {}


class ServiceStatus(_Record, kw_only=True):
    name: str
    version: str = ""
    kind: str
    """Such as `model`, `custom` or `notebook`."""
    uid: str
    backend: str
    namespace: str | None = None
    created_at: float
    desired: int
    available: int = 0
    """How many replicas are ready, whichever update they are of."""
    is_settled: bool = False
    """Whether it has the desired replicas, all of them ready and of the latest update, and no others."""
    address: str | None = None
    endpoints: tuple[Endpoint, ...] = ()
    url: str | None = None
    """Where it answers: on this machine, or within its cluster. `connect` reaches either."""
    weight: int | None = None
    """Its percentage of the requests, if its name's traffic is split."""
    split_url: str | None = None
    """The one address of all the versions, in that case."""
    models: tuple[str, ...] = ()
    """The registered versions that its replicas use, as `M:2`. That of the latest update comes first."""
    model_name: str | None = None
    model_version: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    instances: tuple[Instance, ...] = ()
    reason: str = ""
    """What the latest update's replicas wait for, or why it has stopped."""
    hint: str = ""
    is_stuck: bool = False
    """Whether waiting will not help."""
    failure: Failure | None = None
    """How a replica of the latest update last failed."""

    @property
    def state(self) -> State:
        if not self.desired:
            return State.STOPPED
        return State.RUNNING if self.available else State.FAILED if self.is_stuck else State.PENDING

    @property
    def title(self) -> str:
        return f"{self.name} (version {self.version})" if self.version else self.name


class ServiceFailedError(OarlockError):
    """A service that was waited for will not become ready. Its message is what `why` says."""

    def __init__(self, status: ServiceStatus, diagnosis: str) -> None:
        super().__init__(status, diagnosis)
        self.status, self.diagnosis = status, diagnosis

    def __str__(self) -> str:
        return self.diagnosis
