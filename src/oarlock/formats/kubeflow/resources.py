"""How the custom resources name things."""

from oarlock.frameworks import FRAMEWORKS
from oarlock.frameworks.base import Resource

RESOURCES: dict[str, Resource] = {framework.kind: framework.resource for framework in FRAMEWORKS}
"""By our name for the kind."""


def kind_with_plural(plural: str) -> str | None:
    return next((kind for kind, resource in RESOURCES.items() if f"{resource.kind.lower()}s" == plural), None)


def role_name(role: str) -> str:
    """As the operator's validation wants it spelt."""
    return "PS" if role == "ps" else role.capitalize()
