"""Read what local jobs have written."""

from contextlib import suppress
from pathlib import Path

from oarlock.backends import output
from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.state.folder import as_backend_errors
from oarlock.runtime.check_results import BUNDLE


class LocalFiles:
    def __init__(self, jobs: LocalJobs) -> None:
        self._jobs = jobs

    @as_backend_errors()
    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        folder, path = self._jobs.find(name).output, output.checked_path(path)
        if not (folder / path).exists():
            raise output.not_found(path, (file.name for file in folder.iterdir()))
        return output.copy_out(folder / path, path, destination)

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
