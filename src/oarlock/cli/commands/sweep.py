"""This module defines `oarlock sweep`."""

import click

from oarlock.cli.client import open_client
from oarlock.cli.default_group import DefaultGroup
from oarlock.cli.options import backend_options, output_choice, output_option
from oarlock.cli.views.output import show
from oarlock.cli.views.workflows import trial_data
from oarlock.cli.workflows import add_shared_commands, after_start, show_status, wait_and_show, wait_option


class _SweepGroup(DefaultGroup):
    default = "start"
    jobs_hint = "A sweep's trials are jobs. Find one with 'oarlock sweep get NAME', then: oarlock {} TRIAL"
    own_hints = {"why": "oarlock why NAME", "wait": "oarlock sweep get NAME --wait"}


@click.group(
    "sweep", cls=_SweepGroup, lazy_commands={"start": "sweep_start"}, subcommand_metavar="KIND ... | -f FILE | COMMAND"
)
@backend_options
def sweep_command() -> None:
    """Run a job with many settings, and rank the results.

    It takes the job as submit does. Each trial is a job of its own, for list, logs and why.
    'oarlock sweep start --help' lists the flags.

    \b
      oarlock sweep job --name lr --vary lr=1e-5..1e-2:log --minimize loss "python train.py --lr {{lr}}"
      oarlock sweep -f experiment.yaml
      oarlock sweep get lr
    """


add_shared_commands(sweep_command, "sweep")


@sweep_command.command("get")
@click.argument("name")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Show only that many trials of the table.")
@wait_option
@output_choice("csv")
@backend_options
def get_command(name: str, top: int | None, wait: bool, output: str) -> None:
    """Show a sweep's leaderboard."""
    client = open_client()
    if wait:
        wait_and_show(client, "sweep", name, output, top)
    else:
        show_status(client.sweeps.get(name), output, top)


@sweep_command.command("best")
@click.argument("name")
@output_option
@backend_options
def best_command(name: str, output: str) -> None:
    """Print the name of the best trial's job."""
    best = open_client().sweeps.best(name)
    show(output, lambda: trial_data(best), lambda: best.name)


@sweep_command.command("resume")
@click.argument("name")
@click.option("--trials", type=int, metavar="N", help="Go on until this many points have been tried in all.")
@wait_option
@output_option
@backend_options
def resume_command(name: str, trials: int | None, wait: bool, output: str) -> None:
    """Go on with a sweep that has finished, or give it more trials."""
    after_start(open_client().sweeps.resume(name, trials=trials), output, wait=wait, verb="Resumed")
