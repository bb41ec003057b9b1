"""Give types to data whose fields are another project's, such as a pod template, and find what does not belong.

A form is `str`, `int`, `bool`, a tuple of choices, a parser that must accept the text, a list of one form, a
`MapOf`, a `record`, or one of the two markers below.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.text import match_spelling, quote, spelling_hint
from oarlock.core.values import as_text, one_of, parse_boolean

Form = Any
Data = dict[str, Any]
Unknown = Callable[[FieldPath, Iterable[str]], None]
"""Gets the path of a key that its form lacks, and the keys that it has."""

NUMBER_OR_NAME, IGNORED = object(), object()


class MapOf(NamedTuple):
    value: Form


TEXTS = MapOf(str)


def record(texts: str = "", /, **others: Form) -> dict[str, Form]:
    """The form of a mapping with fixed keys. Those in `texts` hold text."""
    return dict.fromkeys(texts.split(), str) | others


def _refuse_unknown(path: FieldPath, known: Iterable[str]) -> NoReturn:
    raise InvalidJobError(path, f"is not a known key. {spelling_hint(str(path[-1]), known)}")


def conform(value: object, form: Form, path: FieldPath = (), unknown: Unknown = _refuse_unknown) -> Any:
    """A typed copy, with keys spelt as the form has them. Null fields and unknown ones are left out."""
    if isinstance(form, MapOf):
        entries = as_mapping(value, path, "{NAME: value}").items()
        return {str(key): conform(item, form.value, (*path, str(key)), unknown) for key, item in entries}
    if isinstance(form, dict):
        return _record({} if value is None else value, form, path, unknown)
    if isinstance(form, list):
        return [conform(item, form[0], (*path, at), unknown) for at, item in enumerate(as_list(value, path))]
    try:
        return _scalar(value, form)
    except InvalidInputError as error:
        raise InvalidJobError(path, str(error)) from None


def as_mapping(value: object, path: FieldPath, example: str) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    raise InvalidJobError(path, f"{_shown(value)} stands where a mapping belongs. Write it like {example}.")


def as_list(value: object, path: FieldPath) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    raise InvalidJobError(path, f"{_shown(value)} is not a list. Start each item with '- '.")


def _shown(value: object) -> str:
    """Text in place of variables is usually NAME=value, and that value may be a secret."""
    return "text" if isinstance(value, str) and "=" in value else quote(value)


def _record(value: object, form: dict[str, Form], path: FieldPath, unknown: Unknown) -> Data:
    result, seen = {}, set()
    for key, item in as_mapping(value, path, f"{{{next(iter(form))}: ...}}").items():
        name = key if key in form else match_spelling(str(key), form)
        if name is None:
            unknown((*path, str(key)), form)
        elif name in seen:
            raise InvalidJobError((*path, key), f"is a second spelling of {name!r}. Keep one of the two.")
        elif form[name] is not IGNORED and item is not None and (item != "" or not isinstance(form[name], tuple)):
            result[name] = conform(item, form[name], (*path, name), unknown)
        seen.add(name)
    return result


def _scalar(value: object, form: Form) -> object:
    text = as_text(value)
    if form is bool:
        return parse_boolean(text)
    if form is int or (form is NUMBER_OR_NAME and text.isdigit()):
        return _whole_number(text)
    if isinstance(form, tuple):
        return one_of(text, form)
    if form is str or form is NUMBER_OR_NAME:
        return text
    form(text)
    return value


def _whole_number(text: str) -> int:
    if re.fullmatch(r"0o?[0-7]{1,18}", text):  # As in `defaultMode: 0644`.
        return int(text, 8)
    if re.fullmatch(r"-?[0-9]{1,18}(\.0)?", text):
        return int(text.removesuffix(".0"))
    raise InvalidInputError(f"{quote(text)} is not a whole number. Write one.")
