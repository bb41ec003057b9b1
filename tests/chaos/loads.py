"""Elastic jobs that are scaled, and a service that is asked and updated, while the faults strike."""

import fcntl
import itertools
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from oarlock import BackendError, Elastic, JobNotFoundError, JobStateError, OarlockError, Service, State
from tests.serving import echo_service, with_env
from tests.support import eventually

# A worker holds a lock for as long as it runs, which tells the test what really does.
WORKER = """exec 9>>{folder}/$OARLOCK_JOB.$OARLOCK_REPLICA; flock -w 1 9 || touch {folder}/$OARLOCK_JOB-twice
until [ -e {folder}/$OARLOCK_JOB-done ]; do sleep 0.3; done"""


def patiently(call, *arguments, **options):
    """Repeat a call while a full disk or a missing API server fails it, as a user would."""

    def attempt():
        with suppress(BackendError):
            return [call(*arguments, **options)]

    return eventually(attempt, 0.5)[0]


class Scaling:
    def __init__(self, chaos, **fields):
        self._chaos, self._client, self._folder, self._fields = chaos, chaos.site.client, chaos.ledger.parent, fields

    def __call__(self, calm):
        chance = self._chaos.chance_for("scaling")
        for name in (f"elastic-{number}" for number in itertools.count()):
            self._run(name, chance.sample([1, 2, 3], 3))
            if calm.is_set():
                return

    def _run(self, name, sizes):
        chaos, client = self._chaos, self._client
        fields = {"worker": sizes[0], "elastic": Elastic(min_replicas=1, max_replicas=3), **self._fields}
        job = chaos.site.job(WORKER.format(folder=self._folder), name=name, run={"grace_period": "1s"}, **fields)
        patiently(client.submit, job, replace=True)
        for before, size in itertools.pairwise(sizes):
            eventually(lambda before=before: self._has_size(name, before), 0.5)
            with suppress(JobStateError):  # A fault has ended it.
                patiently(client.scale, name, workers=size)
                chaos.struck["scaled"] += 1
        eventually(lambda: self._has_size(name, sizes[-1]), 0.5)
        (self._folder / f"{name}-done").touch()
        status = eventually(lambda: (now := patiently(client.get, name)).state.finished and now, 0.5)
        assert status.state is State.SUCCEEDED or chaos.was_harmed(status), status
        assert not (self._folder / f"{name}-twice").exists() or name in chaos.harmed, status
        with suppress(JobNotFoundError):  # The answer to an earlier try may have been lost.
            patiently(client.delete, name)
        eventually(lambda: not self._running(name))

    def _has_size(self, name, size):
        status, wanted = patiently(self._client.get, name), {f"worker-{index}" for index in range(size)}
        shown = {each.name for each in status.replicas if each.state is State.RUNNING}
        return shown == self._running(name) == wanted or status.state.finished or name in self._chaos.harmed

    def _running(self, name):
        running = set()
        for file in self._folder.glob(f"{name}.*"):
            with file.open() as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    running.add(file.suffix[1:])
        return running


class Serving:
    """The service answers with the number of its update. A fault may drop a request, but brings no old number back."""

    def __init__(self, chaos):
        self._chaos, self._services = chaos, chaos.site.client.services
        self._address = chaos.site.reach(self._services.start(echo_service(chaos.site, {"N": "0"}, replicas=2)).url)
        self._oldest, self._wrong = 0, []

    def __call__(self, calm):
        done = threading.Event()
        (asker := threading.Thread(target=self._ask_until, args=(done,))).start()
        try:
            for number in itertools.count():
                eventually(lambda number=number: self._has_only(number), 0.5)
                self._oldest = number
                if calm.wait(self._chaos.gap * 10):
                    break
                patiently(self._services.update, Service(name="web", job=with_env(N=str(number + 1))))
                self._chaos.struck["updated"] += 1
        finally:
            done.set()
            asker.join()
        assert self._wrong == []
        patiently(self._services.delete, "web")

    def _has_only(self, number):
        with suppress(OarlockError):
            status = self._services.get("web")
            return status.is_settled and len(status.instances) == 2 and self._ask() == number
        return False

    def _ask_until(self, done):
        while not done.wait(0.05):
            oldest, answer = self._oldest, self._ask()
            self._chaos.struck["requests_dropped" if answer is None else "requests_answered"] += 1
            if answer is not None and answer < oldest:
                self._wrong.append((time.time(), answer, oldest))

    def _ask(self):
        with suppress(OSError, HTTPException), closing(HTTPConnection(self._address, timeout=3)) as connection:
            connection.request("GET", "/N")
            return int(answer.read()) if (answer := connection.getresponse()).status == 200 else None
        return None
