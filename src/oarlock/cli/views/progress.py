"""Show a job's progress: as a live table on a terminal, and as plain lines elsewhere."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oarlock.cli import views
from oarlock.cli.messages import say
from oarlock.cli.options import place
from oarlock.cli.views.jobs import status_line
from oarlock.job.status import JobStatus

Progress = Callable[[JobStatus], None]


@contextmanager
def showing_progress(*, beside_logs: bool) -> Iterator[Progress]:
    if beside_logs or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield _plain_lines(counts=not beside_logs)
    else:
        with views.live_table() as progress:
            yield progress


def _plain_lines(*, counts: bool) -> Progress:
    said = ""

    def progress(status: JobStatus) -> None:
        nonlocal said
        line = status_line(status, counts=counts)
        if line != said and not status.state.finished and status.reason != "starting":
            say(said := line)

    return progress


def detach_message(name: str) -> str:
    job = name + _backend_flags()
    return f"\nDetached: {name} goes on. To follow it: oarlock logs -f {job}\nTo stop it: oarlock stop {job}"


def _backend_flags() -> str:
    """The flags that picked the backend, for a command that we suggest."""

    given = place()
    flags = {"on": "--on", "namespace": "-n", "context": "--context", "kubeconfig": "--config"}
    return "".join(f" {flag} {shlex.quote(given[key])}" for key, flag in flags.items() if key in given)
