"""Read Apache Submarine's NotebookSpec."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from oarlock.core.errors import InvalidInputError, InvalidJobError
from oarlock.core.text import MASK, quote, spelling_hint
from oarlock.core.values import to_valid_name
from oarlock.formats.draft import Draft
from oarlock.formats.submarine import ENVIRONMENT, Environments, parse_resources
from oarlock.job.schema import STRING_MAP, JsonObject, object_of, validate

_SPEC = object_of(
    meta=object_of("name namespace ownerId", labels=STRING_MAP),
    environment=ENVIRONMENT,
    spec=object_of("resources cpu memory gpu", envVars=STRING_MAP),
)
_RESOURCES = {"cpu": "cpu", "memory": "memory", "nvidia.com/gpu": "gpus", "gpu": "gpus"}


def read_notebook_spec(written: Mapping[str, Any], environments: Environments) -> tuple[Draft, JsonObject]:
    """Return a draft with the fields of a `Service`, and the spec as Submarine keeps it, with its whole environment."""
    draft = Draft("a NotebookSpec")
    draft.fields = {"job": {"kind": "job"}}
    spec = validate(written, _SPEC, unknown=draft.add_unknown_field_notice)
    meta, pod = spec.get("meta", {}), spec.get("spec", {})
    _read_meta(draft, meta)
    environment = _read_environment(draft, spec.get("environment", {}), environments)
    for name, value in pod.get("envVars", {}).items():
        if value == MASK or f"//{MASK}@" in value:
            raise InvalidJobError(("spec", "envVars", name), f"has {MASK} where a secret was masked. Give it again.")
    draft.set(("job", "env"), ("spec", "envVars"), pod.get("envVars"))
    try:
        draft.set(("job", "resources"), ("spec", "resources"), _resources(pod))
    except InvalidInputError as error:
        raise InvalidJobError(("spec", "resources"), str(error)) from None
    return draft, {"meta": meta | {"name": draft.fields["name"]}, "environment": environment, "spec": pod}


@contextmanager
def naming_spec_fields(draft: Draft) -> Iterator[None]:
    """Make errors about a field of the service name the field of the spec that it came from."""
    try:
        yield
    except InvalidJobError as error:
        origins = (draft.origin_of(path) for path in (error.path, ("job", *error.path)))
        origin = next((each for each in origins if each[:1] in [(key,) for key in _SPEC]), error.path)
        raise InvalidJobError(origin, error.problem) from None


def _read_meta(draft: Draft, meta: JsonObject) -> None:
    if not (given := meta.get("name", "").strip()):
        raise InvalidJobError(("meta", "name"), "is missing. Give the notebook a name.")
    draft.set(("name",), ("meta", "name"), name := to_valid_name(given))
    if name != given.lower():
        draft.add_notice(("meta", "name"), f"cannot be a notebook's name as it is, so the notebook is {name!r}.")
    if meta.get("namespace"):
        draft.add_notice(("meta", "namespace"), "is not used, as in Submarine. -n picks the namespace.")
    draft.set(("job", "labels"), ("meta", "labels"), dict(meta.get("labels", {})))


def _read_environment(draft: Draft, given: JsonObject, environments: Environments) -> JsonObject:
    stored, name = {each["name"]: each for each in environments()}, given.get("name")
    if name and name not in stored:
        problem = f"no stored environment is named {quote(name)}."
        if not given.get("image") and not given.get("dockerImage"):
            fix = spelling_hint(name, stored) if stored else "Store one with POST /environment."
            raise InvalidJobError(("environment", "name"), f"{problem} {fix}")
        draft.add_notice(("environment", "name"), f"is left out: {problem}")
    whole: JsonObject = stored.get(name, {}) | {key: value for key, value in given.items() if value}
    draft.set(("job", "image"), ("environment", "dockerImage"), whole.get("image") or whole.get("dockerImage") or None)
    if whole.get("kernelSpec"):
        draft.add_notice(("environment",), "gives only its image: the packages of its kernelSpec are not installed.")
    return whole


def _resources(pod: JsonObject) -> JsonObject:
    amounts = {key: pod[key] for key in ("cpu", "memory", "gpu") if pod.get(key)}
    resources: JsonObject = {}
    for key, amount in (amounts | parse_resources(pod.get("resources", ""))).items():
        if key in _RESOURCES:
            resources[_RESOURCES[key]] = amount
        elif "/" in key:
            resources.setdefault("devices", {})[key] = amount
        else:
            raise InvalidInputError(
                f"{quote(key)} is not a resource. Use cpu, memory, nvidia.com/gpu or VENDOR/DEVICE."
            )
    return resources
