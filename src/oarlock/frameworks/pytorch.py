"""A PyTorch job gets `RANK` and its like for plain programs, and `PET_*` for torchrun, whether elastic or not."""

import re
from collections.abc import Iterator
from itertools import chain

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.policy import Quorum, Scaling, Success
from oarlock.core.values import parse_processes, parse_quantity
from oarlock.frameworks.base import (
    LOOPBACK_INTERFACE,
    Framework,
    Resource,
    Wiring,
    first_rank,
    refuse_unless_operator,
    replicas,
    with_master,
)
from oarlock.frameworks.pytorch_launchers import launcher_notices, may_use_torchrun, uses_accelerate
from oarlock.job.kubernetes_schema import ELASTIC_POLICY
from oarlock.job.model import Elastic, Job, Resources
from oarlock.job.plan import Host, IfFirst, Index, Port, Template
from oarlock.job.schema import JsonObject, object_of

_DEFAULT_MAX_RESTARTS = 3  # torchrun's own default is 0, so losing one worker would end the others.
# These count whole devices. Names such as aliyun.com/gpu-mem and nvidia.com/gpu.shared count shares of one.
_GPU_DEVICES = r".+/gpu|nvidia\.com/mig-.+|gpu\.intel\.com/(i915|xe)|habana\.ai/gaudi|huawei\.com/Ascend\d+[A-Z]?"


