"""This module defines `oarlock delete`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import names_argument, open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, kind_option, output_option
from oarlock.cli.views.jobs import job_data
from oarlock.cli.views.output import for_each
from oarlock.job.status import JobStatus


@click.command("delete", cls=Command)
@names_argument
@kind_option
@output_option
@backend_options
def delete_command(names: tuple[str, ...], output: str) -> None:
    """Stop jobs, and remove them with their logs and output.

    What a job has on its --storage claim stays there.
    """
    client = open_client()

    def delete(name: str) -> JobStatus:
        status = client.get(name)
        client.delete(name)
        if status.namespace and status.output_dir:
            notify(f"Its output and logs stay on {status.output_dir.removesuffix('/output')}")
        return status

    for_each(names, delete, output, job_data, lambda status: f"{status.name} is deleted")
