"""Tell what a job in a cluster ran, from its root, its Secrets and its lead's pod."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import msgspec
from msgspec import structs

from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.from_claim import OpenClaim
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.provenance import Program, provenance_of
from oarlock.backends.snapshots import SnapshotFile
from oarlock.core.errors import BackendError, OarlockError
from oarlock.core.text import output_text
from oarlock.job.provenance import CodeRecord, Origin, Provenance
from oarlock.runtime.kubernetes import keys, saved_software
from oarlock.runtime.kubernetes.objects import SECRETS, secret_data
from oarlock.runtime.kubernetes.pods import main_container
from oarlock.runtime.kubernetes.records import Layout
from oarlock.runtime.kubernetes.saved_logs import NODE_SECONDS

_GLANCE_SECONDS = 2  # `get` may already have waited for a node that does not answer.


class KubernetesRecords:
    def __init__(self, namespace: Namespace, open_claim: OpenClaim) -> None:
        self._namespace, self._open_claim = namespace, open_claim

    def provenance(self, name: str, *, thorough: bool = False) -> Provenance:
        api, objects = self._namespace.api, self._namespace.inventory.find(name)
        layout, observed, job = objects.layout, modes.observe(objects), self._job(objects)
        lead = observed.latest[0]
        pod = objects.pods_by_name().get(lead.pod)
        is_final, patience = observed.is_over and not lead.live, NODE_SECONDS if thorough else _GLANCE_SECONDS
        software = saved_software.keep(api, layout, pod, is_final=is_final, patience=patience)
        if thorough and not software.packages and layout.storage and observed.attempt:
            with suppress(BackendError), self._open_claim(objects) as claim:
                file = saved_software.FILE_ON_CLAIM.format(attempt=observed.attempt, replica=lead.name)
                software = replace(software, packages=output_text(claim.file(file)).partition("\n")[0])
                saved_software.save(api, layout, software)
        images = {each["name"]: each["image"] for each in pod["spec"]["containers"]} if pod else {}
        image = images[main_container(pod, layout)] if pod else _image(job, lead.role)
        found = provenance_of(name, job, lead.role, stored_origin(layout), software.packages)
        return structs.replace(found, image=image, image_digest=software.image_digest)

    def code(self, name: str) -> CodeRecord:
        return stored_origin(self._namespace.inventory.find(name).layout).code

    @contextmanager
    def snapshot(self, name: str) -> Iterator[dict[str, SnapshotFile]]:
        from oarlock.backends.kubernetes.render import archive, payload  # noqa: PLC0415 (they would slow `get`)

        objects = self._namespace.inventory.find(name)
        data = secret_data(*self._namespace.api.list(SECRETS, objects.own_selector)) if objects.is_ours else {}
        if not objects.is_ours or not payload.stored_job(data, f"Job {name}").code:
            yield {}
            return
        with archive.unpacked(payload.stored_archive(data, name)) as files:
            yield files

    def _job(self, objects: JobObjects) -> Program | None:
        """Return None if another tool made the job, or if the user may not read Secrets."""
        with suppress(OarlockError, KeyError, msgspec.DecodeError):
            if objects.is_ours:
                secret = secret_data(self._namespace.api.get(SECRETS, objects.layout.id))
                return msgspec.json.decode(secret[keys.JOB_KEY], type=Program)
        return None


def stored_origin(layout: Layout) -> Origin:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(layout.origin or {}, Origin)
    return Origin()


def _image(job: Program | None, role: str) -> str | None:
    return (job.roles[role].image or job.image) if job and role in job.roles else None
