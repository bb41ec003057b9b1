"""This module defines `oarlock cron create`."""

from typing import Any

import click

from oarlock.builders.overrides import scheduled
from oarlock.cli.client import open_client
from oarlock.cli.job_args import JobCommand, entries_from_args, file_option, jobs_from_args, words_argument
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.pipeline_args import LocatedPipeline, pipeline_from_args
from oarlock.cli.submitting import after_submit, replace_options, submit_jobs
from oarlock.cli.views.output import show_documents


@click.command("create", cls=JobCommand)
@words_argument
@file_option
@replace_options
@output_option
@backend_options
def cron_create_command(
    words: tuple[str, ...], file: str | None, replace: bool, dry_run: bool, output: str, **flags: Any
) -> None:
    """Schedule a job or a pipeline. The word create may be left out.

    \b
      oarlock cron pytorchjob --name nightly --schedule '30 2 * * *' --workers 2 "python train.py"
      oarlock cron -f pipeline.yaml --schedule @weekly
    """
    entries = entries_from_args(file, flags)
    if len(entries) == 1 and entries[0].is_pipeline:
        if words:
            raise click.UsageError("A pipeline's steps have their own kinds and commands. Give only flags.")
        _schedule_pipeline(pipeline_from_args(entries[0], flags), output, replace=replace, dry_run=dry_run)
        return
    jobs = jobs_from_args(words, file, flags, entries)
    for each in jobs:
        with each.locating_errors():
            scheduled(each.job)
    submit_jobs(jobs, output, replace=replace, dry_run=dry_run)


def _schedule_pipeline(located: LocatedPipeline, output: str, *, replace: bool, dry_run: bool) -> None:
    client, pipeline = open_client(), located.pipeline
    with located.locating_errors():
        if dry_run and pipeline.schedule:
            show_documents(output, client.pipelines.dry_run(pipeline))
            return
        cron = client.pipelines.schedule(pipeline, replace=replace)
    scoped = open_client(namespace=cron.namespace) if cron.namespace else client
    after_submit([(scoped, cron)], output, wait=False, follow=False)
