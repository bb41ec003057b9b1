"""Read a job's folder on its claim, through a pod that lives for that long."""

import copy
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from oarlock.backends import output
from oarlock.backends.kubernetes.connection.streams import CommandError, ExecSession
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.render.context import Helper
from oarlock.backends.kubernetes.render.helpers import NO_MESH, bare_helper_spec, helper_placement, identity_of
from oarlock.core.errors import BackendError
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.core.reasons import Code, Reason, describe
from oarlock.core.text import Notify, format_duration, output_text, quote
from oarlock.formats.pod_writer import PodDraft, container_security, merge_into, pod_security
from oarlock.job.model import Job
from oarlock.runtime import read_storage
from oarlock.runtime.kubernetes import keys, kueue
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    PODS,
    Object,
    annotations_of,
    labels_of,
    name_of,
    owner_reference,
)
from oarlock.runtime.kubernetes.pods import is_live, is_unreachable, pending_reason

_LIFETIME = 6 * 3600  # The pod ends by itself, in case the client dies before it can delete the pod.
_START_PATIENCE, _SILENT_SECONDS = 180, 10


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

    def stack_report(self, attempt: int, replica: str) -> str:
        return output_text(self.file(f"logs/attempt-{attempt}/{replica}.stacks"))

    def file(self, path: str) -> bytes:
        """Return a small file of the job's folder, or nothing if it is not there."""
        return b"".join(self._run("file", path))

    def read_from(self, patterns: Sequence[str], offsets: Mapping[str, int]) -> Iterator[tuple[str, int, bytes]]:
        received = bytearray()
        for data in self._run("pieces", json.dumps([patterns, offsets])):
            received += data
            while (start := received.find(b"\n") + 1) > 0:
                path, offset, length = json.loads(received[:start])
                if len(received) < start + length:
                    break
                yield path, offset, bytes(received[start : start + length])
                del received[: start + length]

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
def open_reader(api: Api, objects: JobObjects, job: Job, helper: Helper, notify: Notify) -> Iterator[ClaimReader]:
    pod = api.create(_reader_pod(api, objects, job, helper))
    name, began, has_told = name_of(pod), time.monotonic(), False
    try:
        while pod["status"]["phase"] != "Running":
            reason, waited = _why_waiting(pod), time.monotonic() - began
            state = describe(reason) if reason else "has not started"
            problem = f"The pod that reads claim {objects.layout.storage} {state}."
            if waited > _START_PATIENCE or not is_live(pod) or (reason and _is_hopeless(reason)):
                hint = " Check OARLOCK_HELPER_IMAGE." if reason and reason.code is Code.IMAGE_PULL else ""
                raise BackendError(problem + hint)
            if waited > _SILENT_SECONDS and not has_told:
                notify(f"{problem} Waiting for up to {format_duration(_START_PATIENCE)}.")
                has_told = True
            time.sleep(0.15)
            pod = api.call("GET", api.path(PODS, name))
        yield ClaimReader(api, name)
    finally:
        api.delete(pod, grace=1)


def _why_waiting(pod: Object) -> Reason | None:
    if kueue.awaits_admission(pod):
        return Reason.of(Code.CANNOT_START, message=f"it waits in the queue {labels_of(pod).get(QUEUE_LABEL)}")
    return pending_reason(pod)


def _is_hopeless(reason: Reason) -> bool:
    """Return whether the pod lacks its image or, as Kubernetes says, its claim."""
    return reason.code is Code.IMAGE_PULL or '" not found' in reason.facts.get("message", "")


def _reader_pod(api: Api, objects: JobObjects, job: Job, helper: Helper) -> Object:
    """The pod is the lead replica's in all that may decide its access to the claim: account, user and annotations."""
    layout, config_map = objects.layout, api.call("GET", api.path(CONFIG_MAPS, objects.layout.id))
    own = job.roles[layout.roles[0].name].template
    lead = PodDraft(merge_into(copy.deepcopy(job.template or {}), own or {}), layout.container)
    spec = bare_helper_spec(helper, ["python3", "-c", f"import time; time.sleep({_LIFETIME})"]) | helper_placement(job)
    spec["securityContext"] = merge_into(lead.spec.get("securityContext", {}), pod_security(job.pod.run_as_user) or {})
    mount = {"name": "storage", "mountPath": "/storage", "subPath": keys.storage_folder(layout.id), "readOnly": True}
    security = merge_into(identity_of(lead.main), container_security(job.pod.run_as_user))
    spec["containers"][0] |= {"workingDir": "/storage", "volumeMounts": [mount]}
    spec["containers"][0]["securityContext"] = security | {"readOnlyRootFilesystem": True}
    spec |= {
        "serviceAccountName": job.pod.service_account or lead.spec.get("serviceAccountName"),
        "automountServiceAccountToken": False,
        **_beside_a_replica(objects, helper),
        "volumes": [{"name": "storage", "persistentVolumeClaim": {"claimName": layout.storage}}],
    }
    metadata = {
        "name": f"{layout.id}-reader-{os.urandom(3).hex()}",
        "labels": job.labels | labels_of(config_map) | {keys.PART: "reader"},
        "annotations": NO_MESH | job.annotations | annotations_of(lead.template),
        "ownerReferences": [owner_reference(config_map, controller=True)],
    }
    return merge_into({}, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def _beside_a_replica(objects: JobObjects, helper: Helper) -> Object:
    """Return the fields that put the pod on the node of a running replica, since a claim may allow only one node."""
    replicas = (pod for pod in objects.pods if labels_of(pod)[keys.PART] == "replica" and not is_unreachable(pod))
    if not (pod := next((pod for pod in replicas if pod["status"]["phase"] == "Running"), None)):
        return {}
    if not helper.is_queued:  # This gets past the node's taints, but Kueue cannot queue a pod that has it.
        return {"nodeName": pod["spec"]["nodeName"]}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pod["spec"]["nodeName"]]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}, "tolerations": pod["spec"].get("tolerations")}
