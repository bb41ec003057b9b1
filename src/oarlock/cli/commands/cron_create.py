"""This module defines `oarlock cron create`."""

from typing import Any

import click

from oarlock.builders.overrides import scheduled
from oarlock.cli.job_args import JobCommand, file_option, jobs_from_args, words_argument
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.submitting import replace_options, submit_jobs


@click.command("create", cls=JobCommand)
@words_argument
@file_option
@replace_options
@output_option
@backend_options
def cron_create_command(
    words: tuple[str, ...], file: str | None, replace: bool, dry_run: bool, output: str, **flags: Any
) -> None:
    """Schedule a job. The word create may be left out.

    \b
      oarlock cron pytorchjob --name nightly --schedule '30 2 * * *' --workers 2 "python train.py"
    """
    jobs = jobs_from_args(words, file, flags)
    for each in jobs:
        with each.locating_errors():
            scheduled(each.job)
    submit_jobs(jobs, output, replace=replace, dry_run=dry_run)
