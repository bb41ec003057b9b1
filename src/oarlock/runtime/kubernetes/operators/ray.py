"""Read KubeRay's RayJobs. Each has a cluster of a head and groups of workers, and a pod that submits the entrypoint."""

import re
from collections import defaultdict
from collections.abc import Sequence

from oarlock.core.kubeflow import RAY_API_VERSION
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Kind, Object, labels_of, name_of
from oarlock.runtime.kubernetes.operators.base import (
    End,
    PlainOperator,
    PodLabel,
    Replicas,
    count_of,
    gpus_of,
    numbered,
    status_of,
)
from oarlock.runtime.kubernetes.records import RoleLayout

_CLUSTER = "ray.io/cluster"
_HEAD, _SUBMITTER = "head", "submitter"


class RayOperator(PlainOperator):
    """The submitter is the lead, since its log has the entrypoint's output."""

    resource, job_kind = Kind(RAY_API_VERSION, "rayjobs"), "rayjob"
    replaces_replicas = True

    def pod_labels(self, root: Object) -> list[PodLabel]:
        submitter = PodLabel(keys.BATCH_JOB_NAME, name_of(root), f"!{keys.ID}")
        return [PodLabel(_CLUSTER, cluster), submitter] if (cluster := _own_cluster(root)) else [submitter]

    def owns(self, root: Object, pod: Object) -> bool:
        """Any batch Job may have the submitter's name, but KubeRay gives the real one this variable."""
        variables = (each["name"] for container in pod["spec"]["containers"] for each in container.get("env", ()))
        return super().owns(root, pod) and (_CLUSTER in labels_of(pod) or "RAY_JOB_SUBMISSION_ID" in variables)

    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas:
        by_role = defaultdict(list)
        for pod in pods:
            by_role[_role_of(pod)].append(pod)
        submitters = {name_of(pod): (_SUBMITTER, 0) for pod in by_role.pop(_SUBMITTER, ())}
        return submitters | {name: each for role in by_role for name, each in numbered(role, by_role[role]).items()}

    def roles(self, root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
        has_submitter = _mode(root) == "K8sJobMode"
        roles = [RoleLayout(_SUBMITTER, 1, 0, False)] if has_submitter else []
        if root["spec"].get("clusterSelector"):
            return roles or [RoleLayout(_SUBMITTER, 1, 0, False)]
        cluster, made = root["spec"].get("rayClusterSpec") or {}, self.replicas(root, pods)
        roles.append(RoleLayout(_HEAD, 1, gpus_of((cluster.get("headGroupSpec") or {}).get("template")), has_submitter))
        is_autoscaled = cluster.get("enableInTreeAutoscaling") and count_of(_HEAD, made)
        for group in cluster.get("workerGroupSpecs") or ():
            name, least = _group_role(group["groupName"]), group.get("minReplicas", 0)
            written = max(group.get("replicas", 0), least)
            bounded = least if is_autoscaled else min(written, group.get("maxReplicas", written))
            wanted = bounded * group.get("numOfHosts", 1)
            count = max(0 if group.get("suspend") else wanted, count_of(name, made))
            roles.append(RoleLayout(name, count, gpus_of(group.get("template")), True))
        return roles

    def container(self, root: Object) -> str:
        """In SidecarMode this container is in the head's pod."""
        return "ray-job-submitter"

    def end(self, root: Object) -> End | None:
        status = status_of(root)
        if status.get("jobDeploymentStatus") not in ("Complete", "Failed", "ValidationFailed"):
            return None
        result, message = status.get("jobStatus"), status.get("message", "")
        succeeded = status["jobDeploymentStatus"] == "Complete" and result == "SUCCEEDED"
        code = re.search(r"exit code (\d+)", message.partition("\n")[0]) if result == "FAILED" else None
        timed_out = status.get("reason") == "DeadlineExceeded"
        message = "Ray's job was stopped" if result == "STOPPED" else message
        return End(succeeded, status.get("endTime"), message, timed_out, int(code[1]) if code else None)

    def has_picked_up(self, root: Object) -> bool:
        return bool(status_of(root).get("jobDeploymentStatus"))

    def creates_pods_through(self, root: Object, kind: str, name: str) -> bool:
        return (kind, name) in (("RayCluster", _own_cluster(root)), ("Job", name_of(root)))

    def why_not_suspendable(self, root: Object) -> str:
        if root["spec"].get("clusterSelector"):
            return "KubeRay cannot suspend a RayJob that runs on an existing cluster"
        if not root["spec"].get("shutdownAfterJobFinishes"):
            return "KubeRay suspends only a RayJob that has shutdownAfterJobFinishes"
        if status_of(root).get("jobDeploymentStatus") == "Waiting":
            return "KubeRay cannot suspend a RayJob that waits for its entrypoint to be submitted"
        return ""


def _mode(root: Object) -> str:
    return root["spec"].get("submissionMode") or "K8sJobMode"


def _own_cluster(root: Object) -> str | None:
    """A cluster that the job only selects is shared with others, so its pods are not the job's."""
    return None if root["spec"].get("clusterSelector") else status_of(root).get("rayClusterName")


def _group_role(group: str) -> str:
    return f"{name}-group" if (name := group.lower()) in (_HEAD, _SUBMITTER) else name


def _role_of(pod: Object) -> str:
    labels = labels_of(pod)
    if _CLUSTER not in labels:
        return _SUBMITTER
    return _HEAD if labels.get("ray.io/node-type") == "head" else _group_role(labels.get("ray.io/group", ""))
