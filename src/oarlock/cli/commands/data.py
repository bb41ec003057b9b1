"""This module defines `oarlock data`."""

import click

from oarlock.cli.arena_compat import Group
from oarlock.cli.client import open_client
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.views.claims import claim_data, claims_table
from oarlock.cli.views.output import show


@click.group("data", cls=Group)
@backend_options
def data_command() -> None:
    """Show the volumes that jobs can mount."""


@data_command.command("list")
@click.option("-A", "--all-namespaces", is_flag=True, help="Claims in every namespace of the cluster.")
@output_option
@backend_options
def list_command(all_namespaces: bool, output: str) -> None:
    """List the claims that --data and --storage take."""
    claims = open_client().claims(all_namespaces=all_namespaces)
    show(output, lambda: list(map(claim_data, claims)), lambda: claims_table(claims, all_namespaces))
