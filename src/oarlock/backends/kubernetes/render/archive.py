"""Pack a job's code into a gzipped tar file, and read one back."""

import gzip
import hashlib
import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from oarlock.backends.code import code_files, describe_snapshot
from oarlock.backends.git_state import asking_git
from oarlock.backends.snapshots import SnapshotFile, link_content
from oarlock.core.digests import digest_of_files
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import Notify, format_bytes, join_words, quote
from oarlock.job.provenance import CodeRecord

MAX_CODE = 8 * 2**20
_OUTPUT_VARIABLE = b"OARLOCK_OUTPUT_DIR"
_PROSE = (".md", ".rst", ".txt")


class Archive(NamedTuple):
    content: bytes
    record: CodeRecord
    names_output: bool
    """Whether the code mentions the variable of the output folder."""


class _TooLargeError(Exception):
    pass


class _Bounded(io.BytesIO):
    """This buffer ends the packing as soon as it holds too much, however large the folder is."""

    exceeded = False

    def write(self, data: Any, /) -> int:
        if self.tell() > MAX_CODE and not self.exceeded:
            self.exceeded = True
            raise _TooLargeError
        return super().write(data)


class _Watched:
    """Hashes and searches a file while it is packed, so that it is read only once."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._end = stream, b""
        self.hash, self.names_output = hashlib.sha256(), False

    def read(self, size: int = -1, /) -> bytes:
        self.hash.update(data := self._stream.read(size))
        self.names_output |= _OUTPUT_VARIABLE in self._end + data
        self._end = data[-len(_OUTPUT_VARIABLE) :]
        return data


class _Packer:
    def __init__(self, folder: Path, tar: tarfile.TarFile) -> None:
        self._folder, self._tar = folder, tar
        self.hashes: dict[str, str] = {}
        self.links_out: list[str] = []
        self.names_output = False

    def add(self, name: Path) -> None:
        file = self._folder / name
        self._tar.inodes.clear()  # type: ignore[attr-defined]  # Each of two hard links is a file, as it is locally.
        entry = self._tar.gettarinfo(file, str(name))
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        if not entry.issym():
            with file.open("rb") as stream:
                self._tar.addfile(entry, content := _Watched(stream))
            self.hashes[str(name)] = content.hash.hexdigest()
            self.names_output |= content.names_output and name.suffix.lower() not in _PROSE
            return
        if (target := Path(os.path.realpath(file))).is_relative_to(self._folder):
            entry.linkname = os.path.relpath(target, file.parent)
        else:
            self.links_out.append(str(name))
        self._tar.addfile(entry)
        self.hashes[str(name)] = hashlib.sha256(link_content(entry.linkname)).hexdigest()


def pack(folder: Path, notify: Notify) -> Archive:
    if not folder.is_dir():
        raise InvalidJobError(("code",), f"{quote(str(folder))} is not a folder. Name the one that holds the code.")
    folder, buffer = folder.resolve(), _Bounded()
    try:
        with asking_git(folder, counts_new_files=True) as git:
            names = code_files(folder)
            with (
                suppress(_TooLargeError),
                gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=6, mtime=0) as compressed,
                tarfile.open(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as tar,
            ):
                packer = _Packer(folder, tar)
                for name in names:
                    packer.add(name)
            if buffer.tell() > MAX_CODE:
                raise _too_large(folder, names)
            record = describe_snapshot(folder, names, git(), notify)
    except OSError as error:
        problem = f"cannot read {quote(str(error.filename))}. Make it readable, or name it in .oarlockignore."
        raise InvalidJobError(("code",), problem) from None
    if packer.links_out:
        links = join_words(packer.links_out, most=5)
        notify(f"Links out of the code folder are shipped without what they point to: {links}.")
    record = replace(record, digest=digest_of_files(packer.hashes.items()))
    return Archive(buffer.getvalue(), record, packer.names_output)


def _too_large(folder: Path, names: list[Path]) -> InvalidJobError:
    sizes = sorted(((os.lstat(folder / name).st_size, name) for name in names), reverse=True)
    largest = join_words(f"{quote(str(name))} ({format_bytes(length)})" for length, name in sizes[:5])
    problem = (
        f"is over {format_bytes(MAX_CODE)} compressed. Its largest files are {largest}. "
        "List the ones that the job does not need in .oarlockignore."
    )
    return InvalidJobError(("code",), problem)


@contextmanager
def unpacked(content: bytes) -> Iterator[dict[str, SnapshotFile]]:
    """Give the archive's files. It is decompressed once, so that they can be read in any order."""
    with tempfile.TemporaryFile() as plain:
        shutil.copyfileobj(gzip.GzipFile(fileobj=io.BytesIO(content)), plain)
        plain.seek(0)
        with tarfile.open(fileobj=plain, mode="r:") as tar:

            def open_entry(entry: tarfile.TarInfo) -> IO[bytes]:
                return (not entry.issym() and tar.extractfile(entry)) or io.BytesIO(link_content(entry.linkname))

            yield {entry.name: SnapshotFile(entry.size, partial(open_entry, entry)) for entry in tar}
