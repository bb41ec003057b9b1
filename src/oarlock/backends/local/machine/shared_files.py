"""Keep track of the large files that a job's snapshot shares with its working copy, as hard links.

A job that writes into one spoils its snapshot, which shows in the file's modification time.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from oarlock.backends.local.state.folder import JobFolder, write_private


def record(folder: JobFolder, times: Mapping[str, int]) -> None:
    """The paths are stored as bytes, since they need not be UTF-8."""
    write_private(folder.shared_files, msgspec.json.encode([(os.fsencode(name), each) for name, each in times.items()]))


def spoiled(folder: JobFolder) -> dict[str, int]:
    """Return those that the job has written into, each with the time that it had before."""
    if not folder.shared_files.exists():
        return {}
    stored = msgspec.json.decode(folder.shared_files.read_bytes(), type=list[tuple[bytes, int]])
    times = {os.fsdecode(name): then for name, then in stored}
    return {name: then for name, then in times.items() if _time_of(folder.code / name) != then}


def lost(folder: JobFolder, source: Path) -> list[str]:
    """Return the spoiled files that have changed in the user's folder too."""
    return [name for name, then in spoiled(folder).items() if _time_of(source / name) != then]


def restore(folder: JobFolder, source: Path) -> None:
    """Copy the spoiled files from the user's folder into the snapshot again. The job keeps what it has written."""
    for name in spoiled(folder):
        Path(shutil.copy2(source / name, folder.path / f"restoring-{os.getpid()}")).replace(folder.code / name)


def _time_of(file: Path) -> int | None:
    with suppress(OSError):
        return file.stat().st_mtime_ns
    return None
