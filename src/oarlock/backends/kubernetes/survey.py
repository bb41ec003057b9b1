"""Find out what a namespace does to new jobs and pods, and fit a plan, its run mode and its helpers to that."""

from typing import NamedTuple

from msgspec.structs import replace

from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.modes.base import RunMode
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.render import accounts
from oarlock.backends.kubernetes.render.context import Helper
from oarlock.backends.kubernetes.render.helpers import bare_helper_spec
from oarlock.core import reasons
from oarlock.core.errors import InvalidJobError
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.core.reasons import Code, Reason
from oarlock.core.text import Notify
from oarlock.job.plan import Plan
from oarlock.runtime.kubernetes import kueue, roots
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.objects import SERVICE_ACCOUNTS, Object

_OPENSHIFT = "security.openshift.io"
_QUEUE_FIELD = ("placement", "queue_name")


class Fit(NamedTuple):
    plan: Plan
    mode: RunMode
    helper: Helper


def fit(namespace: Namespace, plan: Plan, notify: Notify, *, must_keep_logs: bool = False) -> Fit:
    """Return how the plan is to run in this namespace. This creates nothing."""
    api, job = namespace.api, plan.job
    helper, default_queue = survey_helper(namespace)
    if helper.is_queued and not job.placement.queue_name:
        if not default_queue:
            raise InvalidJobError(
                _QUEUE_FIELD, "is missing, and Kueue starts no job here without one. Name a LocalQueue."
            )
        notify(f"Kueue puts every job of this namespace in a queue. This one waits in {default_queue!r}.")
        job = replace(job, placement=replace(job.placement, queue_name=default_queue))
        plan = replace(plan, job=job)
    mode = modes.choose_mode(plan, must_keep_logs=must_keep_logs)
    if queue := job.placement.queue_name:
        queues_pods = kueue.API_GROUP in namespace.inventory.api_groups and _queues_pods(api, helper, queue)
        if mode.has_runner and queues_pods is False:
            fix = reasons.hint(Reason(Code.NOT_QUEUED))
            problem = f"{mode.accounts()[0].purpose}, whose pods Kueue does not manage in this namespace. {fix}"
            raise InvalidJobError(_QUEUE_FIELD, problem)
        # A driver needs the helper image, which such a job did not. Its account shows that drivers run here.
        if queues_pods and api.get(SERVICE_ACCOUNTS, accounts.DRIVER.name):
            mode = modes.choose_mode(plan, prefers_driver=True)
    elif job.evaluation and not job.storage and _may_have_a_driver(api):
        mode = modes.choose_mode(plan, prefers_driver=True)  # Nothing else would keep its results without its pod.
    return Fit(plan, mode, helper)


def survey_helper(namespace: Namespace) -> tuple[Helper, str | None]:
    """Return how helper pods must be made here, and the queue that Kueue gives to jobs that name none."""
    groups, helper = namespace.inventory.api_groups, namespace.helper
    if _OPENSHIFT in groups:
        helper = helper._replace(user=None)
    if kueue.API_GROUP not in groups:
        return helper, None
    spec = {"template": {"spec": bare_helper_spec(helper, ["true"])}}
    job = _as_admitted(namespace.api, {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}, {})
    return (helper._replace(is_queued=True), roots.queue_of(job)) if job and job["spec"]["suspend"] else (helper, None)


def _queues_pods(api: Api, helper: Helper, queue: str) -> bool | None:
    """Return None if the namespace refuses the trial pod, which a quota may do for now."""
    trial = {"apiVersion": "v1", "kind": "Pod", "spec": bare_helper_spec(helper, ["true"])}
    pod = _as_admitted(api, trial, {QUEUE_LABEL: queue})
    return None if pod is None else kueue.is_managed(pod)


def _may_have_a_driver(api: Api) -> bool:
    role = accounts.DRIVER.objects()[0]
    return bool(api.get(SERVICE_ACCOUNTS, accounts.DRIVER.name) or _as_admitted(api, role, {}))


def _as_admitted(api: Api, item: Object, labels: dict[str, str]) -> Object | None:
    """Return the object as the namespace's webhooks would leave it, or None if it would be refused."""
    try:
        return api.create(item | {"metadata": {"name": "oarlock-trial", "labels": labels}}, dry_run=True)
    except ApiError as error:
        if error.code >= 429:
            raise
        return None
