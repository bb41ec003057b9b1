"""This module defines `oarlock prune`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import DURATION
from oarlock.cli.views.jobs import job_data
from oarlock.cli.views.output import show


@click.command("prune", cls=Command)
@click.option("-s", "--since", type=DURATION, required=True, help="How long ago they finished, at least: 7d, or 0.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Jobs in every namespace of the cluster.")
@click.option("--dry-run", is_flag=True, help="Only show which jobs would go.")
@output_option
@backend_options
def prune_command(since: float, all_namespaces: bool, dry_run: bool, output: str) -> None:
    """Delete jobs that finished some time ago."""
    jobs = open_client().prune(since, all_namespaces=all_namespaces, dry_run=dry_run)
    names = (f"{each.namespace}/{each.name}" if all_namespaces and each.namespace else each.name for each in jobs)
    lines = (f"{name} {'would be' if dry_run else 'is'} deleted" for name in names)
    show(output, lambda: list(map(job_data, jobs)), lambda: "\n".join(lines) or "No job is that old.")
