"""This module defines `oarlock cron`."""

import click

from oarlock.cli import views
from oarlock.cli.client import open_client
from oarlock.cli.default_group import DefaultGroup
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, kind_option, output_choice, output_option
from oarlock.cli.submitting import after_submit, follow_option, wait_option
from oarlock.cli.views.crons import cron_data, cron_text, crons_table, next_run_text
from oarlock.cli.views.output import for_each, show
from oarlock.cli.workflows import after_start
from oarlock.job.status import CronStatus


class _CronGroup(DefaultGroup):
    default = "create"
    jobs_hint = "A cron's runs are jobs. Find one with 'oarlock cron get NAME', then: oarlock {} RUN"


@click.group(
    "cron", cls=_CronGroup, lazy_commands={"create": "cron_create"}, subcommand_metavar="KIND ... | -f FILE | COMMAND"
)
@backend_options
def cron_command() -> None:
    """Run a job or a pipeline on a schedule.

    It takes the job as submit does. Each run is a job of its own, for list, logs and why.

    \b
      oarlock cron tfjob --name nightly --schedule '30 2 * * *' --workers 2 "python train.py"
      oarlock cron -f job.yaml --schedule @daily --time-zone Europe/Berlin
      oarlock cron get nightly
    """


@cron_command.command("list")
@kind_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Crons in every namespace of the cluster.")
@output_option
@backend_options
def list_command(all_namespaces: bool, output: str) -> None:
    """List crons, newest first."""
    crons = open_client().crons.list(all_namespaces=all_namespaces)
    show(output, lambda: list(map(cron_data, crons)), lambda: crons_table(crons, all_namespaces))


@cron_command.command("get")
@click.argument("name")
@output_choice("job", help=" job is a job file that makes it again.")
@backend_options
def get_command(name: str, output: str) -> None:
    """Show a cron, its next run times and its runs."""
    crons = open_client().crons
    if output == "job":
        print(views.dump_job(crons.job(name)), end="")
        return
    cron = crons.get(name)
    show(output, lambda: cron_data(cron), lambda: cron_text(cron))


_names_argument = click.argument("names", metavar="NAME...", nargs=-1, required=True)


@cron_command.command("suspend")
@_names_argument
@output_option
@backend_options
def suspend_command(names: tuple[str, ...], output: str) -> None:
    """Start no more runs, until resumed. Runs that have started continue."""
    for_each(names, open_client().crons.suspend, output, cron_data, next_run_text)


@cron_command.command("resume")
@_names_argument
@output_option
@backend_options
def resume_command(names: tuple[str, ...], output: str) -> None:
    """Start runs again, from the next scheduled time."""
    for_each(names, open_client().crons.resume, output, cron_data, next_run_text)


@cron_command.command("run")
@click.argument("name")
@wait_option
@follow_option
@output_option
@backend_options
def run_command(name: str, wait: bool, follow: bool, output: str) -> None:
    """Start a run now, as the concurrency policy allows."""
    client = open_client()
    if (run := client.crons.run(name)).kind != "pipeline":
        after_submit([(client, run)], output, wait=wait, follow=follow)
        return
    if follow:
        notify("A pipeline's jobs each have their own log, so --follow shows only its progress.")
    after_start(client.pipelines.get(run.name), output, wait=wait or follow)


@cron_command.command("delete")
@_names_argument
@click.option("--keep-runs", is_flag=True, help="Leave its runs, as ordinary jobs.")
@output_option
@backend_options
def delete_command(names: tuple[str, ...], keep_runs: bool, output: str) -> None:
    """Remove crons, and stop and delete their runs."""
    crons = open_client().crons

    def delete(name: str) -> CronStatus:
        cron = crons.get(name)
        crons.delete(name, keep_runs=keep_runs)
        return cron

    for_each(names, delete, output, cron_data, lambda cron: f"{cron.name} is deleted")
