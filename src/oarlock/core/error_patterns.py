"""Recognise the causes of failure in the end of a log. The package `failures` does the reading."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from oarlock.core import failures
from oarlock.core.states import Cause, Disruption

if TYPE_CHECKING:
    from oarlock.core.failures.root import Finding

_RECOVER = "With --recover N and --storage, the job starts again from its checkpoint, and spends no retry."

HINTS = {
    Cause.ERROR: "Fix the error above, then submit the job again.",
    Cause.OUT_OF_MEMORY: "Raise --memory, or use smaller batches or fewer data-loader processes.",
    Cause.GPU_OUT_OF_MEMORY: "Use smaller batches, mixed precision or gradient checkpointing.",
    Cause.MISSING_MODULE: "Install the module for the Python that the job runs, or activate the environment "
    "that has it before you submit.",
    Cause.MISSING_COMMAND: "Check the command's spelling, that it is on PATH, and that it is executable.",
    Cause.MISSING_FILE: "Check the path. A relative one starts at the job's working folder. --code leaves "
    "out what git ignores, and a git clone is in code/REPOSITORY.",
    Cause.DISK_FULL: "Free some space, or write fewer checkpoints.",
    Cause.PORT_IN_USE: "Listen on the port in the replica's variables rather than a fixed one, and from one "
    "replica only. Else end whatever holds the port.",
    Cause.GLOO: "Check that all ranks make the same collective calls with the same shapes, and that "
    "GLOO_SOCKET_IFNAME names an interface that exists.",
    Cause.NCCL: "Run it again with --env NCCL_DEBUG=INFO. Check that each process has a GPU of its own "
    "(--gpus), and that the framework was built with NCCL.",
    Cause.TIMEOUT: "Look for a replica that is slow to start or skips a collective call, or raise the "
    "framework's timeout.",
    Cause.SIGNAL: "Something outside the job sent the signal: a person, a script or, for SIGKILL, the kernel "
    "when memory ran out. --retry N starts the job again then. Or the program chose that exit code itself.",
    Cause.LOST_CONNECTION: "No peer shows an error of its own. Check that each one gets as far as connecting, "
    "at the address in its variables.",
    Cause.LEFT_EARLY: "Make every rank run the same number of steps, and end with a barrier.",
    Cause.RUNNING_TIMEOUT: "Raise --running-timeout, or look in the logs for where it stalled.",
    Cause.STALLED: "If it was only slow or quiet, raise --stall-timeout. With --retry N, a stalled job starts again.",
    Cause.STARTING_TIMEOUT: "Raise --starting-timeout, or ask for less.",
    Cause.SETUP: "Check the source's address, its branch and the credentials, or the requirements file.",
    Cause.EVICTED: f"Ask for what it really uses, or for a higher --priority. {_RECOVER}",
    Cause.DELETED: "Someone or something deleted its pod. --retry N starts the job again when that happens.",
    Cause.NODE_LOST: f"Tell the cluster's admin. {_RECOVER} If nodes often come back, raise --node-timeout.",
    Cause.HARDWARE: "Have the machine's GPUs checked. In a cluster, --retry N starts the job again on other nodes.",
    Cause.REJECTED: "Change what the message names, and submit the job again.",
    Cause.REQUIREMENT: "For all of its results, or why it has none: oarlock evaluate get NAME",
    Cause.SUPERVISOR_LOST: "Its logs and output folder are kept. Run it again with: oarlock rerun NAME",
}
DISRUPTION_HINTS = {
    Disruption.DRAIN: f"An admin or an autoscaler emptied the node, and the job did nothing wrong. {_RECOVER}",
    Disruption.PREEMPTION: f"A pod of higher priority needed the room. Ask for a higher --priority. {_RECOVER}",
    Disruption.QUEUE_PREEMPTION: "Another job needed the queue's quota. Ask for a higher --priority, and save "
    "checkpoints to --storage, since the job starts again when it is readmitted.",
    Disruption.QUEUE_EVICTION: f"Check the queue's settings, and its Workload's events. {_RECOVER}",
    Disruption.DISK_PRESSURE: "Write checkpoints, caches and data to --storage or another claim, and not to the "
    "container's own disk. If other pods filled the disk, --recover N starts the job again.",
    Disruption.MEMORY_PRESSURE: "Set --memory to what the replica really uses: a node first evicts the pods that use "
    "more than they ask for. If other pods took the memory, --recover N starts the job again.",
    Disruption.STORAGE_LIMIT: "Raise the limit that the message names, such as --share-memory, or write to a claim.",
    Disruption.SHUTDOWN: f"Spot machines can be taken back at any time. {_RECOVER}",
}
CRASH_HINT = "Native code crashed. Run it again with --env PYTHONFAULTHANDLER=1 to see where."


class ErrorMatch(NamedTuple):
    """An error that was recognised, with the line that shows it."""

    cause: Cause
    line: str
    hint: str
    kind: str = ""
    """This is the name of its row in the table of kinds, if it has one."""
    at: int | None = None
    """This is the index of its line in the log."""


# run.sh gives this to grep, to tell whether a replica only lost a peer.
LOST_CONNECTION = (
    r"Connection (closed|reset) by (remote )?peer|Connection refused|Broken pipe|Socket closed|Connection was "
    r"likely closed|Read error \[|remote process exit|ncclRemoteError|failed to connect to all addresses|"
    r"Connection(Reset|Refused|Aborted)Error|RendezvousConnectionError|UnavailableError|UNAVAILABLE:|"
    r"Failed to (recv|send), |detected fatal errors|another task died|other end is likely closed|Poll error condition|"
    r"oarlock: lost the worker|lost communication with a remote daemon"
)

_NAMED_RANK = (
    r"MPI_ABORT was invoked on rank ([0-9]+)|Abort\([0-9]+\) on node [0-9]+ \(rank ([0-9]+) in|"
    r"noticed that process rank ([0-9]+) with|Process name: \[.*,([0-9]+)\]"
)


def find_errors(lines: Sequence[str]) -> Iterator[ErrorMatch]:
    """Yield the errors in the last lines of a log, the one that the failure most likely began with first."""
    return map(_as_match, failures.root.ranked_errors(lines))


def find_complaint(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the best guess at a reason, for a replica that has failed though `find_errors` finds nothing."""
    found = failures.root.last_complaint(lines)
    return _as_match(found) if found else None


