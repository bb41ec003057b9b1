"""A workflow and its children in a cluster, as its runner sees them.

Two runners may be at work at once, as when a node is cut off or a client stops the workflow. Every save is conditional,
and a child's job is created held and released only once the record has it. So whatever either does, the other accepts.
"""

import json
import time
import zlib
from contextlib import closing
from functools import partial

from oarlock.core.errors import JobStateError
from oarlock.core.reasons import Reason
from oarlock.core.records import encode
from oarlock.core.workflows.binding import binding_of
from oarlock.core.workflows.record import ChildRecord, Workflow
from oarlock.core.workflows.rules import ObservedChild
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel
from oarlock.runtime.kubernetes.job_template import JobTemplate
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    PODS,
    Object,
    annotate,
    annotations_of,
    is_batch_job,
    kind_of,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.records import layout_of
from oarlock.runtime.kubernetes.watch import Watch
from oarlock.runtime.workflows.cluster import storage
from oarlock.runtime.workflows.cluster.child import ClusterChild
from oarlock.runtime.workflows.runner import ChangedError, NotItsTurnError, QuotaFullError, Runner
from oarlock.runtime.workflows.studies import Studies

_POLL_SECONDS = 2
_QUOTA_SECONDS = 5
_HOLD_SECONDS = 10**7  # A held child need not end by itself, since the workflow's root owns it.


def run_to_end(api: Api, root: Object, error: Reason | None = None) -> None:
    """Run the workflow's current round until it has finished, and then remove that round's runner."""
    with closing(ClusterSite(api, root)) as site:
        Runner(site, Studies(), error).run()
        site.remove_unwanted()
    if runner := api.get(DEPLOYMENTS, storage.runner_name(storage.head_of(root))):
        api.delete(runner)


def stop_workflow(api: Api, root: Object, reason: Reason) -> None:
    """The caller does the runner's work beside it, so that it does not depend on a runner that cannot start."""
    if not storage.head_of(root).state.finished:
        request = annotate({keys.STOPPED_REASON: encode(reason), keys.SUBMITTING: None})
        run_to_end(api, api.patch(root, request) or root)


