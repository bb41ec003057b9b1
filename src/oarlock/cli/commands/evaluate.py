"""This module defines `oarlock evaluate`."""

import click

from oarlock.cli import views
from oarlock.cli.arena_compat import Group
from oarlock.cli.client import name_argument, names_argument, open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, direction_options, output_choice, output_option
from oarlock.cli.views.evaluations import (
    comparison_data,
    comparison_rows,
    comparison_text,
    evaluation_data,
    evaluations_table,
    results_data,
    results_text,
)
from oarlock.cli.views.output import for_each, show
from oarlock.job.status import JobStatus

_table_output = output_choice("csv")


@click.group("evaluate", cls=Group, lazy_commands={"model": "evaluate_model"})
@backend_options
def evaluate_command() -> None:
    """Evaluate models, and compare the results.

    \b
      oarlock evaluate model --model-name digits --model-version 2 --model-path model.pt --wait "python test.py"
      oarlock evaluate compare --model-name digits
    """


@evaluate_command.command("list")
@click.option("--model-name", metavar="NAME", help="Only those of this model.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Evaluations in every namespace of the cluster.")
@output_option
@backend_options
def list_command(model_name: str | None, all_namespaces: bool, output: str) -> None:
    """List evaluations, newest first."""
    found = open_client().evaluations.list(model_name=model_name, all_namespaces=all_namespaces)
    show(output, lambda: list(map(evaluation_data, found)), lambda: evaluations_table(found, all_namespaces))


@evaluate_command.command("get")
@name_argument
@_table_output
@backend_options
def get_command(name: str, output: str) -> None:
    """Show an evaluation and its results."""
    results = open_client().evaluations.get(name)
    if output != "csv":
        show(output, lambda: results_data(results), lambda: results_text(results))
        return
    if results.problem:
        notify(results.problem)
    views.show_csv([("metric", "value"), *results.values.items()])


@evaluate_command.command("compare")
@click.argument("names", metavar="[NAME...]", nargs=-1)
@click.option("--model-name", metavar="NAME", help="All evaluations of this model, in the order of its versions.")
@direction_options
@_table_output
@backend_options
def compare_command(
    names: tuple[str, ...], model_name: str | None, higher: tuple[str, ...], lower: tuple[str, ...], output: str
) -> None:
    """Show evaluations side by side, with differences from the first and the best marked."""
    if bool(names) == bool(model_name):
        raise click.UsageError("Give either the names of evaluations, or --model-name.")
    comparison = open_client().evaluations.compare(names, model_name=model_name, higher=higher, lower=lower)
    if output == "csv":
        views.show_csv(comparison_rows(comparison))
    else:
        show(output, lambda: comparison_data(comparison), lambda: comparison_text(comparison))


@evaluate_command.command("delete")
@names_argument
@output_option
@backend_options
def delete_command(names: tuple[str, ...], output: str) -> None:
    """Stop evaluations, and remove them with their results."""
    client = open_client(kind="evaluatejob")

    def delete(name: str) -> JobStatus:
        status = client.get(name)
        client.delete(name)
        return status

    for_each(names, delete, output, evaluation_data, lambda status: f"{status.name} is deleted")
