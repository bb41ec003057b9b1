"""A job's TensorBoard: a process of its own on a loopback port, which ends when the job is removed."""

import fcntl
import os
import shutil
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from oarlock.backends.local.detach import detach
from oarlock.backends.local.folder import JobFolder, open_private
from oarlock.backends.local.launch import LOOPBACK, logdir
from oarlock.backends.local.processes import MARKER, end_leftovers
from oarlock.core.errors import BackendError, InvalidJobError
from oarlock.core.text import quote
from oarlock.job.plan import Plan


def check(plan: Plan, submitter: Mapping[str, str]) -> None:
    if not _program(submitter):
        raise InvalidJobError(("tensorboard", "enabled"), "needs TensorBoard on this machine: pip install tensorboard")
    given = Path(plan.job.tensorboard.logdir or "")
    if given.is_absolute() and not os.access(next(filter(os.path.exists, (given, *given.parents))), os.W_OK):
        problem = f"{quote(str(given))} cannot be written on this machine. Give another, or leave it out."
        raise InvalidJobError(("tensorboard", "logdir"), problem)


def start(folder: JobFolder, url: str) -> None:
    """Does nothing where it runs. It keeps its log open and locked, which is how that is known."""
    with os.fdopen(open_private(folder.tensorboard_log), "ab") as log:
        try:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        plan, submitter = folder.plan(), folder.environment()
        source = logdir(plan, folder, submitter)
        if "://" not in source and not plan.job.sync:  # It could be in the way of the clone.
            with suppress(OSError):
                Path(source).mkdir(parents=True, exist_ok=True)
        command = [_program(submitter) or "tensorboard", f"--logdir={source}", f"--host={LOOPBACK}"]
        env = {**submitter, "CUDA_VISIBLE_DEVICES": "", MARKER: f"{folder.key}/tensorboard"}
        detach([*command, f"--port={urlsplit(url).port}"], log, env)


def connect(folder: JobFolder, url: str) -> socket.socket:
    with folder.tensorboard_log.open("rb") as log, suppress(BlockingIOError):
        fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise BackendError(f"The job's TensorBoard has exited: {last} Its log is {folder.tensorboard_log}.")
    return socket.create_connection((LOOPBACK, urlsplit(url).port))


def stop(folder: JobFolder) -> None:
    end_leftovers(None, folder.key)


def _program(submitter: Mapping[str, str]) -> str | None:
    return shutil.which("tensorboard", path=f"{submitter.get('PATH', os.defpath)}:{Path(sys.executable).parent}")
