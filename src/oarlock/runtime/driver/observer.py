"""Turn the driver's pods into the runs that the lifecycle observes, including those whose pods have gone."""

from collections.abc import Iterator
from dataclasses import replace

from oarlock.core.reasons import Reason
from oarlock.core.states import Cause, State, replica_name
from oarlock.runtime.driver.pod_cache import PodCache
from oarlock.runtime.kubernetes import history, kueue
from oarlock.runtime.kubernetes.objects import Object, is_being_deleted
from oarlock.runtime.kubernetes.pods import as_stopped, driver_made_runs, is_held, is_stranded, pending_reason
from oarlock.runtime.kubernetes.records import DriverConfig, Layout, PodRun, Progress

_WITH_THE_DRIVER = "its pod went at the same time as the driver's, so nothing saw why"


class Observer:
    def __init__(self, config: DriverConfig, layout: Layout, cache: PodCache) -> None:
        self._config, self._layout, self._cache = config, layout, cache
        self.pods: dict[str, Object] = {}
        self.ungated: dict[str, PodRun] = {}
        """Held runs whose pods cannot be gated, and so do not exist yet."""
        self.last_seen: dict[str, PodRun] = {}
        """These stay in memory until the saved progress has them, which may fail or may have no room."""
        self.follows_a_loss = False
        """Whether the last driver was taken away, so that a pod which this one never saw probably went with it."""
        self._read: dict[str, tuple[Object, PodRun]] = {}

    def look(self) -> None:
        """Take the pods as they are now. The caller reads the root afterwards."""
        self.pods, removed = self._cache.take()
        for run in driver_made_runs(removed, self._layout):
            if not (known := self.last_seen.get(str(run.pod))) or not known.state.finished:
                self.last_seen[str(run.pod)] = run

    def runs(self, progress: Progress, request: State | None, now: float) -> list[PodRun]:
        """Return the runs of the latest attempt, and any earlier ones that are live."""
        present = [run for name, pod in self.pods.items() if not _is_void(pod) for run in self._run_in(name, pod)]
        past = [run for run in present if run.attempt < progress.attempt and not run.live]
        self._forget([str(run.pod) for run in past if not is_stranded(self.pods[str(run.pod)])])
        runs = [run for run in present if run.attempt >= progress.attempt or run.live]
        self.ungated = {name: run for name, run in self.ungated.items() if name not in self.pods}
        known = {*(run.pod for run in (*progress.ended_runs, *runs)), *self.ungated}
        is_ending = bool(request or progress.verdict)
        runs += (self._vanished(run, is_ending, now) for run in self._released(progress) if run.pod not in known)
        runs = [as_stopped(run) for run in runs] if request else runs
        self.last_seen = {str(run.pod): run for run in runs}
        return history.with_recorded([*runs, *self.ungated.values()], progress.ended_runs)

    def leftovers(self) -> list[Object]:
        """Return the pods that will never run again, and would stay for good if nobody removed them."""
        return [pod for pod in self.pods.values() if _is_void(pod) or is_stranded(pod)]

    def pending_reasons(self) -> Iterator[Reason]:
        for name, run in self.last_seen.items():
            if name in self.pods and (reason := pending_reason(self.pods[name])):
                yield reason.about(run.name)

    def _run_in(self, name: str, pod: Object) -> list[PodRun]:
        """A pod that has not changed is not read again, unless it is going, when the time matters too."""
        if name in self._read and self._read[name][0] is pod and not is_being_deleted(pod):
            return [self._read[name][1]]
        runs = driver_made_runs([pod], self._layout)
        self._read.update((name, (pod, run)) for run in runs)
        return runs

    def _forget(self, names: list[str]) -> None:
        self._cache.forget(names)
        for name in names:
            del self.pods[name]
        self._read = {name: each for name, each in self._read.items() if name in self.pods}

    def _released(self, progress: Progress) -> Iterator[PodRun]:
        """Yield what the progress alone says of each run that has been allowed to start in this attempt."""
        for role, index in self._layout.replicas():
            if progress.is_released(role.name, index):
                restarts = progress.restarts.get(replica_name(role.name, index), 0)
                run = PodRun(role.name, index, progress.attempt, restarts, serves=role.serves)
                run.pod = self._config.pod_name(run)
                yield history.with_outcome(run, progress)

    def _vanished(self, blank: PodRun, is_ending: bool, now: float) -> PodRun:
        """Return what became of a released run that has no pod. `blank` stands in if this driver never saw it."""
        run = replace(self.last_seen.get(str(blank.pod), blank), live=False, held=False)
        if run.state.finished:
            return run
        if not is_ending and self.follows_a_loss and blank.pod not in self.last_seen:
            return replace(run, state=State.FAILED, cause=Cause.EVICTED, detail=_WITH_THE_DRIVER, ended_at=now)
        if not is_ending:
            return replace(run, state=State.FAILED, cause=Cause.DELETED, ended_at=now)
        never_ran = blank.pod in self.last_seen and not run.node  # `stop_pod` deletes a pod that has no node.
        return replace(run, state=State.STOPPED, cause=None if never_ran else Cause.DELETED, ended_at=now)


def _is_void(pod: Object) -> bool:
    """Return whether a pod that is still held can never start, since it is deleted or its group has finished."""
    is_forgotten = kueue.awaits_admission(pod) and not kueue.is_tracked(pod)
    return is_held(pod) and (is_being_deleted(pod) or is_forgotten)
