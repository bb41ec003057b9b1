"""In a JAX job, worker 0 is the coordinator."""

from oarlock.frameworks.base import Framework, Resource, Wiring, address, replicas
from oarlock.job.model import Job
from oarlock.job.plan import Host, Index, Port


class JAX(Framework):
    kind = "jaxjob"
    title = "JAX"
    aliases = ("jax",)
    roles = ("worker",)
    resource = Resource("JAXJob", "jaxReplicaSpecs", "jax", "jaxjob-port", 6666)

    def wire(self, job: Job, role: str) -> Wiring:
        return Wiring(
            {
                "PYTHONUNBUFFERED": "1",
                "COORDINATOR_ADDRESS": (Host("worker"),),
                "COORDINATOR_PORT": (Port("worker"),),
                "NUM_PROCESSES": str(replicas(job)),
                "PROCESS_ID": (Index(),),
            },
            defaults={"JAX_COORDINATOR_ADDRESS": address("worker")},  # JAX reads only this one itself.
            one_host={"JAX_COORDINATOR_BIND_ADDRESS": address("worker")},
        )
