"""Read what a pod says about the replica that it runs, and stop a pod without losing its log."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from oarlock.core.reasons import Code, Reason
from oarlock.core.stack_groups import REPORT_PREFIX
from oarlock.core.stacks import Process, read_report
from oarlock.core.states import Cause, Disruption, State
from oarlock.runtime.kubernetes import keys, kueue
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import (
    Object,
    annotate,
    annotations_of,
    condition,
    created_at,
    is_being_deleted,
    labels_of,
    name_of,
    timestamp,
)
from oarlock.runtime.kubernetes.records import Layout, PodRun

POD_LOSSES = (Cause.DELETED, Cause.EVICTED, Cause.NODE_LOST)
"""These causes take the pod away, and its log with it."""

_NODE_PATIENCE = 15  # A deleted pod may outstay its grace period by this many seconds.
_NODE_LOSSES = ("DeletionByTaintManager", "DeletionByPodGC", "TaintManagerEviction")
_LOST_OUTPUT = "\noarlock: lost output: "
_NO_ANSWER = "it stopped answering, or was taken out of service"
# The first pattern that fits Kubernetes' reason and message, of a pod's condition or of an event, names the disruption.
_DISRUPTIONS = {
    r"^EvictionByEvictionAPI": Disruption.DRAIN,
    r"^(PreemptionByScheduler|Preempted)": Disruption.PREEMPTION,
    r"^WorkloadEvictedDueToPreempted": Disruption.QUEUE_PREEMPTION,
    r"^(Workload|NoMatchingWorkload|NotAdmitted)": Disruption.QUEUE_EVICTION,
    r"node shutdown|^NodeShutdown": Disruption.SHUTDOWN,
    r"low on resource: (ephemeral-storage|inodes)|DiskPressure": Disruption.DISK_PRESSURE,
    r"low on resource: memory|MemoryPressure": Disruption.MEMORY_PRESSURE,
    r"exceed(s|ed) (the|its) .*limit": Disruption.STORAGE_LIMIT,
}


def main_container(pod: Object, layout: Layout) -> str:
    """Return the name of the container that decides the replica's result, whatever its sidecars do."""
    names: list[str] = [container["name"] for container in pod["spec"]["containers"]]
    return layout.container if layout.container in names else names[0]


def is_unreachable(pod: Object) -> bool:
    """Return whether the pod's node is known not to answer."""
    if keys.UNREACHABLE in annotations_of(pod):
        return pod["status"].get("phase") not in ("Succeeded", "Failed")
    if pod["status"].get("phase") == "Pending":
        return (condition(pod, "DisruptionTarget") or {}).get("reason") in _NODE_LOSSES
    # Kubernetes marks the pods of such a node as not ready, and leaves their containers' condition as it was.
    unready = condition(pod, "Ready", status="False")
    return bool(unready and unready.get("reason") != "ReadinessGatesNotReady" and condition(pod, "ContainersReady"))


def is_stranded(pod: Object) -> bool:
    """Return whether the pod was told to end on a node that does not answer, so that it may never be seen to end."""
    if (is_being_deleted(pod) or keys.STOPPED in annotations_of(pod)) and is_unreachable(pod):
        return True
    return time.time() > (timestamp(pod["metadata"].get("deletionTimestamp")) or float("inf")) + _NODE_PATIENCE


def is_live(pod: Object) -> bool:
    """Return whether the pod may have a process, now or later."""
    return pod["status"].get("phase") not in ("Succeeded", "Failed") and not is_stranded(pod)


def is_held(pod: Object) -> bool:
    return {"name": keys.START_GATE} in pod["spec"].get("schedulingGates", ())


def stop_pod(api: Api, pod: Object, run: PodRun) -> Object:
    """Stop the pod gracefully, and return it. A deadline does that and, unlike deletion, leaves the log."""
    if is_being_deleted(pod):
        return pod
    if keys.STOPPED not in annotations_of(pod):
        has_ended = run.state in (State.SUCCEEDED, State.FAILED)  # Only sidecars are left, and its result stands.
        stopped = annotate({keys.STOPPED: "" if has_ended else str(int(time.time()))})
        pod = api.patch(pod, stopped | {"spec": {"activeDeadlineSeconds": 1}}) or pod
    if not pod["spec"].get("nodeName"):  # A deadline never fires on a pod that has no node.
        remove_pod(api, pod)
    return pod


def remove_pod(api: Api, pod: Object) -> None:
    """Delete a pod at once that has no node, or whose node does not answer. It then holds no name and no quota."""
    api.delete(pod, grace=0)
    kueue.let_go(api, pod)


