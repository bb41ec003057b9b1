"""Print notices and errors to stderr, which leaves stdout to a command's result."""

import sys

import click

from oarlock.cli.arena_compat import wants_notices
from oarlock.cli.suggestions import with_flags
from oarlock.core.errors import OarlockError
from oarlock.core.text import printable


def print_stderr(message: str) -> None:
    """Print a message that is not part of the command's result."""
    sys.stdout.flush()
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def notify(notice: str, ctx: click.Context | None = None) -> None:
    """Print a notice. Another thread has no current context, so it must be given the command's."""
    if wants_notices():
        print_stderr(f"Note: {with_flags(notice, ctx)}")


def print_error(error: OarlockError) -> None:
    print_stderr(f"Error: {with_flags(str(error))}")
