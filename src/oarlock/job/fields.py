"""Walk the fields of the model, to validate it and to derive flags and docs from it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect


class FieldType(NamedTuple):
    """This is a field's type, with its annotations gathered and `| None` removed."""

    types: tuple[inspect.Type, ...]
    declared: dict[str, Any]

    @classmethod
    def of(cls, annotated: inspect.Type) -> "FieldType":
        if isinstance(annotated, inspect.Metadata):
            inner = cls.of(annotated.type)
            declared = {**(annotated.extra_json_schema or {}), **(annotated.extra or {})}
            return cls(inner.types, inner.declared | declared)
        if isinstance(annotated, inspect.UnionType):
            members = [cls.of(each) for each in annotated.types if not isinstance(each, inspect.NoneType)]
            return cls(
                tuple(each for member in members for each in member.types),
                {key: value for member in members for key, value in member.declared.items()},
            )
        return cls((annotated,), {})


def fields(struct: inspect.Type, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], FieldType, object]]:
    """Yield the path, type and default of every field of a struct, and of the structs directly in it."""
    assert isinstance(struct, inspect.StructType)
    for field in struct.fields:
        field_type = FieldType.of(field.type)
        yield (*path, field.name), field_type, None if field.default is msgspec.NODEFAULT else field.default
        if isinstance(field_type.types[0], inspect.StructType):
            yield from fields(field_type.types[0], (*path, field.name))
