"""Find the GPUs that a job may be given."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from oarlock.config import parse_devices
from oarlock.core.errors import InvalidInputError
from oarlock.job.usage import GpuUse

VISIBLE = "CUDA_VISIBLE_DEVICES"


def gpu_pool(configured: str | None, environment: Mapping[str, str]) -> list[str]:
    """Return the GPUs that are both configured and visible to the submitter. With neither set, return all."""
    if VISIBLE in environment:
        try:
            visible = parse_devices(environment[VISIBLE]).split(",")
        except InvalidInputError:  # Such as "" and "-1", which hide them all.
            return []
        return [device for device in visible if not configured or device in configured.split(",")]
    return configured.split(",") if configured else _installed()


def has_gpus(configured: str | None, environment: Mapping[str, str]) -> bool:
    """Answer without nvidia-smi, which can take seconds, for jobs that ask for no GPU."""
    return bool(configured or environment.get(VISIBLE)) or Path("/dev/nvidiactl").exists()


def measure() -> dict[str, GpuUse]:
    """Return what each GPU is doing, under both its index and its UUID."""
    uses = {}
    for row in _query("index,uuid,utilization.gpu,memory.used,memory.total"):
        if len(row) == 5 and all(cell.isdigit() for cell in row[2:]):  # A partitioned one says [N/A].
            uses[row[0]] = uses[row[1]] = GpuUse(int(row[2]) / 100, int(row[3]) << 20, int(row[4]) << 20)
    return uses


def _installed() -> list[str]:
    return [row[0] for row in _query("index") if row[0].isdigit()]


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return [[cell.strip() for cell in line.split(",")] for line in os.fsdecode(listed.stdout).splitlines()]
