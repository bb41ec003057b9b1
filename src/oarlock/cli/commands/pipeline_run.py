"""This module defines `oarlock pipeline run`."""

from typing import Any

import click

from oarlock.cli.client import open_client
from oarlock.cli.job_args import JobCommand
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.pipeline_args import pipeline_from_args
from oarlock.cli.submitting import dry_run_option
from oarlock.cli.views.output import show_documents
from oarlock.cli.workflows import after_start, wait_option
from oarlock.formats.files import open_pipeline


@click.command("run", cls=JobCommand)
@click.option(
    "-f", "--file", required=True, type=click.Path(allow_dash=True, readable=False), help="A pipeline; - for stdin."
)
@wait_option
@click.option("--replace", is_flag=True, help="Replace a pipeline that has the same name, and delete its jobs.")
@dry_run_option
@output_option
@backend_options
def pipeline_run_command(file: str, wait: bool, replace: bool, dry_run: bool, output: str, **flags: Any) -> None:
    """Start a pipeline.

    --name names the pipeline. Any other flag of a job overrides the file for every step.

    \b
      oarlock pipeline run -f pipeline.yaml --wait
      oarlock pipeline run -f pipeline.yaml --on kubernetes --image IMAGE --storage CLAIM
    """
    pipeline, locating_errors = pipeline_from_args(open_pipeline(file), flags)
    pipelines = open_client().pipelines
    with locating_errors():
        if dry_run:
            show_documents(output, pipelines.dry_run(pipeline))
            return
        status = pipelines.run(pipeline, replace=replace)
    after_start(status, output, wait=wait)
