"""One Indexed Job, which needs only the `edit` role.

Nothing of Oarlock's runs beside the replicas. The job's policy is compiled into the Job's fields and the settings of
run.sh, and the Job controller applies it. The completion index counts through all roles, in their order.
"""

from __future__ import annotations

import copy
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from oarlock.backends.kubernetes import render
from oarlock.backends.kubernetes.modes.base import RunMode
from oarlock.backends.kubernetes.observe.job_objects import OWNED_KINDS, JobObjects, attempt_of
from oarlock.backends.kubernetes.observe.state import JobFailure, ObservedState, first_start, latest_runs
from oarlock.backends.kubernetes.render.context import RenderContext, label_field
from oarlock.core.error_patterns import LOST_CONNECTION
from oarlock.core.hangs import COLLECTIVE_TIMEOUT
from oarlock.core.policy import should_restart
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State
from oarlock.core.values import timeout_seconds, whole_seconds
from oarlock.runtime.kubernetes import keys, kueue, roots
from oarlock.runtime.kubernetes.api import Api, optional
from oarlock.runtime.kubernetes.history import with_recorded
from oarlock.runtime.kubernetes.objects import (
    Object,
    annotations_of,
    condition,
    created_at,
    labels_of,
    owner_reference,
    timestamp,
)
from oarlock.runtime.kubernetes.pods import as_stopped, read_run
from oarlock.runtime.kubernetes.records import Layout, PodRun, Progress

if TYPE_CHECKING:
    from oarlock.formats.pod_writer import PodDraft
    from oarlock.job.plan import Plan, RolePlan, Template

_COMPLETION_INDEX = f"metadata.annotations['{keys.COMPLETION_INDEX}']"
_SET_BY_KUBERNETES = ("controller-uid", "job-name")


def why_not_indexed(plan: Plan) -> str | None:
    """Return the first thing in the plan that one Indexed Job cannot hold, as words that can follow "with"."""
    run, lead = plan.job.run, plan.roles[0]
    obstacles = {
        "roles whose pods differ": not render.pods.roles_share_a_template(plan),
        "--retry": run.retry,
        "--recover": run.recover,
        "--notify": plan.job.notify,
        "--starting-timeout": timeout_seconds(run.starting_timeout),
        "--stall-timeout": timeout_seconds(run.stall_timeout),
        "--role-sequence": plan.job.placement.role_sequence,
        "roles that wait for each other": any(role.after for role in plan.job.roles.values()),
        "host names that its file defines": plan.domain,
        "--clean-task-policy All": plan.clean_policy == "All",
        "the restart policy Always": lead.restart_policy == "Always",
        "replicas that may be lost": plan.quorum,
        "servers that decide success": lead.serves and len(plan.roles) > 1,
        "its rule for success": not plan.success.role
        or (plan.success.needs == "all" and lead.replicas > 1 and len(plan.roles) > 1),
        "variables that one pod template cannot declare": render.container_env.needs_a_template_per_pod(plan),
    }
    return next((words for words, holds in obstacles.items() if holds), None)


