"""Benchmark sweeps and pipelines. Under `testcluster with`, this measures the cluster. It exits with 1 on a miss."""

import math
import os
import sqlite3
import statistics
import sys
import tempfile
from contextlib import chdir, closing
from itertools import count, pairwise

import optuna

from benchmarks.measure import OARLOCK, Cost, Report, chosen, medians, run
from oarlock import Client, Job, Pipeline, Pod, Step, Sweep

IN_CLUSTER = "TESTCLUSTER" in os.environ
CONFIG_MAP_BYTES = 2**20
BRANIN = "(y - 5.1 / (4 * pi^2) * x^2 + 5 / pi * x - 6)^2 + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10"
BRANIN_MINIMUM = 0.397887
numbers = count()


def fresh_home() -> None:
    os.environ["OARLOCK_HOME"] = f"{os.getcwd()}/home-{next(numbers)}"  # noqa: PTH109


def no_op_sweep(trials: int) -> Cost:
    fresh_home()
    flags = [f"--vary=x=1..{trials}", "--method=grid", "--minimize=loss", "--parallel=8", "--wait"]
    return run(OARLOCK, "sweep", "job", *flags, "echo loss={{x}}")


def no_op_trials(report: Report) -> None:
    def loop() -> Cost:
        fresh_home()
        return run("sh", "-c", f"seq 200 | xargs -P8 -I X {OARLOCK} submit job --wait 'echo loss=X'")

    costs = medians(3, {"oarlock": lambda: no_op_sweep(200), "xargs": loop}, warm_up=False)
    report.ratio("200 no-op trials, 8 at a time", costs, "xargs", 1.5)


def many_trials(report: Report) -> None:
    small, large = no_op_sweep(200).seconds, no_op_sweep(2000).seconds
    beside, result = f"200 trials {small:.1f} s", f"{large / small:.1f} times the time"
    report.row("2,000 no-op trials", f"{large:.1f} s", beside, result, "at most 11", large / small <= 11)
    with closing(sqlite3.connect(f"{os.environ['OARLOCK_HOME']}/state/jobs.db")) as db:
        sizes = [
            size
            for (size,) in db.execute(
                "SELECT length(head) FROM workflows UNION ALL SELECT length(page) FROM workflow_pages"
            )
        ]
    whole, largest = f"{sum(sizes):,} bytes in {len(sizes)} parts", f"{max(sizes):,} bytes in one"
    report.row("Their record", whole, "a ConfigMap holds 1 MiB", largest, "under 1 MiB", max(sizes) < CONFIG_MAP_BYTES)


def next_step(report: Report) -> None:
    """Each step prints the time, so this is from the last act of one command to the first of the next."""
    fresh_home()
    fields = {"image": "test.local/host:1", "pod": Pod(image_pull_policy="IfNotPresent")} if IN_CLUSTER else {}
    client, job = Client(), Job(kind="job", command="date +%s.%N", **fields)
    steps = {f"s{at}": Step(job, [f"s{at - 1}"] if at else []) for at in range(21)}
    done = client.pipelines.wait(client.pipelines.run(Pipeline(steps=steps)).name)
    times = [float(next(client.logs(str(step.job))).text) for step in done.steps]
    gaps, most = [later - earlier for earlier, later in pairwise(times)], 3 if IN_CLUSTER else 0.3
    median, work = statistics.median(gaps), f"From one step to the next, {'in a cluster' if IN_CLUSTER else 'locally'}"
    report.row(work, f"{median:.2f} s", f"the slowest of 20 {max(gaps):.2f} s", "", f"at most {most} s", median <= most)


def search_quality(report: Report) -> None:
    """How far above the minimum of Branin's function the best of 60 trials is, as the mean over 10 seeds."""
    fresh_home()
    client, seeds, trials = Client(), range(10), 60
    command = f"awk -v x={{{{x}}}} -v y={{{{y}}}} 'BEGIN {{ pi = atan2(0, -1); print \"loss=\" {BRANIN} }}'"

    def through_oarlock(method: str) -> float:
        settings = {"parameters": {"x": "-5.0..10.0", "y": "0.0..15.0"}, "minimize": "loss", "trials": trials}
        jobs = (Job(kind="job", command=command, sweep=Sweep(**settings, method=method, seed=seed)) for seed in seeds)
        names = [client.sweeps.start(job).name for job in jobs]
        return statistics.mean(client.sweeps.wait(name).best.value for name in names) - BRANIN_MINIMUM

    def branin(trial: optuna.Trial) -> float:
        x, y, pi = trial.suggest_float("x", -5, 10), trial.suggest_float("y", 0, 15), math.pi
        return (y - 5.1 / (4 * pi**2) * x**2 + 5 / pi * x - 6) ** 2 + 10 * (1 - 1 / (8 * pi)) * math.cos(x) + 10

    def alone(sampler: type[optuna.samplers.BaseSampler]) -> float:
        studies = [optuna.create_study(sampler=sampler(seed=seed)) for seed in seeds]
        for study in studies:
            study.optimize(branin, n_trials=trials)
        return statistics.mean(study.best_value for study in studies) - BRANIN_MINIMUM

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tpe, random = through_oarlock("tpe"), through_oarlock("random")
    own_tpe, own_random = alone(optuna.samplers.TPESampler), alone(optuna.samplers.RandomSampler)
    report.row(
        "Distance to Branin's minimum",
        f"TPE {tpe:.3f}, random {random:.3f}",
        f"Optuna alone: TPE {own_tpe:.3f}, random {own_random:.3f}",
        f"{tpe / own_tpe:.2f} of Optuna's TPE",
        "below random, and at most 1.25",
        tpe < random and tpe <= 1.25 * own_tpe,
    )


def main() -> bool:
    benchmarks = chosen(next_step) if IN_CLUSTER else chosen(no_op_trials, many_trials, next_step, search_quality)
    report = Report()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(OARLOCK_ON="kubernetes" if IN_CLUSTER else "local", ARENA_CONFIG=os.devnull)
        os.environ.update(OARLOCK_HELPER_IMAGE="test.local/host:1")
        for benchmark in benchmarks:
            benchmark(report)
    return report.has_missed


if __name__ == "__main__":
    sys.exit(main())
