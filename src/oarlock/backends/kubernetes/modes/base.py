"""What every run mode provides."""

from __future__ import annotations

import re
from abc import abstractmethod
from typing import TYPE_CHECKING

from oarlock.backends.kubernetes import render
from oarlock.backends.kubernetes.observe.inventory import Inventory
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import JobFailure, ObservedState
from oarlock.backends.kubernetes.render.context import RenderContext, Renderer
from oarlock.core.errors import BackendError, InvalidJobError, JobStateError
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State
from oarlock.core.text import Notify
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.objects import Object, annotations_of
from oarlock.runtime.kubernetes.pods import stop_pod
from oarlock.runtime.kubernetes.records import Progress, progress_of

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.render.accounts import Account

OLDEST_KUBERNETES = (1, 31)
"""This is the first version in which a Job's success policy is on by default."""


class RunMode(Renderer):
    """A mode renders a plan (see `Renderer`), helps to submit it, reads it back, and stops and resumes it."""

    deletes_stopped_pods = True
    """Whether stopping or suspending a job makes a controller delete its pods, and their logs with them."""

    has_runner = False
    """Whether something of Oarlock's runs the job, and records its history. If not, clients do."""

    # Submitting.

    def served_version(self, inventory: Inventory, kind: str) -> str | None:
        """Return the API version in which the cluster serves the root, if that varies."""
        return None

    def check_cluster(self, inventory: Inventory, context: RenderContext, root: Object) -> None:
        """Refuse a cluster that lacks what the job needs."""
        api = inventory.api
        version, text = server_version(api)
        if version < OLDEST_KUBERNETES:
            oldest = ".".join(map(str, OLDEST_KUBERNETES))
            raise BackendError(
                f"Kubernetes {text} of {api.access.title} is too old: Oarlock needs {oldest}. "
                "Upgrade, or use --via operator."
            )
        if (kind := render.gang.group_kind(context)) and not api.call_unless_missing(
            "GET", f"/apis/{kind.api_version}"
        ):
            problem = (
                f"needs the PodGroup of {kind.api_version}, which the cluster lacks. Drop --gang, or check --scheduler."
            )
            raise InvalidJobError(("placement", "gang"), problem)

    def accounts(self) -> list[Account]:
        """Return the service accounts that the job needs in its namespace."""
        return []

    def later_pods(self, context: RenderContext, objects: list[Object]) -> list[Object]:
        """Return samples of the pods that the API server would not otherwise check at submission."""
        return []

    def after_submit(self, api: Api, root: Object, notify: Notify) -> None:
        """Warn of what can be seen only once the job exists."""

    # Reading.

    def observe(self, objects: JobObjects) -> ObservedState:
        progress = progress_of(objects.root)
        observed = self._read(objects, progress)
        observed.blames = dict(progress.blames)
        if abandoned_at := roots.abandoned_at(objects.root):
            observed.verdict, observed.is_over, observed.ended_at = State.FAILED, True, abandoned_at
            observed.attempt, observed.failed_attempts, observed.started_at = 0, [0], None
            observed.failure = JobFailure(Cause.SETUP, Reason(Code.SUBMIT_INTERRUPTED), ())
        if roots.is_stopped(objects.root) and observed.verdict is not State.SUCCEEDED:
            observed.verdict, observed.is_over, observed.failure = State.STOPPED, True, None
            observed.ended_at = float(annotations_of(objects.root)[keys.STOPPED])
            observed.failed_attempts = progress.failed_attempts
        return observed

    @abstractmethod
    def _read(self, objects: JobObjects, progress: Progress) -> ObservedState:
        """Work out the job's state, as it would be had nobody stopped it."""

    # Stopping, suspending and resuming.

    def stop_patch(self, objects: JobObjects) -> Object:
        return roots.stop_patch(objects.root, objects.layout.ttl)

    def suspend_patch(self, objects: JobObjects) -> Object:
        if roots.queue_of(objects.root):
            raise JobStateError(
                f"Job {objects.name} is in a queue and has no driver, so Kueue decides when it runs. It can be stopped."
            )
        return roots.suspend_patch(objects.root, True)

    def stop_pods(self, api: Api, objects: JobObjects, observed: ObservedState) -> None:
        """Stop the pods that no controller will, once the root says that the job has ended or is suspended."""

    @abstractmethod
    def resume(self, api: Api, objects: JobObjects, observed: ObservedState) -> None: ...


def stop_runs(api: Api, objects: JobObjects, observed: ObservedState) -> None:
    """Stop the live runs in a way that keeps their logs."""
    pods = objects.pods_by_name()
    live = [run for run in observed.runs if run.live and run.pod in pods]
    in_parallel(lambda run: stop_pod(api, pods[run.pod], run), live)


def server_version(api: Api) -> tuple[tuple[int, ...], str]:
    """Return the major and minor version of Kubernetes, and its whole version as text."""
    text = str(api.call("GET", "/version").get("gitVersion"))
    return tuple(map(int, re.findall(r"\d+", text)[:2])), text
