"""Read what local jobs have written."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from oarlock.backends import output
from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.state.folder import JobFolder, as_backend_errors
from oarlock.runtime.check_results import BUNDLE
from oarlock.runtime.read_storage import file_names, matching_files, pieces


class LocalFiles:
    starts_pod = False

    def __init__(self, jobs: LocalJobs) -> None:
        self._jobs = jobs

    @as_backend_errors()
    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        folder, path = self._jobs.find(name).output, output.checked_path(path)
        if not (folder / path).exists():
            raise output.not_found(path, (file.name for file in folder.iterdir()))
        return output.copy_out(folder / path, path, destination)

    @as_backend_errors()
    def list_output(self, name: str) -> list[str]:
        return file_names(self._jobs.find(name).output)

    def read_from(
        self, name: str, patterns: Sequence[str], offsets: Mapping[str, int]
    ) -> Iterator[tuple[str, int, bytes]]:
        """The job's own folders are its output folder, and the copy of its code that it runs in."""
        with as_backend_errors():
            folder = self._jobs.find(name)
            files = list(matching_files(folder.output, patterns))
            if folder.set_up.exists():
                files += [file for file in matching_files(folder.work, patterns) if _is_jobs_own(file, folder)]
            yield from pieces(folder.path, files, offsets)

    @as_backend_errors()
    def share_output(self, name: str) -> tuple[str, None]:
        return str(self._jobs.find(name).output), None

    @as_backend_errors()
    def results(self, name: str) -> bytes | None:
        folder = self._jobs.find(name)
        status = self._jobs.status(folder, name)
        with suppress(FileNotFoundError):
            return (folder.scratch(status.attempt, status.lead.name) / BUNDLE).read_bytes()
        return None


def _is_jobs_own(file: Path, folder: JobFolder) -> bool:
    """Return whether the job wrote this file of its working folder, and it did not come with the code."""
    with suppress(FileNotFoundError):
        written, original = file.stat().st_mtime_ns, folder.code / file.relative_to(folder.work)
        is_copy = original.exists() and original.stat().st_mtime_ns == written
        return not is_copy and written > folder.set_up.stat().st_mtime_ns
    return False
