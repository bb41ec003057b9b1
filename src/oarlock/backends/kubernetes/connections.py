"""Reach a job's services, run commands in its pods and take their stacks, through the API server."""

from collections.abc import Callable, Sequence
from functools import partial

from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.connection.streams import CommandError, ExecSession, PodPort, interact
from oarlock.backends.kubernetes.logs.stream import check_container
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.protocols import Connection
from oarlock.core.errors import BackendError, JobStateError, ServiceError
from oarlock.core.reasons import Code, describe
from oarlock.core.stacks import WITHOUT_HOOK, Process, read_report
from oarlock.core.states import State
from oarlock.core.text import output_text, printable
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel
from oarlock.runtime.kubernetes.objects import PODS, Object, is_being_deleted, name_of
from oarlock.runtime.kubernetes.pods import main_container, pending_reason
from oarlock.runtime.kubernetes.records import PodRun
from oarlock.runtime.kubernetes.saved_logs import silent_nodes

_NO_HOOK = 97


class KubernetesConnections:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def to_service(self, name: str, service: str) -> Callable[[], Connection]:
        layout = self._namespace.inventory.find(name).layout
        return partial(
            _connect, self._namespace.api, f"{keys.service_label(service)}={layout.id}", layout.services[service]
        )

    def attach(self, name: str, replica: str, command: Sequence[str], container: str | None) -> int:
        objects = self._namespace.inventory.find(name)
        run = next(run for run in modes.observe(objects).latest if run.name == replica)
        pod = objects.pods_by_name().get(run.pod)
        if pod is None or run.state is not State.RUNNING:
            raise JobStateError(f"{replica} of {name} is not running.")
        check_container(objects, container)
        main = main_container(pod, objects.layout)
        words = with_job_variables(command, is_ours=objects.has_our_pods and container in (None, main))
        return interact(self._namespace.api, name_of(pod), container or main, words)

    def stacks(self, name: str) -> dict[str, Sequence[Process] | str]:
        api, objects = self._namespace.api, self._namespace.inventory.find(name, past_pods=False)
        pods = objects.pods_by_name()
        running = [run for run in modes.observe(objects).latest if run.state is State.RUNNING and run.pod in pods]
        silent = silent_nodes(api, [pods[run.pod] for run in running])

        def take(run: PodRun) -> Sequence[Process] | str:
            if not objects.layout.is_wrapped(run.role):
                return "Oarlock did not start its command, and so could not add its hook"
            if run.node in silent:
                return f"there is no answer from node {run.node}"
            return _take_stacks(api, str(run.pod), main_container(pods[run.pod], objects.layout))

        return dict(zip((run.name for run in running), in_parallel(take, running), strict=True))


def with_job_variables(command: Sequence[str], *, is_ours: bool) -> list[str]:
    """Return the command, or a shell. In a container that Oarlock made, it gets the replica's variables and folder."""
    words = list(command) or ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]
    return (
        ["sh", "-c", '. /oarlock/job/variables.sh && cd "$ok_folder" && exec "$@"', "sh", *words] if is_ours else words
    )


def _take_stacks(api: Api, pod: str, container: str) -> Sequence[Process] | str:
    command = ["sh", "-c", f"[ -d /oarlock/run/stacks ] || exit {_NO_HOOK}; exec sh /oarlock/job/take_stacks.sh"]
    try:
        return read_report(output_text(b"".join(ExecSession(api, pod, container, command).stdout())))
    except BackendError as error:
        if isinstance(error, ApiError) and error.code == 403:
            return "you may not run commands in its pod. That needs pods/exec, which the edit role has"
        is_without_hook = isinstance(error, CommandError) and error.exit_code == _NO_HOOK
        return WITHOUT_HOOK if is_without_hook else printable(str(error).strip().rpartition("\n")[2]).rstrip(".")


def _connect(api: Api, selector: str, port: int) -> Connection:
    pods = [pod for pod in api.list(PODS, selector) if not is_being_deleted(pod)]
    if not pods:
        raise ConnectionRefusedError("it has no pod. If a quota or a policy refuses one, 'oarlock get -e' shows that")
    _check_running(pods[0])
    return PodPort(api, name_of(pods[0]), port)


def _check_running(pod: Object) -> None:
    for container in pod["status"].get("containerStatuses", ()):
        if "running" in container["state"]:
            return
        if ended := container["state"].get("terminated") or container.get("lastState", {}).get("terminated"):
            last_line = (ended.get("message") or ended.get("reason", "")).strip().rpartition("\n")[2]
            raise ServiceError(f"fails: {last_line}", is_image_at_fault=True)
    reason = pending_reason(pod)
    if reason and reason.code is Code.IMAGE_PULL:
        raise ServiceError(describe(reason), is_image_at_fault=True)
    raise ConnectionRefusedError(f"its pod {describe(reason) if reason else 'is starting'}")