def read_run(pod: Object, layout: Layout, blank: PodRun | None = None) -> PodRun:
    """Return the run in this pod. `blank` says which replica it belongs to, where that matters to the caller."""
    status, name = pod["status"], main_container(pod, layout)
    container: Object = next((each for each in status.get("containerStatuses", ()) if each["name"] == name), {})
    state = container.get("state", {})
    run = replace(blank or PodRun("", 0, 0), pod=name_of(pod), live=is_live(pod), held=is_held(pod))
    run.node, run.address, run.node_address = pod["spec"].get("nodeName"), status.get("podIP"), status.get("hostIP")
    run.restarts += container.get("restartCount", 0)
    if "running" in state:
        run.state, run.started_at = State.RUNNING, timestamp(state["running"].get("startedAt"))
    elif ended := state.get("terminated") or container.get("lastState", {}).get("terminated"):
        _read_exit(run, ended)
        if run.live and "waiting" in state:  # The kubelet is about to restart it.
            run.state = State.PENDING
    elif pod["status"].get("phase") == "Failed":
        run.state = State.FAILED
        _read_failed_start(run, status)
    _read_interference(run, pod, layout.is_wrapped(run.role))
    return run


def run_before_restart(pod: Object, layout: Layout, run: PodRun) -> PodRun | None:
    """Return how the training container last ended, if the kubelet has restarted it in its pod or is about to."""
    name, statuses = main_container(pod, layout), pod["status"].get("containerStatuses", ())
    ends = (
        each.get(key, {}).get("terminated")
        for each in statuses
        if each["name"] == name
        for key in ("state", "lastState")
    )
    if not run.live or not (ended := next(filter(None, ends), None)):
        return None
    _read_exit(earlier := replace(run, restarts=0), ended)
    return earlier


def _read_exit(run: PodRun, ended: Object) -> None:
    run.exit_code, run.tail = ended["exitCode"], without_stack_report(ended.get("message", ""))
    run.started_at, run.ended_at = timestamp(ended.get("startedAt")) or None, timestamp(ended.get("finishedAt"))
    run.state = State.FAILED if run.exit_code else State.SUCCEEDED
    if ended.get("reason") == "OOMKilled" and run.exit_code:
        run.cause = Cause.OUT_OF_MEMORY
    elif ended.get("reason") in ("StartError", "ContainerCannotRun"):
        run.cause, run.detail = Cause.SETUP, run.tail


def stacks_left_by(runs: Iterable[PodRun], pods: Mapping[Any, Object], layout: Layout) -> dict[str, list[Process]]:
    """Return each replica's processes, from the report that run.sh has put at the end of its termination message."""
    return {run.name: read_report(_termination_message(pods[run.pod], layout)) for run in runs if run.pod in pods}


def without_stack_report(message: str) -> str:
    """Return the end of the log in a termination message, without the notes that run.sh has put after it."""
    return message.partition(f"\n{REPORT_PREFIX}")[0].partition(_LOST_OUTPUT)[0].rstrip("\n")


def lost_output(pod: Object, layout: Layout) -> str | None:
    """Return the start of the path of a file that the replica wrote to an output folder which had no claim."""
    return _termination_message(pod, layout).partition(_LOST_OUTPUT)[2].partition("\n")[0] or None


def _termination_message(pod: Object, layout: Layout) -> str:
    name, statuses = main_container(pod, layout), pod["status"].get("containerStatuses", ())
    ends = (each.get("state", {}).get("terminated", {}) for each in statuses if each["name"] == name)
    return next((each.get("message", "") for each in ends), "")


def describe_container_exit(ended: Object) -> str:
    """Return the exit code of a terminated container, with the most telling line of its message."""
    lines = ended.get("message", "").splitlines()
    errors = [line for line in lines if line.startswith(("fatal:", "rsync"))] or lines[-1:]
    return ": ".join([f"exited with code {ended['exitCode']}", *errors[:1]])


def _read_failed_start(run: PodRun, status: Object) -> None:
    for container in status.get("initContainerStatuses", ()):
        if (ended := container["state"].get("terminated")) and ended["exitCode"]:
            _read_exit(run, ended)
            run.cause, run.failed_init_container = run.cause or Cause.SETUP, container["name"]
            run.detail = f"step {container['name']} {describe_container_exit(ended)}"
            return
    run.cause, run.detail = Cause.REJECTED, status.get("message", "")


