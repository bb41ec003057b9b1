"""Read a pipeline's file. Each of its steps has the fields of a job file, over those that `defaults` gives to all."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import match_spelling, spelling_hint
from oarlock.core.workflows import MAX_STEPS
from oarlock.formats.jobfile import without_version
from oarlock.job.paths import anchor_paths
from oarlock.job.pipeline import WORK_FIELDS, Pipeline, Register, Step
from oarlock.job.reading import read_as, read_job
from oarlock.job.schema import JsonObject, as_mapping, validate

_NEEDS_ELSEWHERE = ("need", "depends", "depends_on", "dependencies", "after", "run_after", "requires")
_KEYS = ("name", "namespace", "schedule", "suspend", "defaults", "steps")


def is_pipeline(data: object) -> bool:
    return isinstance(data, dict) and bool(match_spelling("steps", data)) and not match_spelling("apiVersion", data)


def read_pipeline(data: Mapping[str, Any], folder: Path) -> Pipeline:
    """Relative paths start at the folder. The steps' needs and placeholders are checked when it is planned."""
    given: JsonObject = {}
    for key, value in without_version(data).items():
        if not (name := match_spelling(key, _KEYS)) or name in given:
            fix = "Keep one of the two." if name else f"{spelling_hint(key, _KEYS)} What steps share goes in defaults."
            raise InvalidJobError((key,), f"is {'repeated' if name else 'not a key of a pipeline'}. {fix}")
        given[name] = value
    whole = read_job({"kind": "job", **{key: given.get(key) for key in ("name", "namespace", "schedule")}})
    defaults = as_mapping(given.get("defaults") or {}, ("defaults",), "{image: IMAGE}")
    written = as_mapping(given["steps"] or {}, ("steps",), "{prepare: {command: python prepare.py}}")
    if len(written) > MAX_STEPS:
        raise InvalidJobError(("steps",), f"has {len(written):,} steps, and the most is {MAX_STEPS}. Use fewer.")
    steps = {}
    for name, fields in written.items():
        try:
            own = as_mapping(fields or {}, (), "{command: ...}")
            steps[name] = _read_step(_merged(_defaults_for(own, defaults), own), folder)
        except InvalidJobError as error:
            raise InvalidJobError(("steps", name, *error.path), error.problem) from None
    suspend = validate(given.get("suspend") or False, bool, ("suspend",))
    return Pipeline(name=whole.name, namespace=whole.namespace, steps=steps, schedule=whole.schedule, suspend=suspend)


def origin_of(data: Mapping[str, Any], path: FieldPath) -> FieldPath:
    """Return where a field was written, which for a step's may be among the defaults."""
    if path[:1] != ("steps",) or len(path) < 3:
        return path
    shared: FieldPath = ("defaults", *path[2:])
    return shared if _depth(data, shared) - 1 > max(_depth(data, path) - 2, 0) else path


def _defaults_for(step: Mapping[str, Any], defaults: Mapping[str, Any]) -> Mapping[str, Any]:
    """A step that registers a model runs no command of the user's."""
    if not match_spelling("register", step):
        return defaults
    return {key: value for key, value in defaults.items() if not match_spelling(key, WORK_FIELDS)}


def _read_step(fields: JsonObject, folder: Path) -> Step:
    needs = fields.pop(match_spelling("needs", fields) or "", None) or []
    for other in (each for each in fields if match_spelling(each, _NEEDS_ELSEWHERE)):
        raise InvalidJobError((other,), "is not a known key. Did you mean 'needs'?")
    if not match_spelling("kind", fields):
        fields["kind"] = "evaluatejob" if match_spelling("evaluation", fields) else "job"
    needs = validate([needs] if isinstance(needs, str) else needs, [str], ("needs",))
    register = (
        read_as(Register, fields.pop(key), ("register",)) if (key := match_spelling("register", fields)) else None
    )
    return Step(anchor_paths(read_job(fields), folder), needs, register)


def _merged(defaults: Mapping[str, Any], own: Mapping[str, Any], *, are_fields: bool = True) -> JsonObject:
    """Merge mappings key by key. Any other value of a step's replaces the default, and null removes it."""
    merged = dict(defaults)
    for key, value in own.items():
        same = key if key in defaults or not are_fields else match_spelling(key, defaults)
        shared = merged.pop(same or "", None)
        if isinstance(shared, Mapping) and isinstance(value, Mapping):
            has_fields = match_spelling(key, ("env", "secret_env", "labels", "annotations", "parameters")) is None
            value = _merged(shared, value, are_fields=has_fields)
        if value is not None or shared is None:
            merged[key] = value
    return merged


def _depth(data: Any, path: FieldPath) -> int:
    """Return how many steps of the path the data has."""
    if not path or not isinstance(data, Mapping) or not (key := match_spelling(str(path[0]), data)):
        return 0
    return 1 + _depth(data[key], path[1:])
