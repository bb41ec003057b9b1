"""This module defines `oarlock delete`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.deleting import confirm, delete_one, delete_selected, purge_option, yes_option
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, kind_option, output_option
from oarlock.cli.selecting import no_match, require_selection, selected, selector_options
from oarlock.cli.views.jobs import job_data
from oarlock.cli.views.output import for_each
from oarlock.client.selection import Selector


@click.command("delete", cls=Command)
@selector_options
@kind_option
@purge_option
@yes_option
@output_option
@backend_options
def delete_command(selector: Selector, purge: bool, yes: bool, output: str) -> None:
    """Stop jobs, and remove them with their logs and output.

    What a job has on its --storage claim stays there, unless --purge is given. With -l or --status, it shows the jobs
    and asks first.

    \b
      oarlock delete digits digits-2
      oarlock delete -l sweep=lr --status failed
    """
    require_selection(selector)
    client = open_client()
    if not selector.is_filter:
        for_each(
            selector.names,
            lambda name: delete_one(client, client.get(name), purge=purge),
            output,
            job_data,
            lambda status: f"{status.name} is deleted",
        )
        return
    with selected(client, selector) as jobs:
        if not jobs:
            notify(no_match(selector))
        elif not yes:
            confirm(jobs, purge=purge)
        delete_selected(jobs, output, purge=purge)
