"""What all parts of rendering share: the plan, the job's layout, and the choices that its run mode makes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object
from oarlock.runtime.kubernetes.records import Layout

if TYPE_CHECKING:
    from oarlock.formats.pod_writer import PodDraft
    from oarlock.job.model import Job
    from oarlock.job.plan import Plan, RolePlan, Template

NOBODY = 65534


class Helper(NamedTuple):
    """How Oarlock's own pods and containers are made."""

    image: str
    cpu: str | None = None
    memory: str | None = None
    """A size that a user has set is both the request and the limit, so that it can meet any LimitRange."""
    user: int | None = NOBODY
    """None leaves the user to the cluster. OpenShift gives each namespace its own, and refuses others."""
    is_queued: bool = False
    """Whether Kueue queues every Job and pod of the namespace, these too."""


class RenderContext(NamedTuple):
    plan: Plan
    mode: Renderer
    layout: Layout
    helper: Helper
    served_version: str | None
    """The API version in which the cluster serves the job's custom resource, if that is known."""

    @property
    def job(self) -> Job:
        return self.plan.job

    @property
    def id(self) -> str:
        return self.layout.id

    @property
    def replica_selector(self) -> dict[str, str]:
        return {keys.ID: self.id, keys.PART: "replica"}

    @property
    def has_peer_services(self) -> bool:
        """Whether the job gets the headless Services by which its replicas find each other."""
        plan = self.plan
        return self.mode.connects_replicas and bool(plan.domain or sum(map(plan.most_replicas, plan.roles)) > 1)

    @property
    def subdomain(self) -> str:
        """The name of the Service that gives each replica its address."""
        return self.plan.domain or self.id

    def host(self, role: str, index: int | None) -> str:
        """Return shell text for a replica's host. A job's only replica gets no Service, and so has no name in DNS."""
        is_alone = self.mode.connects_replicas and not self.has_peer_services
        return "127.0.0.1" if is_alone else self.mode.host(self, role, index)

    @property
    def code_config_map(self) -> str:
        """Oarlock's code has a ConfigMap of its own, so that it leaves the job's room for logs and results."""
        return f"{self.id}-runtime"

    def labels(self, part: str | None = None) -> dict[str, str]:
        return keys.MANAGED_BY | {keys.JOB: self.plan.name, keys.ID: self.id} | ({keys.PART: part} if part else {})

    def metadata(self, name: str) -> Object:
        return {"name": name, "labels": self.labels()}


class Renderer(ABC):
    """The half of a run mode that rendering asks. The defaults suit a mode in which each role has its own template."""

    name: str
    """This is stored in the job's layout."""

    lead_waits_for_peers = False
    """Whether the job ends with its lead, which must therefore see for itself that its peers have finished."""

    runs_our_code = False
    """Whether the job has a pod that runs a program of `runtime`, whatever its settings."""
    connects_replicas = True
    """Whether Oarlock gives the replicas their addresses and their labels, and has them wait for each other."""
    creates_pod_group = True
    can_scale = False
    has_output = True
    """Whether what the replicas write to their output folder is meant to be kept."""
    index_variable = "OARLOCK_INDEX"
    """The variable of `identity_fields` that stands for a replica's index in the values of other variables."""
    identity_fields: dict[str, str]
    """The variables that tell a pod which replica it is, each with its field of the downward API."""

    def adapt_plan(self, plan: Plan) -> Plan:
        return plan

    def wraps_commands(self, plan: Plan) -> bool:
        """Return whether run.sh starts the replicas' commands."""
        return True

    @abstractmethod
    def check(self, context: RenderContext) -> Iterator[str]:
        """Refuse what this mode cannot hold, and yield notices about what it holds differently."""

    @abstractmethod
    def root(self, context: RenderContext, pods: dict[str, PodDraft]) -> Object:
        """Return the object that owns all others. `pods` has each role's template."""

    def workloads(self, context: RenderContext, pods: dict[str, PodDraft]) -> list[Object]:
        """Return the objects that run the pods, if the root does not."""
        return []

    def secrets(self, context: RenderContext, pods: dict[str, PodDraft]) -> dict[str, bytes]:
        """Return what this mode adds to the job's Secret."""
        return {}

    @abstractmethod
    def host(self, context: RenderContext, role: str, index: int | None) -> str:
        """Return a replica's host name, or with no index the pod's own. It may contain ${VARIABLES} of the identity."""

    def role_labels(self, role: RolePlan) -> dict[str, str]:
        """Return the labels that tell this role's pods from the others."""
        return {keys.ROLE: role.name}

    def replica_labels(self, context: RenderContext, role: str, index: int) -> dict[str, str]:
        """Return the labels that select one replica among the job's."""
        return {keys.ROLE: role, keys.INDEX: str(index)}

    def adapt_pod(self, context: RenderContext, role: RolePlan, pod: PodDraft) -> None:  # noqa: B027 (it is optional)
        """Change a role's template once it has its command and its variables."""

    @abstractmethod
    def declared_value(
        self, context: RenderContext, role: RolePlan, name: str, value: Template
    ) -> str | list[str] | None:
        """Return a variable's value for a pod's spec, or one for each replica, or None if it cannot be declared."""

    def script_identity(self, context: RenderContext) -> Iterator[str]:
        """Yield the lines of variables.sh that set `ok_role` and `ok_index`."""
        yield "ok_role=$OARLOCK_ROLE ok_index=${OARLOCK_INDEX:-0}"

    def script_settings(self, context: RenderContext, role: RolePlan) -> Iterator[str]:
        """Yield the lines of variables.sh that change the settings of run.sh for this role."""
        yield from ()


def label_field(label: str) -> str:
    """Return the field of the downward API that holds a label of the pod."""
    return f"metadata.labels['{label}']"
