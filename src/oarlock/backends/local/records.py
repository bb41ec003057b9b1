"""Tell what a local job ran, from the files in its folder."""

import io
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.machine import shared_files
from oarlock.backends.local.state.folder import JobFolder, as_backend_errors
from oarlock.backends.local.state.plan_file import read_origin, read_plan, write_origin
from oarlock.backends.provenance import Program, provenance_of
from oarlock.backends.snapshots import SnapshotFile, files_in, link_content
from oarlock.core.digests import digest_of_files
from oarlock.core.text import output_text
from oarlock.job.provenance import CodeRecord, Origin, Provenance
from oarlock.job.status import JobStatus


class LocalRecords:
    def __init__(self, jobs: LocalJobs) -> None:
        self._jobs = jobs

    @as_backend_errors()
    def provenance(self, name: str, *, thorough: bool = False) -> Provenance:
        folder = self._jobs.find(name)
        status = self._jobs.status(folder, name)
        job, origin = msgspec.convert(read_plan(folder).job, Program, from_attributes=True), _with_digest(folder)
        return provenance_of(name, job, status.lead.role, origin, _packages(folder, status))

    @as_backend_errors()
    def code(self, name: str) -> CodeRecord:
        return read_origin(self._jobs.find(name)).code

    @contextmanager
    def snapshot(self, name: str) -> Iterator[dict[str, SnapshotFile]]:
        with as_backend_errors():
            yield dict(_files(self._jobs.find(name).code))


def _with_digest(folder: JobFolder) -> Origin:
    """The digest is worked out when it is first asked for, so that `submit` need not. A spoiled snapshot has none."""
    origin = read_origin(folder)
    if shared_files.spoiled(folder):
        return replace(origin, code=replace(origin.code, digest=None))
    if origin.code.digest or not folder.code.is_dir():
        return origin
    files = dict(_files(folder.code))
    digest = digest_of_files((path, file.sha256()) for path, file in files.items())
    size = sum(file.size for file in files.values())
    origin = replace(origin, code=replace(origin.code, digest=digest, files=len(files), size=size))
    with suppress(OSError):  # A full disk only means that it is worked out again.
        write_origin(folder, origin)
    return origin


def _files(folder: Path) -> Iterator[tuple[str, SnapshotFile]]:
    for name, found in files_in(folder) if folder.is_dir() else ():
        if stat.S_ISLNK(found.st_mode):
            yield name, SnapshotFile(found.st_size, partial(io.BytesIO, link_content(str((folder / name).readlink()))))
        else:
            yield name, SnapshotFile(found.st_size, partial(io.FileIO, folder / name))


def _packages(folder: JobFolder, status: JobStatus) -> str | None:
    for attempt in range(status.attempt, 0, -1):
        with suppress(FileNotFoundError):
            return output_text((folder.stacks(attempt, status.lead.name) / "packages").read_bytes())
    return None
