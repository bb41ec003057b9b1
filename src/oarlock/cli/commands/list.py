"""This module defines `oarlock list`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, kind_option, output_option
from oarlock.cli.views.jobs import job_data, jobs_table
from oarlock.cli.views.output import show


@click.command("list", cls=Command)
@kind_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Jobs in every namespace of the cluster.")
@output_option
@backend_options
def list_command(all_namespaces: bool, output: str) -> None:
    """List jobs, newest first."""
    jobs = open_client().list(all_namespaces=all_namespaces)
    show(output, lambda: [job_data(status) for status in jobs], lambda: jobs_table(jobs, all_namespaces))
