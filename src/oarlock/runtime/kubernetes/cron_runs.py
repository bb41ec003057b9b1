"""A cron and its runs in a cluster, as the `GroupRunner` that its pod and `cron run` use.

A cron keeps the objects of one whole job under a placeholder name. A run is those objects under its own name.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

from oarlock.core.cron import Cron, placeholder_name
from oarlock.core.errors import BackendError, JobStateError
from oarlock.core.groups import Child, Group
from oarlock.core.reasons import Reason
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.job_template import JobTemplate
from oarlock.runtime.kubernetes.objects import (
    CRON_JOBS,
    JOBS,
    Object,
    annotate,
    annotations_of,
    created_at,
    kind_of,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.operators import pods_of
from oarlock.runtime.kubernetes.pods import is_live
from oarlock.runtime.kubernetes.records import layout_of

_HOLD_SECONDS = 300  # If a tick's pod dies while it creates a run, the next has this long to finish that.


def cron_of(cron_job: Object) -> Cron:
    """Read a cron from its CronJob, which kubectl may have suspended."""
    try:
        cron = Cron.decode(annotations_of(cron_job)[keys.CRON])
    except (ValueError, LookupError, TypeError):
        raise BackendError(
            f"The {keys.CRON} annotation of CronJob {name_of(cron_job)} is damaged. Delete it with kubectl."
        ) from None
    return replace(cron, suspended=roots.is_suspended(cron_job), created=created_at(cron_job))


class CronRuns:
    run_label = keys.JOB
    """Of all objects with the cron's label, only its runs have this one too."""

    def __init__(self, api: Api, cron_job: Object, secrets: Mapping[str, bytes]) -> None:
        """`secrets` has the keys of the cron's Secrets."""
        self._api, self._cron_job = api, cron_job
        packed = b"".join(secrets[key] for key in sorted(secrets) if key.startswith(keys.RUN_KEY))
        self._template, self._placeholder = JobTemplate(packed), placeholder_name(name_of(cron_job))
        self._roots: dict[str, Object] = {}
        self.kind = kind_of(self._template.root)
        self.selector = f"{keys.CRON}={name_of(cron_job)},{self.run_label}"

    def load(self) -> Cron | None:
        now = self._api.get(CRON_JOBS, name_of(self._cron_job))
        return cron_of(now) if now and now["metadata"]["uid"] == self._cron_job["metadata"]["uid"] else None

    def save(self, group: Group) -> None:
        self._api.patch(self._cron_job, annotate({keys.CRON: group.encode()}))

    def children(self) -> list[Child]:
        found = (root for kind in {JOBS, self.kind} for root in self._api.list(kind, self.selector))
        self._roots = {labels_of(root)[keys.JOB]: root for root in found}
        return [
            Child(layout_of(root).created or 0, name, roots.is_finished(root))
            for name, root in self._roots.items()
            if not roots.abandoned_at(root)
        ]

    def start(self, name: str, group: Group | None) -> None:
        """The run is held until the state is saved. After a crash, doing this again creates what is missing."""
        for other, root in self._roots.items():
            if other != name and roots.abandoned_at(root):
                self._api.delete(root)
        with _refusals_told_to_the_group() if group else nullcontext():  # Without a new state, a user is waiting.
            self._roots[name] = self._create(name)
        if group:
            self.save(group)
        self.release(name)

    def release(self, name: str) -> None:
        """Let a run start, if `children` or `start` found it still held."""
        if (root := self._roots.get(name)) and keys.SUBMITTING in annotations_of(root) and not roots.abandoned_at(root):
            roots.release(self._api, root, self._template.root)

    def stop(self, name: str, reason: Reason) -> None:
        layout = layout_of(root := self._roots[name])
        with _refusals_told_to_the_group():
            self._api.patch(root, roots.stop_patch(root, layout.ttl, reason))
            roots.leave_queue(self._api, root)
        deadline = time.monotonic() + layout.grace + roots.STOP_MARGIN
        while any(map(is_live, pods_of(self._api, root, f"{keys.ID}={layout.id}"))):
            if time.monotonic() > deadline:
                raise JobStateError(f"The pods of {name} were told to end, and have not.")
            time.sleep(0.5)

    def delete(self, name: str) -> None:
        self._api.delete(self._roots[name])

    def _create(self, name: str) -> Object:
        root, *owned = self._objects(name)
        created = self._api.create(roots.held(root, owned, _HOLD_SECONDS))
        try:
            roots.create_owned(self._api.create, created, owned)
        except BackendError:
            with suppress(BackendError):
                self._api.delete(created)
            raise
        return created

    def _objects(self, name: str) -> list[Object]:
        def fill(text: str) -> str:
            return text.replace(self._placeholder, name)

        return self._template.objects(fill, fill)


@contextmanager
def _refusals_told_to_the_group() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code >= 429:
            raise
        raise JobStateError(str(error)) from None
