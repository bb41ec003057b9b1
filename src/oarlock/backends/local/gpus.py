"""Find the GPUs that a job may be given."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from oarlock.config import parse_devices
from oarlock.errors import InvalidInputError

VISIBLE = "CUDA_VISIBLE_DEVICES"


def gpu_pool(configured: str | None, environment: Mapping[str, str]) -> list[str]:
    """Those that are both configured and visible to the submitter. Where neither is set, all."""
    if VISIBLE in environment:
        try:
            visible = parse_devices(environment[VISIBLE]).split(",")
        except InvalidInputError:  # Such as "" and "-1", which hide them all.
            return []
        return [device for device in visible if not configured or device in configured.split(",")]
    return configured.split(",") if configured else _installed()


def has_gpus(configured: str | None, environment: Mapping[str, str]) -> bool:
    """A quick answer for jobs that ask for none, since nvidia-smi can take seconds."""
    return bool(configured or environment.get(VISIBLE)) or Path("/dev/nvidiactl").exists()


def _installed() -> list[str]:
    command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line for line in map(str.strip, os.fsdecode(listed.stdout).splitlines()) if line.isdigit()]
