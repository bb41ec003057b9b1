"""Keep an evaluation's results in its job's ConfigMap. They come in a container's log, which goes with its pod."""

import base64
from contextlib import suppress

from oarlock.core.errors import BackendError
from oarlock.runtime.kubernetes import keys, saved_data
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.objects import PODS
from oarlock.runtime.kubernetes.records import Layout
from oarlock.runtime.kubernetes.saved_logs import NODE_SECONDS

FILE_ON_CLAIM = "logs/attempt-{attempt}/results"
_KEY = "results"


def read_from_pod(api: Api, pod: str | None) -> bytes | None:
    """Return the encoded bundle that check_results.py has printed, or None unless all of it is there."""
    query = {"container": keys.RESULTS_CONTAINER}
    try:
        lines = list(api.stream(f"{api.path(PODS, pod)}/log", query, 20, within=NODE_SECONDS)) if pod else []
    except ConnectionError as error:
        raise BackendError(f"Lost the connection while reading the results in pod {pod}: {error}.") from None
    except ApiError as error:
        if error.code not in (400, 404):
            raise
        return None
    return (
        base64.b64decode(b"".join(lines[:-1])) if lines and lines[-1].strip() == keys.END_OF_RESULTS.encode() else None
    )


def load(api: Api, layout: Layout) -> bytes | None:
    saved = saved_data.load(api, layout).get(_KEY)
    return base64.b64decode(saved) if saved else None


def save(api: Api, layout: Layout, bundle: bytes) -> None:
    with suppress(ApiError):  # A user who may only look still gets them.
        saved_data.save(api, layout, _KEY, base64.b64encode(bundle).decode())


def keep(api: Api, layout: Layout, pod: str | None) -> None:
    """Save the results that the pod has, if it has any and they can be read."""
    with suppress(BackendError):
        if bundle := read_from_pod(api, pod):
            save(api, layout, bundle)
