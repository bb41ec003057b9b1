"""What the root of a service holds, and what is kept of each revision."""

from typing import TypeVar

import msgspec

from oarlock.core.errors import BackendError
from oarlock.job.serving import Service
from oarlock.job.serving_status import Endpoint
from oarlock.runtime.kubernetes.objects import Object, name_of

_Stored = TypeVar("_Stored")

VERSION = 1
RECORD_KEY = "service.json"
"""The root has the record under this key. A revision's Secret has the service there, as it was given."""
FILE_PREFIX, SECRET_PREFIX = "service-file-", "service-secret-"
"""These start the keys of that Secret which hold the plan's files and its secret variables."""
ROOT_PART, GROUP_LABEL, MODEL_ANNOTATION = "service", "oarlock/group", "oarlock/serves"


class Record(msgspec.Struct, kw_only=True):
    version: int = VERSION
    revision: str
    """The id of the latest update's objects and pods."""
    replicas: int
    """A single Deployment has its own count, which then holds."""
    endpoints: list[Endpoint] = []
    model: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    is_grouped: bool = False
    """Whether a replica is several pods, each with a Deployment of its own."""


def record_of(root: Object) -> Record:
    record = _decode(root["data"][RECORD_KEY], Record, name_of(root))
    if record.version > VERSION:
        raise BackendError(f"{name_of(root)} was made by a newer Oarlock. Upgrade this one.")
    return record


def service_of(secret: dict[str, bytes], title: str) -> Service:
    if RECORD_KEY not in secret:
        raise BackendError(f"{title} cannot be read back: its Secret is gone. Start it again, with --replace.")
    return _decode(secret[RECORD_KEY], Service, title)


def _decode(text: str | bytes, kind: type[_Stored], title: str) -> _Stored:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise BackendError(f"{title} was made by a newer Oarlock ({error}). Upgrade this one.") from None
