"""A replica's log: its output byte for byte, and beside it an index of when each piece arrived.

Its writer locks it, and keeps an empty file beside it until all is written. Removing that takes no room on the disk. So
where that file is left and the lock is free, the log was cut short, whatever became of the writer.
"""

import fcntl
import os
import struct
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oarlock.backends.local.state.folder import open_private
from oarlock.core.text import as_displayed

_MARK = struct.Struct("<Qd")  # The bytes from this offset on arrived at this time.
_RESOLUTION = 0.002
_BLOCK = 64 * 1024
_MAX_LINE_LENGTH = 2**20
_MIN_TAIL_WINDOW = 256 * 1024
_TAIL_BYTES_PER_LINE = 200
_CUT = b"oarlock: lines may be missing here: the disk was full, or the job's supervisor was lost\n"


def _index_of(log: Path) -> Path:
    return log.with_suffix(".times")


def _mark_of(log: Path) -> Path:
    return log.with_suffix(".open")


class LogWriter:
    def __init__(self, path: Path) -> None:
        self._log, self._index = open_private(path), open_private(_index_of(path))
        fcntl.flock(self._log, fcntl.LOCK_EX)
        self._open_mark = _mark_of(path)
        self._open_mark.touch(mode=0o600)
        self._size = os.fstat(self._log).st_size
        self._marked_at = 0.0
        self._mid_line = False
        self._lost = 0
        self.written_at = time.monotonic()
        """When it was opened or last written to, on the monotonic clock."""

    def write(self, data: bytes) -> None:
        """Append to the log. With a full disk this does not raise, and the log says later how much it lacks."""
        self.written_at = time.monotonic()
        if self._lost:
            gap = f"\noarlock: {self._lost:,} bytes are missing here: they could not be written to disk\n".encode()
            if self._append(gap) < len(gap):
                self._lost += len(data)
                return
        self._lost = len(data) - self._append(data)

    def note(self, text: str) -> None:
        """Add a line of Oarlock's own."""
        self.write(os.fsencode("\n" * self._mid_line + f"oarlock: {text}\n"))

    def close(self) -> None:
        if self._lost:
            self.write(b"")
        if not self._lost:
            self._open_mark.unlink(missing_ok=True)
        os.close(self._log)
        os.close(self._index)

    def _append(self, data: bytes) -> int:
        written = 0
        with suppress(OSError):
            if (now := time.time()) >= self._marked_at + _RESOLUTION:
                os.write(self._index, _MARK.pack(self._size, now))  # This comes first, so no byte lacks a time.
                self._marked_at = now
            while written < len(data):
                written += os.write(self._log, data[written:])
        self._size += written
        self._mid_line = data[written - 1 : written] != b"\n" if written else self._mid_line
        return written


class _Index:
    """The index as a sequence, read on demand, so that a search costs the same on a log of any size."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._length = os.fstat(descriptor).st_size // _MARK.size

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, at: int) -> tuple[int, float]:
        return _MARK.unpack(os.pread(self._descriptor, _MARK.size, at * _MARK.size))

    def covering(self, start: int, end: int) -> list[tuple[int, float]]:
        first = max(bisect_right(self, start, key=lambda mark: mark[0]) - 1, 0)
        last = bisect_left(self, end, first, key=lambda mark: mark[0])
        return list(_MARK.iter_unpack(os.pread(self._descriptor, (last - first) * _MARK.size, first * _MARK.size)))


class LogReader:
    """A position in a log that may not exist yet, and may be growing. It keeps no file open."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._unfinished = b""
        self._time = 0.0
        self._told_of_cut = False

    def skip_to_last(self, lines: int, within: int | None = None) -> None:
        """Move on to where the last `lines` lines begin, looking back over `within` bytes at most."""
        size = self._size()
        floor = max(self._offset, size - (within or size))
        self._offset = self._line_start(size - 1, lines, floor) if lines and size else size

    def skip_to_time(self, since: float) -> None:
        """Move on to the first line that was finished at that time or later."""
        if size := self._size():
            with self._open_index() as index:
                at = bisect_left(index, since, key=lambda mark: mark[1])
                offset = min(index[at][0], size) if at < len(index) else size
            self._offset = max(self._offset, self._line_start(offset, 1, max(offset - _MAX_LINE_LENGTH, 0)))

    def read(self, *, final: bool) -> Iterator[tuple[float, bytes]]:
        """Yield the new lines, with their times and line ends. An unfinished line is held back, unless `final`."""
        is_cut, size = final and not self._told_of_cut and self._is_cut(), self._size()
        while self._offset < size and (block := self._bytes(self._offset, min(self._offset + _BLOCK, size))):
            with self._open_index() as index:
                marks = index.covering(self._offset, self._offset + len(block))[::-1]
            position = self._offset - len(self._unfinished)
            lines = (self._unfinished + block).splitlines(keepends=True)
            self._offset += len(block)
            # A carriage return at the very end may be half of a CRLF.
            finished = lines[-1].endswith(b"\n") or len(lines[-1]) >= _MAX_LINE_LENGTH
            self._unfinished = b"" if finished else lines.pop()
            for line in lines:
                position += len(line)
                while marks and marks[-1][0] < position:
                    self._time = marks.pop()[1]
                yield self._time, line
            self._time = marks[0][1] if marks else self._time
        if final and self._unfinished:
            line, self._unfinished = self._unfinished, b""
            yield self._time, line + b"\n" * is_cut
        if is_cut:
            self._told_of_cut = True
            yield self._time or self._path.stat().st_mtime, _CUT

    def _is_cut(self) -> bool:
        if not _mark_of(self._path).exists():
            return False
        with suppress(BlockingIOError, FileNotFoundError), self._path.open("rb") as log:
            fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return _mark_of(self._path).exists()
        return False

    def _line_start(self, end: int, lines: int, floor: int) -> int:
        """Return the offset just after the `lines`th newline before `end`, or `floor`."""
        while end > floor:
            start = max(end - _BLOCK, floor)
            block = self._bytes(start, end)
            at = len(block)
            while (at := block.rfind(b"\n", 0, at)) >= 0:
                if (lines := lines - 1) == 0:
                    return start + at + 1
            end = start
        return floor

    def _size(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0

    def _bytes(self, start: int, end: int) -> bytes:
        with self._path.open("rb", buffering=0) as log:
            return os.pread(log.fileno(), end - start, start)

    @contextmanager
    def _open_index(self) -> Iterator[_Index]:
        with _index_of(self._path).open("rb", buffering=0) as index:
            yield _Index(index.fileno())


def tail(path: Path, lines: int) -> list[str]:
    """Return the last lines, as a terminal would leave them."""
    reader = LogReader(path)
    reader.skip_to_last(lines, within=max(lines * _TAIL_BYTES_PER_LINE, _MIN_TAIL_WINDOW))
    content = b"".join(line for _, line in reader.read(final=True))
    return [as_displayed(line) for line in content.removesuffix(b"\n").split(b"\n") if content]
