"""Read the resources that only Arena makes: its MPIJob, its TrainingJob, and the batch Job of an evaluation."""

import re
from collections.abc import Sequence
from dataclasses import replace

from oarlock.core.kubeflow import ARENA_MPI_API_VERSION, ARENA_TRAINING_API_VERSION
from oarlock.core.text import without_credentials
from oarlock.runtime.kubernetes.objects import JOBS, Kind, Object, condition, is_owned_by, job_end, labels_of, name_of
from oarlock.runtime.kubernetes.operators.base import (
    End,
    PlainOperator,
    PodLabel,
    Replicas,
    count_of,
    gpus_of,
    status_of,
)
from oarlock.runtime.kubernetes.records import Layout, RoleLayout

_EVALUATION_FIELDS = ("model_name", "model_version", "model_path", "dataset_path", "metrics_path")


class ArenaMpiOperator(PlainOperator):
    resource, job_kind = Kind(ARENA_MPI_API_VERSION, "mpijobs"), "mpijob"
    is_writable = False

    def pod_labels(self, root: Object) -> list[PodLabel]:
        return [PodLabel("mpi_job_name", name_of(root))]

    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas:
        return _launcher_and_workers(root, pods)

    def roles(self, root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
        spec = root["spec"]
        workers = spec.get("replicas") or count_of("worker", self.replicas(root, pods))
        return [RoleLayout("launcher", 1, 0, False), RoleLayout("worker", workers, gpus_of(spec.get("template")), True)]

    def end(self, root: Object) -> End | None:
        if (launcher := status_of(root).get("launcherStatus")) not in ("Succeeded", "Failed"):
            return None
        return End(launcher == "Succeeded", None, f"the launcher has {launcher.lower()}")

    def has_picked_up(self, root: Object) -> bool:
        return bool(status_of(root))

    def creates_pods_through(self, root: Object, kind: str, name: str) -> bool:
        return (kind, name) in (("Job", f"{name_of(root)}-launcher"), ("StatefulSet", f"{name_of(root)}-worker"))

    def why_not_suspendable(self, root: Object) -> str:
        return "Arena's MPIJob has no field that suspends it"


class ElasticTrainingOperator(PlainOperator):
    """Arena makes the same resource for an etjob and a deepspeedjob, and tells them apart by a label."""

    resource, job_kind = Kind(ARENA_TRAINING_API_VERSION, "trainingjobs"), "etjob"
    is_writable, replaces_replicas = False, True

    def pod_labels(self, root: Object) -> list[PodLabel]:
        return [PodLabel("training-job-name", name_of(root))]

    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas:
        """Scaling in may remove any worker, so those that are left are counted anew."""
        found = _launcher_and_workers(root, pods)
        workers = sorted((name for name in found if found[name][0] == "worker"), key=found.__getitem__)
        return found | {name: ("worker", at) for at, name in enumerate(workers)}

    def roles(self, root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
        specs, made = root["spec"].get("etReplicaSpecs") or {}, self.replicas(root, pods)
        launcher, worker = specs.get("launcher") or {}, specs.get("worker") or {}
        workers = count_of("worker", made) or worker.get("replicas", 1)
        return [
            RoleLayout("launcher", 1, gpus_of(launcher.get("template")), False),
            RoleLayout("worker", workers, gpus_of(worker.get("template")), True),
        ]

    def layout(self, root: Object, pods: Sequence[Object]) -> Layout:
        layout = super().layout(root, pods)
        return replace(layout, kind="deepspeedjob") if labels_of(root).get("app") == "deepspeedjob" else layout

    def end(self, root: Object) -> End | None:
        if (phase := status_of(root).get("phase")) not in ("Succeeded", "Failed"):
            return None
        last = condition(root, phase) or {}
        time = status_of(root).get("completionTime") or last.get("lastTransitionTime")
        return End(phase == "Succeeded", time, last.get("message") or f"the job has {phase.lower()}")

    def has_picked_up(self, root: Object) -> bool:
        return bool(status_of(root).get("phase"))

    def why_not_suspendable(self, root: Object) -> str:
        return "Arena's TrainingJob has no field that suspends it"


class ArenaEvaluation(PlainOperator):
    """This is a batch Job, so its operator is Kubernetes' own controller."""

    resource, job_kind = JOBS, "evaluatejob"
    is_writable = False
    label = f"app={job_kind}"

    def pod_labels(self, root: Object) -> list[PodLabel]:
        """The Job chooses its own selector, so its pods lack the labels that Kubernetes would add."""
        return [PodLabel("release", labels_of(root).get("release", name_of(root)), self.label)]

    def owns(self, root: Object, pod: Object) -> bool:
        return is_owned_by(pod, root)

    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas:
        return {name_of(pod): ("worker", 0) for pod in pods}

    def roles(self, root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
        return [RoleLayout("worker", 1, gpus_of(root["spec"]["template"]), False)]

    def layout(self, root: Object, pods: Sequence[Object]) -> Layout:
        """Only the container's variables say what is evaluated."""
        variables = root["spec"]["template"]["spec"]["containers"][0].get("env", ())
        values = {each["name"]: without_credentials(each["value"]) for each in variables if each.get("value")}
        fields = {field: values.get(field.upper()) for field in _EVALUATION_FIELDS}
        return replace(super().layout(root, pods), evaluation=fields | {"model_name": fields["model_name"] or "N/A"})

    def end(self, root: Object) -> End | None:
        if not (last := job_end(root)):
            return None
        succeeded, timed_out = (
            last["type"] in ("SuccessCriteriaMet", "Complete"),
            last.get("reason") == "DeadlineExceeded",
        )
        return End(succeeded, last.get("lastTransitionTime"), last.get("message", ""), timed_out)

    def has_picked_up(self, root: Object) -> bool:
        return True


def _launcher_and_workers(root: Object, pods: Sequence[Object]) -> Replicas:
    pattern = rf"{re.escape(name_of(root))}-(?:launcher.*|worker-(\d+))"
    named = (re.fullmatch(pattern, name_of(pod)) for pod in pods)
    return {each[0]: ("worker", int(each[1])) if each[1] else ("launcher", 0) for each in named if each}
