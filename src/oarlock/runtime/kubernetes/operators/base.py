"""What Oarlock must know of an operator in order to read its resources."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS, Kind, Object, annotations_of, created_at, is_being_deleted, name_of
from oarlock.runtime.kubernetes.records import Layout, RoleLayout, layout_of

Replicas = dict[str, tuple[str, int]]
"""The role and index of each pod, by the pod's name."""

_MAX_LABEL_LENGTH = 63


class End(NamedTuple):
    succeeded: bool
    time: str | None
    message: str
    timed_out: bool = False
    exit_code: int | None = None
    """The exit code of the job's command, where the lead's pod only passes its output on."""


class PodLabel(NamedTuple):
    """A label that the operator gives to a job's pods."""

    key: str
    value: str
    only: str = ""
    """This selector leaves out pods that have such a label for another reason."""

    @property
    def selector(self) -> str:
        return f"{self.key}={self.value[:_MAX_LABEL_LENGTH].rstrip('-.')}"

    @property
    def selector_for_any_job(self) -> str:
        return f"{self.key},{self.only}".rstrip(",")


class Operator(ABC):
    replaces_replicas: ClassVar[bool] = False
    """Whether the job may go on when a replica is lost."""
    suspends_in_spec: ClassVar[bool] = True
    """Whether the field `suspend` is directly in the spec, and not in its run policy."""
    waiting_events: ClassVar[tuple[str, ...]] = ()
    """Warnings with these reasons say what the operator waits for before it creates pods."""

    @abstractmethod
    def pod_labels(self, root: Object) -> list[PodLabel]:
        """Return the labels by which the job's pods are found, the most telling first."""

    def find_pods(self, api: Api, root: Object) -> list[Object]:
        found = (pod for label in self.pod_labels(root) for pod in api.list(PODS, label.selector))
        return self.own_pods(root, found)

    def own_pods(self, root: Object, labelled: Iterable[Object]) -> list[Object]:
        return list({name_of(pod): pod for pod in labelled if self.owns(root, pod)}.values())

    def owns(self, root: Object, pod: Object) -> bool:
        """Return whether a pod with one of those labels is the job's. An older one is of a job that had its name."""
        return created_at(pod) >= created_at(root)

    @abstractmethod
    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas: ...

    @abstractmethod
    def end(self, root: Object) -> End | None: ...

    @abstractmethod
    def has_picked_up(self, root: Object) -> bool: ...

    def refusal(self, root: Object) -> str:
        """Return why the operator cannot create the pods, if the resource says so."""
        return ""

    def creates_pods_through(self, root: Object, kind: str, name: str) -> bool:
        """Return whether the operator has made that object for the job, so that its events tell of refused pods."""
        return False

    def starts_in_turns(self, root: Object) -> bool:
        """Return whether some replicas get their pods only once others are ready or done."""
        return False

    def why_not_suspendable(self, root: Object) -> str:
        """Return why nothing short of deleting the resource ends its pods, if that is so."""
        return ""


class PlainOperator(Operator):
    """The operator of one resource, which itself says what the job's roles are.

    Its pods are plain even if Oarlock wrote the resource: they have neither our labels nor run.sh.
    """

    resource: ClassVar[Kind]
    job_kind: ClassVar[str]
    """Oarlock's name for the kind of job."""
    is_writable: ClassVar[bool] = True
    """Whether Oarlock can submit such a resource."""
    failure_hint: ClassVar[str] = "Check its events, and the log of its operator."
    """What to try after a failure that no pod shows."""

    @abstractmethod
    def roles(self, root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
        """Return the roles, with the lead's first."""

    def container(self, root: Object) -> str:
        """Return the name of the container that runs the command, unless that is each pod's first."""
        return ""

    def layout(self, root: Object, pods: Sequence[Object]) -> Layout:
        is_ours = keys.LAYOUT in annotations_of(root)
        layout = layout_of(root) if is_ours else Layout("", self.job_kind, "operator", [], "")
        roles = [role for role in self.roles(root, pods) if role.replicas] or [RoleLayout("worker", 1, 0, False)]
        return replace(layout, roles=roles, container=self.container(root), elastic=self.replaces_replicas)


def status_of(root: Object) -> Object:
    return root.get("status") or {}


def gpus_of(template: Object | None) -> int:
    """Return the GPUs that a pod, or a pod template, asks for."""
    containers = ((template or {}).get("spec") or {}).get("containers") or ()
    return sum(gpus_in(each.get("resources")) for each in containers)


def gpus_in(resources: Object | None) -> int:
    count = str(((resources or {}).get("limits") or {}).get("nvidia.com/gpu", 0))
    return int(count) if count.isdigit() else 0


def numbered(role: str, pods: Iterable[Object]) -> Replicas:
    """Give indexes to pods that have none. A pod takes over the index of an older one that has failed or is leaving."""
    found: Replicas = {}
    vacant: list[int] = []
    count = 0
    for pod in sorted(pods, key=lambda pod: (created_at(pod), name_of(pod))):
        index = vacant.pop(0) if vacant else count
        found[name_of(pod)], count = (role, index), max(count, index + 1)
        if pod["status"].get("phase") == "Failed" or is_being_deleted(pod):
            vacant.append(index)
    return found


def count_of(role: str, replicas: Replicas) -> int:
    """Return how many replicas the role must have for those pods."""
    return max((index + 1 for name, index in replicas.values() if name == role), default=0)
