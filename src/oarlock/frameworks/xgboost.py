"""In an XGBoost job, the program starts a tracker on the master, and every rank connects to it."""

from collections.abc import Iterable

from oarlock.core.errors import InvalidJobError
from oarlock.frameworks.base import Framework, Resource, Wiring, first_rank, joined, replicas, with_master
from oarlock.job.model import Job
from oarlock.job.plan import Host, Index, Port, Template


class XGBoost(Framework):
    kind = "xgboostjob"
    title = "XGBoost"
    aliases = ("xgboost", "xgb")
    roles = ("master", "worker")
    single_roles = ("master",)
    resource = Resource("XGBoostJob", "xgbReplicaSpecs", "xgboost", "xgboostjob-port", 9999)

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        return with_master(workers)

    def workers(self, job: Job) -> int:
        return replicas(job)

    def check(self, job: Job) -> Iterable[str]:
        if "master" not in job.roles:
            raise InvalidJobError(("roles",), "has no master to run XGBoost's tracker. Add 'master: {}'.")
        return ()

    def wire(self, job: Job, role: str) -> Wiring:
        size, rank = str(replicas(job)), first_rank(job, role)
        operator: dict[str, Template] = {
            "PYTHONUNBUFFERED": "1",
            "MASTER_ADDR": (Host("master"),),
            "MASTER_PORT": (Port("master"),),
            "WORLD_SIZE": size,
            "RANK": (Index(rank),),
        }
        if workers := replicas(job, "worker"):
            operator["WORKER_PORT"] = (Port("worker"),)
            operator["WORKER_ADDRS"] = joined([Host("worker", index)] for index in range(workers))
        # These are CommunicatorContext's arguments. XGBoost does not read them from the environment itself.
        defaults: dict[str, Template] = {
            "DMLC_TRACKER_URI": (Host("master"),),
            "DMLC_TRACKER_PORT": (Port("master"),),
            "DMLC_NUM_WORKER": size,
            "DMLC_TASK_ID": (Index(rank, width=len(size)),),  # The tracker sorts these as text.
            "DMLC_RETRY": "10",  # The default gives a late master six seconds.
        }
        return Wiring(operator, defaults)
