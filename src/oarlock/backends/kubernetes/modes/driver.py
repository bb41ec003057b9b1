"""A Job with one pod, the driver, which runs the whole lifecycle over pods of its own (see runtime/driver)."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from oarlock.backends.kubernetes import render
from oarlock.backends.kubernetes.modes.base import RunMode, stop_runs
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import JobFailure, ObservedState, latest_runs
from oarlock.backends.kubernetes.render.context import RenderContext, label_field
from oarlock.core import reasons
from oarlock.core.errors import InvalidJobError
from oarlock.core.reasons import Code, Reason
from oarlock.core.records import decode, encode
from oarlock.core.states import Cause, State
from oarlock.core.values import whole_seconds
from oarlock.runtime.kubernetes import keys, kueue, roots
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.history import with_recorded
from oarlock.runtime.kubernetes.objects import (
    Object,
    annotate,
    annotations_of,
    job_end,
    labels_of,
    secret_data,
    timestamp,
)
from oarlock.runtime.kubernetes.pods import as_stopped, driver_made_runs, is_live, read_run
from oarlock.runtime.kubernetes.records import DRIVER_CRASHES, DriverConfig, Layout, Progress

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.render.accounts import Account
    from oarlock.formats.pod_writer import PodDraft
    from oarlock.job.plan import RolePlan, Template

_LOG_SAVING_SECONDS = 20  # A driver that is drained with its replicas outlasts them, to save their logs.
_NOTIFY_KEY = "notify.json"


class DriverMode(RunMode):
    name = "driver"
    deletes_stopped_pods = False
    has_runner = runs_our_code = can_scale = True
    identity_fields = {
        "OARLOCK_ROLE": label_field(keys.ROLE),
        "OARLOCK_INDEX": label_field(keys.INDEX),
        "OARLOCK_RESTARTS": label_field(keys.RESTARTS),
    }

    def __init__(self, needed_for: str = "--via driver") -> None:
        """`needed_for` names the setting that calls for a driver, for error messages."""
        self._needed_for = needed_for

    def check(self, context: RenderContext) -> Iterator[str]:
        unwrapped = next((role.name for role in context.plan.roles if not role.has_command), None)
        if context.plan.policy.stall_timeout and unwrapped:
            problem = f"needs a command whose output Oarlock can watch, and the {unwrapped} runs its image's. Give one."
            raise InvalidJobError(("run", "stall_timeout"), problem)
        return render.checks.check_without_operator(context, sets_host_names=True)

    def root(self, context: RenderContext, pods: dict[str, PodDraft]) -> Object:
        # With a pod failure policy, the Job would wait for ever for a driver on a lost node.
        spec = {"backoffLimit": DRIVER_CRASHES, "activeDeadlineSeconds": _root_deadline(context.layout)}
        files = [keys.DRIVER_CONFIG_KEY, *([_NOTIFY_KEY] if context.job.notify else [])]
        config = {"secret": {"name": context.id, "items": [{"key": key, "path": key} for key in files]}}
        command, sources = (
            [*render.runtime_files.command("driver"), *files],
            [render.runtime_files.volume_source(context.code_config_map), config],
        )
        template = render.helpers.helper_template(
            context, command, sources, keys.DRIVER_ACCOUNT, context.labels("driver")
        )
        template["spec"]["terminationGracePeriodSeconds"] = context.layout.grace + _LOG_SAVING_SECONDS
        own_name = {"name": "OARLOCK_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
        template["spec"]["containers"][0]["env"] = [own_name]
        render.placement.limit_wait_for_node(template["spec"], None)
        queue = context.job.placement.queue_name if context.helper.is_queued else None
        return render.batch_job.root(context, spec, template, queue)

    def secrets(self, context: RenderContext, pods: dict[str, PodDraft]) -> dict[str, bytes]:
        plan, templates = context.plan, {role: pod.finish() for role, pod in pods.items()}
        config = DriverConfig(plan.name, context.id, plan.policy, plan.clean_policy, templates)
        files = {keys.DRIVER_CONFIG_KEY: encode(config)}
        if plan.job.notify:
            files[_NOTIFY_KEY] = json.dumps({"url": plan.job.notify, "patterns": plan.job.metric_patterns})
        return {key: text.encode() for key, text in files.items()}

    def host(self, context: RenderContext, role: str, index: int | None) -> str:
        plan = context.plan
        stem = plan.host_stem(plan.role(role)) if plan.domain else f"a${{OARLOCK_ATTEMPT}}-{role}"
        return f"{stem}-{'${OARLOCK_INDEX}' if index is None else index}.{context.subdomain}"

    def adapt_pod(self, context: RenderContext, role: RolePlan, pod: PodDraft) -> None:
        if context.plan.domain:
            pod.spec["hostname"] = context.plan.host_stem(role)

    def declared_value(self, context: RenderContext, role: RolePlan, name: str, value: Template) -> str | list[str]:
        if render.container_env.needs_a_value_per_replica(role, value):
            indexes = range(context.plan.most_replicas(role))
            return [render.container_env.value_text(context, role, value, index) for index in indexes]
        return render.container_env.value_text(context, role, value)

    def script_settings(self, context: RenderContext, role: RolePlan) -> Iterator[str]:
        yield '[ "$OARLOCK_RESTARTS" = 0 ] || ok_peers=0'

    def accounts(self) -> list[Account]:
        return [render.accounts.DRIVER._replace(purpose=f"With {self._needed_for}, the job needs a driver")]

    def later_pods(self, context: RenderContext, objects: list[Object]) -> list[Object]:
        return sample_pods(objects) if any(role.template for role in context.plan.roles) else []

    def _read(self, objects: JobObjects, progress: Progress) -> ObservedState:
        root, layout = objects.root, objects.layout
        runs = driver_made_runs(objects.pods, layout)
        runs = with_recorded([as_stopped(run) for run in runs] if roots.is_halted(root) else runs, progress.ended_runs)
        drivers = [pod for pod in objects.pods if labels_of(pod).get(keys.PART) == "driver"]
        observed = ObservedState(
            progress.attempt,
            runs,
            latest_runs(runs, layout, progress.attempt, progress),
            started_at=progress.first_started_at or min(filter(None, (run.started_at for run in runs)), default=None),
            failed_attempts=progress.failed_attempts,
            failure_count=progress.failure_count,
            failure=_job_failure(layout, progress.cause, progress.obstacle) if progress.cause else None,
            obstacle=progress.obstacle,
            is_suspended=roots.is_suspended(root),
            queue=_queue_awaited(objects),
            avoided_nodes=progress.avoided_nodes,
            is_resuming=keys.INTERRUPTED in annotations_of(root),
            is_retrying=progress.retry_at is not None and not progress.cause,
            needs_a_driver=True,
            driver_pods=[pod for pod in drivers if is_live(pod)],
        )
        if (
            progress.verdict in (State.SUCCEEDED, State.FAILED)
            and not observed.is_retrying
            and not observed.is_resuming
        ):
            observed.verdict = progress.verdict
        if observed.verdict and (ended_at := annotations_of(root).get(keys.ENDED)):  # Its driver may yet be sending.
            observed.is_over, observed.ended_at, observed.driver_pods = True, float(ended_at), []
        elif end := job_end(root):
            observed.is_over, observed.ended_at = True, timestamp(end["lastTransitionTime"])
            observed.driver_pods = []
            if observed.verdict is None:
                observed.verdict, observed.failure = State.FAILED, _driver_failure(layout, end, drivers)
                observed.failed_attempts = sorted({*progress.failed_attempts, progress.attempt})
                observed.is_abandoned = observed.failure.cause is Cause.SUPERVISOR_LOST and not roots.is_stopped(root)
        return observed

    def suspend_patch(self, objects: JobObjects) -> Object:
        if not roots.queue_of(objects.root):
            return super().suspend_patch(objects) | annotate({keys.INTERRUPTED: "true"})
        no_driver = roots.resize_patch(objects.root, 0, deadline=None)
        return no_driver | annotate({keys.INTERRUPTED: "true", keys.SUSPENDED: "true"})

    def stop_pods(self, api: Api, objects: JobObjects, observed: ObservedState) -> None:
        """The driver does this too, but it may be gone."""
        stop_runs(api, objects, observed)

    def resume(self, api: Api, objects: JobObjects, observed: ObservedState) -> None:
        api.patch(objects.root, roots.resume_patch(objects.root, 1, _root_deadline(objects.layout)))


def sample_pods(objects: list[Object]) -> list[Object]:
    """Return one pod of each role, as the driver of those rendered objects would create it."""
    secrets = secret_data(*(each for each in objects if keys.DRIVER_CONFIG_KEY in each.get("data", ())))
    config = decode(DriverConfig, json.loads(secrets[keys.DRIVER_CONFIG_KEY]))
    pods = {role: config.pod(role, 0) for role in config.templates}
    return [pod | {"metadata": pod["metadata"] | {"name": f"{config.name}-{role}"}} for role, pod in pods.items()]


def _queue_awaited(objects: JobObjects) -> str | None:
    queue = objects.layout.queue or roots.queue_of(objects.root)
    waits = roots.is_queued(objects.root) or any(kueue.awaits_admission(pod) and is_live(pod) for pod in objects.pods)
    return queue if waits else None


def _root_deadline(layout: Layout) -> int | None:
    """This stands in for the starting timeout until the driver is up and removes it."""
    return whole_seconds(layout.starting_timeout) + roots.DEADLINE_MARGIN if layout.starting_timeout else None


def _job_failure(layout: Layout, cause: Cause, obstacle: Reason | None) -> JobFailure:
    if cause is Cause.RUNNING_TIMEOUT:
        return JobFailure.running_timeout(layout)
    if cause is Cause.REJECTED and obstacle and obstacle.code is Code.NOT_QUEUED:
        return JobFailure(cause, obstacle)
    if cause is Cause.REJECTED:
        return JobFailure(cause, Reason.of(Code.PODS_REJECTED, message=obstacle and obstacle.facts.get("message")))
    because = reasons.describe(obstacle) if obstacle else "its pods were starting"
    reason = Reason.of(Code.STARTING_TIMEOUT, timeout=layout.starting_timeout, because=because)
    return JobFailure(cause, reason, hint=reasons.hint(obstacle) if obstacle else "")


def _driver_failure(layout: Layout, end: Object, drivers: list[Object]) -> JobFailure:
    """Explain a root Job that has ended although its driver recorded no verdict."""
    tail = next(filter(None, (read_run(pod, layout).tail for pod in drivers)), "")
    obstacle = Reason.of(Code.STORED_TEXT, message=tail) if tail else Reason(Code.DRIVER_NOT_STARTED)
    if end["reason"] == "DeadlineExceeded":
        return _job_failure(layout, Cause.STARTING_TIMEOUT, obstacle)
    return JobFailure(Cause.SUPERVISOR_LOST, Reason(Code.DRIVER_FAILING), reasons.describe(obstacle).splitlines())
