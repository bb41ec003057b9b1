"""Read the files of a job's snapshot in the same way for every backend."""

import hashlib
import os
from collections.abc import Callable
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


def link_target(folder: Path, name: str) -> str:
    """Return what a link must hold to work in a copy of the folder. One that leads out is usually to a data set."""
    link, folder = folder.resolve() / name, folder.resolve()
    target = Path(os.path.realpath(link))
    return os.path.relpath(target, link.parent) if target.is_relative_to(folder) else str(target)


def link_content(target: str) -> bytes:
    return b"a link to %s\n" % os.fsencode(target)
