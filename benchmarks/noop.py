"""Time a job of four replicas that do nothing, from the command's start to its exit, beside Oarlock's peers.

Rounds take turns between the tools, so that a busy moment falls on all alike. Exits with 1 on a missed target.
"""

import argparse
import compileall
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import oarlock

TARGET = 0.4
BIN = Path(sys.executable).parent
TRUE = str(shutil.which("true"))

SUBMITIT = f"""
import submitit
executor = submitit.LocalExecutor("submitit")
executor.update_parameters(tasks_per_node=4)
assert len(executor.submit(submitit.helpers.CommandFunction([{TRUE!r}], verbose=False)).results()) == 4
"""
COMMANDS: dict[str, list[str | Path]] = {
    "oarlock": [BIN / "oarlock", "submit", "pytorchjob", "--on", "local", "--workers", "4", "--wait", TRUE],
    "torchx": [BIN / "torchx", "run", "-s", "local_cwd", "--wait", "utils.sh", "--num_replicas", "4", TRUE],
    "submitit": [sys.executable, "-c", SUBMITIT],
    "torch": [BIN / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=4", "--no-python", TRUE],
}


def seconds(command: list[str | Path], folder: str) -> float:
    environment = os.environ | {"OARLOCK_HOME": folder, "TMPDIR": folder}
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    compileall.compile_dir(Path(oarlock.__file__).parent, quiet=1)  # As pip has done for the peers.
    times: dict[str, list[float]] = {tool: [] for tool in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(rounds + 1):
            for tool, command in COMMANDS.items():
                times[tool].append(seconds(command, folder))

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {rounds} rounds")
    medians = {}
    for tool, (_warm_up, *each) in times.items():
        medians[tool] = statistics.median(each)
        print(f"{tool:9} {version(tool):11} median {medians[tool]:.2f} s  ({min(each):.2f} to {max(each):.2f})")
    ratio = medians.pop("oarlock") / min(medians.values())
    print(f"Oarlock takes {ratio:.2f} of the fastest peer's time; the target is {TARGET} at most.")
    return ratio > TARGET


if __name__ == "__main__":
    sys.exit(main())
