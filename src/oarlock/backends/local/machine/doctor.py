"""What this machine offers a job."""

import os
import shutil
from collections.abc import Iterator

from oarlock.backends.local.machine.gpus import gpu_pool
from oarlock.config import Config
from oarlock.core.text import format_bytes, join_words
from oarlock.job.status import Check


def checks(config: Config) -> Iterator[Check]:
    folder = next(each for each in (config.state, *config.state.parents) if each.exists())
    writable = folder.is_dir() and os.access(folder, os.W_OK)
    found = f"{config.state}, {format_bytes(shutil.disk_usage(folder).free)} free"
    yield Check("state", writable, found, "" if writable else "No job can start. Set OARLOCK_HOME.", essential=True)
    gpus = gpu_pool(config.get("gpus"), os.environ)
    yield Check("GPUs", bool(gpus), join_words(gpus) or "none", "" if gpus else "--gpus is refused.")
    for program, cost in (("python", "Commands must name another."), ("git", "No --sync-mode git.")):
        path = shutil.which(program)
        yield Check(program, bool(path), path or "not on PATH", "" if path else cost)
