"""Validate and type data whose fields are another project's, such as a pod template.

A schema is `str`, `int`, `bool`, a tuple of choices, a parser that must accept the text, a list that holds the schema
of its items, a `MapOf`, an `object_of`, `INT_OR_STRING` or `IGNORED`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.text import match_spelling, quote, spelling_hint
from oarlock.core.values import as_text, one_of, parse_boolean, parse_quantity

Schema = Any
JsonObject = dict[str, Any]
UnknownKeyHandler = Callable[[FieldPath, Iterable[str]], None]
"""A handler is called with the path of a key that the schema lacks, and with the keys that the schema has."""

INT_OR_STRING, IGNORED = object(), object()
NO_VALUE = "has no value. Give it one, such as 1, or remove it."
"""This is for a number or a quantity, which cannot be empty text."""


class MapOf(NamedTuple):
    value: Schema


STRING_MAP = MapOf(str)


def object_of(strings: str = "", /, **others: Schema) -> dict[str, Schema]:
    """Return the schema of a mapping with fixed keys. `strings` lists the keys that hold text, separated by spaces."""
    return dict.fromkeys(strings.split(), str) | others


def _refuse_unknown(path: FieldPath, known: Iterable[str]) -> NoReturn:
    raise InvalidJobError(path, f"is not a known key. {spelling_hint(str(path[-1]), known)}")


def validate(value: object, schema: Schema, path: FieldPath = (), unknown: UnknownKeyHandler = _refuse_unknown) -> Any:
    """Return a typed copy with keys spelt as in the schema, or raise `InvalidJobError`.

    Null and ignored fields are left out. So are unknown ones, if the `unknown` handler does not raise.
    """
    if isinstance(schema, MapOf):
        entries = as_mapping(value, path, "{NAME: value}").items()
        return {str(key): validate(item, schema.value, (*path, str(key)), unknown) for key, item in entries}
    if isinstance(schema, dict):
        return _validate_object({} if value is None else value, schema, path, unknown)
    if isinstance(schema, list):
        return [validate(item, schema[0], (*path, at), unknown) for at, item in enumerate(as_list(value, path))]
    try:
        return _validate_scalar(value, schema)
    except InvalidInputError as error:
        raise InvalidJobError(path, str(error)) from None


def as_mapping(value: object, path: FieldPath, example: str) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    raise InvalidJobError(path, f"{_describe(value)} stands where a mapping belongs. Write it like {example}.")


def as_list(value: object, path: FieldPath) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    raise InvalidJobError(path, f"{_describe(value)} is not a list. Start each item with '- '.")


def _describe(value: object) -> str:
    """Quote a misplaced value, unless it looks like NAME=value, where the value may be a secret."""
    return "text" if isinstance(value, str) and "=" in value else quote(value)


def _validate_object(
    value: object, schema: dict[str, Schema], path: FieldPath, unknown: UnknownKeyHandler
) -> JsonObject:
    result, seen = {}, set()
    for key, item in as_mapping(value, path, f"{{{next(iter(schema))}: ...}}").items():
        name = key if key in schema else match_spelling(str(key), schema)
        if name is None:
            unknown((*path, str(key)), schema)
        elif name in seen:
            raise InvalidJobError((*path, key), f"is a second spelling of {name!r}. Keep one of the two.")
        elif schema[name] is not IGNORED and item is not None and (item != "" or not isinstance(schema[name], tuple)):
            result[name] = validate(item, schema[name], (*path, name), unknown)
        seen.add(name)
    return result


def _validate_scalar(value: object, schema: Schema) -> object:
    if value is None and schema in (int, parse_quantity):
        raise InvalidInputError(NO_VALUE)
    text = as_text(value)
    if schema is bool:
        return parse_boolean(text)
    if schema is int or (schema is INT_OR_STRING and text.isdigit()):
        return _parse_integer(text)
    if isinstance(schema, tuple):
        return one_of(text, schema)
    if schema is str or schema is INT_OR_STRING:
        return text
    schema(text)
    return value


def _parse_integer(text: str) -> int:
    if re.fullmatch(r"0o?[0-7]{1,18}", text):  # A leading zero means octal, as in `defaultMode: 0644`.
        return int(text, 8)
    if re.fullmatch(r"-?[0-9]{1,18}(\.0)?", text):
        return int(text.removesuffix(".0"))
    raise InvalidInputError(f"{quote(text)} is not a whole number. Write one.")
