"""What the client asks of sweeps and pipelines in a cluster. Their runner is in runtime/workflows/cluster."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from oarlock.backends.kubernetes import companions, control, modes, submission, survey
from oarlock.backends.kubernetes.groups import KubernetesGroups, check_schedule
from oarlock.backends.kubernetes.jobs import OUTAGE_SECONDS
from oarlock.backends.kubernetes.modes.base import RunMode
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe.runner import runner_problem
from oarlock.backends.kubernetes.render.accounts import MODELS, Account
from oarlock.backends.kubernetes.render.cron import render_cron
from oarlock.backends.kubernetes.render.job import RenderedJob, render_job
from oarlock.backends.kubernetes.render.workflow import RenderedWorkflow, check_step, render_workflow
from oarlock.backends.protocols import Control, StoredWorkflow
from oarlock.core.cron import Cron
from oarlock.core.errors import BackendError, InvalidJobError, JobExistsError, JobNotFoundError, OarlockError
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import State
from oarlock.core.text import Notify
from oarlock.core.workflows.record import Workflow
from oarlock.job.model import Mount
from oarlock.job.plan import Plan
from oarlock.job.workflow_plan import WorkflowPlan
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel, optional
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    PODS,
    SECRETS,
    Kind,
    Object,
    is_being_deleted,
    labels_of,
)
from oarlock.runtime.kubernetes.pods import is_stranded
from oarlock.runtime.workflows.cluster import storage
from oarlock.runtime.workflows.cluster.site import stop_workflow

_REPLICA_SETS = Kind("apps/v1", "replicasets")


class KubernetesWorkflows:
    def __init__(self, namespace: Namespace, jobs: Callable[[], Control]) -> None:
        self._namespace, self._jobs = namespace, jobs

    @property
    def _api(self) -> Api:
        return self._namespace.api

    def output_mount(self, storage: str | None) -> Mount:
        if not storage:
            problem = (
                "keeps nothing once its pods have ended. Give it a claim: --storage CLAIM, or storage in the file."
            )
            raise InvalidJobError(("storage",), problem)
        return Mount(claim=storage, path=keys.SHARED_CLAIM)

    def preview(self, plan: WorkflowPlan, notify: Notify, cron: Cron | None = None) -> list[dict[str, Any]]:
        accounts, namespace = {}, self._namespace.chosen

        def render(at: int, step: Plan, own: Notify) -> RenderedJob:
            step = companions.without_companions(step)
            mode = modes.choose_mode(step)
            accounts.update({account.name: account for account in _accounts_of(step, mode)})
            rendered = render_job(step, mode, self._namespace.helper, None, own, is_preview=True)
            check_step(plan.record.steps[at], rendered)
            return rendered

        context, account, objects = render_workflow(plan.record, plan.each(render, notify))
        for each in (account, *accounts.values()):
            notify(each.notice())
        notify("The objects of its jobs are packed in its Secrets. To see those, submit one such job with --dry-run.")
        if cron:
            check_schedule(cron)
        objects = (
            render_cron(cron, None, context, objects, account) if cron else [*objects, storage.runner_of(objects[0])]
        )
        beside = plan.each(lambda _, step, own: companions.preview(step.job.objects, namespace, own), notify)
        unique = {json.dumps(item, sort_keys=True): item for items in beside for item in items}
        return [*submission.in_namespace(objects, namespace), *unique.values()]

    def create(self, plan: WorkflowPlan, notify: Notify, *, replace: bool) -> StoredWorkflow:
        api, record = self._api, plan.record
        if (old := api.get(CONFIG_MAPS, storage.root_name(record.name))) and keys.WORKFLOW_ID not in labels_of(old):
            raise submission.foreign_object_error(old)
        with self._prepared(plan, notify) as rendered:
            root, *owned = rendered.objects
            submission.try_root(api, storage.runner_of(root), f"runner-{record.id}")
            if old and replace:
                self.delete(record.name)
            try:
                created = api.create(roots.held(root, owned))
            except ApiError as error:
                raise JobExistsError.of_workflow(record.name, record.kind) if error.code == 409 else error from None
            try:
                roots.create_owned(api.create, created, owned)
                storage.release(api, created)
            except BaseException:
                with suppress(OarlockError):
                    self._remove(created, purge=False)
                raise
        return StoredWorkflow(record, api.namespace)

    def schedule(self, cron: Cron, plan: WorkflowPlan, notify: Notify, *, replace: bool) -> None:
        groups = KubernetesGroups(self._namespace)
        old = groups.predecessor(cron, replace=replace)
        with self._prepared(plan, notify) as (context, account, objects):
            groups.install(cron, old, lambda own: render_cron(own, None, context, objects, account))

    def all(self, *, everywhere: bool = False) -> list[StoredWorkflow]:
        found = optional(lambda: self._api.list(CONFIG_MAPS, storage.ROOTS, everywhere=everywhere))
        return in_parallel(self._stored, [root for root in found if not is_being_deleted(root)])

    def find(self, name: str) -> StoredWorkflow | None:
        found = optional(lambda: [storage.find_root(self._api, name)])
        return next((self._stored(root) for root in found if root), None)

    def watch(self, name: str) -> Iterator[StoredWorkflow | None]:
        answered_at = time.monotonic()
        while True:
            try:
                yield self.find(name)
                answered_at = time.monotonic()
            except BackendError as error:
                if time.monotonic() - answered_at > OUTAGE_SECONDS or (
                    isinstance(error, ApiError) and error.code < 429
                ):
                    raise
            time.sleep(0.2)

    def stop(self, name: str) -> None:
        if root := storage.find_root(self._api, name):
            stop_workflow(self._api, root, Reason(Code.STOPPED))

    def resume(self, name: str, change: Callable[[Workflow], Workflow]) -> None:
        """A workflow that has only lost its runner gets a new one. That is in today's helper image."""
        api = self._api
        if not (root := storage.find_root(api, name)):
            return
        record, _, problem = self._stored(root)
        if not problem or problem.code is not Code.RUNNER_MISSING:
            try:
                root = storage.save_head(api, root, change(record), drops_stop=True)
            except ApiError as error:
                if error.code != 409:
                    raise
                self.resume(name, change)
                return
        if root:
            runner = storage.runner_of(root)
            runner["spec"]["template"]["spec"]["containers"][0]["image"] = self._namespace.helper.image
            api.create(storage.owned(root, runner))

    def delete(self, name: str, *, purge: bool = False) -> None:
        if root := storage.find_root(self._api, name):
            self._remove(root, purge=purge)

    @contextmanager
    def _prepared(self, plan: WorkflowPlan, notify: Notify) -> Iterator[RenderedWorkflow]:
        """Render every step, and have the server check it. Create the accounts, and the objects beside the jobs."""
        api, inventory, accounts = self._api, self._namespace.inventory, {}

        def render(at: int, step: Plan, own: Notify) -> tuple[RenderedJob, RunMode]:
            step, mode, helper = survey.fit(self._namespace, companions.without_companions(step), own)
            rendered = render_job(step, mode, helper, mode.served_version(inventory, step.job.kind), own)
            check_step(plan.record.steps[at], rendered)
            mode.check_cluster(inventory, rendered.context, rendered.root)
            accounts.update({account.name: account for account in _accounts_of(step, mode)})
            return rendered, mode

        steps = plan.each(render, notify)
        workflow = render_workflow(plan.record, [rendered for rendered, _ in steps])
        with ExitStack() as created:
            plan.each(
                lambda _, step, own: created.enter_context(companions.provided(api, step.job.objects, own)), notify
            )
            for rendered, mode in steps:
                submission.prepare(api, mode, rendered, [workflow.account, *accounts.values()])
                submission.try_root(api, rendered.root, rendered.context.id)
            yield workflow

    def _stored(self, root: Object) -> StoredWorkflow:
        namespace = root["metadata"]["namespace"]
        api = self._api if namespace == self._api.namespace else Api(self._api.access, namespace)
        record = storage.record_of(api, root)
        problem = None if record.state.finished else runner_problem(api, root, record)
        if problem and problem.code is Code.SUBMIT_INTERRUPTED:
            record.state, record.reason = State.FAILED, problem
        return StoredWorkflow(record, namespace, problem)

    def _remove(self, root: Object, *, purge: bool) -> None:
        """The root goes last, so that whatever an interruption leaves can still be found and deleted."""
        api, selector, name = self._api, storage.selector(root), labels_of(root)[keys.WORKFLOW]

        def runner_is_gone() -> bool:
            for kind in (DEPLOYMENTS, _REPLICA_SETS):
                control.delete_all(api, [kind], storage.selector(root, "runner"))
            pods = api.list(PODS, storage.selector(root, "runner"))
            in_parallel(lambda pod: api.delete(pod, grace=1), pods)
            return all(map(is_stranded, pods))

        def delete_child(child: Object) -> None:
            with suppress(JobNotFoundError):
                self._jobs().delete(labels_of(child)[keys.JOB], purge=purge)

        control.wait_until(runner_is_gone, 60, f"The runner of {name} was told to end, and has not.")
        for kind in set(storage.kinds_of(root)):
            in_parallel(delete_child, optional(partial(api.list, kind, selector)))
        api.delete(root)
        control.delete_all(api, [CONFIG_MAPS, SECRETS], selector)


def _accounts_of(step: Plan, mode: RunMode) -> list[Account]:
    return [*mode.accounts(), *([MODELS] if step.job.pod.service_account == MODELS.name else ())]
