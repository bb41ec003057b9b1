"""This module defines `oarlock metrics`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import names_argument, open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, direction_options, output_choice
from oarlock.cli.views.metrics import MetricsByName, metrics_data, metrics_rows, metrics_text
from oarlock.cli.views.output import show
from oarlock.cli.views.serializers import show_csv
from oarlock.core.measures import directions, require_metric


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
    client, found = open_client(), MetricsByName()
    for job in dict.fromkeys(names):
        if not (metrics := client.metrics(job, instance)):
            notify(f"{job} has printed no metrics. Oarlock reads name=value pairs and JSON lines: epoch=3 loss=0.41")
        for name, metric in metrics.items():
            found.setdefault(name, {})[job] = metric
    for name, direction in directions(found, higher, lower).items():
        for metric in found[name].values():
            metric.better = direction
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
