"""The two places where versions can live: the backend's own store, or MLflow."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from oarlock.backends.protocols import ModelStore, Place
from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.models import ModelFiles, ModelVersion, RegisteredModel
from oarlock.core.text import Notify, quote, without_credentials
from oarlock.job.model import Mount
from oarlock.runtime.models.files import Progress
from oarlock.runtime.models.registry import DocumentRegistry

MLFLOW_VARIABLE = "MLFLOW_TRACKING_URI"


class JobOutput(NamedTuple):
    job: str
    path: str


Source = Path | JobOutput


class Registry(Protocol):
    """`DocumentRegistry` says what the methods for records do."""

    def models(self, name: str | None = None) -> list[RegisteredModel]: ...

    def create(self, name: str) -> None: ...

    def change_model(self, name: str, change: Callable[[RegisteredModel], RegisteredModel]) -> None: ...

    def change_version(self, name: str, number: int, change: Callable[[ModelVersion], ModelVersion]) -> None: ...

    def delete_model(self, name: str) -> None: ...

    def store(
        self, version: ModelVersion, source: Source | None, place: Place, progress: Progress, once_for: str = ""
    ) -> ModelVersion:
        """Store the files and then the record, so that a version is never seen without them."""

    def remove(self, version: ModelVersion) -> None: ...

    def download(self, version: ModelVersion, folder: Path, progress: Progress) -> None:
        """Copy its files into an empty folder."""

    def share(self, version: ModelVersion, place: Place, progress: Progress) -> tuple[str, Mount | None]:
        """Return where a job or a service finds its files, and what it must mount for that."""


class OwnRegistry(DocumentRegistry):
    def __init__(self, files: ModelStore, notify: Notify) -> None:
        super().__init__(files.documents)
        self._files, self._notify = files, notify

    def store(
        self, version: ModelVersion, source: Source | None, place: Place, progress: Progress, once_for: str = ""
    ) -> ModelVersion:
        if source is None:
            return self.add(version)
        id, added = os.urandom(8).hex(), None
        if isinstance(source, Path):
            files = self._files.add(id, source, self._files.place(place, self._notify), progress)
        else:
            files = self._files.add_output(id, *source, progress)
        try:
            added = self.add(replace(version, files=files), once_for)
        except InvalidInputError:  # After any other error, the record may have been written all the same.
            self._files.remove(files)
            raise
        if added.files != files:  # Another client was quicker.
            self._files.remove(files)
        return added

    def remove(self, version: ModelVersion) -> None:
        self.delete_version(version.name, version.number)
        try:
            if version.files:
                self._files.remove(version.files)
        except BackendError as error:
            path = self._files.share(_files_of(version))[0]
            raise BackendError(f"{version.reference} is deleted, but its files are left at {path}. {error}") from None

    def download(self, version: ModelVersion, folder: Path, progress: Progress) -> None:
        files = _files_of(version)
        if ModelFiles.of("", "", self._files.download(files, folder, progress)).digest != files.digest:
            raise BackendError(f"The files of {version.reference} were changed after it was registered.")

    def share(self, version: ModelVersion, place: Place, progress: Progress) -> tuple[str, Mount | None]:
        return self._files.share(_files_of(version))


def no_files_error(version: ModelVersion) -> InvalidInputError:
    return InvalidInputError(
        f"{version.reference} has no files. It only notes {quote(without_credentials(version.source))}. "
        "Give the path as --model-path, or register the files with --from."
    )


def _files_of(version: ModelVersion) -> ModelFiles:
    if not version.files:
        raise no_files_error(version)
    return version.files
