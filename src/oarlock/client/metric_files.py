"""Collect metrics from the files that a job's loggers write: TensorBoard's events and Lightning's `metrics.csv`."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import Protocol

from oarlock.backends.protocols import Files
from oarlock.core.errors import InvalidInputError
from oarlock.core.measures import STEP_NAMES
from oarlock.core.metrics.csv_log import CsvLog, Point
from oarlock.core.metrics.names import Name
from oarlock.core.metrics.series import Series, SeriesSet
from oarlock.core.text import Notify, printable

_PATTERNS = ("*tfevents*", "metrics.csv")
_OVERLAP = 256
_NOT_METRICS = {*STEP_NAMES, "hp_metric"}  # Lightning logs this placeholder for TensorBoard's table of settings.
# Lightning and PyTorch make such a folder at each start, so also for each attempt.
_ONE_START = re.compile(r"(?:^|/)(?:version_[0-9]+|[A-Z][a-z]{2}[0-9]{2}_[0-9]{2}-[0-9]{2}-[0-9]{2}_[^/]*)(?=/|$)")


class _Parser(Protocol):
    def feed(self, data: bytes, *, is_last: bool = False) -> Iterator[Point]: ...


class _File:
    def __init__(self, parser: _Parser | None) -> None:
        self.parser, self.found = parser, SeriesSet()
        self.size, self.tail = 0, b""
        """The last bytes are read again each time, to notice when Lightning rewrites its file with more columns."""


class MetricFiles:
    def __init__(self, files: Files, job: str, notify: Notify) -> None:
        self._files, self._job, self._notify = files, job, notify
        self._by_path: dict[str, _File] = {}

    @property
    def is_overfull(self) -> bool:
        return any(file.found.is_overfull for file in self._by_path.values())

    def update(self, *, is_last: bool) -> None:
        """Read what the files have gained. `is_last` says that the job has finished."""
        if self._read_changes():
            self._read_changes()
        for path, file in self._by_path.items() if is_last else ():
            self._feed(path, file, b"", is_last=True)

    def series(self) -> dict[str, Series]:
        """Return the metrics by name. A name that is in several folders, such as `train`, starts with its folder."""
        runs: dict[str, SeriesSet] = {}
        for number, path in enumerate(sorted(self._by_path, key=_in_natural_order)):
            run = runs.setdefault(_ONE_START.sub("", posixpath.dirname(path)), SeriesSet())
            for part in self._by_path[path].found.by_name.values():
                if whole := run.series(part.name, part.step_name):
                    whole.add(part.steps[0], part.values[0], number)  # This drops the steps that the part repeats.
                    whole.steps += part.steps[1:]
                    whole.values += part.values[1:]
        uses = Counter(name for run in runs.values() for name in run.by_name)
        shared = posixpath.commonpath([folder for folder, run in runs.items() if run.by_name] or [""])
        return {
            name if uses[name] == 1 else printable(f"{folder.removeprefix(shared)}/{name}".lstrip("/")): series
            for folder, run in runs.items()
            for name, series in run.by_name.items()
        }

    def _read_changes(self) -> bool:
        """Return whether a file was rewritten, and must be read again from its start."""
        offsets = {path: file.size - len(file.tail) for path, file in self._by_path.items()}
        rewritten = set()
        for path, offset, data in self._files.read_from(self._job, _PATTERNS, offsets):
            if path in rewritten:
                continue
            file = self._by_path.get(path) or self._by_path.setdefault(path, _File(self._parser_for(path)))
            if offset == offsets.get(path):
                if not data.startswith(file.tail):
                    rewritten.add(path)
                    del self._by_path[path]
                    continue
                data = data[len(file.tail) :]
            file.size, file.tail = file.size + len(data), (file.tail + data[-_OVERLAP:])[-_OVERLAP:]
            self._feed(path, file, data, is_last=False)
        return bool(rewritten)

    def _feed(self, path: str, file: _File, data: bytes, *, is_last: bool) -> None:
        try:
            for name, step_name, step, value in file.parser.feed(data, is_last=is_last) if file.parser else ():
                if name and name not in _NOT_METRICS and (series := file.found.series(Name(name), step_name)):
                    series.add(step, value, 0)
        except InvalidInputError as error:
            file.parser = None
            self._notify(f"{self._job}: {printable(path)} {error} No metrics are read from the rest of it.")

    def _parser_for(self, path: str) -> _Parser | None:
        if path.endswith(".csv"):
            return CsvLog()
        try:
            from oarlock.client.event_log import EventLog  # noqa: PLC0415 (it needs an extra, which is slow to import)
        except Exception as error:  # TensorBoard also fails in other ways, as beside the wrong version of protobuf.
            if all(other.endswith(".csv") for other in self._by_path):
                self._notify(
                    f"{self._job} has written TensorBoard events, which cannot be read here ({printable(str(error))}), "
                    "so its log is read instead. Install the tensorboard extra, or: pip install tensorboard"
                )
            return None
        return EventLog()


def _in_natural_order(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split("([0-9]+)", path)]
