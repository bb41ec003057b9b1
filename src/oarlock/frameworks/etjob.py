"""In an etjob, elastic `horovodrun` follows the workers as they come and go. See scripts/elastic_hosts.py."""

from collections.abc import Iterator

from msgspec.structs import asdict, replace

from oarlock.core.errors import InvalidJobError
from oarlock.core.policy import Quorum, Scaling
from oarlock.frameworks.base import KindFlag, Wiring, replicas
from oarlock.frameworks.ssh_launched import OPERATOR_FLAGS, SSHLaunched
from oarlock.job.model import Elastic, Job
from oarlock.job.options import Flag
from oarlock.job.plan import Host, Port, RolePlan, Template
from oarlock.job.types import MAX_REPLICAS

_MIN_WORKERS, _MAX_WORKERS = 1, 1000


class ElasticTraining(SSHLaunched):
    kind = "etjob"
    title = "Elastic Horovod"
    aliases = ("et", "elastictraining")
    program = "horovodrun"
    host_folders = {"/job": "job", "/etc/edl": "edl"}
    resource = SSHLaunched.resource._replace(kind="", replicas_field="")
    options = (*SSHLaunched.options, "elastic")
    flags = (
        *OPERATOR_FLAGS,
        KindFlag(
            Flag("--min-workers", "N"),
            ("elastic", "min_replicas"),
            f"The job goes on while it has this many workers. Default: {_MIN_WORKERS}.",
        ),
        KindFlag(
            Flag("--max-workers", "N"),
            ("elastic", "max_replicas"),
            f"The most workers that it can be scaled to. Default: {_MAX_WORKERS}.",
        ),
        KindFlag(
            Flag("--worker-restart-policy", "Never|OnFailure|Always|ExitCode"),
            ("roles", "worker", "restart_policy"),
            "When a worker that ends is replaced. Default: Never.",
        ),
        KindFlag(
            Flag("--max-wait-time", "DURATION", lambda text: f"{text}s" if text.isdigit() else text),
            ("run", "starting_timeout"),
            "As --starting-timeout. A number alone is seconds.",
        ),
        KindFlag(Flag("--spot-instance"), ("remote_shell", "spot_instance"), "For Arena's scripts. It has no effect."),
    )

    def check(self, job: Job) -> Iterator[str]:
        _check_bounds(job)
        for field, value in asdict(job.elastic or Elastic()).items():
            if field not in ("min_replicas", "max_replicas") and value != getattr(Elastic(), field):
                raise InvalidJobError(("elastic", field), "is for torchrun, and an etjob runs horovodrun. Remove it.")
        if job.mpi and job.mpi.launcher_is_worker:
            problem = "is not for an etjob, whose ranks run only on workers. Remove it, and add a worker."
            raise InvalidJobError(("mpi", "launcher_is_worker"), problem)
        if job.roles["worker"].port:
            yield "A worker's port has no effect: an etjob's workers pick theirs, and tell the launcher."
        yield from super().check(job)

    def wire(self, job: Job, role: str) -> Wiring:
        wiring, (least, most) = super().wire(job, role), _bounds(job)
        own: dict[str, Template] = {
            "OARLOCK_MPI_HOSTS": "",  # The workers announce themselves.
            "OARLOCK_MPI_LEAST": str(least),
            "OARLOCK_MPI_LAUNCHER": (Host("launcher"),),
            "OARLOCK_MPI_PORT": (Port("launcher"),),
        }
        defaults = {
            "minWorkers": str(least),
            "maxWorkers": str(most),
            # The ranks abort if a new one takes longer to start up, and Horovod's own 30 seconds are often too few.
            "HOROVOD_GLOO_TIMEOUT_SECONDS": "120",
        }
        return Wiring({**wiring.operator, **own}, {**wiring.defaults, **defaults})

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        role = super().adjust_role(job, role)
        return replace(role, scripts=[*role.scripts, "elastic_hosts.py"], joins=None)

    def quorum(self, job: Job) -> Quorum:
        return Quorum("worker", _bounds(job)[0])

    def scaling(self, job: Job) -> Scaling:
        return Scaling("worker", *_bounds(job))


def _bounds(job: Job) -> tuple[int, int]:
    elastic = job.elastic or Elastic()
    return elastic.min_replicas or _MIN_WORKERS, elastic.max_replicas or _MAX_WORKERS


def _check_bounds(job: Job) -> None:
    (least, most), workers = _bounds(job), replicas(job, "worker")
    if most >= MAX_REPLICAS:
        raise InvalidJobError(("elastic", "max_replicas"), f"{most:,} is too many. Use {MAX_REPLICAS - 1:,} or fewer.")
    if least > most:
        raise InvalidJobError(("elastic", "min_replicas"), f"{least} is above the most workers, {most}. Lower it.")
    if not least <= workers <= most:
        problem = f"{workers} is not from {least} to {most}. Change it, or --min-workers and --max-workers."
        raise InvalidJobError(("roles", "worker", "replicas"), problem)
