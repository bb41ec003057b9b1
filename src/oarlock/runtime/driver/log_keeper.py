"""Save the ends of replicas' logs while their pods are still there, and read a failed attempt's cause from them."""

import threading
import time
from functools import partial

from oarlock.core import hangs
from oarlock.core.blame import Blame
from oarlock.core.states import State
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import Object
from oarlock.runtime.kubernetes.pods import POD_LOSSES, stacks_left_by
from oarlock.runtime.kubernetes.records import Layout, PodRun
from oarlock.runtime.kubernetes.saved_logs import (
    MAX_SAVED_LOGS,
    LogEnd,
    last_lines_of,
    read_log_ends,
    save_logs,
    saved_logs,
)


class LogKeeper:
    def __init__(self, api: Api, layout: Layout) -> None:
        self._api, self._layout = api, layout
        self._followers: dict[str, threading.Thread] = {}
        self._threads: list[threading.Thread] = []

    def follow_going_pods(self, runs: list[PodRun], pods: dict[str, Object]) -> None:
        """Follow the pods that are being taken away to their ends, since their logs go with them."""
        self._followers = {pod: thread for pod, thread in self._followers.items() if pod in pods}
        for name in (str(run.pod) for run in runs if run.cause in POD_LOSSES and run.pod in pods):
            if name not in self._followers and len(self._followers) < MAX_SAVED_LOGS:
                self._followers[name] = threading.Thread(target=self._follow, args=(pods[name],), daemon=True)
                self._followers[name].start()
                self._threads.append(self._followers[name])

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        self._threads = [thread for thread in self._threads if thread.is_alive()]

    def save_attempt(self, runs: list[PodRun], pods: dict[str, Object]) -> dict[str, bytes]:
        """Save the logs of an attempt that has ended, those of the first failures before others, and return them."""
        self.wait(5)
        failed = sorted((run for run in runs if run.state is State.FAILED), key=lambda run: run.ended_at or 0)
        # The pods of replicas that were stopped are the ones that the usual clean policy deletes.
        others = sorted(
            (run for run in runs if run.state is not State.FAILED), key=lambda run: run.state is not State.STOPPED
        )
        wanted = [pods[str(run.pod)] for run in (*failed, *others) if run.started_at and run.pod in pods]
        ends = read_log_ends(self._api, self._layout, wanted, {run.pod for run in failed})
        save_logs(self._api, self._layout, ends)
        return ends

    def explain(
        self, runs: list[PodRun], ends: dict[str, bytes], pods: dict[str, Object], stalled_for: float | None
    ) -> Blame:
        """Find the replica at fault among the last runs of an attempt, in the logs that `save_attempt` returned."""
        ends, by_name = saved_logs(self._api, self._layout) | ends, {run.name: run for run in runs}

        def tail(name: str) -> list[str]:
            return last_lines_of(by_name[name], ends)

        reports = partial(stacks_left_by, runs, pods, self._layout)
        if stalled_for:
            return hangs.explain_stall(runs, tail, reports(), stalled_for)
        return hangs.explain_failure(runs, tail, reports)

    def _follow(self, pod: Object) -> None:
        end = LogEnd(self._api, self._layout, pod).read()
        if content := end.content():  # The driver may be going too.
            save_logs(self._api, self._layout, {end.pod: content})
        end.follow(self._layout.grace + 5)
        if end.content() != content:
            save_logs(self._api, self._layout, {end.pod: end.content()})
