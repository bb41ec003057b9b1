"""Read a job's folder on its claim, through a pod that lives for that long."""

import json
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from oarlock.backends import output
from oarlock.backends.kubernetes.connection.streams import CommandError, ExecSession
from oarlock.core.errors import BackendError
from oarlock.core.text import output_text, quote
from oarlock.runtime import read_storage
from oarlock.runtime.kubernetes.api import Api


class ClaimReader:
    def __init__(self, api: Api, pod: str) -> None:
        self._api, self._pod = api, pod

    def log(self, attempt: int, replica: str, tail: int | None) -> Iterator[tuple[float, bytes]]:
        unfinished = b""
        for piece in self._run("log", f"logs/attempt-{attempt}/{replica}.log", "" if tail is None else str(tail)):
            *lines, unfinished = (unfinished + piece).split(b"\n")
            for line in lines:
                second, _, text = line.partition(b" ")
                yield float(second), text + b"\n"

    def stack_report(self, attempt: int, replica: str) -> str:
        return output_text(self.file(f"logs/attempt-{attempt}/{replica}.stacks"))

    def file(self, path: str) -> bytes:
        """Return a small file of the job's folder, or nothing if it is not there."""
        return b"".join(self._run("file", path))

    def output_files(self) -> list[str]:
        return list(json.loads(b"".join(self._run("list", "output"))))

    def read_from(self, patterns: Sequence[str], offsets: Mapping[str, int]) -> Iterator[tuple[str, int, bytes]]:
        received = bytearray()
        for data in self._run("pieces", json.dumps([patterns, offsets])):
            received += data
            while (start := received.find(b"\n") + 1) > 0:
                path, offset, length = json.loads(received[:start])
                if len(received) < start + length:
                    break
                yield path, offset, bytes(received[start : start + length])
                del received[: start + length]

    def copy(self, path: str, destination: Path) -> Path:
        path = output.checked_path(path)
        nearest = next(each for each in (destination, *destination.absolute().parents) if each.is_dir())
        try:
            with tempfile.TemporaryDirectory(prefix=".oarlock-", dir=nearest) as scratch:
                self._fetch(path, Path(scratch))
                return output.copy_out(Path(scratch, "copy"), path, destination)
        except (OSError, tarfile.TarError) as error:
            raise BackendError(f"Cannot copy {quote(path)} to {destination}: {error}.") from None

    def _fetch(self, path: str, scratch: Path) -> None:
        with tempfile.TemporaryFile(dir=scratch) as archive:
            try:
                archive.writelines(self._run("copy", path))
            except CommandError as error:
                if error.exit_code != read_storage.MISSING:
                    raise
                raise output.not_found(path, filter(None, error.stderr.split("/"))) from None
            archive.seek(0)
            with tarfile.open(fileobj=archive) as tar:
                _unpack(tar, scratch.resolve())

    def _run(self, *arguments: str) -> Iterator[bytes]:
        source = Path(read_storage.__file__).read_text("utf-8")
        return ExecSession(self._api, self._pod, "oarlock", ["python3", "-I", "-c", source, *arguments]).stdout()


def _unpack(tar: tarfile.TarFile, folder: Path) -> None:
    """Links may point anywhere, as they did in the pod, but nothing is written through one or outside the folder."""
    for entry in tar:
        path = folder / entry.name
        if not path.resolve().is_relative_to(folder):
            raise tarfile.TarError(f"{quote(entry.name)} leads outside")
        if entry.isdir():
            path.mkdir()
        elif entry.issym():
            path.symlink_to(entry.linkname)
        elif content := tar.extractfile(entry):
            with content, path.open("xb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(entry.mode & 0o755 | 0o600)
