"""Turn the many drawings of a progress bar into points.

A bar that runs once for each epoch gives one point for each pass, which is its last drawing. A bar that runs only
once gives a point whenever its values change.
"""

import re
from collections.abc import Mapping

from oarlock.core.measures import STEP_NAMES
from oarlock.core.metrics.fields import POSITION, TOTAL
from oarlock.core.metrics.names import Name
from oarlock.core.metrics.series import Series, SeriesSet

_ONCE_AN_EPOCH = re.compile(r"(?i)^(val|eval|test)|[_/](val|valid|epoch)$")
_CLOCKS = (*STEP_NAMES[:-1], POSITION)


class Bar:
    def __init__(self, found: SeriesSet, attempt: int, *, has_label: bool) -> None:
        self._found, self._attempt, self._has_label = found, attempt, has_label
        self._epoch: float | None = None
        self._total: float | None = None
        self._position, self._passes, self._is_evaluation = 0.0, 0, False
        self._shown: dict[Name, float] = {}
        self._carried: set[Name] = set()  # These still show the value that the last pass ended with.
        self._points: dict[Name, tuple[Series, int]] = {}  # This pass's points start at that index of the series.

    def draw(self, values: dict[Name, float], counters: Mapping[str, float], epoch: float | None) -> None:
        """Take one drawing. `counters` are those in its line, and `epoch` is the latest in the whole output."""
        clock = next(filter(counters.__contains__, _CLOCKS), None)
        position, total = counters[clock] if clock else 0.0, counters.get(TOTAL)
        is_same = values.keys() == self._shown.keys() and all(_equal(values[key], self._shown[key]) for key in values)
        if is_same and counters.get(POSITION) == 0:  # The bar was reset, and still shows the last pass's values.
            return
        if not self._passes or epoch != self._epoch or total != self._total or position < self._position:
            self._begin_pass(values, epoch, total, is_complete=counters.get(POSITION) == total)
        elif is_same:
            self._position = position
            return
        changed = [name for name in self._carried if name in values and not _equal(values[name], self._shown.get(name))]
        # Where one result of a validation has changed, the others are new too, even if they are equal.
        self._carried -= {name for name in self._carried for each in changed if name.base[:3] == each.base[:3]}
        self._position, self._shown = position, values
        for name, value in values.items():
            if name not in self._carried:
                self._put(name, value, "step" if clock == POSITION else clock)

    def _begin_pass(
        self, values: dict[Name, float], epoch: float | None, total: float | None, *, is_complete: bool
    ) -> None:
        if self._passes == 1 and self._epoch is None:  # Only now is it clear that the bar runs more than once.
            for series, start in self._points.values():
                del series.steps[start:-1], series.values[start:-1]
                series.step_name = None
        # Keras draws `evaluate` just as it draws `fit`, but with another length and no new epoch.
        is_extra = not self._has_label and epoch is not None and epoch == self._epoch
        self._is_evaluation = is_extra and (self._is_evaluation or self._position == self._total != total)
        stale = (name for name in values if _equal(values[name], self._shown.get(name)) and not is_complete)
        self._carried = {name for name in stale if _ONCE_AN_EPOCH.search(name.base)}
        self._epoch, self._total, self._points = epoch, total, {}
        self._passes += 1

    def _put(self, name: Name, value: float, clock: str | None) -> None:
        is_only_pass = self._epoch is None and self._passes == 1
        step = self._position if self._epoch is None else self._epoch
        if point := self._points.get(name):
            if is_only_pass:
                point[0].add(step, value, self._attempt)
            else:
                point[0].values[point[1]] = value
            return
        shown = name._replace(phase="eval", shows_phase=True) if self._is_evaluation else name
        if series := self._found.series(shown, clock if is_only_pass else None if self._epoch is None else "epoch"):
            series.add(step, value, self._attempt)
            self._points[name] = series, len(series.values) - 1


def _equal(one: float, other: float | None) -> bool:
    return one == other or (one != one and other != other)
