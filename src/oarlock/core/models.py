"""A registered model and its versions, as they are stored and shown. Times are seconds since the Unix epoch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oarlock.core.digests import digest_of_files
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote

LATEST = "latest"
_WORD = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"


@dataclass(frozen=True)
class ModelFiles:
    """The files of a version, which never change."""

    id: str
    """This names their folder."""
    entry: str = ""
    """The name of the model's file, if it is a single file."""
    digest: str = ""
    """This covers the names and the contents of the files."""
    count: int = 0
    size: int = 0
    claim: str | None = None
    user: int | None = None
    """The user who wrote them to that claim, if that was not the image's own."""

    @classmethod
    def of(cls, id: str, entry: str, listing: Mapping[str, Sequence[Any]]) -> "ModelFiles":
        """`listing` has each file's size and SHA-256 under its path."""
        digest = digest_of_files((path, content) for path, (_, content) in listing.items())
        return cls(id, entry, digest, len(listing), sum(size for size, _ in listing.values()))


@dataclass(frozen=True)
class Lineage:
    """The job that a version came from. This stays when the job is deleted."""

    job: str
    path: str
    """Where other jobs found the model in that job's output folder."""
    uid: str = ""
    """This is empty until a client has read the job, and with it all that follows."""
    kind: str = ""
    command: str | None = None
    commit: str | None = None
    dirty: bool | None = None
    snapshot: str | None = None
    image: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """The job's fields, as in a job file, with what looks like a secret masked."""
    metrics: dict[str, float] = field(default_factory=dict)
    """The last value of each."""


@dataclass(frozen=True)
class ModelEvaluation:
    """An evaluation of a version. This stays when its job is deleted."""

    job: str
    uid: str
    state: str
    ended_at: float | None = None
    dataset: str | None = None
    values: dict[str, Any] = field(default_factory=dict)
    missed: tuple[str, ...] = ()
    """The requirements that it did not meet."""


@dataclass(frozen=True)
class ModelVersion:
    name: str
    number: int = 0
    created_at: float = 0
    updated_at: float = 0
    description: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    source: str = ""
    """Where its files came from or, if Oarlock keeps none, where they are."""
    files: ModelFiles | None = None
    lineage: Lineage | None = None
    evaluations: tuple[ModelEvaluation, ...] = ()

    @property
    def reference(self) -> str:
        return f"{self.name}:{self.number}"


@dataclass(frozen=True)
class RegisteredModel:
    name: str
    created_at: float = 0
    updated_at: float = 0
    description: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, int] = field(default_factory=dict)
    versions: tuple[ModelVersion, ...] = ()
    """The oldest comes first."""


class Reference(NamedTuple):
    """This names a version. Its `version` is a number, or an @ and an alias."""

    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name}{'' if self.version.startswith('@') else ':'}{self.version}"


def parse_reference(text: str) -> Reference:
    """Parse `M:2` or `M@champion`. A name alone stands for the latest version."""
    if not (found := re.fullmatch(r"([^:@/]+)(?::v?0*([0-9]{1,9})|(@[-\w]+))?", text, re.ASCII)):
        raise InvalidInputError(
            f"{quote(text)} does not name a version of a model. Write it like cancer:2 or cancer@champion."
        )
    return Reference(found[1], found[2] or found[3] or f"@{LATEST}")


def parse_model_name(text: str) -> str:
    """Check the name of a new model. It is also the value of a label."""
    if not re.fullmatch(_WORD, text, re.ASCII):
        raise InvalidInputError(
            f"{quote(text)} cannot name a model. Use at most 63 letters, digits, '-', '_' and '.', "
            "with a letter or digit at each end."
        )
    return text


def parse_alias(text: str) -> str:
    """The rules are MLflow's, so that an alias works in either registry."""
    if not re.fullmatch(r"[-\w]{1,63}", text, re.ASCII) or re.fullmatch(rf"(?i){LATEST}|v?[0-9]+", text):
        raise InvalidInputError(
            f"{quote(text)} cannot be an alias. Use letters, digits, '-' and '_', such as champion. "
            f"A version's number and {LATEST!r} are taken."
        )
    return text


def parse_tags(text: str) -> dict[str, str | None]:
    """Parse Arena's `a=b,c,d-`, in which `c` has no value, and `d` is to be removed."""
    tags: dict[str, str | None] = {}
    for item in filter(None, map(str.strip, text.split(","))):
        key, equals, value = item.partition("=")
        is_removal = not equals and key.endswith("-")
        tags[key.removesuffix("-") if is_removal else key] = None if is_removal else value
    if "" in tags:
        raise InvalidInputError(f"{quote(text)} has a tag without a name. Write it like team=vision,reviewed.")
    return tags
