"""Read the resources of Kubeflow's training, MPI and Spark operators, whose pods Oarlock wraps if it wrote them."""

import re
from collections.abc import Sequence

from oarlock.core.kubeflow import MPI_API_VERSION
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS, Object, name_of
from oarlock.runtime.kubernetes.operators.base import End, Operator, PodLabel, Replicas

_JOB_NAME = "training.kubeflow.org/job-name"


class TrainingOperator(Operator):
    """Reads the resources of Kubeflow's training operator and of its MPI operator."""

    suspends_in_spec = False

    def pod_labels(self, root: Object) -> list[PodLabel]:
        """Operators up to 1.3 set only the second, as batch Jobs do. Up to 1.4, an MPIJob's pods had the third."""
        name = name_of(root)
        return [
            PodLabel(_JOB_NAME, name),
            PodLabel("job-name", name, f"!{_JOB_NAME},!{keys.BATCH_JOB_NAME}"),
            PodLabel("mpi-job-name", name, f"!{_JOB_NAME}"),
        ]

    def find_pods(self, api: Api, root: Object) -> list[Object]:
        """One version of the operator has made them all, so the first label that finds any is enough."""
        lists = (self.own_pods(root, api.list(PODS, label.selector)) for label in self.pod_labels(root))
        return next(filter(None, lists), [])

    def owns(self, root: Object, pod: Object) -> bool:
        """The MPI operator's launcher belongs to a Job that the resource owns."""
        launcher = f"{root['metadata']['name']}-launcher" if root["apiVersion"] == MPI_API_VERSION else None
        owners = pod["metadata"].get("ownerReferences", ())
        return any(owner["uid"] == root["metadata"]["uid"] or owner["name"] == launcher for owner in owners)

    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas:
        found = {}
        for name in (pod["metadata"]["name"] for pod in pods):
            if re.fullmatch(rf"{re.escape(root['metadata']['name'])}-launcher(-\w+)?", name):
                found[name] = "launcher", 0
            elif named := re.search(r"-([a-z]+)-(\d+)$", name):
                found[name] = named[1], int(named[2])
        return found

    def end(self, root: Object) -> End | None:
        status = root.get("status") or {}
        true = {each["type"]: each for each in status.get("conditions") or () if each["status"] == "True"}
        if not (last := true.get("Succeeded") or true.get("Failed")):
            return None
        time, message = status.get("completionTime") or last.get("lastTransitionTime"), last.get("message", "")
        return End("Succeeded" in true, time, message, "deadline" in message)

    def has_picked_up(self, root: Object) -> bool:
        return bool((root.get("status") or {}).get("conditions"))


class SparkOperator(Operator):
    replaces_replicas = True

    def pod_labels(self, root: Object) -> list[PodLabel]:
        return [PodLabel("sparkoperator.k8s.io/app-name", name_of(root))]

    def owns(self, root: Object, pod: Object) -> bool:
        """Executors belong to the driver's pod."""
        submission = pod["metadata"]["labels"].get("sparkoperator.k8s.io/submission-id")
        return (root.get("status") or {}).get("submissionID") in (None, submission)

    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas:
        labels = {pod["metadata"]["name"]: pod["metadata"]["labels"] for pod in pods}
        ids = {
            name: str(each.get("spark-exec-id", ""))
            for name, each in labels.items()
            if each.get("spark-role") == "executor"
        }
        found = {name: ("executor", at) for at, name in enumerate(sorted(ids, key=lambda name: ids[name].zfill(12)))}
        return found | {name: ("driver", 0) for name, each in labels.items() if each.get("spark-role") == "driver"}

    def end(self, root: Object) -> End | None:
        state, message = _spark_state(root)
        if state not in ("COMPLETED", "FAILED"):  # From any other, the operator goes on.
            return None
        return End(state == "COMPLETED", root["status"].get("terminationTime"), message, "deadline" in message)

    def has_picked_up(self, root: Object) -> bool:
        return bool(_spark_state(root)[0])

    def refusal(self, root: Object) -> str:
        state, message = _spark_state(root)
        return message if state == "SUBMISSION_FAILED" else ""


def _spark_state(root: Object) -> tuple[str, str]:
    state = (root.get("status") or {}).get("applicationState") or {}
    return state.get("state", ""), state.get("errorMessage", "")
