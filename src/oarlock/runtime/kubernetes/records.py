"""The records of a job in a cluster: two annotations on its root, and its driver's configuration."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from oarlock.core.errors import BackendError
from oarlock.core.job_state import LifecycleState, ReplicaRun
from oarlock.core.policy import Policy
from oarlock.core.reasons import Code, Reason
from oarlock.core.records import decode, encode
from oarlock.core.states import State
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object, annotate, annotations_of, name_of

VERSION = 1

JOB_FAILED = 3
"""The driver exits with this code when the job has failed. Any other code means that the driver itself has."""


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
    """What a client needs in order to read a job's status. It is written at submission and never changes."""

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


@dataclass
class Progress(LifecycleState):
    """How far the job has got. A driver keeps all of it up to date, and without one it has only `deleted_runs`."""

    deleted_runs: list[PodRun] = field(default_factory=list, metadata={"stored_as": "gone"})
    """What is known of runs whose pods are gone or going."""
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
        return decode(Layout, data)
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


def with_deleted(known: Iterable[PodRun], more: Iterable[PodRun]) -> list[PodRun]:
    """Return the runs to remember. Annotations hold 256 KiB, so failures come first, then the newest runs."""
    by_pod = {run.pod: run for run in (*known, *more)}
    runs = sorted(by_pod.values(), key=lambda run: (run.state is not State.FAILED, -run.attempt))[:200]
    return [
        replace(run, live=False, held=False, tail=run.tail[-2000:] if at < 10 else "", detail=run.detail[:300])
        for at, run in enumerate(runs)
    ]


def deleted_runs_patch(root: Object, runs: Iterable[PodRun]) -> Object:
    """Return a patch that adds deleted runs to the progress, and leaves the rest as the job's own driver wrote it."""
    stored = json.loads(annotations_of(root).get(keys.PROGRESS, "{}"))
    return annotate({keys.PROGRESS: encode(stored | {"gone": with_deleted(progress_of(root).deleted_runs, runs)})})


def _damaged(root: Object, annotation: str) -> BackendError:
    return BackendError(
        f"The {annotation} annotation of {root['kind']} {name_of(root)} is damaged. Delete it with kubectl."
    )
