"""Read a job's folder on its claim. The client passes this file to `python -c`, so it imports nothing of Oarlock's.

`log FILE TAIL` prints a stored log with each line's time in front, and `file FILE` prints a file as it is. `copy PATH`
writes a tar file of an output, or if there is none, exits with MISSING and lists the output folder on stderr.
"""

import os
import sys
import tarfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

MISSING = 44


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


def main(verb: str, path: str, tail: str = "") -> None:
    if verb == "log":
        lines = timed_lines(Path(path)) if Path(path).exists() else iter(())
        sys.stdout.buffer.writelines(deque(lines, maxlen=int(tail)) if tail else lines)
    elif verb == "file":
        sys.stdout.buffer.write(Path(path).read_bytes() if Path(path).exists() else b"")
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
