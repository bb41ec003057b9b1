"""Read a job's folder on its claim. The client passes this file to `python -c`, so it imports nothing of Oarlock's.

`log FILE TAIL` prints a stored log with each line's time in front, and `file FILE` prints a file as it is. `copy PATH`
writes a tar file of an output, or if there is none, exits with MISSING and lists the output folder on stderr.
`pieces [PATTERNS, OFFSETS]` prints pieces of the outputs that match, each after a line of JSON that describes it.
`list FOLDER` prints the paths of its files, as JSON.
"""

import json
import os
import sys
import tarfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

MISSING = 44
_PIECE = 2**20
_MAX_NAMES = 100_000


def timed_lines(log: Path) -> Iterator[bytes]:
    """Yield each line after its time, which run.sh noted beside the log as the log's size at each second."""
    notes = log.with_suffix(".times")
    marks = deque(line.split() for line in notes.read_bytes().splitlines()) if notes.exists() else deque()
    offset, last = 0, b"%d" % log.stat().st_mtime
    with log.open("rb") as stream:
        while line := stream.readline(2**20):
            offset += len(line)
            while marks and (len(marks[0]) != 2 or int(marks[0][0]) < offset):
                marks.popleft()
            yield b"%s %s\n" % (marks[0][1] if marks else last, line.removesuffix(b"\n"))


def matching_files(folder: Path, patterns: Sequence[str]) -> Iterator[Path]:
    """Yield the files whose names match, shallowest first, so that a data set of many files hides none of them.

    Links and hidden folders are passed over, since they hold what others have written.
    """
    folders, seen = deque([folder]), 0
    while folders and seen < _MAX_NAMES:
        with suppress(FileNotFoundError, PermissionError), os.scandir(folders.popleft()) as entries:
            for _, entry in zip(range(_MAX_NAMES // 10), entries, strict=False):
                seen += 1
                if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                    folders.append(Path(entry))
                elif any(fnmatch(entry.name, each) for each in patterns) and entry.is_file(follow_symlinks=False):
                    yield Path(entry)


def file_names(folder: Path) -> list[str]:
    return sorted(str(file.relative_to(folder)) for file in matching_files(folder, ["*"]))


def pieces(root: Path, files: Iterable[Path], offsets: Mapping[str, int]) -> Iterator[tuple[str, int, bytes]]:
    """Yield each file from its offset on, with its path within `root`. A file that ends there gives an empty piece."""
    for file in files:
        with suppress(FileNotFoundError), file.open("rb") as stream:
            path = str(file.relative_to(root))
            offset = stream.seek(offsets.get(path, 0))
            yield path, offset, (data := stream.read(_PIECE))
            while len(data) == _PIECE:
                yield path, stream.tell(), (data := stream.read(_PIECE))


def main(verb: str, path: str, tail: str = "") -> None:
    if verb == "log":
        lines = timed_lines(Path(path)) if Path(path).exists() else iter(())
        sys.stdout.buffer.writelines(deque(lines, maxlen=int(tail)) if tail else lines)
    elif verb == "file":
        sys.stdout.buffer.write(Path(path).read_bytes() if Path(path).exists() else b"")
    elif verb == "list":
        print(json.dumps(file_names(Path(path))))
    elif verb == "pieces":
        patterns, offsets = json.loads(path)
        for name, offset, data in pieces(Path(), matching_files(Path("output"), patterns), offsets):
            sys.stdout.buffer.write(json.dumps([name, offset, len(data)]).encode() + b"\n" + data)
    elif not Path("output", path).exists():
        names = sorted(os.listdir("output"))[:10] if Path("output").exists() else []  # noqa: PTH208
        print(*names, sep="/", end="", file=sys.stderr)
        sys.exit(MISSING)
    else:
        with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as tar:
            tar.add(Path("output", path).resolve(), "copy")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot read {error.filename} on the job's claim: {error.strerror}.")
