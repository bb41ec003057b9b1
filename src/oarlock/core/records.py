"""Convert records to and from JSON. Helper pods store records too, and they cannot import msgspec.

A dataclass becomes an object. A reader ignores keys that it does not know, and gives missing ones their defaults, so a
field can be added without a new version of the format. A field that is renamed keeps its old key through the metadata
`stored_as`. A named tuple becomes an array, so it can only grow at its end.
"""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

_Record = TypeVar("_Record")


def encode(record: object) -> str:
    """Return compact JSON, without the fields that are empty."""
    return json.dumps(record, default=_as_dict, separators=(",", ":"))


def decode(kind: type[_Record], data: Any) -> _Record:
    """Build a record from parsed JSON. Raises ValueError, TypeError or LookupError if the data does not fit."""
    record: _Record = _reader(kind)(data)  # type: ignore[arg-type]
    return record


def _as_dict(record: Any) -> dict[str, Any]:
    values = ((each.metadata.get("stored_as", each.name), getattr(record, each.name)) for each in fields(record))
    return {key: value for key, value in values if value not in (None, "", [], (), {})}


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        (read,) = (_reader(each) for each in arguments if each is not NoneType)
        return lambda value: None if value is None else read(value)
    if origin in (list, tuple):
        return lambda items: origin(map(_reader(arguments[0]), items))
    if origin or not isinstance(kind, type):
        return lambda value: value
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        keys = [
            (each.name, each.metadata.get("stored_as", each.name), _reader(hints[each.name])) for each in fields(kind)
        ]
        return lambda data: kind(**{name: read(data[key]) for name, key, read in keys if key in data})
    if issubclass(kind, tuple):
        readers = [_reader(hint) for hint in get_type_hints(kind).values()]
        return lambda items: kind(*(read(item) for read, item in zip(readers, items, strict=False)))
    return kind if issubclass(kind, Enum) else lambda value: value
