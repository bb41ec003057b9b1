"""Keep models and their versions as small documents, each of which can be changed atomically."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from oarlock.core import records
from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.models import ModelVersion, RegisteredModel
from oarlock.core.text import format_bytes

VERSION = 1
_MAX_DOCUMENT = 512 * 1024
_REMEMBERED_JOBS = 100
_Record = TypeVar("_Record")

Edit = Callable[[str | None], str | None]
"""This gets a document's text and returns its new text. None stands for no document. It may be called again."""


class Documents(Protocol):
    """Each document is under the name of a model and the number of a version. The model's own has the number 0."""

    def read(self, name: str | None) -> list[tuple[int, str]]:
        """Return the numbers and texts of one model's documents, or of all."""

    def change(self, name: str, number: int, edit: Edit) -> None: ...


@dataclass(frozen=True)
class _Head:
    """A model's own document. It stays when the model is deleted, so that no number is used again."""

    model: RegisteredModel
    last_number: int = 0
    is_deleted: bool = False
    numbers: dict[str, int] = field(default_factory=dict)
    """The numbers that the latest jobs were given, so that two clients make one version of a job's model."""


class DocumentRegistry:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    def models(self, name: str | None = None) -> list[RegisteredModel]:
        heads, versions = [], defaultdict[str, list[ModelVersion]](list)
        for number, text in sorted(self._documents.read(name)):
            if number:
                version = _decode(ModelVersion, text)
                versions[version.name].append(version)
            else:
                heads.append(_decode(_Head, text))
        return [_joined(head.model, versions[head.model.name]) for head in heads if not head.is_deleted]

    def create(self, name: str) -> None:
        """Make the model, if it is missing."""
        self._documents.change(name, 0, lambda text: _encode(_existing(name, text)))

    def add(self, version: ModelVersion, once_for: str = "") -> ModelVersion:
        """Store the version under a new number, and return it. Given the same `once_for` again, return the first."""
        now, stored = time.time(), version

        def take_number(text: str | None) -> str:
            nonlocal stored
            head = _existing(version.name, text)
            number = head.numbers.get(once_for) or head.last_number + 1
            stored = replace(version, number=number, created_at=now, updated_at=now)
            numbers = [*head.numbers.items(), *([(once_for, number)] if once_for else ())][-_REMEMBERED_JOBS:]
            model = replace(head.model, updated_at=now)
            return _encode(_Head(model, max(number, head.last_number), numbers=dict(numbers)))

        def write(text: str | None) -> str:
            nonlocal stored
            stored = _decode(ModelVersion, text) if text else own
            return _encode(stored)

        _encode(version)  # One that is too large takes no number.
        self._documents.change(version.name, 0, take_number)
        own = stored
        self._documents.change(version.name, own.number, write)
        return stored

    def change_model(self, name: str, change: Callable[[RegisteredModel], RegisteredModel]) -> None:
        """Change its description, tags or aliases."""

        def edit(text: str | None) -> str:
            head = _existing(name, text)
            return _encode(replace(head, model=replace(change(head.model), updated_at=time.time())))

        self._documents.change(name, 0, edit)

    def change_version(self, name: str, number: int, change: Callable[[ModelVersion], ModelVersion]) -> None:
        """Change its description, tags, lineage or evaluations, unless it has been deleted."""
        self._documents.change(name, number, lambda text: text and _encode(change(_decode(ModelVersion, text))))

    def delete_version(self, name: str, number: int) -> None:
        def without_aliases(model: RegisteredModel) -> RegisteredModel:
            return replace(model, aliases={alias: each for alias, each in model.aliases.items() if each != number})

        self._documents.change(name, number, lambda _: None)
        self.change_model(name, without_aliases)

    def delete_model(self, name: str) -> None:
        """Delete a model whose versions have been deleted."""
        self._documents.change(
            name, 0, lambda text: _encode(_Head(RegisteredModel(name), _existing(name, text).last_number, True))
        )


def _existing(name: str, text: str | None) -> _Head:
    head, now = _decode(_Head, text) if text else _Head(RegisteredModel(name), is_deleted=True), time.time()
    return _Head(RegisteredModel(name, now, now), head.last_number) if head.is_deleted else head


def _joined(model: RegisteredModel, versions: list[ModelVersion]) -> RegisteredModel:
    numbers = {version.number for version in versions}
    aliases = {alias: number for alias, number in sorted(model.aliases.items()) if number in numbers}
    named = (
        replace(version, aliases=tuple(alias for alias, number in aliases.items() if number == version.number))
        for version in versions
    )
    return replace(model, aliases=aliases, versions=tuple(named))


def _encode(record: object) -> str:
    text = records.encode({"version": VERSION, "record": record})
    if len(text) > _MAX_DOCUMENT:
        raise InvalidInputError(
            f"The description and tags take over {format_bytes(_MAX_DOCUMENT)}. Keep long texts among the files."
        )
    return text


def _decode(kind: type[_Record], text: str) -> _Record:
    try:
        data = json.loads(text)
        if data["version"] > VERSION:
            raise BackendError("The model registry was written by a newer Oarlock. Upgrade this one.")
        return records.decode(kind, data["record"])
    except (ValueError, TypeError, LookupError) as error:
        raise BackendError(f"A record of the model registry is damaged ({error!r}).") from None
