"""Pack a job's code into a gzipped tar file, and read one back."""

import gzip
import hashlib
import io
import os
import shutil
import stat
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from msgspec.structs import replace

from oarlock.backends.code import (
    code_files,
    describe_snapshot,
    largest_files,
    naming_unreadable_files,
    warn_of_large_files,
)
from oarlock.backends.git_state import asking_git
from oarlock.backends.progress import batches, report_progress
from oarlock.backends.snapshots import Files, SnapshotFile, link_content, link_target
from oarlock.core.digests import digest_of_files
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import Notify, format_bytes, join_words, pluralize, quote
from oarlock.job.provenance import CodeRecord

MAX_CODE = 8 * 2**20
_OUTPUT_VARIABLE = b"OARLOCK_OUTPUT_DIR"
_PROSE = (".md", ".rst", ".txt")
_BLOCK, _PIECE = 2**16, 2**20
_REST_OF_HEADER = tarfile.TarInfo().tobuf(tarfile.GNU_FORMAT)[156:]  # What follows the checksum is the same for all.
_REST_OF_CHECKSUM = sum(b" " * 8 + _REST_OF_HEADER)


class Archive(NamedTuple):
    content: bytes
    record: CodeRecord
    names_output: bool
    """Whether the code mentions the variable of the output folder."""


class _Packer:
    """This packs, hashes and searches each file in one reading, and gives up as soon as the archive is too large."""

    def __init__(self, folder: Path, files: Files, thread: Executor) -> None:
        """The `thread` compresses one piece while the next is read."""
        self._folder, self._files, self._prefix = folder, files, f"{folder}/"
        self._compressor = zlib.compressobj(6, wbits=31)  # That window stands for gzip's format.
        self._waiting, self._compressed = bytearray(), bytearray()
        self._thread, self._piece = thread, thread.submit(lambda: b"")
        self.hashes: dict[str, str] = {}
        self.links_out: list[str] = []
        self.names_output = False

    def add(self, names: list[str]) -> list[str]:
        for name in names:
            if stat.S_ISLNK((found := self._files[name]).st_mode):
                self._add_link(name, found)
            else:
                self._add_file(name, found)
        return names

    def finish(self) -> bytes:
        self._waiting += bytes(tarfile.RECORDSIZE)
        self._keep(self._piece.result())
        self._keep(self._compressor.compress(self._waiting) + self._compressor.flush())
        return bytes(self._compressed)

    def _add_link(self, name: str, found: os.stat_result) -> None:
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname, entry.mtime = tarfile.SYMTYPE, link_target(self._folder, name), found.st_mtime
        if Path(entry.linkname).is_absolute():
            self.links_out.append(name)
        self._write(entry.tobuf(tarfile.GNU_FORMAT))
        self.hashes[name] = hashlib.sha256(link_content(entry.linkname)).hexdigest()

    def _add_file(self, name: str, found: os.stat_result) -> None:
        digest, size, end = hashlib.sha256(), 0, b""
        try:
            descriptor = os.open(self._prefix + name, os.O_RDONLY)
        except FileNotFoundError:  # An editor or a running program has removed it meanwhile.
            return
        try:
            self._write(file_header(name, found.st_mode, found.st_size, int(found.st_mtime)))
            while block := os.read(descriptor, _BLOCK):
                digest.update(block)
                self._write(block)
                if _OUTPUT_VARIABLE in end + block and not name.lower().endswith(_PROSE):
                    self.names_output = True
                size, end = size + len(block), block[-len(_OUTPUT_VARIABLE) :]
        finally:
            os.close(descriptor)
        if size != found.st_size:
            problem = f"{quote(name)} changed while it was packed. Try again, or name it in .oarlockignore."
            raise InvalidJobError(("code",), problem)
        self._waiting += bytes(-size % tarfile.BLOCKSIZE)
        self.hashes[name] = digest.hexdigest()

    def _write(self, data: bytes) -> None:
        self._waiting += data
        if len(self._waiting) >= _PIECE:
            self._keep(self._piece.result())
            self._piece, self._waiting = self._thread.submit(self._compressor.compress, self._waiting), bytearray()

    def _keep(self, compressed: bytes) -> None:
        self._compressed += compressed
        if len(self._compressed) > MAX_CODE:
            raise _too_large(self._files)


def _too_large(files: Files) -> InvalidJobError:
    largest = largest_files(files, from_size=2**10)
    problem = f"the folder is over {format_bytes(MAX_CODE)} compressed. It has {pluralize(len(files), 'file')}"
    fix = "Name what the job does not need in .oarlockignore, or use --sync-source or an image."
    return InvalidJobError(("code",), f"{problem}{largest and f', and the largest are {largest}'}. {fix}")


def file_header(name: str, mode: int, size: int, mtime: int) -> bytes:
    """Return a file's header as `tarfile` writes it. That takes longer than all else, so the usual one is made here."""
    path = os.fsencode(name)
    if len(path) > tarfile.LENGTH_NAME or not (size < 8**11 and 0 <= mtime < 8**11):
        entry = tarfile.TarInfo(name)
        entry.mode, entry.size, entry.mtime = mode, size, mtime
        return entry.tobuf(tarfile.GNU_FORMAT)
    numbers = b"%07o\0%07o\0%07o\0%011o\0%011o\0" % (stat.S_IMODE(mode), 0, 0, size, mtime)
    checksum = b"%06o\0 " % (sum(path) + sum(numbers) + _REST_OF_CHECKSUM)
    return path.ljust(tarfile.LENGTH_NAME, b"\0") + numbers + checksum + _REST_OF_HEADER


def pack(folder: Path, notify: Notify) -> Archive:
    if not folder.is_dir():
        raise InvalidJobError(("code",), f"{quote(str(folder))} is not a folder. Name the one that holds the code.")
    folder = folder.resolve()
    with (
        naming_unreadable_files(OSError),
        asking_git(folder, counts_new_files=True) as git,
        ThreadPoolExecutor(1) as thread,
    ):
        files = code_files(folder)
        warn_of_large_files(files, "and keep it on a claim", notify)
        packer = _Packer(folder, files, thread)
        report_progress(map(packer.add, batches(files)), len(files), "packed", notify)
        content = packer.finish()
        record = describe_snapshot(folder, {name: files[name] for name in packer.hashes}, git(), notify)
    if packer.links_out:
        links = join_words(packer.links_out, most=5)
        notify(f"Links out of the code folder are shipped without what they point to: {links}.")
    return Archive(content, replace(record, digest=digest_of_files(packer.hashes.items())), packer.names_output)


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