def _read_interference(run: PodRun, pod: Object, is_wrapped: bool) -> None:
    """Whatever its exit code, a replica that something else ended has not succeeded."""
    metadata, status = pod["metadata"], pod["status"]
    deadline = timestamp(metadata.get("deletionTimestamp"))
    deleted = deadline and deadline - metadata.get("deletionGracePeriodSeconds", 0)
    disruption = condition(pod, "DisruptionTarget", kueue.EVICTION_CONDITION)
    is_lost = run.exit_code is None and is_stranded(pod) and is_unreachable(pod)
    if not is_lost and (stopped := annotations_of(pod).get(keys.STOPPED)):
        if not run.live or run.ended_at:
            run.state, run.cause, run.detail = State.STOPPED, None, ""
            run.ended_at = run.ended_at or float(stopped)
        return
    was_signalled = not is_wrapped and bool(deleted and deleted <= (run.ended_at or 0))
    if run.state is State.SUCCEEDED and not was_signalled:  # run.sh exits with 0 only if its command ended unprompted.
        return
    if (disruption and (deleted or not run.live)) or status.get("reason") in ("Evicted", "NodeShutdown"):
        read_disruption(run, disruption or status)
    elif is_lost:
        run.cause, run.detail = Cause.NODE_LOST, _NO_ANSWER
    elif status.get("reason") == "DeadlineExceeded" and keys.STOPPED not in annotations_of(pod):
        run.cause, run.detail = Cause.RUNNING_TIMEOUT, ""
    elif deleted and (run.live or run.exit_code in (None, 0, 137, 143)) and run.cause is not Cause.OUT_OF_MEMORY:
        run.cause, run.detail = Cause.DELETED, ""
    elif run.state is not State.FAILED:
        return
    told_to_end = deleted or float(annotations_of(pod).get(keys.STOPPED) or 0)
    run.state, run.ended_at = State.FAILED, run.ended_at or told_to_end or created_at(pod)


def read_disruption(run: PodRun, report: Object) -> None:
    """Set the run's cause from the `reason` and `message` of a condition, a status or an event that took it away."""
    reason, message = report.get("reason", ""), report.get("message", "")
    fitting = (each for pattern, each in _DISRUPTIONS.items() if re.search(pattern, f"{reason}: {message}"))
    run.disruption = next(fitting, None)
    run.cause = Cause.NODE_LOST if reason in _NODE_LOSSES or run.disruption is Disruption.SHUTDOWN else Cause.EVICTED
    run.detail = _NO_ANSWER if reason in _NODE_LOSSES else "" if run.disruption is Disruption.DRAIN else message.strip()


def as_stopped(run: PodRun) -> PodRun:
    """Reread a run of a job that is being ended on purpose, where a deleted pod is no fault of the replica's."""
    if run.cause is not Cause.DELETED:
        return run
    if run.live and run.exit_code is None:
        return replace(run, state=State.RUNNING if run.started_at else State.PENDING, cause=None, ended_at=None)
    return replace(run, state=State.STOPPED, cause=None)


def pending_reason(pod: Object) -> Reason | None:
    """Return why the pod has not started, if its own status says."""
    if unscheduled := condition(pod, "PodScheduled", status="False"):
        message = unscheduled.get("message", "").partition(" preemption:")[0]
        message = message.removesuffix(" no new claims to deallocate,").rstrip(".").removesuffix(". not found")
        message = re.sub(r"^0/\d+ nodes are available: (?=persistentvolumeclaim|pod has unbound)", "", message)
        is_our_gate = unscheduled.get("reason") == "SchedulingGated" and _has_no_other_gate(pod)
        return None if is_our_gate else Reason.of(Code.UNSCHEDULABLE, message=message)
    status = pod["status"]
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = container["state"].get("waiting", {})
        if "Image" in (reason := waiting.get("reason", "")):
            return Reason.of(Code.IMAGE_PULL, image=container["image"], message=waiting.get("message", reason))
        # Between its restarts, the kubelet may show a sidecar as terminated rather than as waiting.
        is_looping = reason == "CrashLoopBackOff" or container["state"].get("terminated", {}).get("exitCode")
        if is_looping and (ended := container.get("lastState", {}).get("terminated")):
            return Reason.of(Code.CRASH_LOOP, container=container["name"], exit=describe_container_exit(ended))
        if reason not in ("", "ContainerCreating", "PodInitializing"):
            return Reason.of(Code.CANNOT_START, message=waiting.get("message", reason))
    sidecars = [each["name"] for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy")]
    steps = (each for each in status.get("initContainerStatuses", ()) if each["name"] not in sidecars)
    return next(
        (Reason.of(Code.INITIALIZING, container=each["name"]) for each in steps if "running" in each["state"]), None
    )


def _has_no_other_gate(pod: Object) -> bool:
    """The condition outlasts the gate until the scheduler has looked at the pod, so no gate at all counts too."""
    return all(gate["name"] == keys.START_GATE for gate in pod["spec"].get("schedulingGates", ()))


def driver_made_runs(pods: Iterable[Object], layout: Layout) -> list[PodRun]:
    """Return the runs in the pods that a driver has created, which their labels identify."""
    serves, runs = {role.name: role.serves for role in layout.roles}, []
    for pod in pods:
        if role := labels_of(pod).get(keys.ROLE):
            index, attempt, restarts = (int(labels_of(pod)[key]) for key in (keys.INDEX, keys.ATTEMPT, keys.RESTARTS))
            run = read_run(pod, layout, PodRun(role, index, attempt, serves=serves[role]))
            run.restarts = restarts  # The kubelet also counts a container that it has lost as a restart.
            runs.append(run)
    return runs
