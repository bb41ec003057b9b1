"""Keep models in MLflow, through its own client. What MLflow has no field for goes in a tag of the version."""

import hashlib
import os
import posixpath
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
from oarlock.client.models.registries import MLFLOW_VARIABLE, JobOutput, Source
from oarlock.core.errors import BackendError
from oarlock.core.models import ModelFiles, ModelVersion, RegisteredModel
from oarlock.core.text import Notify, printable, shorten, without_credentials
from oarlock.job.model import Mount
from oarlock.runtime.models import files
from oarlock.runtime.models.files import Progress

_EXPERIMENT, _FOLDER = "oarlock-models", "model"
# By default, MLflow's client tries a server that is down for minutes, and draws progress bars of its own.
_SETTINGS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
_SETTINGS |= {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}


@contextmanager
def _calling_mlflow() -> Iterator[None]:
    """The settings are taken back afterwards, since local jobs inherit the environment."""
    added = _SETTINGS.keys() - os.environ.keys()
    os.environ.update({name: _SETTINGS[name] for name in added})
    try:
        yield
    except (MlflowException, OSError) as error:
        problem = shorten(printable(without_credentials(str(error))), 500).rstrip(".")
        raise BackendError(f"MLflow could not do that: {problem}. Check {MLFLOW_VARIABLE}.") from None
    finally:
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
        uri, run = version.source, None
        with tempfile.TemporaryDirectory() as scratch:
            if isinstance(source, JobOutput):
                source = self._backend.files.copy_output(*source, Path(scratch))
            if source:
                run, stored = self._upload(version.name, source, progress)
                version, uri = replace(version, files=stored), f"{run.artifact_uri}/{_FOLDER}"
        self.create(version.name)
        tags, text = version.tags | record_tag(version), version.description or None
        created = self._client.create_model_version(version.name, uri, run and run.run_id, tags, description=text)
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
        """The files go with their run, once `mlflow gc` has removed that. A run of the user's own is left alone."""
        run = self._client.get_model_version(version.name, str(version.number)).run_id
        self._client.delete_model_version(version.name, str(version.number))
        if version.files:
            self._client.delete_run(run)
        self._backend.models.remove(ModelFiles(self._copy_id(version)))

    @_calling_mlflow()
    def delete_model(self, name: str) -> None:
        self._client.delete_registered_model(name)

    @_calling_mlflow()
    def download(self, version: ModelVersion, folder: Path, progress: Progress) -> None:
        uri, registry = f"models:/{version.name}/{version.number}", self._client._registry_uri
        download_artifacts(uri, dst_path=str(folder), tracking_uri=self._uri, registry_uri=registry)
        (folder / "registered_model_meta").unlink(missing_ok=True)  # MLflow's client adds this.
        if not (stored := version.files):
            return
        if stored.count < len(files.list_files(folder)):  # It was added for MLflow's sake.
            (folder / "MLmodel").unlink(missing_ok=True)
        if ModelFiles.of("", "", _listing(files.list_files(folder))).digest != stored.digest:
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
                client.log_artifact(run.run_id, str(file), posixpath.dirname(f"{_FOLDER}/{path}"))
                progress(done := done + file.stat().st_size, stored.size)
            if "MLmodel" not in listed and (text := mlmodel_for(source)):
                client.log_text(run.run_id, text, f"{_FOLDER}/MLmodel")
            client.set_terminated(run.run_id)
        except BaseException:
            with suppress(MlflowException):
                client.delete_run(run.run_id)
            raise
        return run, replace(stored, id=run.run_id)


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
