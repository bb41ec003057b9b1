"""Print a command's result in the format that `-o` asks for."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from oarlock.cli import views
from oarlock.cli.messages import print_error
from oarlock.cli.options import use_utf8
from oarlock.core.errors import OarlockError
from oarlock.core.text import printable

_Status = TypeVar("_Status")


def show(output: str, data: Callable[[], object], text: Callable[[], str]) -> None:
    """Print a result in the form that `-o` asks for."""
    if output in ("json", "yaml"):  # Some commands print these without being asked to.
        use_utf8()
    if output == "json":
        print(views.to_json(data(), indent=4))
    elif output == "yaml":
        print(views.to_yaml(data()), end="")
    elif lines := text():
        print("\n".join(map(printable, lines.split("\n"))))
    sys.stdout.flush()


def show_documents(output: str, documents: list[dict[str, Any]]) -> None:
    """Print YAML documents as kubectl reads them. In JSON, print an array, or a `List` for Kubernetes objects."""
    if output == "json":
        objects = {"apiVersion": "v1", "kind": "List", "items": documents}
        show(output, lambda: objects if "apiVersion" in documents[0] else documents, str)
        return
    for at, document in enumerate(documents):
        print("---\n" * bool(at), end="")
        show("yaml", document.copy, str)


def for_each(
    names: Iterable[str],
    change: Callable[[str], _Status | None],
    output: str,
    data: Callable[[_Status], object],
    describe: Callable[[_Status], str],
) -> None:
    """Apply `change` to each name and print the results. If any fails, continue with the rest and then exit with 1.

    `change` returns None if there was nothing to do.
    """
    changed, failed = [], False
    for name in dict.fromkeys(names):
        try:
            if (result := change(name)) is not None:
                changed.append(result)
        except OarlockError as error:
            print_error(error)
            failed = True
    show(output, lambda: list(map(data, changed)), lambda: "\n".join(map(describe, changed)))
    if failed:
        raise click.exceptions.Exit(1)
