"""Read an evaluation's results back, with no access to the volume that they were written to."""

import base64
from contextlib import suppress

from oarlock.backends.judge import from_log
from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import CONFIG_MAPS, PODS, Api, ApiError
from oarlock.backends.kubernetes.course import course_of
from oarlock.backends.kubernetes.inventory import Sighting
from oarlock.core.errors import BackendError

_KEY = "results"


def read_bundle(api: Api, sighting: Sighting) -> bytes | None:
    """From the judge's log. That goes with its pod, so the first to read it saves it in the job's ConfigMap."""
    course, holder = course_of(sighting), api.get(CONFIG_MAPS, sighting.layout.id)
    if holder and (kept := holder.get("data", {}).get(_KEY)):
        return base64.b64decode(kept)
    if not (pod := course.latest[0].pod):
        return None
    try:
        bundle = from_log(list(api.stream(f"{api.path(PODS, pod)}/log", {"container": record.JUDGE}, 20)))
    except ConnectionError as error:
        raise BackendError(f"Lost the connection while reading the results of {sighting.name}: {error}.") from None
    except ApiError as error:
        if error.code not in (400, 404):
            raise
        return None
    if bundle and holder and course.over:
        with suppress(ApiError):  # Someone who may only look still gets them.
            api.patch(holder, {"data": {_KEY: base64.b64encode(bundle).decode()}})
    return bundle
