"""The driver: the one pod of a root Job, which creates the replicas' pods and applies the job rules to them.

It runs from a ConfigMap, on the standard library alone. All that it knows is in the cluster: it reads the pods
afresh at each step, and writes its `Progress` on the root, so another driver can take over at any moment.
"""

import copy
import json
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import CONFIG_MAPS, JOBS, PODS, Api, ApiError, Changes, Object, in_parallel
from oarlock.backends.kubernetes.common.ending import MOST_KEPT_PODS, LogKeeper, end_pod
from oarlock.backends.kubernetes.common.in_cluster import InCluster
from oarlock.backends.kubernetes.common.record import Progress, RoleLayout, Run
from oarlock.backends.kubernetes.common.runs import driven_runs, latest_runs, pod_waits_for, with_gone
from oarlock.core.errors import BackendError
from oarlock.rules.verdict import backoff, is_awaited, only_servers_left, restarts, verdict

_SETTLE = 2  # After a failure, for the replica that caused it to finish printing why.
_BATCH = 50
_IDLE = 15
_SPARE_SECONDS = 60  # By which a pod's own deadline, there in case the driver is lost, trails the job's.


class Driver:
    def __init__(self, api: Api, orders: dict[str, Any]) -> None:
        self._api, self._orders = api, orders
        root, holder = api.get(JOBS, orders["name"]), api.get(CONFIG_MAPS, orders["id"])
        if root is None or holder is None:
            raise SystemExit("The job is being deleted.")
        self._root, self._layout, self._progress = root, record.layout_of(root), record.progress_of(root)
        # A Job disowns pods that its selector does not match, so theirs is the ConfigMap, which the root owns.
        self._owner = record.owner_reference(holder, controller=True)
        self._selector = f"{record.ID}={self._layout.id},{record.PART}=replica"
        self._changes = Changes(api, {PODS: self._selector})
        self._saved = record.encode(self._progress)
        self._pods: dict[str | None, Object] = {}
        self._last_seen: dict[str, Run] = {}
        self._keepers: list[threading.Thread] = []
        self._told_to_end = False

    def run(self) -> int:
        signal.signal(signal.SIGTERM, self._on_sigterm)
        if record.INTERRUPTED in record.annotations(self._root) or not self._progress.attempt:
            self._start_afresh()
        while not self._told_to_end:
            began = time.monotonic()
            try:
                if self._step():
                    return 0 if self._progress.verdict == "SUCCEEDED" else record.JOB_FAILED
                self._save()
                self._changes.wait(self._next_moment() - time.time())
            except BackendError as error:
                if isinstance(error, ApiError) and error.code == 403:
                    raise
                print(error, flush=True)  # The replicas can outlast an API server that is away.
                time.sleep(2)
            time.sleep(min(0.1, time.monotonic() - began))
        self._hand_over()
        return 128 + signal.SIGTERM

    def _on_sigterm(self, *_: object) -> None:
        self._told_to_end = True
        threading.Thread(target=self._changes.wake).start()  # Not here: the event's lock may be held.

    def _start_afresh(self) -> None:
        while self._end_pods(self._observe()):
            self._changes.wait(2)
        self._progress.starting_since, self._progress.running_since = time.time(), None
        self._begin_attempt()
        self._saved = record.encode(self._progress)
        changes = record.annotate({record.INTERRUPTED: None, record.PROGRESS: self._saved})
        # Until now the root's own deadline has stood in for the starting timeout.
        self._api.patch(self._root, {**changes, "spec": {"activeDeadlineSeconds": None}})

    def _hand_over(self) -> None:
        """Where the root is suspended, the replicas must not run on. Otherwise another driver follows."""
        root = self._api.get(JOBS, self._orders["name"])
        if root and root["spec"].get("suspend"):
            self._api.patch(self._root, record.annotate({record.INTERRUPTED: "true"}))
        if root and record.is_halted(root):
            self._end_pods(self._observe())

    def _begin_attempt(self) -> None:
        old = self._progress
        kept = {
            key: getattr(old, key)
            for key in ("failed", "failures", "started", "gone", "starting_since", "running_since")
        }
        self._progress, self._last_seen = Progress(attempt=old.attempt + 1, **kept), {}

    def _step(self) -> bool:
        """Returns whether the job has finished."""
        if (retry_at := self._progress.retry_at) and not self._progress.cause:
            if time.time() < retry_at and not self._time_out():
                return False
            if not self._progress.cause:
                self._begin_attempt()
        progress, runs = self._progress, self._observe()
        if not progress.verdict and not self._time_out():
            self._restart(runs)
            self._decide(self._latest(runs))
        if not progress.verdict:
            self._create_pods(self._latest(runs))
            return False
        self._save()  # Before pods are ended, which would change what another driver makes of them.
        waiting = any(map(is_awaited, self._latest(runs))) and time.time() < (progress.end_by or 0)
        return not waiting and not self._told_to_end and not self._end_pods(runs) and self._conclude(runs)

    def _observe(self) -> list[Run]:
        pods = self._api.list(PODS, self._selector)
        self._pods = {pod["metadata"]["name"]: pod for pod in pods}
        progress, runs = self._progress, driven_runs(pods, self._layout)
        known = {run.pod for run in progress.gone}
        leaving = [run for run in runs if run.pod not in known and run.cause in record.INTERRUPTIONS]
        for run in leaving[:MOST_KEPT_PODS]:
            self._keepers.append(threading.Thread(target=self._keep_log, args=(self._pods[run.pod],), daemon=True))
            self._keepers[-1].start()
        for role, index in self._in_order()[: progress.created]:
            name = self._pod_name(role, index)
            if name not in self._pods and name not in known and f"{role.name}-{index}" not in progress.due:
                leaving.append(self._vanished(role, index))
        self._last_seen = {str(run.pod): run for run in runs}
        progress.remember(copy.deepcopy(leaving))
        return with_gone(runs, progress)

    def _vanished(self, role: RoleLayout, index: int) -> Run:
        name, progress = self._pod_name(role, index), self._progress
        blank = Run(role.name, index, progress.attempt, progress.restarts.get(f"{role.name}-{index}", 0), role.serves)
        run = self._last_seen.get(name, blank)
        if run.state in ("PENDING", "RUNNING"):
            was_withdrawn = progress.verdict and run is not blank and not run.node  # By `end_pod`, so it never ran.
            run.state, run.cause = "STOPPED" if progress.verdict else "FAILED", None if was_withdrawn else "Deleted"
            run.pod, run.ended = name, time.time()
        return run

    def _keep_log(self, pod: Object) -> None:
        keeper = LogKeeper(self._api, self._layout, pod)
        keeper.read()
        keeper.follow(self._layout.grace + 5)
        keeper.save()

    def _latest(self, runs: list[Run]) -> list[Run]:
        return latest_runs(runs, self._layout, self._progress.attempt, self._progress.restarts)

    def _deadline(self) -> tuple[float, str] | None:
        """The next that is to pass, and its cause."""
        progress, deadlines = self._progress, []
        if (seconds := self._orders["starting_timeout"]) and progress.starting_since:
            deadlines.append((progress.starting_since + seconds, "StartingTimeout"))
        if (seconds := self._orders["running_timeout"]) and progress.running_since:
            deadlines.append((progress.running_since + seconds, "RunningTimeout"))
        return min(deadlines, default=None)

    def _time_out(self) -> bool:
        progress = self._progress
        if (deadline := self._deadline()) and time.time() >= deadline[0]:
            progress.verdict, progress.cause, progress.end_by = "FAILED", deadline[1], None
            waits = (
                f"{run.name} {why}" for run in self._last_seen.values() if (why := pod_waits_for(self._pods[run.pod]))
            )
            progress.refusal = progress.refusal or next(waits, "")
        return progress.cause is not None

    def _restart(self, runs: list[Run]) -> None:
        progress, policies = self._progress, {role.name: role.restart_policy for role in self._layout.roles}
        for run in self._latest(runs):
            code = 128 + signal.SIGKILL if run.cause else run.code or 0  # Ended from outside, whatever it exited with.
            if run.state not in ("SUCCEEDED", "FAILED") or not restarts(policies[run.role], code):
                continue
            if sum(progress.restarts.values()) < self._orders["backoff_limit"]:
                progress.due[run.name] = time.time() + backoff(run.restarts)
                progress.restarts[run.name] = run.restarts + 1

    def _decide(self, latest: list[Run]) -> None:
        progress, now, patience = self._progress, time.time(), self._orders["finish_timeout"]
        quorum = self._orders["quorum"]
        if not progress.running_since and any(run.started for run in latest):
            progress.running_since, progress.started = now, progress.started or now
        if sum(not run.started for run in latest) <= self._orders["may_be_missing"]:
            progress.starting_since = None
        if result := verdict(latest, self._orders["success"], quorum):
            progress.verdict, progress.end_by = result, now + (patience if result == "SUCCEEDED" else _SETTLE)
            progress.end_by = min(progress.end_by, (self._deadline() or [progress.end_by])[0])
        elif only_servers_left(latest):
            progress.end_by = progress.end_by or now + patience
            progress.verdict = "SUCCEEDED" if now >= progress.end_by else None

    def _in_order(self) -> list[tuple[RoleLayout, int]]:
        sequence = [*self._orders["sequence"], *(role.name for role in self._layout.roles)]
        return sorted(self._layout.replicas(), key=lambda replica: sequence.index(replica[0].name))

    def _create_pods(self, latest: list[Run]) -> None:
        progress, order, by_name = self._progress, self._in_order(), {run.name: run for run in latest}
        starting = {run.role for run in latest if not run.started and run.role in self._orders["sequence"]}
        batch = order[progress.created : progress.created + _BATCH]
        for at, (role, _) in enumerate(order[: progress.created + _BATCH]):
            if at and order[at - 1][0] != role and order[at - 1][0].name in starting:
                batch = batch[: max(at - progress.created, 0)]
                break
        due = [
            (role, index)
            for role, index in order
            if progress.due.get(name := f"{role.name}-{index}", float("inf")) <= time.time() and not by_name[name].live
        ]
        self._save()
        try:
            in_parallel(lambda replica: self._api.create(self._pod(*replica)), [*batch, *due])
        except ApiError as error:
            if error.code not in (400, 403, 422):
                raise
            progress.refusal = error.message
            if error.code != 403:  # A quota or a policy may yet change. A pod that is invalid stays so.
                progress.verdict, progress.cause = "FAILED", "Rejected"
                self._changes.wake()
            return
        progress.created, progress.refusal = progress.created + len(batch), ""
        for role, index in due:
            del progress.due[f"{role.name}-{index}"]

    def _pod_name(self, role: RoleLayout, index: int) -> str:
        again = self._progress.restarts.get(f"{role.name}-{index}")
        return f"{self._layout.id}-{role.name}-{index}-a{self._progress.attempt}" + (f"-r{again}" if again else "")

    def _pod(self, role: RoleLayout, index: int) -> Object:
        progress, pod = self._progress, copy.deepcopy(self._orders["templates"][role.name])
        again = progress.restarts.get(f"{role.name}-{index}", 0)
        pod["metadata"] |= {"name": self._pod_name(role, index), "ownerReferences": [self._owner]}
        pod["metadata"]["labels"] |= {
            record.ATTEMPT: str(progress.attempt),
            record.INDEX: str(index),
            record.TRY: str(again),
            record.OPERATOR_INDEX: str(index),
        }
        record.pick_values(pod, index)
        # Each attempt has host names of its own, since DNS caches would go on giving the last one's addresses.
        pod["spec"]["hostname"] = f"a{progress.attempt}-{role.name}-{index}"
        if seconds := self._orders["running_timeout"]:
            pod["spec"].setdefault("activeDeadlineSeconds", int(seconds + _SPARE_SECONDS))
        return {"apiVersion": "v1", "kind": "Pod", **pod}

    def _end_pods(self, runs: list[Run]) -> bool:
        """Returns whether any is still live."""
        live = [run for run in runs if run.live]
        in_parallel(lambda run: end_pod(self._api, self._pods[run.pod], run), live)
        return bool(live)

    def _conclude(self, runs: list[Run]) -> bool:
        progress = self._progress
        if progress.verdict == "FAILED" and progress.attempt not in progress.failed:
            progress.failed, progress.failures = [*progress.failed, progress.attempt][-10:], progress.failures + 1
        if progress.verdict == "FAILED" and not progress.cause and progress.failures <= self._orders["retry"]:
            progress.retry_at = time.time() + backoff(progress.failures - 1)
            return False
        for keeper in self._keepers:
            keeper.join(5)
        self._clean(runs)
        self._save()
        return True

    def _clean(self, runs: list[Run]) -> None:
        """Remove the pods that the policy names, but never those of a job that failed: they explain it."""
        states = {"Running": ("STOPPED",), "All": ("STOPPED", "SUCCEEDED")}.get(self._orders["clean"], ())
        doomed = [run for run in runs if run.state in states and run.pod in self._pods]
        if self._progress.verdict == "FAILED":
            return
        for run in doomed[:MOST_KEPT_PODS]:
            keeper = LogKeeper(self._api, self._layout, self._pods[run.pod])
            keeper.read()
            keeper.save()
        self._progress.remember(doomed)
        self._save()
        in_parallel(lambda run: self._api.delete(self._pods[run.pod]), doomed)

    def _next_moment(self) -> float:
        progress, now = self._progress, time.time()
        moments = [progress.end_by, progress.retry_at, *progress.due.values(), (self._deadline() or [None])[0]]
        return min([now + (3 if progress.refusal else _IDLE), *(max(each, now + 0.5) for each in moments if each)])

    def _save(self) -> None:
        if (encoded := record.encode(self._progress)) != self._saved:
            if (root := self._api.patch(self._root, record.annotate({record.PROGRESS: encoded}))) is None:
                raise SystemExit("The job is being deleted.")
            self._saved = encoded
            if record.is_halted(root):  # SIGTERM is on its way. Meanwhile, pods that end are no failure.
                self._on_sigterm()


def main() -> int:
    access = InCluster()
    try:
        return Driver(Api(access, access.namespace), json.loads(Path(sys.argv[1]).read_text())).run()
    except BackendError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    sys.exit(main())
