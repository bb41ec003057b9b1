"""This module defines `oarlock prune`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.deleting import claim_notice, confirm, delete_selected, full_name, purge_option, yes_option
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import DURATION
from oarlock.cli.selecting import selected, selector_options
from oarlock.cli.views.jobs import job_data
from oarlock.cli.views.output import show
from oarlock.client.selection import Selector, finished_before


@click.command("prune", cls=Command)
@selector_options
@click.option("-s", "--since", type=DURATION, help="How long ago they finished, at least: 7d, or 0.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Jobs in every namespace of the cluster.")
@click.option("--dry-run", is_flag=True, help="Only show which jobs would go.")
@purge_option
@yes_option
@output_option
@backend_options
def prune_command(
    selector: Selector, since: float | None, all_namespaces: bool, dry_run: bool, purge: bool, yes: bool, output: str
) -> None:
    """Delete jobs that finished some time ago.

    With names, -l or --status, --since may be left out. With -l or --status, it shows the jobs and asks first.
    """
    if since is None and not any(selector):
        raise click.UsageError("Say which jobs: give '--since', such as 7d or 0, or a NAME, -l or --status.")
    with selected(open_client(), selector, all_namespaces=all_namespaces) as found:
        jobs = finished_before(found, since or 0)
        for job in found if selector.names else ():
            if not job.state.finished:
                notify(f"{job.name} is {job.state}, so it is not pruned.")
        if jobs and not dry_run:
            if selector.is_filter and not yes:
                confirm(jobs, purge=purge, all_namespaces=all_namespaces)
            delete_selected(jobs, output, purge=purge, all_namespaces=all_namespaces)
            return
        if notice := claim_notice(jobs, purge=purge):
            notify(notice)
        lines = "\n".join(f"{full_name(job, all_namespaces)} would be deleted" for job in jobs)
        none = f"No job that {selector} finished that long ago." if any(selector) else "No job is that old."
        show(output, lambda: list(map(job_data, jobs)), lambda: lines or none)
