"""What travels with a job from the submitter's machine, in Secrets: code, files, credentials and the job itself."""

import base64
import gzip
import io
import os
import tarfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.core.errors import BackendError, FieldPath, InvalidJobError, JobStateError
from oarlock.core.text import Notify, format_bytes, join_words, quote
from oarlock.job.model import Job
from oarlock.job.sync import LOGIN, fetch_variables, plan_fetch
from oarlock.runtime.kubernetes.keys import JOB_KEY
from oarlock.runtime.kubernetes.objects import Object, secret_data

MAX_CODE = 8 * 2**20
_PIECE = 900 * 1024  # A Secret holds 1 MiB.


class Payload(NamedTuple):
    files: dict[str, bytes]
    code: list[bytes]
    """The pieces of a gzipped tar file."""

    @classmethod
    def from_disk(cls, job: Job, notify: Notify) -> "Payload":
        wanted: dict[str, tuple[FieldPath, str | None]] = {"requirements.txt": (("requirements",), job.requirements)}
        wanted |= {f"file-{at}": (("mounts", at), mount.file) for at, mount in enumerate(job.mounts)}
        files: dict[str, bytes] = {}
        for key, (field, file) in wanted.items():
            if file:
                files[key] = _read(Path(file), field, _PIECE - sum(map(len, files.values())))
        archive = _pack(Path(job.code), notify) if job.code else b""
        return cls(files, pieces(archive))

    @classmethod
    def from_secrets(cls, secrets: list[Object]) -> "Payload":
        data = secret_data(*secrets)
        keys = sorted(key for key in data if key.startswith("code-"))
        return cls(
            {key: data[key] for key in data if key.startswith(("file-", "requirements"))}, [data[key] for key in keys]
        )

    def secrets(self, context: RenderContext, more: dict[str, bytes]) -> list[Object]:
        job = context.job
        variables = plan_fetch(job).env if job.sync else fetch_variables(job)
        login = {name: variables[name].encode() for name in LOGIN if name in variables}
        contents = {context.id: {JOB_KEY: msgspec.json.encode(job), **self.files, **login, **more}}
        contents |= {code_secret(context, at): {f"code-{at:02}": piece} for at, piece in enumerate(self.code)}
        return [secret(context.metadata(name), data) for name, data in contents.items()]


def secret(metadata: Object, data: dict[str, bytes]) -> Object:
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "data": encoded}


def pieces(content: bytes) -> list[bytes]:
    return [content[at : at + _PIECE] for at in range(0, len(content), _PIECE)]


def code_secret(context: RenderContext, piece: int) -> str:
    return f"{context.id}-code-{piece}"


def _read(file: Path, field: FieldPath, room: int) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(room + 1)
    except OSError as error:
        raise InvalidJobError(field, f"{quote(str(file))} cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > room:
        raise InvalidJobError(
            field, f"{quote(str(file))} takes the job's files over {format_bytes(_PIECE)}. Use --code or a claim."
        )
    return content


class _TooLargeError(Exception):
    pass


class _Bounded(io.BytesIO):
    """This buffer ends the packing as soon as it holds too much, however large the folder is."""

    exceeded = False

    def write(self, data: Any, /) -> int:
        if self.tell() > MAX_CODE and not self.exceeded:
            self.exceeded = True
            raise _TooLargeError
        return super().write(data)


def _pack(folder: Path, notify: Notify) -> bytes:
    from oarlock.backends.code import code_files  # noqa: PLC0415 (pathspec is slow to import, and only --code needs it)

    if not folder.is_dir():
        raise InvalidJobError(("code",), f"{quote(str(folder))} is not a folder. Name the one that holds the code.")
    folder, archive, outside = folder.resolve(), _Bounded(), []
    try:
        names = code_files(folder)
        with (
            suppress(_TooLargeError),
            gzip.GzipFile(fileobj=archive, mode="wb", compresslevel=6, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as tar,
        ):
            for name in names:
                entry = tar.gettarinfo(folder / name, str(name))
                entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
                if not entry.issym():
                    with (folder / name).open("rb") as content:
                        tar.addfile(entry, content)
                    continue
                if (target := Path(os.path.realpath(folder / name))).is_relative_to(folder):
                    entry.linkname = os.path.relpath(target, (folder / name).parent)
                else:
                    outside.append(str(name))
                tar.addfile(entry)
    except OSError as error:
        problem = f"cannot read {quote(str(error.filename))}. Make it readable, or name it in .oarlockignore."
        raise InvalidJobError(("code",), problem) from None
    if archive.tell() > MAX_CODE:
        sizes = sorted(((os.lstat(folder / name).st_size, name) for name in names), reverse=True)
        largest = join_words(f"{quote(str(name))} ({format_bytes(length)})" for length, name in sizes[:5])
        problem = (
            f"is over {format_bytes(MAX_CODE)} compressed. Its largest files are {largest}. "
            "List the ones that the job does not need in .oarlockignore."
        )
        raise InvalidJobError(("code",), problem)
    if outside:
        notify(f"Links out of the code folder are shipped without what they point to: {join_words(outside, most=5)}.")
    return archive.getvalue()


def stored_job(secret: Mapping[str, bytes], title: str) -> Job:
    """Return the job that is stored in that data of a Secret. `title` names its job or cron in errors."""
    try:
        return msgspec.json.decode(secret[JOB_KEY], type=Job)
    except KeyError:
        raise JobStateError(f"{title} cannot be read back: its Secret is gone.") from None
    except msgspec.DecodeError as error:
        raise BackendError(f"{title} was submitted by a newer Oarlock ({error}). Upgrade this one.") from None
