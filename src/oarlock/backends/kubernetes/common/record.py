"""What Oarlock writes on a job's objects: labels to find them by, and two annotations on the root."""

import base64
import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypeVar

from oarlock.backends.kubernetes.common.api import Object
from oarlock.core.errors import BackendError

VERSION = 1

# Labels. A name can pass to a new job; an id cannot.
JOB, ID, PART = "oarlock/job", "oarlock/id", "oarlock/part"
ATTEMPT, ROLE, INDEX, TRY = "oarlock/attempt", "oarlock/role", "oarlock/index", "oarlock/try"
BOARD = "oarlock/tensorboard"
CRON, CRON_ID = "oarlock/cron", "oarlock/cron-id"
"""A cron's runs have only the first. On its CronJob, that is also the annotation with its record."""
ORDINAL = "batch.kubernetes.io/job-completion-index"
OPERATOR_INDEX = "training.kubeflow.org/replica-index"

# Annotations.
LAYOUT, PROGRESS = "oarlock/layout", "oarlock/progress"
STOPPED = "oarlock/stopped"
"""On a root: when the user stopped the job. On a pod: when Oarlock ended it; empty if its replica already had."""
STOPPED_FOR = "oarlock/stopped-for"
"""On a root: why, where it was not the user."""
INTERRUPTED = "oarlock/interrupted"
"""On a root: its attempt was cut short by a suspension, so the next start is a new attempt."""
UNFINISHED = "oarlock/unfinished"
"""On a root: its other objects are still being created."""

JOB_KEY = "job.json"
"""In the job's Secret: the job as it was submitted."""

SECRET_KEY = "key"
"""In the job's Secret: random text by which its pods know each other."""

ORDERS_KEY = "orders.json"
"""In the job's Secret: what its driver is to do."""

RUN_KEY = "run-"
"""In a cron's Secrets, before a number: a piece of the objects of a run."""

INTERRUPTIONS = ("Deleted", "Evicted", "NodeLost")
"""The causes of a run that take its pod away."""

JUDGE = "oarlock-judge"
BOARD_PORT = 6006
DRIVER_ACCOUNT = "oarlock-driver"
JOB_FAILED = 3
"""The driver's exit code for a job that failed, as opposed to a driver that did."""


class RoleLayout(NamedTuple):
    name: str
    replicas: int
    gpus: int
    serves: bool
    restart_policy: str = "Never"
    wrapped: bool = False
    """Whether its command runs under Oarlock's script."""


@dataclass
class Layout:
    """What it takes to read a job's status. It never changes."""

    id: str
    """Also the name of the job's ConfigMap, Secret and Service."""
    kind: str
    via: str
    """indexed (one Indexed Job), driver or operator."""
    roles: list[RoleLayout]
    container: str
    created: float | None = None
    grace: int = 30
    elastic: bool = False
    """Whether it may go on without a replica."""
    running_timeout: str | None = None
    starting_timeout: str | None = None
    ttl: int | None = None
    storage: str | None = None
    priority: str | None = None
    tensorboard: bool = False
    evaluation: dict[str, Any] | None = None
    version: int = VERSION

    def __post_init__(self) -> None:
        self.roles = [RoleLayout(*role) for role in self.roles]

    def is_wrapped(self, role: str) -> bool:
        return any(each.wrapped for each in self.roles if each.name == role)

    def replicas(self) -> list[tuple[RoleLayout, int]]:
        return [(role, index) for role in self.roles for index in range(role.replicas)]


@dataclass
class Run:
    """One pod's run of one replica."""

    role: str
    index: int
    attempt: int
    restarts: int = 0
    serves: bool = False
    state: str = "PENDING"
    pod: str | None = None
    live: bool = False
    """Whether its pod may still have a process."""
    started: float | None = None
    ended: float | None = None
    code: int | None = None
    cause: str | None = None
    detail: str = ""
    tail: str = ""
    """The end of a failed container's log, as its pod's status has it."""
    node: str | None = None
    node_address: str | None = None
    address: str | None = None

    @property
    def name(self) -> str:
        return f"{self.role}-{self.index}"


