"""This module defines `oarlock model`."""

import sys
from typing import Any

import click

from oarlock.cli.arena_compat import Group
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify, print_stderr
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.param_types import ParsedType
from oarlock.cli.views.models import model_data, model_text, models_table, showing_transfer, version_data, version_text
from oarlock.cli.views.output import show
from oarlock.client.models.api import reference_to
from oarlock.core.errors import InvalidInputError, OarlockError
from oarlock.core.models import parse_reference, parse_tags
from oarlock.core.text import pluralize, quote

_TAGS = ParsedType("tags", parse_tags)
_reference_argument = click.argument("reference", metavar="[MODEL[:VERSION]]", required=False)
_name_option = click.option("--name", metavar="NAME", help="The model.")
_version_option = click.option("--version", metavar="N|ALIAS", help="One of its versions.")


def _describing_options(command: Any) -> Any:
    for prefix, whose in (("version-", "version"), ("", "model")):
        command = click.option(
            f"--{prefix}tags", type=_TAGS, metavar="KEY=VALUE,...", help=f"The {whose}'s tags. KEY- removes one."
        )(command)
        command = click.option(f"--{prefix}description", metavar="TEXT", help=f"What to say of the {whose}.")(command)
    return command


@click.group("model", cls=Group, lazy_commands={"analyze": "model_analyze"})
@backend_options
def model_command() -> None:
    """Keep models, with their versions and where each came from.

    \b
      oarlock model create --name cancer --from-job cancer-2 --path model.json
      oarlock model update --name cancer --version 2 --alias champion
      oarlock model get cancer@champion
    """


@model_command.command("create")
@click.option("--name", required=True, metavar="NAME", help="The model, which is made if it is new.")
@click.option("--from-job", metavar="JOB", help="Copy the files from this job's output folder.")
@click.option("--path", metavar="PATH", help="The file or folder there. By default, all of it.")
@click.option("--from", "from_path", metavar="FILE|DIR", help="Copy the files from this machine.")
@click.option("--source", metavar="URI", help="Copy nothing, and only note where the files are.")
@click.option("--alias", metavar="ALIAS", help="Move this alias to the new version.")
@_describing_options
@click.option("--version", default="auto", metavar="auto", help="As in Arena, versions number themselves.")
@click.option("--storage", metavar="CLAIM", help="In a cluster, the claim for --from. By default, its only one.")
@click.option(
    "--run-as-user", type=click.IntRange(1, 2**31 - 1), metavar="UID", help="Write to that claim as this user."
)
@output_option
@backend_options
def create_command(
    name: str,
    version: str,
    description: str | None,
    tags: dict[str, str | None] | None,
    version_description: str | None,
    version_tags: dict[str, str] | None,
    output: str,
    **rest: Any,
) -> None:
    """Add a version to a model, and print it as MODEL:VERSION."""
    if version != "auto":
        raise InvalidInputError(
            f"--version: {quote(version)} is not allowed, since versions number themselves. Leave it out."
        )
    models = open_client().models
    with showing_transfer("Stored") as progress:
        made = models.create(name, description=version_description or "", tags=version_tags, progress=progress, **rest)
    if description or tags:
        models.update(name, description=description or None, tags=tags)
    show(output, lambda: version_data(made), lambda: made.reference)


@model_command.command("list")
@output_option
@backend_options
def list_command(output: str) -> None:
    """List the models."""
    found = open_client().models.list()
    show(output, lambda: list(map(model_data, found)), lambda: models_table(found))


@model_command.command("get")
@_reference_argument
@_name_option
@_version_option
@output_option
@backend_options
def get_command(reference: str | None, name: str | None, version: str | None, output: str) -> None:
    """Show a model and its versions, or where one version came from, and its evaluations."""
    (name, version), models = _chosen(reference, name, version), open_client().models
    if version:
        found = models.version(reference_to(name, version))
        show(output, lambda: version_data(found), lambda: version_text(found))
    else:
        model = models.get(name)
        show(output, lambda: model_data(model), lambda: model_text(model))


