"""A seeded run of many small jobs under faults, and what must hold after it.

Each replica writes its start and its end to a ledger that Oarlock knows nothing of, and prints numbered lines. The seed
fixes the jobs and the order of the faults. Which process a fault meets still depends on timing.
"""

import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from oarlock import OarlockError, Pipeline, State, Step, Sweep
from tests.support import PATIENCE, eventually

LINES = 60
PROGRAM = """who="$OARLOCK_JOB $OARLOCK_ATTEMPT $OARLOCK_REPLICA"; echo "start $who" >>{ledger}
n=0; while [ $n -lt {lines} ]; do n=$((n + 1)); printf '%0200d\\n' $n; [ $((n % 20)) != 10 ] || sleep {pause}; done
echo "end $who" >>{ledger}; exit {code}"""


class Order(NamedTuple):
    name: str
    workers: int
    retry: int
    code: int
    pause: float
    kill_client_after: float | None


class Chaos:
    """A backend's subclass adds `faults`: functions that each strike once, and return whether they met anything.

    Each of `loads` runs beside the jobs, and gets an event that is set when those are done.
    """

    flags, pause, gap, at_once = (), 0.3, 0.5, 4

    def __init__(self, site, ledger, seed, jobs):
        self.site, self.ledger, self.random, self._seed = site, ledger, random.Random(seed), seed
        self.loads = [self._strike_until]
        self.harmed, self.struck, self.accepted, self.refused = set(), Counter(), set(), set()
        chance = self.random.random
        self.orders = [
            Order(
                f"job-{at}",
                1 + (chance() < 0.5),
                int(chance() < 0.5),
                3 * (chance() < 0.15),
                self.pause * (0.3 + chance()),
                chance() if chance() < 0.2 else None,
            )
            for at in range(jobs)
        ]
        self._client_seconds = 0.5

    def chance_for(self, purpose):
        return random.Random(f"{self._seed} {purpose}")

    def program(self, pause, code=0):
        return PROGRAM.format(ledger=self.ledger, lines=LINES, pause=round(pause, 2), code=code)

    def start_groups(self, trials, **fields):
        """Start a sweep, and a pipeline that has another. Their children write to the ledger as any job does."""
        job = self.site.job(self.program(self.pause / 2), name=None, kind="job", **fields)
        sweep = Sweep(parameters={"x": f"1..{trials}"}, minimize="loss", trials=trials, parallel=2)
        searching = replace(job, command=f"echo loss={{{{x}}}}; {job.command}", sweep=sweep)
        self.site.client.sweeps.start(replace(searching, name="sweep"))
        steps = {"a": Step(job), "b": Step(searching, ["a"]), "c": Step(job, ["a"]), "d": Step(job, ["b", "c"])}
        self.site.client.pipelines.run(Pipeline(name="pipeline", steps=steps))

    def check_groups(self):
        """A group fails only through a child that was harmed, and its record has each of its jobs, as that ended."""
        client = self.site.client
        sweep, pipeline = client.sweeps.wait("sweep", check=False), client.pipelines.wait("pipeline", check=False)
        sweeps = [sweep, client.sweeps.get("pipeline-b")]
        trials = [trial for each in sweeps for trial in each.trials]
        recorded = {trial.name: trial.state.value for trial in trials}
        recorded |= {step.job: step.state.value for step in pipeline.steps if step.job and not step.sweep}
        jobs = {job.name: job.state.value for job in client.list() if job.workflow}
        unscored = {trial.name: "SUCCEEDED" for trial in trials if trial.reason_code == "ScoreLost"}  # A disk was full.
        differing = {name for name, _ in (recorded | unscored).items() ^ jobs.items()}
        assert not differing, {trial.name: trial.reason for trial in trials if trial.name in differing}
        for each in sweeps:
            assert len({trial.params["x"] for trial in each.trials}) == len(each.trials), each
            assert each.state is not State.SUCCEEDED or len(each.trials) == each.planned, each
            assert all(trial.value == trial.params["x"] for trial in each.trials if trial.state == "SUCCEEDED"), each
        for whole in (sweep, pipeline):
            has_failure = any(state == "FAILED" for name, state in recorded.items() if name.startswith(whole.name))
            assert whole.state is State.SUCCEEDED or has_failure, whole
        return f"sweep {sweep.state}, pipeline {pipeline.state}, {len(recorded)} children, {len(unscored)} scores lost"

    def delete_groups(self, client):
        client.sweeps.delete("sweep")
        client.pipelines.delete("pipeline")

    def run(self):
        calm = threading.Event()
        with ThreadPoolExecutor(self.at_once + len(self.loads)) as pool:
            loads = [pool.submit(load, calm) for load in self.loads]
            try:
                list(pool.map(self._submit, self.orders))
            finally:
                calm.set()
            for load in loads:
                load.result()

    def _strike_until(self, calm):
        while not calm.wait(self.random.expovariate(1 / self.gap)):
            fault = min(self.random.sample(self.faults, 2), key=lambda each: self.struck[each.__name__])
            self.struck[fault.__name__] += bool(fault())

    def _submit(self, order):
        flags = [f"--name={order.name}", f"--workers={order.workers}", f"--retry={order.retry}", "--grace-period=1s"]
        line = ["submit", "jax", *flags, *self.flags, self.program(order.pause, order.code)]
        began = time.monotonic()
        client = subprocess.Popen(
            [sys.executable, "-m", "oarlock", *line], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        try:  # Late in its life, when it is making things.
            after = order.kill_client_after
            said = client.communicate(timeout=PATIENCE if after is None else self._client_seconds * (0.6 + after / 2))[
                1
            ]
            self._client_seconds = (self._client_seconds + time.monotonic() - began) / 2
        except subprocess.TimeoutExpired:
            assert after is not None, "submit hangs"
            client.kill()
            said = client.communicate()[1]
            self.struck["kill_client"] += 1
            self.harmed.add(order.name)
        assert "Traceback" not in said, said
        if client.returncode >= 0:
            (self.refused if client.returncode else self.accepted).add(order.name)
        eventually(lambda: self._is_settled(order.name), 0.3)

    def _is_settled(self, name):
        try:
            status = self.site.client.get(name)
        except OarlockError as error:
            return isinstance(error, LookupError)
        return status.state.finished or (name not in self.accepted and status.reason_code == "Submitting")

    def check(self):
        """Returns a line about what happened."""
        groups = self.check_groups()
        eventually(lambda: all(job.state.finished for job in self.site.client.list()), 0.3)
        jobs, orders = {job.name: job for job in self.site.client.list()}, {order.name: order for order in self.orders}
        entries = [tuple(line.split()) for line in self.ledger.read_text().splitlines()]
        assert [entry for entry, count in Counter(entries).items() if count > 1] == [], "ran twice"
        assert self.accepted - jobs.keys() == set(), "lost"
        for _, name, attempt, _ in entries:
            assert name in jobs, f"{name} ran, and there is no record of it"
            assert int(attempt) <= jobs[name].attempt <= (orders[name].retry + 1 if name in orders else 1), jobs[name]
        for job in jobs.values():
            ended = {
                (int(attempt), replica) for what, name, attempt, replica in entries if (what, name) == ("end", job.name)
            }
            self._check_state(job, orders.get(job.name), ended)
            self._check_logs(job, ended)
        states = Counter(job.state.value for job in jobs.values())
        ticks = sum(bool(job.cron) for job in jobs.values())
        counts = f"{len(self.accepted)} accepted, {len(self.refused)} refused, {ticks} ticks, {groups}"
        return f"{counts}; {dict(states)}; {dict(self.struck)}"

    def _check_state(self, job, order, ended):
        is_doomed = bool(order and order.code)
        if job.state is State.SUCCEEDED:
            assert not is_doomed and {(job.attempt, each.name) for each in job.replicas} <= ended, job
        elif job.state is State.FAILED and "submit was interrupted" not in job.reason:
            assert is_doomed or self.was_harmed(job), job
            assert job.failure.message
        elif job.reason_code != "SweepEnded":
            assert job.name not in self.accepted and not ended, job

    def was_harmed(self, job):
        return job.name in self.harmed

    def _check_logs(self, job, ended):
        for attempt in range(1, job.attempt + 1):
            lines = list(self.site.client.logs(job.name, all=True, attempt=attempt))
            for replica in (each.name for each in job.replicas):
                texts = [line.text for line in lines if line.replica == replica]
                numbers = [int(text) for text in texts if text.isdigit() and len(text) == 200]
                assert numbers == sorted(set(numbers)), (job.name, replica)
                whole = list(range(1, (LINES if (attempt, replica) in ended else len(numbers)) + 1))
                is_reported = any(
                    text.startswith("oarlock: ") and ("missing" in text or "went with" in text) for text in texts
                )
                assert numbers == whole or is_reported, (job, attempt, replica, numbers, texts[-2:])
