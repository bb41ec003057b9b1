"""Run `runtime/models/files.py` on a claim, in a pod that belongs to no job."""

import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oarlock.backends.kubernetes import claim_pod
from oarlock.backends.kubernetes.connection.streams import CommandError, ExecSession
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.render.folders import STORAGE
from oarlock.backends.kubernetes.render.helpers import NO_MESH, bare_helper_spec
from oarlock.backends.kubernetes.survey import survey_helper
from oarlock.backends.protocols import Place
from oarlock.core.errors import BackendError
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.formats.pod_writer import container_security, merge_into, pod_security
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.objects import PODS, Object, labels_of
from oarlock.runtime.kubernetes.pods import is_live
from oarlock.runtime.models import files

_PART = "model-files"
# Nothing owns the pod. If its client is killed, it ends after a minute alone, and the next client removes it.
_WAIT_WHILE_USED = """import os, time
idle = 0
while idle < 60:
    idle = 0 if sum(map(str.isdigit, os.listdir("/proc"))) > 1 else idle + 1
    time.sleep(1)
"""


class ModelClaim:
    """The pod runs in the folder of the claim that holds the jobs' folders."""

    def __init__(self, api: Api, pod: str) -> None:
        self._api, self._pod = api, pod

    def run(self, *arguments: str, input: Iterable[bytes] | None = None) -> Iterator[bytes]:
        """Yield what the program prints. Raises `SourceError` as the program does."""
        command = ["python3", "-I", "-c", Path(files.__file__).read_text("utf-8"), *arguments]
        session = ExecSession(self._api, self._pod, "oarlock", command, stdin=input is not None)
        errors: list[BaseException] = []
        threading.Thread(target=_feed, args=(session, input or (), errors), daemon=True).start()
        try:
            yield from session.stdout()
        except BackendError as error:
            if errors:
                raise errors[0] from None
            if isinstance(error, CommandError) and error.exit_code == files.MISSING:
                raise files.SourceError(error.stderr) from None
            raise

    def answer(self, *arguments: str, progress: files.Progress, input: Iterable[bytes] | None = None) -> Any:
        """Return the program's last line of JSON. Those before it tell its progress."""
        answer = None
        for answer in map(json.loads, files.as_stream(self.run(*arguments, input=input))):
            if isinstance(answer, list):
                progress(*answer)
        return answer


def _feed(session: ExecSession, pieces: Iterable[bytes], errors: list[BaseException]) -> None:
    """This has a thread, so that the program's answer is seen even if it comes before the last piece."""
    try:
        for piece in pieces:
            if session.exit_code is not None:
                return
            session.send_input(piece)
    except (OSError, files.SourceError) as error:
        errors.append(error)
        session.end_input()


@contextmanager
def open_claim(namespace: Namespace, place: Place, *, may_write: bool) -> Iterator[ModelClaim]:
    api, (helper, queue) = namespace.api, survey_helper(namespace)
    pods = api.list(PODS)
    for left in (pod for pod in pods if labels_of(pod).get(keys.PART) == _PART and not is_live(pod)):
        api.delete(left)
    spec = bare_helper_spec(helper, ["python3", "-c", _WAIT_WHILE_USED])
    if may_write:  # It writes as a job would, since a claim's folders may be root's alone.
        spec["securityContext"] = pod_security(place.user)
        spec["containers"][0]["securityContext"] = container_security(place.user)
    mount = {"name": "storage", "mountPath": STORAGE, "subPath": keys.STORAGE_ROOT, "readOnly": not may_write}
    spec["containers"][0] |= {"workingDir": STORAGE, "volumeMounts": [mount]}
    spec |= {
        "automountServiceAccountToken": False,
        **claim_pod.beside((pod for pod in pods if _mounts(pod, place.claim)), helper),
        "volumes": [{"name": "storage", "persistentVolumeClaim": {"claimName": place.claim}}],
    }
    labels = {**keys.MANAGED_BY, keys.PART: _PART, QUEUE_LABEL: queue}
    metadata = {"name": f"oarlock-{_PART}-{os.urandom(3).hex()}", "labels": labels, "annotations": NO_MESH}
    pod = merge_into({}, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    try:
        with claim_pod.running(api, pod, str(place.claim), namespace.notify) as name:
            yield ModelClaim(api, name)
    except ApiError as error:
        if "violates PodSecurity" not in error.message:
            raise
        raise BackendError(
            f"The namespace does not let root write to claim {place.claim}. Add --run-as-user."
        ) from None


def _mounts(pod: Object, claim: str | None) -> bool:
    return any(
        each.get("persistentVolumeClaim", {}).get("claimName") == claim for each in pod["spec"].get("volumes", ())
    )
