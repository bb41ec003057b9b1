"""Stop, suspend, resume and delete jobs in a cluster."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.jobs import KubernetesJobs
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe.job_objects import OWNED_KINDS, JobObjects
from oarlock.core.errors import BackendError, JobStateError
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.core.states import State
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, in_parallel, optional
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    JOBS,
    PODS,
    Kind,
    Object,
    is_being_deleted,
    kind_of,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.pods import is_live, is_stranded, read_run
from oarlock.runtime.kubernetes.records import Layout, PodRun, deleted_runs_patch
from oarlock.runtime.kubernetes.saved_logs import MAX_SAVED_LOGS, LogSaver
from oarlock.runtime.kubernetes.watch import Watch


class KubernetesControl:
    def __init__(self, namespace: Namespace, jobs: KubernetesJobs) -> None:
        self._namespace, self._jobs = namespace, jobs

    def stop(self, name: str, grace: float | None) -> None:
        objects, _, status = self._jobs.snapshot(name)
        if not status.state.finished:
            self._halt(objects, modes.mode_of(objects).stop_patch(objects), grace)

    def suspend(self, name: str) -> None:
        objects, observed, _ = self._jobs.snapshot(name)
        if observed.is_over:
            return
        if QUEUE_LABEL in labels_of(objects.root):
            raise JobStateError(f"Job {name} is in a queue, where Kueue decides when it runs. It can be stopped.")
        if not observed.is_suspended or any(map(is_live, objects.pods)):
            self._halt(objects, modes.mode_of(objects).suspend_patch(objects), None)

    def resume(self, name: str) -> None:
        objects, observed, status = self._jobs.snapshot(name)
        if status.state is State.SUSPENDED:
            modes.mode_of(objects).resume(self._namespace.api, objects, observed)

    def delete(self, name: str) -> None:
        delete_job(self._namespace.api, self._namespace.inventory.find(name))

    def _halt(self, objects: JobObjects, patch: Object, grace: float | None) -> None:
        """Patch the root, and wait until no pod is live. Keep what is known of the pods that get deleted."""
        api, layout, mode, pods = self._namespace.api, objects.layout, modes.mode_of(objects), objects.pods_by_name()
        patience = max(layout.grace, grace or 0) + roots.STOP_MARGIN
        deleted = [run for run in mode.observe(objects).latest if run.pod in pods]
        if not mode.deletes_stopped_pods:  # Only deleting a pod can shorten its grace period.
            deleted = [run for run in deleted if run.live and grace is not None]
        with_logs = [run for run in deleted if run.started_at and objects.is_ours][:MAX_SAVED_LOGS]
        savers = [LogSaver(api, layout, pods[run.pod]) for run in with_logs]
        in_parallel(LogSaver.read, savers)
        followers = [threading.Thread(target=saver.follow, args=(patience,), daemon=True) for saver in savers]
        watch = Watch(api, {PODS: objects.pod_selector}, lambda pod: pods.update({name_of(pod): pod}))
        for follower in followers:
            follower.start()
        api.patch(objects.root, patch)

        def has_ended() -> bool:
            now = self._namespace.inventory.find(objects.name)
            live = [pod for pod in now.pods if is_live(pod) and labels_of(pod).get(keys.PART) != "reader"]
            if grace is None:
                mode.stop_pods(api, now, mode.observe(now))
            else:
                in_parallel(lambda pod: api.delete(pod, grace=max(math.ceil(grace), 1)), live)
            return not live

        try:
            wait_until(
                has_ended, patience, f"The pods of {objects.name} have not ended. Check their nodes, or its operator."
            )
            for follower in followers:
                follower.join(2)
            in_parallel(LogSaver.save, savers)
            if deleted and objects.is_ours and (root := api.get(kind_of(objects.root), name_of(objects.root))):
                api.patch(root, deleted_runs_patch(root, [_as_ended(run, pods[run.pod], layout) for run in deleted]))
        finally:
            watch.close()


def _as_ended(run: PodRun, last_seen: Object, layout: Layout) -> PodRun:
    if run.state in (State.SUCCEEDED, State.FAILED):
        return run
    last = read_run(last_seen, layout, run)
    return replace(run, state=State.STOPPED, exit_code=last.exit_code, ended_at=last.ended_at or time.time())


def delete_job(api: Api, objects: JobObjects) -> None:
    """Delete all of the job's objects now. The garbage collector would do most of this too, but in its own time."""
    api.delete(objects.root)
    if objects.is_ours:
        delete_all(api, [JOBS, *OWNED_KINDS], objects.pod_selector)
    else:  # Arena notes each job in a ConfigMap, and refuses the name while that exists.
        note = f"metadata.name={objects.name}-{objects.layout.kind}"
        in_parallel(api.delete, optional(lambda: api.list(CONFIG_MAPS, "createdBy=arena", fields=note)))

    def pods_are_gone() -> bool:
        left = _pods_left(api, objects)
        in_parallel(api.delete, [pod for pod in left if not is_being_deleted(pod)])
        return all(map(is_stranded, left))

    patience = objects.layout.grace + roots.STOP_MARGIN
    wait_until(pods_are_gone, patience, f"{objects.name} is deleted, but its pods have not ended.")


def delete_all(api: Api, kinds: list[Kind], selector: str) -> None:
    query = {"labelSelector": selector, "propagationPolicy": "Background"}
    in_parallel(lambda kind: optional(lambda: [api.call("DELETE", api.path(kind), query)]), kinds)


def _pods_left(api: Api, objects: JobObjects) -> list[Object]:
    if objects.is_ours:
        return api.list(PODS, objects.pod_selector)
    now = ((api.get(PODS, name_of(pod)), pod["metadata"]["uid"]) for pod in objects.pods)
    return [pod for pod, uid in now if pod and pod["metadata"]["uid"] == uid]


def wait_until(has_happened: Callable[[], bool], seconds: float, error: str) -> None:
    began = time.monotonic()
    while not has_happened():
        if time.monotonic() - began > seconds:
            raise BackendError(error)
        time.sleep(min(0.1 + (time.monotonic() - began) / 10, 1))
