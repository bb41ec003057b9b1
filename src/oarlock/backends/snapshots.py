"""Read the files of a job's snapshot in the same way for every backend."""

import hashlib
import os
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import IO, NamedTuple, cast

LARGE_FILE = 256 * 2**20

Files = dict[str, os.stat_result]
"""These are a snapshot's files and symbolic links, by their paths within its folder."""


class SnapshotFile(NamedTuple):
    size: int
    open: Callable[[], IO[bytes]]
    """A symbolic link reads as `link_content` has it."""

    def sha256(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(cast(BufferedIOBase, stream), "sha256").hexdigest()


def files_in(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Yield every file and symbolic link below the folder."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from files_in(folder / entry.name, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry.stat(follow_symlinks=False)


def link_target(folder: Path, name: str) -> str:
    """Return what a link must hold to work in a copy of the folder. One that leads out is usually to a data set."""
    folder = folder.resolve()
    target = Path(os.path.realpath(folder / name))
    return os.path.relpath(target, (folder / name).parent) if target.is_relative_to(folder) else str(target)


def link_content(target: str) -> bytes:
    return b"a link to %s\n" % os.fsencode(target)
