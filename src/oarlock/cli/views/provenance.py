"""Show what a job ran, and what differs between two jobs."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from oarlock.cli.views.tables import key_value_table, table
from oarlock.core.text import format_number, json_value
from oarlock.job.provenance import Provenance

if TYPE_CHECKING:
    from oarlock.client.differences import Change, JobDiff


def provenance_data(ran: Provenance) -> dict[str, Any]:
    return {
        "command": ran.command,
        "commit": ran.code.commit,
        "dirty": ran.code.dirty,
        "snapshotDigest": ran.code.digest,
        "snapshotFiles": ran.code.files,
        "snapshotBytes": ran.code.size,
        "leftOut": list(ran.code.left_out),
        "image": ran.image,
        "imageDigest": ran.image_digest,
        "python": ran.python,
        "packages": ran.packages,
        "rerunOf": ran.rerun_of,
        "keptOutput": ran.kept_output,
    }


def provenance_text(ran: Provenance) -> str:
    rows = key_value_table(ran.summary())
    return "\n  ".join(["What ran:", *rows.split("\n")]) if rows else ""


def diff_data(diff: "JobDiff") -> dict[str, Any]:
    def changes(each: Sequence["Change"]) -> list[dict[str, Any]]:
        return [{"name": one.name, "first": json_value(one.first), "second": json_value(one.second)} for one in each]

    return {
        "first": diff.first,
        "second": diff.second,
        "settings": changes(diff.settings),
        "versions": changes(diff.versions),
        "packages": changes(diff.packages),
        "metrics": changes(diff.metrics),
        "files": [{"path": each.path, "change": each.change, "patch": each.patch} for each in diff.files],
        "unknown": list(diff.unknown),
    }


def diff_text(diff: "JobDiff") -> str:
    def section(title: str, changes: Sequence["Change"], words: Callable[["Change"], Sequence[str]]) -> Iterator[str]:
        if changes:
            yield table([(title, diff.first, diff.second), *((each.name, *words(each)) for each in changes)])

    patches = (
        each.patch.rstrip("\n") if each.patch else f"{each.path} is {each.change}. It is binary, large or empty."
        for each in diff.files
    )
    parts = [
        *section("SETTING", diff.settings, _values),
        *section("VERSION", diff.versions, _versions),
        *section("PACKAGE", diff.packages, _values),
        *section("LAST VALUE", diff.metrics, _numbers),
        *patches,
    ]
    same = "Nothing that can be compared differs." if diff.unknown else "Nothing differs."
    return "\n\n".join([*(parts or [same]), *filter(None, ["\n".join(diff.unknown)])])


def _values(change: "Change") -> list[str]:
    values = (change.first, change.second)
    return ["-" if each is None else each if isinstance(each, str) else json.dumps(each) for each in values]


def _versions(change: "Change") -> list[str]:
    return [each.removeprefix("sha256:")[:12] for each in _values(change)]


def _numbers(change: "Change") -> list[str]:
    """Two numbers that differ never look the same."""
    short = ["-" if each is None else format_number(each) for each in (change.first, change.second)]
    return short if short[0] != short[1] else [repr(change.first), repr(change.second)]
