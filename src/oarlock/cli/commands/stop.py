"""This module defines `oarlock stop`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import DURATION
from oarlock.cli.selecting import no_match, require_selection, selected, selector_options
from oarlock.cli.views.jobs import job_data, state_line
from oarlock.cli.views.output import for_each
from oarlock.client.selection import Selector


@click.command("stop", cls=Command)
@selector_options
@click.option("--grace-period", type=DURATION, help="Time between SIGTERM and SIGKILL. By default, the job's.")
@output_option
@backend_options
def stop_command(selector: Selector, grace_period: float | None, output: str) -> None:
    """End jobs for good. Their logs and output stay."""
    require_selection(selector)
    client = open_client()

    def stop(uids: dict[str, str | None]) -> None:
        for_each(uids, lambda name: client.stop(name, grace=grace_period, uid=uids[name]), output, job_data, state_line)

    if not selector.is_filter:
        stop(dict.fromkeys(selector.names))
        return
    with selected(client, selector) as jobs:
        if not jobs:
            notify(no_match(selector))
        stop({job.name: job.uid for job in jobs})
