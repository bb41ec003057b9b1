"""Read what jobs in a cluster have written."""

import base64
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from oarlock.backends import output
from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.claim_reader import ClaimReader, open_reader
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.render.payload import stored_job
from oarlock.core.errors import BackendError, JobStateError
from oarlock.job.model import Mount
from oarlock.runtime.check_results import bundle_from_log
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import ApiError
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, PODS, SECRETS, secret_data

_SHARED_CLAIM = "/mnt/oarlock"
_RESULTS_KEY = "results"


class KubernetesFiles:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        objects, path = self._find_with_claim(name), output.checked_path(path)
        with self.open_claim(objects) as reader:
            return reader.copy(path, destination)

    def share_output(self, name: str) -> tuple[str, Mount]:
        layout = self._find_with_claim(name).layout
        return f"{_SHARED_CLAIM}/{keys.storage_folder(layout.id)}/output", Mount(
            claim=layout.storage, path=_SHARED_CLAIM
        )

    def results(self, name: str) -> bytes | None:
        """They are in a container's log. That goes with its pod, so the first reader saves them in the ConfigMap."""
        api, objects = self._namespace.api, self._namespace.inventory.find(name)
        observed, config_map = modes.observe(objects), api.get(CONFIG_MAPS, objects.layout.id)
        if config_map and (saved := config_map.get("data", {}).get(_RESULTS_KEY)):
            return base64.b64decode(saved)
        if not (pod := observed.latest[0].pod):
            return None
        try:
            lines = list(api.stream(f"{api.path(PODS, pod)}/log", {"container": keys.RESULTS_CONTAINER}, 20))
        except ConnectionError as error:
            raise BackendError(f"Lost the connection while reading the results of {name}: {error}.") from None
        except ApiError as error:
            if error.code not in (400, 404):
                raise
            return None
        if (bundle := bundle_from_log(lines)) and config_map and observed.is_over:
            with suppress(ApiError):  # A user who may only look still gets them.
                api.patch(config_map, {"data": {_RESULTS_KEY: base64.b64encode(bundle).decode()}})
        return bundle

    def open_claim(self, objects: JobObjects) -> AbstractContextManager[ClaimReader]:
        api = self._namespace.api
        job = stored_job(secret_data(api.get(SECRETS, objects.layout.id)), f"Job {objects.name}")
        return open_reader(api, objects, job, self._namespace.helper_image)

    def _find_with_claim(self, name: str) -> JobObjects:
        if not (objects := self._namespace.inventory.find(name)).layout.storage:
            raise JobStateError(
                f"Job {name} has no output folder that outlives its pods. Submit it with --storage CLAIM."
            )
        return objects
