"""Register models, and find, change and delete their versions. This is `Client.models`."""

import builtins
import filecmp
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from oarlock.backends import output
from oarlock.backends.protocols import Backend, Place
from oarlock.client.models.collector import CREATED_BY, Collector
from oarlock.client.models.registries import MLFLOW_VARIABLE, JobOutput, OwnRegistry, Registry, Source
from oarlock.client.selection import checked_name
from oarlock.core.errors import BackendError, InvalidInputError, JobStateError, ModelNotFoundError, OarlockError
from oarlock.core.models import LATEST, ModelVersion, RegisteredModel, parse_alias, parse_model_name, parse_reference
from oarlock.core.states import State
from oarlock.core.text import Notify, join_words, quote, without_credentials
from oarlock.job.model import Mount
from oarlock.job.status import MODEL_ERROR, MODEL_NAME, JobStatus
from oarlock.runtime.models import files
from oarlock.runtime.models.files import Progress

Tags = Mapping[str, str | None]
"""None removes a tag."""


class Models:
    """A model has numbered versions, which `M:2` and `M@champion` name. `M` alone names the latest.

    They live in MLflow if MLFLOW_TRACKING_URI is set, and otherwise where this client's jobs run.
    """

    def __init__(self, backend: Backend, notify: Notify) -> None:
        self._backend, self._notify = backend, notify

    def create(
        self,
        name: str,
        *,
        from_job: str | None = None,
        path: str | None = None,
        from_path: str | os.PathLike[str] | None = None,
        source: str | None = None,
        description: str = "",
        tags: Mapping[str, str] | None = None,
        alias: str | None = None,
        storage: str | None = None,
        run_as_user: int | None = None,
        progress: Progress | None = None,
    ) -> ModelVersion:
        """Add a version, and make the model if it is new. The description and tags are the version's.

        Its files are copied from `path` in a job's output folder, or from a file or folder of this machine, which in
        a cluster goes to the claim `storage`. A `source` is only noted. `progress` gets the bytes done and in all.
        """
        parse_model_name(checked_name(name))
        _check_sources(from_job, path, from_path, source, has_place=bool(storage or run_as_user))
        alias, own_tags = alias and parse_alias(alias), _with_tags(CREATED_BY, tags)
        origin: Source | None = None
        new = ModelVersion(name, source=without_credentials(source or ""))
        if from_job:
            origin = JobOutput(from_job, output.checked_path(path or "."))
            new = self._collector().version_from(self._finished(from_job), name, origin.path)
        elif from_path:
            origin = Path(os.path.abspath(Path(from_path).expanduser()))  # noqa: PTH100 (a link keeps its own name)
            new = replace(new, source=str(origin))
        new = replace(new, description=description, tags=own_tags)
        if not origin and not source:
            self._notify(f"The new version of {name} has no files. To give it some, use --from or --from-job.")
        with _refusing_bad_sources():
            if isinstance(origin, Path):
                files.list_files(origin)  # This comes before anything is contacted.
            version = self._registry.store(new, origin, Place(storage, run_as_user), progress or _no_progress)
        return self.update_version(version.reference, aliases=[alias]) if alias else version

    def add_model(self, name: str) -> RegisteredModel:
        """Make a model that has no version yet, unless it exists. `create` does that too."""
        self._registry.create(parse_model_name(checked_name(name)))
        return self.get(name)

    def list(self) -> builtins.list[RegisteredModel]:
        """List the models with their versions, by name."""
        return sorted(self._current(None)[0], key=lambda model: model.name)

    def get(self, name: str) -> RegisteredModel:
        """Return a model with its versions."""
        models, jobs = self._current(checked_name(name))
        if not models:
            names = (model.name for model in self._registry.models())
            error = ModelNotFoundError.of_model(name, names)
            raise ModelNotFoundError(f"No model is named {quote(name)}.{why}") if (why := _owed(name, jobs)) else error
        return models[0]

    def version(self, reference: str) -> ModelVersion:
        """Return the version that `M:2` or `M@champion` names now."""
        name, wanted = parse_reference(checked_name(reference, "reference"))
        model = self.get(name)
        latest = model.versions[-1].number if model.versions else 0
        number = (model.aliases | {LATEST: latest}).get(wanted[1:]) if wanted.startswith("@") else int(wanted)
        for version in (each for each in model.versions if each.number == number):
            return version
        known = [*(f"{name}@{alias}" for alias in model.aliases), *(each.reference for each in model.versions[::-1])]
        owed = _owed(name, self._backend.jobs.all(self._notify))
        raise ModelNotFoundError(
            f"There is no {reference}. The model has {join_words(known, most=6) or 'no version'}.{owed}"
        )

    def update(self, name: str, *, description: str | None = None, tags: Tags | None = None) -> RegisteredModel:
        """Change a model's description or tags. A tag whose value is None is removed."""

        def change(model: RegisteredModel) -> RegisteredModel:
            text = model.description if description is None else description
            return replace(model, description=text, tags=_with_tags(model.tags, tags))

        self._registry.change_model(self.get(name).name, change)
        return self.get(name)

    def update_version(
        self,
        reference: str,
        *,
        description: str | None = None,
        tags: Tags | None = None,
        aliases: Sequence[str] = (),
        remove_aliases: Sequence[str] = (),
    ) -> ModelVersion:
        """Change a version's description or tags. `aliases` move to it from whichever versions had them."""
        given = [parse_alias(each) for each in ([aliases] if isinstance(aliases, str) else aliases)]
        version = self.version(reference)
        for alias in (each for each in remove_aliases if each not in version.aliases):
            raise InvalidInputError(
                f"{version.reference} does not have the alias {quote(alias)}, so it cannot lose it."
            )

        def change(old: ModelVersion) -> ModelVersion:
            text = old.description if description is None else description
            return replace(old, description=text, tags=_with_tags(old.tags, tags), updated_at=time.time())

        def move_aliases(model: RegisteredModel) -> RegisteredModel:
            kept = {alias: number for alias, number in model.aliases.items() if alias not in remove_aliases}
            return replace(model, aliases=kept | dict.fromkeys(given, version.number))

        self._registry.change_version(version.name, version.number, change)
        self._registry.change_model(version.name, move_aliases)
        return self.version(version.reference)

    def download(
        self, reference: str, destination: str | os.PathLike[str] = ".", *, progress: Progress | None = None
    ) -> Path:
        """Copy a version's files into a folder, and check their digest. Return the path of the model there.

        If a different file is in the way, nothing is copied.
        """
        version, folder = self.version(reference), Path(destination)
        try:
            with files.draft_in(folder) as draft:
                self._registry.download(version, draft, progress or _no_progress)
                _refuse_replacing(found := files.list_files(draft), folder)
                for path, file in found.items():
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    file.replace(folder / path)
        except (OSError, files.SourceError) as error:
            raise BackendError(f"Cannot download {version.reference} to {folder}: {error}.") from None
        return folder / (version.files.entry if version.files else "")

    def delete(self, name: str, version: int | str | None = None, *, force: bool = False) -> None:
        """Delete a version with its files, or the whole model. One that is served or has an alias needs `force`."""
        if version is None and {":", "@"} & set(checked_name(name)):
            name, version = parse_reference(name)
        for each in self._deletable(name, version, force=force):
            self._registry.remove(each)
        if version is None:
            self._registry.delete_model(name)

    def _deletable(self, name: str, version: int | str | None, *, force: bool) -> Sequence[ModelVersion]:
        versions = self.get(name).versions if version is None else [self.version(reference_to(name, version))]
        services = () if force else self._backend.services.all()
        for each in () if force else versions:
            if users := sorted({service.name for service in services if each.reference in service.models}):
                raise JobStateError(f"{each.reference} is in use by {join_words(users)}. Delete that, or add --force.")
            if each.aliases:
                those = join_words(f"{name}@{alias}" for alias in each.aliases)
                raise JobStateError(f"{each.reference} is {those}. Move or remove the alias, or add --force.")
        return versions

    def _share(self, version: ModelVersion, place: Place) -> tuple[str, Mount | None]:
        with _refusing_bad_sources():
            return self._registry.share(version, place, _no_progress)

    def _keep(self, jobs: Sequence[JobStatus], *, are_leaving: bool) -> None:
        """Store all that those jobs hold of models. A model that cannot be stored keeps its job from one deletion."""
        for job in (job for job in jobs if job.state is State.SUCCEEDED and job.unregistered_model):
            try:
                self._collector().register([job])
            except OarlockError as error:
                problem = f"The model of {job.name} is not registered: {error}"
                if not are_leaving or not isinstance(error, BackendError):
                    self._notify(problem)
                    continue
                self._backend.control.mark(job, {}, {MODEL_ERROR: str(error)})
                fix = "Register it with 'model create --from-job', or delete the job again to do without."
                raise BackendError(f"{problem} So the job is not deleted. {fix}") from None
        with suppress(OarlockError):
            self._collector().complete(self._registry.models(), jobs)

    @cached_property
    def _registry(self) -> Registry:
        return _open_registry(self._backend, self._notify)

    def _collector(self) -> Collector:
        return Collector(self._backend, self._registry, _no_progress)

    def _current(self, name: str | None) -> tuple[builtins.list[RegisteredModel], builtins.list[JobStatus]]:
        """Return the models, or the one of that name, and the jobs. A user who may only read sees what is stored."""
        collector, jobs = self._collector(), self._backend.jobs.all(self._notify)
        try:
            collector.register([job for job in jobs if name in (None, job.labels.get(MODEL_NAME))])
            if not collector.complete(models := self._registry.models(name), jobs):
                return models, jobs
        except BackendError as error:
            models = self._registry.models(name)
            self._notify(f"What the latest jobs have made of models is not registered yet: {error}")
            return models, jobs
        return self._registry.models(name), jobs

    def _finished(self, job: str) -> JobStatus:
        status = self._backend.jobs.get(checked_name(job, "from_job"))
        if not status.state.finished and status.state is not State.SUSPENDED:
            raise JobStateError(f"Job {job} is {status.state}, so its files may change. Try: oarlock wait {job}")
        if status.state is not State.SUCCEEDED:
            self._notify(f"{job} is {status.state}, so its model may be unfinished.")
        return status


