"""This module defines `oarlock wait`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import DURATION
from oarlock.cli.selecting import no_match, require_selection, selected, selector_options
from oarlock.cli.waiting import report_outcomes, wait_for_job, wait_for_jobs
from oarlock.client.selection import Selector
from oarlock.core.errors import JobNotFoundError


@click.command("wait", cls=Command)
@selector_options
@click.option("--timeout", type=DURATION, help="Give up after this long. The jobs go on.")
@output_option
@backend_options
def wait_command(selector: Selector, timeout: float | None, output: str) -> None:
    """Wait for jobs to end. Exits with 1 unless all succeed.

    With several names, -l or --status, -o json prints a list.
    """
    require_selection(selector)
    client = open_client()
    if len(selector.names) == 1 and not selector.is_filter:
        report_outcomes([(client, wait_for_job(client, selector.names[0], timeout=timeout))], output)
        return
    with selected(client, selector) as jobs:
        if not jobs:
            raise JobNotFoundError(no_match(selector))
        finished = wait_for_jobs(client, jobs if selector.names else jobs[::-1], timeout)
        report_outcomes([(client, status) for status in finished], output, as_list=True)
        if len(finished) < len(jobs):
            raise click.exceptions.Exit(1)
