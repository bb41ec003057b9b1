"""The driver's process: `python -m oarlock.runtime.driver CONFIG [NOTIFY]`, with its pod's name in OARLOCK_POD.

NOTIFY is a JSON file with the URL to notify and the job's metric patterns.
"""

import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from oarlock.core.errors import BackendError
from oarlock.core.records import decode
from oarlock.core.states import State
from oarlock.runtime.driver.runner import AT_ONCE, Driver, JobGone, SupersededError
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.in_cluster import InCluster
from oarlock.runtime.kubernetes.records import JOB_FAILED, DriverConfig

_DRAIN_SECONDS = 15  # A drain that takes the driver may be about to take replicas too, whose logs it then saves.
_TERMINATED = 128 + signal.SIGTERM


class DriverProcess:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._is_terminated = driver, False
        self._watcher = threading.Thread(target=driver.cache.watch, daemon=True)
        self._leave_at: float | None = None

    def run(self) -> int:
        """Step until the job has ended or this pod is told to, and return the exit code."""
        signal.signal(signal.SIGTERM, self._on_sigterm)
        driver, is_gone = self._driver, False
        try:
            return self._drive()
        except JobGone:
            is_gone = True
            driver.announce_stop()
            raise
        finally:
            if driver.notifier:
                driver.notifier.finish(lambda: self._is_terminated or is_gone)

    def _drive(self) -> int:
        try:
            while not self._is_time_to_leave():
                if result := self._try_step():
                    return 0 if result is State.SUCCEEDED else JOB_FAILED
                pause = self._driver.wake_at - time.time()
                self._driver.cache.changed.wait(min(pause, 0.5) if self._is_terminated else pause)
            # A stop or a suspension also ends this pod, whose grace period outlasts those of the replicas.
            self._try_step()
            while self._driver.is_halting:
                self._driver.cache.changed.wait(min(self._driver.wake_at - time.time(), 0.5))
                self._try_step()
        except SupersededError:
            print("Another driver has taken over.", flush=True)
        self._driver.logs.wait(threading.TIMEOUT_MAX)  # Each log ends within its pod's grace period.
        return _TERMINATED

    def _on_sigterm(self, *_: object) -> None:
        self._is_terminated = True
        threading.Thread(target=self._driver.cache.changed.set).start()  # This may have interrupted its lock's holder.

    def _is_time_to_leave(self) -> bool:
        if self._is_terminated and self._leave_at is None:
            self._leave_at = time.monotonic()
            with suppress(BackendError):
                self._leave_at += _DRAIN_SECONDS * self._driver.leadership.is_being_evicted()
        return self._leave_at is not None and time.monotonic() >= self._leave_at

    def _try_step(self) -> State | None:
        driver, began = self._driver, time.monotonic()
        try:
            if not self._watcher.ident:
                driver.take_charge()
                self._watcher.start()
            if result := driver.step():
                return result
            time.sleep(min(time.monotonic() - began, 0.1))
        except BackendError as error:
            code = error.code if isinstance(error, ApiError) else None
            if code == 403:
                raise
            driver.wake_at = AT_ONCE
            if code != 409:  # That only says that the root has changed. The replicas can outlast any other error.
                print(error, flush=True)
                time.sleep(2)
        return None


def main() -> int:
    access, config = InCluster(), decode(DriverConfig, json.loads(Path(sys.argv[1]).read_bytes()))
    try:
        driver = Driver(api := Api(access, access.namespace), config, os.environ["OARLOCK_POD"])
        if sys.argv[2:]:
            from oarlock.runtime.driver.notifier import Notifier  # noqa: PLC0415 (only a job with --notify needs it)

            wanted = json.loads(Path(sys.argv[2]).read_bytes())
            driver.notifier = Notifier(api, wanted["url"], wanted["patterns"])
        return DriverProcess(driver).run()
    except BackendError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    sys.exit(main())
