"""Read JobSets, and the TrainJobs that Kubeflow Trainer turns into JobSets of the same name."""

import re
from collections import defaultdict
from collections.abc import Sequence

from oarlock.core.kubeflow import JOBSET_API_VERSION, TRAINER_API_VERSION
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Kind, Object, annotations_of, condition, labels_of, name_of
from oarlock.runtime.kubernetes.operators.base import (
    End,
    PlainOperator,
    PodLabel,
    Replicas,
    count_of,
    gpus_in,
    gpus_of,
    numbered,
    status_of,
)
from oarlock.runtime.kubernetes.records import RoleLayout

_PREFIX = "jobset.sigs.k8s.io/"


class JobSetOperator(PlainOperator):
    """Each Job is a role: `workers` if its replicated job has just one, and else `workers-0`, `workers-1` and so on."""

    resource, job_kind = Kind(JOBSET_API_VERSION, "jobsets"), "jobset"
    failure_hint = "Check its events. With restartPolicy: Never, a pod that fails stays, and so does its log."

    def pod_labels(self, root: Object) -> list[PodLabel]:
        return [PodLabel(f"{_PREFIX}jobset-name", name_of(root))]

    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas:
        found, unindexed = {}, defaultdict(list)
        for pod in pods:
            if (index := annotations_of(pod).get(keys.COMPLETION_INDEX, "")).isdigit():
                found[name_of(pod)] = _role_of(pod), int(index)
            else:
                unindexed[_role_of(pod)].append(pod)
        for role, its_pods in unindexed.items():
            found |= numbered(role, its_pods)
        return found

    def roles(self, root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
        """The replicated jobs that decide success come first."""
        deciding = (root["spec"].get("successPolicy") or {}).get("targetReplicatedJobs") or ()
        roles, made = [], self.replicas(root, pods)
        for each in root["spec"].get("replicatedJobs") or ():
            spec, jobs = _job_spec(each), each.get("replicas", 1)
            size, serves = spec.get("completions") or spec.get("parallelism", 1), each["name"] not in deciding
            for name in (_role_name(each["name"], jobs, at) for at in range(jobs)):
                count = max(size, count_of(name, made))
                roles.append(RoleLayout(name, count, gpus_of(spec.get("template")), serves and bool(deciding)))
        return sorted(roles, key=lambda role: role.serves)

    def end(self, root: Object) -> End | None:
        if not (last := condition(root, "Completed", "Complete", "Failed")):
            return None
        timed_out = last.get("reason") == "DeadlineExceeded"
        return End(last["type"] != "Failed", last.get("lastTransitionTime"), last.get("message", ""), timed_out)

    def has_picked_up(self, root: Object) -> bool:
        return any(map(status_of(root).get, ("conditions", "replicatedJobsStatus", "jobsStatus")))

    def creates_pods_through(self, root: Object, kind: str, name: str) -> bool:
        if kind != "Job":
            return (kind, name) == ("JobSet", name_of(root))
        return any(re.fullmatch(rf"{re.escape(f'{name_of(root)}-{each}')}-\d+", name) for each in self._names(root))

    def starts_in_turns(self, root: Object) -> bool:
        if (root["spec"].get("startupPolicy") or {}).get("startupPolicyOrder") == "InOrder":
            return True
        return any(
            each.get("dependsOn") or _job_spec(each).get("completions", 1) > _job_spec(each).get("parallelism", 1)
            for each in root["spec"].get("replicatedJobs") or ()
        )

    def _names(self, root: Object) -> list[str]:
        """Return the names of the replicated jobs."""
        return [each["name"] for each in root["spec"].get("replicatedJobs") or ()]


class Trainer(JobSetOperator):
    """The replicated jobs are those of the TrainJob's runtime, so they are known from its status and its pods."""

    resource, job_kind = Kind(TRAINER_API_VERSION, "trainjobs"), "trainjob"

    def container(self, root: Object) -> str:
        return "node"

    def roles(self, root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
        trainer, made = root["spec"].get("trainer") or {}, self.replicas(root, pods)
        with_pods = {labels_of(pod).get(f"{_PREFIX}replicatedjob-name") for pod in pods}
        gpus = {name: 0 for name in self._names(root) if name not in with_pods}
        gpus |= {_role_of(pod): gpus_of(pod) for pod in pods}
        sizes = dict.fromkeys(gpus or ["node"], 1)
        if "node" in sizes:  # An MPI runtime may count its launcher as one of the nodes.
            sizes["node"] = max(trainer.get("numNodes", 1) - ("launcher" in sizes), 1)
            gpus["node"] = gpus.get("node") or gpus_in(trainer.get("resourcesPerNode"))
        return [
            RoleLayout(name, max(sizes[name], count_of(name, made)), gpus[name], name == "node" and "launcher" in sizes)
            for name in sorted(sizes, key=lambda name: (name != "launcher", name != "node", name))
        ]

    def starts_in_turns(self, root: Object) -> bool:
        return len(self._names(root)) > 1

    def _names(self, root: Object) -> list[str]:
        return [each["name"] for each in status_of(root).get("jobsStatus") or ()]


def _job_spec(replicated_job: Object) -> Object:
    return (replicated_job.get("template") or {}).get("spec") or {}


def _role_name(replicated_job: str, jobs: int, index: int | str) -> str:
    return replicated_job if jobs == 1 else f"{replicated_job}-{index}"


def _role_of(pod: Object) -> str:
    own = {key.removeprefix(_PREFIX): value for key, value in labels_of(pod).items() if key.startswith(_PREFIX)}
    jobs = own.get("replicatedjob-replicas", "")
    return _role_name(own.get("replicatedjob-name", "job"), int(jobs) if jobs.isdigit() else 1, own.get("job-index", 0))
