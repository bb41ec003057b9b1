"""A custom resource, which one of Kubeflow's operators runs by its own rules."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from oarlock.backends.kubernetes import render
from oarlock.backends.kubernetes.modes.base import RunMode
from oarlock.backends.kubernetes.observe.inventory import Inventory
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import JobFailure, ObservedState, first_start, latest_runs
from oarlock.backends.kubernetes.render.context import RenderContext, label_field
from oarlock.core import reasons
from oarlock.core.error_patterns import find_errors
from oarlock.core.errors import InvalidJobError
from oarlock.core.reasons import Code, Reason
from oarlock.core.records import encode
from oarlock.core.states import Cause, State
from oarlock.core.text import Notify, quote
from oarlock.core.values import timeout_seconds, whole_seconds
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.history import with_recorded
from oarlock.runtime.kubernetes.objects import (
    Object,
    annotate,
    created_at,
    is_being_deleted,
    kind_of,
    name_of,
    timestamp,
)
from oarlock.runtime.kubernetes.operators import operator_of, plain_operator_of
from oarlock.runtime.kubernetes.operators.base import End
from oarlock.runtime.kubernetes.pods import as_stopped, is_live, read_run, remove_pod
from oarlock.runtime.kubernetes.records import PodRun, Progress, progress_of
from oarlock.runtime.kubernetes.saved_logs import save_logs, saved_logs

if TYPE_CHECKING:
    from oarlock.formats.pod_writer import PodDraft
    from oarlock.job.plan import Plan, RolePlan, Template

_MAX_HOST_NAME_LENGTH = 63
_PICK_UP_SECONDS = 3


class OperatorMode(RunMode):
    name = "operator"
    connects_replicas = False
    creates_pod_group = False
    identity_fields = {"OARLOCK_ROLE": label_field(keys.ROLE), "OARLOCK_INDEX": label_field(keys.OPERATOR_INDEX)}

    def adapt_plan(self, plan: Plan) -> Plan:
        return plan.for_operator()

    def wraps_commands(self, plan: Plan) -> bool:
        return not render.custom_resource.has_plain_pods(plan)

    def check(self, context: RenderContext) -> Iterator[str]:
        plan = context.plan
        if not self.wraps_commands(plan):
            render.custom_resource.check_plain(plan)
        elif ordered := next((name for name, role in plan.job.roles.items() if role.after), None):
            problem = "is not known to the operator. Drop it, or --via operator."
            raise InvalidJobError(("roles", ordered, "after"), problem)
        for field in ("starting_timeout", "stall_timeout"):
            if timeout_seconds(getattr(context.job.run, field)):
                raise InvalidJobError(("run", field), "is not known to the operator. Drop it, or --via operator.")
        if context.job.notify:
            raise InvalidJobError(("notify",), "needs Oarlock's driver to send it. Drop it, or --via operator.")
        if context.job.placement.queue_name and context.job.run.suspend:
            problem = (
                "cannot be used in a queue, where Kueue decides when the resource starts. Drop one, or --via operator."
            )
            raise InvalidJobError(("run", "suspend"), problem)
        for role in plan.roles:
            if len(self.host(context, role.name, role.replicas - 1)) > _MAX_HOST_NAME_LENGTH:
                problem = f"{quote(plan.name)} makes the {role.name}'s host names too long. Shorten it."
                raise InvalidJobError(("name",), problem)
        return render.custom_resource.notices(context)

    def root(self, context: RenderContext, pods: dict[str, PodDraft]) -> Object:
        return render.custom_resource.root(context, pods)

    def host(self, context: RenderContext, role: str, index: int | None) -> str:
        return f"{context.plan.name}-{role}-{'${OARLOCK_INDEX}' if index is None else index}"

    def adapt_pod(self, context: RenderContext, role: RolePlan, pod: PodDraft) -> None:
        if render.custom_resource.has_fixed_container_name(context):
            pod.main["name"] = role.container
        # The training operator sets no timer for its deadline, and looks at it only when a pod changes.
        if seconds := whole_seconds(context.job.run.running_timeout):
            pod.spec.setdefault("activeDeadlineSeconds", seconds)

    def declared_value(self, context: RenderContext, role: RolePlan, name: str, value: Template) -> str | None:
        if name in role.operator_env or render.container_env.needs_a_value_per_replica(role, value):
            return None
        return render.container_env.value_text(context, role, value)

    def served_version(self, inventory: Inventory, kind: str) -> str | None:
        return inventory.served_version(kind)

    def check_cluster(self, inventory: Inventory, context: RenderContext, root: Object) -> None:
        if kind_of(root) not in inventory.custom_kinds:
            problem = (
                f"the cluster of {inventory.api.access.title} has no {root['kind']} CRD. Leave out --via operator, or "
                "have its operator installed."
            )
            raise InvalidJobError(("via",), problem)

    def after_submit(self, api: Api, root: Object, notify: Notify) -> None:
        deadline, reason = time.monotonic() + _PICK_UP_SECONDS, Reason(Code.NO_OPERATOR)
        while not operator_of(root).has_picked_up(api.get(kind_of(root), name_of(root)) or {}):
            if time.monotonic() > deadline:
                notify(f"The {root['kind']} is created, but so far {reasons.describe(reason)}. {reasons.hint(reason)}")
                return
            time.sleep(0.1)

    def _read(self, objects: JobObjects, progress: Progress) -> ObservedState:
        root, operator = objects.root, operator_of(objects.root)
        attempt, end, is_suspended = progress.attempt or 1, operator.end(root), roots.is_suspended(root)
        runs, is_queued = list(_runs(objects, attempt)), roots.is_queued(root)
        runs = [as_stopped(run) for run in runs] if end or roots.is_halted(root) or is_queued else runs
        earlier = [run for run in progress.ended_runs if run.attempt < attempt]  # Their pods' names are in use again.
        runs = with_recorded(runs, [run for run in progress.ended_runs if run.attempt == attempt])
        runs = [_with_result(run, objects, end) for run in runs] if end else runs
        latest = latest_runs(runs, objects.layout, attempt, progress)
        observed = ObservedState(attempt, [*earlier, *runs], latest, is_suspended=is_suspended)
        observed.queue = roots.queue_of(root) if is_queued else None
        observed.pods_may_outlive_job = observed.restarts_in_place = True
        observed.starts_in_turns = operator.starts_in_turns(root)
        if refusal := operator.refusal(root):
            observed.obstacle = Reason.of(Code.POD_REFUSED, message=refusal)
        elif not operator.has_picked_up(root) and not objects.pods:
            observed.obstacle = Reason(Code.NO_OPERATOR)
        if end:
            observed.verdict, observed.is_over = State.SUCCEEDED if end.succeeded else State.FAILED, True
            observed.ended_at = timestamp(end.time) or latest[0].ended_at
        if end and not end.succeeded:
            observed.failed_attempts, observed.failure = [attempt], _job_failure(objects, observed.latest, end)
            is_unexplained = bool(observed.failure and observed.failure.cause is Cause.ERROR)
            observed.has_lost_its_culprit = is_unexplained and not plain_operator_of(root)
        observed.started_at = first_start(objects, observed)
        return observed

    def resume(self, api: Api, objects: JobObjects, observed: ObservedState) -> None:
        """The new pods will have the old ones' names, so what is kept of those gets their attempt's number added."""
        root, changes = objects.root, roots.suspend_patch(objects.root, False)
        if objects.is_ours and (ended := progress_of(root).ended_runs):
            renamed = {run.pod: f"{run.pod}.{run.attempt}" for run in ended if run.attempt == observed.attempt}
            saved = saved_logs(api, objects.layout)
            save_logs(api, objects.layout, {renamed[pod]: saved[pod] for pod in saved if pod in renamed}, drop=renamed)
            ended = [replace(run, pod=renamed.get(run.pod, run.pod)) for run in ended]
            progress = Progress(attempt=observed.attempt + 1, ended_runs=ended)
            changes = _with_attempt(root, progress.attempt, changes) | annotate({keys.PROGRESS: encode(progress)})
        for pod in objects.pods:
            if is_being_deleted(pod) and not is_live(
                pod
            ):  # Until it has gone, it would pass for a replica that failed.
                remove_pod(api, pod)
        api.patch(root, changes)


def _with_attempt(item: Object, attempt: int, changes: Object) -> Object:
    """Add to a merge patch for the item the attempt's number, in each of its pod templates."""
    for key, value in item.items():
        if key == keys.ATTEMPT:
            changes[key] = str(attempt)
        elif isinstance(value, dict) and (inner := _with_attempt(value, attempt, changes.get(key, {}))):
            changes[key] = inner
    return changes


