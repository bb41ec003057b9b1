"""Benchmark the local backend, and the planning of large jobs.

This needs Linux, and 10 GB in the temporary folder. It exits with 1 if a target is missed.
"""

import json
import os
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import chdir, closing
from functools import partial
from pathlib import Path

import msgspec
import psutil

from benchmarks.measure import ARENA, BARE_PYTHON, BIN, OARLOCK, Cost, Report, chosen, many_files, medians, output, run
from oarlock import Client, Job
from oarlock.job.plan import SCRIPTS

TRUE = str(shutil.which("true"))
SUBMITIT = f"""
import submitit
executor = submitit.LocalExecutor("submitit")
executor.update_parameters(tasks_per_node=4)
assert len(executor.submit(submitit.helpers.CommandFunction([{TRUE!r}], verbose=False)).results()) == 4
"""
PEAK = "grep VmHWM /proc/$PPID/status"  # Prints the peak memory of a replica's parent, which is the supervisor.


def no_op(report: Report) -> None:
    torchrun = [BIN / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=4", "--no-python", TRUE]
    works = {
        "oarlock": [OARLOCK, "submit", "pytorchjob", "--workers=4", "--wait", TRUE],
        "torchx": [BIN / "torchx", "run", "-s", "local_cwd", "--wait", "utils.sh", "--num_replicas", "4", TRUE],
        "submitit": [sys.executable, "-c", SUBMITIT],
        "torchrun": torchrun,
    }
    costs = medians(7, works)
    report.ratio("A no-op job of four replicas", costs, "torchx", 0.25)
    report.starts("The same job", medians(31, {"oarlock": works["oarlock"], "python": BARE_PYTHON}), 10)


def start_up(report: Report) -> None:
    new_user = ["env", "-i", f"HOME={Path.cwd()}"]
    works = {"oarlock": [*new_user, OARLOCK, "--help"], "Arena's help": ARENA and [*new_user, ARENA, "--help"]}
    report.ratio("`--help`", medians(51, works), "Arena's help", 2)
    report.starts("`list`", medians(51, {"oarlock": [OARLOCK, "list"], "python": BARE_PYTHON}), 4)


def code(report: Report) -> None:
    """Nothing is deleted between rounds, since ext4 is slow to create files for a while after that."""
    many_files("many")

    def after_sync(*command: object) -> Cost:
        os.sync()
        return run(*command)

    works = {
        "oarlock": partial(after_sync, OARLOCK, "submit", "job", "--code=many", TRUE),
        "cp -r": lambda: after_sync("cp", "-r", "many", tempfile.mkdtemp()),
    }
    report.ratio("`--code` of 50,000 files", medians(3, works), "cp -r", 2)

    Path("large").mkdir()
    run("sh", "-c", "head -c 1000000000 /dev/zero >large/data")
    run("env", "OARLOCK_HOME=large-home", OARLOCK, "submit", "job", "--code=large", "--wait", TRUE)
    stored = int(output("du", "--summarize", "--bytes", "large-home").split()[0]) / 1e9
    report.row("`--code` of a 1 GB file", f"{stored:.2f} GB stored", "", "", "one copy", stored < 1.1)
    run("rm", "-r", "large", "large-home")


def variables(report: Report) -> None:
    for count in (4000, 40_000):
        lines = (f"  V{at}: v{at}\n" for at in range(count))
        Path(f"{count}.yaml").write_text(f"version: 1\nkind: job\ncommand: id\nenv:\n{''.join(lines)}")
    works = {str(count): [OARLOCK, "submit", "-f", f"{count}.yaml", "--dry-run"] for count in (4000, 40_000)}
    report.growth("A job file with 40,000 variables", *medians(3, works).values())


def stack_hook(report: Report) -> None:
    """The hook is compiled at every start, as it is in a pod, where its folder cannot be written."""
    shutil.copytree(SCRIPTS / "hook", "hook", ignore=shutil.ignore_patterns("__pycache__"))
    Path("stacks").mkdir()
    python = [sys.executable, "-B", "-c", ""]
    works = {"hook": ["env", "PYTHONPATH=hook", "OARLOCK_STACKS_DIR=stacks", *python], "bare": ["env", *python]}
    hooked, bare = (cost.seconds * 1000 for cost in medians(101, works).values())
    cells = f"{hooked:.1f} ms", f"without it {bare:.1f} ms", f"{hooked - bare:.1f} ms more"
    report.row("Python's start with the hook for stacks", *cells, "under 10 ms more", hooked - bare < 10)


def listing(report: Report) -> None:
    for count in (1, 10_000, 100_000):
        status = Client(home=f"jobs-{count}").submit(Job(kind="pytorchjob", command=TRUE)).wait()
        copies = (msgspec.structs.replace(status, name=f"job-{at}", created_at=at) for at in range(count - 1))
        with closing(sqlite3.connect(f"jobs-{count}/state/jobs.db")) as db, db:
            rows = ((each.name, each.name, msgspec.json.encode(each)) for each in copies)
            db.executemany("INSERT INTO jobs (folder, name, status) VALUES (?, ?, ?)", rows)
    homes = {"oarlock": "jobs-10000", "an empty list": "empty", "large": "jobs-100000"}
    costs = medians(5, {name: ["env", f"OARLOCK_HOME={home}", OARLOCK, "list"] for name, home in homes.items()})
    large = costs.pop("large")
    report.ratio("`list` of 10,000 jobs", costs, "an empty list", 5)
    report.growth("`list` of 100,000 jobs", costs["oarlock"], large)


def writing(gigabytes: float, *, through_oarlock: bool) -> Cost:
    """Write a log of that size. Return the time that the writer measured, and the supervisor's peak memory."""
    lines = f"yes {'x' * 99} | head -c {int(gigabytes * 1e9)}"
    script = f'began=$(date +%s.%N); {lines}; echo "$began $(date +%s.%N) $({PEAK})"'
    Path("redirected").unlink(missing_ok=True)
    if through_oarlock:
        run(OARLOCK, "submit", "jaxjob", "--name=log", "--replace", "--wait", script)
    else:
        run("sh", "-c", f"({script}) >redirected")
    began, ended, _, peak, _ = output(
        *([OARLOCK, "logs", "log", "--tail=1"] if through_oarlock else ["tail", "-1", "redirected"])
    ).split()
    return Cost(float(ended) - float(began), int(peak) / 1000)


def logs(report: Report) -> None:
    for gigabytes, rounds in ((1, 5), (10, 1)):
        works = {str(ours): partial(writing, gigabytes, through_oarlock=ours) for ours in (False, True)}
        shell, ours = medians(rounds, works, warm_up=rounds > 1).values()
        shown, speed = f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB", shell.seconds / ours.seconds
        beside, result = f"a redirect {shell.seconds:.2f} s", f"{speed:.2f} of its speed"
        report.row(f"Writing {gigabytes} GB of log", shown, beside, result, "at least 0.8", speed >= 0.8)
    run(OARLOCK, "submit", "jaxjob", "--name=small", "--wait", "seq 100")
    os.sync()
    tails = {name: [OARLOCK, "logs", job, "--tail=10"] for name, job in (("oarlock", "log"), ("a small log", "small"))}
    report.ratio("`logs --tail` on 10 GB", medians(51, tails), "a small log", 1.1)
    run(OARLOCK, "delete", "log")


def metrics(report: Report) -> None:
    """Both figures are CPU times, and Oarlock's covers all of `Client.metrics`, so also reading the log."""

    def numbers(count: int) -> list[dict[str, float]]:
        chance = random.Random(0)
        return [{"step": at, "loss": chance.random(), "accuracy": chance.random(), "lr": 0.001} for at in range(count)]

    def cpu_time(work: Callable[[], object]) -> Cost:
        began = time.process_time()
        work()
        return Cost(time.process_time() - began)

    for count in (200_000, 2_000_000):
        with Path("printed").open("w") as log:
            log.writelines(" ".join(f"{key}={value}" for key, value in row.items()) + "\n" for row in numbers(count))
        run(OARLOCK, "submit", "jaxjob", f"--name=lines-{count}", "--wait", "cat printed")
    lines = [json.dumps(row) for row in numbers(200_000)]
    works = {
        "oarlock": lambda: Client().metrics("lines-200000"),
        "json.loads": lambda: deque(map(json.loads, lines), 0),
    }
    costs = medians(5, {name: partial(cpu_time, work) for name, work in works.items()})
    report.ratio("The metrics of 200,000 lines", costs, "json.loads", 3)
    commands = {str(count): [OARLOCK, "metrics", f"lines-{count}"] for count in (200_000, 2_000_000)}
    report.growth("`metrics` of 2,000,000 lines", *medians(3, commands, warm_up=False).values())


def idling(report: Report) -> None:
    job = Client().submit(Job(kind="jaxjob", command="sleep 600"))
    time.sleep(3)
    supervisor = psutil.Process(psutil.Process(job.get().lead.pid).ppid())
    share, megabytes = supervisor.cpu_percent(20), supervisor.memory_info().rss / 1e6
    job.delete()
    report.row(
        "An idle supervisor",
        f"{share:.2f}% of a core, {megabytes:.0f} MB",
        "",
        "",
        "1%, 35 MB",
        share < 1 and megabytes < 35,
    )


def replicas(report: Report) -> None:
    def job(count: int) -> Cost:
        seconds = run(
            OARLOCK, "submit", "jaxjob", "--name=wide", "--replace", f"--workers={count}", "--wait", PEAK
        ).seconds
        return Cost(seconds, int(output(OARLOCK, "logs", "wide", "-i", f"worker-{count - 1}").split()[1]) / 1000)

    report.growth(
        "A job of 250 replicas", *medians(3, {str(count): partial(job, count) for count in (25, 250)}).values()
    )
    plan = [OARLOCK, "submit", "pytorchjob", "--on=kubernetes", "--image=a", "--dry-run", TRUE]
    report.growth(
        "Planning 10,000 replicas", *medians(3, {str(n): [*plan, f"--workers={n}"] for n in (1000, 10_000)}).values()
    )
    small, large = (len(output(*plan, f"--workers={count}")) for count in (10, 1000))
    beside = f"10 replicas: {small:,} bytes"
    report.row(
        "The objects of 1,000 replicas",
        f"{large:,} bytes",
        beside,
        f"{large - small} more",
        "under 100 more",
        large - small < 100,
    )


def main() -> bool:
    benchmarks = chosen(no_op, start_up, stack_hook, code, variables, listing, logs, metrics, idling, replicas)
    report = Report()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(OARLOCK_HOME=f"{folder}/home", OARLOCK_ON="local", TMPDIR=folder, ARENA_CONFIG=os.devnull)
        for benchmark in benchmarks:
            benchmark(report)
    return report.has_missed


if __name__ == "__main__":
    sys.exit(main())
