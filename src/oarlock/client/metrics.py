"""Give a training job's metrics as curves, from the lines that it prints and the files that its loggers write."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Literal, get_args

import msgspec

from oarlock.backends.protocols import Backend
from oarlock.client.metric_files import MetricFiles
from oarlock.client.new_lines import NewLines
from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.measures import Better, best, better, find_metric, require_metric
from oarlock.core.metrics.patterns import parse_metric_pattern
from oarlock.core.metrics.reader import OutputReader
from oarlock.core.metrics.series import MAX_METRICS, Series
from oarlock.core.text import Notify, quote, spelling_hint
from oarlock.job.status import JobStatus, LogLine

Source = Literal["auto", "log", "files"]

_SIGN_OF_FILES = re.compile(r"(?i)tensorboard|tfevents|lightning|v_num|OARLOCK_LOGDIR")
_LINES_SEARCHED = 5000
_SECONDS_BETWEEN_PODS = 120
_TOO_MANY = f"Only the first {MAX_METRICS} names in the output are read as metrics."


class Metric(msgspec.Struct, kw_only=True):
    """A metric holds the values that one name has had, in order."""

    name: str
    better: Better | None
    """This is the better direction, as far as the metric's name tells."""
    step_name: str | None = None
    """This names what `steps` counts, such as epoch. If it is None, the steps number the values from 1."""
    steps: list[float] = []
    values: list[float] = []
    is_setting: bool = False
    """Such a value never changed, and was never printed beside a step or a loss. Tables and charts leave it out."""

    @property
    def last(self) -> float:
        return self.values[-1]

    @property
    def best(self) -> float | None:
        return best(self.values, self.better)

    @property
    def best_step(self) -> float | None:
        return None if (value := self.best) is None else self.steps[self.values.index(value)]

    @property
    def is_in_order(self) -> bool:
        """Return whether the steps never decrease. They do where they start again in each epoch."""
        return all(one <= other for one, other in pairwise(self.steps))


class MetricReader:
    """A reader follows one job's metrics. Each call of `read` reads only what is new. Threads may share it."""

    def __init__(
        self,
        backend: Backend,
        name: str,
        replica_of: Callable[[JobStatus], str],
        patterns: Sequence[str],
        source: Source,
        notify: Notify,
    ) -> None:
        if source not in get_args(Source):
            raise InvalidInputError(f"source: {quote(source)} is unknown. {spelling_hint('', get_args(Source))}")
        if patterns and source == "files":
            raise InvalidInputError("A metric pattern reads the log, but only files were asked for. Leave one out.")
        try:
            self._patterns = [parse_metric_pattern(text).pattern for text in patterns]
        except InvalidInputError as error:
            raise InvalidInputError(f"patterns: {error}") from None
        self._backend, self._name, self._replica_of = backend, name, replica_of
        self._source, self._notify = source, notify
        self._lock = threading.Lock()
        self._run: _Run | None = None

    def read(self) -> dict[str, Metric]:
        """Return all the metrics so far, by name."""
        with self._lock:
            status = self._backend.jobs.get(self._name)
            # A cluster's log may move to its claim, where lines have other times, so a job's end is read afresh.
            if not self._run or self._run.identity != (status.uid, status.state.finished):
                replica = self._replica_of(status)
                source = "log" if replica != status.lead.name and self._source == "auto" else self._source
                self._run = _Run(self._backend, status, replica, self._patterns, source, self._notify)
            run, self._run = self._run, None  # If reading fails half-way, the next call starts again.
            found = run.read(status)
            self._run = run
            return {name: _as_metric(name, series) for name, series in found.items()}


