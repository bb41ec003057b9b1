"""Observe and stop one child of a workflow, from its root and its pods, whatever its run mode."""

import time
from collections.abc import Callable

from oarlock.core import hangs
from oarlock.core.reasons import Reason, describe
from oarlock.core.states import State
from oarlock.core.workflows.record import Search
from oarlock.core.workflows.rules import ObservedChild
from oarlock.runtime.driver.ending import recorded_failure
from oarlock.runtime.kubernetes import history, keys, roots
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import (
    JOBS,
    Kind,
    Object,
    annotations_of,
    condition,
    created_at,
    is_batch_job,
    is_being_deleted,
    job_end,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.operators import operator_of, plain_operator_of, pods_of
from oarlock.runtime.kubernetes.pods import is_live, read_run
from oarlock.runtime.kubernetes.records import Layout, PodRun, layout_of, progress_of
from oarlock.runtime.kubernetes.saved_logs import last_lines_of, read_log_ends, save_logs
from oarlock.runtime.workflows.cluster.trial_log import TrialLog

_MAX_SECONDS_UNSEEN = 15
_LOG_SECONDS = 60  # How long the end of a finished trial's log is waited for.


class ClusterChild:
    """It asks the cluster again when its root has changed, and otherwise less and less often."""

    def __init__(
        self,
        api: Api,
        name: str,
        kind: Kind,
        workflow_id: str,
        search: Search | None,
        wake: Callable[[], None],
        *,
        is_awaited: bool,
    ) -> None:
        """`is_awaited` says that another step needs it, and should not wait for its root to catch up with its pods."""
        self._api, self._name, self._kind, self._workflow_id = api, name, kind, workflow_id
        self._search, self._wake, self._is_awaited = search, wake, is_awaited
        self._log: TrialLog | None = None
        self._seen: ObservedChild | None = None
        self._pods: list[Object] = []
        self._changed_at, self._seen_at, self._over_at = time.monotonic(), 0.0, 0.0
        self.root: Object | None = None
        self.lacks_pods = True
        """Whether it wants to run, and some replica has no pod on a node yet."""

    def mark_changed(self) -> None:
        self._changed_at = time.monotonic()

    def close(self) -> None:
        if self._log:
            self._log.is_closed = True

    def observe(self) -> ObservedChild | None:
        now = time.monotonic()
        patience = 0 if self._over_at else min(max((now - self._changed_at) / 5, 1), _MAX_SECONDS_UNSEEN)
        if self._changed_at >= self._seen_at or now - self._seen_at >= patience:
            self._seen, self._seen_at = self._read(), now
        return self._seen._replace(score=self._log.score()) if self._seen and self._log else self._seen

    def stop(self, reason: Reason) -> None:
        """Without a driver, its pods are deleted, so the ends of their logs and of their runs are saved."""
        if not (root := self.root) or roots.is_finished(root):
            return
        layout = layout_of(root)
        doomed = [] if keys.DRIVER in annotations_of(root) else self._list_pods(root)
        save_logs(self._api, layout, read_log_ends(self._api, layout, doomed))
        self.root = self._api.patch(root, roots.stop_patch(root, layout.ttl, reason))
        history.record_stopped(self._api, root, _runs(root, _layout(root, doomed), doomed))
        roots.leave_queue(self._api, root)
        self.mark_changed()

    def _find_root(self) -> Object | None:
        root = self._api.get(self._kind, self._name)
        if not root and self._kind == JOBS:  # Resuming a job may have given it a root of another name.
            root = max(self._api.list(JOBS, f"{keys.JOB}={self._name}"), key=created_at, default=None)
        is_ours = root and labels_of(root).get(keys.WORKFLOW_ID) == self._workflow_id
        return root if root and is_ours and not is_being_deleted(root) else None

    def _list_pods(self, root: Object) -> list[Object]:
        selector = f"{keys.ID}={layout_of(root).id},{keys.PART}=replica"
        return sorted(pods_of(self._api, root, selector), key=created_at)

    def _read(self) -> ObservedChild | None:
        self.root = root = self._find_root()
        if not root:
            return None
        self._pods = self._list_pods(root)
        layout = _layout(root, self._pods)
        runs = [run for run, _ in _runs(root, layout, self._pods)]
        verdict, is_read = _verdict(root), self._follow_lead(layout, runs)
        if not verdict and self._is_awaited and _has_plainly_succeeded(root, layout, runs):
            verdict = State.SUCCEEDED
        placed = {run.name for run in runs if run.node}
        self.lacks_pods = not verdict and not roots.is_halted(root) and len(placed) < len(layout.replicas())
        started = min(filter(None, (run.started_at for run in runs)), default=self._seen and self._seen.started)
        self._over_at = (self._over_at or time.monotonic()) if verdict else 0
        waited = time.monotonic() - self._over_at
        is_stopping = verdict is State.STOPPED and any(map(is_live, self._pods))
        if (
            not verdict
            or (is_stopping and waited < layout.grace + roots.STOP_MARGIN)
            or (not is_read and waited < _LOG_SECONDS)
        ):
            return ObservedChild(_state_under_way(root, runs, is_over=bool(verdict)), started)
        ended = max(filter(None, (run.ended_at for run in runs)), default=None)
        seen = ObservedChild(verdict, started, ended, keys.shared_output(layout.id))
        if verdict is State.FAILED:
            return seen._replace(failure=self._failure(root, layout, runs))
        if self._log and verdict is State.SUCCEEDED:
            self._log.read_saved(lambda pod: f"-{layout.roles[0].name}-0-" in pod or pod.startswith(f"{self._name}-0-"))
            return seen._replace(why_no_score=self._log.why_no_score())
        return seen

    def _follow_lead(self, layout: Layout, runs: list[PodRun]) -> bool:
        if not self._search:
            return True
        self._log = self._log or TrialLog(self._api, layout, self._search, self._on_log_end)
        return self._log.follow([run for run in runs if (run.role, run.index) == (layout.roles[0].name, 0)])

    def _on_log_end(self) -> None:
        self.mark_changed()
        self._wake()

    def _failure(self, root: Object, layout: Layout, runs: list[PodRun]) -> str:
        if (progress := progress_of(root)).blames or progress.cause:
            return describe(recorded_failure(layout, progress)[1])
        latest = {run.name: run for run in runs}
        if failed := {run.pod for run in latest.values() if run.state is State.FAILED and run.ended_at}:
            ends = read_log_ends(self._api, layout, [pod for pod in self._pods if name_of(pod) in failed], failed)
            return hangs.explain_failure(
                list(latest.values()), lambda name: last_lines_of(latest[name], ends), dict
            ).message
        end = operator_of(root).end(root) if not is_batch_job(root) else None
        return (end.message if end else (job_end(root) or {}).get("message")) or "its pods are gone"


def _layout(root: Object, pods: list[Object]) -> Layout:
    operator = plain_operator_of(root)
    return operator.layout(root, pods) if operator else layout_of(root)


def _runs(root: Object, layout: Layout, pods: list[Object]) -> list[tuple[PodRun, Object]]:
    """Return each replica's pod, after the run in it."""
    if operator := plain_operator_of(root):
        serves = {role.name: role.serves for role in layout.roles}
        replicas = operator.replicas(root, pods).items()
        blanks = {pod: PodRun(role, index, 1, serves=serves.get(role, False)) for pod, (role, index) in replicas}
    else:
        blanks = {name_of(pod): _blank_run(pod, layout) for pod in pods}
    return [(read_run(pod, layout, blanks[name_of(pod)]), pod) for pod in pods if name_of(pod) in blanks]


def _blank_run(pod: Object, layout: Layout) -> PodRun:
    """Say which replica a pod runs. The pods of one Indexed Job have no role, and count through all of them."""
    labels = labels_of(pod)
    attempt = int(labels.get(keys.ATTEMPT, 1))
    if role := labels.get(keys.ROLE):
        index = labels.get(keys.INDEX) or labels.get(keys.OPERATOR_INDEX) or 0
        return PodRun(role, int(index), attempt, serves=any(each.serves for each in layout.roles if each.name == role))
    own, position = layout.replicas()[int(annotations_of(pod).get(keys.COMPLETION_INDEX, 0))]
    return PodRun(own.name, position, attempt, serves=own.serves)


def _verdict(root: Object) -> State | None:
    if not roots.is_finished(root):
        return None
    if is_batch_job(root):
        has_succeeded = bool(condition(root, "SuccessCriteriaMet", "Complete"))
        has_succeeded |= progress_of(root).verdict is State.SUCCEEDED
    else:
        has_succeeded = bool((end := operator_of(root).end(root)) and end.succeeded)
    return State.SUCCEEDED if has_succeeded else State.STOPPED if roots.is_stopped(root) else State.FAILED


def _has_plainly_succeeded(root: Object, layout: Layout, runs: list[PodRun]) -> bool:
    """run.sh exits with 0 only if its command has, unprompted. No rule fails a job whose replicas all did that."""
    succeeded = {run.name for run in runs if run.state is State.SUCCEEDED and layout.is_wrapped(run.role)}
    is_plain = len(succeeded) == len(runs) == len(layout.replicas())
    return is_plain and is_batch_job(root) and not roots.is_halted(root) and not layout.running_timeout


def _state_under_way(root: Object, runs: list[PodRun], *, is_over: bool) -> State:
    if roots.is_suspended(root) and not is_over:
        return State.SUSPENDED
    latest = {run.name: run for run in runs}.values()
    is_running = is_over or (latest and all(run.state is not State.PENDING for run in latest))
    return State.RUNNING if is_running else State.PENDING
