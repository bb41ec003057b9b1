"""This module defines `oarlock rerun`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.submitting import after_submit, follow_option, wait_option


@click.command("rerun", cls=Command)
@name_argument
@click.option("--name", "new_name", metavar="NEW", help="The new job's name. By default NAME-2, NAME-3 and so on.")
@click.option("--replace", is_flag=True, help="Delete the job that has the name: without --name, the old one.")
@wait_option
@follow_option
@output_option
@backend_options
def rerun_command(name: str, new_name: str | None, replace: bool, wait: bool, follow: bool, output: str) -> None:
    """Submit a job again, as a new job.

    It gets the code snapshot, environment and working folder that the old one had, and an empty output folder.
    """
    handle = open_client().rerun(name, new_name=new_name, replace=replace)
    after_submit([(handle.client, handle.submitted)], output, wait=wait, follow=follow)
