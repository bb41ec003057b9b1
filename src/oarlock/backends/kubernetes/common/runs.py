"""Read what a pod says about the replica that it runs."""

import re
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.common.record import (
    ATTEMPT,
    INDEX,
    ROLE,
    STOPPED,
    TRY,
    Layout,
    Progress,
    Run,
    annotations,
    labels,
)

_NODE_PATIENCE = 15  # Seconds by which a deleted pod may outstay its grace period.
_NODE_LOSSES = ("DeletionByTaintManager", "DeletionByPodGC")


def moment(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def condition(item: Object, *types: str, status: str = "True") -> Object | None:
    conditions = (item.get("status") or {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] in types and each["status"] == status), None)


def main_container(pod: Object, layout: Layout) -> str:
    """Only this one decides, whatever sidecars do."""
    names: list[str] = [container["name"] for container in pod["spec"]["containers"]]
    return layout.container if layout.container in names else names[0]


def is_stranded(pod: Object) -> bool:
    """Whether it is on a node that no longer answers, and so will never be seen to end."""
    return time.time() > (moment(pod["metadata"].get("deletionTimestamp")) or float("inf")) + _NODE_PATIENCE


def is_live(pod: Object) -> bool:
    return pod["status"].get("phase") not in ("Succeeded", "Failed") and not is_stranded(pod)


def read_run(pod: Object, layout: Layout, blank: Run) -> Run:
    """`blank` says which replica the pod is."""
    status, name = pod["status"], main_container(pod, layout)
    container: Object = next((each for each in status.get("containerStatuses", ()) if each["name"] == name), {})
    state = container.get("state", {})
    run = replace(blank, pod=pod["metadata"]["name"], live=is_live(pod), node=pod["spec"].get("nodeName"))
    run.address, run.node_address = status.get("podIP"), status.get("hostIP")
    run.restarts += container.get("restartCount", 0)
    if "running" in state:
        run.state, run.started = "RUNNING", moment(state["running"].get("startedAt"))
    elif ended := state.get("terminated") or container.get("lastState", {}).get("terminated"):
        _read_end(run, ended)
        if run.live and "waiting" in state:  # The kubelet is about to restart it.
            run.state = "PENDING"
    elif not run.live:
        run.state = "FAILED"
        _read_failed_start(run, status)
    _read_interference(run, pod, layout.is_wrapped(run.role))
    return run


def _read_end(run: Run, ended: Object) -> None:
    run.code, run.tail = ended["exitCode"], ended.get("message", "")
    run.started, run.ended = moment(ended.get("startedAt")) or None, moment(ended.get("finishedAt"))
    run.state = "FAILED" if run.code else "SUCCEEDED"
    if ended.get("reason") == "OOMKilled" and run.code:
        run.cause = "OutOfMemory"
    elif ended.get("reason") in ("StartError", "ContainerCannotRun"):
        run.cause, run.detail = "SetupFailed", run.tail


def how_it_ended(ended: Object) -> str:
    lines = ended.get("message", "").splitlines()
    said = [line for line in lines if line.startswith(("fatal:", "rsync"))] or lines[-1:]
    return ": ".join([f"exited with code {ended['exitCode']}", *said[:1]])


def _read_failed_start(run: Run, status: Object) -> None:
    for step in status.get("initContainerStatuses", ()):
        if (ended := step["state"].get("terminated")) and ended["exitCode"]:
            _read_end(run, ended)
            run.cause, run.detail = run.cause or "SetupFailed", f"step {step['name']} {how_it_ended(ended)}"
            return
    run.cause, run.detail = "Rejected", status.get("message", "")


