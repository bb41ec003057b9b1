"""Show a job's progress: as a live table on a terminal, and as plain lines elsewhere."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oarlock.cli import views
from oarlock.cli.messages import print_stderr
from oarlock.cli.suggestions import with_flags
from oarlock.cli.views.jobs import status_line
from oarlock.core.reasons import Code, Reason, hint
from oarlock.job.status import JobStatus

Progress = Callable[[JobStatus], None]
_IMAGE_PULLS = (Code.IMAGE_PULL, Code.HELPER_IMAGE_PULL)


@contextmanager
def showing_progress(*, beside_logs: bool) -> Iterator[Progress]:
    if beside_logs or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield _plain_lines(counts=not beside_logs)
    else:
        with views.live_table() as progress:
            yield progress


def _plain_lines(*, counts: bool) -> Progress:
    last_news = ""

    def progress(status: JobStatus) -> None:
        nonlocal last_news
        line, code = status_line(status, counts=counts), status.reason_code
        news = code if code in _IMAGE_PULLS else line  # The kubelet words its tries and its pauses differently.
        if news != last_news and not status.state.finished and code != Code.STARTING:
            print_stderr(f"{line}\nTry: {hint(Reason(Code(code)))}" if code in _IMAGE_PULLS else line)
            last_news = news

    return progress


def detach_message(name: str) -> str:
    follow, stop = f"To follow it: oarlock logs -f {name}", f"To stop it: oarlock stop {name}"
    return with_flags(f"\nDetached: {name} goes on. {follow}\n{stop}")
