"""Time Oarlock's commands against those of other tools, and print each figure with its target."""

import compileall
import keyword
import os
import platform
import random
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import oarlock

BIN = Path(sys.executable).parent
OARLOCK = str(BIN / "oarlock")
BARE_PYTHON = [sys.executable, "-c", ""]
ARENA = os.environ.get("ARENA")
# A child's peak memory includes its parent's, so each command is started from this small program.
_TIMER = """
import os, sys, time
began, quiet = time.perf_counter(), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet, setsigdef=[13])  # SIGPIPE
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1000)
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0


def run(*command: object) -> Cost:
    """Run a command, and return its wall-clock time and peak memory."""
    done = subprocess.run([sys.executable, "-S", "-c", _TIMER, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[:3]} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def medians(
    rounds: int, works: Mapping[str, Sequence[object] | Callable[[], Cost] | None], *, warm_up: bool = True
) -> dict[str, Cost]:
    """Return the median cost of each command or function in `works`, skipping any that is None.

    They run in turns, so that other load on the machine affects all of them equally.
    """
    costs: dict[str, list[Cost]] = {name: [] for name, work in works.items() if work}
    for _ in range(rounds + warm_up):
        for name, each in costs.items():
            work = works[name]
            each.append(work() if callable(work) else run(*work or ()))
    return {name: Cost(*map(statistics.median, zip(*each[warm_up:], strict=True))) for name, each in costs.items()}


def many_files(folder: str) -> None:
    """Write 50,000 files of about 300 bytes, 100 to a folder."""
    chance, words = random.Random(0), keyword.kwlist[:14]
    for at in range(500):
        (package := Path(folder, f"package{at // 25}", f"module{at}")).mkdir(parents=True)
        for number in range(100):
            (package / f"file{number}.py").write_text(" ".join(chance.choices(words, k=50)))


def chosen(*benchmarks: Callable[["Report"], None]) -> list[Callable[["Report"], None]]:
    """Return the benchmarks that the command line names, or all of them if it names none."""
    by_name = {each.__name__: each for each in benchmarks}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"No benchmark is named {min(unknown)!r}. Choose from: {', '.join(by_name)}.")
    return [by_name[name] for name in sys.argv[1:] or by_name]


class Report:
    def __init__(self) -> None:
        compileall.compile_dir(Path(oarlock.__file__).parent, quiet=1)  # As pip does when it installs.
        print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
        print("| Work | Oarlock | Beside | Result | Target | |\n|---|---|---|---|---|---|")
        self.has_missed = False

    def row(self, work: str, ours: str, beside: str, result: str, target: str, is_met: bool | None) -> None:
        self.has_missed |= is_met is False
        verdict = {True: "met", False: "**missed**", None: "not run"}[is_met]
        print("|", " | ".join([work, ours, beside, result, target, verdict]), "|", flush=True)

    def ratio(self, work: str, costs: Mapping[str, Cost], peer: str, most: float) -> None:
        """Print the ratio of Oarlock's time to the time of `peer`. The target is a ratio of at most `most`."""
        ours, others = costs["oarlock"].seconds, {name: cost for name, cost in costs.items() if name != "oarlock"}
        beside = ", ".join(f"{name} {cost.seconds:.2f} s" for name, cost in others.items())
        if peer not in others:
            self.row(work, f"{ours:.2f} s", beside, f"no {peer}: set ARENA", f"at most {most:g}", None)
        else:
            ratio = ours / others[peer].seconds
            self.row(work, f"{ours:.2f} s", beside, f"{ratio:.2f} of {peer}", f"at most {most:g}", ratio <= most)

    def starts(self, work: str, costs: Mapping[str, Cost], most: float) -> None:
        """Print Oarlock's time in starts of a bare Python, which is among the costs as "python"."""
        ours, start = costs["oarlock"].seconds, costs["python"].seconds
        cells = f"{ours:.3f} s", f"a bare Python {start:.3f} s", f"{ours / start:.1f} starts"
        self.row(work, *cells, f"at most {most:g}", ours / start <= most)

    def growth(self, work: str, small: Cost, large: Cost) -> None:
        """Print how time and memory grow from `small` to `large`, whose input is ten times the size."""
        times, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
        shown = (f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in (large, small))
        result = f"{times:.1f} times the time, {memory:.1f} the memory"
        self.row(work, next(shown), f"a tenth of it {next(shown)}", result, "at most 10", max(times, memory) <= 10)
