"""This module defines `oarlock sweep start`."""

from typing import Any

import click

from oarlock.builders.flags import sweep_flags
from oarlock.cli.client import open_client
from oarlock.cli.job_args import JobCommand, file_option, jobs_from_args, words_argument
from oarlock.cli.options import backend_options, output_choice
from oarlock.cli.submitting import dry_run_option
from oarlock.cli.views.output import show_documents
from oarlock.cli.workflows import after_start, wait_option


class _SweepCommand(JobCommand):
    own_flags = sweep_flags()


@click.command("start", cls=_SweepCommand)
@words_argument
@file_option
@wait_option
@click.option("--replace", is_flag=True, help="Replace a sweep that has the same name, and delete its trials.")
@dry_run_option
@output_choice()
@backend_options
def sweep_start_command(
    words: tuple[str, ...], file: str | None, wait: bool, replace: bool, dry_run: bool, output: str, **flags: Any
) -> None:
    """Start a sweep. The word start may be left out.

    The file is a job file with a sweep, a Katib Experiment or a W&B sweep file.

    \b
      oarlock sweep pytorchjob --name lr --vary lr=1e-5..1e-2:log --vary opt=adam,sgd --minimize val_loss \\
          --method tpe --trials 40 --parallel 4 --prune median "python train.py --lr {{lr}} --opt {{opt}}"
    """
    (job, locating_errors), *more = jobs_from_args(words, file, flags)
    if more:
        raise click.UsageError(f"{file} holds {len(more) + 1} jobs, and a sweep has one. Give each a file of its own.")
    sweeps = open_client().sweeps
    with locating_errors():
        if dry_run:
            show_documents(output, sweeps.dry_run(job))
            return
        status = sweeps.start(job, replace=replace)
    after_start(status, output, wait=wait)
