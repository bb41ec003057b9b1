"""The driver: the one pod of a root Job, which runs the job's lifecycle over pods that it creates.

It decides nothing itself: it observes the pods, calls `lifecycle.step`, saves the `Progress` on the root, and acts.
All that it knows is in the cluster, so another driver can take over at any moment.
"""

import json
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from oarlock.core import lifecycle
from oarlock.core.errors import BackendError
from oarlock.core.job_state import Phase, ReplicaRun
from oarlock.core.lifecycle import Action, CreateRun, Observed, StartRun, StopRun
from oarlock.core.reasons import Code, Reason
from oarlock.core.records import decode, encode
from oarlock.core.states import Cause, State, replica_name
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel
from oarlock.runtime.kubernetes.in_cluster import InCluster
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    JOBS,
    PODS,
    Object,
    annotate,
    annotations_of,
    name_of,
    owner_reference,
)
from oarlock.runtime.kubernetes.pods import (
    POD_LOSSES,
    as_stopped,
    driver_made_runs,
    pending_reason,
    stop_pod,
    with_remembered,
)
from oarlock.runtime.kubernetes.records import (
    JOB_FAILED,
    DriverConfig,
    PodRun,
    Progress,
    layout_of,
    progress_of,
    with_deleted,
)
from oarlock.runtime.kubernetes.saved_logs import MAX_SAVED_LOGS, LogSaver
from oarlock.runtime.kubernetes.watch import Watch

_AT_ONCE = 0.0  # As a time to wake at, this has always passed.
_BATCH = 50  # At most this many pods are created in one step.
_IDLE_SECONDS, _REFUSED_SECONDS = 15, 3
_POD_DEADLINE_MARGIN = 60  # Each pod has a deadline of its own, this much later, in case the driver is lost.
_STATES_TO_CLEAN = {"Running": (State.STOPPED,), "All": (State.STOPPED, State.SUCCEEDED)}
_JOB_IS_GONE = "The job is being deleted."


