"""Say how the job has ended from what its driver knows, in the words that a client's status has."""

from oarlock.core import reasons
from oarlock.core.blame import blame
from oarlock.core.notification import Ending
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.objects import Object, labels_of, name_of
from oarlock.runtime.kubernetes.records import Layout, PodRun, Progress, layout_of
from oarlock.runtime.kubernetes.saved_logs import last_lines_of


def ending_of(root: Object, progress: Progress, latest: list[PodRun], state: State, ended_at: float) -> Ending:
    """`latest` holds the last run of each replica that has had one in the last attempt."""
    layout, cause = layout_of(root), None
    if state is State.FAILED:
        cause, reason = recorded_failure(layout, progress)
    else:
        reason = _success(latest) if state is State.SUCCEEDED else roots.stop_reason(root)
    started_at = progress.first_started_at or min(filter(None, (run.started_at for run in latest)), default=ended_at)
    return Ending(
        name=name_of(root),
        uid=layout.id,
        kind=layout.kind,
        state=state,
        message=reasons.describe(reason),
        cause=cause,
        attempt=progress.attempt,
        duration=max(ended_at - started_at, 0),
        namespace=root["metadata"]["namespace"],
        cron=labels_of(root).get(keys.CRON),
    )


def _success(latest: list[PodRun]) -> Reason:
    if any(run.state is State.FAILED and run.ended_at for run in latest):
        by_name = {run.name: run for run in latest}
        return Reason.of(Code.PEER_FAILED, failure=blame(latest, lambda name: last_lines_of(by_name[name], {})).message)
    late = [run.name for run in latest if run.state is State.STOPPED and not run.serves]
    return Reason.of(Code.PEERS_OVERRAN, replicas=late) if late else Reason(Code.SUCCEEDED)


def recorded_failure(layout: Layout, progress: Progress) -> tuple[Cause, Reason]:
    cause, obstacle = progress.cause, progress.obstacle
    if found := dict(progress.blames).get(progress.attempt):
        return found.cause, Reason.of(Code.FAILED, failure=found.message)
    if cause is None:
        return Cause.ERROR, Reason.of(Code.FAILED_POD_DELETED, replica="a replica")
    if cause is Cause.RUNNING_TIMEOUT:
        return cause, Reason.of(Code.RUNNING_TIMEOUT, timeout=layout.running_timeout)
    if cause is Cause.REJECTED and obstacle and obstacle.code is Code.NOT_QUEUED:
        return cause, obstacle
    if cause is Cause.REJECTED:
        return cause, Reason.of(Code.PODS_REJECTED, message=obstacle and obstacle.facts.get("message"))
    because = reasons.describe(obstacle) if obstacle else "its pods were starting"
    return cause, Reason.of(Code.STARTING_TIMEOUT, timeout=layout.starting_timeout, because=because)
