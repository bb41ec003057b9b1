"""Show registered models and their versions, with Arena's columns."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from oarlock.cli.messages import print_stderr
from oarlock.cli.views.tables import key_value_table, table
from oarlock.cli.views.times import timestamp, timestamp_seconds
from oarlock.core.models import Lineage, ModelEvaluation, ModelVersion, RegisteredModel
from oarlock.core.text import format_bytes, format_number, json_value, pluralize

_SHOWN_VALUES = 6
_QUIET_SECONDS = 1


def model_data(model: RegisteredModel) -> dict[str, Any]:
    latest = model.versions[-1].number if model.versions else None
    own = {"latestVersion": latest, "aliases": model.aliases, "versions": list(map(version_data, model.versions))}
    return {"name": model.name, **_shared_data(model), **own}


def version_data(version: ModelVersion) -> dict[str, Any]:
    files, origin = version.files, version.lineage
    return {
        "name": version.name,
        "version": version.number,
        **_shared_data(version),
        "aliases": list(version.aliases),
        "source": version.source,
        "digest": files and files.digest,
        "files": files and files.count,
        "size": files and files.size,
        "claim": files and files.claim,
        "lineage": origin and asdict(origin) | {"metrics": _json_values(origin.metrics)},
        "evaluations": list(map(_evaluation_data, version.evaluations)),
    }


def models_table(models: Sequence[RegisteredModel]) -> str:
    rows = (
        (
            each.name,
            each.versions[-1].number if each.versions else "-",
            timestamp_seconds(each.updated_at),
            _aliases(each),
        )
        for each in models
    )
    return table([("NAME", "LATEST_VERSION", "LAST_UPDATED_TIME", "ALIASES"), *rows])


def model_text(model: RegisteredModel) -> str:
    latest = model.versions[-1].number if model.versions else "-"
    rows = (
        (each.number, ",".join(each.aliases), timestamp_seconds(each.created_at), each.source, _latest_result(each))
        for each in model.versions
    )
    versions = table([("VERSION", "ALIASES", "CREATED", "SOURCE", "EVALUATION"), *rows], "  ")
    return "\n\n".join([_head({"Name": model.name, "LatestVersion": latest}, model), f"Versions:\n{versions}"])


def version_text(version: ModelVersion) -> str:
    files = version.files
    size = files and (format_bytes(files.size) if files.size >= 1024 else "under 1Ki")
    own = {
        "Name": version.name,
        "Version": version.number,
        "Aliases": ", ".join(version.aliases),
        "Source": version.source,
        "Files": files
        and f"{pluralize(files.count, 'file')}, {size}" + (f", on claim {files.claim}" if files.claim else ""),
        "Digest": files and files.digest,
    }
    sections = [_head(own, version)]
    if version.lineage:
        sections.append(f"Came from:\n{_lineage_text(version.lineage)}")
    if version.evaluations:
        rows = ((each.job, each.state, _values(each.values), ", ".join(each.missed)) for each in version.evaluations)
        sections.append(f"Evaluations:\n{table([('JOB', 'STATUS', 'RESULTS', 'MISSED'), *rows], '  ')}")
    return "\n\n".join(sections)


@contextmanager
def showing_transfer(verb: str) -> Iterator[Callable[[int, int], None]]:
    """Show how far a long copy has got: in one line on a terminal, and elsewhere in a line for each tenth."""
    is_terminal, shown_at, tenths, is_open = sys.stderr.isatty(), time.monotonic() + _QUIET_SECONDS, 0, False

    def progress(done: int, total: int) -> None:
        nonlocal shown_at, tenths, is_open
        if time.monotonic() < shown_at or total < 2**20 or (not is_terminal and done * 10 // total <= tenths):
            return
        line = f"{verb} {format_bytes(done)} of {format_bytes(total)} ({done / total:.0%})"
        shown_at, tenths, is_open = time.monotonic() + 0.2, done * 10 // total, is_terminal
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True) if is_terminal else print_stderr(line)

    try:
        yield progress
    finally:
        print("\r\x1b[K" * is_open, end="", file=sys.stderr)


def _shared_data(item: RegisteredModel | ModelVersion) -> dict[str, Any]:
    times = {"creationTime": timestamp(item.created_at), "lastUpdatedTime": timestamp(item.updated_at)}
    return times | {"description": item.description, "tags": item.tags}  # type: ignore[return-value, unused-ignore]


def _evaluation_data(evaluation: ModelEvaluation) -> dict[str, Any]:
    return {
        "job": evaluation.job,
        "status": evaluation.state,
        "endTime": timestamp(evaluation.ended_at),
        "dataset": evaluation.dataset,
        "metrics": _json_values(evaluation.values),
        "missed": list(evaluation.missed),
    }


def _json_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: json_value(value) for name, value in values.items()}


def _head(own: Mapping[str, object], item: RegisteredModel | ModelVersion) -> str:
    times = {"CreationTime": timestamp_seconds(item.created_at), "LastUpdatedTime": timestamp_seconds(item.updated_at)}
    description = ["Description:", *(f"  {line}" for line in item.description.splitlines())] if item.description else []
    tags = ["Tags:", *(f"  {key}: {value}" for key, value in sorted(item.tags.items()))] if item.tags else []
    return "\n".join([key_value_table({**own, **times}), *description, *tags])


def _lineage_text(origin: Lineage) -> str:
    state = {True: ", with uncommitted changes", False: "", None: ", perhaps with changes"}[origin.dirty]
    variables = origin.settings.get("env", {})
    fields = {
        "Job": f"{origin.job} ({origin.kind})" if origin.kind else origin.job,
        "Command": origin.command,
        "Variables": ", ".join(f"{name}={value}" for name, value in variables.items()),
        "Commit": origin.commit and origin.commit[:12] + state,
        "Snapshot": origin.snapshot and origin.snapshot[:19],
        "Image": origin.image,
        "Metrics": _values(origin.metrics),
    }
    return table(((f"{name}:", value) for name, value in fields.items() if value), "  ")


def _values(values: Mapping[str, Any]) -> str:
    shown = (f"{name}={format_number(each) if isinstance(each, float) else each}" for name, each in values.items())
    return " ".join([*list(shown)[:_SHOWN_VALUES], *(["..."] if len(values) > _SHOWN_VALUES else ())])


def _latest_result(version: ModelVersion) -> str:
    latest = version.evaluations[-1] if version.evaluations else None
    return (
        (_values(latest.values) + (f" ({latest.state})" if latest.state != "SUCCEEDED" else "")).strip()
        if latest
        else ""
    )


def _aliases(model: RegisteredModel) -> str:
    return ",".join(f"{alias}={number}" for alias, number in model.aliases.items())
