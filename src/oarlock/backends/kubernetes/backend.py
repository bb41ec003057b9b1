"""The parts of the Kubernetes backend. Each is imported when it is first used."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from oarlock.backends import protocols
from oarlock.backends.kubernetes.jobs import KubernetesJobs
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.config import Config
from oarlock.core.text import Notify

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.files import KubernetesFiles


class KubernetesBackend:
    def __init__(self, config: Config, cluster: protocols.Cluster, kind: str | None, notify: Notify) -> None:
        self._namespace = Namespace(config, cluster, kind, notify)
        self.jobs = KubernetesJobs(self._namespace, lambda job: self.files.open_claim(job))

    @property
    def location(self) -> str:
        return f"namespace {self._namespace.api.namespace} of {self._namespace.api.access.title}"

    @cached_property
    def submitter(self) -> protocols.Submitter:
        from oarlock.backends.kubernetes.submission import KubernetesSubmitter

        return KubernetesSubmitter(self._namespace, lambda job: self.files.edit_claim(job))

    @cached_property
    def control(self) -> protocols.Control:
        from oarlock.backends.kubernetes.control import KubernetesControl

        return KubernetesControl(self._namespace, self.jobs, lambda job: self.files.edit_claim(job))

    @cached_property
    def logs(self) -> protocols.Logs:
        from oarlock.backends.kubernetes.logs.stream import KubernetesLogs

        return KubernetesLogs(self._namespace.inventory, self.jobs.snapshots, lambda job: self.files.open_claim(job))

    @cached_property
    def files(self) -> KubernetesFiles:
        from oarlock.backends.kubernetes.files import KubernetesFiles

        return KubernetesFiles(self._namespace)

    @cached_property
    def records(self) -> protocols.Records:
        from oarlock.backends.kubernetes.records import KubernetesRecords

        return KubernetesRecords(self._namespace, lambda job: self.files.open_claim(job))

    @cached_property
    def connections(self) -> protocols.Connections:
        from oarlock.backends.kubernetes.connections import KubernetesConnections

        return KubernetesConnections(self._namespace)

    @cached_property
    def groups(self) -> protocols.Groups:
        from oarlock.backends.kubernetes.groups import KubernetesGroups

        return KubernetesGroups(self._namespace)

    @cached_property
    def workflows(self) -> protocols.Workflows:
        from oarlock.backends.kubernetes.workflows import KubernetesWorkflows

        return KubernetesWorkflows(self._namespace, lambda: self.control)

    @cached_property
    def models(self) -> protocols.ModelStore:
        from oarlock.backends.kubernetes.models.store import KubernetesModels

        return KubernetesModels(self._namespace, self.files)

    @cached_property
    def services(self) -> protocols.ServiceHost:
        from oarlock.backends.kubernetes.serving.host import KubernetesServices

        return KubernetesServices(self._namespace)

    @cached_property
    def capacity(self) -> protocols.Capacity:
        from oarlock.backends.kubernetes.capacity import KubernetesCapacity

        return KubernetesCapacity(self._namespace)
