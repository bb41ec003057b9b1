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


def replica_name(role: str, index: int) -> str:
    return f"{role}-{index}"
