"""Read what an operator has made of a custom resource: its pods, and how it ended."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.formats import spark
from oarlock.formats.kubeflow import API_VERSION, MPI_OPERATOR
from oarlock.job.schema import Data

API_VERSIONS = (API_VERSION, MPI_OPERATOR, spark.API_VERSION)
DEPLOYMENT_NAME = "(training|mpi|spark)-operator"
"""Matches those that the operators' own charts make."""


class End(NamedTuple):
    succeeded: bool
    time: str | None
    message: str


class Role(NamedTuple):
    name: str
    replicas: int
    gpus: int
    serves: bool


class TrainingOperator:
    """Also the MPI operator."""

    # Operators up to 1.3 set only the second, which batch Jobs set too. Up to 1.4, an MPIJob's pods had the third.
    pod_labels: tuple[str, ...] = ("training.kubeflow.org/job-name", "job-name", "mpi-job-name")
    replaces_replicas = False

    def owns(self, root: Data, pod: Data) -> bool:
        """The MPI operator's launcher belongs to a Job that the resource owns."""
        launcher = f"{root['metadata']['name']}-launcher" if root["apiVersion"] == MPI_OPERATOR else None
        owners = pod["metadata"].get("ownerReferences", ())
        return any(owner["uid"] == root["metadata"]["uid"] or owner["name"] == launcher for owner in owners)

    def roles(self, root: Data, pods: Sequence[Data]) -> list[Role]:
        """With the lead first."""
        from oarlock.frameworks import framework_for
        from oarlock.job import model

        framework = framework_for(root["kind"])
        written = (root.get("spec") or {}).get(framework.resource.replicas_field) or {}
        specs = {name.lower(): spec or {} for name, spec in written.items()}
        order = [*framework.roles, *specs]
        counts = {name: specs[name].get("replicas", 1) for name in sorted(specs, key=order.index)}
        job = model.Job(kind=framework.kind, roles={name: model.Role(replicas=n) for name, n in counts.items() if n})
        return [Role(name, counts[name], _gpus(specs[name]), framework.serves(job, name)) for name in job.roles]

    def replicas(self, root: Data, pods: Sequence[Data]) -> dict[str, tuple[str, int]]:
        """The role and index of each pod, by its name."""
        found = {}
        for name in (pod["metadata"]["name"] for pod in pods):
            if re.fullmatch(rf"{re.escape(root['metadata']['name'])}-launcher(-\w+)?", name):
                found[name] = "launcher", 0
            elif named := re.search(r"-([a-z]+)-(\d+)$", name):
                found[name] = named[1], int(named[2])
        return found

    def end(self, root: Data) -> End | None:
        status = root.get("status") or {}
        true = {each["type"]: each for each in status.get("conditions") or () if each["status"] == "True"}
        if not (last := true.get("Succeeded") or true.get("Failed")):
            return None
        return End(
            "Succeeded" in true, status.get("completionTime") or last.get("lastTransitionTime"), last.get("message", "")
        )

    def is_answered(self, root: Data) -> bool:
        return bool((root.get("status") or {}).get("conditions"))

    def trouble(self, root: Data) -> str:
        """Why it cannot create the pods, if the resource says."""
        return ""


class SparkOperator(TrainingOperator):
    pod_labels = ("sparkoperator.k8s.io/app-name",)
    replaces_replicas = True

    def owns(self, root: Data, pod: Data) -> bool:
        """Executors belong to the driver's pod."""
        submission = pod["metadata"]["labels"].get("sparkoperator.k8s.io/submission-id")
        return (root.get("status") or {}).get("submissionID") in (None, submission)

    def roles(self, root: Data, pods: Sequence[Data]) -> list[Role]:
        """Executors come and go, so those that there are count."""
        specs = {role: root["spec"].get(role) or {} for role in ("driver", "executor")}
        made = sum(role == "executor" for role, _ in self.replicas(root, pods).values())
        counts = {"driver": 1, "executor": made if pods else specs["executor"].get("instances", 1)}
        gpus = {role: (spec.get("gpu") or {}).get("quantity") or _gpus(spec) for role, spec in specs.items()}
        return [Role(role, count, gpus[role], role == "executor") for role, count in counts.items() if count]

    def replicas(self, root: Data, pods: Sequence[Data]) -> dict[str, tuple[str, int]]:
        labels = {pod["metadata"]["name"]: pod["metadata"]["labels"] for pod in pods}
        ids = {
            name: str(each.get("spark-exec-id", ""))
            for name, each in labels.items()
            if each.get("spark-role") == "executor"
        }
        found = {name: ("executor", at) for at, name in enumerate(sorted(ids, key=lambda name: ids[name].zfill(12)))}
        return found | {name: ("driver", 0) for name, each in labels.items() if each.get("spark-role") == "driver"}

    def end(self, root: Data) -> End | None:
        state, message = _spark_state(root)
        if state not in ("COMPLETED", "FAILED"):  # From any other, the operator goes on.
            return None
        return End(state == "COMPLETED", root["status"].get("terminationTime"), message)

    def is_answered(self, root: Data) -> bool:
        return bool(_spark_state(root)[0])

    def trouble(self, root: Data) -> str:
        state, message = _spark_state(root)
        return message if state == "SUBMISSION_FAILED" else ""


def operator_of(root: Data) -> TrainingOperator:
    return SparkOperator() if root["kind"] == spark.KIND else TrainingOperator()


def is_suspended(root: Data) -> bool:
    """Of a Job too."""
    return bool((root["spec"] if _suspends_in_spec(root) else root["spec"].get("runPolicy") or {}).get("suspend"))


def suspension(root: Data, suspend: bool) -> Data:
    """The change that suspends or resumes it."""
    return {"spec": {"suspend": suspend} if _suspends_in_spec(root) else {"runPolicy": {"suspend": suspend}}}


def _suspends_in_spec(root: Data) -> bool:
    return root["kind"] in ("Job", "CronJob", spark.KIND)


def _spark_state(root: Data) -> tuple[str, str]:
    state = (root.get("status") or {}).get("applicationState") or {}
    return state.get("state", ""), state.get("errorMessage", "")


def _gpus(spec: Data) -> int:
    containers = spec.get("template", {}).get("spec", {}).get("containers", [])
    counts = (str(each.get("resources", {}).get("limits", {}).get("nvidia.com/gpu", 0)) for each in containers)
    return sum(int(count) for count in counts if count.isdigit())
