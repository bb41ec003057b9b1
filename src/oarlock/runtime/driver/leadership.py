"""Keep one driver in charge. Kubernetes replaces a driver whose node is cut off, while that driver may still run."""

from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.objects import (
    PODS,
    Object,
    annotate,
    annotations_of,
    condition,
    created_at,
    is_being_deleted,
    name_of,
)
from oarlock.runtime.kubernetes.pods import is_stranded, remove_pod
from oarlock.runtime.kubernetes.records import DRIVER_CRASHES


class Leadership:
    """The newest driver writes its name on the root. Each save is conditional on the root in which that was read."""

    def __init__(self, api: Api, job_id: str, pod: str) -> None:
        self._api, self._pod, self._selector = api, pod, f"{keys.ID}={job_id},{keys.PART}=driver"
        self._claim: str | None = None
        self.follows_a_loss = False
        """Whether an earlier driver was taken away, as opposed to crashing."""

    def take(self, root: Object) -> Object | None:
        """Return the root if this driver is in charge of it, taking charge the first time. Else return None."""
        if self._claim:
            return root if annotations_of(root).get(keys.DRIVER) == self._claim else None
        drivers = {name_of(pod): pod for pod in self._api.list(PODS, self._selector)}
        newest = int(annotations_of(root).get(keys.DRIVER, "0").split()[0])
        if self._pod not in drivers or (created := int(created_at(drivers[self._pod]))) < newest:
            return None
        patch = annotate({keys.DRIVER: (claim := f"{created} {self._pod}")})
        patch["metadata"]["resourceVersion"] = root["metadata"]["resourceVersion"]
        # The Job counts every driver that it has lost. Only those that crashed are to count against it.
        if (taken_away := root["status"].get("failed", 0) - sum(map(_has_crashed, drivers.values()))) > 0:
            self.follows_a_loss = True
            patch["spec"] = {"backoffLimit": DRIVER_CRASHES + taken_away}
        claimed = self._api.patch(root, patch)
        self._claim = claim
        return claimed

    def is_being_evicted(self) -> bool:
        pod = self._api.get(PODS, self._pod)
        return bool(pod and condition(pod, "DisruptionTarget"))

    def remove_stranded_drivers(self) -> None:
        """The root Job does not finish while it has a pod on a lost node."""
        stranded = [pod for pod in self._api.list(PODS, self._selector) if is_stranded(pod)]
        in_parallel(lambda pod: remove_pod(self._api, pod), stranded)


def _has_crashed(pod: Object) -> bool:
    was_taken_away = is_being_deleted(pod) or condition(pod, "DisruptionTarget")
    return pod["status"].get("phase") == "Failed" and not was_taken_away
