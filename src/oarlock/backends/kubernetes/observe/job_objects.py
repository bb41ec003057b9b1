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
from oarlock.runtime.kubernetes.operators import operator_of, plain_operator_of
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
    def has_our_pods(self) -> bool:
        """Whether its pods have our labels and scripts. Under some operators, even a job of ours has plain ones."""
        return self.is_ours and not plain_operator_of(self.root)

    @property
    def own_selector(self) -> str:
        """This selects the objects that Oarlock has made for a job of its own."""
        return f"{keys.ID}={self.layout.id}"

    @property
    def pod_selector(self) -> str:
        """This selects the job's pods, or most of them if its operator labels them in several ways."""
        return self.own_selector if self.has_our_pods else operator_of(self.root).pod_labels(self.root)[0].selector

    def pods_by_name(self) -> dict[str | None, Object]:
        return {name_of(pod): pod for pod in self.pods}


def attempt_of(job: Object) -> int:
    """Return the attempt that a batch Job's pods are labelled with, or 0 if they are not replicas."""
    return int(labels_of(job["spec"]["template"]).get(keys.ATTEMPT, 0))
