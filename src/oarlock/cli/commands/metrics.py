"""This module defines `oarlock metrics`."""

from typing import get_args

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, direction_options, output_choice
from oarlock.cli.selecting import no_match, require_selection, selected, selector_options
from oarlock.cli.views.metrics import MetricsByName, metrics_data, metrics_rows, metrics_text
from oarlock.cli.views.output import show
from oarlock.cli.views.serializers import show_csv
from oarlock.client.metrics import Metric, Source, best_first
from oarlock.client.selection import Selector
from oarlock.core.errors import InvalidInputError, JobNotFoundError
from oarlock.core.measures import directions, require_metric
from oarlock.core.metrics.patterns import parse_metric_pattern

_NO_METRICS = (
    "{} has printed no metrics that Oarlock can read. Print lines such as epoch=3 loss=0.41, give --metric-pattern, "
    "or have TensorBoard or Lightning write to $OARLOCK_OUTPUT_DIR."
)
_NO_FILES = "{} has no metrics in files. Have TensorBoard or Lightning write to $OARLOCK_OUTPUT_DIR."


@click.command("metrics", cls=Command)
@selector_options
@click.option("-m", "--metric", "wanted", metavar="NAME", multiple=True, help="Only this one, drawn large. Repeatable.")
@click.option("-i", "--instance", metavar="REPLICA", help="One replica, such as worker-1. By default, the lead.")
@click.option(
    "--metric-pattern",
    "patterns",
    metavar="REGEX",
    multiple=True,
    help="Finds metrics in the log, with a group named for each. It replaces the job's own. Repeatable.",
)
@click.option(
    "--source",
    type=click.Choice(get_args(Source)),
    default="auto",
    help="Read only the log, or only the files of TensorBoard and Lightning.",
)
@click.option("--sort", metavar="METRIC", help="Order the jobs by their best value of this metric, the best first.")
@direction_options
@output_choice("csv")
@backend_options
def metrics_command(
    selector: Selector,
    wanted: tuple[str, ...],
    instance: str | None,
    patterns: tuple[str, ...],
    source: Source,
    sort: str | None,
    higher: tuple[str, ...],
    lower: tuple[str, ...],
    output: str,
) -> None:
    """Show and compare the metrics that jobs print.

    They are read from lines such as "epoch=3 loss=0.41", from what the usual trainers print, and from TensorBoard's
    events and Lightning's metrics.csv in the job's own folders.

    \b
      oarlock metrics digits
      oarlock metrics digits digits-2 --metric loss
      oarlock metrics -l sweep=lr --sort val_loss
    """
    require_selection(selector)
    try:
        for pattern in patterns:
            parse_metric_pattern(pattern)
    except InvalidInputError as error:
        raise InvalidInputError(f"--metric-pattern: {error}") from None
    client = open_client()
    with selected(client, selector) as jobs:
        if not jobs:
            raise JobNotFoundError(no_match(selector))
        by_job = {}
        for job in jobs if selector.names else reversed(jobs):
            by_job[job.name] = client.metrics(job.name, instance, patterns=patterns, source=source)
            if not by_job[job.name]:
                notify((_NO_FILES if source == "files" else _NO_METRICS).format(job.name))
        found = _arranged(by_job, sort, higher, lower)
        if wanted:
            found = {name: found[name] for name in (require_metric("--metric", each, found) for each in wanted)}
        several = len(selector.names) > 1 or selector.is_filter
        if output == "csv":
            show_csv(metrics_rows(found))
        else:
            show(output, lambda: metrics_data(found), lambda: metrics_text(found, several=several, large=bool(wanted)))


def _arranged(
    by_job: dict[str, dict[str, Metric]], sort: str | None, higher: tuple[str, ...], lower: tuple[str, ...]
) -> MetricsByName:
    """Group the metrics by name. With `sort`, that metric comes first, and under each name the best job does."""
    found = MetricsByName()
    for job, metrics in by_job.items():
        for name, metric in metrics.items():
            found.setdefault(name, {})[job] = metric
    for name, direction in directions(found, higher, lower).items():
        for metric in found[name].values():
            metric.better, metric.is_setting = direction, False
    if sort is None:
        return found
    order, first = best_first("--sort", sort, by_job), require_metric("--sort", sort, found)
    for metric in found[first].values():
        metric.is_setting = False
    return {name: {job: found[name][job] for job in order if job in found[name]} for name in (first, *found)}
