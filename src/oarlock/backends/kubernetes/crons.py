"""Crons in a cluster. Each is a CronJob that wakes a small pod (see tick.py), which starts an ordinary job."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace as copy_with
from typing import TYPE_CHECKING, Any

from oarlock.backends.kubernetes import control
from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import CONFIG_MAPS, CRON_JOBS, JOBS, PODS, SECRETS, Api, Object, in_parallel
from oarlock.backends.kubernetes.common.firing import Runs, cron_of
from oarlock.backends.kubernetes.common.record import labels
from oarlock.backends.kubernetes.common.runs import how_it_ended, is_live, is_stranded, moment, pod_waits_for
from oarlock.backends.kubernetes.inventory import Inventory, stored_job
from oarlock.core.cron import Cron, run_name
from oarlock.core.errors import InvalidJobError, JobExistsError, JobNotFoundError
from oarlock.core.text import Notify, printable, quote
from oarlock.job.model import Job
from oarlock.job.plan import Plan

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.submission import Draft


class KubernetesCrons:
    def __init__(self, inventory: Callable[[], Inventory], helper_image: str, namespace: str | None) -> None:
        self._inventory, self._helper_image, self._namespace = inventory, helper_image, namespace

    @property
    def _api(self) -> Api:
        return self._inventory().api

    def preview(self, cron: Cron, job: Job, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
        from oarlock.backends.kubernetes import submission
        from oarlock.backends.kubernetes.objects.cron import assemble_cron

        draft = self._draft(cron, plan, notify, None)
        for account in draft.accounts():
            notify(account.notice())
        notify("The objects of each run are packed in its Secrets. To see those, leave out the schedule.")
        return submission.in_namespace(assemble_cron(cron, job, *draft), self._namespace)

    def create(self, cron: Cron, job: Job, plan: Plan, notify: Notify, *, replace: bool) -> None:
        from oarlock.backends.kubernetes import submission
        from oarlock.backends.kubernetes.objects.cron import assemble_cron

        inventory, api = self._inventory(), self._api
        draft = self._draft(cron, plan, notify, inventory.served(job.kind) if job.via == "operator" else None)
        if (old := api.get(CRON_JOBS, cron.name)) and record.CRON_ID not in labels(old):
            raise submission.foreign(old)
        if old and not replace:
            raise JobExistsError.of_cron(cron.name)
        submission.check_cluster(inventory, draft)
        submission.prepare(api, draft)
        submission.try_root(api, draft.objects[0], draft.blueprint.id)
        objects = assemble_cron(copy_with(cron, since=cron_of(old).since) if old else cron, job, *draft)
        if old:  # It is left alone until the server has accepted the new one.
            submission.try_root(api, objects[0], f"cron-{cron.id}")
            self._remove(old)
        submission.create_all(api, objects, self._remove)

    def all(self, *, everywhere: bool = False) -> list[tuple[str | None, Cron]]:
        alarms = self._api.list(CRON_JOBS, record.CRON_ID, everywhere=everywhere)
        troubles = self._troubles(everywhere) if alarms else {}
        crons: list[tuple[str | None, Cron]] = [(each["metadata"]["namespace"], cron_of(each)) for each in alarms]
        for _, cron in crons:
            when, trouble = troubles.get(cron.id, (0, ""))
            if trouble and when > cron.since + 1:
                cron.note = printable(f"The pod that starts its runs {trouble}")
        return crons

    def job(self, name: str) -> Job:
        return stored_job(self._secrets(self._find(name)), f"Cron {name}")

    def set_suspended(self, name: str, suspended: bool) -> None:
        alarm = self._find(name)
        cron = cron_of(alarm).with_suspended(suspended, time.time())
        resumed = record.annotate({record.CRON: cron.encode()}) if cron_of(alarm).suspended else {}
        self._api.patch(alarm, {"spec": {"suspend": suspended}, **resumed})

    def run(self, name: str) -> str:
        alarm, run = self._find(name), run_name(name, None)
        cron, data = cron_of(alarm), self._secrets(alarm)
        cron.check_deadline(time.time())
        runs = Runs(self._api, cron, b"".join(data[key] for key in sorted(data) if key.startswith(record.RUN_KEY)))
        runs.make_way(run)
        runs.release(runs.create(run))
        if len(runs.prune()) > cron.history_limit:  # A tick's pod sees to the limit once this run has finished.
            keeper = copy.deepcopy(alarm["spec"]["jobTemplate"])
            keeper["metadata"] |= {"name": f"{run}-keeper", "ownerReferences": [record.owner_reference(alarm)]}
            keeper["spec"]["ttlSecondsAfterFinished"] = 0
            keeper["spec"]["template"]["spec"]["containers"][0]["command"].append(run)
            self._api.create({"apiVersion": "batch/v1", "kind": "Job", **keeper})
        return run

    def delete(self, name: str) -> None:
        self._remove(self._find(name))

    def _draft(self, cron: Cron, plan: Plan, notify: Notify, served: str | None) -> "Draft":
        from msgspec.structs import replace

        from oarlock.backends.kubernetes import submission

        if cron.timetable.has_seconds:
            problem = f"{quote(cron.schedule)} fires within a minute, and Kubernetes only on one. Use whole minutes."
            raise InvalidJobError(("schedule", "cron"), problem)
        if cron.concurrency_policy == "Replace" and plan.job.via == "jobs" and not plan.job.placement.queue_name:
            plan = replace(plan, job=replace(plan.job, via="driver"))  # So that a run that is stopped keeps its logs.
        return submission.draft(plan, self._helper_image, served, notify)

    def _find(self, name: str) -> Object:
        alarms = {each["metadata"]["name"]: each for each in self._api.list(CRON_JOBS, record.CRON_ID)}
        if name not in alarms:
            raise JobNotFoundError.of_cron(name, f"namespace {self._api.namespace}", alarms)
        return alarms[name]

    def _secrets(self, alarm: Object) -> dict[str, bytes]:
        return record.secret_data(*self._api.list(SECRETS, _selector(alarm)))

    def _remove(self, alarm: Object) -> None:
        api, selector = self._api, _selector(alarm)
        api.delete(alarm)

        def is_gone() -> bool:
            control.delete_all(api, [JOBS, CONFIG_MAPS, SECRETS], selector)
            pods = api.list(PODS, selector)
            in_parallel(lambda pod: api.delete(pod, grace=1), pods)
            return all(map(is_stranded, pods))

        control.until(is_gone, 60, f"Cron {alarm['metadata']['name']} is deleted, but its pods have not ended.")

    def _troubles(self, everywhere: bool) -> dict[str, tuple[float, str]]:
        """By cron's id: when its latest tick came, and what is wrong with that."""
        ticks = self._api.list(JOBS, record.CRON_ID, everywhere=everywhere)
        pods = self._api.list(PODS, record.CRON_ID, everywhere=everywhere) if ticks else []
        by_tick = {
            pod["metadata"].get("ownerReferences", [{}])[0].get("uid"): pod for pod in sorted(pods, key=_created)
        }
        podless = any(tick["metadata"]["uid"] not in by_tick for tick in ticks)
        warnings = self._inventory().warnings(everywhere=everywhere) if podless else {}
        troubles = {}
        for tick in sorted(ticks, key=_created):
            uid, trouble = tick["metadata"]["uid"], ""
            if pod := by_tick.get(uid):
                trouble = pod_waits_for(pod) or _last_words(pod)
            elif events := warnings.get(uid):
                trouble = f"did not start: {events[-1]['message']}"
            if trouble:
                troubles[labels(tick)[record.CRON_ID]] = (
                    time.time() if pod and is_live(pod) else _created(tick),
                    trouble,
                )
        return troubles


def _selector(alarm: Object) -> str:
    return f"{record.CRON_ID}={labels(alarm)[record.CRON_ID]}"


def _created(item: Object) -> float:
    return moment(item["metadata"]["creationTimestamp"]) or 0


def _last_words(pod: Object) -> str:
    ends = (each["state"].get("terminated") for each in pod["status"].get("containerStatuses", ()))
    return next((how_it_ended(end) for end in ends if end and end["exitCode"]), "")
