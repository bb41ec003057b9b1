"""This module defines `oarlock metrics`."""

from typing import get_args

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import names_argument, open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, direction_options, output_choice
from oarlock.cli.views.metrics import MetricsByName, metrics_data, metrics_rows, metrics_text
from oarlock.cli.views.output import show
from oarlock.cli.views.serializers import show_csv
from oarlock.client.metrics import Source
from oarlock.core.errors import InvalidInputError
from oarlock.core.measures import directions, require_metric
from oarlock.core.metrics.patterns import parse_metric_pattern

_NO_METRICS = (
    "{} has printed no metrics that Oarlock can read. Print lines such as epoch=3 loss=0.41, give --metric-pattern, "
    "or have TensorBoard or Lightning write to $OARLOCK_OUTPUT_DIR."
)
_NO_FILES = "{} has no metrics in files. Have TensorBoard or Lightning write to $OARLOCK_OUTPUT_DIR."


@click.command("metrics", cls=Command)
@names_argument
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
@direction_options
@output_choice("csv")
@backend_options
def metrics_command(
    names: tuple[str, ...],
    wanted: tuple[str, ...],
    instance: str | None,
    patterns: tuple[str, ...],
    source: Source,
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
    """
    try:
        for pattern in patterns:
            parse_metric_pattern(pattern)
    except InvalidInputError as error:
        raise InvalidInputError(f"--metric-pattern: {error}") from None
    client, found = open_client(), MetricsByName()
    for job in dict.fromkeys(names):
        if not (metrics := client.metrics(job, instance, patterns=patterns, source=source)):
            notify(_NO_FILES.format(job) if source == "files" else _NO_METRICS.format(job))
        for name, metric in metrics.items():
            found.setdefault(name, {})[job] = metric
    for name, direction in directions(found, higher, lower).items():
        for metric in found[name].values():
            metric.better, metric.is_setting = direction, False
    if wanted:
        found = {name: found[name] for name in (require_metric("--metric", each, found) for each in wanted)}
    if output == "csv":
        show_csv(metrics_rows(found))
    else:
        show(
            output,
            lambda: metrics_data(found),
            lambda: metrics_text(found, several=len(set(names)) > 1, large=bool(wanted)),
        )
