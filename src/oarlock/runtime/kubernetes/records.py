"""The records of a job in a cluster: two annotations on its root, and its driver's configuration."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oarlock.core.blame import Blame, signal_name
from oarlock.core.errors import BackendError
from oarlock.core.job_state import LifecycleState, ReplicaRun
from oarlock.core.policy import Policy
from oarlock.core.reasons import Code, Reason
from oarlock.core.records import decode
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object, annotations_of, name_of

VERSION = 1

JOB_FAILED = 3
"""The driver exits with this code when the job has failed. Any other code means that the driver itself has."""
DRIVER_CRASHES = 4
"""A driver that crashes is replaced this many times."""


class RoleLayout(NamedTuple):
    """This is stored as an array, so a new field goes last and needs a default."""

    name: str
    replicas: int
    gpus: int
    serves: bool
    restart_policy: str = "Never"
    wrapped: bool = False
    """Whether its command runs under run.sh."""


@dataclass
class Layout:
    """What a client needs in order to read a job's status. It is written at submission and never changes.

    If the job has been scaled since, `layout_of` gives the number of replicas that it has now.
    """

    id: str
    """This also names the job's ConfigMap, Secret and Service. It is empty for a resource that another tool made."""
    kind: str
    mode: str = field(metadata={"stored_as": "via"})
    roles: list[RoleLayout]
    container: str
    created: float | None = None
    grace: int = 30
    elastic: bool = False
    """Whether the job may go on without a replica."""
    running_timeout: str | None = None
    starting_timeout: str | None = None
    ttl: int | None = None
    storage: str | None = None
    priority: str | None = None
    services: dict[str, int] = field(default_factory=dict)
    """The port of each of the job's services."""
    evaluation: dict[str, Any] | None = None
    queue: str | None = None
    """The queue that the job was submitted to."""
    origin: dict[str, Any] | None = None
    """Where its code came from, and the job that it is a rerun of."""
    scaled_role: str | None = None
    """The role that its driver can scale."""
    awaited_roles: list[str] = field(default_factory=list)
    """The roles that must succeed before others start."""
    version: int = VERSION

    def is_wrapped(self, role: str) -> bool:
        return any(each.wrapped for each in self.roles if each.name == role)

    def replicas(self) -> list[tuple[RoleLayout, int]]:
        return [(role, index) for role in self.roles for index in range(role.replicas)]


@dataclass
class PodRun(ReplicaRun):
    """A replica's run in one pod."""

    serves: bool = False
    pod: str | None = None
    ended_at: float | None = field(default=None, metadata={"stored_as": "ended"})
    detail: str = ""
    failed_init_container: str | None = None
    tail: str = ""
    """The end of a failed container's log, from its pod's status."""
    node: str | None = None
    node_address: str | None = None
    address: str | None = None

    @property
    def signal(self) -> str | None:
        return signal_name(self.exit_code)


class AttemptBlame(NamedTuple):
    attempt: int
    blame: Blame


@dataclass
class Progress(LifecycleState):
    """How far the job has got. A driver keeps all of it up to date. Without one, clients record what has ended."""

    ended_runs: list[PodRun] = field(default_factory=list, metadata={"stored_as": "gone"})
    """How runs have ended, as many as there is room for. These outlast their pods."""
    outcomes: dict[str, str] = field(default_factory=dict)
    """For each role, a letter for how each replica of the latest attempt has ended. See history.py."""
    blames: list[AttemptBlame] = field(default_factory=list)
    avoided_nodes: list[str] = field(default_factory=list)
    """The nodes on which an attempt has had a hardware error."""
    obstacle: Reason | None = None
    """Why the next pod cannot be created, or what kept the pods from starting in time."""


class DriverConfig(NamedTuple):
    """What a driver is to do. The templates hold the job's variables, so this is kept in the job's Secret."""

    name: str
    id: str
    policy: Policy
    clean_policy: str
    templates: dict[str, Object]
    """The pod template of each role. A variable's value may be a list, with an item for each replica."""

    def pod_name(self, run: ReplicaRun) -> str:
        return f"{self.id}-{run.name}-a{run.attempt}" + (f"-r{run.restarts}" if run.restarts else "")

    def pod(self, role: str, index: int) -> Object:
        """Return a new pod for the replica, still without a name."""
        pod: Object = {"apiVersion": "v1", "kind": "Pod", **json.loads(json.dumps(self.templates[role]))}
        for variable in (each for container in pod["spec"]["containers"] for each in container.get("env", ())):
            if isinstance(variable.get("value"), list):
                variable["value"] = variable["value"][index]
        return pod


def layout_of(root: Object) -> Layout:
    try:
        data = json.loads(annotations_of(root)[keys.LAYOUT])
        if data["version"] > VERSION:
            raise BackendError(f"Job {name_of(root)} was submitted by a newer Oarlock. Upgrade this one.")
        if data.get("tensorboard"):  # Release 0.1.0 had a flag for its one service.
            data["services"] = {"tensorboard": 6006}
        layout = decode(Layout, data)
        if size := annotations_of(root).get(keys.SIZE):
            layout.roles = [
                role._replace(replicas=int(size)) if role.name == layout.scaled_role else role for role in layout.roles
            ]
        return layout
    except (ValueError, LookupError, TypeError):
        raise _damaged(root, keys.LAYOUT) from None


def progress_of(root: Object) -> Progress:
    try:
        data = json.loads(annotations_of(root).get(keys.PROGRESS, "{}"))
        progress = decode(Progress, data)
        if refusal := data.get("refusal"):  # A driver of release 0.1.0 stores its obstacle as text.
            progress.obstacle = Reason.of(Code.STORED_TEXT if progress.cause else Code.POD_REFUSED, message=refusal)
        return progress
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _damaged(root, keys.PROGRESS) from None


def _damaged(root: Object, annotation: str) -> BackendError:
    return BackendError(
        f"The {annotation} annotation of {root['kind']} {name_of(root)} is damaged. Delete it with kubectl."
    )
