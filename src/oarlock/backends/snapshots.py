"""The files of a job's snapshot, and the digest that stands for all of them, in the same way for every backend."""

import hashlib
import os
from collections.abc import Callable, Iterable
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


def snapshot_digest(files: Iterable[tuple[str, str]]) -> str:
    """Return the digest of a snapshot, given each file's path and SHA-256. Stored records hold it, so it is fixed."""
    lines = sorted(b"%s\0%s\n" % (os.fsencode(path), content.encode()) for path, content in files)
    return f"sha256:{hashlib.sha256(b''.join(lines)).hexdigest()}"
