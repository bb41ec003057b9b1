"""Turn plain data, from a file, flags or Python, into a checked `Job`.

Files and flags give every scalar as text, and the field's type decides what it means. So `010` stays `010`
in a variable, and `no` stays `no`.
"""

import re
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.text import match_spelling, near_match, quote, spelling_hint
from oarlock.core.values import as_text, one_of, parse_boolean, parse_quantity
from oarlock.job.fields import FieldType, fields
from oarlock.job.model import Job
from oarlock.job.schema import NO_VALUE, as_list, as_mapping, validate

_Struct = TypeVar("_Struct", bound=msgspec.Struct)


@cache
def job_type() -> inspect.Type:
    return inspect.type_info(Job)


def read_job(data: object) -> Job:
    """Check each field on its own. What depends on the framework is checked when the job is planned."""
    if hasattr(data, "build"):
        raise InvalidInputError(f"{quote(data)} is not a job yet. Call its build().")
    job: Job = _read(data, job_type(), ())
    return job


def read_as(kind: type[_Struct], data: object, path: FieldPath = ()) -> _Struct:
    """Do the same for another struct whose fields are declared as a job's are."""
    value: _Struct = _read(data, inspect.type_info(kind), path)
    return value


def _read(value: object, annotated: inspect.Type, path: FieldPath) -> Any:
    field_type = FieldType.of(annotated)
    kind = field_type.types[0]
    if schema := field_type.declared.get("schema"):
        return validate(value, schema, path)
    if read := field_type.declared.get("read"):
        return read(value, path)
    if isinstance(kind, inspect.StructType):
        return _read_struct(value, kind, path)
    if isinstance(kind, inspect.DictType):
        return _read_dict(value, kind, path)
    if isinstance(last := field_type.types[-1], inspect.ListType) and (kind is last or isinstance(value, list | tuple)):
        return [_read(item, last.item_type, (*path, at)) for at, item in enumerate(as_list(value, path))]
    try:
        return _read_scalar(value, field_type)
    except InvalidInputError as error:
        raise InvalidJobError(path, str(error)) from None


def _read_dict(value: object, kind: inspect.DictType, path: FieldPath) -> dict[str, Any]:
    result = {}
    for key, item in as_mapping(value, path, "{NAME: value}").items():
        name = _read(key, kind.key_type, path)
        result[name] = _read(item, kind.value_type, (*path, name))
    return result


def _read_struct(value: object, kind: inspect.StructType, path: FieldPath) -> Any:
    known = {field.name: field for field in kind.fields}
    if isinstance(value, msgspec.Struct) and isinstance(value, kind.cls):
        value = msgspec.structs.asdict(value)
    given: dict[str, Any] = {}
    for key, item in as_mapping({} if value is None else value, path, f"{{{next(iter(known))}: ...}}").items():
        name = key if key in known else match_spelling(str(key), known)
        if name is None:
            raise InvalidJobError((*path, str(key)), f"is not a known key. {_suggest_key(str(key), kind)}")
        if name in given:
            raise InvalidJobError((*path, key), f"repeats {name!r}. Keep one of the two.")
        given[name] = None if item is None else _read(item, known[name].type, (*path, name))
    for name, field in known.items():
        if field.required and given.get(name) is None:
            purpose = FieldType.of(field.type).declared["description"]
            raise InvalidJobError((*path, name), f"is missing. Add it: {purpose[0].lower()}{purpose[1:]}")
    return kind.cls(**{name: item for name, item in given.items() if item is not None})


def _suggest_key(key: str, kind: inspect.StructType) -> str:
    """Suggest a key in place of an unknown one. It is often only a level too high, as `retry` is for `run.retry`."""
    own = [field.name for field in kind.fields]
    nested = {path[-1]: ".".join(path) for path, _, _ in fields(kind) if len(path) > 1}
    match = near_match(key, [*nested, *own])
    return f"Did you mean {nested[match]!r}?" if match and match not in own else spelling_hint(key, own)


def _read_scalar(value: object, field_type: FieldType) -> object:
    if value is None and field_type.declared.get("check") is parse_quantity:
        raise InvalidInputError(NO_VALUE)
    text, kind = as_text(value), field_type.types[0]
    if isinstance(kind, inspect.BoolType):
        return parse_boolean(text)
    if isinstance(kind, inspect.IntType):
        assert kind.ge is not None and kind.le is not None
        text = text.removesuffix(".0")
        if not re.fullmatch(r"[0-9]{1,18}", text) or not kind.ge <= int(text) <= kind.le:
            raise InvalidInputError(f"{quote(value)} is not allowed. Use a whole number from {kind.ge} to {kind.le:,}.")
        return int(text)
    if isinstance(kind, inspect.LiteralType):
        return one_of(text, [str(choice) for choice in kind.values])
    if check := field_type.declared.get("check"):
        check(text)
    return text
