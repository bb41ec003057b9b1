"""A cron whose runs are pipelines, as the `GroupRunner` that its pod and `cron run` use."""

import json
import time
from collections.abc import Mapping
from dataclasses import replace

from oarlock.core.groups import Child
from oarlock.core.reasons import Reason
from oarlock.core.workflows.record import Kind
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.cron_runs import CronRuns, cron_of
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, Object, annotations_of, labels_of
from oarlock.runtime.workflows.cluster import storage
from oarlock.runtime.workflows.cluster.site import stop_workflow


class PipelineRuns(CronRuns):
    run_label = keys.WORKFLOW

    def children(self) -> list[Child]:
        self._roots = {labels_of(root)[keys.WORKFLOW]: root for root in self._api.list(CONFIG_MAPS, self.selector)}
        heads = (storage.head_of(root) for root in self._roots.values() if not roots.abandoned_at(root))
        return [Child(head.created, head.name, head.state.finished) for head in heads]

    def release(self, name: str) -> None:
        if (root := self._roots.get(name)) and keys.SUBMITTING in annotations_of(root) and not roots.abandoned_at(root):
            storage.release(self._api, root)

    def stop(self, name: str, reason: Reason) -> None:
        stop_workflow(self._api, self._roots[name], reason)

    def _objects(self, name: str) -> list[Object]:
        objects: list[Object] = json.loads(self._template.text.replace(self._placeholder, name))
        objects[0]["data"][storage.HEAD_KEY] = replace(storage.head_of(objects[0]), created=time.time()).head()
        return objects


def runs_of(api: Api, cron_job: Object, secrets: Mapping[str, bytes]) -> CronRuns:
    """Return the runner for any cron."""
    return (PipelineRuns if cron_of(cron_job).kind == Kind.PIPELINE else CronRuns)(api, cron_job, secrets)
