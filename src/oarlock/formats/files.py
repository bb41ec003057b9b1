"""Read the jobs in a file, in whichever format its content shows it to be."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from oarlock import formats
from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.text import Notify, field_name, log_notice, match_spelling, quote, spelling_hint
from oarlock.formats import jobfile, pipeline_file
from oarlock.formats.companions import companion_data, split_documents
from oarlock.formats.document import Document, read_documents
from oarlock.formats.draft import Draft, FindRuntime
from oarlock.frameworks.planning import checked_job
from oarlock.job.companions import RUNTIME_KINDS, read_companion
from oarlock.job.model import Job
from oarlock.job.paths import anchor_paths
from oarlock.job.pipeline import Pipeline
from oarlock.job.reading import read_job
from oarlock.job.schema import JsonObject


def load_jobs(
    file: str | os.PathLike[str],
    *,
    notify: Notify = log_notice,
    via: str | None = None,
    runtime: str | os.PathLike[str] | FindRuntime | None = None,
) -> list[Job]:
    """Read and check job files, or those of other projects. Relative paths start at the file's folder.

    `via` acts as --via does, so with "operator" it accepts what only an operator can run. `runtime` is a file that has
    a TrainJob's runtime, or a client's `training_runtime`, which finds it in a cluster.
    """
    inputs = FileInputs(find_runtime=runtime) if callable(runtime) else FileInputs(runtime_file=runtime)
    jobs = []
    for entry in open_entries(os.fspath(file), inputs):
        with entry.locating_errors():
            job = entry.read(notify)
            jobs.append(checked_job(replace(job, via=via or job.via)))
    return jobs


def load_job(
    file: str | os.PathLike[str],
    *,
    notify: Notify = log_notice,
    via: str | None = None,
    runtime: str | os.PathLike[str] | FindRuntime | None = None,
) -> Job:
    """Read and check a file that holds exactly one job, as `load_jobs` does."""
    job, *more = load_jobs(file, notify=notify, via=via, runtime=runtime)
    if more:
        raise InvalidInputError(f"{file}: holds {len(more) + 1} jobs. Read it with load_jobs.")
    return job


def load_pipeline(file: str | os.PathLike[str]) -> Pipeline:
    """Read a pipeline's file. Relative paths start at its folder. How the steps fit is checked when it is run."""
    entry = open_pipeline(os.fspath(file))
    with entry.locating_errors():
        return entry.read_pipeline()


class FileInputs(NamedTuple):
    """A file may refer to these: Submarine's parameters, templates and environments, and a TrainJob's runtimes."""

    params: Mapping[str, str] = {}
    stored: Callable[[Literal["template", "environment"]], Iterable[JsonObject]] = lambda _: ()
    runtime_file: str | os.PathLike[str] | None = None
    find_runtime: FindRuntime = lambda *_: None


