"""Read Volcano's Jobs, whose tasks are their roles."""

import re
from collections.abc import Sequence

from oarlock.core.kubeflow import VOLCANO_API_VERSION
from oarlock.runtime.kubernetes.objects import Kind, Object, is_owned_by, name_of
from oarlock.runtime.kubernetes.operators.base import End, PlainOperator, PodLabel, Replicas, gpus_of, status_of
from oarlock.runtime.kubernetes.records import RoleLayout


class VolcanoOperator(PlainOperator):
    resource, job_kind = Kind(VOLCANO_API_VERSION, "jobs"), "volcanojob"
    replaces_replicas = True  # Without a policy, a pod that fails ends nothing.
    waiting_events = ("PodGroupPending",)

    def pod_labels(self, root: Object) -> list[PodLabel]:
        return [PodLabel("volcano.sh/job-name", name_of(root))]

    def owns(self, root: Object, pod: Object) -> bool:
        return is_owned_by(pod, root)

    def replicas(self, root: Object, pods: Sequence[Object]) -> Replicas:
        named = (re.fullmatch(rf"{re.escape(name_of(root))}-(.+)-(\d+)", name_of(pod)) for pod in pods)
        return {each[0]: (each[1], int(each[2])) for each in named if each}

    def roles(self, root: Object, pods: Sequence[Object]) -> list[RoleLayout]:
        """The tasks whose end completes the job come first."""
        tasks = {task.get("name") or f"default{at}": task for at, task in enumerate(root["spec"].get("tasks") or ())}
        deciding = [name for name, task in tasks.items() if any(map(_completes_the_job, task.get("policies") or ()))]
        roles = (
            RoleLayout(name, task.get("replicas", 0), gpus_of(task.get("template")), name not in (deciding or tasks))
            for name, task in tasks.items()
        )
        return sorted(roles, key=lambda role: role.serves)

    def end(self, root: Object) -> End | None:
        state = status_of(root).get("state") or {}
        if (phase := state.get("phase")) not in ("Completed", "Failed", "Terminated", "Aborted"):
            return None
        return End(phase == "Completed", state.get("lastTransitionTime"), state.get("message") or f"the job is {phase}")

    def has_picked_up(self, root: Object) -> bool:
        return bool((status_of(root).get("state") or {}).get("phase"))

    def starts_in_turns(self, root: Object) -> bool:
        return any(task.get("dependsOn") for task in root["spec"].get("tasks") or ())

    def why_not_suspendable(self, root: Object) -> str:
        return "Volcano's Job has no field that suspends it"


def _completes_the_job(policy: Object) -> bool:
    events = (policy.get("event"), *(policy.get("events") or ()))
    return policy.get("action") == "CompleteJob" and "TaskCompleted" in events
