"""Say why a workflow's runner does not run, which the runner cannot record."""

from oarlock.backends.kubernetes.observe.pending import refusal
from oarlock.core.reasons import Code, Reason
from oarlock.core.workflows.record import Workflow
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import DEPLOYMENTS, PODS, Object, annotations_of, condition, is_being_deleted
from oarlock.runtime.kubernetes.pods import pending_reason
from oarlock.runtime.workflows.cluster import storage


def runner_problem(api: Api, root: Object, record: Workflow) -> Reason | None:
    if not (runner := api.get(DEPLOYMENTS, storage.runner_name(record))):
        if keys.SUBMITTING in annotations_of(root):
            return Reason(Code.SUBMIT_INTERRUPTED if roots.abandoned_at(root) else Code.SUBMITTING)
        now = storage.find_root(api, record.name)  # A runner removes itself once it has recorded the end.
        return Reason(Code.RUNNER_MISSING) if now and now["data"] == root["data"] else None
    if runner["status"].get("readyReplicas"):
        return None
    if failure := condition(runner, "ReplicaFailure"):
        return refusal(Code.RUNNER_REFUSED, failure.get("message", ""))
    pods = (pod for pod in api.list(PODS, storage.selector(root, "runner")) if not is_being_deleted(pod))
    if not (reason := next(filter(None, map(pending_reason, pods)), None)):
        return None
    return Reason(Code.HELPER_IMAGE_PULL if reason.code is Code.IMAGE_PULL else reason.code, reason.facts).about(
        "its runner"
    )