class FileEntry:
    """An entry is one job of a file. It is parsed but not yet checked, since flags may still complete it."""

    def __init__(self, document: Document, folder: Path, inputs: FileInputs, beside: Sequence[Document] = ()) -> None:
        self._beside, self._companions = beside, list(beside)
        self._document, self._folder, self._inputs = document, folder, inputs
        self._within: FieldPath = ()
        self._draft: Draft | None = None
        self._is_foreign = False

    @property
    def is_pipeline(self) -> bool:
        return pipeline_file.is_pipeline(self._document.data)

    def read_pipeline(self) -> Pipeline:
        if not self.is_pipeline:
            raise InvalidJobError(
                (), "is not a pipeline, which has 'steps'. A job is for submit, and a sweep for sweep."
            )
        if self._beside:
            raise InvalidJobError((), "has other objects beside it. List those under 'objects' in its 'defaults'.")
        return pipeline_file.read_pipeline(self._document.data, self._folder)

    def read(self, notify: Notify, kind: str | None = None) -> Job:
        """Read the job. `kind` is used if the file gives none."""
        job = self._read_job(notify, kind)
        objects = [read_companion(companion_data(each), ("objects", at)) for at, each in enumerate(self._companions)]
        return replace(job, objects=objects)

    def _read_job(self, notify: Notify, kind: str | None) -> Job:
        data = self._document.data
        if not isinstance(data, dict):
            raise InvalidJobError((), "is not a job file, a Kubeflow manifest or a Submarine spec: each is a mapping.")
        if self.is_pipeline:
            raise InvalidJobError((), "is a pipeline. Start it with 'oarlock pipeline run -f FILE'.")
        data = self._expand_template(data)
        if self._inputs.runtime_file and not match_spelling("TrainJob", [str(data.get("kind"))]):
            notify(f"{self._location(())}: is not a TrainJob, so --runtime is not used for it.")
        is_manifest = any(match_spelling(key, data) for key in ("apiVersion", "meta", "spec"))
        self._is_foreign = is_manifest or _is_wandb(data) or _is_arenas(data)
        if not self._is_foreign:
            if (key := match_spelling("objects", data)) and isinstance(data[key], list):
                listed = [self._document.part((key, at)) for at in range(len(data[key]))]
                self._companions, data = [*listed, *self._beside], data | {key: None}
            return anchor_paths(jobfile.read_fields(data, kind), self._folder)
        self._draft = self._read_foreign(data, kind)
        for origin, notice in self._draft.notices:
            notify(f"{self._location(origin)}: {notice}")
        return anchor_paths(read_job(self._draft.fields), self._folder)

    def _read_foreign(self, data: JsonObject, kind: str | None) -> Draft:
        if _is_arenas(data):
            return formats.read_arena(data)
        if _is_wandb(data):
            return formats.read_wandb(data, kind)
        if match_spelling("apiVersion", data) or match_spelling("kind", data):
            return formats.read_manifest(data, find_runtime=self._find_runtime)
        return formats.read_spec(data, lambda: self._inputs.stored("environment"))

    def _find_runtime(self, name: str, kind: str, namespace: str | None) -> JsonObject | None:
        """A runtime's own file wins over the TrainJob's, and both win over the cluster."""
        file = self._inputs.runtime_file
        given = [item for each in read_documents(os.fspath(file)) for item in _items(each)] if file else []
        for document in (*given, *self._beside):
            data = document.data
            is_runtime = isinstance(data, dict) and data.get("kind") in RUNTIME_KINDS
            if is_runtime and isinstance(data.get("metadata"), dict) and data["metadata"].get("name") == name:
                return dict(data)
        if file:
            problem = f"{quote(name)} is not the name of a runtime in {file}. Make the two agree."
            raise InvalidJobError(("spec", "runtimeRef", "name"), problem)
        return self._inputs.find_runtime(name, kind, namespace)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Add the file and line to errors about a field."""
        try:
            yield
        except InvalidJobError as error:
            if error.where:
                raise
            match error.path:
                case ("objects", int(at), *within) if at < len(self._companions):
                    where = _location_in(self._companions[at], tuple(within))
                    raise InvalidJobError(error.path, error.problem, where) from None
            origin = self._draft.origin_of(error.path) if self._draft else error.path
            origin = pipeline_file.origin_of(self._document.data, origin) if self.is_pipeline else origin
            step = f", in step {error.path[1]}" if origin[:1] == ("defaults",) != error.path[:1] else ""
            raise InvalidJobError(error.path, error.problem, self._location(origin) + step) from None

    def _expand_template(self, data: JsonObject) -> JsonObject:
        """Return the spec that a template, or a request for a stored one, expands to. Return other data unchanged."""
        params = self._inputs.params
        if not (key := match_spelling("experimentSpec", data)) and not match_spelling("params", data):
            if params:
                raise InvalidJobError((), "is not a Submarine template, so it has no parameters. Leave out --param.")
            return data

        if not key:
            name, own = formats.parse_template_request(data)
            templates = {each["name"]: each for each in self._inputs.stored("template")}
            if name not in templates:
                fix = spelling_hint(str(name), templates) if templates else "The server's /api/v1/template stores one."
                raise InvalidJobError(("name",), f"{quote(name)} is not a stored template. {fix}")
            data, params = templates[name], {**own, **params}
        spec = formats.fill_template(data, params)
        self._within = (key or "experimentSpec",)
        return spec

    def _location(self, path: FieldPath) -> str:
        return _location_in(self._document, (*self._within, *path), as_written=self._is_foreign)


def _location_in(document: Document, path: FieldPath, *, as_written: bool = True) -> str:
    line, written = document.locate(path)
    source = f"{document.source}:{line}".removesuffix(":0")
    return f"{source}: {field_name(written if as_written else path)}".removesuffix(": ")


def open_entries(file: str, inputs: FileInputs = FileInputs()) -> list[FileEntry]:  # noqa: B008 (immutable)
    return entries_from_documents(read_documents(file), file, inputs)


def open_pipeline(file: str) -> FileEntry:
    entry, *more = open_entries(file)
    if more:
        raise InvalidInputError(f"{file}: holds {len(more) + 1} documents, and a pipeline is one. Keep one.")
    return entry


def entries_from_documents(documents: list[Document], file: str, inputs: FileInputs) -> list[FileEntry]:
    if not (items := [item for document in documents for item in _items(document)]):
        raise InvalidInputError(f"{file}: is empty. A job file starts with 'version: {jobfile.VERSION}'.")
    return [FileEntry(job, Path(file).parent, inputs, beside) for job, beside in split_documents(items)]


def _items(document: Document) -> list[Document]:
    """Split a `List`, which is how kubectl prints several objects, into its items."""
    data = document.data
    if isinstance(data, dict) and str(data.get("kind")).endswith("List") and isinstance(data.get("items"), list):
        return [document.part(("items", at)) for at in range(len(data["items"]))]
    return [document]


def _is_wandb(data: Mapping[str, Any]) -> bool:
    is_ours_or_a_manifest = any(match_spelling(key, data) for key in ("version", "apiVersion", "kind"))
    return not is_ours_or_a_manifest and any(match_spelling(key, data) for key in ("parameters", "program", "method"))


def _is_arenas(data: Mapping[str, Any]) -> bool:
    return bool(match_spelling("framework", data)) and not any(match_spelling(key, data) for key in ("kind", "spec"))
