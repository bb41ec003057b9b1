"""The faults of one machine."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

from oarlock import Cause
from tests.chaos.run import Chaos
from tests.serving import ECHO


class LocalChaos(Chaos):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.home, self.full_since = Path(os.environ["OARLOCK_HOME"]), []
        self.faults = [self.kill_replica, self.kill_supervisor, self.kill_scheduler, self.kill_runner, self.fill_disk]
        self.faults.append(self.kill_server)

    def processes(self):
        """All that this test's commands have started."""
        found = psutil.process_iter(["environ", "cmdline"], ad_value={})  # For one that ends while it is read.
        return [
            each
            for each in found
            if each.info["environ"].get("OARLOCK_HOME") == str(self.home)
            and each.info["cmdline"]
            and each.pid != os.getpid()
        ]

    def _kill(self, victims):
        """Each comes with the job that it harms."""
        if not victims:
            return False
        process, job = self.random.choice(victims)
        self.harmed.add(job)
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
            return True

    def kill_replica(self):
        shells = (each for each in self.processes() if each.info["cmdline"][:1] == ["sh"])
        return self._kill([(each, job) for each in shells if (job := each.info["environ"].get("OARLOCK_JOB"))])

    def kill_server(self):
        """A service's replica or the process that holds its port may be hit."""
        replicas = [each for each in self.processes() if ECHO in each.info["cmdline"]]
        return self._kill([(each, None) for each in (*replicas, *self._running("run_service"))])

    def _running(self, module):
        return [each for each in self.processes() if f"oarlock.backends.local.{module}" in each.info["cmdline"][:4]]

    def kill_supervisor(self):
        return self._kill([(each, Path(each.info["cmdline"][-1]).stem) for each in self._running("supervise")])

    def kill_scheduler(self):
        return self._kill([(each, None) for each in self._running("scheduler")])

    def kill_runner(self):
        """Either of its two processes may be hit, and in time both."""
        return self._kill([(each, None) for each in self._running("run_workflow")])

    def fill_disk(self):
        began = time.time()
        with suppress(OSError), (self.home / "filler").open("wb", 0) as filler:
            while True:
                filler.write(bytes(2**20))
        time.sleep(self.random.uniform(0.2, 1))
        (self.home / "filler").unlink()
        self.full_since.append((began, time.time()))
        return True

    def was_harmed(self, job):
        """A full disk may keep an attempt from starting, and a scheduler may die before a run has its supervisor."""
        was_full = any(began < job.ended_at and job.created_at < ended for began, ended in self.full_since)
        return super().was_harmed(job) or (job.failure.cause is Cause.SUPERVISOR_LOST and (was_full or bool(job.cron)))
