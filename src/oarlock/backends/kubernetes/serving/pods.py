"""Read the logs of a service's pods, run commands in them, and connect to them."""

import random
from collections.abc import Iterator, Sequence

from oarlock.backends.kubernetes.connection.streams import PodPort, interact
from oarlock.backends.kubernetes.connections import with_job_variables
from oarlock.backends.kubernetes.logs.pod_log import PodLog
from oarlock.backends.kubernetes.serving.status import is_ready, layout_of_pod, run_of
from oarlock.backends.log_lines import log_line
from oarlock.backends.protocols import Connection, LogQuery
from oarlock.core.errors import InvalidInputError, JobStateError, ServiceNotFoundError
from oarlock.core.states import State
from oarlock.core.text import quote, spelling_hint
from oarlock.job.serving_status import NAME_LABEL, SERVING_TYPES, TYPE_LABEL, VERSION_LABEL, ServiceStatus
from oarlock.job.status import LogLine
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS, Object, labels_of, name_of

_OPERATORS_PORT = 8080


def of_service(api: Api, name: str, version: str, kind: str) -> list[Object]:
    found = api.list(PODS, f"{NAME_LABEL}={name},{TYPE_LABEL}={SERVING_TYPES[kind]}")
    return [pod for pod in found if labels_of(pod).get(VERSION_LABEL, "") == version]


def read_log(api: Api, name: str, query: LogQuery) -> Iterator[LogLine]:
    pod = _find(api, name, query.container)
    lines = PodLog(api, layout_of_pod(pod), pod, run_of(pod), query, restarts_in_place=True).read(follow=query.follow)
    if query.tail is not None and not query.follow:
        lines = iter(list(lines)[-query.tail :] if query.tail else [])
    return (log_line(name, 1, time, text) for time, text in lines if time >= (query.since or 0))


def attach(api: Api, name: str, command: Sequence[str], container: str | None) -> int:
    pod = _find(api, name, container)
    layout, run = layout_of_pod(pod), run_of(pod)
    if run.state is not State.RUNNING:
        raise JobStateError(f"{name} is not running.")
    is_ours = layout.is_wrapped(run.role) and container in (None, layout.container)
    return interact(api, name, container or layout.container, with_job_variables(command, is_ours=is_ours))


def connect(api: Api, status: ServiceStatus) -> Connection:
    """Each connection goes to any ready pod, as through a Service."""
    pods = of_service(api, status.name, status.version, status.kind)
    ready = [
        pod
        for pod in pods
        if is_ready(pod) and "worker" not in (labels_of(pod).get(keys.ROLE), labels_of(pod).get("role"))
    ]
    if not ready:
        raise ConnectionRefusedError("it has no ready replica")
    pod = random.choice(ready)
    main = next(each for each in pod["spec"]["containers"] if each["name"] == layout_of_pod(pod).container)
    declared = [each["containerPort"] for each in main.get("ports", ())]
    own = status.endpoints[0].port if status.endpoints else _OPERATORS_PORT
    return PodPort(api, name_of(pod), declared[0] if declared and own not in declared else own)


def _find(api: Api, name: str, container: str | None) -> Object:
    if not (pod := api.get(PODS, name)):
        raise ServiceNotFoundError(f"The pod {name} is gone.")
    names = [each["name"] for each in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))]
    if container and container not in names:
        raise InvalidInputError(
            f"container: {name} has none named {quote(container)}. {spelling_hint(container, names)}"
        )
    return pod
