"""Read what jobs in a cluster have written."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

from oarlock.backends import output
from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.claim_editor import ClaimEditor
from oarlock.backends.kubernetes.claim_pod import claim_pod
from oarlock.backends.kubernetes.claim_reader import ClaimReader
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.render.payload import stored_job
from oarlock.backends.kubernetes.survey import survey_helper
from oarlock.core.errors import JobStateError
from oarlock.job.model import Mount
from oarlock.runtime.kubernetes import keys, saved_results
from oarlock.runtime.kubernetes.api import Api, optional
from oarlock.runtime.kubernetes.objects import SECRETS, secret_data

_T = TypeVar("_T")


class KubernetesFiles:
    starts_pod = True

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        objects, path = self.find_with_claim(name), output.checked_path(path)
        with self.open_claim(objects) as reader:
            return reader.copy(path, destination)

    def list_output(self, name: str) -> list[str]:
        with self.open_claim(self.find_with_claim(name)) as reader:
            return reader.output_files()

    def read_from(
        self, name: str, patterns: Sequence[str], offsets: Mapping[str, int]
    ) -> Iterator[tuple[str, int, bytes]]:
        """Only the job's output folder outlives its pods, so only that is read."""
        with self.open_claim(self.find_with_claim(name)) as reader:
            yield from reader.read_from(patterns, offsets)

    def share_output(self, name: str) -> tuple[str, Mount]:
        layout = self.find_with_claim(name).layout
        return keys.shared_output(layout.id), Mount(claim=layout.storage, path=keys.SHARED_CLAIM)

    def results(self, name: str) -> bytes | None:
        """They are in a container's log, and on any claim. The driver or the first reader saves them for good."""
        api, objects = self._namespace.api, self._namespace.inventory.find(name)
        if not objects.is_ours:
            return None
        if bundle := saved_results.load(api, objects.layout):
            return bundle
        observed = modes.observe(objects)
        bundle = saved_results.read_from_pod(api, observed.latest[0].pod)
        if not bundle and objects.layout.storage and observed.latest[0].pod not in objects.pods_by_name():
            bundle = next(iter(optional(lambda: [self._results_on_claim(objects, observed.attempt)])), None) or None
        if bundle and observed.is_over:
            saved_results.save(api, objects.layout, bundle)
        return bundle

    def open_claim(self, objects: JobObjects) -> AbstractContextManager[ClaimReader]:
        return self.in_pod(objects, ClaimReader, may_write=False)

    def edit_claim(self, objects: JobObjects) -> AbstractContextManager[ClaimEditor]:
        return self.in_pod(objects, ClaimEditor, may_write=True)

    @contextmanager
    def in_pod(self, objects: JobObjects, kind: Callable[[Api, str], _T], *, may_write: bool) -> Iterator[_T]:
        namespace, api = self._namespace, self._namespace.api
        job = stored_job(secret_data(api.get(SECRETS, objects.layout.id)), f"Job {objects.name}")
        with claim_pod(api, objects, job, survey_helper(namespace)[0], namespace.notify, may_write=may_write) as pod:
            yield kind(api, pod)

    def _results_on_claim(self, objects: JobObjects, attempt: int) -> bytes:
        with self.open_claim(objects) as claim:
            return claim.file(saved_results.FILE_ON_CLAIM.format(attempt=attempt))

    def find_with_claim(self, name: str) -> JobObjects:
        if not (objects := self._namespace.inventory.find(name)).layout.storage:
            raise JobStateError(
                f"Job {name} has no output folder that outlives its pods. Submit it with --storage CLAIM."
            )
        return objects
