"""In a DeepSpeed job, the launcher runs `deepspeed`, which starts ranks on the workers with our stand-in for pdsh."""

from oarlock.frameworks.base import LOOPBACK_INTERFACE, Wiring
from oarlock.frameworks.ssh_launched import OPERATOR_FLAGS, SSHLaunched
from oarlock.job.model import Job
from oarlock.job.plan import Port, Template


class DeepSpeed(SSHLaunched):
    kind = "deepspeedjob"
    title = "DeepSpeed"
    aliases = ("deepspeed", "dp")
    program = "deepspeed"
    host_folders = {"/job": "job", "/etc/edl": "edl"}
    flags = OPERATOR_FLAGS

    def wire(self, job: Job, role: str) -> Wiring:
        wiring = super().wire(job, role)
        # On one machine no agent listens, so the launcher's port is free for rank 0.
        one_host: dict[str, Template] = {"OARLOCK_MPI_PORT": (Port(),), "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE}
        return Wiring(
            wiring.operator, {**wiring.defaults, "NCCL_ASYNC_ERROR_HANDLING": "1"}, {**wiring.one_host, **one_host}
        )
