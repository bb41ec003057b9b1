"""Resolve and read the fields of a job that name a path on the submitting machine."""

import os
import re
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import quote
from oarlock.job.model import Job


def anchor_path(path: str, folder: Path) -> str:
    return os.path.abspath(folder / os.path.expanduser(path))  # noqa: PTH100, PTH111 (no I/O, no raising)


def read_start(file: str, field: FieldPath, size: int) -> bytes:
    """Return that many bytes at most, so that a file over a limit is never read whole."""
    try:
        with Path(file).open("rb") as stream:
            return stream.read(size)
    except OSError as error:
        raise InvalidJobError(field, f"{quote(file)} cannot be read: {error.strerror}. Check the path.") from None


def anchor_paths(job: Job, folder: Path) -> Job:
    """Make the job's local paths absolute, so that they mean the same wherever the job is used next."""
    anchor, sync = partial(anchor_path, folder=folder), job.sync
    if sync and not re.match(r"[^/]+:|-", sync.source):  # The source is neither a URL nor host:path.
        sync = replace(sync, source=anchor(sync.source) + ("/" if sync.source.endswith("/") else ""))
    return replace(
        job,
        code=job.code and anchor(job.code),
        requirements=job.requirements and anchor(job.requirements),
        sync=sync,
        mounts=[replace(mount, file=mount.file and anchor(mount.file)) for mount in job.mounts],
    )
