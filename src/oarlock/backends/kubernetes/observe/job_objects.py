"""One job's objects, as they were at one moment."""

from typing import NamedTuple

from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    PLUGIN_GROUPS,
    SECRETS,
    SERVICES,
    VOLCANO_GROUPS,
    Object,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.operators import operator_of
from oarlock.runtime.kubernetes.records import Layout

OWNED_KINDS = (CONFIG_MAPS, SECRETS, SERVICES, DEPLOYMENTS, VOLCANO_GROUPS, PLUGIN_GROUPS)
"""Besides pods, a job's root owns objects of these kinds."""


class JobObjects(NamedTuple):
    name: str
    root: Object
    layout: Layout
    pods: list[Object]

    @property
    def is_ours(self) -> bool:
        """Whether Oarlock made the job, and not kubectl or Arena."""
        return bool(self.layout.id)

    @property
    def pod_selector(self) -> str:
        """This selects the job's pods, and if the job is ours, all of its other objects too."""
        return f"{keys.ID}={self.layout.id}" if self.is_ours else f"{operator_of(self.root).pod_labels[0]}={self.name}"

    def pods_by_name(self) -> dict[str | None, Object]:
        return {name_of(pod): pod for pod in self.pods}


def attempt_of(job: Object) -> int:
    """Return the attempt that a batch Job's pods are labelled with, or 0 if they are not replicas."""
    return int(labels_of(job["spec"]["template"]).get(keys.ATTEMPT, 0))
