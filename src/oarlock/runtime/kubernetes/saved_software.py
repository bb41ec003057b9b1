"""Keep what software a job's lead had in the job's ConfigMap. Only its pod can tell, and pods get deleted."""

import json
from contextlib import suppress
from dataclasses import dataclass

from oarlock.core.errors import BackendError
from oarlock.core.packages import LOG_PREFIX, LOG_SUFFIX
from oarlock.core.records import decode, encode
from oarlock.core.text import output_text
from oarlock.runtime.kubernetes import saved_data
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS, Object, name_of
from oarlock.runtime.kubernetes.pods import is_unreachable, main_container
from oarlock.runtime.kubernetes.records import Layout
from oarlock.runtime.kubernetes.saved_logs import NODE_SECONDS

FILE_ON_CLAIM = "logs/attempt-{attempt}/{replica}.packages"
_KEY = "software"
_HEAD_BYTES, _TAIL_LINES = 256 * 1024, 10


@dataclass
class Software:
    image_digest: str | None = None
    packages: str | None = None
    """The line that the hook has written."""
    is_final: bool = False
    """Whether this was read after the job's end, so that the pod has nothing to add."""


def load(api: Api, layout: Layout) -> Software:
    with suppress(BackendError, ValueError, TypeError):
        return decode(Software, json.loads(saved_data.load(api, layout).get(_KEY, "{}")))
    return Software()


def save(api: Api, layout: Layout, software: Software) -> None:
    with suppress(BackendError):  # A user who may only look is still told.
        saved_data.save(api, layout, _KEY, encode(software))


def keep(api: Api, layout: Layout, lead: Object | None, *, is_final: bool, patience: float = NODE_SECONDS) -> Software:
    """Add what the lead's pod tells to what is saved, and return the result. Its node gets `patience` seconds."""
    saved = load(api, layout)
    if saved.is_final or not lead:
        return saved
    name = main_container(lead, layout)
    container: Object = next((each for each in lead["status"].get("containerStatuses", ()) if each["name"] == name), {})
    image = container.get("imageID", "").rpartition("@")[2].rpartition("://")[2]
    packages = None
    if image and layout.is_wrapped(layout.roles[0].name):
        try:
            packages = _packages_in_log(api, lead, name, saved.packages, patience)
        except (BackendError, ConnectionError):
            is_final = False
    software = Software(image or saved.image_digest, packages or saved.packages, is_final)
    if software != saved and layout.id:
        save(api, layout, software)
    return software


def _packages_in_log(api: Api, pod: Object, container: str, known: str | None, patience: float) -> str | None:
    """run.sh prints them soon after Python has started, and at the end if they have changed since."""

    def last_in(part: Object) -> str | None:
        path, query = f"{api.path(PODS, name_of(pod))}/log", {"container": container, **part}
        lines = [output_text(line).rstrip() for line in api.stream(path, query, patience, within=patience)]
        found = [line for line in lines if line.startswith(LOG_PREFIX) and line.endswith(LOG_SUFFIX)]
        return found[-1].removeprefix(LOG_PREFIX).removesuffix(LOG_SUFFIX) if found else None

    if is_unreachable(pod):
        return None
    return last_in({"tailLines": _TAIL_LINES}) or known or last_in({"limitBytes": _HEAD_BYTES})