def _read_interference(run: Run, pod: Object, is_wrapped: bool) -> None:
    """Whatever its exit code, a replica that something else ended has not succeeded."""
    metadata, status = pod["metadata"], pod["status"]
    deadline = moment(metadata.get("deletionTimestamp"))
    deleted = deadline and deadline - metadata.get("deletionGracePeriodSeconds", 0)
    disruption = condition(pod, "DisruptionTarget")
    if annotations(pod).get(STOPPED):
        if not run.live or run.ended:
            run.state, run.cause, run.detail = "STOPPED", None, ""
            run.ended = run.ended or float(annotations(pod)[STOPPED])
        return
    was_told = not is_wrapped and bool(deleted and deleted <= (run.ended or 0))
    if run.state == "SUCCEEDED" and not was_told:  # The wrapper exits with 0 only if its command ended unprompted.
        return
    if (disruption and (deleted or not run.live)) or status.get("reason") == "Evicted":
        lost = disruption and disruption.get("reason") in _NODE_LOSSES
        run.cause, run.detail = "NodeLost" if lost else "Evicted", (disruption or status).get("message", "")
    elif status.get("reason") == "DeadlineExceeded" and STOPPED not in annotations(pod):
        run.cause, run.detail = "RunningTimeout", ""
    elif deleted and (run.live or run.code in (None, 0, 137, 143)) and run.cause != "OutOfMemory":
        run.cause, run.detail = "Deleted", ""
    elif run.state != "FAILED":
        return
    run.state, run.ended = "FAILED", run.ended or deleted or moment(metadata["creationTimestamp"])


def pod_waits_for(pod: Object) -> str:
    """Why a pod has not started, if its own status says."""
    if unscheduled := condition(pod, "PodScheduled", status="False"):
        message = (
            unscheduled.get("message", "").partition(" preemption:")[0].removesuffix(" no new claims to deallocate,")
        )
        message = re.sub(r"^0/\d+ nodes are available: (?=persistentvolumeclaim|pod has unbound)", "", message)
        return f"cannot be scheduled: {message.rstrip('.').removesuffix('. not found')}"
    status = pod["status"]
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = container["state"].get("waiting", {})
        if "Image" in (reason := waiting.get("reason", "")):
            return f"cannot get the image {container['image']}: {waiting.get('message', reason)}"
        # Between its restarts, the kubelet may show a sidecar as terminated rather than as waiting.
        is_looping = reason == "CrashLoopBackOff" or container["state"].get("terminated", {}).get("exitCode")
        if is_looping and (ended := container.get("lastState", {}).get("terminated")):
            return f"cannot start: its container {container['name']} keeps failing: {how_it_ended(ended)}"
        if reason not in ("", "ContainerCreating", "PodInitializing"):
            return f"cannot start: {waiting.get('message', reason)}"
    sidecars = [each["name"] for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy")]
    steps = (each for each in status.get("initContainerStatuses", ()) if each["name"] not in sidecars)
    running = [each["name"] for each in steps if "running" in each["state"]]
    return f"is at its step {running[0]}" if running else ""


def driven_runs(pods: Iterable[Object], layout: Layout) -> list[Run]:
    """The runs of the pods that a driver made."""
    serves = {role.name: role.serves for role in layout.roles}
    return [
        read_run(pod, layout, Run(role, int(on[INDEX]), int(on[ATTEMPT]), int(on[TRY]), serves[role]))
        for pod in pods
        if (role := (on := labels(pod)).get(ROLE))
    ]


def with_gone(runs: list[Run], progress: Progress) -> list[Run]:
    """Add the remembered runs. What was remembered stands, since a pod's last status forgets why it ended."""
    remembered = {run.pod: run for run in progress.gone}
    merged = [replace(remembered.pop(run.pod), live=run.live) if run.pod in remembered else run for run in runs]
    return [*remembered.values(), *merged]


def latest_runs(runs: Iterable[Run], layout: Layout, attempt: int, restarts: dict[str, int] | None = None) -> list[Run]:
    """One for each replica. One that has no pod yet, or is between two, is PENDING."""
    latest = {run.name: run for run in sorted(runs, key=lambda run: run.restarts) if run.attempt == attempt}
    result = []
    for role, index in layout.replicas():
        run = latest.get(f"{role.name}-{index}") or Run(role.name, index, attempt, serves=role.serves)
        if (restarts or {}).get(run.name, 0) > run.restarts:
            run = replace(run, state="PENDING")
        elif role.restart_policy == "Always" and run.state == "SUCCEEDED":
            run = replace(run, state="FAILED")
        result.append(run)
    return result
