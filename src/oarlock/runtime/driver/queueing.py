"""Queue a driver's pods in Kueue. Those of an attempt are one group, which is admitted and preempted as a whole."""

from collections.abc import Callable
from typing import NamedTuple

from oarlock.core.job_state import ReplicaRun
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import State
from oarlock.runtime.kubernetes import kueue
from oarlock.runtime.kubernetes.objects import Object
from oarlock.runtime.kubernetes.pods import is_held, is_live
from oarlock.runtime.kubernetes.records import PodRun, Progress

Group = tuple[str, str, int]
"""A group's queue, name and size."""


class PodQueue(NamedTuple):
    name: str | None
    """With none, the job is in no queue."""
    job_id: str

    def has_admitted(self, pods: dict[str, Object]) -> bool:
        return not self.name or not any(kueue.awaits_admission(pod) for pod in pods.values() if is_live(pod))

    def waiting(self, pods: dict[str, Object]) -> Reason | None:
        return None if self.has_admitted(pods) else Reason.of(Code.QUEUED, queue=self.name)

    def refusal(self, pods: dict[str, Object]) -> Reason | None:
        """Return why the pods must not start, if Kueue has ignored them."""
        is_ignored = self.name and any(is_held(pod) and not kueue.is_managed(pod) for pod in pods.values())
        return Reason.of(Code.NOT_QUEUED, queue=self.name) if is_ignored else None

    def groups(
        self, progress: Progress, runs: list[PodRun], pods: dict[str, Object]
    ) -> Callable[[ReplicaRun], Group | None]:
        """Return a function that gives the group for a new pod.

        A restart takes the place, and the quota, of the pod that failed. But a group in which no pod is live has
        finished for good, so the replicas that are then waiting for a pod form a new one.
        """
        if not (queue := self.name):
            return lambda _: None
        stem, restarts = f"{self.job_id}-a{progress.attempt}", progress.restarts_used
        members = (pods[run.pod] for run in runs if run.attempt == progress.attempt and run.live and run.pod in pods)
        live = {group for pod in members if kueue.is_tracked(pod) and (group := kueue.group_of(pod))}
        waiting = sum(
            not progress.is_released(role, index) for role, count in progress.replicas.items() for index in range(count)
        )
        # Kueue counts a pod that has succeeded as a member still, so that replica's later pods are on their own.
        succeeded = {run.name for run in runs if run.attempt == progress.attempt and run.state is State.SUCCEEDED}
        waiting -= len(succeeded & progress.due.keys())
        name, size = max(
            live, key=lambda group: group[1], default=(f"{stem}-r{restarts}" if restarts else stem, waiting)
        )

        def group_for(run: ReplicaRun) -> Group:
            return (queue, f"{stem}-{run.name}-r{run.restarts}", 1) if run.name in succeeded else (queue, name, size)

        return group_for
