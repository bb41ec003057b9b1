"""Read a replica's log in instalments, through all attempts, without a connection that stays open."""

from collections.abc import Iterator
from itertools import islice

from oarlock.backends.protocols import LogQuery, Logs
from oarlock.job.status import JobStatus, LogLine

_BATCH = 2000


class NewLines:
    def __init__(self, logs: Logs, replica: str) -> None:
        self._logs, self._replica = logs, replica
        self._attempt = 1
        self._time: float | None = None  # This is the latest time of a line that was given out.
        self._count = 0  # This many of those lines had that very time.

    def read(self, status: JobStatus) -> Iterator[list[LogLine]]:
        """Yield the lines that no earlier call has yielded, in batches that each belong to one attempt."""
        while self._attempt < status.attempt:
            yield from self._read_attempt(status.name, is_over=True)
            self._attempt, self._time, self._count = self._attempt + 1, None, 0
        if status.attempt:
            yield from self._read_attempt(status.name, is_over=status.state.finished)

    def _read_attempt(self, name: str, *, is_over: bool) -> Iterator[list[LogLine]]:
        lines = self._logs.read(name, LogQuery([self._replica], self._attempt, since=self._time))
        if self._time is not None:
            lines = _after(lines, self._time, self._count)
        batch = list(islice(lines, _BATCH))
        while batch:
            following = list(islice(lines, _BATCH))
            if not following and not is_over and not batch[-1].end.endswith("\n"):
                batch.pop()  # The rest of this line may yet come, or the newline after its carriage return.
            if batch:
                self._note(batch)
                yield batch
            batch = following

    def _note(self, batch: list[LogLine]) -> None:
        latest = max(self._time or 0, *[line.time for line in batch])
        count = sum(_is_printed(line) for line in batch if line.time == latest)
        self._time, self._count = latest, count + (self._count if latest == self._time else 0)


def _after(lines: Iterator[LogLine], time: float, count: int) -> Iterator[LogLine]:
    """Skip the first `count` lines that have that time."""
    for line in lines:
        if count and line.time == time:
            count -= _is_printed(line)
        else:
            yield line


def _is_printed(line: LogLine) -> bool:
    """A backend's own remarks, such as that of a gap, are not in every reading of a log, so they are not counted."""
    return not line.text.startswith("oarlock: ")
