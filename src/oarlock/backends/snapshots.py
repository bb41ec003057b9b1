"""Read the files of a job's snapshot in the same way for every backend."""

import hashlib
import os
from collections.abc import Callable
from io import BufferedIOBase
from typing import IO, NamedTuple, cast


class SnapshotFile(NamedTuple):
    size: int
    open: Callable[[], IO[bytes]]
    """A symbolic link reads as `link_content` has it."""

    def sha256(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(cast(BufferedIOBase, stream), "sha256").hexdigest()


def link_content(target: str) -> bytes:
    return b"a link to %s\n" % os.fsencode(target)
