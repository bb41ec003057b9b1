"""Read a job's folder on its claim, through a pod that lives for that long."""

import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oarlock.backends import output
from oarlock.backends.kubernetes.connection.streams import CommandError, ExecSession
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.render.helpers import NO_MESH, helper_container, helper_placement
from oarlock.core.errors import BackendError
from oarlock.core.reasons import Code, Reason, describe
from oarlock.core.text import quote
from oarlock.formats.pod_writer import merge_into, pod_security
from oarlock.job.model import Job
from oarlock.runtime import read_storage
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, PODS, Object, labels_of, owner_reference
from oarlock.runtime.kubernetes.pods import is_live, pending_reason

_LIFETIME = 6 * 3600  # The pod ends by itself, in case the client dies before it can delete the pod.
_START_PATIENCE = 180


class ClaimReader:
    def __init__(self, api: Api, pod: str) -> None:
        self._api, self._pod = api, pod

    def log(self, attempt: int, replica: str, tail: int | None) -> Iterator[tuple[float, bytes]]:
        unfinished = b""
        for piece in self._run("log", f"logs/attempt-{attempt}/{replica}.log", "" if tail is None else str(tail)):
            *lines, unfinished = (unfinished + piece).split(b"\n")
            for line in lines:
                second, _, text = line.partition(b" ")
                yield float(second), text + b"\n"

    def copy(self, path: str, destination: Path) -> Path:
        path = output.checked_path(path)
        nearest = next(each for each in (destination, *destination.absolute().parents) if each.is_dir())
        try:
            with tempfile.TemporaryDirectory(prefix=".oarlock-", dir=nearest) as scratch:
                self._fetch(path, Path(scratch))
                return output.copy_out(Path(scratch, "copy"), path, destination)
        except (OSError, tarfile.TarError) as error:
            raise BackendError(f"Cannot copy {quote(path)} to {destination}: {error}.") from None

    def _fetch(self, path: str, scratch: Path) -> None:
        with tempfile.TemporaryFile(dir=scratch) as archive:
            try:
                archive.writelines(self._run("copy", path))
            except CommandError as error:
                if error.exit_code != read_storage.MISSING:
                    raise
                raise output.not_found(path, filter(None, error.stderr.split("/"))) from None
            archive.seek(0)
            with tarfile.open(fileobj=archive) as tar:
                _unpack(tar, scratch.resolve())

    def _run(self, *arguments: str) -> Iterator[bytes]:
        source = Path(read_storage.__file__).read_text("utf-8")
        return ExecSession(self._api, self._pod, "oarlock", ["python3", "-I", "-c", source, *arguments]).stdout()


def _unpack(tar: tarfile.TarFile, folder: Path) -> None:
    """Links may point anywhere, as they did in the pod, but nothing is written through one or outside the folder."""
    for entry in tar:
        path = folder / entry.name
        if not path.resolve().is_relative_to(folder):
            raise tarfile.TarError(f"{quote(entry.name)} leads outside")
        if entry.isdir():
            path.mkdir()
        elif entry.issym():
            path.symlink_to(entry.linkname)
        elif content := tar.extractfile(entry):
            with content, path.open("xb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(entry.mode & 0o755 | 0o600)


@contextmanager
def open_reader(api: Api, objects: JobObjects, job: Job, image: str) -> Iterator[ClaimReader]:
    pod = api.create(_reader_pod(api, objects, job, image))
    name, deadline = pod["metadata"]["name"], time.monotonic() + _START_PATIENCE
    try:
        while pod["status"]["phase"] != "Running":
            reason = pending_reason(pod)
            if time.monotonic() > deadline or not is_live(pod) or (reason and _is_hopeless(reason)):
                problem = describe(reason) if reason else "did not start"
                hint = " Check OARLOCK_HELPER_IMAGE." if reason and reason.code is Code.IMAGE_PULL else ""
                raise BackendError(f"The pod that reads claim {objects.layout.storage} {problem}.{hint}")
            time.sleep(0.15)
            pod = api.call("GET", api.path(PODS, name))
        yield ClaimReader(api, name)
    finally:
        api.delete(pod, grace=1)


def _is_hopeless(reason: Reason) -> bool:
    """Return whether the pod lacks its image or, as Kubernetes says, its claim."""
    return reason.code is Code.IMAGE_PULL or '" not found' in reason.facts.get("message", "")


def _reader_pod(api: Api, objects: JobObjects, job: Job, image: str) -> Object:
    layout, user = objects.layout, job.pod.run_as_user  # The replicas' user can read what they wrote.
    config_map = api.call("GET", api.path(CONFIG_MAPS, layout.id))
    container = helper_container(image, ["python3", "-c", f"import time; time.sleep({_LIFETIME})"], user)
    mount = {"name": "storage", "mountPath": "/storage", "subPath": keys.storage_folder(layout.id), "readOnly": True}
    running = [
        pod for pod in objects.pods if pod["status"]["phase"] == "Running" and labels_of(pod)[keys.PART] == "replica"
    ]
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"{layout.id}-reader-{os.urandom(3).hex()}",
            "labels": job.labels | labels_of(config_map) | {keys.PART: "reader"},
            "annotations": NO_MESH,
            "ownerReferences": [owner_reference(config_map, controller=True)],
        },
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "securityContext": pod_security(user),
            "nodeName": running[0]["spec"]["nodeName"] if running else None,  # A claim may allow one node at a time.
            **helper_placement(job),
            "containers": [container | {"workingDir": "/storage", "volumeMounts": [mount]}],
            "volumes": [{"name": "storage", "persistentVolumeClaim": {"claimName": layout.storage}}],
        },
    }
    return merge_into({}, pod)
