"""Read a trial's score from what it prints."""

import math
from collections.abc import Iterator
from functools import cache

from oarlock.core.measures import best, find_metric
from oarlock.core.metrics.reader import OutputReader
from oarlock.core.reasons import Code, Reason
from oarlock.core.text import GAP_MARK, output_text
from oarlock.core.workflows.record import Score, Search

_MAX_NAMED = 12


class ScoreReader:
    def __init__(self, search: Search) -> None:
        self._search, self._output = search, OutputReader(search.patterns)
        self._score: Score | None = Score()
        self._has_gap = False

    def feed(self, output: bytes, attempt: int) -> None:
        """Read more of the lead's log, up to the end of a line."""
        self._has_gap |= output.startswith(b"oarlock: ") and GAP_MARK in output
        lines = (line for line in output.splitlines(keepends=True) if not line.startswith(b"oarlock: "))
        self._output.feed((output_text(line).removesuffix("\r\n").removesuffix("\n") for line in lines), attempt)
        self._score = None

    def score(self) -> Score:
        if self._score is None:
            series = self._output.series()
            name = find_metric(self._search.metric, series)
            values = series[name].values if name else ()
            counted = values[-1:] if self._search.score == "last" else values
            curve = ((report, values[report - 1]) for report in _kept_reports(len(values)))
            self._score = Score(
                best((each for each in counted if math.isfinite(each)), self._search.better),
                tuple((report, float(f"{value:.6g}")) for report, value in curve if math.isfinite(value)),
            )
        return self._score

    def why_no_score(self) -> Reason:
        metric, names = self._search.metric, list(self._output.series())
        if self._has_gap:
            return Reason.of(Code.SCORE_LOST, metric=metric)
        if find_metric(metric, names):
            return Reason.of(Code.SCORE_NOT_A_NUMBER, metric=metric)
        if not names:
            return Reason.of(Code.NO_METRICS, metric=metric)
        more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
        return Reason.of(Code.NO_SCORE, metric=metric, printed=", ".join(names[:_MAX_NAMED]) + more)


def _kept_reports(count: int) -> Iterator[int]:
    """Yield the numbers of the reports to keep. All trials keep the same ones, so that pruning can compare them."""
    yield from (report for report in ladder() if report < count)
    yield from [count] if count else []


@cache
def ladder() -> tuple[int, ...]:
    """Return the first 32 numbers, and from there on numbers that each are an eighth larger."""
    reports = list(range(1, 33))
    while reports[-1] < 10**6:
        reports.append(reports[-1] + reports[-1] // 8)
    return tuple(reports)
