"""This module defines `oarlock doctor`."""

import click

from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.output import show
from oarlock.cli.views.tables import table


@click.command("doctor", cls=Command)
@output_option
@backend_options
def doctor_command(output: str) -> None:
    """Check the backend, and say which features cannot work there.

    Exits with 1 if no job could run.
    """
    checks = open_client().doctor()
    rows = [
        (("ok" if each.ok else "FAIL" if each.essential else "no"), each.name, f"{each.found}. {each.cost}")
        for each in checks
    ]
    show(
        output,
        lambda: [{key: getattr(each, key) for key in each.__struct_fields__} for each in checks],
        lambda: table(rows),
    )
    if any(each.essential and not each.ok for each in checks):
        raise click.exceptions.Exit(1)
