"""Start and prune a cron's runs, from its tick's pod or from a client.

A cron keeps the objects of one whole job, under a blank name. A run is those objects under its own.
"""

import base64
import json
import os
import time
import zlib
from contextlib import suppress
from dataclasses import replace

from oarlock.backends.kubernetes.common import record, roots
from oarlock.backends.kubernetes.common.api import JOBS, PODS, Api, Object, in_parallel, kind_of
from oarlock.backends.kubernetes.common.record import annotations, labels
from oarlock.backends.kubernetes.common.runs import condition, is_live, moment
from oarlock.core.cron import Cron, Run, blank_name, replaced_by
from oarlock.core.errors import BackendError, JobStateError
from oarlock.formats.operated import is_suspended, operator_of

_SPARE_SECONDS = 45
_ABANDONED = 300  # Seconds after which a run that is still being created never will be.


def cron_of(alarm: Object) -> Cron:
    """From its CronJob, which kubectl may have suspended."""
    try:
        cron = Cron.decode(annotations(alarm)[record.CRON])
    except (ValueError, LookupError, TypeError):
        name = alarm["metadata"]["name"]
        raise BackendError(
            f"The {record.CRON} annotation of CronJob {name} is damaged. Delete it with kubectl."
        ) from None
    return replace(cron, suspended=is_suspended(alarm), created=moment(alarm["metadata"]["creationTimestamp"]) or 0)


def save(api: Api, alarm: Object, cron: Cron) -> None:
    api.patch(alarm, record.annotate({record.CRON: cron.encode()}))


class Runs:
    def __init__(self, api: Api, cron: Cron, packed: bytes) -> None:
        self._api, self._cron, self._blank = api, cron, zlib.decompress(packed).decode()
        self._root: Object = json.loads(self._blank)[0]
        self.kind = kind_of(self._root)
        self.selector = f"{record.CRON}={cron.name},{record.JOB}"

    def roots(self) -> dict[Run, Object]:
        found = (root for kind in {JOBS, self.kind} for root in self._api.list(kind, self.selector))
        return {
            Run(record.layout_of(root).created or 0, labels(root)[record.JOB], _is_over(root)): root for root in found
        }

    def make_way(self, name: str) -> None:
        """Apply the concurrency policy for a run of that name."""
        others = {run: root for run, root in self.roots().items() if run.name != name}
        for run in [run for run in others if record.UNFINISHED in annotations(others[run])]:
            if time.time() - run.created > _ABANDONED:
                self._api.delete(others.pop(run))
        doomed = self._cron.to_stop(list(others))
        in_parallel(lambda root: self._stop(root, name), [root for run, root in others.items() if run.name in doomed])
        self._cron.check_deadline(time.time())

    def create(self, name: str) -> Object:
        """Its root is held until `release`. After an interruption, doing it again makes what is missing."""
        root, *owned = self._objects(name)
        created = self._api.create(roots.held(root))
        try:
            roots.create_owned(self._api.create, created, owned)
        except BackendError:
            with suppress(BackendError):
                self._api.delete(created)
            raise
        return created

    def release(self, root: Object) -> None:
        if record.UNFINISHED in annotations(root):
            roots.release(self._api, root, suspended=is_suspended(self._root))

    def prune(self) -> list[Run]:
        """Returns those that are left."""
        found = self.roots()
        doomed = self._cron.to_delete(list(found))
        in_parallel(self._api.delete, [root for run, root in found.items() if run.name in doomed])
        return [run for run in found if run.name not in doomed]

    def _objects(self, name: str) -> list[Object]:
        blank = blank_name(self._cron.name)
        objects: list[Object] = json.loads(self._blank.replace(blank, name))
        notes = objects[0]["metadata"]["annotations"]
        notes[record.LAYOUT] = record.encode(replace(record.layout_of(objects[0]), created=round(time.time(), 3)))
        for data in (each["data"] for each in objects if each["kind"] == "Secret"):
            for key in data.keys() & {record.JOB_KEY, record.ORDERS_KEY}:
                content = base64.b64decode(data[key]).replace(blank.encode(), name.encode())
                data[key] = base64.b64encode(content).decode()
            if record.SECRET_KEY in data:
                data[record.SECRET_KEY] = base64.b64encode(os.urandom(32).hex().encode()).decode()
        return objects

    def _stop(self, root: Object, successor: str) -> None:
        layout = record.layout_of(root)
        self._api.patch(root, roots.stopping(root, layout.ttl, replaced_by(successor)))
        deadline = time.monotonic() + layout.grace + _SPARE_SECONDS
        while any(map(is_live, self._api.list(PODS, f"{record.ID}={layout.id}"))):
            if time.monotonic() > deadline:
                raise JobStateError(f"The pods of {labels(root)[record.JOB]} were told to end, and have not.")
            time.sleep(0.5)


def _is_over(root: Object) -> bool:
    if record.STOPPED in annotations(root):
        return True
    if root["kind"] != "Job":
        return bool(operator_of(root).end(root))
    return bool(condition(root, "Complete", "Failed")) and not is_suspended(root)
