"""Share the options and the steps of every command that selects jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click

from oarlock.cli.client import job_names
from oarlock.cli.messages import print_error
from oarlock.client.jobs import Client
from oarlock.client.selection import Selector, parse_labels, parse_states
from oarlock.core.errors import JobNotFoundError
from oarlock.job.status import JobStatus

_names = click.argument("names", metavar="[NAME...]", nargs=-1, shell_complete=job_names)
_labels = click.option(
    "-l", "--label", "labels", metavar="KEY=VALUE", multiple=True, help="Only jobs with this label. Repeatable."
)
_status = click.option(
    "--status", metavar="STATUS", multiple=True, help="Only jobs with this status, such as failed. Repeatable."
)


def selector_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add names, -l and --status. The command gets them as one `selector`."""

    @wraps(command)
    def with_selector(names: tuple[str, ...], labels: tuple[str, ...], status: tuple[str, ...], **rest: Any) -> None:
        selector = Selector(
            tuple(dict.fromkeys(names)),
            parse_labels("--label", labels) if labels else {},
            parse_states("--status", status) if status else frozenset(),
        )
        command(selector=selector, **rest)

    return _names(_labels(_status(with_selector)))


def require_selection(selector: Selector) -> None:
    if not any(selector):
        raise click.UsageError("Say which jobs: give a NAME, -l KEY=VALUE or --status STATUS.")


def no_match(selector: Selector) -> str:
    return f"No job {selector}. 'oarlock list' shows them all."


@contextmanager
def selected(client: Client, selector: Selector, *, all_namespaces: bool = False) -> Iterator[list[JobStatus]]:
    """Give the selected jobs. A name that no job has is reported at once, and makes the exit code 1 at the end."""
    missing = []

    def get(name: str) -> JobStatus | None:
        try:
            return client.get(name)
        except JobNotFoundError as error:
            print_error(error)
            missing.append(name)
            return None

    if selector.names and not all_namespaces:
        jobs = [job for job in map(get, selector.names) if job and selector.matches(job)]
    else:
        jobs = selector.pick(client.list(all_namespaces=all_namespaces), get)
    if missing and len(missing) == len(selector.names):
        raise click.exceptions.Exit(1)
    yield jobs
    if missing:
        raise click.exceptions.Exit(1)
