"""Read and watch the statuses of jobs in a cluster."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from oarlock.backends.kubernetes import from_claim, modes
from oarlock.backends.kubernetes.logs.job_logs import JobLogs
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe import history_keeper, pending
from oarlock.backends.kubernetes.observe.crashes import crashes
from oarlock.backends.kubernetes.observe.events import events_of
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import ObservedState
from oarlock.backends.kubernetes.observe.status import Snapshot, status_of
from oarlock.core.errors import BackendError, JobNotFoundError
from oarlock.core.reasons import queue_hint
from oarlock.core.states import Cause, State
from oarlock.core.text import Notify, join_words, printable
from oarlock.job.status import Event, JobStatus
from oarlock.runtime.kubernetes.api import ApiError, optional
from oarlock.runtime.kubernetes.objects import PODS, kind_of
from oarlock.runtime.kubernetes.operators import plain_operator_of
from oarlock.runtime.kubernetes.pods import lost_output
from oarlock.runtime.kubernetes.saved_logs import last_lines_of, read_log_ends, saved_logs
from oarlock.runtime.kubernetes.watch import Watch

_RECHECK_SECONDS = 5  # Events, and the passing of time, change a status without changing a watched object.
OUTAGE_SECONDS = 120


class KubernetesJobs:
    def __init__(self, namespace: Namespace, open_claim: from_claim.OpenClaim) -> None:
        self._namespace, self._open_claim = namespace, open_claim

    def get(self, name: str) -> JobStatus:
        return self.snapshot(name).status

    def all(self, notify: Notify, *, everywhere: bool = False) -> list[JobStatus]:
        inventory = self._namespace.inventory
        found = inventory.everything(notify, everywhere=everywhere)
        if not found and not everywhere:
            inventory.check_namespace()
        return self._statuses(found, everywhere)

    def foreign_evaluations(self, *, everywhere: bool = False) -> list[JobStatus]:
        return self._statuses(self._namespace.inventory.arena_evaluations(everywhere=everywhere), everywhere)

    def _statuses(self, found: list[JobObjects], everywhere: bool) -> list[JobStatus]:
        warnings = cache(lambda: self._namespace.inventory.warnings(everywhere=everywhere))
        return [status_of(objects, self._observe(objects), warnings) for objects in found]

    def watch(self, name: str) -> Iterator[JobStatus]:
        return (snapshot.status for snapshot in self.snapshots(name, past_pods=False))

    def explain(self, name: str) -> tuple[JobStatus, list[str]]:
        snapshot = self.snapshot(name)
        status, sentences = self._explain(snapshot)
        return status, [*sentences, *_lost_output(snapshot)]

    def _explain(self, snapshot: Snapshot) -> tuple[JobStatus, list[str]]:
        api, name, (objects, observed, status) = self._namespace.api, snapshot.objects.name, snapshot
        if status.state is State.QUEUING:
            said = list(pending.place_in_queue(api, objects))
            status.hint = queue_hint(" ".join(said)) or status.hint
            return status, said
        if observed.verdict is not State.FAILED:
            return status, [
                *pending.room_on_nodes(api, objects),
                *pending.avoided_nodes(observed, status),
                *crashes(objects, observed),
            ]
        had_no_pods = observed.failure and observed.failure.cause is Cause.REJECTED
        if had_no_pods or not (lost := JobLogs(api, objects, observed).lost()):
            return status, []
        names = join_words(lost, most=6)
        if plain_operator_of(objects.root):
            return status, [f"Missing, deleted with their pods: the logs of {names}."]
        if not objects.layout.storage:
            remedy = "--storage" if modes.mode_of(objects).has_runner else "--storage or --via driver"
            return status, [f"Missing, deleted with their pods: the logs of {names}. {remedy} keeps them."]
        if status.failure and not status.failure.replica and not status.failure.last_lines:
            status = from_claim.with_error(api, snapshot, self._open_claim)
        elif status.failure and status.failure.cause is Cause.TIMEOUT and not status.failure.stacks:
            status = from_claim.with_absent_replica(api, snapshot, lost, self._open_claim)
        return status, [f"The pods of {names} were deleted. Their logs are on the claim: oarlock logs {name} --all"]

    def events(self, name: str) -> list[Event]:
        return events_of(self._namespace.api, self._namespace.inventory.find(name))

    def snapshot(self, name: str, *, past_pods: bool = False) -> Snapshot:
        api, objects = self._namespace.api, self._namespace.inventory.find(name, past_pods=past_pods)
        mode, observed = modes.mode_of(objects), self._observe(objects)
        if observed.lacks_replicas:
            with suppress(ApiError):  # A user who may only look still gets the status.
                mode.resume(api, objects, observed)
                observed = self._observe(objects := self._namespace.inventory.find_changed(name))
        if observed.has_lost_its_culprit and observed.verdict is State.FAILED and not observed.blames:
            observed = mode.observe(history_keeper.with_recalled_culprit(api, objects, observed))
        saved, fresh = self._log_ends(objects, observed)
        warnings, ends = cache(self._namespace.inventory.warnings), saved | fresh
        status = status_of(objects, observed, warnings, lambda run: last_lines_of(run, ends))
        if observed.verdict in (State.SUCCEEDED, State.FAILED) and objects.is_ours and not mode.has_runner:
            history_keeper.record(api, objects, observed, status, fresh)
        return Snapshot(objects, observed, status)

    def snapshots(self, name: str, *, past_pods: bool = True) -> Iterator[Snapshot]:
        """Yield a snapshot now, then soon after each change and at least once a second, without end."""
        yield (snapshot := self.snapshot(name, past_pods=past_pods))
        objects, uid = snapshot.objects, snapshot.status.uid
        selectors = {kind_of(objects.root): objects.own_selector if objects.is_ours else "", PODS: objects.pod_selector}
        watch, taken_at = Watch(self._namespace.api, selectors), time.monotonic()
        try:
            while True:
                if watch.wait(0.9) or time.monotonic() - taken_at > _RECHECK_SECONDS:
                    began = time.monotonic()
                    if fresh := self._next_snapshot(name, uid, past_pods, patient=began - taken_at < OUTAGE_SECONDS):
                        snapshot, taken_at = fresh, began
                    time.sleep(0 if snapshot.status.state.finished else min(time.monotonic() - began, 0.5))
                yield snapshot
        finally:
            watch.close()

    def _next_snapshot(self, name: str, uid: str, past_pods: bool, *, patient: bool) -> Snapshot | None:
        """Return None if the API server is away and may yet come back."""
        try:
            with suppress(JobNotFoundError):
                if (snapshot := self.snapshot(name, past_pods=past_pods)).status.uid == uid:
                    return snapshot
        except BackendError as error:
            if not patient or (isinstance(error, ApiError) and error.code < 429):
                raise
            return None
        raise JobNotFoundError(f"Job {name!r} was deleted.")

    def _log_ends(self, objects: JobObjects, observed: ObservedState) -> tuple[dict[str, bytes], dict[str, bytes]]:
        """Return the saved and the newly read logs that explain the latest failure, unless its cause is recorded."""
        if not observed.failed_attempts or (attempt := observed.failed_attempts[-1]) in observed.blames:
            return {}, {}
        api, pods = self._namespace.api, objects.pods_by_name()
        saved = next(iter(optional(lambda: [saved_logs(api, objects.layout)])), {})
        runs = [run for run in observed.runs if run.attempt == attempt and run.started_at and run.ended_at]
        runs.sort(key=lambda run: (run.state is not State.FAILED, run.ended_at or 0))
        unread = [pods[run.pod] for run in runs if run.pod in pods and run.pod not in saved]
        failed = {run.pod for run in runs if run.state is State.FAILED}
        return saved, read_log_ends(api, objects.layout, unread, failed)

    def _observe(self, objects: JobObjects) -> ObservedState:
        api, observed = self._namespace.api, modes.observe(objects)
        if observed.is_abandoned and objects.root["metadata"]["namespace"] == api.namespace:
            with suppress(ApiError):  # A user who may only look still gets the status.
                modes.mode_of(objects).stop_pods(api, objects, observed)
        return observed


def _lost_output(snapshot: Snapshot) -> Iterator[str]:
    objects, observed, status = snapshot
    pods = objects.pods_by_name()
    for run in observed.latest if status.state.finished else ():
        if run.pod in pods and (file := lost_output(pods[run.pod], objects.layout)):
            yield (
                f"What {run.name} wrote to $OARLOCK_OUTPUT_DIR, such as {printable(file)}, was lost with its pod. "
                f"To keep it: oarlock rerun {status.name} --storage CLAIM"
            )
            return
