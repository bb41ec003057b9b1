"""Find what differs between two jobs."""

import difflib
import io
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import msgspec

from oarlock.backends.protocols import Backend
from oarlock.backends.provenance import masked_command
from oarlock.backends.snapshots import SnapshotFile
from oarlock.client.metrics import Metric
from oarlock.core.errors import BackendError, FieldPath
from oarlock.core.text import Notify, field_name, join_words, masked_data, output_text
from oarlock.job.model import Job
from oarlock.job.provenance import Provenance

MAX_PATCHED_BYTES, MAX_PATCHED_LINES = 256 * 1024, 5000
_COMMAND_FIELDS = ("command", "args")


class Change(msgspec.Struct, frozen=True):
    """One thing that differs, with each job's value for it. None means that the job has no value."""

    name: str
    first: Any
    second: Any


class FileChange(msgspec.Struct, frozen=True):
    path: str
    change: Literal["added", "removed", "changed"]
    patch: str | None
    """This is a unified diff, or None if the file is binary or too large for one."""


class JobDiff(msgspec.Struct, frozen=True, kw_only=True):
    """What differs between two jobs. Secrets are masked, so a setting may be listed with two equal masks."""

    first: str
    second: str
    settings: tuple[Change, ...]
    """The fields of the jobs, apart from their names."""
    versions: tuple[Change, ...]
    """The commit, whether the tree was dirty, the digests of the snapshot and the image, and Python's version."""
    packages: tuple[Change, ...]
    metrics: tuple[Change, ...]
    """The last value of each metric."""
    files: tuple[FileChange, ...]
    unknown: tuple[str, ...]
    """Sentences that say what could not be compared."""


def diff_jobs(
    backend: Backend, first: str, second: str, metrics: Callable[[str], Mapping[str, Metric]], notify: Notify
) -> JobDiff:
    jobs = [backend.submitter.submitted(name, notify) for name in (first, second)]
    one, other = (backend.records.provenance(name, thorough=True) for name in (first, second))
    unknown = []
    if without := [name for job, name in zip(jobs, (first, second), strict=True) if not job.code]:
        unknown.append(f"The code is not compared: --code took no snapshot for {' or '.join(without)}.")
    if spoiled := [each.name for each in (one, other) if each.code.is_spoiled]:
        unknown.append(f"The code is not compared: {' and '.join(spoiled)} wrote into a large file of the snapshot.")
    files = () if unknown or (one.code.digest and one.code.digest == other.code.digest) else _files(backend, one, other)
    if without := [each.name for each in (one, other) if not each.python]:
        unknown.append(f"The packages are not compared: none are recorded for {' or '.join(without)}.")
    if passed := [name for name in jobs[0].pass_env if name in jobs[1].pass_env]:
        unknown.append(f"The values that were passed on as secrets are not compared: {join_words(passed)}.")
    try:
        last = [{name: each.last for name, each in metrics(job).items()} for job in (first, second)]
    except BackendError as error:
        last = [{}, {}]
        unknown.append(f"The metrics are not compared: {error}")
    return JobDiff(
        first=first,
        second=second,
        settings=setting_changes(*jobs),
        versions=_changes(_versions(one, has_python=not without), _versions(other, has_python=not without)),
        packages=() if without else _changes(one.packages, other.packages),
        metrics=_changes(*last),
        files=files,
        unknown=tuple(unknown),
    )


def setting_changes(first: Job, second: Job) -> tuple[Change, ...]:
    """Compare the true values, and show the masked ones."""
    data = [msgspec.to_builtins(job) | {"name": None} for job in (first, second)]
    one, other = (dict(_flattened(each, ())) for each in data)
    shown = [dict(_flattened(masked_data(each), ())) for each in data]
    changed = [path for path in one | other if one.get(path) != other.get(path)]
    for job, given, values in zip((first, second), (one, other), shown, strict=True):
        values |= {path: _default(job, path) for path in changed if path not in given}
    return tuple(Change(field_name(path), *(_shown(path, each.get(path)) for each in shown)) for path in changed)


def _default(job: Job, path: FieldPath) -> Any:
    """Return the number or word that a field has if it is left out, such as one replica for a role."""
    value: Any = job
    for key in path:
        value = value.get(key) if isinstance(value, dict) else getattr(value, str(key), None)
    return value if isinstance(value, int | float | str) else None


def _flattened(data: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """A list of plain values, such as a command, counts as one value."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _flattened(value, (*path, key))
    elif isinstance(data, list) and any(isinstance(item, dict) for item in data):
        for at, item in enumerate(data):
            yield from _flattened(item, (*path, at))
    else:
        yield path, data


def _shown(path: FieldPath, value: Any) -> Any:
    if path[-1] not in _COMMAND_FIELDS or not isinstance(value, str | list):
        return value
    return masked_command(value if isinstance(value, str) else shlex.join(value))


def _versions(ran: Provenance, *, has_python: bool) -> dict[str, Any]:
    versions = {"commit": ran.code.commit, "dirty": ran.code.dirty, "snapshot": ran.code.digest}
    return versions | {"image digest": ran.image_digest, "python": ran.python if has_python else None}


def _changes(one: Mapping[str, Any], other: Mapping[str, Any]) -> tuple[Change, ...]:
    """Values are compared as text, by which NaN equals itself."""
    changes = (Change(name, one.get(name), other.get(name)) for name in dict.fromkeys([*one, *other]))
    return tuple(change for change in changes if repr(change.first) != repr(change.second))


def _files(backend: Backend, first: Provenance, second: Provenance) -> tuple[FileChange, ...]:
    changes = []
    with backend.records.snapshot(first.name) as ones, backend.records.snapshot(second.name) as others:
        for path in sorted({*ones, *others}):
            one, other = ones.get(path), others.get(path)
            if one and other and one.sha256() == other.sha256():
                continue
            shown = output_text(os.fsencode(path))
            patch = file_patch(one, other, f"{first.name}/{shown}", f"{second.name}/{shown}")
            changes.append(FileChange(shown, "changed" if one and other else "removed" if one else "added", patch))
    return tuple(changes)


def file_patch(one: SnapshotFile | None, other: SnapshotFile | None, old_title: str, new_title: str) -> str | None:
    texts = [_lines(file) if file else [] for file in (one, other)]
    if texts[0] is None or texts[1] is None:
        return None
    lines = difflib.unified_diff(texts[0], texts[1], old_title, new_title)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines(file: SnapshotFile) -> list[str] | None:
    with file.open() as stream:
        content = stream.read(MAX_PATCHED_BYTES + 1)
    if len(content) > MAX_PATCHED_BYTES or b"\0" in content or content.count(b"\n") > MAX_PATCHED_LINES:
        return None
    return [output_text(line) for line in io.BytesIO(content)]
