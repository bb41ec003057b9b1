"""Describe a distributed training job once, run it, and be told why when it fails.

The names in `__all__` are the public API. The modules behind them are private.
"""

from importlib import import_module

TYPE_CHECKING = False  # Not from `typing`: every command and supervisor imports this file first.
if TYPE_CHECKING:
    from oarlock.client import Client, JobHandle
    from oarlock.diagnosis import Diagnosis, Silence
    from oarlock.errors import (
        BackendError,
        InvalidInputError,
        InvalidJobError,
        JobExistsError,
        JobFailedError,
        JobNotFoundError,
        JobStateError,
        OarlockError,
        WaitTimeoutError,
    )
    from oarlock.formats.jobfile import dump_job, load_job
    from oarlock.job.cluster import Affinity, Placement, Pod, Toleration
    from oarlock.job.model import Elastic, Job, Mount, Resources, Role, RunPolicy, Sync
    from oarlock.job.status import Cause, Check, Failure, JobStatus, LogLine, ReplicaStatus, State

__version__ = "0.1.0"

__all__ = [
    "Affinity",
    "BackendError",
    "Cause",
    "Check",
    "Client",
    "Diagnosis",
    "Elastic",
    "Failure",
    "InvalidInputError",
    "InvalidJobError",
    "Job",
    "JobExistsError",
    "JobFailedError",
    "JobHandle",
    "JobNotFoundError",
    "JobStateError",
    "JobStatus",
    "LogLine",
    "Mount",
    "OarlockError",
    "Placement",
    "Pod",
    "ReplicaStatus",
    "Resources",
    "Role",
    "RunPolicy",
    "Silence",
    "State",
    "Sync",
    "Toleration",
    "WaitTimeoutError",
    "dump_job",
    "load_job",
]

_MODULES = (
    "errors",
    "job.cluster",
    "job.model",
    "job.status",
    "diagnosis",
    "client",
    "formats.jobfile",
)  # lightest first

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if found := getattr(import_module(f"oarlock.{module}"), name, None):
                    return found
        raise AttributeError(f"module 'oarlock' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
