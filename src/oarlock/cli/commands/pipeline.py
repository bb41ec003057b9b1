"""This module defines `oarlock pipeline`."""

import click

from oarlock.cli.client import open_client
from oarlock.cli.default_group import DefaultGroup
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.workflows import add_shared_commands, after_start, show_status, wait_and_show, wait_option


class _PipelineGroup(DefaultGroup):
    default = "run"
    jobs_hint = "A pipeline's steps are jobs. Find one with 'oarlock pipeline get NAME', then: oarlock {} JOB"
    own_hints = {"why": "oarlock why NAME", "wait": "oarlock pipeline get NAME --wait"}


@click.group("pipeline", cls=_PipelineGroup, lazy_commands={"run": "pipeline_run"})
@backend_options
def pipeline_command() -> None:
    """Run jobs that need each other.

    Each step is a job of its own, for list, logs and why. 'oarlock cron -f FILE' runs a pipeline on a schedule.

    \b
      oarlock pipeline run -f pipeline.yaml --wait
      oarlock pipeline get weekly
      oarlock why weekly
    """


add_shared_commands(pipeline_command, "pipeline")


@pipeline_command.command("get")
@click.argument("name")
@wait_option
@output_option
@backend_options
def get_command(name: str, wait: bool, output: str) -> None:
    """Draw a pipeline's steps, with their states."""
    client = open_client()
    if wait:
        wait_and_show(client, "pipeline", name, output)
    else:
        show_status(client.pipelines.get(name), output)


@pipeline_command.command("resume")
@click.argument("name")
@wait_option
@output_option
@backend_options
def resume_command(name: str, wait: bool, output: str) -> None:
    """Run the steps that have failed or never ran."""
    after_start(open_client().pipelines.resume(name), output, wait=wait, verb="Resumed")
