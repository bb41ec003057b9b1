"""Know every process that a job has started, however it forks, detaches or changes its environment.

A process is recognised by its parent, its session, or a marker in its environment. On Linux the supervisor
also adopts the job's orphans, so none can get away while it lives. No process is ever signalled by its id
alone: psutil checks that the id still has the same start time.
"""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from oarlock.backends.local.state.folder import MARKER, write_private

STRAY = ""
"""This stands as the owner of a process that belongs to the job, but to no known command."""

_LINUX = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36


class _Record(msgspec.Struct):
    """What the next command needs in order to end a job whose supervisor has died."""

    boot: str
    started: dict[int, float]


class _Member(NamedTuple):
    process: psutil.Process
    owner: str
    started: float


class ProcessTracker:
    """Tracks the job's processes by the command that owns them. A refresh looks only at ids that are new."""

    def __init__(self, record: Path) -> None:
        if _LINUX:
            import ctypes  # noqa: PLC0415 (only a supervisor needs it)

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._record = record
        self._seen = set(psutil.pids())
        self._members: dict[int, _Member] = {}
        self._sessions: dict[int, str] = {}
        self._recorded: dict[int, float] | None = None
        self.save()

    def add_leader(self, pid: int, owner: str) -> None:
        self._seen.add(pid)
        self._sessions[pid] = owner
        with suppress(psutil.Error):
            self._add(psutil.Process(pid), owner)

    def forget(self, owner: str) -> None:
        self._sessions = {pid: each for pid, each in self._sessions.items() if each != owner}

    def of(self, owner: str) -> list[psutil.Process]:
        return [member.process for member in self._members.values() if member.owner == owner]

    def refresh(self, *, from_scratch: bool = False) -> None:
        pids = set(psutil.pids())
        self._members = {pid: member for pid, member in self._members.items() if pid in pids}
        new = []
        for pid in pids - (self._members.keys() if from_scratch else self._seen):
            with suppress(psutil.Error):
                new.append((psutil.Process(pid).create_time(), pid))
        for _, pid in sorted(new):  # Parents first.
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if (owner := self._owner(process)) is not None:
                    self._add(process, owner)
        self._seen = pids

    def save(self) -> None:
        started = {pid: member.started for pid, member in self._members.items()}
        if started != self._recorded:
            with suppress(OSError):  # The marker is still there to go by.
                write_private(self._record, msgspec.json.encode(_Record(_boot(), started)))
                self._recorded = started

    def _add(self, process: psutil.Process, owner: str) -> None:
        self._members[process.pid] = _Member(process, owner, _started(process))

    def _owner(self, process: psutil.Process) -> str | None:
        parent = process.ppid()
        if (member := self._members.get(parent)) and member.process.is_running():
            return member.owner
        adopted = parent == os.getpid()
        if not adopted and (_LINUX or parent != 1):
            return None
        owner = self._sessions.get(os.getsid(process.pid)) or _marker(process)
        return owner if owner in self._sessions.values() else STRAY if adopted else None


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def memory_above(processes: Iterable[psutil.Process], limit: int) -> int | None:
    """Return the memory that the processes use, if that is more than the limit."""
    resident = {}
    for process in processes:
        with suppress(psutil.Error):
            resident[process.pid] = process.memory_info().rss
    if sum(resident.values()) <= limit:
        return None
    used = sum(_own_memory(pid, rss) for pid, rss in resident.items())
    return used if used > limit else None


def _own_memory(pid: int, resident: int) -> int:
    """Count memory as a container does: forks share their pages, and mapped files are free. RSS is quicker."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return resident if psutil.pid_exists(pid) else 0
    sizes = [int(line.split()[1]) * 1024 for line in lines if line.startswith(("Pss_Anon:", "Pss_Shmem:"))]
    return sum(sizes) if sizes else resident


def kill_leftovers(record: Path | None, uid: str) -> bool:
    """Kill what is left of a job that has no supervisor. Return whether the machine has restarted since."""
    try:
        known = msgspec.json.decode(record.read_bytes() if record else b"", type=_Record)
    except (OSError, msgspec.DecodeError):
        known = _Record(_boot(), {})
    restarted = known.boot != _boot()
    deadline = time.monotonic() + 5
    while (found := _leftovers({} if restarted else known.started, uid)) and time.monotonic() < deadline:
        send(found, signal.SIGKILL)
        time.sleep(0.01)
    return restarted


def _leftovers(started: dict[int, float], uid: str) -> list[psutil.Process]:
    found: dict[int, psutil.Process] = {}
    others: list[tuple[psutil.Process, int, int]] = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            if (pid in started and started[pid] == _started(process)) or _marker(process).startswith(f"{uid}/"):
                found[pid] = process
            else:
                others.append((process, process.ppid(), os.getsid(pid)))
    while kin := {each.pid: each for each, *ties in others if each.pid not in found and found.keys() & ties}:
        found |= kin
    return list(found.values())


def _marker(process: psutil.Process) -> str:
    try:
        return process.environ().get(MARKER, "")
    except psutil.AccessDenied:
        return ""


def _started(process: psutil.Process) -> float:
    """Return the start time. On Linux it counts from the boot, whose date moves whenever the clock is set."""
    return round(process.create_time() - (psutil.boot_time() if _LINUX else 0), 2)


def _boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return str(round(psutil.boot_time()))