class Driver:
    def __init__(self, api: Api, config: DriverConfig, clock: Callable[[], float] = time.time) -> None:
        self._api, self._config, self._clock = api, config, clock
        root, config_map = api.get(JOBS, config.name), api.get(CONFIG_MAPS, config.id)
        if root is None or config_map is None:
            raise SystemExit(_JOB_IS_GONE)
        self._root, self._layout, self._progress = root, layout_of(root), progress_of(root)
        # A Job disowns pods that its selector does not match, so their owner is the ConfigMap, which the root owns.
        self._owner = owner_reference(config_map, controller=True)
        self.selector = f"{keys.ID}={config.id},{keys.PART}=replica"
        self._pods: dict[str, Object] = {}
        self._last_seen: dict[str, PodRun] = {}
        self._uncreated: dict[str, PodRun] = {}  # Held runs whose pods cannot be gated, and so do not exist yet.
        self._log_savers: list[threading.Thread] = []
        self._error: Cause | None = None
        self.wake_at = _AT_ONCE

    def step(self) -> State | None:
        """Observe, decide, save and act, once. Return SUCCEEDED or FAILED when the driver's work is done."""
        now, pods = self._clock(), self._api.list(PODS, self.selector)
        # The root is read last. A client marks it before it ends any pod, so no such pod is taken for a failure.
        root = self._api.get(JOBS, self._config.name)
        if root is None or root["metadata"]["uid"] != self._root["metadata"]["uid"]:
            raise SystemExit(_JOB_IS_GONE)
        self._root, self._progress, request = root, progress_of(root), _request_of(root)
        self._progress.replicas = self._progress.replicas or {role.name: role.replicas for role in self._layout.roles}
        runs, progress, patch = self._observe(pods, request, now), self._progress, Object()

        is_new = progress.phase is Phase.WAITING and not progress.attempt and progress.starting_since is None
        if not roots.is_halted(root) and (is_new or (request and progress.phase is Phase.DONE)):
            # Until now, the root's own deadline has stood in for the starting timeout.
            request, patch = None, annotate({keys.INTERRUPTED: None}) | {"spec": {"activeDeadlineSeconds": None}}
            if is_new or progress.verdict is State.SUSPENDED:
                progress = replace(lifecycle.start(progress, now), obstacle=None)
        elif request is State.SUSPENDED and keys.INTERRUPTED not in annotations_of(root):
            patch = annotate({keys.INTERRUPTED: "true"})

        observed = Observed(runs, request=request, error=self._error)
        progress, actions, wake_at = lifecycle.step(self._config.policy, progress, observed, now)
        if progress.cause is Cause.STARTING_TIMEOUT and not progress.obstacle:
            progress.obstacle = next(self._pending_reasons(), None)
        self._save(progress, patch)
        self.wake_at = min(wake_at or float("inf"), now + _IDLE_SECONDS)
        self._carry_out(actions)

        if progress.phase is not Phase.DONE or roots.is_halted(root):
            return None
        if request:  # Nothing of the suspended attempt runs any more, so the next step resumes the job.
            self.wake_at = now
            return None
        self._finish(runs)
        return progress.verdict

    def _observe(self, pods: list[Object], request: State | None, now: float) -> list[PodRun]:
        """Return every run, and remember those whose pods are going or gone."""
        self._pods, progress = {name_of(pod): pod for pod in pods}, self._progress
        runs = driver_made_runs(pods, self._layout)
        if request:
            runs = [as_stopped(run) for run in runs]
        remembered = {run.pod for run in progress.deleted_runs}
        going = [run for run in runs if run.pod not in remembered and run.cause in POD_LOSSES]
        for run in going[:MAX_SAVED_LOGS]:
            saver = threading.Thread(target=self._save_log, args=(self._pods[str(run.pod)],), daemon=True)
            self._log_savers.append(saver)
            saver.start()
        self._uncreated = {name: run for name, run in self._uncreated.items() if name not in self._pods}
        known = {*remembered, *self._pods, *self._uncreated}
        is_ending = bool(request or progress.verdict)
        gone = [self._vanished(run, is_ending, now) for run in self._released_runs() if run.pod not in known]
        # Those stay in memory until the saved progress has them, which may fail or may have no room.
        self._last_seen = {str(run.pod): run for run in (*gone, *runs)}
        progress.deleted_runs = with_deleted(progress.deleted_runs, [*going, *gone])
        return with_remembered([*runs, *gone, *self._uncreated.values()], progress.deleted_runs)

    def _released_runs(self) -> Iterator[PodRun]:
        """Yield a blank run for each pod that has been allowed to start in this attempt."""
        progress = self._progress
        for role, index in self._layout.replicas():
            if progress.is_released(role.name, index):
                restarts = progress.restarts.get(replica_name(role.name, index), 0)
                run = PodRun(role.name, index, progress.attempt, restarts, serves=role.serves)
                yield replace(run, pod=self._pod_name(run))

    def _vanished(self, blank: PodRun, is_ending: bool, now: float) -> PodRun:
        """Return what became of a released run that has no pod. `blank` stands in if this driver never saw it."""
        run = self._last_seen.get(str(blank.pod), blank)
        if run.state.finished:
            return replace(run, live=False)
        run = replace(run, live=False, held=False)
        if not is_ending:
            return replace(run, state=State.FAILED, cause=Cause.DELETED, ended_at=now)
        never_ran = blank.pod in self._last_seen and not run.node  # `stop_pod` deletes a pod that has no node.
        return replace(run, state=State.STOPPED, cause=None if never_ran else Cause.DELETED, ended_at=now)

    def _pending_reasons(self) -> Iterator[Reason]:
        for name, run in self._last_seen.items():
            if name in self._pods and (reason := pending_reason(self._pods[name])):
                yield reason.about(run.name)

    def _save(self, progress: Progress, patch: Object | None = None) -> None:
        encoded, patch = encode(progress), patch or {}
        if patch or encoded != annotations_of(self._root).get(keys.PROGRESS):
            notes = annotations_of(patch) if patch else {}
            if not (root := self._api.patch(self._root, patch | annotate({**notes, keys.PROGRESS: encoded}))):
                raise SystemExit(_JOB_IS_GONE)
            self._root = root
        self._progress = progress

    def _carry_out(self, actions: list[Action]) -> None:
        def runs(kind: type[CreateRun | StartRun | StopRun]) -> list[ReplicaRun]:
            return [action.run for action in actions if isinstance(action, kind)]

        in_parallel(self._stop, runs(StopRun))
        obstacle = self._progress.obstacle if self._progress.verdict else None
        try:
            in_parallel(self._start, runs(StartRun))
            in_parallel(self._create, runs(CreateRun)[:_BATCH])
        except _RefusedError as refusal:
            obstacle, self.wake_at = refusal.reason, min(self.wake_at, self._clock() + _REFUSED_SECONDS)
            for run in self._uncreated.values():  # These have not run, so the next driver must not count them as lost.
                self._progress.due[run.name] = 0
            if refusal.is_final:
                self._error, self.wake_at = Cause.REJECTED, _AT_ONCE
        self._save(replace(self._progress, obstacle=obstacle))

    def _create(self, run: ReplicaRun) -> None:
        pod = self._pod(run)
        if pod["spec"].get("nodeName"):  # Kubernetes allows no gate on a pod that names its node.
            held = PodRun(run.role, run.index, run.attempt, run.restarts, held=True, live=True, pod=name_of(pod))
            self._uncreated[name_of(pod)], self.wake_at = held, _AT_ONCE
        else:
            pod["spec"].setdefault("schedulingGates", []).append({"name": keys.START_GATE})
            self._create_pod(pod)

    def _start(self, run: ReplicaRun) -> None:
        if pod := self._pods.get(self._pod_name(run)):
            others = [gate for gate in pod["spec"]["schedulingGates"] if gate["name"] != keys.START_GATE]
            with _refusals(final=()):
                self._api.patch(pod, {"spec": {"schedulingGates": others or None}})
        else:
            self._create_pod(self._pod(run))
            del self._uncreated[self._pod_name(run)]

    def _stop(self, run: ReplicaRun) -> None:
        if pod := self._pods.get(name := self._pod_name(run)):
            stop_pod(self._api, pod, self._last_seen[name])
        else:
            self._last_seen[name], self.wake_at = self._uncreated.pop(name), _AT_ONCE

    def _create_pod(self, pod: Object) -> None:
        with _refusals(final=(400, 422)):  # A quota or a policy may yet change, but a pod that is invalid stays so.
            self._api.create(pod)

    def _pod_name(self, run: ReplicaRun) -> str:
        return f"{self._config.id}-{run.name}-a{run.attempt}" + (f"-r{run.restarts}" if run.restarts else "")

    def _pod(self, run: ReplicaRun) -> Object:
        pod = self._config.pod(run.role, run.index)
        pod["metadata"] |= {"name": self._pod_name(run), "ownerReferences": [self._owner]}
        numbers = {
            keys.ATTEMPT: run.attempt,
            keys.RESTARTS: run.restarts,
            keys.INDEX: run.index,
            keys.OPERATOR_INDEX: run.index,
        }
        pod["metadata"]["labels"] |= {label: str(number) for label, number in numbers.items()}
        # Each attempt has host names of its own, since DNS caches would go on giving the last one's addresses.
        pod["spec"]["hostname"] = f"a{run.attempt}-{run.name}"
        if seconds := self._config.policy.running_timeout:
            pod["spec"].setdefault("activeDeadlineSeconds", int(seconds + _POD_DEADLINE_MARGIN))
        return pod

    def _save_log(self, pod: Object) -> None:
        saver = LogSaver(self._api, self._layout, pod)
        saver.read()
        saver.follow(self._layout.grace + 5)
        saver.save()

    def _finish(self, runs: Iterable[PodRun]) -> None:
        """Delete the pods that the clean policy names. Those of a job that failed stay, since they explain it."""
        for thread in self._log_savers:
            thread.join(5)
        states = (
            _STATES_TO_CLEAN.get(self._config.clean_policy, ()) if self._progress.verdict is State.SUCCEEDED else ()
        )
        cleaned = [run for run in runs if run.state in states and run.pod in self._pods]
        pods = [self._pods[str(run.pod)] for run in cleaned]
        for pod in pods[:MAX_SAVED_LOGS]:
            saver = LogSaver(self._api, self._layout, pod)
            saver.read()
            saver.save()
        self._save(replace(self._progress, deleted_runs=with_deleted(self._progress.deleted_runs, cleaned)))
        in_parallel(self._api.delete, pods)


