"""Keep models in MLflow, through its own client. What MLflow has no field for goes in a tag of the version."""

import hashlib
import logging
import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from oarlock.backends.protocols import Backend, Place
from oarlock.client.models.mlflow_record import RECORD, read_record, record_tag
from oarlock.client.models.mlmodel import mlmodel_for
from oarlock.client.models.registries import MLFLOW_VARIABLE, JobOutput, Source, no_files_error
from oarlock.core.errors import BackendError
from oarlock.core.models import ModelFiles, ModelVersion, RegisteredModel
from oarlock.core.text import Notify, printable, quote, shorten, without_credentials
from oarlock.job.model import Mount
from oarlock.runtime.models import files
from oarlock.runtime.models.files import Progress

_EXPERIMENT, _FOLDER = "oarlock-models", "model"
_NO_FILES = "oarlock://none/no-files"
_REFUSED = "INVALID_PARAMETER_VALUE"
_META = "registered_model_meta"
# This says at each new version that it will wait for minutes, though the version is ready.
_WAITING_LOG = logging.getLogger("mlflow.store.model_registry.abstract_store")
# By default, MLflow's client tries a server that is down for minutes, and draws progress bars of its own.
_SETTINGS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
_SETTINGS |= {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}


@contextmanager
def _calling_mlflow() -> Iterator[None]:
    """The settings are taken back afterwards, since local jobs inherit the environment."""
    added = _SETTINGS.keys() - os.environ.keys()
    os.environ.update({name: _SETTINGS[name] for name in added})
    level = _WAITING_LOG.level
    _WAITING_LOG.setLevel(logging.WARNING)
    try:
        yield
    except (MlflowException, OSError) as error:
        problem = shorten(printable(without_credentials(str(error))), 500).rstrip(".")
        advice = "" if getattr(error, "error_code", None) == _REFUSED else f" Check {MLFLOW_VARIABLE}."
        raise BackendError(f"MLflow could not do that: {problem}.{advice}") from None
    finally:
        _WAITING_LOG.setLevel(level)
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def _unless(code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != code:
            raise


class MlflowRegistry:
    def __init__(self, uri: str, backend: Backend, notify: Notify) -> None:
        self._uri, self._backend, self._notify = uri, backend, notify

    @cached_property
    def _client(self) -> Any:
        return MlflowClient(self._uri)

    @_calling_mlflow()
    def models(self, name: str | None = None) -> list[RegisteredModel]:
        found, versions = [], dict[str, list[Any]]()
        with _unless("RESOURCE_DOES_NOT_EXIST"):
            found = [self._client.get_registered_model(name)] if name else _all(self._client.search_registered_models)
        by_name = name and "'" not in name and f"name = '{name}'"
        for each in _all(partial(self._client.search_model_versions, by_name or None)) if found else ():
            versions.setdefault(each.name, []).append(each)
        return [_model(each, versions.get(each.name, [])) for each in found]

    @_calling_mlflow()
    def create(self, name: str) -> None:
        with _unless("RESOURCE_ALREADY_EXISTS"):
            self._client.create_registered_model(name)

    @_calling_mlflow()
    def store(
        self, version: ModelVersion, source: Source | None, place: Place, progress: Progress, once_for: str = ""
    ) -> ModelVersion:
        for model in self.models(version.name) if once_for else ():
            for each in (each for each in model.versions if each.lineage and each.lineage.path == once_for):
                return each
        if any(place):
            self._notify("MLflow keeps the model's files, so no claim and no other user is used.")
        uri, run = self._noted(version.source), None
        with tempfile.TemporaryDirectory() as scratch:
            if isinstance(source, JobOutput):
                source = self._backend.files.copy_output(*source, Path(scratch))
            if source:
                run, stored = self._upload(version.name, source, progress)
                version, uri = replace(version, files=stored), f"{run.artifact_uri}/{_FOLDER}"
        self.create(version.name)
        tags, text = version.tags | record_tag(version), version.description or None
        try:
            created = self._client.create_model_version(version.name, uri, run and run.run_id, tags, description=text)
        except MlflowException as error:
            if run and error.error_code == _REFUSED:  # After any other error, the version may exist all the same.
                self._client.delete_run(run.run_id)
            raise
        return _version(created, {})

    @_calling_mlflow()
    def change_model(self, name: str, change: Callable[[RegisteredModel], RegisteredModel]) -> None:
        client = self._client
        new = change(old := _model(client.get_registered_model(name), []))
        if new.description != old.description:
            client.update_registered_model(name, new.description)
        _apply(old.tags, new.tags, client.set_registered_model_tag, client.delete_registered_model_tag, name)
        aliases = ({alias: str(number) for alias, number in each.aliases.items()} for each in (old, new))
        _apply(
            next(aliases), next(aliases), client.set_registered_model_alias, client.delete_registered_model_alias, name
        )

    @_calling_mlflow()
    def change_version(self, name: str, number: int, change: Callable[[ModelVersion], ModelVersion]) -> None:
        client, which = self._client, (name, str(number))
        new = change(old := _version(client.get_model_version(*which), {}))
        if new.description != old.description:
            client.update_model_version(*which, new.description)
        before, after = (each.tags | record_tag(each) for each in (old, new))
        _apply(before, after, client.set_model_version_tag, client.delete_model_version_tag, *which)

    @_calling_mlflow()
    def remove(self, version: ModelVersion) -> None:
        """The files go with their run, once `mlflow gc` has removed that. A run of the user's own is left alone.

        So is one that another version needs: MLflow's copy of a version shares its run.
        """
        run = self._client.get_model_version(version.name, str(version.number)).run_id
        self._client.delete_model_version(version.name, str(version.number))
        if version.files and run and not self._client.search_model_versions(f"run_id = '{run}'", max_results=1):
            with _unless("RESOURCE_DOES_NOT_EXIST"):
                self._client.delete_run(run)
        self._backend.models.remove(ModelFiles(self._copy_id(version)))

    @_calling_mlflow()
    def delete_model(self, name: str) -> None:
        self._client.delete_registered_model(name)

    @_calling_mlflow()
    def download(self, version: ModelVersion, folder: Path, progress: Progress) -> None:
        stored = version.files
        if not stored and self._client.get_model_version(version.name, str(version.number)).source == _NO_FILES:
            raise no_files_error(version)
        download_artifacts(f"models:/{version.name}/{version.number}", dst_path=str(folder), tracking_uri=self._uri)
        if not stored:
            (folder / _META).unlink(missing_ok=True)
            return
        if not _remove_additions(folder, stored):
            raise BackendError(f"The files of {version.reference} were changed after it was registered.")
        progress(stored.size, stored.size)

    def share(self, version: ModelVersion, place: Place, progress: Progress) -> tuple[str, Mount | None]:
        """A replica may have neither MLflow's client nor a way to its server, so the backend keeps a copy."""
        store, id = self._backend.models, self._copy_id(version)
        place = store.place(place, self._notify)
        if not store.has(id, place):
            with tempfile.TemporaryDirectory() as scratch:
                self.download(version, Path(scratch), progress)
                store.add(id, Path(scratch), place, progress)
        return store.share(ModelFiles(id, version.files.entry if version.files else "", claim=place.claim))

    def _noted(self, source: str) -> str:
        """MLflow needs a source, and its server takes no local path. The record tag has the source as it was given."""
        is_local = not re.match(r"(?!file:)[a-z][-+.a-z0-9]*:", source, re.IGNORECASE)
        return _NO_FILES if not source or (is_local and self._uri.startswith(("http:", "https:"))) else source

    def _copy_id(self, version: ModelVersion) -> str:
        identity = ascii([without_credentials(self._uri), version.reference, version.created_at])
        return f"mlflow-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def _upload(self, name: str, source: Path, progress: Progress) -> tuple[Any, ModelFiles]:
        """MLflow keeps files only in a run. Return that run's info."""
        client, listed = self._client, files.list_files(source)
        stored, done = ModelFiles.of("", files.entry_of(source), _listing(listed)), 0
        with _unless("RESOURCE_ALREADY_EXISTS"):
            client.create_experiment(_EXPERIMENT)
        run = client.create_run(client.get_experiment_by_name(_EXPERIMENT).experiment_id, run_name=name).info
        try:
            for path, file in listed.items():
                parent = posixpath.dirname(whole := f"{_FOLDER}/{path}")
                client.log_artifact(run.run_id, str(file), parent)
                # A server that passes files on to its store reads a name's %20 as a space.
                if "%" in path and whole not in (each.path for each in client.list_artifacts(run.run_id, parent)):
                    raise files.SourceError(f"MLflow would keep {quote(path)} under another name, because of its '%'")
                progress(done := done + file.stat().st_size, stored.size)
            if "MLmodel" not in listed and (text := mlmodel_for(source)):
                client.log_text(run.run_id, text, f"{_FOLDER}/MLmodel")
            client.set_terminated(run.run_id)
        except BaseException:
            with suppress(MlflowException):
                client.delete_run(run.run_id)
            raise
        return run, replace(stored, id=run.run_id)


def _remove_additions(folder: Path, stored: ModelFiles) -> bool:
    """Leave only the version's own files, and return whether the digest shows them to be there.

    We may have added an MLmodel file, and older clients of MLflow add a note. The model may have its own of either.
    """
    listing = _listing(files.list_files(folder))
    for added in ((), ("MLmodel",), (_META,), ("MLmodel", _META)):
        own = {path: each for path, each in listing.items() if path not in added}
        if ModelFiles.of("", "", own).digest == stored.digest:
            for name in added:
                (folder / name).unlink()
            return True
    return False


def _listing(listed: Mapping[str, Path]) -> files.Listing:
    def describe(file: Path) -> tuple[int, str]:
        with file.open("rb") as stream:
            return file.stat().st_size, hashlib.file_digest(stream, "sha256").hexdigest()

    return {path: describe(file) for path, file in listed.items()}


def _all(search: Callable[..., Any]) -> list[Any]:
    found = list(page := search())
    while page.token:
        found += (page := search(page_token=page.token))
    return found


def _apply(
    old: Mapping[str, str], new: Mapping[str, str], put: Callable[..., None], remove: Callable[..., None], *which: str
) -> None:
    for key in old.keys() - new.keys():
        remove(*which, key)
    for key, value in new.items() - old.items():
        put(*which, key, value)


def _model(found: Any, versions: list[Any]) -> RegisteredModel:
    aliases = {alias: int(number) for alias, number in sorted(found.aliases.items())}
    return RegisteredModel(
        name=found.name,
        created_at=found.creation_timestamp / 1000,
        updated_at=found.last_updated_timestamp / 1000,
        description=found.description or "",
        tags=dict(found.tags),
        aliases=aliases,
        versions=tuple(sorted((_version(each, aliases) for each in versions), key=lambda each: each.number)),
    )


def _version(found: Any, aliases: Mapping[str, int]) -> ModelVersion:
    tags = dict(found.tags)
    own = read_record(tags.pop(RECORD, "")) or ModelVersion(found.name, source=found.source or "")
    return replace(
        own,
        name=found.name,
        number=int(found.version),
        created_at=found.creation_timestamp / 1000,
        updated_at=found.last_updated_timestamp / 1000,
        description=found.description or "",
        tags=tags,
        aliases=tuple(alias for alias, number in aliases.items() if number == int(found.version)),
    )
