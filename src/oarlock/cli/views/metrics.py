"""Show and compare jobs' metrics as text, as the data of `-o json`, and as rows of CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

from oarlock.cli.views import charts
from oarlock.cli.views.tables import table
from oarlock.client.metrics import Metric
from oarlock.core.measures import best
from oarlock.core.text import format_number, join_words, json_value

_MAX_SETTINGS = 8

MetricsByName = dict[str, dict[str, Metric]]
"""The outer key is the metric's name, and the inner key is the job's."""


def metrics_data(found: MetricsByName) -> list[dict[str, Any]]:
    return [
        {
            "job": job,
            "name": name,
            "better": metric.better,
            "isSetting": metric.is_setting,
            "last": json_value(metric.last),
            "best": json_value(metric.best),
            "bestStep": metric.best_step,
            "stepName": metric.step_name,
            "steps": metric.steps,
            "values": list(map(json_value, metric.values)),
        }
        for name, jobs in found.items()
        for job, metric in jobs.items()
    ]


def metrics_rows(found: MetricsByName) -> Iterator[Sequence[object]]:
    yield "job", "metric", "step", "value"
    for name, jobs in found.items():
        for job, metric in jobs.items():
            yield from ((job, name, *point) for point in zip(metric.steps, metric.values, strict=True))


def metrics_text(found: MetricsByName, *, several: bool, large: bool) -> str:
    settings = {name: jobs for name, jobs in found.items() if all(metric.is_setting for metric in jobs.values())}
    if large or len(settings) == len(found):
        settings = {}
    found = {name: jobs for name, jobs in found.items() if name not in settings}
    rows = [("METRIC", "JOB", "LAST", "BEST", "AT", "CURVE")]
    for name, jobs in found.items():
        bests = {metric.best for metric in jobs.values()}
        top, scale = best(bests, next(iter(jobs.values())).better), charts.extent(jobs.values())
        for job, metric in jobs.items():
            mark = " *" if len(bests) > 1 and metric.best == top else ""
            at = (
                f"{metric.step_name or 'value'} {format_number(metric.best_step)}"
                if metric.best_step is not None
                else "-"
            )
            shown = "-" if metric.best is None else format_number(metric.best) + mark
            rows.append((name, job, format_number(metric.last), shown, at, charts.sparkline(metric.values, scale)))
    summary = table(row if several else (row[0], *row[2:]) for row in rows) if found else ""
    plots = (charts.plot(name, jobs) for name, jobs in found.items() if large)
    return "\n\n".join([summary, *plots, *([_settings_line(settings)] if settings else [])])


def _settings_line(settings: MetricsByName) -> str:
    return f"Settings, which -m NAME shows: {join_words(settings, most=_MAX_SETTINGS)}."
