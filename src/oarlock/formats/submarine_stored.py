"""Check and expand what Submarine stores for experiments: templates, with their parameters, and environments."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import match_spelling, quote, spelling_hint
from oarlock.formats.submarine import ENVIRONMENT, TEMPLATE_SPEC, parse_resources
from oarlock.job.schema import STRING_MAP, JsonObject, object_of, validate

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
_TEMPLATE = object_of(
    "name author description",
    parameters=[object_of("name value description", required=bool)],
    experimentSpec=TEMPLATE_SPEC,
)
_ROLE_SETTING = re.compile(r"spec\.([^.]+)\.(replicas|resourceMap\.(cpu|memory))")


def checked_environment(written: object) -> JsonObject:
    return _named(validate(written, ENVIRONMENT), "environment")


def checked_template(written: object) -> JsonObject:
    """Check a template and return it as Submarine stores it.

    `required` becomes text, and each role gains optional parameters for its size.
    """
    template = _named(validate(written, _TEMPLATE), "template")
    if not (spec := template.get("experimentSpec")):
        raise InvalidJobError(("experimentSpec",), "is missing. It holds the experiment that the parameters fill in.")
    parameters: dict[str, JsonObject] = {}
    used = dict(_placeholders(spec, ("experimentSpec",)))
    for at, parameter in enumerate(template.get("parameters", ())):
        if not (name := parameter.get("name")) or name in parameters:
            raise InvalidJobError(("parameters", at, "name"), "is missing, or is there twice. Give each its own.")
        if name not in used and not _parent_of(spec, name):
            raise InvalidJobError(("parameters", at), f"{quote(name)} is not used. Write {{{{{name}}}}}, or remove it.")
        parameters[name] = {"value": None, "description": "", **parameter, "required": _text(parameter.get("required"))}
    for name in (name for name in used if name not in parameters):
        raise InvalidJobError(used[name], f"has {quote(name)} in braces, which is no parameter. Declare it.")
    for role in spec.get("spec", ()):
        for name in (f"spec.{role}.{part}" for part in ("replicas", "resourceMap.cpu", "resourceMap.memory")):
            parameters.setdefault(name, {"name": name, "value": None, "description": "", "required": "false"})
    return template | {"parameters": list(parameters.values())}


def fill_template(written: object, given: Mapping[str, str]) -> JsonObject:
    """Return the ExperimentSpec that a template gives with those values."""
    template = checked_template(written)
    parameters = {each["name"]: each for each in template["parameters"]}
    for name in (name for name in given if name not in parameters):
        raise InvalidJobError(("parameters",), f"has none named {quote(name)}. {spelling_hint(name, parameters)}")
    values = {name: given.get(name, each["value"]) for name, each in parameters.items()}
    used = dict(_placeholders(template["experimentSpec"], ()))
    for at, (name, each) in enumerate(parameters.items()):
        if name not in given and (each["required"] == "true" or (values[name] is None and name in used)):
            raise InvalidJobError(
                ("parameters", at), f"{quote(name)} needs a value. Give one with --param, or in a request's params."
            )
    spec: JsonObject = _map_strings(
        template["experimentSpec"], lambda text: _PLACEHOLDER.sub(lambda placeholder: values[placeholder[1]], text)
    )
    for name, value in values.items():
        if name not in used and value is not None:
            _overwrite(spec, name, value)
    return spec


def parse_template_request(written: Mapping[str, Any]) -> tuple[str | None, dict[str, str]]:
    """Return the template's name and the parameter values in a request to submit a stored template."""
    request = validate(written, object_of("name", params=STRING_MAP))
    return request.get("name"), request.get("params", {})


def _named(entry: JsonObject, title: str) -> JsonObject:
    if not re.fullmatch(r"[^/\x00-\x1f]{1,200}", name := entry.get("name", "")) or name != name.strip(" ."):
        raise InvalidJobError(
            ("name",), f"{quote(name)} cannot name the {title}. Give up to 200 characters, with no '/'."
        )
    return entry


def _text(boolean: bool | None) -> str:
    return "true" if boolean else "false"


def _placeholders(data: object, path: FieldPath) -> Iterator[tuple[str, FieldPath]]:
    if isinstance(data, str):
        yield from ((name, path) for name in _PLACEHOLDER.findall(data))
    elif isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _placeholders(item, (*path, key))


def _map_strings(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: _map_strings(item, change) for key, item in data.items()}
    return [_map_strings(item, change) for item in data] if isinstance(data, list) else change(data)


def _parent_of(spec: JsonObject, name: str) -> JsonObject | None:
    """Treat a parameter's name as a dotted path, and return the mapping that holds its last field."""
    setting, holder = _ROLE_SETTING.fullmatch(name), spec
    for step in ("spec", setting[1]) if setting else name.split(".")[:-1]:
        if not isinstance(holder := holder.get(str(match_spelling(step, holder))), dict):  # type: ignore[assignment]
            return None
    return None if holder is spec else holder


def _overwrite(spec: JsonObject, name: str, value: str) -> None:
    holder, field = _parent_of(spec, name) or {}, name.rpartition(".")[2]
    if (setting := _ROLE_SETTING.fullmatch(name)) and setting[3]:  # Keep the role's GPUs, which Submarine would drop.
        amounts = parse_resources(holder.get("resources", "")) | {field: value}
        field, value = "resources", ",".join(f"{key}={amount}" for key, amount in amounts.items())
    holder[field] = value