def _runs(objects: JobObjects, attempt: int) -> Iterator[PodRun]:
    serves = {role.name: role.serves for role in objects.layout.roles}
    replicas, earlier = operator_of(objects.root).replicas(objects.root, objects.pods), Counter[tuple[str, int]]()
    for pod in sorted(objects.pods, key=created_at):
        if (replica := replicas.get(name_of(pod))) and replica[0] in serves:
            yield read_run(pod, objects.layout, PodRun(*replica, attempt, earlier[replica], serves=serves[replica[0]]))
            earlier[replica] += 1


def _with_result(run: PodRun, objects: JobObjects, end: End) -> PodRun:
    """A lead that only passes the command's output on may exit with 0 although the command has failed."""
    if end.exit_code and run.role == objects.layout.roles[0].name and run.state is State.SUCCEEDED:
        return replace(run, state=State.FAILED, exit_code=end.exit_code)
    return run


def _job_failure(objects: JobObjects, latest: list[PodRun], end: End) -> JobFailure | None:
    if end.timed_out or any(run.cause is Cause.RUNNING_TIMEOUT for run in latest):
        return JobFailure.running_timeout(objects.layout)
    if any(run.state is State.FAILED for run in latest):
        return None
    if not (operator := plain_operator_of(objects.root)):
        return JobFailure(Cause.ERROR, Reason.of(Code.OPERATOR_FAILED, message=end.message.rstrip(".")))
    first, *lines = end.message.splitlines() or ["the job has failed"]  # The end of the log may follow.
    hint = next((error.hint for error in find_errors(lines) if error.hint), operator.failure_hint)
    return JobFailure(Cause.ERROR, Reason.of(Code.OPERATOR_SAYS, message=first.rstrip(".:")), lines or None, hint)
