"""Show how a job is getting on: live on a terminal, as plain lines elsewhere."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oarlock.cli.common import say
from oarlock.cli.views import replica_rows
from oarlock.core.states import State
from oarlock.core.text import format_duration, printable
from oarlock.job.status import JobStatus

Progress = Callable[[JobStatus], None]

_MOST_ROWS = 12
_STYLES = {"RUNNING": "cyan", "SUCCEEDED": "green", "FAILED": "red", "STOPPED": "dim"}


@contextmanager
def showing_progress(*, beside_logs: bool) -> Iterator[Progress]:
    if beside_logs or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield _plain_lines(counts=not beside_logs)
    else:
        with _live_table() as progress:
            yield progress


def _headline(status: JobStatus, *, counts: bool) -> str:
    line = f"{status.name} is {status.state}"
    if status.state is State.RUNNING:
        facts = [f"attempt {status.attempt}"] if status.attempt > 1 else []
        if counts:
            states = Counter(replica.state for replica in status.replicas)
            facts += [f"{number} {state.lower()}" for state, number in sorted(states.items())]
        line += f" ({', '.join(facts)})" if facts else ""
    return f"{line}: {status.reason}" if status.reason else line


def _plain_lines(*, counts: bool) -> Progress:
    said = ""

    def progress(status: JobStatus) -> None:
        nonlocal said
        line = _headline(status, counts=counts)
        if line != said and not status.state.finished and status.reason != "starting":
            say(said := line)

    return progress


@contextmanager
def _live_table() -> Iterator[Progress]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.table import Table
    from rich.text import Text

    spinner = Spinner("dots")
    with Live(console=Console(stderr=True), transient=True, refresh_per_second=8) as live:

        def progress(status: JobStatus) -> None:
            spinner.update(
                text=Text(printable(f"{format_duration(status.duration)}  {_headline(status, counts=True)}"))
            )
            header, *rows = replica_rows(status)
            table = Table(*map(str, header), box=None, header_style="dim", padding=(0, 0, 0, 2))
            for row in rows[:_MOST_ROWS]:
                table.add_row(*(Text(str(cell), _STYLES.get(str(cell), "")) for cell in row))
            more = [Text(f"  and {len(rows) - _MOST_ROWS} more", "dim")] if len(rows) > _MOST_ROWS else []
            live.update(Group(spinner, table, *more))

        yield progress
