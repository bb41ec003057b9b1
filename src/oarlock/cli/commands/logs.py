"""This module defines `oarlock logs`."""

import sys
from datetime import datetime

import click

from oarlock.cli import views
from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.messages import notify, print_stderr
from oarlock.cli.options import backend_options, kind_option, output_option
from oarlock.cli.param_types import AGE, TIME
from oarlock.cli.views.logs import print_lines, print_records
from oarlock.client import one_lookup
from oarlock.core.errors import InvalidInputError
from oarlock.core.states import State


@click.command("logs", cls=Command)
@name_argument
@click.option("-i", "--instance", metavar="REPLICA", help="One replica, such as worker-1. By default, the lead.")
@click.option("-c", "--container", metavar="NAME", help="Another container of its pod.")
@click.option("--all", "every", is_flag=True, help="Every replica, in the order of time, with its name in front.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing, through retries too, until the job has finished.")
@click.option("-t", "--tail", type=click.IntRange(min=-1), metavar="N", help="Only the last N lines of each replica.")
@click.option("--since", type=AGE, help="Only lines this recent, such as 5m.")
@click.option("--since-time", type=TIME, help="Only lines from then on, in RFC 3339.")
@click.option("--attempt", type=int, metavar="N", help="An earlier attempt. By default, the latest.")
@click.option("--timestamps", is_flag=True, help="Put its time in front of each line.")
@kind_option
@output_option
@backend_options
def logs_command(
    name: str,
    instance: str | None,
    container: str | None,
    every: bool,
    follow: bool,
    tail: int | None,
    since: float | None,
    since_time: datetime | None,
    attempt: int | None,
    timestamps: bool,
    output: str,
) -> None:
    """Show what a job's replicas have printed.

    With -o json, each line of the log is one JSON object on a line of its own.
    """
    if since is not None and since_time is not None:
        raise InvalidInputError("--since and --since-time both say where to start. Give one of them.")
    client = open_client()
    if not follow:
        click.get_current_context().with_resource(one_lookup())
    tail = None if tail == -1 else tail
    lines = client.logs(
        name,
        instance,
        all=every,
        follow=follow,
        tail=tail,
        since=since_time or since,
        attempt=attempt,
        container=container,
    )
    status = client.get(name)
    if (
        status.state in (State.QUEUING, State.SUSPENDED)
        or status.hint
        or (status.state.finished and not status.attempt)
    ):
        print_stderr(f"{name} is {status.state}: {status.reason}")
    elif (failure := status.failure) and failure.replica not in (None, status.lead.name) and not instance and not every:
        notify(f"It was {failure.replica} that failed. For its log, add -i {failure.replica} or --all.")
    try:
        if output == "wide":
            replicas = [replica.name for replica in status.replicas] if every else []
            print_lines(lines, sys.stdout, replicas, timestamps=timestamps, flush=follow)
        else:
            print_records(lines, output, flush=follow)
    except KeyboardInterrupt:
        if follow:
            print_stderr(views.detach_message(name))
        raise
