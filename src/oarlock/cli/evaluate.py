"""The evaluate commands."""

from typing import Any

import click

from oarlock.cli import evaluation_views as views
from oarlock.cli.arena import Group
from oarlock.cli.common import (
    backend_options,
    direction_options,
    for_each,
    name_argument,
    names_argument,
    notify,
    open_client,
    output_choice,
    output_option,
    show,
    show_csv,
)
from oarlock.cli.jobline import JobCommand, described_jobs, file_option
from oarlock.cli.submit import follow_option, replace_options, submit_jobs, wait_option
from oarlock.job.status import JobStatus

_KIND = "evaluatejob"
_table_output = output_choice("csv")


class _ModelCommand(JobCommand):
    kind = _KIND


@click.group("evaluate", cls=Group)
@backend_options
def evaluate_command() -> None:
    """Evaluate models, and compare the results.

    \b
      oarlock evaluate model --model-name digits --model-version 2 --model-path model.pt --wait "python test.py"
      oarlock evaluate compare --model-name digits
    """


@evaluate_command.command("model", cls=_ModelCommand)
@click.argument("words", metavar="COMMAND", nargs=-1)
@file_option
@wait_option
@follow_option
@replace_options
@output_option
@backend_options
def model_command(
    words: tuple[str, ...],
    file: str | None,
    wait: bool,
    follow: bool,
    replace: bool,
    dry_run: bool,
    output: str,
    **flags: Any,
) -> None:
    """Start an evaluation.

    The command finds MODEL_PATH and DATASET_PATH among its variables, and writes JSON or CSV to METRICS_PATH.

    \b
      oarlock evaluate model --model-name digits --model-version 2 --model-job digits-2 --model-path model.pt \\
          --require 'accuracy>=0.9' --wait "python test.py"
    """
    jobs = described_jobs((_KIND, *words), file, flags)
    submit_jobs(jobs, output, replace=replace, dry_run=dry_run, wait=wait, follow=follow)


@evaluate_command.command("list")
@click.option("--model-name", metavar="NAME", help="Only those of this model.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Evaluations in every namespace of the cluster.")
@output_option
@backend_options
def list_command(model_name: str | None, all_namespaces: bool, output: str) -> None:
    """List evaluations, newest first."""
    found = open_client().evaluations.list(model_name=model_name, all_namespaces=all_namespaces)
    show(
        output, lambda: list(map(views.evaluation_data, found)), lambda: views.evaluations_table(found, all_namespaces)
    )


@evaluate_command.command("get")
@name_argument
@_table_output
@backend_options
def get_command(name: str, output: str) -> None:
    """Show an evaluation and its results."""
    results = open_client().evaluations.get(name)
    if output != "csv":
        show(output, lambda: views.results_data(results), lambda: views.results_text(results))
        return
    if results.problem:
        notify(results.problem)
    show_csv([("metric", "value"), *results.values.items()])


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
        show_csv(views.comparison_rows(comparison))
    else:
        show(output, lambda: views.comparison_data(comparison), lambda: views.comparison_text(comparison))


@evaluate_command.command("delete")
@names_argument
@output_option
@backend_options
def delete_command(names: tuple[str, ...], output: str) -> None:
    """Stop evaluations, and remove them with their results."""
    client = open_client(kind=_KIND)

    def delete(name: str) -> JobStatus:
        status = client.get(name)
        client.delete(name)
        return status

    for_each(names, delete, output, views.evaluation_data, lambda status: f"{status.name} is deleted")
