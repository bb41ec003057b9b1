"""Read Arena's Cron and the Spark operator's ScheduledSparkApplication. Each wraps another manifest in a schedule."""

import re
from collections.abc import Callable

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.kubeflow import SPARK_API_VERSION, SPARK_KIND
from oarlock.core.text import match_spelling
from oarlock.formats.draft import Draft
from oarlock.formats.metadata import read_metadata, read_resource
from oarlock.job.schema import IGNORED, JsonObject, as_mapping, object_of

_CRON, _SPARK = "Cron", "ScheduledSparkApplication"
KINDS = (_CRON, _SPARK)
_SHARED = object_of("schedule concurrencyPolicy", suspend=bool, template=IGNORED)
_SPARK_LIMITS = ("successfulRunHistoryLimit", "failedRunHistoryLimit")
_SCHEMAS = {
    _CRON: ("apps.kubedl.io/v1alpha1", _SHARED | object_of("deadline historyLimit")),
    _SPARK: (SPARK_API_VERSION, _SHARED | object_of("timeZone") | dict.fromkeys(_SPARK_LIMITS, int)),
}


def read_scheduled(manifest: JsonObject, kind: str, read_inner: Callable[[JsonObject], Draft]) -> Draft:
    version, schema = _SCHEMAS[kind]
    outer, resource = read_resource(manifest, kind, [version], schema)
    inner, locations = _inner(_part(_part(manifest, ("spec",)), ("spec", "template")), kind)
    draft = Draft.within(outer, locations, lambda: read_inner(inner))
    labels, annotations = draft.fields.get("labels", {}), draft.fields.get("annotations", {})
    read_metadata(draft, resource)
    draft.fields["labels"] = labels | draft.fields["labels"]
    draft.fields["annotations"] = annotations | draft.fields["annotations"]
    spec = resource["spec"]
    zoned = re.fullmatch(r"(?s)\s*(?:CRON_)?TZ=(\S+)\s+(.*)", spec.get("schedule", ""))
    draft.set(("schedule",), ("spec",), {})
    draft.set(("schedule", "cron"), ("spec", "schedule"), zoned[2] if zoned else spec.get("schedule"))
    draft.set(("schedule", "concurrency_policy"), ("spec", "concurrencyPolicy"), spec.get("concurrencyPolicy") or None)
    draft.set(("schedule", "deadline"), ("spec", "deadline"), spec.get("deadline") or None)
    draft.set(("schedule", "history_limit"), ("spec", "historyLimit"), spec.get("historyLimit"))
    draft.set(("run", "suspend"), ("spec", "suspend"), spec.get("suspend"))
    zone = zoned[1] if zoned else spec.get("timeZone") or "Local"
    if zone != "Local":
        draft.set(("schedule", "time_zone"), ("spec", "schedule" if zoned else "timeZone"), zone)
    elif not spec.get("schedule", "@every").startswith("@every"):
        draft.add_notice(
            ("spec", "schedule"), "is in UTC, not in an operator's own zone, unless --time-zone gives another."
        )
    if kind == _SPARK:
        _read_spark_limits(draft, spec)
    return draft


def _part(holder: object, path: FieldPath) -> JsonObject:
    """Return the mapping that `holder` has under the last key of the path. Refuse one that is missing."""
    given = as_mapping(holder, path[:-1], f"{{{path[-1]}: ...}}")
    if not (part := given.get(match_spelling(str(path[-1]), map(str, given)))):
        raise InvalidJobError(path, "is missing. It holds the job that is scheduled.")
    return dict(as_mapping(part, path, "{NAME: value}"))


def _inner(template: JsonObject, kind: str) -> tuple[JsonObject, dict[FieldPath, FieldPath]]:
    """Return the manifest of one run, and where its parts stand in the file."""
    here: FieldPath = ("spec", "template")
    if kind == _SPARK:
        return {"kind": SPARK_KIND, "spec": template}, {("spec",): here, (): here}
    workload = _part(template, (*here, "workload"))
    given = {name: template[key] for name in ("apiVersion", "kind") if (key := match_spelling(name, template))}
    lacking = {name: value for name, value in given.items() if not match_spelling(name, workload)}
    return workload | lacking, {**{(name,): (*here, name) for name in lacking}, (): (*here, "workload")}


def _read_spark_limits(draft: Draft, spec: JsonObject) -> None:
    limits = {key: spec.get(key, 1) for key in _SPARK_LIMITS}
    for key in (key for key, limit in limits.items() if limit < 0):
        raise InvalidJobError(("spec", key), f"{limits[key]} is negative. Use 0 or more.")
    draft.set(("schedule", "history_limit"), ("spec", _SPARK_LIMITS[0]), sum(limits.values()))
    if given := [key for key in limits if key in spec]:
        draft.add_notice(
            ("spec", given[0]), f"the last {sum(limits.values())} finished runs are kept, however they ended."
        )
