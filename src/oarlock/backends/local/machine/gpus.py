"""Find the GPUs that a job may be given."""

import os
import re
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
    """Return the GPUs' indexes. CUDA cannot use a partitioned GPU as a whole, so its MIG devices take its place."""
    is_partitioned = {row[0]: "Enabled" in row for row in _query("index,mig.mode.current") if row[0].isdigit()}
    parts = _mig_devices() if any(is_partitioned.values()) else {}
    return [each for gpu in is_partitioned for each in (parts.get(gpu, []) if is_partitioned[gpu] else [gpu])]


def _mig_devices() -> dict[str, list[str]]:
    """Return the UUIDs of the MIG devices, by the index of their GPU."""
    _, *pieces = re.split(r"(?m)^GPU (\d+):", _nvidia_smi("-L"))
    sections = zip(pieces[::2], pieces[1::2], strict=True)
    return {gpu: re.findall(r"\(UUID: (MIG-[-\w/]+)\)", text) for gpu, text in sections}


def _query(fields: str) -> list[list[str]]:
    listed = _nvidia_smi(f"--query-gpu={fields}", "--format=csv,noheader,nounits")
    return [[cell.strip() for cell in line.split(",")] for line in listed.splitlines()]


def _nvidia_smi(*arguments: str) -> str:
    """Return what nvidia-smi prints, or nothing if it is missing or fails."""
    command = ["nvidia-smi", *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout)
