"""A custom resource, which one of Kubeflow's operators runs by its own rules."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from oarlock.backends.kubernetes import render
from oarlock.backends.kubernetes.modes.base import RunMode
from oarlock.backends.kubernetes.observe.inventory import Inventory
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import JobFailure, ObservedState, first_start, latest_runs
from oarlock.backends.kubernetes.render.context import RenderContext, label_field
from oarlock.core import reasons
from oarlock.core.errors import InvalidJobError
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State
from oarlock.core.text import Notify, quote
from oarlock.core.values import timeout_seconds
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import Object, annotate, created_at, kind_of, name_of, timestamp
from oarlock.runtime.kubernetes.operators import operator_of
from oarlock.runtime.kubernetes.pods import as_stopped, read_run, with_remembered
from oarlock.runtime.kubernetes.records import PodRun, Progress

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

    def check(self, context: RenderContext) -> Iterator[str]:
        plan = context.plan
        if timeout_seconds(context.job.run.starting_timeout):
            raise InvalidJobError(
                ("run", "starting_timeout"), "is not known to the operator. Drop it, or --via operator."
            )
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
        runs, end, is_suspended = list(_runs(objects)), operator.end(root), roots.is_suspended(root)
        runs = with_remembered(
            [as_stopped(run) for run in runs] if end or is_suspended else runs, progress.deleted_runs
        )
        observed = ObservedState(1, runs, latest_runs(runs, objects.layout, 1), is_suspended=is_suspended)
        observed.pods_may_outlive_job = observed.restarts_in_place = True
        if refusal := operator.refusal(root):
            observed.obstacle = Reason.of(Code.POD_REFUSED, message=refusal)
        elif not operator.has_picked_up(root) and not objects.pods:
            observed.obstacle = Reason(Code.NO_OPERATOR)
        if end:
            observed.verdict, observed.is_over = State.SUCCEEDED if end.succeeded else State.FAILED, True
            observed.ended_at = timestamp(end.time)
        if end and not end.succeeded:
            observed.failed_attempts, observed.failure = [1], _job_failure(objects, observed.latest, end.message)
        observed.started_at = first_start(objects, observed)
        return observed

    def resume(self, api: Api, objects: JobObjects, observed: ObservedState) -> None:
        forget_old_pods = annotate({keys.PROGRESS: None})  # The new pods will have their names.
        api.patch(objects.root, roots.suspend_patch(objects.root, False) | forget_old_pods)


def _runs(objects: JobObjects) -> Iterator[PodRun]:
    serves = {role.name: role.serves for role in objects.layout.roles}
    replicas, earlier = operator_of(objects.root).replicas(objects.root, objects.pods), Counter[tuple[str, int]]()
    for pod in sorted(objects.pods, key=created_at):
        if (replica := replicas.get(name_of(pod))) and replica[0] in serves:
            yield read_run(pod, objects.layout, PodRun(*replica, 1, earlier[replica], serves=serves[replica[0]]))
            earlier[replica] += 1


def _job_failure(objects: JobObjects, latest: list[PodRun], message: str) -> JobFailure | None:
    """`message` is the operator's."""
    if "deadline" in message or any(run.cause is Cause.RUNNING_TIMEOUT for run in latest):
        return JobFailure.running_timeout(objects.layout)
    if not any(run.state is State.FAILED for run in latest):
        return JobFailure(Cause.ERROR, Reason.of(Code.OPERATOR_FAILED, message=message.rstrip(".")))
    return None
