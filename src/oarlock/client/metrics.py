"""Collect a training job's metrics, as curves, from the lines that it prints."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise

import msgspec

from oarlock.core.measures import STEP_NAMES, Better, best, better
from oarlock.core.metric_lines import read_line
from oarlock.core.text import Notify
from oarlock.job.status import LogLine

_MAX_METRICS = 200
_NOT_METRICS = {*STEP_NAMES, "rank", "ranks", "local_rank", "world_size", "pid", "port", "v_num"}


class Metric(msgspec.Struct, kw_only=True):
    """A metric holds the values that one name has had, in order."""

    name: str
    better: Better | None
    """This is the better direction, as far as the metric's name tells."""
    step_name: str | None = None
    """This names what `steps` counts, such as epoch. If it is None, the steps number the values from 1."""
    steps: list[float] = []
    values: list[float] = []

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


def read_metrics(lines: Iterable[LogLine], notify: Notify) -> dict[str, Metric]:
    """Collect the metrics in the lines. Where a later attempt repeats steps, its values replace the earlier ones."""
    metrics: dict[str, Metric] = {}
    attempts: dict[str, int] = {}
    latest: dict[str, float] = {}
    step_name, has_more = None, False
    for line in lines:
        if not (found := read_line(line.text)):
            continue
        counters = {
            name.lower(): value for name, value in found.items() if name.lower() in STEP_NAMES and abs(value) < 1e18
        }
        latest |= counters
        step_name = next((name for name in STEP_NAMES if name in counters), step_name)
        for name, value in found.items():
            if name.lower() in _NOT_METRICS or (name not in metrics and (has_more := len(metrics) == _MAX_METRICS)):
                continue
            if name not in metrics:
                metrics[name] = Metric(name=name, better=better(name), step_name=step_name)
            metric = metrics[name]
            step = latest[metric.step_name] if metric.step_name else len(metric.steps) + 1.0
            if attempts.get(name) != line.attempt and metric.is_in_order:
                repeated = bisect_left(metric.steps, step)
                del metric.steps[repeated:], metric.values[repeated:]
            attempts[name] = line.attempt
            metric.steps.append(step)
            metric.values.append(value)
    if has_more:
        notify(f"Only the first {_MAX_METRICS} names in the output are read as metrics.")
    return metrics
