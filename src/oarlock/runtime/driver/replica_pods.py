"""Create, start and stop the pods of replicas."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from oarlock.core.job_state import ReplicaRun
from oarlock.core.reasons import Code, Reason
from oarlock.runtime.driver.pod_cache import PodCache
from oarlock.runtime.driver.queueing import Group
from oarlock.runtime.kubernetes import keys, kueue
from oarlock.runtime.kubernetes.api import Api, ApiError, StrategicPatch
from oarlock.runtime.kubernetes.objects import Object, owner_reference
from oarlock.runtime.kubernetes.records import DriverConfig

_POD_DEADLINE_MARGIN = 60  # Each pod has a deadline of its own, this much later, in case the driver is lost.
_MAX_LABEL_LENGTH = 63


class RefusedError(Exception):
    def __init__(self, reason: Reason, is_final: bool) -> None:
        self.reason, self.is_final = reason, is_final


class ReplicaPods:
    def __init__(self, api: Api, config: DriverConfig, config_map: Object, cache: PodCache) -> None:
        self._api, self._config, self._cache = api, config, cache
        # A Job disowns pods that its selector does not match, so their owner is the ConfigMap, which the root owns.
        self._owner = owner_reference(config_map, controller=True)

    def can_be_gated(self, run: ReplicaRun) -> bool:
        """Kubernetes allows no scheduling gate on a pod that names its node."""
        return not self._config.templates[run.role]["spec"].get("nodeName")

    def create(self, run: ReplicaRun, avoided_nodes: list[str], group: Group | None) -> None:
        """Create the run's pod, held if it can be."""
        pod = self._pod(run)
        if self.can_be_gated(run):
            pod["spec"].setdefault("schedulingGates", []).append({"name": keys.START_GATE})
            _avoid_nodes(pod["spec"], avoided_nodes)
        if group:
            queue, name, size = group
            kueue.join_group(pod, queue, _as_label(name), size)
        with _refusals(final=(400, 422)):  # A quota or a policy may yet change, but a pod that is invalid stays so.
            self._cache.note(self._api.create(pod))

    def start(self, pod: Object) -> None:
        without_gate = StrategicPatch(spec={"schedulingGates": [{"name": keys.START_GATE, "$patch": "delete"}]})
        with _refusals(final=()):
            if started := self._api.patch(pod, without_gate):
                self._cache.note(started)

    def _pod(self, run: ReplicaRun) -> Object:
        pod = self._config.pod(run.role, run.index)
        pod["metadata"] |= {"name": self._config.pod_name(run), "ownerReferences": [self._owner]}
        numbers = {
            keys.ATTEMPT: run.attempt,
            keys.EARLIER_ATTEMPTS: run.attempt - 1,
            keys.RESTARTS: run.restarts,
            keys.INDEX: run.index,
            keys.OPERATOR_INDEX: run.index,
        }
        pod["metadata"]["labels"] |= {label: str(number) for label, number in numbers.items()}
        # Each attempt has host names of its own, since DNS caches would go on giving the last one's addresses. But a
        # job that writes its addresses out needs fixed ones, and its templates then have all but the index.
        stem = pod["spec"].get("hostname", f"a{run.attempt}-{run.role}")
        pod["spec"]["hostname"] = f"{stem}-{run.index}"
        if seconds := self._config.policy.running_timeout:
            pod["spec"].setdefault("activeDeadlineSeconds", int(seconds + _POD_DEADLINE_MARGIN))
        return pod


def _avoid_nodes(spec: Object, nodes: list[str]) -> None:
    if not nodes:
        return
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    for term in required.setdefault("nodeSelectorTerms", [{}]):  # A node need fit only one term.
        term.setdefault("matchFields", []).extend(
            {"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes
        )


def _as_label(name: str) -> str:
    if len(name) <= _MAX_LABEL_LENGTH:
        return name
    return name[: _MAX_LABEL_LENGTH - 10] + hashlib.sha256(name.encode()).hexdigest()[:10]


@contextmanager
def _refusals(final: tuple[int, ...]) -> Iterator[None]:
    """Raise `RefusedError` if the API server refuses a request. `final` has the status codes that fail the job."""
    try:
        yield
    except ApiError as error:
        if error.code not in (400, 403, 422):
            raise
        raise RefusedError(Reason.of(Code.POD_REFUSED, message=error.message), error.code in final) from None
