"""The logs command, and the printing of log lines."""

import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import TextIO

import click

from oarlock.cli.arena import Command
from oarlock.cli.common import (
    Parsed,
    backend_options,
    kind_option,
    name_argument,
    notify,
    open_client,
    output_option,
    place_flags,
    say,
    show,
)
from oarlock.cli.views import timestamp
from oarlock.core.errors import InvalidInputError
from oarlock.core.states import State
from oarlock.core.text import printable, quote
from oarlock.job.status import LogLine

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue")


def parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.upper()).astimezone()
    except (ValueError, OverflowError):
        raise InvalidInputError(f"{quote(text)} is not a time. Write it like 2026-03-01T14:30:00Z.") from None


def _parse_age(text: str) -> float:
    """As in Arena, a number alone is seconds."""
    from oarlock.core.values import parse_duration

    return parse_duration(f"{text}s" if text.isdigit() else text)


@click.command("logs", cls=Command)
@name_argument
@click.option("-i", "--instance", metavar="REPLICA", help="One replica, such as worker-1. By default, the lead.")
@click.option("-c", "--container", metavar="NAME", help="Another container of its pod.")
@click.option("--all", "every", is_flag=True, help="Every replica, in the order of time, with its name in front.")
@click.option("-f", "--follow", is_flag=True, help="Go on, through retries too, until the job has finished.")
@click.option("-t", "--tail", type=click.IntRange(min=-1), metavar="N", help="Only the last N lines of each replica.")
@click.option("--since", type=Parsed("duration", _parse_age), help="Only lines this recent, such as 5m.")
@click.option("--since-time", type=Parsed("time", parse_time), help="Only lines from then on, in RFC 3339.")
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
        say(f"{name} is {status.state}: {status.reason}")
    elif (failure := status.failure) and failure.replica not in (None, status.lead.name) and not instance and not every:
        notify(f"It was {failure.replica} that failed. For its log, add -i {failure.replica} or --all.")
    try:
        if output == "wide":
            replicas = [replica.name for replica in status.replicas] if every else []
            print_lines(lines, sys.stdout, replicas, timestamps=timestamps, flush=follow)
        else:
            _print_data(lines, output, flush=follow)
    except KeyboardInterrupt:
        if follow:
            say(detached(name))
        raise


def detached(name: str) -> str:
    job = name + place_flags()
    return f"\nDetached: {name} goes on. To follow it: oarlock logs -f {job}\nTo stop it: oarlock stop {job}"


def print_lines(
    lines: Iterable[LogLine], stream: TextIO, replicas: Sequence[str], *, timestamps: bool = False, flush: bool = True
) -> None:
    """Print with each line's replica in front, if `replicas` are given. A terminal gets no codes but colours."""
    terminal = stream.isatty()
    prefixes = _prefixes(replicas, terminal)
    end = "\n"
    for line in lines:
        text, end = printable(line.text, colours=True) if terminal else line.text, line.end
        if prefixes or timestamps:
            if not text and end == "\r":
                continue
            stamp = f"{timestamp(line.time)} " if timestamps else ""
            text, end = f"{stamp}{prefixes.get(line.replica, '')}{text}", "\n"
        stream.write(text + end)
        if flush:
            stream.flush()
    stream.write("\n" if terminal and not end.endswith("\n") else "")
    stream.flush()


def _prefixes(replicas: Sequence[str], coloured: bool) -> dict[str, str]:
    width = max(map(len, replicas), default=0) + 2
    style: Callable[..., str] = click.style if coloured else lambda text, **_: text
    return {
        name: style(f"[{name}]".ljust(width), fg=_COLOURS[at % len(_COLOURS)]) + " " for at, name in enumerate(replicas)
    }


def _print_data(lines: Iterable[LogLine], output: str, *, flush: bool) -> None:
    import json

    for line in lines:
        data = {"time": timestamp(line.time), "replica": line.replica, "attempt": line.attempt, "text": line.text}
        if output == "json":
            print(json.dumps(data), flush=flush)
        else:
            show(output, [data].copy, str)