def signal_hint(name: str) -> str:
    """Return the advice for a replica that was killed by that signal."""
    if name in ("SIGBUS", "SIGILL") and (match := failures.table.look_up(name)):
        return match.kind.advice
    return CRASH_HINT if name in ("SIGSEGV", "SIGFPE", "SIGABRT") else HINTS[Cause.SIGNAL]


def _as_match(found: "Finding") -> ErrorMatch:
    kind = found.kind
    return ErrorMatch(kind.cause, found.text, kind.advice or HINTS[kind.cause], kind.name, found.at)


def failed_rank(lines: Sequence[str]) -> int | None:
    """Return the rank that an MPI launcher blames at the end of its log, if it names one."""
    text = "\n".join(lines)
    if named := re.search(_NAMED_RANK, text):
        return int(next(filter(None, named.groups())))
    # MPICH lists wait statuses by host. It kills the other ranks with signal 9, so that one tells nothing.
    listed = "".join(re.findall(r"Exit codes: (.*(?:\n\[[\w.-]+\] [0-9,]+$)*)", text, re.MULTILINE)[-1:])
    codes = re.findall(r"[0-9]+", re.sub(r"\[.*?\]", " ", listed))
    failed = [rank for rank, code in enumerate(codes) if code not in ("0", "9")]
    # Horovod's ranks all fail once one has, so the label of the first error must tell which that was.
    root = failures.root.own_error(lines) if len(failed) > 1 else None
    return next((rank for rank in failed if root and str(rank) == root.process), failed[0] if failed else None)
