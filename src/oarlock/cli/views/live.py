"""Show progress as a table that updates in place on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from oarlock.cli.views.jobs import replica_rows, status_line
from oarlock.core.text import format_duration, printable
from oarlock.job.status import JobStatus

_MAX_ROWS = 12
_STYLES = {
    "RUNNING": "cyan",
    "SUCCEEDED": "green",
    "FAILED": "red",
    "STOPPED": "dim",
    "PRUNED": "dim",
    "SKIPPED": "dim",
}


@contextmanager
def live_table() -> Iterator[Callable[[JobStatus], None]]:
    spinner = Spinner("dots")
    with Live(console=Console(stderr=True), transient=True, refresh_per_second=8) as live:

        def progress(status: JobStatus) -> None:
            spinner.update(
                text=Text(printable(f"{format_duration(status.duration)}  {status_line(status, counts=True)}"))
            )
            header, *rows = replica_rows(status)
            table = Table(*map(str, header), box=None, header_style="dim", padding=(0, 0, 0, 2))
            for row in rows[:_MAX_ROWS]:
                table.add_row(*(Text(str(cell), _STYLES.get(str(cell), "")) for cell in row))
            more = [Text(f"  and {len(rows) - _MAX_ROWS} more", "dim")] if len(rows) > _MAX_ROWS else []
            live.update(Group(spinner, table, *more))

        yield progress


@contextmanager
def live_text() -> Iterator[Callable[[Callable[[int], str]], None]]:
    """Give a function that redraws. It takes one that returns the text, given the terminal's height."""
    with Live(console=(console := Console(stderr=True)), transient=True, auto_refresh=False) as live:

        def draw(text_for: Callable[[int], str]) -> None:
            text = Text(
                "\n".join(map(printable, text_for(console.height).split("\n"))), no_wrap=True, overflow="ellipsis"
            )
            for state, style in _STYLES.items():
                text.highlight_words([state], style)
            live.update(text, refresh=True)

        yield draw