class IndexedJobMode(RunMode):
    name = "indexed"
    lead_waits_for_peers = True
    index_variable = "JOB_COMPLETION_INDEX"  # Kubernetes would add this too late for other variables to refer to it.
    identity_fields = {"OARLOCK_ROOT": label_field("batch.kubernetes.io/job-name"), index_variable: _COMPLETION_INDEX}

    def check(self, context: RenderContext) -> Iterator[str]:
        plan, lead = context.plan, context.plan.roles[0]
        yield from render.checks.check_without_operator(context, sets_host_names=context.has_peer_services)
        if plan.clean_policy == "None" and plan.size > 1:
            yield "Kubernetes deletes the pods that still run when this job ends. --via driver keeps them."
        if not lead.has_command:
            yield (
                "With no command to wrap, the job ends as soon as its lead does, and a replica that exits with 0 when "
                "it is told to end counts as finished. --via driver has neither limit."
            )
        if lead.restart_policy == "ExitCode":
            yield "With the restart policy ExitCode, Kubernetes waits for a lost node to return. --via driver does not."
        if context.job.placement.queue_name and not context.job.storage:
            yield "If Kueue preempts the job, its logs are lost. With --via driver they stay, as an attempt's."
        if lead.sidecars:
            yield (
                "Sidecars start first, and are restarted until training ends. "
                "With --via driver, they run once beside it."
            )
        names_its_host = plan.expands and re.search(r"HOSTNAME|\bhostname\b|metadata\.name\b", plan.text_of(lead))
        if len(plan.roles) > 1 and names_its_host:
            yield (
                "Host names here count through all roles, and do not hold the role. "
                "With --via driver they end in ROLE-N."
            )

    def root(self, context: RenderContext, pods: dict[str, PodDraft]) -> Object:
        plan, lead = context.plan, context.plan.roles[0]
        pod = pods[lead.name]
        if deadline := whole_seconds(context.job.run.running_timeout):
            pod.spec.setdefault("activeDeadlineSeconds", deadline)
        all_decide = plan.success.needs == "all" and lead.replicas == plan.size
        spec = {
            "completionMode": "Indexed",
            "completions": plan.size,
            "parallelism": plan.size,
            **_failure_rules(plan, pod.main["name"]),
            "successPolicy": None if all_decide else {"rules": [{"succeededIndexes": "0"}]},
            "activeDeadlineSeconds": _job_deadline(context.layout),
        }
        return render.batch_job.root(context, spec, pod.finish(), context.job.placement.queue_name)

    def host(self, context: RenderContext, role: str, index: int | None) -> str:
        position = "${JOB_COMPLETION_INDEX}" if index is None else context.plan.first_ordinal(role) + index
        return f"${{OARLOCK_ROOT}}-{position}.{context.id}"

    def role_labels(self, role: RolePlan) -> dict[str, str]:
        return {}  # All roles share one template.

    def replica_labels(self, context: RenderContext, role: str, index: int) -> dict[str, str]:
        return {keys.COMPLETION_INDEX: str(context.plan.first_ordinal(role) + index)}

    def adapt_pod(self, context: RenderContext, role: RolePlan, pod: PodDraft) -> None:
        # A Job waits for every ordinary container, and only the training container is to decide.
        for sidecar in (each for each in pod.spec["containers"] if each is not pod.main):
            pod.spec.setdefault("initContainers", []).append(sidecar | {"restartPolicy": "Always"})
        pod.spec["containers"] = [pod.main]
        # Only a job of one role can get here with the operator's replica index, so the completion index equals it.
        for container in (pod.main, *pod.spec.get("initContainers", ())):
            for variable in container.get("env", ()):
                field = variable.get("valueFrom", {}).get("fieldRef", {})
                if keys.OPERATOR_INDEX in field.get("fieldPath", ""):
                    field["fieldPath"] = _COMPLETION_INDEX

    def declared_value(self, context: RenderContext, role: RolePlan, name: str, value: Template) -> str | None:
        is_constant = isinstance(value, str) and name not in role.env
        if is_constant or render.container_env.follows_completion_index(context.plan, name):
            return render.container_env.value_text(context, role, value)
        return None

    def script_identity(self, context: RenderContext) -> Iterator[str]:
        for role in context.plan.roles:
            first = context.plan.first_ordinal(role.name)
            itself = f"ok_role={role.name} ok_index=$((JOB_COMPLETION_INDEX - {first}))"
            yield f'[ "$JOB_COMPLETION_INDEX" -lt {first} ] || {itself}'

    def script_settings(self, context: RenderContext, role: RolePlan) -> Iterator[str]:
        """The first pod to end the Job has the others deleted, logs and all, so the right one must exit first."""
        plan, lead = context.plan, context.plan.roles[0]
        if plan.size == 1:
            return
        only_lost_a_peer = shlex.quote(f"{LOST_CONNECTION}|{COLLECTIVE_TIMEOUT}")
        yield f"ok_lost={only_lost_a_peer} ok_lead_start={2 if plan.policy.running_timeout else 0}"
        if role is lead:
            not_awaited = 1 + sum(each.replicas for each in plan.roles[1:] if each.serves)
            lead_decides = plan.success.needs == "first" or role.replicas == 1
            waits = f" ok_not_awaited={not_awaited}" if lead_decides and not_awaited < plan.size else ""
            yield f'[ "$ok_index" != 0 ] || ok_lead_start=0{waits}'

    def _read(self, objects: JobObjects, progress: Progress) -> ObservedState:
        root, attempt = objects.root, attempt_of(objects.root)
        is_halted = roots.is_halted(root) or roots.is_queued(root)
        failure, success = condition(root, "FailureTarget", "Failed"), condition(root, "SuccessCriteriaMet", "Complete")
        runs = with_recorded(list(_runs(objects)), progress.ended_runs)
        culprit = _culprit(objects, failure, runs) if failure else None
        if is_halted and culprit and _was_taken_away(culprit):
            failure = culprit = None  # A failure policy may trip over a pod that the Job's own suspension deleted.
        if failure or success or is_halted:
            runs = [run if culprit and run.pod == culprit.pod else as_stopped(run) for run in runs]
        if culprit and not any(run.pod == culprit.pod for run in runs):
            runs.append(culprit)
        latest = latest_runs(runs, objects.layout, attempt, progress)
        latest = _as_the_job_counts(objects, latest, has_failed=bool(failure))
        never_started = "startTime" not in root["status"] or roots.is_stopped(root) or roots.queue_of(root)
        if is_halted and attempt == 1 and never_started and not runs:
            attempt = 0
        observed = ObservedState(attempt, runs, latest, is_suspended=roots.is_suspended(root))
        observed.queue = roots.queue_of(root) if roots.is_queued(root) else None
        observed.vanished_culprit = culprit if culprit and not culprit.pod else None
        observed.has_lost_its_culprit = bool(observed.vanished_culprit)
        if end := success or failure:
            observed.verdict, observed.is_over = State.SUCCEEDED if success else State.FAILED, True
            # A job whose node is lost is over before its Job is, since nothing waits for that pod.
            last = None if culprit and culprit.cause is Cause.NODE_LOST else condition(root, "Complete", "Failed")
            observed.ended_at = timestamp((last or end)["lastTransitionTime"])
        elif roots.queue_of(root) and not roots.is_stopped(root):
            observed.lacks_replicas = _was_preempted_half_done(root, latest)
        if failure and not success:
            observed.failed_attempts, observed.failure = [attempt], _job_failure(objects, observed, failure)
        observed.started_at = first_start(objects, observed)
        return observed

    def suspend_patch(self, objects: JobObjects) -> Object:
        patch = super().suspend_patch(objects)
        patch["spec"]["ttlSecondsAfterFinished"] = (
            None  # Losing its pods may fail this Job, which `resume` still needs.
        )
        return patch

    def resume(self, api: Api, objects: JobObjects, observed: ObservedState) -> None:
        root = _replace_root(api, objects) if observed.attempt else objects.root
        api.patch(root, roots.resume_patch(root, root["spec"]["completions"], _job_deadline(objects.layout)))


