"""Define what each of these formats provides, and the steps that their readers and writers share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import quote
from oarlock.core.values import parse_name
from oarlock.formats.draft import Draft, FindRuntime
from oarlock.formats.pod_writer import PodDraft
from oarlock.job.plan import Plan
from oarlock.job.schema import JsonObject, validate


class ResourceFormat(NamedTuple):
    kind: str
    api_version: str
    read: Callable[[JsonObject, FindRuntime], Draft]
    write_spec: Callable[[Plan, Mapping[str, PodDraft], Callable[[str], None]], JsonObject]
    """This gets each role's pod, and a function for notices about what the operator does differently."""
    role_labels: Callable[[Plan, str], dict[str, str]]
    """This returns the labels that the operator gives all of a role's pods, and no others."""
    with_idle_roles: Callable[[Plan], Plan] = lambda plan: plan
    """This returns a plan that also has those roles of no replicas for which the resource needs a pod template."""


def by_name(items: list[JsonObject], path: FieldPath, key: str = "name") -> dict[str, tuple[JsonObject, FieldPath]]:
    """Return the items of a list that become roles, each with its path."""
    if not items:
        raise InvalidJobError(path, "is missing. Add it, with at least one item.")
    named: dict[str, tuple[JsonObject, FieldPath]] = {}
    for at, item in enumerate(items):
        if (name := item.get(key)) is None or name in named:
            problem = f"{quote(name)} is used twice. Give each its own." if name else "is missing. Add one."
            raise InvalidJobError((*path, at, key), problem)
        named[validate(name, parse_name, (*path, at, key))] = item, (*path, at)
    return named


def keep_rest(draft: Draft, spec: JsonObject) -> None:
    """Keep what the reader has not taken out of the spec, for the operator."""
    rest = draft.fields.get("operator_fields", {}) | _without_empty(spec)
    draft.set(("operator_fields",), ("spec",), rest or None)


def _without_empty(spec: JsonObject) -> JsonObject:
    """Drop the mappings that the reader has emptied, and lists whose items have only their names left."""
    rest: JsonObject = {}
    for key, value in spec.items():
        kept: Any = _without_empty(value) if isinstance(value, dict) else value
        if key in ("replicatedJobs", "tasks", "workerGroupSpecs"):
            kept = [each for each in map(_without_empty, value) if len(each) > 1]
        if kept not in ({}, []):
            rest[key] = kept
    return rest


def note_unready_waits(draft: Draft, templates: Mapping[str, tuple[JsonObject, FieldPath]]) -> None:
    """Say where the operator would wait for a probe to pass, and Oarlock only for the replica to start."""
    roles = draft.fields["roles"].values()
    for name in {name for role in roles for name, state in role.get("after", {}).items() if state == "Ready"}:
        template, path = templates.get(name, ({}, ()))
        if "Probe" in str(template.get("spec", {}).get("containers")):
            draft.add_notice(path, "has a probe, but without --via operator others wait only for it to start.")