@dataclass
class Progress:
    """How far the job has got. A driver that is restarted goes on from this."""

    attempt: int = 0
    failed: list[int] = field(default_factory=list)
    """The latest attempts that failed."""
    failures: int = 0
    started: float | None = None
    """When a replica first ran."""
    gone: list[Run] = field(default_factory=list)
    """Runs whose pods were deleted."""

    # Since the job was submitted or last resumed.
    starting_since: float | None = None
    """None once its replicas have all started."""
    running_since: float | None = None

    # Of the latest attempt.
    created: int = 0
    restarts: dict[str, int] = field(default_factory=dict)
    due: dict[str, float] = field(default_factory=dict)
    """Replicas whose next pod is yet to be created, and when."""
    refusal: str = ""
    """Why the API server will not create the next pod, or what kept pods from starting in time."""
    verdict: str | None = None
    cause: str | None = None
    """Set where the failure is the job's rather than a replica's."""
    end_by: float | None = None
    retry_at: float | None = None

    def __post_init__(self) -> None:
        self.gone = [_build(Run, run) if isinstance(run, dict) else run for run in self.gone]

    def remember(self, runs: list[Run]) -> None:
        """Annotations hold 256 KiB, so keep failures before the rest, the newest first, and few tails."""
        known = {run.pod: run for run in (*self.gone, *runs)}.values()
        self.gone = sorted(known, key=lambda run: (run.state != "FAILED", -run.attempt))[:200]
        for at, run in enumerate(self.gone):
            run.live, run.tail, run.detail = False, run.tail[-2000:] if at < 10 else "", run.detail[:300]


_Record = TypeVar("_Record", Layout, Progress, Run)


def _build(record: type[_Record], data: dict[str, Any]) -> _Record:
    return record(**{name: value for name, value in data.items() if name in record.__dataclass_fields__})


def storage_folder(job_id: str) -> str:
    """On the job's claim."""
    return f"oarlock/{job_id}"


def annotations(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def labels(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def secret_data(*secrets: Object | None) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for each in secrets if each for key, value in each.get("data", {}).items()}


def is_halted(job: Object) -> bool:
    return STOPPED in annotations(job) or bool(job["spec"].get("suspend"))


def layout_of(root: Object) -> Layout:
    name = root["metadata"]["name"]
    try:
        data = json.loads(annotations(root)[LAYOUT])
        if data["version"] > VERSION:
            raise BackendError(f"Job {name} was submitted by a newer Oarlock. Upgrade this one.")
        return _build(Layout, data)
    except (ValueError, LookupError, TypeError):
        raise BackendError(
            f"The {LAYOUT} annotation of {root['kind']} {name} is damaged. Delete it with kubectl."
        ) from None


def progress_of(root: Object) -> Progress:
    return _build(Progress, json.loads(annotations(root).get(PROGRESS, "{}")))


def encode(record: Layout | Progress) -> str:
    return json.dumps(asdict(record, dict_factory=_without_blanks), separators=(",", ":"))


def _without_blanks(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in pairs if value not in (None, "", [], {})}


def pick_values(template: Object, index: int) -> None:
    """In a template for the driver, a variable's value may be a list, with one for each replica."""
    for variable in (each for container in template["spec"]["containers"] for each in container.get("env", ())):
        if isinstance(variable.get("value"), list):
            variable["value"] = variable["value"][index]


def annotate(changes: dict[str, str | None]) -> Object:
    return {"metadata": {"annotations": changes}}


def owner_reference(item: Object, *, controller: bool = False) -> Object:
    reference = {key: item[key] for key in ("apiVersion", "kind")}
    return reference | {key: item["metadata"][key] for key in ("name", "uid")} | {"controller": controller}