def _was_taken_away(run: PodRun) -> bool:
    return run.cause is Cause.DELETED or run.state is State.STOPPED or not run.pod


def _job_deadline(layout: Layout) -> int | None:
    return whole_seconds(layout.running_timeout) + roots.DEADLINE_MARGIN if layout.running_timeout else None


def _failure_rules(plan: Plan, container: str) -> Object:
    """A Job with a pod failure policy waits for ever for a pod on a lost node, so only ExitCode gets one.

    A restart is a new pod of that index, so the old pod and its log stay.
    """
    restart_policy = plan.roles[0].restart_policy
    if restart_policy == "Never":  # Unlike a backoffLimit of 0, this has the Job say which index failed.
        return {"backoffLimitPerIndex": 0, "maxFailedIndexes": 0}
    fatal = [code for code in range(1, 256) if not should_restart(restart_policy, code)]
    rule = {"action": "FailJob", "onExitCodes": {"containerName": container, "operator": "In", "values": fatal}}
    return {"backoffLimit": plan.policy.backoff_limit, "podFailurePolicy": {"rules": [rule]} if fatal else None}


def _was_preempted_half_done(root: Object, latest: list[PodRun]) -> bool:
    """Return whether a replica had succeeded before the Job's queue last suspended it."""
    readmission = condition(root, "Suspended", status="False")
    since = float("inf") if roots.is_queued(root) else timestamp((readmission or {}).get("lastTransitionTime")) or 0
    unknown = 0 if roots.is_queued(root) else since  # A run whose pod is gone has no time.
    return any(run.state is State.SUCCEEDED and (run.ended_at or unknown) < since for run in latest)


def _positions(ranges: str) -> list[int]:
    """Read a Job's list of indexes, such as `0,3-5`."""
    ends = (each.split("-") for each in ranges.split(",") if each)
    return [position for each in ends for position in range(int(each[0]), int(each[-1]) + 1)]


def _runs(objects: JobObjects) -> Iterator[PodRun]:
    replicas, earlier = objects.layout.replicas(), Counter[tuple[int, int]]()
    for pod in sorted(objects.pods, key=created_at):
        if (position := annotations_of(pod).get(keys.COMPLETION_INDEX)) is not None:
            (role, index), attempt = replicas[int(position)], int(labels_of(pod)[keys.ATTEMPT])
            blank = PodRun(role.name, index, attempt, earlier[attempt, int(position)], serves=role.serves)
            yield read_run(pod, objects.layout, blank)
            earlier[attempt, int(position)] += 1


