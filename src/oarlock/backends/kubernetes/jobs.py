"""Read and watch the statuses of jobs in a cluster."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.logs.job_logs import JobLogs
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe import pending
from oarlock.backends.kubernetes.observe.events import events_of
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import ObservedState
from oarlock.backends.kubernetes.observe.status import Snapshot, short_tail, status_of
from oarlock.core.errors import BackendError, JobNotFoundError
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.core.states import Cause, State
from oarlock.core.text import Notify, join_words
from oarlock.job.status import Event, JobStatus
from oarlock.runtime.kubernetes.api import ApiError, in_parallel
from oarlock.runtime.kubernetes.objects import PODS, kind_of, labels_of
from oarlock.runtime.kubernetes.saved_logs import MAX_SAVED_LOGS
from oarlock.runtime.kubernetes.watch import Watch

_RECHECK_SECONDS = 5  # Events, and the passing of time, change a status without changing a watched object.
_OUTAGE_SECONDS = 120


class KubernetesJobs:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def get(self, name: str) -> JobStatus:
        return self.snapshot(name).status

    def all(self, notify: Notify, *, everywhere: bool = False) -> list[JobStatus]:
        inventory = self._namespace.inventory
        warnings = cache(lambda: inventory.warnings(everywhere=everywhere))
        found = inventory.everything(notify, everywhere=everywhere)
        if not found and not everywhere:
            inventory.check_namespace()
        return [status_of(objects, self._observe(objects), warnings) for objects in found]

    def watch(self, name: str) -> Iterator[JobStatus]:
        return (snapshot.status for snapshot in self.snapshots(name))

    def explain(self, name: str) -> tuple[JobStatus, list[str]]:
        objects, observed, status = self.snapshot(name)
        api = self._namespace.api
        if observed.is_suspended and not observed.verdict and QUEUE_LABEL in labels_of(objects.root):
            return status, list(pending.place_in_queue(api, objects))
        if observed.verdict is not State.FAILED:
            return status, list(pending.room_on_nodes(api, objects))
        had_no_pods = observed.failure and observed.failure.cause is Cause.REJECTED
        if had_no_pods or not (lost := join_words(JobLogs(api, objects, observed).lost(), most=6)):
            return status, []
        if objects.layout.storage:
            return status, [f"The pods of {lost} were deleted. Their logs are on the claim: oarlock logs {name} --all"]
        return status, [f"Missing, deleted with their pods: the logs of {lost}. --storage or --via driver keeps them."]

    def events(self, name: str) -> list[Event]:
        return events_of(self._namespace.api, self._namespace.inventory.find(name))

    def snapshot(self, name: str) -> Snapshot:
        objects = self._namespace.inventory.find(name)
        observed, tails = self._observe(objects), dict[str | None, list[str]]()
        if (
            observed.failed_attempts
        ):  # Finding the replica at fault takes more of the logs than the pods' statuses hold.
            logs = JobLogs(self._namespace.api, objects, observed)
            runs = [run for run in observed.runs if run.attempt == observed.failed_attempts[-1] and run.ended_at]
            runs = sorted(runs, key=lambda run: (run.state is not State.FAILED, run.ended_at or 0))[:MAX_SAVED_LOGS]
            tails = dict(in_parallel(lambda run: (run.pod, logs.tail(run)), runs))
        warnings = cache(self._namespace.inventory.warnings)
        status = status_of(objects, observed, warnings, lambda run: tails.get(run.pod) or short_tail(run))
        return Snapshot(objects, observed, status)

    def snapshots(self, name: str) -> Iterator[Snapshot]:
        """Yield a snapshot now, then soon after each change and at least once a second, without end."""
        yield (snapshot := self.snapshot(name))
        objects, uid = snapshot.objects, snapshot.status.uid
        selectors = {kind_of(objects.root): objects.pod_selector if objects.is_ours else "", PODS: objects.pod_selector}
        watch, taken_at = Watch(self._namespace.api, selectors), time.monotonic()
        try:
            while True:
                if watch.wait(0.9) or time.monotonic() - taken_at > _RECHECK_SECONDS:
                    began = time.monotonic()
                    if fresh := self._next_snapshot(name, uid, patient=began - taken_at < _OUTAGE_SECONDS):
                        snapshot, taken_at = fresh, began
                    time.sleep(0 if snapshot.status.state.finished else min(time.monotonic() - began, 0.5))
                yield snapshot
        finally:
            watch.close()

    def _next_snapshot(self, name: str, uid: str, *, patient: bool) -> Snapshot | None:
        """Return None if the API server is away and may yet come back."""
        try:
            with suppress(JobNotFoundError):
                if (snapshot := self.snapshot(name)).status.uid == uid:
                    return snapshot
        except BackendError as error:
            if not patient or (isinstance(error, ApiError) and error.code < 429):
                raise
            return None
        raise JobNotFoundError(f"Job {name!r} was deleted.")

    def _observe(self, objects: JobObjects) -> ObservedState:
        api, observed = self._namespace.api, modes.observe(objects)
        if observed.is_abandoned and objects.root["metadata"]["namespace"] == api.namespace:
            with suppress(ApiError):  # A user who may only look still gets the status.
                modes.mode_of(objects).stop_pods(api, objects, observed)
        return observed
