"""Print the lines of a job's logs."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TextIO

import click

from oarlock.cli import views
from oarlock.cli.views.times import timestamp
from oarlock.core.text import printable
from oarlock.job.status import LogLine

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue")


def print_lines(
    lines: Iterable[LogLine], stream: TextIO, replicas: Sequence[str], *, timestamps: bool = False, flush: bool = True
) -> None:
    """Print with each line's replica in front, if `replicas` are given. A terminal gets no codes but colours."""
    terminal = stream.isatty()
    prefix = _prefixer(replicas, terminal)
    end = "\n"
    for line in lines:
        text, end = printable(line.text, colours=True) if terminal else line.text, line.end
        if replicas or timestamps:
            if not text and end == "\r":
                continue
            stamp = f"{timestamp(line.time)} " if timestamps else ""
            text, end = f"{stamp}{prefix(line.replica) if replicas else ''}{text}", "\n"
        stream.write(text + end)
        if flush:
            stream.flush()
    stream.write("\n" if terminal and not end.endswith("\n") else "")
    stream.flush()


def _prefixer(replicas: Sequence[str], coloured: bool) -> Callable[[str], str]:
    """Return a function that gives a replica's prefix, even for one that has joined the job since."""
    width = max(map(len, replicas), default=0) + 2
    positions = {name: at for at, name in enumerate(replicas)}

    @cache
    def prefix(name: str) -> str:
        text, position = f"[{name}]".ljust(width), positions.setdefault(name, len(positions))
        return (click.style(text, fg=_COLOURS[position % len(_COLOURS)]) if coloured else text) + " "

    return prefix


def print_records(lines: Iterable[LogLine], output: str, *, flush: bool) -> None:
    for line in lines:
        data = {"time": timestamp(line.time), "replica": line.replica, "attempt": line.attempt, "text": line.text}
        if output == "json":
            print(views.to_json(data), flush=flush)
        else:
            print(views.to_yaml([data]), end="", flush=True)
