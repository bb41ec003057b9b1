"""Read a job's folder on its claim, through a pod that lives for that long."""

import os
import re
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oarlock.backends import output
from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import CONFIG_MAPS, PODS, Api, Object
from oarlock.backends.kubernetes.common.record import storage_folder
from oarlock.backends.kubernetes.common.runs import is_live, pod_waits_for
from oarlock.backends.kubernetes.inventory import Sighting
from oarlock.backends.kubernetes.objects.helpers import NO_MESH, helper_admittance, helper_container
from oarlock.backends.kubernetes.remote import Session
from oarlock.core.errors import BackendError
from oarlock.core.text import quote
from oarlock.formats.pod_writer import lay_over, pod_security
from oarlock.job.model import Job

_LIFETIME = 6 * 3600  # In case the client dies before it can delete the pod.
_START_PATIENCE = 180


class Reader:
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
        path = output.within(path)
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
            except BackendError as error:
                if not str(error).startswith("missing:"):
                    raise
                raise output.missing(path, filter(None, str(error).removeprefix("missing:").split("/"))) from None
            archive.seek(0)
            with tarfile.open(fileobj=archive) as tar:
                _unpack(tar, scratch.resolve())

    def _run(self, *arguments: str) -> Iterator[bytes]:
        source = Path(__file__).with_name("read_storage.py").read_text("utf-8")
        return Session(self._api, self._pod, "oarlock", ["python3", "-I", "-c", source, *arguments]).stdout()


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
def open_reader(api: Api, sighting: Sighting, job: Job, image: str) -> Iterator[Reader]:
    pod = api.create(_reader_pod(api, sighting, job, image))
    name, deadline = pod["metadata"]["name"], time.monotonic() + _START_PATIENCE
    try:
        while pod["status"]["phase"] != "Running":
            why = pod_waits_for(pod)
            if time.monotonic() > deadline or not is_live(pod) or re.search(r'" not found|cannot get the image', why):
                fix = " Check OARLOCK_HELPER_IMAGE." if "image" in why else ""
                raise BackendError(f"The pod that reads claim {sighting.layout.storage} {why or 'did not start'}.{fix}")
            time.sleep(0.15)
            pod = api.call("GET", api.path(PODS, name))
        yield Reader(api, name)
    finally:
        api.delete(pod, grace=1)


def _reader_pod(api: Api, sighting: Sighting, job: Job, image: str) -> Object:
    layout, user = sighting.layout, job.pod.run_as_user  # The replicas' user can read what they wrote.
    holder = api.call("GET", api.path(CONFIG_MAPS, layout.id))
    container = helper_container(image, ["python3", "-c", f"import time; time.sleep({_LIFETIME})"], user)
    mount = {"name": "storage", "mountPath": "/storage", "subPath": storage_folder(layout.id), "readOnly": True}
    running = [
        pod
        for pod in sighting.pods
        if pod["status"]["phase"] == "Running" and record.labels(pod)[record.PART] == "replica"
    ]
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"{layout.id}-reader-{os.urandom(3).hex()}",
            "labels": job.labels | record.labels(holder) | {record.PART: "reader"},
            "annotations": NO_MESH,
            "ownerReferences": [record.owner_reference(holder, controller=True)],
        },
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "securityContext": pod_security(user),
            "nodeName": running[0]["spec"]["nodeName"] if running else None,  # A claim may allow one node at a time.
            **helper_admittance(job),
            "containers": [container | {"workingDir": "/storage", "volumeMounts": [mount]}],
            "volumes": [{"name": "storage", "persistentVolumeClaim": {"claimName": layout.storage}}],
        },
    }
    return lay_over({}, pod)
