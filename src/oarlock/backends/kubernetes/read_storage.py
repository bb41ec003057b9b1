"""What a reader's pod runs in a job's folder on its claim. It has the standard library only.

`log FILE TAIL` prints a stored log with each line's time in front. `copy PATH` writes a tar file of an output.
"""

import os
import sys
import tarfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path


def timed_lines(log: Path) -> Iterator[bytes]:
    """Beside the log, its writer noted how much of it there was by each second."""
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
    elif not Path("output", path).exists():
        names = sorted(os.listdir("output"))[:10] if Path("output").exists() else []  # noqa: PTH208
        sys.exit("missing:" + "/".join(names))
    else:
        with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as tar:
            tar.add(Path("output", path).resolve(), "copy")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot read {error.filename} on the job's claim: {error.strerror}.")
