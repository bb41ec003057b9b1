"""Reach a job's TensorBoard through the API server."""

from oarlock.backends.base import Connection
from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import PODS, Api, Object
from oarlock.backends.kubernetes.common.runs import pod_waits_for
from oarlock.backends.kubernetes.remote import PodPort
from oarlock.core.errors import BackendError


def connect(api: Api, job_id: str) -> Connection:
    pods = [pod for pod in api.list(PODS, f"{record.BOARD}={job_id}") if "deletionTimestamp" not in pod["metadata"]]
    if not pods:
        raise ConnectionRefusedError("it has no pod. If a quota or a policy refuses one, 'oarlock get -e' shows that")
    _check_pod(pods[0])
    return PodPort(api, pods[0]["metadata"]["name"], record.BOARD_PORT)


def _check_pod(pod: Object) -> None:
    why = pod_waits_for(pod)
    for container in pod["status"].get("containerStatuses", ()):
        if "running" in container["state"]:
            return
        if ended := container["state"].get("terminated") or container.get("lastState", {}).get("terminated"):
            why = f"fails: {(ended.get('message') or ended.get('reason', '')).strip().splitlines()[-1]}"
    if why.startswith(("fails", "cannot get the image")):
        raise BackendError(f"The job's TensorBoard {why.rstrip('.')}. Check --tensorboard-image.")
    raise ConnectionRefusedError(f"its pod {why or 'is starting'}")
