"""Work out the job that a rerun submits, and what it takes over from the old one."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from oarlock.backends.protocols import Original
from oarlock.core.errors import InvalidInputError, InvalidJobError, JobStateError
from oarlock.core.states import State
from oarlock.core.text import Notify, quote
from oarlock.core.values import MAX_NAME_LENGTH
from oarlock.frameworks import framework_for
from oarlock.job.model import Job
from oarlock.job.paths import anchor_path, anchor_paths
from oarlock.job.reading import read_job
from oarlock.job.renaming import renamed
from oarlock.job.status import JobStatus

Changes = Mapping[str, Any] | Job
"""Either fields as a job file has them, which are merged into the old job, or the whole new job."""


def prepare_rerun(
    old: Job,
    status: JobStatus,
    new_name: str,
    changes: Changes | None,
    fresh: Sequence[str | os.PathLike[str]],
    notify: Notify,
    *,
    keep: bool,
) -> tuple[Job, Original]:
    """Return the new job, and what it takes over. With `keep`, that includes the output folder."""
    if keep and not status.state.finished and status.state is not State.SUSPENDED:
        raise JobStateError(
            f"Job {status.name} is {status.state}, so its output may still change. Wait for it to end, or stop it."
        )
    old = replace(old, run=replace(old.run, suspend=False))  # A job that was created suspended is rerun to be run.
    job = anchor_paths(_changed(old, changes), Path())
    _check_unchangeable(old, job)
    given = [os.fspath(each) for each in ([fresh] if isinstance(fresh, str | os.PathLike) else fresh)]
    anew = {_known(each, job) for each in given} | {name for name in job.pass_env if name not in old.pass_env}
    anew |= _named_in(changes, job) if isinstance(changes, Mapping) else set()
    keeps_code = bool(job.code) and job.code == old.code and job.code not in anew
    is_in_code = job.requirements and job.code and Path(job.requirements).is_relative_to(job.code)
    if keeps_code and is_in_code and job.requirements in anew:
        notify(f"Where the snapshot has {job.requirements}, that copy counts. Add --code to take a new snapshot.")
    job = replace(renamed(job, new_name), run=job.run)
    job = replace(job, namespace=job.namespace and status.namespace)
    return job, Original(status.name, keeps_code, keep, frozenset(anew))


def next_name(name: str, taken: Collection[str]) -> str:
    """Return the first of NAME-2, NAME-3 and so on that is free. A rerun of a rerun counts on from its number."""
    numbered = re.fullmatch(r"(.+)-([0-9]{1,4})", name)
    stem, number = (numbered[1], int(numbered[2])) if numbered and numbered[1] in taken else (name, 1)
    while name in taken:
        number += 1
        name = f"{stem[: MAX_NAME_LENGTH - len(str(number)) - 1]}-{number}"
    return name


def _changed(old: Job, changes: Changes | None) -> Job:
    if changes is None or isinstance(changes, Job):
        return read_job(changes or old)
    if not isinstance(changes, Mapping):
        raise InvalidInputError(f"changes: {quote(changes)} is neither a Job nor a mapping of a job's fields.")
    data = msgspec.to_builtins(old)
    if "command" in changes:  # As with a new command on the command line, the roles and args of the old one give way.
        for holder in (data, *data.get("roles", {}).values()):
            holder.pop("command", None)
            holder.pop("args", None)
    return read_job(_merged(data, changes))


def _merged(data: Any, changes: Any) -> Any:
    """Merge mappings key by key, where None removes a key. Any other value replaces the old one."""
    if not isinstance(changes, Mapping):
        return changes
    old = data if isinstance(data, dict) else {}
    merged = old | {key: _merged(old.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value is not None}


def _known(given: str, job: Job) -> str:
    """Return an item of `fresh` as the job has it."""
    if given in job.pass_env:
        return given
    path = anchor_path(given, Path())
    if path not in (job.code, job.requirements, *(each.file for each in job.mounts)):
        raise InvalidInputError(
            f"fresh: {quote(given)} is not the job's code, one of its files or a variable that it passes on. "
            "Name one of those."
        )
    return path


def _named_in(changes: Mapping[str, Any], job: Job) -> set[str]:
    """Return the paths that the changes give, since whoever names a file wants it as it is now."""
    given = {"code": [job.code], "requirements": [job.requirements], "mounts": [each.file for each in job.mounts]}
    return {each for field, values in given.items() if field in changes for each in values if each}


def _check_unchangeable(old: Job, job: Job) -> None:
    if framework_for(job.kind) is not framework_for(old.kind):
        raise InvalidJobError(("kind",), f"{quote(job.kind)} is not the old job's, {old.kind}. Submit a new job.")
    if job.name != old.name:
        raise InvalidJobError(("name",), "is not changed this way. Give new_name.")
    if job.schedule:
        raise InvalidJobError(("schedule",), "would make a cron, and a rerun is one job. Use oarlock cron.")
    if job.namespace != old.namespace:
        raise InvalidJobError(("namespace",), "cannot change, since a rerun goes beside the old job. Leave it out.")
