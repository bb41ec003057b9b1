"""Read the job that a Katib Experiment's trial template describes."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import quote, spelling_hint
from oarlock.formats.draft import Draft
from oarlock.formats.metadata import read_metadata, read_resource, read_seconds
from oarlock.formats.pod_reader import read_pods
from oarlock.frameworks import framework_for
from oarlock.job.kubernetes_schema import POD_TEMPLATE
from oarlock.job.schema import JsonObject, object_of
from oarlock.job.template import containers

TEMPLATE = ("spec", "trialTemplate")
_BATCH_JOB = object_of(
    template=POD_TEMPLATE,
    **dict.fromkeys(("parallelism", "completions", "backoffLimit", "activeDeadlineSeconds"), int),
    ttlSecondsAfterFinished=int,
)
_FILLED_FIELDS = ("command", "args", "env")


def read_trial(
    outer: Draft, spec: object, template: JsonObject, names: list[str], read_manifest: Callable[[JsonObject], Draft]
) -> Draft:
    """`spec` is the trialSpec as it was written, `template` the rest of the template, and `names` the parameters."""
    here = (*TEMPLATE, "trialSpec")
    if "configMap" in template:
        raise InvalidJobError((*TEMPLATE, "configMap"), "is not supported. Put the template itself in trialSpec.")
    if not isinstance(spec, Mapping):
        raise InvalidJobError(here, "is missing. It holds the job that each trial runs.")
    manifest = _with_placeholders(spec, _references(template, names), here)
    primary = template.get("primaryContainerName")
    if str(manifest.get("kind")).lower() == "job":
        return Draft.within(outer, {(): here}, lambda: _read_batch_job(manifest, primary))
    return Draft.within(outer, {(): here}, lambda: read_manifest(manifest))


def _references(template: JsonObject, names: list[str]) -> dict[str, str]:
    """Return the text that stands for each of the template's own names for a value."""
    known = {name: f"{{{{{name}}}}}" for name in names} | {"${trialSpec.Name}": "$(OARLOCK_JOB)"}
    references = {}
    for at, each in enumerate(template.get("trialParameters", ())):
        if (reference := each.get("reference", "")) not in known:
            fix = (
                "Of the trial's own fields, only ${trialSpec.Name} is."
                if "${" in reference
                else spelling_hint(reference, names)
            )
            problem = f"{quote(reference)} is not a parameter, or not supported. {fix}"
            raise InvalidJobError((*TEMPLATE, "trialParameters", at, "reference"), problem)
        references[each.get("name", "")] = known[reference]
    return references


def _with_placeholders(data: Any, references: Mapping[str, str], path: FieldPath) -> Any:
    if isinstance(data, Mapping):
        return {key: _with_placeholders(item, references, (*path, key)) for key, item in data.items()}
    if isinstance(data, list):
        return [_with_placeholders(item, references, (*path, at)) for at, item in enumerate(data)]
    if not isinstance(data, str):
        return data
    is_filled = any(field in path for field in _FILLED_FIELDS)

    def placeholder(found: re.Match[str]) -> str:
        if found[0] == "{{":
            return "{{{{" if is_filled else "{{"
        if found[1] not in references:
            fix = spelling_hint(found[1], references) if references else "Add it there."
            raise InvalidJobError(path, f"has {found[0]}, which is not among the trialParameters. {fix}")
        if not is_filled:
            raise InvalidJobError(path, f"has {found[0]}, which works only in a container's command, args and env.")
        return references[found[1]]

    return re.sub(r"\{\{|\$\{trialParameters\.([^}]{0,100})\}", placeholder, data)


def _read_batch_job(manifest: JsonObject, primary: str | None) -> Draft:
    (draft, resource), framework = read_resource(manifest, "Job", ["batch/v1"], _BATCH_JOB), framework_for("job")
    spec, path = resource["spec"], ("spec", "template")
    for field in (field for field in ("parallelism", "completions") if spec.get(field, 1) != 1):
        problem = (
            f"{spec[field]} is not supported: a trial's Job has one pod. For several, use a PyTorchJob or its like."
        )
        raise InvalidJobError(("spec", field), problem)
    template = spec.get("template", {})
    listed = containers(template)
    for container in (each for each in listed if len(listed) > 1 and each.get("name") == primary):
        container["name"] = framework.resource.container
    draft.set(("kind",), ("kind",), framework.kind)
    read_metadata(draft, resource)
    restarts = template.get("spec", {}).pop("restartPolicy", "Never") != "Never"
    draft.set(
        ("roles", "worker", "restart_policy"), (*path, "spec", "restartPolicy"), "OnFailure" if restarts else "Never"
    )
    read_pods(draft, {"worker": (template, path)}, framework)
    draft.set(("run", "backoff_limit" if restarts else "retry"), ("spec", "backoffLimit"), spec.get("backoffLimit"))
    for field, key in (("running_timeout", "activeDeadlineSeconds"), ("ttl_after_finished", "ttlSecondsAfterFinished")):
        read_seconds(draft, field, ("spec", key), spec.get(key))
    return draft
