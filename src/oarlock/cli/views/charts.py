"""Draw the curves of metrics in characters."""

import math
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, pairwise

from oarlock.client.metrics import Metric
from oarlock.core.text import format_number

Extent = tuple[float, float]

_SPARK_WIDTH, _HEIGHT, _MAX_WIDTH = 30, 14, 90


def extent(metrics: Iterable[Metric]) -> Extent:
    finite = [value for metric in metrics for value in metric.values if math.isfinite(value)]
    return min(finite, default=0), max(finite, default=0)


def sparkline(values: Sequence[float], scale: Extent) -> str:
    """Draw the values in one line. Each character is the mean of a bucket, or x if that holds NaN or infinity."""
    bars, width = _charset("▁▂▃▄▅▆▇█", "_.-~=+*#"), min(len(values), _SPARK_WIDTH)
    buckets = (values[len(values) * at // width : len(values) * (at + 1) // width] for at in range(width))
    means = (sum(value / len(bucket) for value in bucket) for bucket in buckets)
    return "".join(bars[_cell(mean, scale, len(bars))] if math.isfinite(mean) else "x" for mean in means) * (width > 1)


def plot(name: str, jobs: Mapping[str, Metric]) -> str:
    step_names = {metric.step_name if metric.is_in_order else None for metric in jobs.values()}
    step_name = step_names.pop() if len(step_names) == 1 else None
    curves = [
        [
            (x, y)
            for x, y in zip(each.steps if step_name else range(1, len(each.values) + 1), each.values, strict=True)
            if math.isfinite(y)
        ]
        for each in jobs.values()
    ]
    if not (steps := [float(x) for curve in curves for x, _ in curve]):
        return f"{name} has no finite value to draw."
    x_range, y_range = (min(steps), max(steps)), extent(jobs.values())
    labels = {0: format_number(y_range[0]), _HEIGHT - 1: format_number(y_range[1])}
    margin = max(map(len, labels.values()))
    width = max(min(shutil.get_terminal_size().columns, _MAX_WIDTH) - margin - 3, 20)
    grid, marks = [[" "] * width for _ in range(_HEIGHT)], list(zip(jobs, cycle(_charset("●○▲△■□", "*o+x#@"))))
    # Short curves are drawn last, on top.
    for (_, mark), curve in sorted(zip(marks, curves, strict=True), key=lambda each: -len(each[1])):
        cells = [(_cell(x, x_range, width), _cell(y, y_range, _HEIGHT)) for x, y in curve]
        for column, row in _interpolate(cells):
            grid[row][column] = mark
    side, corner, floor = list(_charset("│└─", "|+-"))
    lines = [f"{labels.get(row, ''):>{margin}} {side}{''.join(grid[row])}".rstrip() for row in reversed(range(_HEIGHT))]
    first, last, indent = format_number(x_range[0]), format_number(x_range[1]), " " * (margin + 1)
    axis = f"{indent} {first}{step_name or 'value':^{max(width - len(first) - len(last), 0)}}{last}"
    legend = [indent + "   ".join(f"{mark} {job}" for job, mark in marks)] if len(jobs) > 1 else []
    return "\n".join([name, *lines, f"{indent}{corner}{floor * width}", axis, *legend])


def _interpolate(cells: Sequence[tuple[int, int]]) -> Iterable[tuple[int, int]]:
    yield from cells
    for (left, start), (right, end) in pairwise(cells):
        for column in range(left + 1, right):
            yield column, round(start + (end - start) * (column - left) / (right - left))


def _cell(value: float, scale: Extent, cells: int) -> int:
    low, high = scale[0] / 2, scale[1] / 2  # Halve them, since the difference of two floats can overflow.
    return min(max(round((value / 2 - low) / (high - low) * (cells - 1)), 0), cells - 1) if high > low else 0


def _charset(unicode: str, fallback: str) -> str:
    return unicode if "utf" in (sys.stdout.encoding or "").lower() else fallback
