"""Read the jobs in a file, in whichever format its content shows it to be."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oarlock.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.formats import jobfile
from oarlock.formats.document import Document, read_documents
from oarlock.formats.draft import Draft
from oarlock.frameworks.planning import checked_job
from oarlock.job.model import Job
from oarlock.job.paths import anchor_paths
from oarlock.job.reading import read_job
from oarlock.text import Notify, choose, field_name, log_notice


def load_jobs(file: str | os.PathLike[str], *, notify: Notify = log_notice) -> list[Job]:
    """Read and check job files, Kubeflow manifests or Submarine specs. Relative paths start at the file's folder."""
    jobs = []
    for entry in open_entries(os.fspath(file)):
        with entry.locating_errors():
            jobs.append(checked_job(entry.read(notify)))
    return jobs


def load_job(file: str | os.PathLike[str], *, notify: Notify = log_notice) -> Job:
    """As `load_jobs`, for a file that holds one."""
    job, *more = load_jobs(file, notify=notify)
    if more:
        raise InvalidInputError(f"{file}: holds {len(more) + 1} jobs. Read it with load_jobs.")
    return job


class Entry:
    """One job of a file. It is parsed but not yet checked, since flags may still complete it."""

    def __init__(self, document: Document, folder: Path) -> None:
        self._document, self._folder = document, folder
        self._draft: Draft | None = None
        self._is_foreign = False

    def read(self, notify: Notify, kind: str | None = None) -> Job:
        """`kind` stands in where the file gives none."""
        data = self._document.data
        if not isinstance(data, dict):
            raise InvalidJobError((), "is not a job file, a Kubeflow manifest or a Submarine spec: each is a mapping.")
        self._is_foreign = any(choose(key, data) for key in ("apiVersion", "meta", "spec", "experimentSpec"))
        if not self._is_foreign:
            return anchor_paths(jobfile.read_fields(data, kind), self._folder)
        self._draft = _read_foreign(data)
        for origin, notice in self._draft.notices:
            notify(f"{self._place(origin)}: {notice}")
        return anchor_paths(read_job(self._draft.fields), self._folder)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Add the file and line to errors about a field."""
        try:
            yield
        except InvalidJobError as error:
            if error.where:
                raise
            origin = self._draft.origin_of(error.path) if self._draft else error.path
            raise InvalidJobError(error.path, error.problem, self._place(origin)) from None

    def _place(self, path: FieldPath) -> str:
        line, written = self._document.locate(path)
        return f"{self._document.source}:{line}: {field_name(written if self._is_foreign else path)}".removesuffix(": ")


def open_entries(file: str) -> list[Entry]:
    documents = [item for document in read_documents(file) for item in _items(document)]
    if not documents:
        raise InvalidInputError(f"{file}: is empty. A job file starts with 'version: {jobfile.VERSION}'.")
    return [Entry(document, Path(file).parent) for document in documents]


def _items(document: Document) -> list[Document]:
    """kubectl prints several objects as one List."""
    data = document.data
    if isinstance(data, dict) and str(data.get("kind")).endswith("List") and isinstance(data.get("items"), list):
        return [document.part(("items", at)) for at in range(len(data["items"]))]
    return [document]


def _read_foreign(data: Mapping[str, Any]) -> Draft:
    if key := choose("experimentSpec", data):
        raise InvalidJobError((key,), "marks a Submarine template. Fill in its parameters, and submit that part alone.")
    if choose("apiVersion", data) or choose("kind", data):
        from oarlock.formats.manifests import read_manifest

        return read_manifest(data)
    from oarlock.formats.submarine import read_spec

    return read_spec(data)
