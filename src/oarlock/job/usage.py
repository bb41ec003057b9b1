"""Describe the resources that machines have, and that jobs request and use. CPUs are cores, and memory is bytes."""

import msgspec

from oarlock.job.status import JobStatus


class Amounts(msgspec.Struct, frozen=True):
    gpus: int = 0
    cpu: float = 0
    memory: int = 0

    def __add__(self, other: "Amounts") -> "Amounts":
        return Amounts(self.gpus + other.gpus, round(self.cpu + other.cpu, 3), self.memory + other.memory)


class GpuUse(msgspec.Struct, frozen=True):
    busy: float
    """This is the share of the time that the GPU is busy, from 0 to 1."""
    memory: int
    total_memory: int


class Use(msgspec.Struct, frozen=True):
    """This is the use of resources as it was measured just now."""

    cpu: float
    memory: int
    gpus: dict[str, GpuUse] = {}
    """The keys are devices. Only this machine's GPUs are measured."""


class Tenant(msgspec.Struct, frozen=True):
    """A tenant is a pod, or a local job, that is scheduled on a node."""

    name: str
    namespace: str | None
    requested: Amounts


class Node(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    address: str
    role: str = ""
    status: str = "Ready"
    total: Amounts
    """This is the part of the node's resources that jobs can request."""
    unhealthy_gpus: int = 0
    tenants: tuple[Tenant, ...] = ()
    used: Use | None = None
    """This is None in a cluster that has no metrics server."""

    @property
    def requested(self) -> Amounts:
        return sum((tenant.requested for tenant in self.tenants), Amounts())

    @property
    def free(self) -> Amounts:
        total, taken = self.total, self.requested
        return Amounts(
            max(total.gpus - taken.gpus, 0),
            round(max(total.cpu - taken.cpu, 0), 3),
            max(total.memory - taken.memory, 0),
        )


class JobUse(msgspec.Struct, frozen=True):
    status: JobStatus
    replicas: dict[str, Use]
    """Only replicas that are running and could be measured are included."""


class Claim(msgspec.Struct, frozen=True, kw_only=True):
    """This describes a PersistentVolumeClaim, which `--data` and `--storage` take."""

    name: str
    namespace: str
    access_modes: tuple[str, ...]
    status: str
    capacity: str
    description: str
    owner: str
    created_at: float
