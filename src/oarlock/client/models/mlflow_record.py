"""Write and read the tag of an MLflow version that holds what MLflow has no field for."""

import json
from dataclasses import asdict

import msgspec

from oarlock.core import records
from oarlock.core.models import ModelVersion

RECORD = "oarlock.record.v1"
_LARGEST = 2**50  # No size or time is larger.


def record_tag(version: ModelVersion) -> dict[str, str]:
    own = ModelVersion(
        version.name,
        source=version.source,
        files=version.files,
        lineage=version.lineage,
        evaluations=version.evaluations,
    )
    return {RECORD: records.encode(own)}


def read_record(text: str) -> ModelVersion | None:
    """Return None for text that is no record. Anyone may edit a tag, so its fields are checked."""
    try:
        own = msgspec.convert(asdict(records.decode(ModelVersion, json.loads(text))), ModelVersion)
    except (ValueError, TypeError, LookupError, RecursionError, msgspec.ValidationError):
        return None
    times = [own.created_at, own.updated_at, *(each.ended_at or 0 for each in own.evaluations)]
    numbers = [own.files.size if own.files else 0, *times]
    has_variables = not own.lineage or isinstance(own.lineage.settings.get("env", {}), dict)
    return own if has_variables and all(0 <= each < _LARGEST for each in numbers) else None
