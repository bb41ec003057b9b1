"""A PaddlePaddle job runs through `python -m paddle.distributed.launch`. Its masters are parameter servers."""

from oarlock.frameworks.base import LOOPBACK_INTERFACE, Framework, Resource, Wiring, first_rank, replicas
from oarlock.job.kubernetes_schema import ELASTIC_POLICY
from oarlock.job.model import Job
from oarlock.job.plan import Host, Index, Port, Scratch, Template


class Paddle(Framework):
    kind = "paddlejob"
    title = "PaddlePaddle"
    aliases = ("paddle", "paddlepaddle")
    roles = ("master", "worker")
    server_role = "master"
    resource = Resource("PaddleJob", "paddleReplicaSpecs", "paddle", "master", 36543, "OnFailure")
    resource_schema = {"elasticPolicy": ELASTIC_POLICY}

    def wire(self, job: Job, role: str) -> Wiring:
        first = next(iter(job.roles))
        operator: dict[str, Template] = {
            "PYTHONUNBUFFERED": "1",
            "PADDLE_JOB_ID": str(job.name),
            "PADDLE_NNODES": str(replicas(job)),
            # The launcher becomes the master only if it finds its own IP address here.
            "PADDLE_MASTER": (Host(first, numeric=True), ":", Port(first)),
        }
        defaults: dict[str, Template] = {
            "PADDLE_RANK": (Index(first_rank(job, role)),),  # Without it, the launchers race for ranks.
            "PADDLE_LOG_DIR": (Scratch(),),  # Launchers that share one print each other's output.
        }
        if "master" in job.roles:
            own, other = ("SERVER", "TRAINER") if role == "master" else ("TRAINER", "SERVER")
            operator[f"PADDLE_{own}_NUM"] = "1"
            if "worker" in job.roles:
                # The launcher takes 0 for "unset" and starts one all the same. With -1 it starts none.
                defaults[f"PADDLE_{other}_NUM"] = "-1"
        return Wiring(operator, defaults, {"POD_IP": (Host(),), "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE})