class ClusterSite:
    def __init__(self, api: Api, root: Object) -> None:
        self._api, self._root, self._workflow = api, root, storage.record_of(api, root)
        self._round = self._workflow.round
        self._kinds = storage.kinds_of(root)
        self._children: dict[str, ClusterChild] = {}
        self._templates: dict[str, JobTemplate] = {}
        self._held: dict[str, Object] | None = None
        self._quota: tuple[float, str] = 0, ""
        selectors = dict.fromkeys(self._kinds, storage.selector(root)) | {CONFIG_MAPS: storage.selector(root, "record")}
        selectors[PODS] = f"{self._workflow.kind}={self._workflow.name},{keys.PART}=replica"
        self._watch = Watch(api, selectors, self._on_change)

    def close(self) -> None:
        self._watch.close()
        for child in self._children.values():
            child.close()

    def load(self) -> tuple[Workflow, Reason | None] | None:
        root = storage.find_root(self._api, self._workflow.name)
        if not root or root["metadata"]["uid"] != self._root["metadata"]["uid"]:
            return None
        if root["data"] != self._root["data"]:
            self._workflow = storage.record_of(self._api, root)
        self._root = root
        stop = roots.stop_reason(root) if keys.STOPPED_REASON in annotations_of(root) else None
        return (self._workflow, stop) if self._workflow.round == self._round else None

    def save(self, workflow: Workflow) -> None:
        try:
            root = storage.save_head(self._api, self._root, workflow)
        except ApiError as error:
            if error.code != 409:
                raise
            root = None
        if not root:
            raise ChangedError(f"{workflow.name} has changed.")
        self._root, self._workflow = root, workflow

    def save_page(self, number: int, text: str) -> None:
        storage.save_page(self._api, self._root, number, text)

    def observe(self, workflow: Workflow) -> dict[str, ObservedChild]:
        self.remove_unwanted()
        live = {child.name: child for child in workflow.live if child.exists}
        for name in self._children.keys() - live.keys():
            self._children.pop(name).close()
        seen = in_parallel(partial(self._observe, workflow), list(live.values()))
        return {name: child for name, child in zip(live, seen, strict=True) if child}

    def start(self, workflow: Workflow, child: ChildRecord) -> None:
        """After a crash or a refusal by the quota, doing this again creates what is missing."""
        if time.monotonic() < self._quota[0]:
            raise QuotaFullError(self._quota[1])
        siblings = [each.name for each in self._workflow.live if each.exists and each.step == child.step]
        if siblings and _could_starve_others(self._template(workflow, child).root):
            for name in (name for name in siblings if name not in self._children or self._children[name].lacks_pods):
                raise NotItsTurnError(f"{name} lacks pods.")
        root, *others = self._objects(workflow, child)
        try:
            created = self._api.create(storage.owned(self._root, roots.held(root, others, _HOLD_SECONDS)))
            self._held = (self._held or {}) | {child.name: created}
            roots.create_owned(self._api.create, created, others)
        except ApiError as error:
            if error.code in (403, 409) and "quota" in error.message:
                self._quota = time.monotonic() + _QUOTA_SECONDS, error.message.rpartition("forbidden: ")[2]
                raise QuotaFullError(self._quota[1]) from None
            if error.code >= 429 or error.code == 401:
                raise
            raise JobStateError(error.message) from None
        self.save(workflow)
        roots.release(self._api, self._held.pop(child.name), root)

    def stop(self, name: str, reason: Reason) -> None:
        if child := self._children.get(name):
            child.stop(reason)

    def wait(self) -> None:
        self._watch.wait(_POLL_SECONDS / 4 if any(child.stop_for for child in self._workflow.live) else _POLL_SECONDS)
        time.sleep(0.05)  # Changes come in bursts.

    def remove_unwanted(self) -> None:
        """Delete the held jobs that the record has given up on, which this runner or an earlier one has created."""
        if self._held is None:
            pages = (
                page for kind in set(self._kinds) for page in self._api.pages(kind, storage.selector(self._root), 50)
            )
            listed = (
                {"kind": page["kind"].removesuffix("List"), "apiVersion": page["apiVersion"]} | each
                for page in pages
                for each in page["items"]
            )
            self._held = {name_of(each): each for each in listed if keys.SUBMITTING in annotations_of(each)}
        if self._held.keys() - {child.name for child in self._workflow.live} and self.load():
            # The record is now newer than those jobs, so it has all that another runner may be starting.
            for name in self._held.keys() - {child.name for child in self._workflow.live}:
                root = self._api.get(kind_of(self._held[name]), name)
                if root and keys.SUBMITTING in annotations_of(root):
                    self._api.delete(root)
                del self._held[name]

    def _observe(self, workflow: Workflow, record: ChildRecord) -> ObservedChild | None:
        if record.name not in self._children:
            step = workflow.step(record.step)
            is_awaited = any(step.name in other.needs for other in workflow.steps)
            kind = self._kinds[workflow.steps.index(step)]
            self._children[record.name] = ClusterChild(
                self._api, record.name, kind, workflow.id, step.search, self._watch.wake, is_awaited=is_awaited
            )
        child = self._children[record.name]
        seen = child.observe()
        if child.root and keys.SUBMITTING in annotations_of(child.root) and not record.stop_for:
            child.root = roots.release(self._api, child.root, self._template(workflow, record).root)
        return seen

    def _on_change(self, item: Object) -> None:
        if child := self._children.get(labels_of(item).get(keys.JOB, "")):
            child.mark_changed()

    def _objects(self, workflow: Workflow, child: ChildRecord) -> list[Object]:
        """The kubelet expands $(NAME) in a pod's fields. A job with Kubernetes' conventions does so in its own."""
        into_json = binding_of(workflow, child).into_json

        def fill_stored_job(text: str) -> str:
            return into_json(text, is_expanded=json.loads(text).get("conventions") == "kubernetes")

        return self._template(workflow, child).objects(partial(into_json, is_expanded=True), fill_stored_job)

    def _template(self, workflow: Workflow, child: ChildRecord) -> JobTemplate:
        """Only the latest is kept, since each may hold a snapshot of the code."""
        if not (template := self._templates.get(child.step)):
            position = workflow.steps.index(workflow.step(child.step))
            try:
                template = JobTemplate(b"".join(storage.plan_pieces(self._api, workflow, position)))
            except zlib.error:
                raise JobStateError(
                    f"a Secret that holds its plan is missing: {workflow.id}.step-{position}-*"
                ) from None
            self._templates = {child.step: template}
        return template


def _could_starve_others(root: Object) -> bool:
    """Return whether jobs like this could each get some of their pods, and all wait for ever for the rest.

    A queue or an operator decides that for itself, and an elastic job starts with what it has.
    """
    if not is_batch_job(root) or (layout := layout_of(root)).queue or layout.elastic:
        return False
    return len(layout.replicas()) > 1 or labels_of(root["spec"]["template"])[keys.PART] == "driver"
