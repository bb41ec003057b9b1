"""Oarlock's own job file: the fields of `Job`, and a version."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from oarlock.errors import InvalidInputError, InvalidJobError
from oarlock.formats.document import Document, read_documents, to_yaml
from oarlock.frameworks import FRAMEWORKS
from oarlock.frameworks.planning import make_plan
from oarlock.job.model import Job
from oarlock.job.paths import anchor_paths
from oarlock.job.reading import choose, read_job
from oarlock.text import quote

VERSION = 1


def load_job(file: str | os.PathLike[str]) -> Job:
    """Read and check a job file. Its relative paths start at its own folder."""
    job_file = JobFile(os.fspath(file))
    with job_file.locating_errors():
        job = job_file.read()
        return replace(make_plan(job).job, name=job.name)


def dump_job(job: Job) -> str:
    """The job as the YAML of a job file."""
    data = {"version": VERSION, **msgspec.to_builtins(read_job(job))}
    return to_yaml(data)


class JobFile:
    """A job file that is parsed but not yet checked, since flags may still complete it."""

    def __init__(self, file: str) -> None:
        documents = read_documents(file)
        if not documents:
            raise InvalidInputError(f"{file}: is empty. A job file starts with 'version: {VERSION}'.")
        if len(documents) > 1:
            where = f"{documents[1].source}:{documents[1].first_line}"
            raise InvalidInputError(f"{where}: starts a second document. Put each job in a file of its own.")
        self._document: Document = documents[0]
        self._folder = Path(file).parent

    def read(self, kind: str | None = None) -> Job:
        """`kind` stands in where the file gives none."""
        data = self._document.data
        if not isinstance(data, dict):
            raise InvalidJobError((), f"is not a job file, which is a mapping with 'version: {VERSION}'.")
        if "apiVersion" in data:
            raise InvalidJobError(("apiVersion",), "marks a Kubernetes manifest. Only Oarlock's job files are read.")
        version = choose("version", data)
        if version is None:
            raise InvalidJobError(("version",), f"is missing. Start the file with 'version: {VERSION}'.")
        if data[version] not in (str(VERSION), f"{VERSION}.0"):
            problem = f"{quote(data[version])} is not known to this Oarlock. Use {VERSION}, or upgrade."
            raise InvalidJobError(("version",), problem)
        fields = {key: value for key, value in data.items() if key not in (version, "$schema")}
        if kind and not choose("kind", fields):
            fields["kind"] = kind
        return anchor_paths(read_job(fields), self._folder)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Add the file and line to errors about a field."""
        try:
            yield
        except InvalidJobError as error:
            if error.where:
                raise
            where = f"{self._document.source}:{self._document.line_of(error.path)}"
            raise InvalidJobError(error.path, error.problem, f"{where}: {error.field}".removesuffix(": ")) from None


def job_schema() -> dict[str, Any]:
    """The JSON Schema of a job file, for editors. It describes the usual spelling; the reader takes more."""
    definitions = msgspec.json.schema(Job)["$defs"]
    for definition in definitions.values():
        for field in definition["properties"].values():
            if field.get("default") in (None, {}, []) or "$ref" in field:
                field.pop("default", None)
            if field.get("type") == "object" and "$ref" not in field["additionalProperties"]:
                field["additionalProperties"] = {"type": ["string", "number", "boolean"]}
    job = definitions.pop("Job")
    fields = job["properties"]
    fields["kind"]["enum"] = [name for each in FRAMEWORKS for name in (each.kind, *each.aliases)]
    fields["roles"]["propertyNames"] = {"enum": sorted({role for each in FRAMEWORKS for role in each.roles})}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **job,
        "properties": {
            "$schema": {"type": "string"},
            "version": {"const": VERSION, "description": "The version of this file's format."},
            **fields,
        },
        "required": ["version", *job["required"]],
        "$defs": definitions,
    }