@model_command.command("update")
@_reference_argument
@_name_option
@_version_option
@click.option("--alias", "aliases", multiple=True, metavar="ALIAS", help="Move this alias to the version. Repeatable.")
@click.option("--remove-alias", "lost", multiple=True, metavar="ALIAS", help="Take this alias away. Repeatable.")
@_describing_options
@output_option
@backend_options
def update_command(
    reference: str | None,
    name: str | None,
    version: str | None,
    aliases: tuple[str, ...],
    lost: tuple[str, ...],
    description: str | None,
    tags: dict[str, str | None] | None,
    version_description: str | None,
    version_tags: dict[str, str | None] | None,
    output: str,
) -> None:
    """Change the description, tags or aliases of a model or a version."""
    (name, version), models = _chosen(reference, name, version), open_client().models
    version = version or next(iter(lost), None)  # An alias that is to go names its own version.
    changes_version, changes_model = (
        aliases or lost or version_description is not None or version_tags,
        description is not None or tags,
    )
    if not changes_version and not changes_model:
        raise click.UsageError("Say what to change, such as --alias or --description.")
    if changes_version and not version:
        raise click.UsageError("Say which version, with --version.")
    found = None
    if version:
        found = models.update_version(
            reference_to(name, version),
            description=version_description,
            tags=version_tags,
            aliases=aliases,
            remove_aliases=lost,
        )
    model = models.update(name, description=description, tags=tags)
    now = f", and is {', '.join(f'{name}@{alias}' for alias in found.aliases)}" if found and found.aliases else ""
    if found and changes_model:
        notify(f"--description and --tags are those of {name} as a whole. A version's own start with --version-.")
    show(
        output,
        lambda: version_data(found) if found else model_data(model),
        lambda: f"{found.reference if found and changes_version else name} is updated{now if changes_version else ''}",
    )


@model_command.command("download")
@click.argument("reference", metavar="MODEL[:VERSION]")
@click.argument("folder", metavar="[DIR]", default=".")
@output_option
@backend_options
def download_command(reference: str, folder: str, output: str) -> None:
    """Copy a version's files into a folder, and check their digest."""
    with showing_transfer("Downloaded") as progress:
        path = open_client().models.download(reference, folder, progress=progress)
    show(output, lambda: {"path": str(path)}, lambda: str(path))


@model_command.command("delete")
@_reference_argument
@_name_option
@_version_option
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("-f", "--force", is_flag=True, help="Do not ask, and delete even what is served or has an alias.")
@output_option
@backend_options
def delete_command(
    reference: str | None, name: str | None, version: str | None, yes: bool, force: bool, output: str
) -> None:
    """Delete a version with its files, or a model with all of its versions."""
    (name, version), models = _chosen(reference, name, version), open_client().models
    doomed = models._deletable(name, version, force=force)
    title = doomed[0].reference if version else f"{name}, with {pluralize(len(doomed), 'version')},"
    if not yes and not force:
        print(f"Delete {title} for good? Type yes: ", end="", file=sys.stderr, flush=True)
        if not sys.stdin or sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
            print_stderr("")
            raise OarlockError("Nothing was deleted. Add --yes to delete it unasked.")
    models.delete(name, doomed[0].number if version else None, force=force)
    show(output, lambda: list(map(version_data, doomed)), lambda: f"{title} is deleted")


def _chosen(reference: str | None, name: str | None, version: str | None) -> tuple[str, str | None]:
    """Return the model, and any version, that either MODEL:VERSION or Arena's flags name."""
    if bool(reference) == bool(name):
        raise click.UsageError("Name the model once: as MODEL, MODEL:VERSION or MODEL@ALIAS, or with --name.")
    text = str(reference or name)
    if not {":", "@"} & set(text):
        return text, version or None
    if version:
        raise click.UsageError(f"{quote(text)} names a version, and so does --version. Give one of them.")
    return parse_reference(text)
