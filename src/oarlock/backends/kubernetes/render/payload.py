"""What travels with a job from the submitter's machine, in Secrets: code, files, credentials and the job itself."""

import base64
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.backends.protocols import Original
from oarlock.core.errors import BackendError, FieldPath, InvalidJobError, JobStateError
from oarlock.core.text import MASK, Notify, format_bytes, join_words, quote
from oarlock.job.model import Job
from oarlock.job.passed_variables import passed_values
from oarlock.job.paths import read_start
from oarlock.job.plan import Plan
from oarlock.job.provenance import Origin
from oarlock.job.sync import LOGIN, fetch_variables, plan_fetch
from oarlock.runtime.kubernetes.keys import JOB_KEY
from oarlock.runtime.kubernetes.objects import Object

_PIECE = 900 * 1024  # A Secret holds 1 MiB.


class Earlier(NamedTuple):
    """The job that a new one is a rerun of, as the cluster has it."""

    like: Original
    job: Job
    origin: Origin
    data: Mapping[str, bytes]
    """The data of all of its Secrets."""

    def variables(self) -> dict[str, str]:
        """Return the values that were passed on to it, except those that are to be read anew."""
        kept = (name for name in self.job.pass_env if name not in self.like.fresh)
        return {name: os.fsdecode(self.data[_key_of(name)]) for name in kept}

    def file(self, path: str) -> bytes | None:
        """Return the file that was shipped with it from that path, unless it is to be read anew."""
        key = next((key for key, _, file in _wanted_files(self.job) if file == path), "")
        return None if path in self.like.fresh else self.data.get(key)


class Payload(NamedTuple):
    job: Job
    variables: dict[str, str]
    """The values of the variables that the job passes on."""
    files: dict[str, bytes]
    code: list[bytes]
    """The pieces of a gzipped tar file."""
    origin: Origin
    names_output: bool
    """Whether the code mentions the variable of the output folder."""

    @classmethod
    def of(cls, job: Job, notify: Notify, earlier: Earlier | None, *, is_preview: bool) -> "Payload":
        variables = passed_values(job, {**os.environ, **(earlier.variables() if earlier else {})})
        if variables and is_preview:
            variables = dict.fromkeys(variables, MASK)
            notify(f"A dry run has {MASK} in place of the value of {join_words(variables)}.")
        files: dict[str, bytes] = {}
        for key, field, file in _wanted_files(job):
            files[key] = _read(file, field, _PIECE - sum(map(len, files.values())), earlier)
        origin = Origin(rerun_of=earlier.like.name, kept_output=earlier.like.output) if earlier else Origin()
        if not job.code:
            return cls(job, variables, files, [], origin, names_output=False)
        from oarlock.backends.kubernetes.render import archive  # noqa: PLC0415 (only --code needs its slow imports)

        if earlier and earlier.like.code:
            packed = archive.Archive(stored_archive(earlier.data, earlier.like.name), earlier.origin.code, False)
        else:
            packed = archive.pack(Path(job.code), notify)
        origin = replace(origin, code=packed.record)
        return cls(job, variables, files, pieces(packed.content), origin, packed.names_output)

    def secrets(self, context: RenderContext, more: dict[str, bytes]) -> list[Object]:
        job = context.job
        variables = plan_fetch(job).env if job.sync else fetch_variables(job)
        login = {name: variables[name].encode() for name in LOGIN if name in variables}
        passed = {_key_of(name): os.fsencode(value) for name, value in self.variables.items()}
        contents = {context.id: {JOB_KEY: msgspec.json.encode(self.job), **self.files, **login, **passed, **more}}
        contents |= {code_secret(context, at): {f"code-{at:02}": piece} for at, piece in enumerate(self.code)}
        return [secret(context.metadata(name), data) for name, data in contents.items()]


def with_passed_variables(plan: Plan, secret_name: str) -> Plan:
    """Return the plan for the pods, to which a variable that is passed on is one more key of a Secret."""
    keys = {name: f"{secret_name}/{_key_of(name)}" for name in plan.job.pass_env}
    return replace(plan, job=replace(plan.job, secret_env=plan.job.secret_env | keys, pass_env=[]))


def _key_of(variable: str) -> str:
    return f"env-{variable}"


def secret(metadata: Object, data: dict[str, bytes]) -> Object:
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "data": encoded}


def pieces(content: bytes) -> list[bytes]:
    return [content[at : at + _PIECE] for at in range(0, len(content), _PIECE)]


def code_secret(context: RenderContext, piece: int) -> str:
    return f"{context.id}-code-{piece}"


def _wanted_files(job: Job) -> Iterator[tuple[str, FieldPath, str]]:
    """Yield the key in the Secret, the field and the path of each single file that travels with the job."""
    if job.requirements:
        yield "requirements.txt", ("requirements",), job.requirements
    yield from ((f"file-{at}", ("mounts", at), mount.file) for at, mount in enumerate(job.mounts) if mount.file)


def _read(file: str, field: FieldPath, room: int, earlier: Earlier | None) -> bytes:
    if (content := earlier.file(file) if earlier else None) is None:
        content = read_start(file, field, room + 1)
    if len(content) > room:
        raise InvalidJobError(
            field, f"{quote(file)} takes the job's files over {format_bytes(_PIECE)}. Use --code or a claim."
        )
    return content


def stored_archive(data: Mapping[str, bytes], name: str) -> bytes:
    """Return the snapshot that is stored in that data of a job's Secrets."""
    if not (archive := b"".join(data[key] for key in sorted(data) if key.startswith("code-"))):
        raise JobStateError(f"The snapshot of job {name} cannot be read back: its Secrets are gone.")
    return archive


def stored_job(secret: Mapping[str, bytes], title: str) -> Job:
    """Return the job that is stored in that data of a Secret. `title` names its job or cron in errors."""
    try:
        return msgspec.json.decode(secret[JOB_KEY], type=Job)
    except KeyError:
        raise JobStateError(f"{title} cannot be read back: its Secret is gone.") from None
    except msgspec.DecodeError as error:
        raise BackendError(f"{title} was submitted by a newer Oarlock ({error}). Upgrade this one.") from None
