"""In an MPI job, the launcher runs mpirun, which starts ranks on the workers through our agent. See scripts/mpi.sh."""

import re
from collections.abc import Iterator
from typing import ClassVar

from msgspec.structs import replace

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.policy import Success
from oarlock.frameworks.base import Framework, Resource, Wiring, joined, replicas
from oarlock.job import launchers
from oarlock.job.kubernetes_schema import MPI_OPERATOR_FIELDS
from oarlock.job.model import Job, Role
from oarlock.job.plan import Host, Part, RolePlan, Scratch, Template
from oarlock.job.schema import JsonObject, object_of

MPI_SCRIPTS = ("mpi.sh", "mpi_agent.py", "remote_shell.py")
RUN_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
_ALIYUN_GPU = "aliyun.com/gpu"


class MPI(Framework):
    kind = "mpijob"
    title = "MPI"
    aliases: ClassVar[tuple[str, ...]] = ("mpi", "mj")
    roles = ("launcher", "worker")
    single_roles = ("launcher",)
    command_roles = ("launcher",)
    gpuless_roles = ("launcher",)
    resource = Resource("MPIJob", "mpiReplicaSpecs", "mpi", None, 9999)
    options: ClassVar[tuple[str, ...]] = ("mpi",)
    program: ClassVar[str] = "mpirun"
    """The launcher's command starts the ranks with this."""
    resource_schema = MPI_OPERATOR_FIELDS | object_of(
        slotsPerWorker=int, runLauncherAsWorker=bool, mpiImplementation=("OpenMPI", "Intel", "MPICH")
    )

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        return {"launcher": 1, self.worker_role: workers}

    def normalize(self, job: Job) -> Job:
        if not _settings(job).gpu_topology:
            return job
        roles = dict(job.roles)
        if (worker := roles.get(self.worker_role)) and (gpus := worker.resources.gpus or job.resources.gpus):
            resources = replace(worker.resources, gpus=0, devices=worker.resources.devices | {_ALIYUN_GPU: str(gpus)})
            roles[self.worker_role] = replace(worker, resources=resources)
        labels = {"gpu-topology": job.name or job.kind, "gpu-topology-replica": str(self.workers(job))}
        return replace(job, roles=roles, labels=job.labels | labels, pod=replace(job.pod, host_network=True))

    def check(self, job: Job) -> Iterator[str]:
        if "launcher" not in job.roles:
            raise InvalidJobError(("roles",), f"has no launcher to run {self.program}. Add 'launcher: {{}}'.")
        if job.roles["launcher"].command is None and not job.roles["launcher"].args and job.via != "operator":
            problem = "is missing, and Oarlock cannot run the image's own here. Give it, or use --via operator."
            raise InvalidJobError(("command",), problem)
        command = job.roles["launcher"].command or ""
        text = command if isinstance(command, str) else " ".join(command)
        if re.match(r"python[0-9.]* (?!.*(mpi(run|exec)|horovod|deepspeed))", text) and self.workers(job) > 1:
            yield f"The command runs once, in the launcher. For a rank in every slot, start it with {self.program}."
        if _settings(job).mounts_on_launcher:
            yield "The launcher has the job's mounts with or without --mounts-on-launcher."
        if job.via != "operator" and any(role.command is None and role.args for role in job.roles.values()):
            yield "The image's entrypoint is not run: an MPI job's args are taken as its command."

    def wire(self, job: Job, role: str) -> Wiring:
        if role not in ("launcher", self.worker_role):
            return Wiring({})
        hosts, slots = self.hosts(job), self.slots(job)
        oarlock_env: dict[str, Template] = {
            "OARLOCK_MPI_PART": role if role == "launcher" else worker_part(job.roles[role]),
            "OARLOCK_MPI_PORT": str(job.roles.get(self.worker_role, job.roles[role]).port or self.resource.port),
            "OARLOCK_MPI_FOLDER": (Scratch(),),
            "OARLOCK_MPI_HOSTS": joined(([host] for host in hosts), " "),
        }
        defaults: dict[str, Template] = {"PYTHONUNBUFFERED": "1", **RUN_AS_ROOT}
        if role != "launcher":
            return Wiring(oarlock_env, defaults)
        oarlock_env |= {
            "OARLOCK_MPI_SLOTS": str(slots),
            "OARLOCK_MPI_FORMAT": "openmpi" if _settings(job).implementation == "OpenMPI" else "hydra",
        }
        return Wiring(
            oarlock_env, defaults, {"OARLOCK_MPI_HOSTS": "localhost", "OARLOCK_MPI_SLOTS": str(slots * len(hosts))}
        )

    def hosts(self, job: Job) -> list[Part]:
        """Return the hosts that run ranks. Under the training operator, a launcher with GPUs is one."""
        is_v1 = (job.operator_fields or {}).get("apiVersion") == "kubeflow.org/v1"
        has_gpus = bool(job.roles["launcher"].resources.gpus)
        workers: list[Part] = [Host(self.worker_role, index) for index in range(replicas(job, self.worker_role))]
        runs_ranks = _settings(job).launcher_is_worker or not workers or (is_v1 and has_gpus)
        return ["localhost", *workers] if runs_ranks else workers

    def slots(self, job: Job) -> int:
        """Return how many ranks each host runs."""
        resources = job.roles.get(self.worker_role, job.roles["launcher"]).resources
        gpus = job.resources.gpus if resources.gpus is None else resources.gpus
        return _settings(job).slots_per_worker or gpus or int(resources.devices.get(_ALIYUN_GPU, 0)) or 1

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        if role.name not in ("launcher", self.worker_role):
            return role
        joins = "launcher" if role.name == self.worker_role else None
        return replace(role, scripts=list(MPI_SCRIPTS), scratch="/etc/mpi", joins=joins)

    def success(self, job: Job) -> Success:
        return Success("launcher")

    def clean_policy(self, job: Job) -> str:
        """Keep the launcher's pod. To Arena and the MPI operator, All means only all workers."""
        return "Running" if job.run.clean_task_policy == "All" else job.run.clean_task_policy

    def resource_fields(self, job: Job) -> dict[str, object]:
        settings = _settings(job)
        return {
            "slotsPerWorker": self.slots(job),
            "runLauncherAsWorker": settings.launcher_is_worker or None,
            "mpiImplementation": None if settings.implementation == "OpenMPI" else settings.implementation,
        }

    def take_resource_fields(self, spec: JsonObject) -> Iterator[tuple[FieldPath, FieldPath, object]]:
        for field, key in (
            ("slots_per_worker", "slotsPerWorker"),
            ("launcher_is_worker", "runLauncherAsWorker"),
            ("implementation", "mpiImplementation"),
        ):
            yield ("mpi", field), (key,), spec.pop(key, None)

    def serves(self, job: Job, role: str) -> bool:
        return role == self.worker_role

    def processes(self, job: Job, role: str) -> int:
        return self.slots(job) if role in ("launcher", self.worker_role) else 1


def _settings(job: Job) -> launchers.MPI:
    return job.mpi or launchers.MPI()


def only_runs_sshd(role: Role) -> bool:
    """Return whether a role's command starts an sshd that waits for the launcher. Our agent replaces such a one."""
    words = [role.command] if isinstance(role.command, str) else [*(role.command or ()), *(role.args or ())]
    return bool(re.search(r"\bsshd\b", " ".join(words)))


def worker_part(role: Role) -> str:
    """Return the OARLOCK_MPI_PART of a role that runs an agent, with or without a command beside it."""
    return "worker-with-command" if (role.command or role.args) and not only_runs_sshd(role) else "worker"
