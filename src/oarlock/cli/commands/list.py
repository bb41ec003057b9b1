"""This module defines `oarlock list`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, kind_option, output_option
from oarlock.cli.selecting import selected, selector_options
from oarlock.cli.views.jobs import job_data, jobs_table
from oarlock.cli.views.output import show
from oarlock.client.selection import Selector


@click.command("list", cls=Command)
@selector_options
@kind_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Jobs in every namespace of the cluster.")
@output_option
@backend_options
def list_command(selector: Selector, all_namespaces: bool, output: str) -> None:
    """List jobs, newest first."""
    with selected(open_client(), selector, all_namespaces=all_namespaces) as found:
        jobs = sorted(found, key=lambda job: job.created_at, reverse=True)
        show(output, lambda: [job_data(status) for status in jobs], lambda: jobs_table(jobs, all_namespaces))
