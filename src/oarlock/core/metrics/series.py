"""Hold the values of one metric, and those of many under a limit."""

from array import array
from bisect import bisect_left
from itertools import pairwise

from oarlock.core.metrics.names import Name

MAX_METRICS = 200


class Series:
    def __init__(self, name: Name, step_name: str | None) -> None:
        self.name, self.step_name = name, step_name
        self.steps, self.values = array("d"), array("d")
        """With no `step_name`, the steps mean nothing."""
        self.is_setting = False
        self._attempt = 0

    def add(self, step: float, value: float, attempt: int) -> None:
        """Add a value. The first value of a later attempt replaces those from its step on."""
        if attempt != self._attempt and self.step_name and all(one <= other for one, other in pairwise(self.steps)):
            repeated = bisect_left(self.steps, step)
            del self.steps[repeated:], self.values[repeated:]
        self._attempt = attempt
        self.steps.append(step)
        self.values.append(value)


class SeriesSet:
    def __init__(self) -> None:
        self.by_name: dict[str, Series] = {}
        self.is_overfull = False

    def series(self, name: Name, step_name: str | None) -> Series | None:
        """Return the series of that name, or a new one that counts `step_name`. Return None if there are too many."""
        if (found := self.by_name.get(full := name.full)) is None:
            if len(self.by_name) == MAX_METRICS:
                self.is_overfull = True
                return None
            found = self.by_name[full] = Series(name, step_name)
        return found
