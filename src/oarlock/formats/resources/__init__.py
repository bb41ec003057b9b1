"""Read and write the custom resources that are written with plain pods: JobSet, TrainJob, RayJob and Volcano's Job."""

from oarlock.core.text import match_spelling
from oarlock.formats.resources import jobset, rayjob, trainjob, volcano
from oarlock.formats.resources.base import ResourceFormat

FORMATS: dict[str, ResourceFormat] = {
    "jobset": jobset.FORMAT,
    "rayjob": rayjob.FORMAT,
    "trainjob": trainjob.FORMAT,
    "volcanojob": volcano.FORMAT,
}
"""The keys are Oarlock's names for the kinds."""


def format_of(kind: str, api_version: str) -> ResourceFormat | None:
    """Return the format of a manifest. Only its API group tells Volcano's Job from Kubernetes' own."""
    for each in FORMATS.values():
        if match_spelling(kind, [each.kind]) and (each.kind != "Job" or "volcano" in api_version.lower()):
            return each
    return None
