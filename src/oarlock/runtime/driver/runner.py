"""One step of the driver: observe, decide, save and act."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from oarlock.core import lifecycle
from oarlock.core.job_state import Phase, ReplicaRun, replica_state
from oarlock.core.lifecycle import Action, CreateRun, EndAttempt, Observed, StartRun, StopRun
from oarlock.core.records import encode
from oarlock.core.states import Cause, State
from oarlock.runtime.driver.leadership import Leadership
from oarlock.runtime.driver.log_keeper import LogKeeper
from oarlock.runtime.driver.observer import Observer
from oarlock.runtime.driver.pod_cache import PodCache
from oarlock.runtime.driver.queueing import Group, PodQueue
from oarlock.runtime.driver.replica_pods import RefusedError, ReplicaPods
from oarlock.runtime.driver.stall_watch import StallWatch
from oarlock.runtime.kubernetes import history, keys, roots, saved_results, saved_software
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, JOBS, Object, annotate, annotations_of
from oarlock.runtime.kubernetes.pods import remove_pod, stop_pod
from oarlock.runtime.kubernetes.records import AttemptBlame, DriverConfig, PodRun, Progress, layout_of, progress_of

if TYPE_CHECKING:
    from oarlock.runtime.driver.notifier import Notifier

AT_ONCE = 0.0
"""As a time to wake at, this has always passed."""

_BATCH = 250  # At most this many pods are created in one step.
_IDLE_SECONDS, _REFUSED_SECONDS, _SUBMITTING_SECONDS = 15, 3, 0.5
_MAX_AVOIDED_NODES = 20
_STATES_TO_CLEAN = {"Running": (State.STOPPED,), "All": (State.STOPPED, State.SUCCEEDED)}


class JobGone(SystemExit):
    def __init__(self) -> None:
        super().__init__("The job is being deleted.")


class SupersededError(Exception):
    """A newer driver is in charge."""


class Driver:
    def __init__(self, api: Api, config: DriverConfig, pod: str, clock: Callable[[], float] = time.time) -> None:
        """`pod` is the name of the driver's own pod."""
        self._api, self._config, self._clock = api, config, clock
        root, config_map = api.get(JOBS, config.name), api.get(CONFIG_MAPS, config.id)
        if root is None or config_map is None:
            raise JobGone
        self._root, self._layout, self._progress = root, layout_of(root), progress_of(root)
        self._queue = PodQueue(self._layout.queue or roots.queue_of(root), config.id)
        self._policy = config.policy._replace(is_queued=bool(self._queue.name))
        self.leadership, self.logs = Leadership(api, config.id, pod), LogKeeper(api, self._layout)
        self.cache = PodCache(api, f"{keys.ID}={config.id},{keys.PART}=replica")
        self._observer = Observer(config, self._layout, self.cache)
        self._pods = ReplicaPods(api, config, config_map, self.cache)
        self._stalls = StallWatch(api, self._layout, self._policy.stall_timeout)
        self._error: Cause | None = None
        self.wake_at = AT_ONCE
        self.notifier: Notifier | None = None
        """Only a job with --notify has one."""

    def take_charge(self) -> None:
        """The pods are listed afterwards, so that they include all that the last driver has released."""
        self._read_root()
        self._observer.follows_a_loss = self.leadership.follows_a_loss
        self.cache.list_all()

    @property
    def is_halting(self) -> bool:
        """Whether the job was stopped or suspended, and the end of its attempt is yet to be recorded."""
        return roots.is_halted(self._root) and self._progress.phase is not Phase.DONE

    def step(self) -> State | None:
        """Observe, decide, save and act, once. Return SUCCEEDED or FAILED when the driver's work is done."""
        now = self._clock()
        self._observer.look()
        # The root is read last. A client marks it before it ends any pod, so no such pod is taken for a failure.
        root = self._read_root()
        if keys.SUBMITTING in annotations_of(root):  # A queue may admit the root before its submitter has released it.
            self.wake_at = now + _SUBMITTING_SECONDS
            return None
        progress, request, patch = progress_of(root), _request_of(root), Object()
        progress = self._resized(progress, root)
        runs, pods = self._observer.runs(progress, request, now), self._observer.pods
        self.logs.follow_going_pods(runs, pods)
        progress.ended_runs = history.with_runs(progress.ended_runs, runs)

        is_new = progress.phase is Phase.WAITING and not progress.attempt and progress.starting_since is None
        if not roots.is_halted(root) and (is_new or (request and progress.phase is Phase.DONE)):
            # Until now, the root's own deadline has stood in for the starting timeout.
            request, patch = None, annotate({keys.INTERRUPTED: None}) | {"spec": {"activeDeadlineSeconds": None}}
            if is_new or progress.verdict is State.SUSPENDED:
                progress = replace(lifecycle.start(progress, now), obstacle=None, avoided_nodes=[])
        elif request is State.SUSPENDED and keys.INTERRUPTED not in annotations_of(root):
            patch = annotate({keys.INTERRUPTED: "true"})

        if refusal := self._queue.refusal(pods):
            self._error, progress.obstacle = Cause.REJECTED, refusal
        admitted, last_output = self._queue.has_admitted(pods), self._stalls.last_output(runs, pods, now)
        observed = Observed(runs, request=request, error=self._error, admitted=admitted, last_output=last_output)
        progress, actions, wake_at = lifecycle.step(self._policy, progress, observed, now)
        if progress.cause is Cause.STARTING_TIMEOUT and not progress.obstacle:
            progress.obstacle = self._queue.waiting(pods) or next(self._observer.pending_reasons(), None)
        self._record(progress, runs, has_ended=any(isinstance(action, EndAttempt) for action in actions))
        self._save(progress, patch)
        self.wake_at = min(wake_at or float("inf"), now + _IDLE_SECONDS, self._stalls.next_look)
        self._carry_out(actions, runs)

        return self._conclude(root, request, runs, now)

    def _resized(self, progress: Progress, root: Object) -> Progress:
        """Give the progress, and the layout that the driver's parts share, the size that the job is to have now."""
        self._layout.roles = layout_of(root).roles
        progress.replicas = progress.replicas or {role.name: role.replicas for role in self._layout.roles}
        for role in (role for role in self._layout.roles if role.replicas != progress.replicas[role.name]):
            progress = lifecycle.resize(progress, role.name, role.replicas)
        return progress

    def _conclude(self, root: Object, request: State | None, runs: list[PodRun], now: float) -> State | None:
        """End a step. Return the verdict if the driver's work is done."""
        progress = self._progress
        if roots.is_stopped(root):  # It is sent while the replicas end, so that `stop` need not wait for both in turn.
            self.announce_stop()
        if progress.phase is not Phase.DONE or roots.is_halted(root):
            return None
        if request:  # Nothing of the suspended attempt runs any more, so the next step resumes the job.
            self.wake_at = now
            return None
        if self.notifier:
            self.notifier.read_log(root, self._latest(runs), self._observer.pods)
        self._finish(runs)
        return self._announce_verdict(runs) if self.notifier else progress.verdict

    def announce_stop(self) -> None:
        """Begin the notification of a job that was stopped or deleted. A success stands, as it does in its status."""
        if self.notifier:
            root, progress, latest = self._root, self._progress, self._latest(list(self._observer.last_seen.values()))
            state = State.SUCCEEDED if progress.verdict is State.SUCCEEDED else State.STOPPED
            self.notifier.read_log(root, latest, self._observer.pods)
            ended_at = float(annotations_of(root).get(keys.STOPPED, self._clock()))
            self.notifier.send(root, progress, latest, state, ended_at)

    def _announce_verdict(self, runs: list[PodRun]) -> State | None:
        """Begin the notification, and return the verdict unless a request has come in between.

        The root Job ends only with this driver, so clients are told first that they need not wait for that.
        """
        progress, root = self._progress, self._read_root()
        assert self.notifier and progress.verdict
        if roots.is_halted(root):
            self.wake_at = AT_ONCE
            return None
        ended_at = annotations_of(root).get(keys.ENDED, f"{self._clock():.3f}")
        self._save(progress, annotate({keys.ENDED: ended_at}))
        self.notifier.send(self._root, progress, self._latest(runs), progress.verdict, float(ended_at))
        return progress.verdict

    def _latest(self, runs: list[PodRun]) -> list[PodRun]:
        """Return the last run of each replica in the latest attempt, in the order of the replicas."""
        in_order = sorted(runs, key=lambda run: run.restarts)
        last = {(run.role, run.index): run for run in in_order if run.attempt == self._progress.attempt}
        return [run for role, index in self._layout.replicas() if (run := last.get((role.name, index)))]

    def _read_root(self) -> Object:
        root = self._api.get(JOBS, self._config.name)
        if root is None or root["metadata"]["uid"] != self._root["metadata"]["uid"]:
            raise JobGone
        if not (ours := self.leadership.take(root)):
            raise SupersededError
        self._root = ours
        return ours

    def _record(self, progress: Progress, runs: list[PodRun], *, has_ended: bool) -> None:
        """Add to the progress how the current runs have ended, and once all have, why the attempt failed."""
        policies = {role.name: role.restart_policy for role in self._layout.roles}
        order = {role: at for at, role in enumerate(policies)}
        current = [
            run for run in runs if (run.attempt, run.restarts) == (progress.attempt, progress.restarts.get(run.name, 0))
        ]
        progress.outcomes = history.outcomes_of(current, self._layout)
        if not has_ended or any(each.attempt == progress.attempt for each in progress.blames):
            return
        current = [replace(run, state=replica_state(run, policies[run.role], progress)) for run in current]
        current.sort(key=lambda run: (order[run.role], run.index))
        ends = self.logs.save_attempt(current, self._observer.pods)
        if current and progress.phase is Phase.DONE and progress.verdict is not State.SUSPENDED:
            saved_software.keep(self._api, self._layout, self._observer.pods.get(str(current[0].pod)), is_final=True)
            if self._layout.evaluation:
                saved_results.keep(self._api, self._layout, current[0].pod)
        has_culprit = any(run.state is State.FAILED and run.ended_at for run in current)
        stalled_for = self._policy.stall_timeout if progress.has_stalled and current else None
        if progress.verdict is State.FAILED and not progress.cause and (has_culprit or stalled_for):
            blame = self.logs.explain(current, ends, self._observer.pods, stalled_for)
            progress.blames = history.with_blame(progress.blames, AttemptBlame(progress.attempt, blame))
            if blame.cause is Cause.HARDWARE and blame.node:
                progress.avoided_nodes = [*progress.avoided_nodes, blame.node][-_MAX_AVOIDED_NODES:]

    def _save(self, progress: Progress, patch: Object | None = None) -> None:
        """Raises `ApiError` with 409 if the root has changed since it was read, as when another driver took over."""
        encoded, patch = encode(progress), patch or {}
        if patch or encoded != annotations_of(self._root).get(keys.PROGRESS):
            patch |= annotate({**patch.get("metadata", {}).get("annotations", {}), keys.PROGRESS: encoded})
            patch["metadata"]["resourceVersion"] = self._root["metadata"]["resourceVersion"]
            if not (root := self._api.patch(self._root, patch)):
                raise JobGone
            self._root = root
        self._progress = progress

    def _carry_out(self, actions: list[Action], runs: list[PodRun]) -> None:
        def runs_to(kind: type[CreateRun | StartRun | StopRun]) -> list[ReplicaRun]:
            return [action.run for action in actions if isinstance(action, kind)]

        in_parallel(lambda pod: remove_pod(self._api, pod), self._observer.leftovers())
        in_parallel(self._stop, runs_to(StopRun))
        progress, new, refusal = self._progress, runs_to(CreateRun), None
        group_for = self._queue.groups(progress, runs, self._observer.pods)
        try:
            in_parallel(lambda run: self._create(run, group_for(run)), new[:_BATCH])
        except RefusedError as error:
            refusal = error
        if refusal or len(new) <= _BATCH:  # The pods of a large job are all created before any of them starts.
            try:
                in_parallel(self._start, runs_to(StartRun))
            except RefusedError as error:
                refusal = error
        obstacle = progress.obstacle if progress.verdict else None
        if refusal:
            obstacle, self.wake_at = refusal.reason, min(self.wake_at, self._clock() + _REFUSED_SECONDS)
            for run in self._observer.ungated.values():  # These have not run, so no driver may count them as lost.
                progress.due[run.name] = 0
            if refusal.is_final:
                self._error, self.wake_at = Cause.REJECTED, AT_ONCE
        self._save(replace(progress, obstacle=obstacle))

    def _create(self, run: ReplicaRun, group: Group | None) -> None:
        if self._pods.can_be_gated(run) or group:
            self._pods.create(run, self._progress.avoided_nodes, group)
        else:
            name = self._config.pod_name(run)
            held = PodRun(run.role, run.index, run.attempt, run.restarts, held=True, live=True, pod=name)
            self._observer.ungated[name], self.wake_at = held, AT_ONCE

    def _start(self, run: ReplicaRun) -> None:
        if pod := self._observer.pods.get(name := self._config.pod_name(run)):
            self._pods.start(pod)
        else:
            self._pods.create(run, [], None)
            del self._observer.ungated[name]

    def _stop(self, run: ReplicaRun) -> None:
        observer, name = self._observer, self._config.pod_name(run)
        if pod := observer.pods.get(name):
            self.cache.note(stop_pod(self._api, pod, observer.last_seen[name]))
        else:
            observer.last_seen[name], self.wake_at = observer.ungated.pop(name), AT_ONCE

    def _finish(self, runs: list[PodRun]) -> None:
        """Delete the pods that the clean policy names, and let the root end as the job has."""
        self.leadership.remove_stranded_drivers()
        if self._progress.verdict is not State.SUCCEEDED:  # Its pods stay, since they explain it.
            self._api.patch(self._root, {"spec": {"backoffLimit": 0}})
            return
        states, pods = _STATES_TO_CLEAN.get(self._config.clean_policy, ()), self._observer.pods
        in_parallel(self._api.delete, [pods[str(run.pod)] for run in runs if run.state in states and run.pod in pods])


def _request_of(root: Object) -> State | None:
    if roots.is_stopped(root):
        return State.STOPPED
    return State.SUSPENDED if roots.is_suspended(root) or keys.INTERRUPTED in annotations_of(root) else None