class _RefusedError(Exception):
    def __init__(self, reason: Reason, is_final: bool) -> None:
        self.reason, self.is_final = reason, is_final


@contextmanager
def _refusals(final: tuple[int, ...]) -> Iterator[None]:
    """Raise `_RefusedError` if the API server refuses a request. `final` has the status codes that fail the job."""
    try:
        yield
    except ApiError as error:
        if error.code not in (400, 403, 422):
            raise
        raise _RefusedError(Reason.of(Code.POD_REFUSED, message=error.message), error.code in final) from None


def _request_of(root: Object) -> State | None:
    if roots.is_stopped(root):
        return State.STOPPED
    return State.SUSPENDED if roots.is_suspended(root) or keys.INTERRUPTED in annotations_of(root) else None


def run(api: Api, config: DriverConfig) -> int:
    """Step until the job has ended or this pod is told to, and return the exit code."""
    driver = Driver(api, config)
    watch, terminated = Watch(api, {PODS: driver.selector}), False

    def on_sigterm(*_: object) -> None:
        nonlocal terminated
        terminated = True
        threading.Thread(target=watch.wake).start()  # This handler may have interrupted the holder of its lock.

    signal.signal(signal.SIGTERM, on_sigterm)
    while True:
        # A stop or a suspension also ends this pod, so one whole step follows the signal, to stop the replicas.
        is_last, began = terminated, time.monotonic()
        try:
            if result := driver.step():
                return 0 if result is State.SUCCEEDED else JOB_FAILED
            time.sleep(min(0.1, time.monotonic() - began))
        except BackendError as error:
            if isinstance(error, ApiError) and error.code == 403:
                raise
            print(error, flush=True)  # The replicas can outlast an API server that is away.
            driver.wake_at = _AT_ONCE
            time.sleep(2)
        if is_last:
            return 128 + signal.SIGTERM
        watch.wait(driver.wake_at - time.time())


def main() -> int:
    access = InCluster()
    try:
        return run(Api(access, access.namespace), decode(DriverConfig, json.loads(Path(sys.argv[1]).read_bytes())))
    except BackendError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    sys.exit(main())