def _as_the_job_counts(objects: JobObjects, latest: list[PodRun], *, has_failed: bool) -> list[PodRun]:
    """Add what only the Job knows: which replicas succeeded in pods that are gone, and which it will restart."""
    completed = set(_positions(objects.root["status"].get("completedIndexes", "")))
    may_restart = not has_failed and objects.layout.roles[0].restart_policy != "Never"
    for position, run in enumerate(latest):
        if not run.pod and position in completed:
            latest[position] = replace(run, state=State.SUCCEEDED, exit_code=0)
        elif run.state is State.FAILED and may_restart:
            latest[position] = replace(run, state=State.PENDING)
    return latest


def _job_failure(objects: JobObjects, observed: ObservedState, failure: Object) -> JobFailure | None:
    if failure["reason"] == "DeadlineExceeded" or any(run.cause is Cause.RUNNING_TIMEOUT for run in observed.runs):
        return JobFailure.running_timeout(objects.layout)
    if observed.vanished_culprit:
        return JobFailure(Cause.ERROR, Reason.of(Code.FAILED_POD_DELETED, replica=observed.vanished_culprit.name), ())
    if not any(run.state is State.FAILED for run in observed.latest):
        return JobFailure(Cause.DELETED, Reason(Code.POD_DELETED))
    return None


def _culprit(objects: JobObjects, failure: Object, runs: list[PodRun]) -> PodRun | None:
    """Return the run that failed the Job. The others' pods are deleted because of it."""
    attempt, replicas = attempt_of(objects.root), objects.layout.replicas()
    by_name = {run.name: run for run in runs if run.attempt == attempt}
    suspects = []
    for role, index in (replicas[at] for at in _positions(objects.root["status"].get("failedIndexes", ""))):
        blank = PodRun(role.name, index, attempt, state=State.FAILED, serves=role.serves)
        suspects.append(by_name.get(blank.name, blank))
    if suspects:  # The Job may also count a pod that it deleted itself. That pod went after the culprit did.
        return min(suspects, key=lambda run: (run.cause is Cause.DELETED or not run.pod, run.ended_at or 0))
    named = _named_by_failure_policy(objects, failure, attempt)
    return named and next((run for run in runs if run.pod == named.pod), named)


def _named_by_failure_policy(objects: JobObjects, failure: Object, attempt: int) -> PodRun | None:
    pattern = r"[Pp]od \S+/(\S+-(\d+)-\w+) (?:failed with exit code (\d+)|has condition)"
    if not (named := re.search(pattern, failure.get("message", ""))):
        return None
    (role, index), code = objects.layout.replicas()[int(named[2])], int(named[3]) if named[3] else None
    cause = Cause.EVICTED if code is None else Cause.DELETED if code in (137, 143) else None
    run = PodRun(role.name, index, attempt, state=State.FAILED, exit_code=code, cause=cause, serves=role.serves)
    return replace(run, pod=named[1], ended_at=timestamp(failure["lastTransitionTime"]))


def _replace_root(api: Api, objects: JobObjects) -> Object:
    """Put a new Job in the old one's place, since a Job that is resumed skips the indexes that had completed."""
    old, attempt = objects.root, attempt_of(objects.root) + 1
    spec = copy.deepcopy(old["spec"])
    del spec["selector"]
    spec |= {"ttlSecondsAfterFinished": objects.layout.ttl, "suspend": True}
    template = spec["template"]["metadata"]
    template["labels"] = {
        key: value for key, value in template["labels"].items() if key.rpartition("/")[2] not in _SET_BY_KUBERNETES
    }
    for marks in (template["labels"], template.get("annotations", {})) if roots.queue_of(old) else ():
        for key in marks.keys() & kueue.SET_ON_ADMISSION:
            del marks[key]
    template["labels"][keys.ATTEMPT] = str(attempt)
    metadata = {"name": f"{objects.layout.id}-{attempt}", "labels": labels_of(old), "annotations": annotations_of(old)}
    metadata["ownerReferences"] = old["metadata"].get("ownerReferences", [])  # A workflow may own it.
    if roots.queue_of(old):  # If this is interrupted and both Jobs stay, the old one must not be admitted again.
        api.patch(old, roots.resize_patch(old, 0, deadline=None))
    new = api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    for kind in OWNED_KINDS:
        for item in optional(partial(api.list, kind, objects.pod_selector)):
            api.patch(item, {"metadata": {"ownerReferences": [owner_reference(new)]}})
    api.delete(old)
    return new