class PyTorch(Framework):
    kind = "pytorchjob"
    title = "PyTorch"
    aliases = ("pytorch", "py", "torch")
    roles = ("master", "worker")
    single_roles = ("master",)
    resource = Resource("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "pytorchjob-port", 23456, "OnFailure")
    options = ("nproc_per_node", "elastic")
    resource_schema = object_of(
        "nprocPerNode",
        elasticPolicy=ELASTIC_POLICY
        | object_of(
            "rdzvBackend rdzvHost rdzvId",
            rdzvPort=int,
            rdzvConf=[object_of("key value")],
            standalone=bool,
            nProcPerNode=int,
        ),
    )

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        has_master = replicas(job, "master") if job.roles else not job.elastic
        return with_master(workers) if has_master else {"worker": workers}

    def workers(self, job: Job) -> int:
        return replicas(job)

    def check(self, job: Job) -> Iterator[str]:
        if job.elastic:
            yield from _check_elastic(job, job.elastic)
        elif "master" not in job.roles and replicas(job) > 1:
            yield "With no master and no elastic policy, replicas get no rank or address. Add a master role."
        for role in job.roles:
            if _requested_nproc(job) == "gpu" and not gpu_count(job.roles[role].resources):
                yield refuse_unless_operator(
                    job, ("nproc_per_node",), f"'gpu' gives the {role} no process. Give it GPUs."
                )
        notices = (
            launcher_notices(job, role, processes=self.processes(job, name), gpus=gpu_count(role.resources))
            for name, role in job.roles.items()
        )
        yield from dict.fromkeys(chain.from_iterable(notices))

    def wire(self, job: Job, role: str) -> Wiring:
        operator: dict[str, Template] = {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": str(_nproc(job, role))}
        defaults: dict[str, Template] = {}
        # LOCAL_RANK tells Lightning that all of the replica's processes are started already. torchrun sets its own.
        if (_nproc(job, role) if job.nproc_per_node else gpu_count(job.roles[role].resources)) < 2:
            defaults["LOCAL_RANK"] = "0"
        # Left alone, gloo and torchrun go by the machine's host name, which on a laptop may not resolve.
        one_host: dict[str, Template] = {"GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE}
        if "master" in job.roles:
            requested, rank = _requested_nproc(job), (Index(first_rank(job, role)),)
            operator |= {
                "MASTER_ADDR": (Host("master"),),
                "MASTER_PORT": (Port("master"),),
                "PET_MASTER_ADDR": (Host("master"),),
                "PET_MASTER_PORT": (Port("master"),),
                "WORLD_SIZE": str(replicas(job) * (requested if isinstance(requested, int) else 1)),
                "RANK": rank,
                "PET_NODE_RANK": rank,
            }
            defaults["NODE_RANK"] = rank  # Without it, Lightning takes every replica for the first.
        if not (elastic := job.elastic):
            return Wiring(operator | {"PET_NNODES": str(replicas(job))}, defaults, one_host)

        operator |= _elastic_variables(job, elastic)
        defaults["PET_MAX_RESTARTS"] = str(_DEFAULT_MAX_RESTARTS)
        # Otherwise a restarted rank can read a peer's old address.
        defaults["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        one_host["PET_LOCAL_ADDR"] = (Host(),)
        if elastic.rdzv_backend == "c10d" and not elastic.rdzv_host and "is_host" not in elastic.rdzv_conf:
            # On one machine every agent takes the endpoint for its own, and any could end up holding the store.
            settings = (f"{key}={value}," for key, value in elastic.rdzv_conf.items())
            one_host["PET_RDZV_CONF"] = (*settings, "is_host=", IfFirst("1", "0") if role == "worker" else "0")
        return Wiring(operator, defaults, one_host)

    def success(self, job: Job) -> Success:
        if "master" in job.roles:
            return Success("master")
        return Success("worker", "any" if job.elastic else "all")

    def quorum(self, job: Job) -> Quorum | None:
        if not job.elastic:
            return None
        return Quorum("worker", min(_bounds(job, job.elastic)[0], replicas(job)) - replicas(job, "master"))

    def scaling(self, job: Job) -> Scaling | None:
        """Worker 0 holds the rendezvous, so it always stays."""
        if not job.elastic or job.elastic.standalone:
            return None
        least, most = (bound - replicas(job, "master") for bound in _bounds(job, job.elastic))
        return Scaling("worker", max(least, 1), max(most, 1))

    def resource_fields(self, job: Job) -> dict[str, object]:
        fields: dict[str, object] = {"nprocPerNode": None if job.nproc_per_node is None else str(_requested_nproc(job))}
        if elastic := job.elastic:
            minimum, maximum = _bounds(job, elastic)  # The operator can crash without both bounds.
            fields["elasticPolicy"] = {
                "minReplicas": minimum,
                "maxReplicas": maximum,
                "maxRestarts": elastic.max_restarts,
                "rdzvBackend": elastic.rdzv_backend,
                "rdzvHost": elastic.rdzv_host,
                "rdzvPort": elastic.rdzv_port,
                "rdzvId": elastic.rdzv_id,
                # An empty list crashes the operator.
                "rdzvConf": [{"key": key, "value": value} for key, value in elastic.rdzv_conf.items()] or None,
                "standalone": elastic.standalone or None,
            }
        return fields

    def take_resource_fields(self, spec: JsonObject) -> Iterator[tuple[FieldPath, FieldPath, object]]:
        policy = spec.get("elasticPolicy", {})
        if "nProcPerNode" in policy:
            old: FieldPath = ("elasticPolicy", "nProcPerNode")
            if "nprocPerNode" in spec:
                raise InvalidJobError(("spec", *old), "is an older name for nprocPerNode. Keep one of the two.")
            yield ("nproc_per_node",), old, policy.pop("nProcPerNode")
        elif (requested := spec.pop("nprocPerNode", "auto")) != "auto":
            yield ("nproc_per_node",), ("nprocPerNode",), requested
        if "elasticPolicy" in spec:
            settings = {each.get("key", ""): each.get("value", "") for each in policy.pop("rdzvConf", ())}
            taken = {key: policy.pop(key) for key in list(policy) if key != "metrics"}
            yield ("elastic",), ("elasticPolicy",), taken | {"rdzv_conf": settings}

    def processes(self, job: Job, role: str) -> int:
        own = job.roles[role]
        if job.nproc_per_node or may_use_torchrun(own):
            return _nproc(job, role)
        return max(gpu_count(own.resources), 1) if uses_accelerate(own) else 1


def _requested_nproc(job: Job) -> str | int:
    return parse_processes(job.nproc_per_node or "auto")


def _nproc(job: Job, role: str) -> int:
    """Return the processes per replica as a number. Left to itself, torchrun would count the whole machine's cores."""
    requested, resources = _requested_nproc(job), job.roles[role].resources
    if isinstance(requested, int):
        return requested
    return (gpu_count(resources) if requested != "cpu" else 0) or int(resources.max_cpus or 0) or 1


def gpu_count(resources: Resources) -> int:
    """Count a replica's GPUs, of any vendor."""
    others = (amount for name, amount in resources.devices.items() if re.fullmatch(_GPU_DEVICES, name))
    return (resources.gpus or 0) + sum(int(parse_quantity(amount)) for amount in others)


def _bounds(job: Job, elastic: Elastic) -> tuple[int, int]:
    minimum = elastic.min_replicas or elastic.max_replicas or replicas(job, "worker")
    return minimum, elastic.max_replicas or minimum


def _check_elastic(job: Job, elastic: Elastic) -> Iterator[str]:
    if "worker" not in job.roles:
        raise InvalidJobError(("elastic",), "needs workers, and the job has none. Add a worker role.")
    minimum, maximum = _bounds(job, elastic)
    if minimum > maximum:
        raise InvalidJobError(("elastic", "min_replicas"), f"{minimum} is above the maximum, {maximum}. Lower it.")
    if not minimum <= replicas(job) <= maximum:
        yield (
            f"The job's replica count, {replicas(job)}, is outside its elastic range, {minimum}:{maximum}, "
            "so torchrun will keep replicas waiting. Give both bounds, around the count."
        )


def _elastic_variables(job: Job, elastic: Elastic) -> dict[str, Template]:
    port = str(elastic.rdzv_port) if elastic.rdzv_port else Port("worker")
    if elastic.rdzv_host and not elastic.rdzv_port:
        port = str(job.roles["worker"].port or PyTorch.resource.port)
    variables: dict[str, Template | None] = {
        "PET_RDZV_ENDPOINT": (elastic.rdzv_host or Host("worker"), ":", port),
        "PET_RDZV_BACKEND": elastic.rdzv_backend,
        "PET_NNODES": "{}:{}".format(*_bounds(job, elastic)),
        "PET_MAX_RESTARTS": None if elastic.max_restarts is None else str(elastic.max_restarts),
        "PET_RDZV_ID": elastic.rdzv_id,
        "PET_RDZV_CONF": ",".join(f"{key}={value}" for key, value in elastic.rdzv_conf.items()) or None,
        "PET_STANDALONE": "1" if elastic.standalone else None,  # The operator's "" crashes torchrun.
    }
    return {name: value for name, value in variables.items() if value is not None}
