"""This module defines `oarlock rerun`."""

from collections.abc import Iterator, Mapping
from typing import Any

import click
from msgspec.structs import replace as copy_with

from oarlock.builders.overrides import Overrides
from oarlock.cli.client import open_client
from oarlock.cli.job_args import JobCommand, read_command
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.submitting import after_submit, follow_option, wait_option
from oarlock.cli.views.output import show_documents
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote
from oarlock.job.model import Job


@click.command("rerun", cls=JobCommand)
@click.argument("old_name", metavar="NAME")
@click.argument("command", metavar="[COMMAND]", nargs=-1)
@click.option("--name", metavar="NAME")  # Its help is that of submit's flag.
@click.option("--keep-output", is_flag=True, help="Start from a copy of the old job's output folder.")
@click.option("--replace", is_flag=True, help="Delete the job that has the name: without --name, the old one.")
@click.option("--dry-run", is_flag=True, help="Print what would be started, and start nothing.")
@wait_option
@follow_option
@output_option
@backend_options
def rerun_command(
    old_name: str,
    command: tuple[str, ...],
    keep_output: bool,
    replace: bool,
    dry_run: bool,
    wait: bool,
    follow: bool,
    output: str,
    **flags: Any,
) -> None:
    """Submit a job again, with the same code and any changes.

    The new job has the old one's snapshot, environment and settings. It takes submit's flags, and a new COMMAND.
    --code takes a new snapshot. Without --name, it is called NAME-2, NAME-3 and so on.

    \b
      oarlock rerun digits --keep-output
      oarlock rerun digits --workers 4 -e LR=0.01
      oarlock rerun digits -- python train.py --epochs 20
    """
    client, overrides = open_client(), Overrides(flags, read_command(command))
    old, new_name = client.job(old_name), flags["name"] or (old_name if replace else None)
    if command and command[0].startswith("-") and not old.spark:
        raise InvalidInputError(f"COMMAND: {quote(command[0])} is no program. Give the whole new command.")
    with overrides.attributing_errors(only_given=True):
        job = overrides.apply(copy_with(old, run=copy_with(old.run, suspend=False)))
        arguments: dict[str, Any] = {
            "changes": copy_with(job, name=old.name),
            "fresh": list(_fresh(flags, job)),
            "keep_output": keep_output,
        }
        if dry_run:
            show_documents(output, client.dry_rerun(old_name, new_name=new_name, **arguments))
            return
        handle = client.rerun(old_name, new_name=new_name, replace=replace, **arguments)
    after_submit([(handle.client, handle.submitted)], output, wait=wait, follow=follow)


def _fresh(flags: Mapping[str, Any], job: Job) -> Iterator[str]:
    """Yield the files and variables that the flags name, since whoever names one wants it as it is now."""
    yield from filter(None, (flags["code"], flags["requirements"]))
    yield from (text.partition(":")[0] for text in flags["config_file"])
    yield from (text for text in (*flags["env"], *flags["pass_env"]) if text in job.pass_env)
