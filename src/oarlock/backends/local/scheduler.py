"""The one process that runs all local groups: `python -m oarlock.backends.local.scheduler STATE LOCK`.

It inherits a lock, as the descriptor LOCK, by which commands know that it is alive. All that it knows is in the store.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import oarlock.backends.local.loaded_early  # noqa: F401
from oarlock.backends.local.groups import advance_group, runner_of
from oarlock.backends.local.state.group_table import GroupTable
from oarlock.backends.local.state.store import Store
from oarlock.backends.local.supervisor import recovery
from oarlock.core.errors import JobNotFoundError, OarlockError
from oarlock.core.groups import ObservedGroup

_POLL_SECONDS = 1.0  # The groups may have changed by then, and so may the clock.


class Scheduler:
    def __init__(self, store: Store) -> None:
        self._store, self._table = store, GroupTable(store)
        self._workers: dict[str, threading.Thread] = {}  # Stopping or deleting one group's child holds up no other.
        self._last_error = ""

    def poll(self) -> float | None:
        """Advance each group that has something to do. Return when to poll again, or None if nothing is left."""
        now, wake_times = time.time(), list[float]()
        self._workers = {name: worker for name, worker in self._workers.items() if worker.is_alive()}
        for group in self._table.all():
            children = runner_of(self._store, group).children()
            step = group.step(ObservedGroup(children), now)  # The worker steps again once it holds the lock.
            if (step.actions or step.group != group) and group.name not in self._workers:
                self._workers[group.name] = threading.Thread(target=self._advance, args=(group.name,))
                self._workers[group.name].start()
            if step.wake_at or step.awaits_children or group.is_active(now):
                wake_times.append(step.wake_at or now + _POLL_SECONDS)
        return min([now + _POLL_SECONDS, *wake_times]) if wake_times or self._workers else None

    def _advance(self, name: str) -> None:
        try:
            with suppress(JobNotFoundError):
                advance_group(self._store, name)
        except (OarlockError, OSError) as error:  # The disk may be full, for one. The next poll tries again.
            if (message := f"{name}: {error}") != self._last_error:
                self._last_error = message
                with suppress(OSError):
                    print(time.strftime("%F %T"), message, flush=True)


def main() -> None:
    # A shell makes its background commands ignore these signals, and the children would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    store, lock = Store(Path(sys.argv[1])), int(sys.argv[2])
    scheduler = Scheduler(store)
    while os.fstat(lock).st_nlink:  # With no link left, the state folder has been removed.
        if (wake_at := scheduler.poll()) is None:
            os.close(lock)
            recovery.revive_scheduler(store)  # A group may have been created since the last poll.
            return
        time.sleep(max(wake_at - time.time(), 0))


if __name__ == "__main__":
    main()
