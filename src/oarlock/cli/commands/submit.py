"""This module defines `oarlock submit`."""

from typing import Any

import click

from oarlock.cli.job_args import JobCommand, file_option, jobs_from_args, words_argument
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.submitting import follow_option, replace_options, submit_jobs, wait_option
from oarlock.core.text import join_words
from oarlock.frameworks import FRAMEWORKS


@click.command("submit", cls=JobCommand)
@words_argument
@file_option
@wait_option
@follow_option
@replace_options
@output_option
@backend_options
def submit_command(
    words: tuple[str, ...],
    file: str | None,
    wait: bool,
    follow: bool,
    replace: bool,
    dry_run: bool,
    output: str,
    **flags: Any,
) -> None:
    """Start a job.

    KIND is {kinds}. The kind job is one plain replica, for a script that belongs to no framework. A COMMAND of one
    word is shell text; several words, after --, stay separate arguments. Spark's is the application and its
    arguments. With -f, the file may give both.

    \b
      oarlock submit job "python prepare.py"
      oarlock submit pytorchjob --name digits --workers 3 --follow "python train.py"
      oarlock submit tfjob --chief --ps 1 --workers 2 -- python train.py --epochs 5
      oarlock submit mpijob --workers 3 "mpirun python train.py"
      oarlock submit sparkjob --replicas 2 -- train.py --steps 20
      oarlock submit -f job.yaml --workers 4
      oarlock submit -f pytorchjob.yaml --on kubernetes
    """
    submit_jobs(jobs_from_args(words, file, flags), output, replace=replace, dry_run=dry_run, wait=wait, follow=follow)


_KINDS = [each.kind for each in FRAMEWORKS if "evaluation" not in each.options]  # That has a command of its own.
submit_command.help = (submit_command.help or "").replace("{kinds}", join_words(_KINDS, "or"))
