"""Stop, suspend, resume and delete jobs in a cluster."""

import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.jobs import KubernetesJobs
from oarlock.backends.kubernetes.modes.base import stop_runs
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe.job_objects import OWNED_KINDS, JobObjects
from oarlock.core.errors import BackendError, JobStateError
from oarlock.core.states import State
from oarlock.core.text import join_words
from oarlock.job.status import JobStatus
from oarlock.runtime.kubernetes import history, keys, roots
from oarlock.runtime.kubernetes.api import Api, in_parallel, optional
from oarlock.runtime.kubernetes.objects import (
    CLAIMS,
    CONFIG_MAPS,
    JOBS,
    PODS,
    Kind,
    Object,
    annotate,
    is_being_deleted,
    kind_of,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.operators import plain_operator_of
from oarlock.runtime.kubernetes.pods import is_live, is_stranded, is_unreachable, remove_pod
from oarlock.runtime.kubernetes.saved_logs import MAX_SAVED_LOGS, LogEnd, save_logs, silent_nodes
from oarlock.runtime.kubernetes.watch import Watch

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.claim_editor import EditClaim


class KubernetesControl:
    def __init__(self, namespace: Namespace, jobs: KubernetesJobs, edit_claim: "EditClaim") -> None:
        self._namespace, self._jobs, self._edit_claim = namespace, jobs, edit_claim

    def stop(self, name: str, grace: float | None) -> None:
        objects, observed, status = self._jobs.snapshot(name)
        if not status.state.finished:
            self._halt(objects, modes.mode_of(objects).stop_patch(objects), grace)
        elif not any(run.live for run in observed.runs):
            return
        elif plain_operator_of(objects.root) and not roots.is_stopped(objects.root):  # It would only replace them.
            self._namespace.notify(
                f"{name} has finished, and its operator keeps pods. To end them: oarlock delete {name}"
            )
        else:  # An operator leaves pods running when its job has ended.
            self._wait_for_pods(
                objects, grace, set(), lambda now: stop_runs(self._namespace.api, now, modes.observe(now))
            )

    def suspend(self, name: str) -> None:
        objects, observed, _ = self._jobs.snapshot(name)
        if not observed.is_over and (not observed.is_suspended or any(map(is_live, objects.pods))):
            self._halt(objects, modes.mode_of(objects).suspend_patch(objects), None)

    def resume(self, name: str) -> None:
        objects, observed, status = self._jobs.snapshot(name)
        if status.state is State.SUSPENDED:
            modes.mode_of(objects).resume(self._namespace.api, objects, observed)

    def scale(self, name: str, replicas: int) -> None:
        api, (objects, observed, _) = self._namespace.api, self._jobs.snapshot(name)
        if not (role := objects.layout.scaled_role):
            raise JobStateError(f"Job {name} has no driver that can scale it. Submit it again, without --via operator.")
        if objects.layout.queue or roots.queue_of(objects.root):
            raise JobStateError(f"Job {name} is in a queue, which admitted it at its size. Submit it without one.")
        api.patch(objects.root, annotate({keys.SIZE: str(replicas)}))
        pods = objects.pods_by_name()
        for run in [run for run in observed.latest if run.live and run.pod in pods][:1]:  # Its driver watches pods.
            api.patch(pods[run.pod], annotate({keys.SIZE: str(replicas)}))

        def has_shrunk() -> bool:
            now = self._namespace.inventory.find(name)
            size = next(each.replicas for each in now.layout.roles if each.name == role)
            return not any(run.live and run.role == role and run.index >= size for run in modes.observe(now).runs)

        wait_until(has_shrunk, _patience(objects), f"{name} is scaled, but the pods that it loses have not ended yet.")

    def delete(self, name: str, *, purge: bool = False) -> None:
        objects = self._namespace.inventory.find(name)
        if purge and objects.layout.storage:
            self._purge(objects)
        self._tell_of(delete_job(self._namespace.api, objects), name)

    def _purge(self, objects: JobObjects) -> None:
        """The job stays until its folder has gone, since nothing else knows which folder is its own."""
        if optional(lambda: [self._namespace.api.get(CLAIMS, str(objects.layout.storage))]) == [None]:
            self._namespace.notify(f"There is no claim {objects.layout.storage}, so there is nothing to purge.")
            return
        self.stop(objects.name, None)
        try:
            with self._edit_claim(self._namespace.inventory.find(objects.name)) as claim:
                claim.remove(objects.layout.id)
        except (BackendError, JobStateError) as error:
            raise BackendError(
                f"{error} Job {objects.name} is not deleted. Try again, or leave out --purge to keep its folder."
            ) from None

    def mark(self, job: JobStatus, labels: dict[str, str], annotations: dict[str, str]) -> None:
        for objects in self._namespace.inventory.look_for(job.name):
            if job.uid in (objects.layout.id, objects.root["metadata"]["uid"]):
                self._namespace.api.patch(objects.root, {"metadata": {"labels": labels, "annotations": annotations}})

    def _halt(self, objects: JobObjects, patch: Object, grace: float | None) -> None:
        """Patch the root, and wait until no pod is live. Keep what is known of the pods that get deleted."""
        api, layout, mode, pods = self._namespace.api, objects.layout, modes.mode_of(objects), objects.pods_by_name()
        deleted = [run for run in mode.observe(objects).latest if run.pod in pods]
        if not mode.deletes_stopped_pods:  # Only deleting a pod can shorten its grace period.
            deleted = [run for run in deleted if run.live and grace is not None]
        with_logs = [run for run in deleted if run.started_at and objects.is_ours][:MAX_SAVED_LOGS]
        ends = in_parallel(lambda run: LogEnd(api, layout, pods[run.pod]).read(), with_logs)
        silent = {str(run.node) for run, end in zip(with_logs, ends, strict=True) if not end.node_answers}
        patience = _patience(objects, grace)
        followers = [threading.Thread(target=end.follow, args=(patience,), daemon=True) for end in ends]
        watch = Watch(api, {PODS: objects.pod_selector}, lambda pod: pods.update({name_of(pod): pod}))
        try:
            for follower in followers:
                follower.start()
            api.patch(objects.root, patch)
            roots.leave_queue(api, objects.root)
            self._wait_for_pods(objects, grace, silent, lambda now: mode.stop_pods(api, now, mode.observe(now)))
            for follower in followers:
                follower.join(2)
            save_logs(api, layout, {end.pod: end.content() for end in ends if end.content()})
            if deleted and objects.is_ours:
                history.record_stopped(api, objects.root, [(run, pods[run.pod]) for run in deleted])
        finally:
            watch.close()

    def _wait_for_pods(
        self, objects: JobObjects, grace: float | None, silent: set[str], stop: Callable[[JobObjects], None]
    ) -> None:
        """Call `stop`, or with a grace period delete the pods, until none is live on a node that answers."""
        api, nodes = self._namespace.api, _SilentNodes(self._namespace.api, silent)

        def has_ended() -> bool:
            now = self._namespace.inventory.find(objects.name)
            pods = [pod for pod in now.pods if labels_of(pod).get(keys.PART) != "reader"]
            if now.pod_selector != objects.pod_selector:  # A resource may forget its pods before they have gone.
                pods += api.list(PODS, objects.pod_selector)
            live = list(filter(is_live, pods))
            if grace is None:
                stop(now)
            else:
                in_parallel(lambda pod: api.delete(pod, grace=max(math.ceil(grace), 1)), live)
            in_parallel(lambda pod: remove_pod(api, pod), list(filter(is_stranded, pods)))  # They would hold quota.
            unmarked = [pod for pod in nodes.pods_on_them(pods) if not is_unreachable(pod)]
            in_parallel(lambda pod: api.patch(pod, annotate({keys.UNREACHABLE: "true"})), unmarked)
            return not live

        problem = f"The pods of {objects.name} have not ended. Check their nodes, or its operator."
        wait_until(has_ended, _patience(objects, grace), problem)
        self._tell_of(nodes.names, objects.name)

    def _tell_of(self, silent_nodes: set[str], name: str) -> None:
        if silent_nodes:
            self._namespace.notify(
                f"There is no answer from node {join_words(sorted(silent_nodes), most=6)}. "
                f"Whatever of {name} still runs there is ended when the node comes back."
            )


class _SilentNodes:
    """Finds the nodes on which pods will not be seen to end. It asks only once the pods have had a moment."""

    def __init__(self, api: Api, known: set[str]) -> None:
        self._api, self.names = api, known
        self._ask_at = time.monotonic() + 1

    def pods_on_them(self, pods: list[Object]) -> list[Object]:
        unfinished = [pod for pod in pods if pod["status"].get("phase") not in ("Succeeded", "Failed")]
        self.names |= {pod["spec"]["nodeName"] for pod in unfinished if is_unreachable(pod)}
        if time.monotonic() > self._ask_at:
            self.names |= silent_nodes(self._api, [pod for pod in unfinished if _node(pod) not in self.names])
            self._ask_at = time.monotonic() + 5
        return [pod for pod in unfinished if _node(pod) in self.names]


def _node(pod: Object) -> str | None:
    node: str | None = pod["spec"].get("nodeName")
    return node


def _patience(objects: JobObjects, grace: float | None = None) -> float:
    return max(objects.layout.grace, grace or 0) + roots.STOP_MARGIN


def delete_job(api: Api, objects: JobObjects) -> set[str]:
    """Delete all of the job's objects now, and return the nodes that did not answer.

    The garbage collector would do most of this too, but in its own time.
    """
    nodes = _SilentNodes(api, set())
    api.delete(objects.root)
    if objects.is_ours:
        delete_all(api, [JOBS, *OWNED_KINDS], objects.own_selector)
    else:
        delete_arenas_note(api, objects.name, objects.layout.kind)

    def pods_are_gone() -> bool:
        left = _pods_left(api, objects)
        in_parallel(api.delete, [pod for pod in left if not is_being_deleted(pod)])
        hopeless = [*nodes.pods_on_them(left), *(pod for pod in left if is_stranded(pod) or not _node(pod))]
        in_parallel(lambda pod: remove_pod(api, pod), hopeless)
        return all(map(is_stranded, left))

    wait_until(pods_are_gone, _patience(objects), f"{objects.name} is deleted, but its pods have not ended.")
    if objects.root["metadata"].get("finalizers") and plain_operator_of(objects.root):  # Until then, it has its name.
        problem = f"{objects.name} is deleted, but its operator has not let it go. Check that the operator runs."
        wait_until(lambda: not _still_there(api, [objects.root]), _patience(objects), problem)
    return nodes.names


def delete_arenas_note(api: Api, name: str, kind: str) -> None:
    """Arena notes each job and cron in a ConfigMap, and refuses the name while that exists."""
    notes = optional(lambda: api.list(CONFIG_MAPS, "createdBy=arena", fields=f"metadata.name={name}-{kind}"))
    in_parallel(api.delete, notes)


def delete_all(api: Api, kinds: list[Kind], selector: str) -> None:
    query = {"labelSelector": selector, "propagationPolicy": "Background"}
    in_parallel(lambda kind: optional(lambda: [api.call("DELETE", api.path(kind), query)]), kinds)


def _pods_left(api: Api, objects: JobObjects) -> list[Object]:
    return api.list(PODS, objects.pod_selector) if objects.has_our_pods else _still_there(api, objects.pods)


def _still_there(api: Api, items: list[Object]) -> list[Object]:
    now = ((api.get(kind_of(item), name_of(item)), item["metadata"]["uid"]) for item in items)
    return [item for item, uid in now if item and item["metadata"]["uid"] == uid]


def wait_until(has_happened: Callable[[], bool], seconds: float, error: str) -> None:
    began = time.monotonic()
    while not has_happened():
        if time.monotonic() - began > seconds:
            raise BackendError(error)
        time.sleep(min(0.1 + (time.monotonic() - began) / 10, 1))
