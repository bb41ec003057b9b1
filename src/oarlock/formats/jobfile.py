"""Read and write Oarlock's own job file, which has a version and the fields of `Job`."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import asdict

from oarlock.core.errors import InvalidJobError
from oarlock.core.text import MASK, match_spelling, quote
from oarlock.formats.document import to_yaml
from oarlock.frameworks import FRAMEWORKS, framework_for
from oarlock.job.model import Job, Role
from oarlock.job.reading import read_job

VERSION = 1


def read_fields(data: Mapping[str, Any], kind: str | None = None) -> Job:
    """Read the job. `kind` is used if the file gives none."""
    fields = without_version(data)
    if kind and not match_spelling("kind", fields):
        fields["kind"] = kind
    return read_job(fields)


def without_version(data: Mapping[str, Any]) -> dict[str, Any]:
    """Check the version of a file of ours, and return its other fields."""
    version = match_spelling("version", data)
    if version is None:
        raise InvalidJobError(("version",), f"is missing. Start the file with 'version: {VERSION}'.")
    if data[version] not in (str(VERSION), f"{VERSION}.0"):
        problem = f"{quote(data[version])} is not known to this Oarlock. Use {VERSION}, or upgrade."
        raise InvalidJobError(("version",), problem)
    return {key: value for key, value in data.items() if key not in (version, "$schema")}


def write_fields(job: Job, *, defaults: bool = False) -> dict[str, Any]:
    """Return the data of a job file.

    `defaults` gives the form that `convert` shows. That includes the default values of the roles and the run policy,
    and masks the URL to notify.
    """
    job = read_job(job)
    data = {"version": VERSION, **_changed_fields(job, Job(kind=""))}
    for name, role in job.roles.items():
        port = framework_for(job.kind).resource.port
        usual = {"restart_policy": role.restart_policy, **({"port": port} if port else {})}
        data["roles"][name] = {
            "replicas": role.replicas,
            **(usual if defaults else {}),
            **_changed_fields(role, Role()),
        }
    if defaults:
        data["run"] = {key: value for key, value in asdict(job.run).items() if value is not None}
        data |= {"notify": MASK} if job.notify else {}
    return data


def _changed_fields(given: Job | Role, blank: Job | Role) -> dict[str, Any]:
    fields = msgspec.to_builtins(given).items()
    return {key: value for key, value in fields if getattr(given, key) != getattr(blank, key)}


def dump_job(job: Job) -> str:
    """Return the job as the YAML of a job file."""
    return to_yaml(write_fields(job))


def job_schema() -> dict[str, Any]:
    """Return the JSON Schema of a job file, for editors. It describes the usual spelling; the reader accepts more."""
    definitions = msgspec.json.schema(Job)["$defs"]
    for definition in definitions.values():
        for field in definition["properties"].values():
            if field.get("default") in (None, {}, []) or "$ref" in field:
                field.pop("default", None)
            if field.get("additionalProperties", {}).get("type") == "string":
                field["additionalProperties"] = {"type": ["string", "number", "boolean"]}
    job = definitions.pop("Job")
    fields = job["properties"]
    fields["kind"]["enum"] = [name for each in FRAMEWORKS for name in (each.kind, *each.aliases)]
    fixed = [each for each in FRAMEWORKS if not each.has_free_roles]
    roles = {"propertyNames": {"enum": sorted({role for each in fixed for role in each.roles})}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **job,
        "properties": {
            "$schema": {"type": "string"},
            "version": {"const": VERSION, "description": "The version of this file's format."},
            **fields,
        },
        "required": ["version", *job["required"]],
        "if": {"properties": {"kind": {"enum": [name for each in fixed for name in (each.kind, *each.aliases)]}}},
        "then": {"properties": {"roles": roles}},
        "$defs": definitions,
    }
