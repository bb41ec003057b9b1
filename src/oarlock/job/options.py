"""Let a field of the model declare its help, its check and its flags.

Validation, the command line, the JSON Schema and the reference tables in docs/ are all derived from these.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from oarlock.core.errors import FieldPath, InvalidInputError
from oarlock.core.text import quote


class Flag(NamedTuple):
    names: str
    """The flag's spellings are separated by spaces, as in `--env -e`."""
    metavar: str | None = None
    parse: Callable[[str], object] | None = None
    """This turns the flag's text into what a job file would hold. Without it, the text is the value."""
    help: str | None = None
    """This replaces the field's help, where several flags fill one field."""
    key: str | None = None
    """If the field is a mapping, the flag sets only the entry with this key."""


def option(help: str, *flags: Flag, per_role: bool = False, same: str | None = None) -> msgspec.Meta:
    """Declare a field.

    `per_role` gives each of its flags a `--ROLE-` form. In a list of mappings, `same` names the key by which
    an item from a flag replaces one from the file.
    """
    return msgspec.Meta(description=help, extra={"flags": flags, "per_role": per_role, "same": same})


def checked(parse: Callable[[Any], object], pattern: str | None = None) -> msgspec.Meta:
    """Declare that `parse` must accept a value. `pattern` tells editors roughly the same."""
    schema = {"pattern": f"^(?:{pattern})$"} if pattern else None
    return msgspec.Meta(extra={"check": parse}, extra_json_schema=schema)


def with_schema(schema: object) -> msgspec.Meta:
    """Declare that a mapping has another project's fields, which `oarlock.job.schema` checks."""
    return msgspec.Meta(extra={"schema": schema})


def read_by(read: Callable[[object, FieldPath], object]) -> msgspec.Meta:
    """Declare the function that checks a whole value, given its path, and returns what the job is to hold."""
    return msgspec.Meta(extra={"read": read})


def parse_pair(text: str) -> dict[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InvalidInputError(f"{quote(text)} has no '='. Write KEY=VALUE.")
    return {key: value}


def parse_claim(text: str) -> dict[str, str]:
    claim, colon, path = text.partition(":")
    if not colon or ":" in path:
        raise InvalidInputError(f"{quote(text)} needs exactly one colon. Write CLAIM:/path.")
    return {"claim": claim, "path": path}


def parse_host_folder(text: str) -> dict[str, str]:
    folder, colon, path = text.partition(":")
    return {"host_path": folder, "path": path if colon else folder}


def parse_config_file(text: str) -> dict[str, str]:
    file, colon, path = text.partition(":")
    return {"file": file, "path": path} if colon else {"file": file}


def parse_toleration(text: str) -> dict[str, str]:
    """Parse Arena's `key=value:effect,operator`. Parts after the key are optional, and `all` tolerates every taint."""
    if text == "all":
        return {}
    match = re.fullmatch(r"(?P<key>[^=:,]*)(=(?P<value>[^=:,]*))?(:(?P<effect>\w*))?(,(?P<operator>\w*))?", text)
    parts = {name: part for name, part in match.groupdict().items() if part} if match else {}
    if not parts:
        raise InvalidInputError(f"{quote(text)} is not a toleration. Write all, or KEY=VALUE:EFFECT,OPERATOR.")
    return parts


def parse_bounds(text: str) -> dict[str, str]:
    match = re.fullmatch(r"([0-9]+):([0-9]+)", text)
    if not match:
        raise InvalidInputError(f"{quote(text)} is not a range of replicas. Write MIN:MAX, such as 2:4.")
    return {"min_replicas": match[1], "max_replicas": match[2]}


def parse_named_words(text: str) -> dict[str, list[str]]:
    name, _, words = text.partition("=")
    return {name: words.split()}


def parse_words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if text]
