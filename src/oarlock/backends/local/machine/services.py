"""Run a job's services. Each is a detached process on a loopback port, which ends when the job is removed.

A service keeps its log open and locked, which is how others know that it is running.
"""

import fcntl
import os
import shutil
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from oarlock.backends.local.machine import LOOPBACK
from oarlock.backends.local.machine.detach import detach
from oarlock.backends.local.machine.free_ports import reserve_ports
from oarlock.backends.local.machine.launch import shared_path
from oarlock.backends.local.state.folder import MARKER, JobFolder, open_private
from oarlock.core.errors import InvalidJobError, ServiceError
from oarlock.core.text import output_text, quote
from oarlock.job.plan import Plan
from oarlock.job.services import Service


def check(service: Service, submitter: Mapping[str, str]) -> None:
    if not _program(service, submitter):
        problem = f"needs {service.title} on this machine: pip install {service.package}"
        raise InvalidJobError((*service.field, "enabled"), problem)
    given = Path(service.reads.local_path or "")
    if given.is_absolute() and not os.access(next(filter(os.path.exists, (given, *given.parents))), os.W_OK):
        problem = f"{quote(str(given))} cannot be written on this machine. Give another, or leave it out."
        raise InvalidJobError(service.reads.field, problem)


def choose_urls(plan: Plan) -> dict[str, str]:
    with reserve_ports(len(services := plan.services)) as ports:
        return {service.name: f"http://{LOOPBACK}:{port}/" for service, port in zip(services, ports, strict=True)}


def start_all(plan: Plan, folder: JobFolder, submitter: Mapping[str, str], urls: Mapping[str, str]) -> None:
    """Start those of the job's services that are not running."""
    for service in plan.services:
        with os.fdopen(open_private(folder.service_log(service.name)), "ab") as log:
            try:
                fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            source = shared_path(service.reads, plan, folder, submitter)
            if "://" not in source and not plan.job.sync:  # The folder could be in the way of a clone.
                with suppress(OSError):
                    Path(source).mkdir(parents=True, exist_ok=True)
            program, *arguments = service.argv(source, _port(urls[service.name]))
            env = {**submitter, "CUDA_VISIBLE_DEVICES": "", MARKER: f"{folder.key}/{service.name}"}
            detach([_program(service, submitter) or program, *arguments], log, env)


def connect(folder: JobFolder, service: str, url: str) -> socket.socket:
    file = folder.service_log(service)
    with file.open("rb") as log, suppress(BlockingIOError):
        fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        last_line = output_text(log.read()).strip().rpartition("\n")[2]
        raise ServiceError(f"has exited: {last_line} Its log is {file}")
    return socket.create_connection((LOOPBACK, _port(url)))


def _port(url: str) -> int:
    return urlsplit(url).port or 0


def _program(service: Service, submitter: Mapping[str, str]) -> str | None:
    return shutil.which(service.command[0], path=f"{submitter.get('PATH', os.defpath)}:{Path(sys.executable).parent}")
