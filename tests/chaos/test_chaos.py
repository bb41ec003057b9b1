"""`make chaos` runs these with many more jobs. CHAOS_SEED picks another run."""

import os
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from oarlock import Cause, Client, Mount, Schedule
from tests.chaos.run import Chaos
from tests.cluster.faults import FaultyServer
from tests.cluster.support import FLAGS, OWN_KINDS
from tests.support import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

SEED, SCALE = int(os.environ.get("CHAOS_SEED", 1)), int(os.environ.get("CHAOS_SCALE", 1))


class LocalChaos(Chaos):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.home, self.full_since = Path(os.environ["OARLOCK_HOME"]), []
        self.faults = [self.kill_replica, self.kill_supervisor, self.kill_scheduler, self.kill_runner, self.fill_disk]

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


def test_on_this_machine(small_disk, local):
    chaos = LocalChaos(local, Path("ledger").absolute(), SEED, 20 * SCALE)
    local.submit(chaos.program(0.1), name="cron", schedule=Schedule(cron="*/2 * * * * *", history_limit=10_000))
    chaos.start_groups(12 * SCALE)
    chaos.run()
    local.client.crons.delete("cron", keep_runs=True)
    print(chaos.check())

    eventually(lambda: not chaos.processes())
    with closing(sqlite3.connect(small_disk / "state/jobs.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert sorted(db.execute("SELECT folder FROM jobs")) == sorted(
            (each.name,) for each in small_disk.glob("state/jobs/*")
        )
    chaos.delete_groups(local.client)
    local.client.prune(0)
    assert list(small_disk.glob("state/*/*")) == []


class ClusterChaos(Chaos):
    pause, gap = 1.5, 3

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.faults, self.drivers_killed = [self.kill_replica, self.kill_driver, self.kill_tick, self.kill_runner], []

    def _pod(self, selector):
        pods = [
            pod["metadata"]
            for pod in self.site.objects("pods", selector)
            if pod["status"]["phase"] in ("Pending", "Running")
        ]
        return self.random.choice(pods) if pods else None

    def _delete(self, pod):
        return self.site.kubectl("delete", "pod", pod["name"], "--grace-period=1", "--wait=false", check=False)

    def kill_replica(self):
        if pod := self._pod("oarlock/part=replica"):
            self.harmed.add(pod["labels"]["oarlock/job"])
            if self.random.random() < 0.5:
                return self._delete(pod)
            self.site.kubectl("exec", pod["name"], "--", "sh", "-c", "kill -KILL -1", check=False)
        return pod

    def kill_driver(self):
        """That harms no job, unless it happens five times."""
        if (pod := self._pod("oarlock/part=driver")) and self.drivers_killed.count(pod["labels"]["oarlock/id"]) < 3:
            self.drivers_killed.append(pod["labels"]["oarlock/id"])
            return self._delete(pod)
        return None

    def kill_tick(self):
        return (pod := self._pod("oarlock/cron-id")) and self._delete(pod)

    def kill_runner(self):
        return (pod := self._pod("oarlock/part=runner")) and self._delete(pod)

    def api_fault(self, method, path):
        fault = self.random.choices([None, "lose", "delay", 429, 500], [84, 4, 4, 4, 4])[0]
        self.struck[f"api_{fault or 'passed'}"] += 1
        return time.sleep(self.random.random()) if fault == "delay" else fault


@pytest.mark.cluster
def test_in_a_cluster(cluster):
    chaos = ClusterChaos(cluster, cluster.volume / "ledger", SEED, 6 * SCALE)
    flags = [*FLAGS, f"--data-dir={cluster.volume}"]
    cron = cluster.job(
        chaos.program(0.1), name="cron", kind="jaxjob", storage=None, mounts=[Mount(host_path=str(cluster.volume))]
    )
    cluster.client.submit(replace(cron, schedule=Schedule(cron="* * * * *", history_limit=10_000)))
    chaos.start_groups(2 * SCALE, storage=None, mounts=cron.mounts)
    with FaultyServer(cluster.folder) as proxy:
        proxy.fault = chaos.api_fault
        chaos.flags = [*flags, f"--config={cluster.write_kubeconfig({'token': 'none'}, 'faulty', server=proxy.url)}"]
        chaos.run()
        cluster.client.crons.delete("cron", keep_runs=True)
        print(chaos.check())

        eventually(lambda: {pod["status"]["phase"] for pod in cluster.objects("pods")} <= {"Succeeded", "Failed"}, 1)
        through_faults = Client(kubeconfig="../faulty")
        chaos.delete_groups(through_faults)
        for job in cluster.client.list():
            through_faults.delete(job.name)
    eventually(lambda: not cluster.objects(OWN_KINDS, "app.kubernetes.io/managed-by=oarlock"), 1)
