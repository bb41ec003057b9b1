"""Read the kind of job that a client is asked to filter by."""

from oarlock.core.errors import InvalidInputError, InvalidJobError
from oarlock.frameworks import framework_for


def parse_kind(name: str) -> str:
    """Return the full name of a kind, such as `tfjob` for `tf`."""
    try:
        return framework_for(name).kind
    except InvalidJobError as error:
        raise InvalidInputError(f"kind: {error.problem}") from None