def _open_registry(backend: Backend, notify: Notify) -> Registry:
    if not (uri := os.environ.get(MLFLOW_VARIABLE)):
        return OwnRegistry(backend.models, notify)
    try:
        from oarlock.client.models.mlflow_registry import MlflowRegistry  # noqa: PLC0415 (MLflow is an extra, and slow)
    except ImportError:
        raise InvalidInputError(
            f"{MLFLOW_VARIABLE} is set, so models live in MLflow, whose client is not installed. "
            "Run pip install mlflow-skinny, or unset it to use Oarlock's own registry."
        ) from None
    return MlflowRegistry(uri, backend, notify)


def reference_to(name: str, version: int | str) -> str:
    """Join a model's name and a version's number or alias."""
    text = str(version).removeprefix("@")
    return f"{name}:{text}" if text.removeprefix("v").isdigit() else f"{name}@{text}"


def _check_sources(
    job: str | None, path: str | None, local: str | os.PathLike[str] | None, source: str | None, *, has_place: bool
) -> None:
    if sum(map(bool, (job, local, source))) > 1:
        raise InvalidInputError("A version has one source. Give only one of --from-job, --from and --source.")
    if path and not job:
        raise InvalidInputError(f"--path: {quote(path)} needs --from-job. For a file of this machine, use --from.")
    if has_place and not local:
        raise InvalidInputError("--storage and --run-as-user are only for --from. A job's model stays on its claim.")


