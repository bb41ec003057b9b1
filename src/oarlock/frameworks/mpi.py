"""In an MPI job, the launcher runs mpirun, which starts ranks on the workers through our agent. See scripts/mpi.sh."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.policy import Success
from oarlock.frameworks.base import Framework, Resource, Wiring, joined, replicas
from oarlock.job import launchers
from oarlock.job.kubernetes_schema import MPI_OPERATOR_FIELDS
from oarlock.job.model import Job
from oarlock.job.plan import Host, Part, RolePlan, Scratch, Template
from oarlock.job.schema import JsonObject, object_of

_ALIYUN_GPU = "aliyun.com/gpu"


class MPI(Framework):
    kind = "mpijob"
    title = "MPI"
    aliases = ("mpi", "mj")
    roles = ("launcher", "worker")
    single_roles = ("launcher",)
    command_roles = ("launcher",)
    gpuless_roles = ("launcher",)
    resource = Resource("MPIJob", "mpiReplicaSpecs", "mpi", None, 9999)
    options = ("mpi",)
    resource_schema = MPI_OPERATOR_FIELDS | object_of(
        slotsPerWorker=int, runLauncherAsWorker=bool, mpiImplementation=("OpenMPI", "Intel", "MPICH")
    )

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        return {"launcher": 1, "worker": workers}

    def normalize(self, job: Job) -> Job:
        if not _settings(job).gpu_topology:
            return job
        roles = dict(job.roles)
        if (worker := roles.get("worker")) and (gpus := worker.resources.gpus or job.resources.gpus):
            resources = replace(worker.resources, gpus=0, devices=worker.resources.devices | {_ALIYUN_GPU: str(gpus)})
            roles["worker"] = replace(worker, resources=resources)
        labels = {"gpu-topology": job.name or job.kind, "gpu-topology-replica": str(replicas(job, "worker"))}
        return replace(job, roles=roles, labels=job.labels | labels, pod=replace(job.pod, host_network=True))

    def check(self, job: Job) -> Iterator[str]:
        if "launcher" not in job.roles:
            raise InvalidJobError(("roles",), "has no launcher to run mpirun. Add 'launcher: {}'.")
        if job.roles["launcher"].command is None and not job.roles["launcher"].args and job.via != "operator":
            problem = "is missing, and Oarlock cannot run the image's own here. Give it, or use --via operator."
            raise InvalidJobError(("command",), problem)
        command = job.roles["launcher"].command or ""
        text = command if isinstance(command, str) else " ".join(command)
        if re.match(r"python[0-9.]* (?!.*(mpi(run|exec)|horovod|deepspeed))", text) and replicas(job, "worker") > 1:
            yield "The command runs once, in the launcher. For a rank in every slot, start it with mpirun."
        if _settings(job).mounts_on_launcher:
            yield "The launcher has the job's mounts with or without --mounts-on-launcher."
        if job.via != "operator" and any(role.command is None and role.args for role in job.roles.values()):
            yield "The image's entrypoint is not run: an MPI job's args are taken as its command."

    def wire(self, job: Job, role: str) -> Wiring:
        workers, slots = replicas(job, "worker"), _slots(job)
        hosts: list[list[Part]] = [["localhost"]] if _launcher_runs_ranks(job) else []
        hosts += [[Host("worker", index)] for index in range(workers)]
        oarlock_env: dict[str, Template] = {
            "OARLOCK_MPI_PART": role if role == "launcher" or not _worker_has_command(job) else "worker-with-command",
            "OARLOCK_MPI_PORT": str(job.roles.get("worker", job.roles[role]).port or self.resource.port),
            "OARLOCK_MPI_FOLDER": (Scratch(),),
        }
        defaults: dict[str, Template] = {
            "PYTHONUNBUFFERED": "1",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }
        if role != "launcher":
            return Wiring(oarlock_env, defaults)
        oarlock_env |= {
            "OARLOCK_MPI_HOSTS": joined(hosts, " "),
            "OARLOCK_MPI_SLOTS": str(slots),
            "OARLOCK_MPI_FORMAT": "openmpi" if _settings(job).implementation == "OpenMPI" else "hydra",
        }
        return Wiring(
            oarlock_env, defaults, {"OARLOCK_MPI_HOSTS": "localhost", "OARLOCK_MPI_SLOTS": str(slots * len(hosts))}
        )

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        joins = "launcher" if role.name == "worker" else None
        return replace(role, scripts=["mpi.sh", "mpi_agent.py"], scratch="/etc/mpi", joins=joins)

    def success(self, job: Job) -> Success:
        return Success("launcher")

    def clean_policy(self, job: Job) -> str:
        """Keep the launcher's pod. To Arena and the MPI operator, All means only all workers."""
        return "Running" if job.run.clean_task_policy == "All" else job.run.clean_task_policy

    def resource_fields(self, job: Job) -> dict[str, object]:
        settings = _settings(job)
        return {
            "slotsPerWorker": _slots(job),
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
        return role == "worker"

    def processes(self, job: Job, role: str) -> int:
        return _slots(job)


def _settings(job: Job) -> launchers.MPI:
    return job.mpi or launchers.MPI()


def _slots(job: Job) -> int:
    resources = job.roles.get("worker", job.roles["launcher"]).resources
    gpus = job.resources.gpus if resources.gpus is None else resources.gpus
    return _settings(job).slots_per_worker or gpus or int(resources.devices.get(_ALIYUN_GPU, 0)) or 1


def _launcher_runs_ranks(job: Job) -> bool:
    """Return whether the launcher runs ranks too. Under the training operator, a launcher with GPUs does."""
    is_v1 = (job.operator_fields or {}).get("apiVersion") == "kubeflow.org/v1"
    has_gpus = bool(job.roles["launcher"].resources.gpus)
    return _settings(job).launcher_is_worker or "worker" not in job.roles or (is_v1 and has_gpus)


def _worker_has_command(job: Job) -> bool:
    """Return whether workers have a command to run. Our agent replaces an sshd that only waits for the launcher."""
    worker = job.roles["worker"]
    words = [worker.command] if isinstance(worker.command, str) else [*(worker.command or ()), *(worker.args or ())]
    return bool(words) and not re.search(r"\bsshd\b", " ".join(words))
