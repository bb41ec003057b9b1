"""Look up the names that the custom resources use."""

from oarlock.frameworks import FRAMEWORKS
from oarlock.frameworks.base import Resource

RESOURCES: dict[str, Resource] = {framework.kind: framework.resource for framework in FRAMEWORKS}
"""The keys are Oarlock's names for the kinds."""


def kind_with_plural(plural: str) -> str | None:
    return next((kind for kind, resource in RESOURCES.items() if f"{resource.kind.lower()}s" == plural), None)


def role_name(role: str) -> str:
    """Spell a role's name as the operator's validation requires."""
    return "PS" if role == "ps" else role.capitalize()
