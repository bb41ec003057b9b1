"""Groups in a cluster. A cron is a CronJob that wakes a small pod (see runtime/cron_tick.py), which starts jobs."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace as copy_with
from typing import Any

from msgspec import structs

from oarlock.backends.kubernetes import arena_crons, companions, control, modes, submission, survey
from oarlock.backends.kubernetes.modes.base import RunMode
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.render.accounts import Account, cron_account
from oarlock.backends.kubernetes.render.checks import late_model_notices
from oarlock.backends.kubernetes.render.cron import render_cron
from oarlock.backends.kubernetes.render.job import RenderedJob, render_job
from oarlock.backends.kubernetes.render.payload import stored_job
from oarlock.core.cron import Cron
from oarlock.core.errors import InvalidJobError, JobExistsError, JobNotFoundError, JobStateError
from oarlock.core.reasons import describe
from oarlock.core.text import Notify, printable, quote
from oarlock.formats.manifests import job_from_kubeflow
from oarlock.job.model import Job
from oarlock.job.plan import Plan
from oarlock.runtime.groups import advance
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.cron_runs import cron_of
from oarlock.runtime.kubernetes.objects import (
    ARENA_CRONS,
    CONFIG_MAPS,
    CRON_JOBS,
    JOBS,
    PODS,
    SECRETS,
    Object,
    annotate,
    created_at,
    kind_of,
    labels_of,
    name_of,
    owner_reference,
    secret_data,
)
from oarlock.runtime.kubernetes.pods import describe_container_exit, is_live, is_stranded, pending_reason
from oarlock.runtime.workflows.cluster.cron_runs import runs_of


class KubernetesGroups:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    @property
    def _api(self) -> Api:
        return self._namespace.api

    def preview(self, group: Cron, job: Job, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
        check_schedule(group)
        beside, job, plan = _prepare_for_runs(job, plan, notify)
        mode, namespace = modes.choose_mode(plan, must_keep_logs=_replaces(group)), self._namespace.chosen
        run = render_job(plan, mode, self._namespace.helper, None, notify, is_preview=True)
        _check_replacing(group, run)
        for account in _accounts(mode, run):
            notify(account.notice())
        notify("The objects of each run are packed in its Secrets. To see those, leave out the schedule.")
        objects = submission.in_namespace(render_cron(group, job, *run, cron_account(run.objects)), namespace)
        return [*objects, *companions.preview(beside, namespace, notify)]

    def create(self, group: Cron, job: Job, plan: Plan, notify: Notify, *, replace: bool) -> None:
        api, inventory = self._api, self._namespace.inventory
        old = self.predecessor(group, replace=replace)
        beside, job, plan = _prepare_for_runs(job, plan, notify)
        plan, mode, helper = survey.fit(self._namespace, plan, notify, must_keep_logs=_replaces(group))
        run = render_job(plan, mode, helper, mode.served_version(inventory, job.kind), notify)
        _check_replacing(group, run)
        mode.check_cluster(inventory, run.context, run.root)
        with companions.provided(api, beside, notify):
            submission.prepare(api, mode, run, _accounts(mode, run))
            submission.try_root(api, run.root, run.context.id)
            self.install(group, old, lambda cron: render_cron(cron, job, *run, cron_account(run.objects)))

    def predecessor(self, group: Cron, *, replace: bool) -> Object | None:
        """Check that the cron can be created, and return the CronJob that it replaces, if any."""
        check_schedule(group)
        if (old := self._api.get(CRON_JOBS, group.name)) and keys.CRON_ID not in labels_of(old):
            raise submission.foreign_object_error(old)
        if foreign := self._of_arena().get(group.name):
            raise submission.foreign_object_error(foreign)
        if old and not replace:
            raise JobExistsError.of_cron(group.name)
        return old

    def install(self, group: Cron, old: Object | None, render: Callable[[Cron], list[Object]]) -> None:
        objects = render(copy_with(group, since=cron_of(old).since) if old else group)
        if old:  # It is left alone until the server has accepted the new one.
            submission.try_root(self._api, objects[0], f"cron-{group.id}")
            self._remove(old)
        submission.create_all(self._api, objects, self._remove)

    def all(self, *, everywhere: bool = False) -> list[tuple[str | None, Cron]]:
        cron_jobs = self._api.list(CRON_JOBS, keys.CRON_ID, everywhere=everywhere)
        problems = self._tick_problems(everywhere) if cron_jobs else {}
        crons: list[tuple[str | None, Cron]] = [(each["metadata"]["namespace"], cron_of(each)) for each in cron_jobs]
        for _, cron in crons:
            when, problem = problems.get(cron.id, (0, ""))
            if problem and when > cron.since + 1:
                cron.note = printable(f"The pod that starts its runs {problem}")
        arenas = filter(arena_crons.job_kind_of, self._namespace.inventory.arena_crons(everywhere=everywhere))
        return [*crons, *((each["metadata"]["namespace"], arena_crons.read(each)) for each in arenas)]

    def submitted(self, name: str) -> Job:
        if _is_arenas(found := self._find(name)):
            return job_from_kubeflow(found, notify=self._namespace.notify)
        return stored_job(self._secrets(found), f"Cron {name}")

    def set_suspended(self, name: str, suspended: bool) -> None:
        if _is_arenas(cron_job := self._find(name)):
            arena_crons.set_suspended(self._api, cron_job, suspended)
            return
        cron = cron_of(cron_job)
        changed = cron.with_suspended(suspended, time.time())
        skip_missed_ticks = annotate({keys.CRON: changed.encode()}) if cron.suspended else {}
        self._api.patch(cron_job, {"spec": {"suspend": suspended}, **skip_missed_ticks})

    def start_child(self, name: str, child: str) -> None:
        if _is_arenas(cron_job := self._find(name)):
            raise JobStateError(f"Cron {name} is Arena's, and its controller starts runs only on schedule.")
        step = advance(runs_of(self._api, cron_job, self._secrets(cron_job)), child)
        if step and step.awaits_children:  # A pod like a tick's keeps the history limit once this run has finished.
            keeper = copy.deepcopy(cron_job["spec"]["jobTemplate"])
            keeper["metadata"] |= {"name": f"{child}-keeper", "ownerReferences": [owner_reference(cron_job)]}
            keeper["spec"]["ttlSecondsAfterFinished"] = 0
            keeper["spec"]["template"]["spec"]["containers"][0]["command"].append(child)
            self._api.create({"apiVersion": "batch/v1", "kind": "Job", **keeper})

    def delete(self, name: str) -> None:
        if _is_arenas(found := self._find(name)):
            arena_crons.delete(self._api, found)
        else:
            self._remove(found)

    def _find(self, name: str) -> Object:
        """Return the CronJob of a cron of ours, or the resource of one of Arena's."""
        ours, arenas = {name_of(each): each for each in self._api.list(CRON_JOBS, keys.CRON_ID)}, self._of_arena()
        if name in ours and name in arenas:
            raise JobStateError(
                f"Both Oarlock and Arena have a cron named {name}. Delete Arena's with arena or kubectl."
            )
        if name not in (crons := ours | arenas):
            raise JobNotFoundError.of_cron(name, f"namespace {self._api.namespace}", crons)
        return crons[name]

    def _of_arena(self) -> dict[str, Object]:
        return {
            name_of(each): each for each in filter(arena_crons.job_kind_of, self._namespace.inventory.arena_crons())
        }

    def _secrets(self, cron_job: Object) -> dict[str, bytes]:
        return secret_data(*self._api.list(SECRETS, _selector(cron_job)))

    def _remove(self, cron_job: Object) -> None:
        api, selector = self._api, _selector(cron_job)
        api.delete(cron_job)

        def is_gone() -> bool:
            control.delete_all(api, [JOBS, CONFIG_MAPS, SECRETS], selector)
            pods = api.list(PODS, selector)
            in_parallel(lambda pod: api.delete(pod, grace=1), pods)
            return all(map(is_stranded, pods))

        control.wait_until(is_gone, 60, f"Cron {name_of(cron_job)} is deleted, but its pods have not ended.")

    def _tick_problems(self, everywhere: bool) -> dict[str, tuple[float, str]]:
        """Return, by each cron's id, when the latest tick that went wrong came, and what went wrong with its pod."""
        ticks = self._api.list(JOBS, keys.CRON_ID, everywhere=everywhere)
        pods = self._api.list(PODS, keys.CRON_ID, everywhere=everywhere) if ticks else []
        by_tick = {
            pod["metadata"].get("ownerReferences", [{}])[0].get("uid"): pod for pod in sorted(pods, key=created_at)
        }
        lacks_a_pod = any(tick["metadata"]["uid"] not in by_tick for tick in ticks)
        warnings = self._namespace.inventory.warnings(everywhere=everywhere) if lacks_a_pod else {}
        problems = {}
        for tick in sorted(ticks, key=created_at):
            uid, problem = tick["metadata"]["uid"], ""
            if pod := by_tick.get(uid):
                problem = _problem_of(pod)
            elif events := warnings.get(uid):
                problem = f"did not start: {events[-1]['message']}"
            if problem:
                problems[labels_of(tick)[keys.CRON_ID]] = (
                    time.time() if pod and is_live(pod) else created_at(tick),
                    problem,
                )
        return problems


