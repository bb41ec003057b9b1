"""Look into a role's pod template, and read `$(NAME)` as Kubernetes does."""

import re
from collections.abc import Mapping

from oarlock.job.schema import JsonObject

_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")

OPERATOR_LABEL = "training.kubeflow.org/"
"""The labels that Kubeflow's operator gives its pods start with this."""


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Expand each `$(NAME)`. `$$` becomes `$`, and a reference to an unknown variable stays as it is."""
    return _REFERENCE.sub(lambda found: "$" if found[1] is None else variables.get(found[1], found[0]), text)


def escape_references(text: str) -> str:
    """Escape text so that `expand` returns it unchanged."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def references(text: str) -> list[str]:
    return [name for name in _REFERENCE.findall(text) if name]


def containers(template: JsonObject, field: str = "containers") -> list[JsonObject]:
    listed: list[JsonObject] = template.get("spec", {}).get(field, [])
    return listed


def training_container(template: JsonObject, name: str) -> JsonObject | None:
    """Return the container that has the framework's name for it, else the first that has no image of its own."""
    listed = containers(template)
    named = (each for each in listed if each.get("name") == name)
    return next(named, None) or next((each for each in listed if "image" not in each), None)


def variable_names(container: JsonObject) -> list[str]:
    return [variable.get("name", "") for variable in container.get("env", ())]
