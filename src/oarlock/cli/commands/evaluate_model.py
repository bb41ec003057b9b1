"""This module defines `oarlock evaluate model`."""

from typing import Any

import click

from oarlock.cli.job_args import JobCommand, file_option, jobs_from_args
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.submitting import follow_option, replace_options, submit_jobs, wait_option

_KIND = "evaluatejob"


class _ModelCommand(JobCommand):
    kind = _KIND


@click.command("model", cls=_ModelCommand)
@click.argument("words", metavar="COMMAND", nargs=-1)
@file_option
@wait_option
@follow_option
@replace_options
@output_option
@backend_options
def evaluate_model_command(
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
    jobs = jobs_from_args((_KIND, *words), file, flags)
    submit_jobs(jobs, output, replace=replace, dry_run=dry_run, wait=wait, follow=follow)
