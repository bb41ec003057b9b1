"""Copy and remove jobs' folders on a claim, through a pod that may write there."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from oarlock.backends.kubernetes.connection.streams import ExecSession
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.core.errors import BackendError
from oarlock.core.text import quote
from oarlock.runtime import change_storage
from oarlock.runtime.kubernetes.api import Api


class ClaimEditor:
    def __init__(self, api: Api, pod: str) -> None:
        self._api, self._pod = api, pod

    def copy_output(self, old_id: str, new_id: str) -> bool:
        """Give the new job a copy of the old one's output folder, and return whether there was anything in it."""
        return self._run("copy", old_id, new_id).strip() == b"copied"

    def remove(self, job_id: str) -> None:
        self._run("remove", job_id)

    def _run(self, verb: str, *ids: str) -> bytes:
        for each in ids:  # An id comes from an annotation, which anyone may have edited.
            if not each.replace("-", "").isalnum():
                raise BackendError(f"{quote(each)} is not the id of a job, so its claim is left as it is.")
        command = ["python3", "-I", "-c", Path(change_storage.__file__).read_text("utf-8"), verb, *ids]
        return b"".join(ExecSession(self._api, self._pod, "oarlock", command).stdout())


EditClaim = Callable[[JobObjects], AbstractContextManager[ClaimEditor]]