def _refuse_replacing(new: Mapping[str, Path], folder: Path) -> None:
    taken = (path for path in new if (folder / path).exists())
    if different := [str(folder / path) for path in taken if not filecmp.cmp(new[path], folder / path, shallow=False)]:
        raise InvalidInputError(f"The download would replace {join_words(different, most=3)}. Give another folder.")


def _with_tags(old: Mapping[str, str], changes: Tags | None) -> dict[str, str]:
    for key, value in (changes or {}).items():
        if not isinstance(key, str) or not key or not isinstance(value, str | None):
            raise InvalidInputError(f"tags: {quote(key)} and its value must be text, and the name must not be empty.")
    return {key: value for key, value in {**old, **(changes or {})}.items() if value is not None}


def _owed(name: str, jobs: Sequence[JobStatus]) -> str:
    """Return a sentence, after a space, on the latest job that was to give the model a version and has not."""
    own = sorted((job for job in jobs if job.labels.get(MODEL_NAME) == name), key=lambda job: job.created_at)
    for job in own[-1:]:
        if problem := job.annotations.get(MODEL_ERROR):
            return f" Job {job.name} gave no version: {problem}"
        if job.state is not State.SUCCEEDED:
            return f" Job {job.name} is {job.state}, and gives a version only if it succeeds."
    return ""


@contextmanager
def _refusing_bad_sources() -> Iterator[None]:
    try:
        yield
    except files.SourceError as error:
        raise InvalidInputError(f"The model cannot be stored: {error}. Check the path.") from None
    except OSError as error:
        raise BackendError(f"The model cannot be stored: {error.filename}: {error.strerror}.") from None


def _no_progress(done: int, total: int) -> None:
    pass