def check_schedule(cron: Cron) -> None:
    if cron.times.has_seconds:
        problem = f"{quote(cron.schedule)} fires within a minute, and Kubernetes only on one. Use whole minutes."
        raise InvalidJobError(("schedule", "cron"), problem)


def _prepare_for_runs(job: Job, plan: Plan, notify: Notify) -> tuple[list[Object], Job, Plan]:
    """Return the objects beside the job, which are created only once, and the job and its plan without them."""
    for notice in late_model_notices(job):
        notify(notice)
    return job.objects, structs.replace(job, objects=[]), companions.without_companions(plan)


def _replaces(cron: Cron) -> bool:
    return cron.concurrency_policy == "Replace"


def _check_replacing(cron: Cron, run: RenderedJob) -> None:
    if _replaces(cron) and (why := roots.why_not_stoppable(run.root)):
        problem = f"Replace must be able to stop a run, but {why}. Use Forbid, or leave out --via operator."
        raise InvalidJobError(("schedule", "concurrency_policy"), problem)


def _is_arenas(cron: Object) -> bool:
    return kind_of(cron) == ARENA_CRONS


def _accounts(mode: RunMode, run: RenderedJob) -> list[Account]:
    return [cron_account(run.objects), *mode.accounts()]


def _selector(cron_job: Object) -> str:
    return f"{keys.CRON_ID}={labels_of(cron_job)[keys.CRON_ID]}"


def _problem_of(pod: Object) -> str:
    if reason := pending_reason(pod):
        return describe(reason)
    ends = (each["state"].get("terminated") for each in pod["status"].get("containerStatuses", ()))
    return next((describe_container_exit(end) for end in ends if end and end["exitCode"]), "")
