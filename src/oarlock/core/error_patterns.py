"""Recognise the common causes of failure in the end of a log."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oarlock.core.states import Cause, Disruption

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


LOST_CONNECTION = (
    r"Connection (closed|reset) by (remote )?peer|Connection refused|Broken pipe|Socket closed|Connection was "
    r"likely closed|Read error \[|remote process exit|ncclRemoteError|failed to connect to all addresses|"
    r"Connection(Reset|Refused|Aborted)Error|RendezvousConnectionError|UnavailableError|UNAVAILABLE:|"
    r"Failed to (recv|send), |detected fatal errors|another task died|other end is likely closed|Poll error condition|"
    r"oarlock: lost the worker|lost communication with a remote daemon"
)

# The first pattern that fits a line names its cause. A third item replaces the cause's usual hint.
# Lines that start with "oarlock: " come from runtime/scripts, which can report only through the log. Jobs in a cluster
# keep the scripts that they were submitted with, so those prefixes never change.
_PATTERNS: tuple[tuple[str, Cause] | tuple[str, Cause, str], ...] = (
    (r"^oarlock: missed ", Cause.REQUIREMENT),
    (
        r"uncorrectable (ECC|NVLink) error|(?i:ECC_?|NVLINK_?)(?i:uncorrectable)|has fallen off the bus|GPU is lost|"
        r"NVML_ERROR_GPU_IS_LOST|NVRM: Xid|HW Exception by GPU",
        Cause.HARDWARE,
    ),
    (r"CUDA (error: )?out of memory|CUDA_ERROR_OUT_OF_MEMORY|OOM when allocating", Cause.GPU_OUT_OF_MEMORY),
    (r"\bMemoryError\b|_ArrayMemoryError|std::bad_alloc|[Cc]an(not|'t) allocate memory", Cause.OUT_OF_MEMORY),
    (
        r"java\.lang\.OutOfMemoryError",
        Cause.OUT_OF_MEMORY,
        "Raise --driver-memory-request or --executor-memory-request, or use more partitions.",
    ),
    (
        r"Error: (Failed to load class|No main class set)|ClassNotFoundException",
        Cause.MISSING_MODULE,
        "Check --main-class, and that --jar and --jars hold all that it needs.",
    ),
    (
        r"^oarlock: cannot run (Spark|the MPI agent)",
        Cause.MISSING_COMMAND,
        "Do as that line says, and submit it again.",
    ),
    (
        r"^oarlock: cannot find /opt/spark/",
        Cause.MISSING_FILE,
        "Give an application of your own. The pyspark package has Spark's Python examples, but not its jar of them.",
    ),
    (r"not enough slots available", Cause.ERROR, "Leave out -np, or raise --workers or --slots-per-worker."),
    (r"(ModuleNotFoundError|python[\d.]*): No module named|Error while finding module", Cause.MISSING_MODULE),
    (r"sh: .*(?i:syntax error)", Cause.ERROR, "Check the command's quotes. For bash's syntax, add --shell bash."),
    (r"sh: .* (source|\[\[): not found", Cause.MISSING_COMMAND, "That is bash's, not sh's. Add --shell bash."),
    (r"^oarlock: cannot run '\S+ ", Cause.MISSING_COMMAND, "After --, each word is one argument. Take off the quotes."),
    (r"sh: .*(: not found|command not found)|^oarlock: cannot run", Cause.MISSING_COMMAND),
    (
        r"^oarlock: could not (install|unpack)",
        Cause.SETUP,
        "Check the lines above, and that the image has sh, tar and pip.",
    ),
    (
        r"can't open file|FileNotFoundError:|FileNotFoundException:|^[a-z]+: .*: No such file or directory$",
        Cause.MISSING_FILE,
    ),
    (
        r"unrecognized argument allow-run-as-root",
        Cause.ERROR,
        "That flag is Open MPI's. Leave it out: neither needs it here.",
    ),
    (r"No space left on device|Disk quota exceeded", Cause.DISK_FULL),
    (r"(?i:address already in use)|EADDRINUSE|Could not start gRPC server", Cause.PORT_IN_USE),
    (
        r"Attempt to convert a value \(PerReplica|pass this dataset to .*create_per_worker_dataset",
        Cause.ERROR,
        "Keras 3's fit does not work under this strategy. Write the loop with strategy.run, or install "
        "tf-keras and add --env TF_USE_LEGACY_KERAS=1.",
    ),
    (
        r"Error.*(DistFleetWrapper|CommContext'|clone\(\): incompatible function arguments)",
        Cause.ERROR,
        "PaddlePaddle 3's wheels lack parameter-server mode. Use paddlepaddle 2.6, or leave out the masters.",
    ),
    (
        r"Error.*(Number of processes must be defined|process id of the current process must be)",
        Cause.ERROR,
        "JAX does not read NUM_PROCESSES and PROCESS_ID. Pass them to jax.distributed.initialize.",
    ),
    (
        r"Failed to connect to the tracker",
        Cause.LOST_CONNECTION,
        "Start RabitTracker on rank 0, and pass dmlc_retry=10 to CommunicatorContext so that workers wait for it.",
    ),
    (r"SignalException: Process \d+ got signal|Signal 9 \(SIGKILL\) received", Cause.SIGNAL),
    (r"Signal \d+ \(SIG(SEGV|BUS)\) received|Segmentation fault", Cause.SIGNAL, CRASH_HINT),
    (LOST_CONNECTION, Cause.LOST_CONNECTION),
    (
        r"Timeout(Error|Exception)|Timed out (waiting|after)|DEADLINE_EXCEEDED|operation timeout|TIMEOUT self_rank",
        Cause.TIMEOUT,
    ),
    (r"NCCL error|nccl[A-Z]\w+Error|Error.*NCCL", Cause.NCCL),
    (r"gloo::|(Error|what\(\)).*(?i:gloo)", Cause.GLOO),
    (r"^Exception in thread \"main\" ", Cause.ERROR),
    (r"^(\[rank\d+\]: )?([a-z_]\w*\.)*([A-Z]\w*)?(Error|Exception)(: |$)", Cause.ERROR),
)

# These lines are skipped: warnings, the source lines of a traceback, and reports that only say that something failed.
_NOISE = (
    r"Warning\b|WARNING|^(\[rank\d+\]: ?)?\[?W\d{3,4} |^(\[rank\d+\]:)? +(raise|except|File) |"
    r"ChildFailedError|CalledProcessError|^FatalError: `Process abort signal`"
)
_NAMED_RANK = (
    r"MPI_ABORT was invoked on rank ([0-9]+)|Abort\([0-9]+\) on node [0-9]+ \(rank ([0-9]+) in|"
    r"noticed that process rank ([0-9]+) with|Process name: \[.*,([0-9]+)\]"
)


def find_errors(lines: Sequence[str]) -> Iterator[ErrorMatch]:
    """Yield the errors in the last lines of a log, the latest first."""
    for line in reversed(lines):
        if re.search(_NOISE, line):
            continue
        for pattern, cause, *hint in _PATTERNS:
            if re.search(pattern, line):
                yield ErrorMatch(cause, re.sub(r"^\[rank\d+\]:", "", line).strip(), hint[0] if hint else HINTS[cause])
                break


def failed_rank(lines: Sequence[str]) -> int | None:
    """Return the rank that an MPI launcher blames at the end of its log, if it names one."""
    text = "\n".join(lines)
    if named := re.search(_NAMED_RANK, text):
        return int(next(filter(None, named.groups())))
    # MPICH lists wait statuses by host. It kills the other ranks with signal 9, so that one tells nothing.
    listed = "".join(re.findall(r"Exit codes: (.*)", text)[-1:])
    codes = re.findall(r"[0-9]+", re.sub(r"\[.*?\]", " ", listed))
    return next((rank for rank, code in enumerate(codes) if code not in ("0", "9")), None)
