"""The metrics command."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from oarlock.cli.arena import Command
from oarlock.cli.common import (
    backend_options,
    direction_options,
    names_argument,
    notify,
    open_client,
    output_choice,
    show,
    show_csv,
    table,
)
from oarlock.core.text import format_number, json_value

if TYPE_CHECKING:
    from oarlock.metrics import Metric

_Found = dict[str, dict[str, "Metric"]]
"""By the metric's name, then the job's."""


@click.command("metrics", cls=Command)
@names_argument
@click.option("-m", "--metric", "wanted", metavar="NAME", multiple=True, help="Only this one, drawn large. Repeatable.")
@click.option("-i", "--instance", metavar="REPLICA", help="One replica, such as worker-1. By default, the lead.")
@direction_options
@output_choice("csv")
@backend_options
def metrics_command(
    names: tuple[str, ...],
    wanted: tuple[str, ...],
    instance: str | None,
    higher: tuple[str, ...],
    lower: tuple[str, ...],
    output: str,
) -> None:
    """Show and compare the metrics that jobs print.

    They are read from name=value pairs and JSON lines, such as "epoch=3 loss=0.41".

    \b
      oarlock metrics digits
      oarlock metrics digits digits-2 --metric loss
    """
    from oarlock.core.measures import directions, known_metric

    client, found = open_client(), _Found()
    for job in dict.fromkeys(names):
        if not (metrics := client.metrics(job, instance)):
            notify(f"{job} has printed no metrics. Oarlock reads name=value pairs and JSON lines: epoch=3 loss=0.41")
        for name, metric in metrics.items():
            found.setdefault(name, {})[job] = metric
    for name, way in directions(found, higher, lower).items():
        for metric in found[name].values():
            metric.better = way
    if wanted:
        found = {name: found[name] for name in (known_metric("--metric", each, found) for each in wanted)}
    if output == "csv":
        show_csv(_rows(found))
    else:
        show(output, lambda: _data(found), lambda: _text(found, several=len(set(names)) > 1, large=bool(wanted)))


def _data(found: _Found) -> list[dict[str, Any]]:
    return [
        {
            "job": job,
            "name": name,
            "better": metric.better,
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


def _rows(found: _Found) -> Iterator[Sequence[object]]:
    yield "job", "metric", "step", "value"
    for name, jobs in found.items():
        for job, metric in jobs.items():
            yield from ((job, name, *point) for point in zip(metric.steps, metric.values, strict=True))


def _text(found: _Found, *, several: bool, large: bool) -> str:
    from oarlock.cli import charts
    from oarlock.core.measures import best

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
    return "\n\n".join([summary, *(charts.plot(name, jobs) for name, jobs in found.items() if large)])
