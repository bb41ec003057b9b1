"""Store the files of models. The client passes this file to `python -c`, so it imports nothing of Oarlock's.

Files travel as one stream, in which each follows a line of JSON with its path and size, and a last line says `null`.
`receive FOLDER` stores such a stream, `copy SOURCE FOLDER` stores a file or folder, and both print lines of JSON: the
bytes done and in all, and at last the entry and the listing. `send FOLDER` writes a stream, `has FOLDER` prints whether
it exists, and `remove FOLDER` removes it.
"""

import fcntl
import hashlib
import io
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

FOLDER = "models"
"""The folder that holds them all, beside the jobs' folders."""
MAX_FILES = 100_000
MISSING = 44
_PIECE = 2**20
_DRAFT = ".draft-"

Listing = dict[str, tuple[int, str]]
"""Each file's size and SHA-256, under its path."""
Progress = Callable[[int, int], None]
"""This gets the bytes that are done, and the bytes in all."""


class SourceError(ValueError):
    """What was to be stored is missing, or is no model."""


def list_files(source: Path) -> dict[str, Path]:
    """Return the files by the paths that they will have. Links are followed, since a version must stand alone."""
    found: dict[str, Path] = {}

    def add(path: Path, name: str, above: tuple[Path, ...]) -> None:
        if path.is_file():
            found[name or path.name] = path
        elif not path.exists():
            raise SourceError(f"{path} is a link to nothing" if path.is_symlink() else f"{path} does not exist")
        elif (real := path.resolve()) in above:
            raise SourceError(f"{path} is a link to a folder that holds it")
        elif path.is_dir():
            for entry in sorted(path.iterdir()):
                add(entry, f"{name}/{entry.name}".lstrip("/"), (*above, real))
        if len(found) > MAX_FILES:
            raise SourceError(f"{source} has over {MAX_FILES:,} files")

    add(source, "", ())
    if not found:
        raise SourceError(f"{source} holds no file")
    return found


def entry_of(source: Path) -> str:
    return source.name if source.is_file() else ""


def pack(files: dict[str, Path], progress: Progress) -> Iterator[bytes]:
    sizes = {name: file.stat().st_size for name, file in files.items()}
    done, total = 0, sum(sizes.values())
    for name, file in files.items():
        yield json.dumps([name, sizes[name]]).encode() + b"\n"
        with file.open("rb") as stream:
            for piece in _pieces(stream, sizes[name], f"{file} shrank while it was read"):
                yield piece
                progress(done := done + len(piece), total)
            if stream.read(1):
                raise SourceError(f"{file} grew while it was read")
    yield b"null\n"


def unpack(stream: IO[bytes], folder: Path) -> Listing:
    """Write the stream's files into an empty folder."""
    listing: Listing = {}
    while (line := stream.readline(_PIECE)) != b"null\n":
        if not line.endswith(b"\n"):
            raise SourceError("the files were cut short")
        name, size = json.loads(line)
        if not (file := (folder / name).resolve()).is_relative_to(folder.resolve()):
            raise SourceError(f"{name} leads outside the model's folder")
        file.parent.mkdir(parents=True, exist_ok=True)
        content = hashlib.sha256()
        with file.open("xb") as output:
            for piece in _pieces(stream, size, "the files were cut short"):
                content.update(piece)
                output.write(piece)
            output.flush()
            os.fsync(output.fileno())
        listing[name] = size, content.hexdigest()
    return listing


def _pieces(stream: IO[bytes], size: int, problem: str) -> Iterator[bytes]:
    while size:
        if not (piece := stream.read(min(size, _PIECE))):
            raise SourceError(problem)
        size -= len(piece)
        yield piece


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def as_stream(pieces: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Joined(pieces))


def store(stream: IO[bytes], folder: Path) -> Listing:
    """Make the folder, whole or not at all, with files that anyone may read and nobody may write."""
    with draft_in(folder.parent) as draft:
        listing = unpack(stream, draft)
        for path in (draft, *draft.rglob("*")):
            with suppress(OSError):  # Some volumes have no modes.
                path.chmod(0o755 if path.is_dir() else 0o444)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another client has just stored the same files under this id.
                raise
    return listing


@contextmanager
def draft_in(parent: Path) -> Iterator[Path]:
    """Give an empty folder, and remove what is left of it. Its lock tells it from the drafts of killed processes."""
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(parent)
    draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=parent))
    descriptor = os.open(draft, os.O_RDONLY)
    try:
        with suppress(OSError):  # Where a volume cannot lock, nothing counts as abandoned.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        os.close(descriptor)


def _remove_abandoned_drafts(parent: Path) -> None:
    for draft in parent.glob(f"{_DRAFT}*"):
        with suppress(OSError):
            descriptor = os.open(draft, os.O_RDONLY)
            try:
                if any(draft.iterdir()):  # An empty one may be too new to have its lock.
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(draft)
            finally:
                os.close(descriptor)


def remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


def _printing_progress() -> Progress:
    last = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > 0.5:
            last = time.monotonic()
            print(json.dumps([done, total]), flush=True)

    return progress


def main(verb: str, *arguments: str) -> None:
    source, folder = Path(arguments[0]), Path(arguments[-1])
    if verb == "has":
        print(json.dumps(folder.is_dir()))
    elif verb == "remove":
        remove(folder)
    elif verb == "send":
        sys.stdout.buffer.writelines(pack(list_files(folder), lambda done, total: None))
    else:
        stream = as_stream(pack(list_files(source), _printing_progress())) if verb == "copy" else sys.stdin.buffer
        print(json.dumps({"entry": entry_of(source), "listing": store(stream, folder)}))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except SourceError as error:
        print(error, file=sys.stderr)
        sys.exit(MISSING)
    except OSError as error:
        sys.exit(f"Cannot use {error.filename or sys.argv[-1]} on the claim: {error.strerror}.")
