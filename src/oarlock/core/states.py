"""The states of jobs and replicas, and the causes of failures."""

from enum import StrEnum


class State(StrEnum):
    PENDING = "PENDING"
    QUEUING = "QUEUING"
    RUNNING = "RUNNING"
    SUSPENDED = "SUSPENDED"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    STOPPED = "STOPPED"

    @property
    def finished(self) -> bool:
        return self in ("SUCCEEDED", "FAILED", "STOPPED")


class ChildState(StrEnum):
    """The state of a sweep's trial or a pipeline's step. It has two values that a job's state lacks."""

    PENDING = "PENDING"
    QUEUING = "QUEUING"
    RUNNING = "RUNNING"
    SUSPENDED = "SUSPENDED"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    STOPPED = "STOPPED"
    PRUNED = "PRUNED"
    SKIPPED = "SKIPPED"

    @property
    def finished(self) -> bool:
        return self in ("SUCCEEDED", "FAILED", "STOPPED", "PRUNED", "SKIPPED")


class Cause(StrEnum):
    """Why an attempt failed. Later releases may add causes."""

    ERROR = "Error"
    OUT_OF_MEMORY = "OutOfMemory"
    GPU_OUT_OF_MEMORY = "GPUOutOfMemory"
    MISSING_MODULE = "MissingModule"
    MISSING_COMMAND = "MissingCommand"
    MISSING_FILE = "MissingFile"
    DISK_FULL = "DiskFull"
    PORT_IN_USE = "PortInUse"
    GLOO = "GlooError"
    NCCL = "NCCLError"
    TIMEOUT = "Timeout"
    SIGNAL = "Signal"
    LOST_CONNECTION = "LostConnection"
    LEFT_EARLY = "LeftEarly"
    RUNNING_TIMEOUT = "RunningTimeout"
    STARTING_TIMEOUT = "StartingTimeout"
    SETUP = "SetupFailed"
    SUPERVISOR_LOST = "SupervisorLost"
    EVICTED = "Evicted"
    DELETED = "Deleted"
    NODE_LOST = "NodeLost"
    REJECTED = "Rejected"
    REQUIREMENT = "RequirementMissed"
    HARDWARE = "HardwareError"
    STALLED = "Stalled"


class Disruption(StrEnum):
    """What took a replica away, when the cause is `Evicted` or `NodeLost`. Later releases may add more."""

    DRAIN = "Drain"
    PREEMPTION = "Preemption"
    QUEUE_PREEMPTION = "QueuePreemption"
    QUEUE_EVICTION = "QueueEviction"
    DISK_PRESSURE = "DiskPressure"
    MEMORY_PRESSURE = "MemoryPressure"
    STORAGE_LIMIT = "StorageLimit"
    SHUTDOWN = "Shutdown"


def is_interruption(cause: Cause | None, disruption: Disruption | None) -> bool:
    """Return whether the cluster took a replica away through no fault of its own."""
    return cause in (Cause.EVICTED, Cause.NODE_LOST) and disruption is not Disruption.STORAGE_LIMIT


def replica_name(role: str, index: int) -> str:
    return f"{role}-{index}"
