"""A TrainJob is a JobSet whose nodes get one framework's variables, as Kubeflow Trainer sets them."""

from collections.abc import Iterator

from msgspec.structs import replace

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.policy import Success
from oarlock.core.text import quote
from oarlock.core.values import parse_processes
from oarlock.frameworks import jobset
from oarlock.frameworks.base import LOOPBACK_INTERFACE, Resource, Wiring, address, replicas, requested
from oarlock.frameworks.mpi import MPI
from oarlock.frameworks.pytorch import gpu_count
from oarlock.frameworks.pytorch_launchers import may_use_torchrun
from oarlock.frameworks.tasks import text_of
from oarlock.job.addresses import replace_addresses
from oarlock.job.model import Job
from oarlock.job.plan import Host, Index, Port, RolePlan, Template
from oarlock.job.sets import Trainer

NODE, LAUNCHER = "node", "launcher"
INITIALIZERS = {"dataset-initializer": "/workspace/dataset", "model-initializer": "/workspace/model"}
"""Each of these roles fills its folder before the nodes start."""


class _MPIOnNodes(MPI):
    worker_role = NODE


_MPI = _MPIOnNodes()


class TrainJob(jobset.JobSet):
    kind = "trainjob"
    title = "TrainJob"
    aliases = ("trainer",)
    roles = (LAUNCHER, NODE, *INITIALIZERS)
    worker_role = NODE
    single_roles = (LAUNCHER,)
    setup_roles = tuple(INITIALIZERS)
    command_roles = (LAUNCHER, NODE)
    resource = Resource("TrainJob", "trainer", "node", None, 29500, has_plain_pods=True)
    options = ("jobset", "succeeds_with", "trainer", "nproc_per_node", "mpi")

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        return {LAUNCHER: 1, NODE: workers - _launcher_is_node(job)} if _is_mpi(job) else {NODE: workers}

    def workers(self, job: Job) -> int:
        return replicas(job, NODE) + _launcher_is_node(job)

    def runs_command(self, job: Job, role: str) -> bool:
        return role == (LAUNCHER if _is_mpi(job) else NODE)

    def shares_gpus(self, role: str) -> bool:
        return role in (LAUNCHER, NODE)

    def check(self, job: Job) -> Iterator[str]:
        policy, trains = _policy(job), LAUNCHER if _is_mpi(job) else NODE
        if trains not in job.roles:
            raise InvalidJobError(("roles",), f"has no {trains}, which the policy {policy} needs. Add that role.")
        if job.mpi and not _is_mpi(job):
            raise InvalidJobError(("mpi",), f"is for the policy mpi, and this job's is {policy}. Remove it.")
        if job.nproc_per_node and policy != "torch":
            yield f"The policy {policy} does not use nproc_per_node."
        if _is_mpi(job):
            yield from _MPI.check(job)
        elif policy == "torch" and replicas(job, NODE) > 1 and not may_use_torchrun(job.roles[NODE]):
            yield "A TrainJob's nodes get torchrun's variables, but no RANK. Most programs need: torchrun train.py"
        yield from () if job.roles[trains].port else super().check(job)

    def needs_cluster(self, job: Job) -> tuple[FieldPath, str] | None:
        for name, role in job.roles.items():
            uri = role.env.get("STORAGE_URI", "hf://")
            if name in INITIALIZERS and role.command is None and not uri.startswith(("hf://", "s3://", "$")):
                return ("roles", name, "env"), f"fetches {quote(uri)}, and only hf:// and s3:// are fetched locally."
        return None

    def domain(self, job: Job) -> str | None:
        """Fixed addresses take a driver, and few TrainJobs use them."""
        domain, text = super().domain(job), text_of(job)
        is_used = domain and replace_addresses(text, str(job.name), domain, job.roles, lambda _: "") != text
        return domain if is_used or jobset.LABEL in text or "job-completion-index" in text else None

    def wire(self, job: Job, role: str) -> Wiring:
        common = super().wire(job, role)
        if role in INITIALIZERS:
            return common._replace(one_host={"OARLOCK_FETCH": role.removesuffix("-initializer")})
        if _is_mpi(job) and role in self.command_roles:
            return _MPI.wire(job, role)
        own = _node_wiring(job) if role == NODE else Wiring({})
        return Wiring({**common.operator, **own.operator}, common.defaults, own.one_host)

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        folders = [path for name, path in INITIALIZERS.items() if name in job.roles]
        role = replace(super().adjust_role(job, role), shared_folders=folders)
        if role.name in INITIALIZERS and not role.has_command:
            return replace(role, one_host_scripts=["fetch.sh", "fetch.py"], script_args=[INITIALIZERS[role.name]])
        return _MPI.adjust_role(job, role) if _is_mpi(job) and role.name in self.command_roles else role

    def success(self, job: Job) -> Success:
        return Success(LAUNCHER) if _is_mpi(job) else super().success(job)

    def serves(self, job: Job, role: str) -> bool:
        return _is_mpi(job) and role == NODE

    def processes(self, job: Job, role: str) -> int:
        if _is_mpi(job) and role in self.command_roles:
            return _MPI.processes(job, role)
        return _nproc(job) if role == NODE and _policy(job) == "torch" and may_use_torchrun(job.roles[NODE]) else 1


def _policy(job: Job) -> str:
    return (job.trainer or Trainer()).policy


def _is_mpi(job: Job) -> bool:
    return _policy(job) == "mpi"


def _launcher_is_node(job: Job) -> bool:
    return _is_mpi(job) and bool(job.mpi and job.mpi.launcher_is_worker)


def _nproc(job: Job) -> int:
    node, wanted = job.roles[NODE], parse_processes(job.nproc_per_node or "auto")
    if isinstance(wanted, int):
        return wanted
    return (gpu_count(node.resources) if wanted != "cpu" else 0) or int(requested(node, "cpu") or 0) or 1


def _node_wiring(job: Job) -> Wiring:
    nodes, host, port, rank = replicas(job, NODE), (Host(NODE),), (Port(NODE),), (Index(),)
    variables: dict[str, Template]
    match _policy(job):
        case "torch":
            variables = {"PET_NNODES": str(nodes), "PET_NPROC_PER_NODE": str(_nproc(job)), "PET_NODE_RANK": rank}
            variables |= {"PET_MASTER_ADDR": host, "PET_MASTER_PORT": port}
            one_host: dict[str, Template] = {"GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE, "PET_LOCAL_ADDR": host}
            return Wiring(variables, one_host=one_host)
        case "jax":
            variables = {"JAX_COORDINATOR_ADDRESS": address(NODE), "JAX_NUM_PROCESSES": str(nodes)}
            return Wiring(
                variables | {"JAX_PROCESS_ID": rank}, one_host={"JAX_COORDINATOR_BIND_ADDRESS": address(NODE)}
            )
        case "xgboost":
            workers = nodes * (gpu_count(job.roles[NODE].resources) or 1)
            variables = {"DMLC_TRACKER_URI": host, "DMLC_TRACKER_PORT": port, "DMLC_TASK_ID": rank}
            return Wiring(variables | {"DMLC_NUM_WORKER": str(workers)})
    return Wiring({})
