"""Read a job's logs once, or follow them until the job has finished."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.logs.job_logs import JobLogs, StoredLogs, as_log_lines
from oarlock.backends.kubernetes.observe.inventory import Inventory
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.status import Snapshot
from oarlock.backends.protocols import LogQuery
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote, spelling_hint
from oarlock.job.status import LogLine
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import labels_of


class KubernetesLogs:
    def __init__(
        self,
        inventory: Inventory,
        snapshots: Callable[[str], Iterator[Snapshot]],
        open_claim: Callable[[JobObjects], AbstractContextManager[StoredLogs]],
    ) -> None:
        self._inventory, self._snapshots, self._open_claim = inventory, snapshots, open_claim

    def read(self, name: str, query: LogQuery) -> Iterator[LogLine]:
        api, objects = self._inventory.api, self._inventory.find(name)
        observed = modes.observe(objects)
        check_container(objects, query.container)
        if query.follow and (not observed.is_over or observed.has_live_pods):
            yield from _Follower(api, query, self._snapshots(name)).lines()
            return
        logs = JobLogs(api, objects, observed)
        for attempt in range(query.attempt, max(observed.attempt if query.follow else 0, query.attempt) + 1):
            yield from logs.read(query._replace(attempt=attempt), lambda: self._open_claim(objects))

    def last_lines(self, name: str, replicas: Sequence[str], count: int) -> dict[str, list[LogLine]]:
        objects = self._inventory.find(name, past_pods=False)
        return JobLogs(self._inventory.api, objects, modes.observe(objects)).last_lines(replicas, count)


def check_container(objects: JobObjects, container: str | None) -> None:
    specs = (pod["spec"] for pod in objects.pods if labels_of(pod).get(keys.PART, "replica") == "replica")
    names = {each["name"]: None for spec in specs for each in (*spec["containers"], *spec.get("initContainers", ()))}
    if container and container not in names:
        hint = spelling_hint(container, names) if names else "It has no pods now."
        raise InvalidInputError(f"container: {objects.name} has none named {quote(container)}. {hint}")


class _Follower:
    """Follows each replica on a thread of its own, from one pod to the next, until the job has finished."""

    def __init__(self, api: Api, query: LogQuery, snapshots: Iterator[Snapshot]) -> None:
        self._api, self._query, self._snapshots = api, query, snapshots
        self._now = self._first = next(snapshots)
        self._news = threading.Condition()
        self._lines: queue.Queue[LogLine | BaseException | None] = queue.Queue(10_000)
        self._closed = False

    def lines(self) -> Iterator[LogLine]:
        self._start(self._observe)
        try:
            while (item := self._lines.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
        finally:
            with self._news:
                self._closed = True
                self._news.notify_all()

    def _start(self, task: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                task()
            except Exception as error:
                self._put(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _put(self, item: LogLine | BaseException | None) -> bool:
        while not self._closed:
            try:
                self._lines.put(item, timeout=1)
            except queue.Full:
                continue
            return True
        return False

    def _observe(self) -> None:
        """Give each replica a thread, and wake them at each new snapshot. End the stream once all have finished."""
        threads: dict[str, threading.Thread] = {}
        while not self._closed:
            for replica in self._query.followed(self._now.status):
                threads[replica] = threads.get(replica) or self._start(partial(self._follow, replica, self._now))
            if self._now.status.state.finished:
                break
            snapshot = next(self._snapshots)
            with self._news:
                self._now = snapshot
                self._news.notify_all()
        for thread in threads.values():
            thread.join()
        self._put(None)

    def _follow(self, replica: str, now: Snapshot) -> None:
        """Read only the attempts that had this replica. For any other, its log would be reported as lost."""
        query, done = self._query, set[tuple[int, str | None]]()
        first = last = query.attempt if now is self._first else now.observed.attempt
        while not self._closed:
            objects, observed, status = now
            logs = JobLogs(self._api, objects, observed)
            if any(each.name == replica for each in status.replicas):
                last = observed.attempt
            for run in (run for attempt in range(first, last + 1) for run in logs.runs(replica, attempt)):
                # The key has the uid, since an operator gives a new pod the old one's name.
                key = (run.attempt, logs.uid(run))
                if key in done or (any(each[0] == run.attempt for each in done) and not logs.uid(run)):
                    continue
                done.add(key)
                timed = logs.of_run(run, query if now is self._first else query._replace(tail=None), follow=True)
                if not all(map(self._put, as_log_lines(timed, replica, run.attempt, query))):
                    return
            if status.state.finished:
                return
            with self._news:
                while self._now is now and not self._closed:
                    self._news.wait()
                now = self._now
