"""The one process that starts the runs of all local crons: `python -m oarlock.backends.local.scheduler STATE LOCK`.

It inherits a lock, as the descriptor LOCK, by which commands know that it lives. All that it knows is in the store.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from oarlock.backends.local import recovery
from oarlock.backends.local.crons import CronTable
from oarlock.backends.local.store import Store
from oarlock.core.cron import Cron
from oarlock.core.errors import JobNotFoundError, OarlockError

_LOOK_AGAIN = 1.0  # The crons may have changed by then, and so may the clock.


class Scheduler:
    def __init__(self, store: Store) -> None:
        self._store, self._table = store, CronTable(store)
        self._workers: dict[str, threading.Thread] = {}  # Stopping or deleting one cron's run holds up no other.
        self._complaint = ""

    def step(self) -> float | None:
        """Returns when to step again, if there is anything left to wait for."""
        now, moments = time.time(), list[float]()
        self._workers = {name: worker for name, worker in self._workers.items() if worker.is_alive()}
        for cron in self._table.all():
            runs, tick = self._table.runs(cron), None if cron.has_expired(now) else next(cron.ticks(cron.created), None)
            if cron.name not in self._workers and ((tick and tick <= now) or cron.to_delete(runs)):
                self._workers[cron.name] = threading.Thread(target=self._work, args=(cron,))
                self._workers[cron.name].start()
            if tick and tick > now:
                moments.append(tick)
            elif cron.is_live(now) or len(runs) > cron.history_limit:
                moments.append(now + _LOOK_AGAIN)
        return min([now + _LOOK_AGAIN, *moments]) if moments or self._workers else None

    def _work(self, cron: Cron) -> None:
        try:
            with suppress(JobNotFoundError):
                self._table.fire(cron.name)
                self._table.prune(cron)
        except (OarlockError, OSError) as error:  # Such as a full disk. The tick stays due.
            if (complaint := f"{cron.name}: {error}") != self._complaint:
                self._complaint = complaint
                with suppress(OSError):
                    print(time.strftime("%F %T"), complaint, flush=True)


def main() -> None:
    # A shell has its background commands ignore these, and so would runs.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    store, lock = Store(Path(sys.argv[1])), int(sys.argv[2])
    scheduler = Scheduler(store)
    while os.fstat(lock).st_nlink:  # Else the state folder has been removed.
        if (moment := scheduler.step()) is None:
            os.close(lock)
            recovery.revive_scheduler(store)  # For a cron that came since the last look.
            return
        time.sleep(max(moment - time.time(), 0))


if __name__ == "__main__":
    main()
