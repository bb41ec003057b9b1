"""Read what an operator has made of a custom resource: its pods, and how it ended."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.core.kubeflow import MPI_API_VERSION, SPARK_API_VERSION, SPARK_KIND, TRAINING_API_VERSION
from oarlock.runtime.kubernetes.objects import Object

API_VERSIONS = (TRAINING_API_VERSION, MPI_API_VERSION, SPARK_API_VERSION)
DEPLOYMENT_NAME = "(training|mpi|spark)-operator"
"""This pattern matches the Deployments that the operators' own charts make."""


class End(NamedTuple):
    succeeded: bool
    time: str | None
    message: str


class TrainingOperator:
    """Reads the resources of Kubeflow's training operator and of its MPI operator."""

    # Operators up to 1.3 set only the second, which batch Jobs set too. Up to 1.4, an MPIJob's pods had the third.
    pod_labels: tuple[str, ...] = ("training.kubeflow.org/job-name", "job-name", "mpi-job-name")
    replaces_replicas = False

    def owns(self, root: Object, pod: Object) -> bool:
        """The MPI operator's launcher belongs to a Job that the resource owns."""
        launcher = f"{root['metadata']['name']}-launcher" if root["apiVersion"] == MPI_API_VERSION else None
        owners = pod["metadata"].get("ownerReferences", ())
        return any(owner["uid"] == root["metadata"]["uid"] or owner["name"] == launcher for owner in owners)

    def replicas(self, root: Object, pods: Sequence[Object]) -> dict[str, tuple[str, int]]:
        """Return the role and index of each pod, by the pod's name."""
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
        return End(
            "Succeeded" in true, status.get("completionTime") or last.get("lastTransitionTime"), last.get("message", "")
        )

    def has_picked_up(self, root: Object) -> bool:
        return bool((root.get("status") or {}).get("conditions"))

    def refusal(self, root: Object) -> str:
        """Return why the operator cannot create the pods, if the resource says so."""
        return ""


class SparkOperator(TrainingOperator):
    pod_labels = ("sparkoperator.k8s.io/app-name",)
    replaces_replicas = True

    def owns(self, root: Object, pod: Object) -> bool:
        """Executors belong to the driver's pod."""
        submission = pod["metadata"]["labels"].get("sparkoperator.k8s.io/submission-id")
        return (root.get("status") or {}).get("submissionID") in (None, submission)

    def replicas(self, root: Object, pods: Sequence[Object]) -> dict[str, tuple[str, int]]:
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
        return End(state == "COMPLETED", root["status"].get("terminationTime"), message)

    def has_picked_up(self, root: Object) -> bool:
        return bool(_spark_state(root)[0])

    def refusal(self, root: Object) -> str:
        state, message = _spark_state(root)
        return message if state == "SUBMISSION_FAILED" else ""


def operator_of(root: Object) -> TrainingOperator:
    return SparkOperator() if root["kind"] == SPARK_KIND else TrainingOperator()


def _spark_state(root: Object) -> tuple[str, str]:
    state = (root.get("status") or {}).get("applicationState") or {}
    return state.get("state", ""), state.get("errorMessage", "")