class _Run:
    """This holds what has been read of one job, either while it is unfinished or once it has finished."""

    def __init__(
        self, backend: Backend, status: JobStatus, replica: str, patterns: Sequence[str], source: Source, notify: Notify
    ) -> None:
        self.identity = status.uid, status.state.finished
        self._source, self._notify, self._starts_pod = source, notify, backend.files.starts_pod
        self._has_files = source == "files" or (source == "auto" and bool(status.output_dir) and not status.evaluation)
        self._has_sign, self._searched, self._next_pod_at, self._is_complete = False, 0, 0.0, False
        if source != "files":
            try:
                job = backend.submitter.submitted(status.name, lambda notice: None)
                patterns = patterns or job.metric_patterns
                commands = [job.command, job.args, *((role.command, role.args) for role in job.roles.values())]
                self._has_sign = bool(_SIGN_OF_FILES.search(str(commands))) or job.tensorboard.enabled
            except (BackendError, InvalidInputError) as error:  # Who may read a cluster's logs may lack its Secrets.
                if not patterns:
                    notify(f"If {status.name} was submitted with a --metric-pattern, that is not used: {error}")
        self._output, self._lines = OutputReader(patterns), NewLines(backend.logs, replica)
        self._files = MetricFiles(backend.files, status.name, notify)

    def read(self, status: JobStatus) -> dict[str, Series]:
        if not self._is_complete:
            self._read_log(status)
            self._read_files(status)
            self._is_complete = status.state.finished
            for pattern in sorted(self._output.unmatched):
                self._notify(f"The metric pattern {quote(pattern)} has found no number in the log of {status.name}.")
            if self._output.is_overfull or self._files.is_overfull:
                self._notify(_TOO_MANY)
        written, printed = self._files.series(), self._output.series()
        matched = self._output.matched.by_name
        return written | {name: series for name, series in printed.items() if name in matched or name not in written}

    def _read_log(self, status: JobStatus) -> None:
        for batch in self._lines.read(status) if self._source != "files" else ():
            texts = _texts(batch)
            self._output.feed(texts, batch[0].attempt)
            if self._starts_pod and not self._has_sign and self._searched < _LINES_SEARCHED:
                self._has_sign = any(map(_SIGN_OF_FILES.search, texts))
                self._searched += len(texts)

    def _read_files(self, status: JobStatus) -> None:
        if not self._has_files or not status.attempt:
            return
        if self._starts_pod:
            has_curves = any(not series.is_setting for series in self._output.series().values())
            has_reason = self._source == "files" or self._has_sign or (status.state.finished and not has_curves)
            if not has_reason or time.monotonic() < self._next_pod_at:
                return
            self._next_pod_at = time.monotonic() + _SECONDS_BETWEEN_PODS
        try:
            self._files.update(is_last=status.state.finished)
        except BackendError as error:
            if self._source == "files":
                raise
            self._notify(f"The files of {status.name} were not searched for metrics. {error}")


def read_metrics(lines: Iterable[LogLine], notify: Notify) -> dict[str, Metric]:
    """Collect the metrics in the lines. Where a later attempt repeats steps, its values replace the earlier ones."""
    reader = OutputReader()
    for attempt, group in groupby(lines, key=lambda line: line.attempt):
        reader.feed(_texts(group), attempt)
    if reader.is_overfull:
        notify(_TOO_MANY)
    return {name: _as_metric(name, series) for name, series in reader.series().items()}


def best_first(
    argument: str, wanted: str, by_job: Mapping[str, Mapping[str, Metric]], direction: Better | None = None
) -> dict[str, Metric | None]:
    """Order the jobs by their best value of one metric. Those that have none come last, and ties keep their order."""
    if direction not in (None, *get_args(Better)):
        raise InvalidInputError(f"better: {quote(direction)} is not a direction. Use higher or lower.")
    name = require_metric(argument, wanted, dict.fromkeys(name for metrics in by_job.values() for name in metrics))
    found = {job: metrics.get(find_metric(name, metrics) or name) for job, metrics in by_job.items()}
    if not (direction := direction or next(filter(None, (each.better for each in found.values() if each)), None)):
        how = f"Add --higher {name} or --lower {name}." if argument == "--sort" else "Give better='higher' or 'lower'."
        raise InvalidInputError(f"{argument}: the name {quote(name)} does not tell which values are better. {how}")
    for metric in filter(None, found.values()):
        metric.better = direction

    def place(job: str) -> tuple[bool, float]:
        value = metric.best if (metric := found[job]) else None
        return value is None, (value or 0) * (-1 if direction == "higher" else 1)

    return {job: found[job] for job in sorted(found, key=place)}


def _texts(lines: Iterable[LogLine]) -> list[str]:
    return [line.text + "\r" if line.end == "\r" else line.text for line in lines]


def _as_metric(name: str, series: Series) -> Metric:
    return Metric(
        name=name,
        better=better(name),
        step_name=series.step_name,
        steps=series.steps.tolist() if series.step_name else list(map(float, range(1, len(series.values) + 1))),
        values=series.values.tolist(),
        is_setting=series.is_setting,
    )
