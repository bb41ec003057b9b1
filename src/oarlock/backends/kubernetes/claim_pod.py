"""Start a pod that mounts a job's claim, for as long as a client works with the files there."""

import copy
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.render.context import Helper
from oarlock.backends.kubernetes.render.folders import STORAGE
from oarlock.backends.kubernetes.render.helpers import NO_MESH, bare_helper_spec, helper_placement, identity_of
from oarlock.core.errors import BackendError
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.core.reasons import Code, Reason, describe
from oarlock.core.text import Notify, format_duration
from oarlock.formats.pod_writer import PodDraft, container_security, merge_into, pod_security
from oarlock.job.model import Job
from oarlock.runtime.kubernetes import keys, kueue
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    PODS,
    Object,
    annotations_of,
    labels_of,
    name_of,
    owner_reference,
)
from oarlock.runtime.kubernetes.pods import is_live, is_unreachable, pending_reason

_LIFETIME = 6 * 3600  # The pod ends by itself, in case the client dies before it can delete the pod.
_START_PATIENCE, _SILENT_SECONDS = 180, 10


def claim_pod(
    api: Api, objects: JobObjects, job: Job, helper: Helper, notify: Notify, *, may_write: bool
) -> AbstractContextManager[str]:
    """Give the pod's name. It runs in the job's folder or, if it may write, in the one that holds all jobs' folders."""
    return running(api, _pod(api, objects, job, helper, may_write), str(objects.layout.storage), notify)


@contextmanager
def running(api: Api, manifest: Object, claim: str, notify: Notify) -> Iterator[str]:
    """Create a pod that opens the claim, give its name once it runs, and then delete it."""
    pod = api.create(manifest)
    name, began, has_told = name_of(pod), time.monotonic(), False
    try:
        while pod["status"]["phase"] != "Running":
            reason, waited = _why_waiting(pod), time.monotonic() - began
            state = describe(reason) if reason else "has not started"
            problem = f"The pod that opens claim {claim} {state}."
            if waited > _START_PATIENCE or not is_live(pod) or (reason and _is_hopeless(reason)):
                hint = " Check OARLOCK_HELPER_IMAGE." if reason and reason.code is Code.IMAGE_PULL else ""
                raise BackendError(problem + hint)
            if waited > _SILENT_SECONDS and not has_told:
                notify(f"{problem} Waiting for up to {format_duration(_START_PATIENCE)}.")
                has_told = True
            time.sleep(0.15)
            pod = api.call("GET", api.path(PODS, name))
        yield name
    finally:
        api.delete(pod, grace=1)


def _why_waiting(pod: Object) -> Reason | None:
    if kueue.awaits_admission(pod):
        return Reason.of(Code.CANNOT_START, message=f"it waits in the queue {labels_of(pod).get(QUEUE_LABEL)}")
    return pending_reason(pod)


def _is_hopeless(reason: Reason) -> bool:
    """Return whether the pod lacks its image or, as Kubernetes says, its claim."""
    return reason.code is Code.IMAGE_PULL or '" not found' in reason.facts.get("message", "")


def _pod(api: Api, objects: JobObjects, job: Job, helper: Helper, may_write: bool) -> Object:
    """The pod is the lead replica's in all that may decide its access to the claim: account, user and annotations."""
    layout, config_map = objects.layout, api.call("GET", api.path(CONFIG_MAPS, objects.layout.id))
    own = job.roles[layout.roles[0].name].template
    lead = PodDraft(merge_into(copy.deepcopy(job.template or {}), own or {}), layout.container)
    spec = bare_helper_spec(helper, ["python3", "-c", f"import time; time.sleep({_LIFETIME})"]) | helper_placement(job)
    spec["securityContext"] = merge_into(lead.spec.get("securityContext", {}), pod_security(job.pod.run_as_user) or {})
    # The job's folder has the path that its replicas gave it, so that their absolute links still lead somewhere.
    folder = keys.STORAGE_ROOT if may_write else keys.storage_folder(layout.id)
    mount = {"name": "storage", "mountPath": STORAGE, "subPath": folder, "readOnly": not may_write}
    security = merge_into(identity_of(lead.main), container_security(job.pod.run_as_user))
    spec["containers"][0] |= {"workingDir": STORAGE, "volumeMounts": [mount]}
    spec["containers"][0]["securityContext"] = security | {"readOnlyRootFilesystem": True}
    spec |= {
        "serviceAccountName": job.pod.service_account or lead.spec.get("serviceAccountName"),
        "automountServiceAccountToken": False,
        **beside((pod for pod in objects.pods if labels_of(pod)[keys.PART] == "replica"), helper),
        "volumes": [{"name": "storage", "persistentVolumeClaim": {"claimName": layout.storage}}],
    }
    metadata = {
        "name": f"{layout.id}-reader-{os.urandom(3).hex()}",
        "labels": job.labels | labels_of(config_map) | {keys.PART: "reader"},
        "annotations": NO_MESH | job.annotations | annotations_of(lead.template),
        "ownerReferences": [owner_reference(config_map, controller=True)],
    }
    return merge_into({}, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def beside(users: Iterable[Object], helper: Helper) -> Object:
    """Return the fields that put a pod on the node of a running user of its claim, which may allow only one node."""
    if not (
        pod := next((each for each in users if each["status"]["phase"] == "Running" and not is_unreachable(each)), None)
    ):
        return {}
    if not helper.is_queued:  # This gets past the node's taints, but Kueue cannot queue a pod that has it.
        return {"nodeName": pod["spec"]["nodeName"]}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pod["spec"]["nodeName"]]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}, "tolerations": pod["spec"].get("tolerations")}
