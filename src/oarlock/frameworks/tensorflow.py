"""In a TensorFlow job, every task finds the cluster, and its own position in it, in TF_CONFIG."""

from collections.abc import Iterator

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.policy import Quorum, Success
from oarlock.frameworks.base import Framework, Resource, Wiring, address, joined, refuse_unless_operator, replicas
from oarlock.job.model import Job
from oarlock.job.plan import Index, Part
from oarlock.job.schema import JsonObject, object_of


class TensorFlow(Framework):
    kind = "tfjob"
    title = "TensorFlow"
    aliases = ("tf", "tensorflow")
    roles = ("chief", "master", "worker", "ps", "evaluator")
    single_roles = ("chief", "master", "evaluator")
    operator_checks_roles = False
    server_role = "ps"
    resource = Resource("TFJob", "tfReplicaSpecs", "tensorflow", "tfjob-port", 2222)
    options = ("success_policy", "dynamic_workers")
    resource_schema = object_of("successPolicy", enableDynamicWorker=bool)

    def check(self, job: Job) -> Iterator[str]:
        if "chief" in job.roles and "master" in job.roles:
            raise InvalidJobError(("roles", "master"), "is an older name for the chief. Keep one of the two.")
        chief = _chief(job)
        if not chief and "worker" not in job.roles:
            yield refuse_unless_operator(
                job, ("roles", "worker", "replicas"), "0 leaves nothing to train. Add a worker or a chief."
            )
        if chief and job.success_policy == "AllWorkers":
            yield f"success_policy AllWorkers has no effect beside a {chief}, which decides success."

    def wire(self, job: Job, role: str) -> Wiring:
        unbuffered = {"PYTHONUNBUFFERED": "1"}
        if replicas(job) == 1:
            return Wiring({}, unbuffered)
        cluster = _sparse_cluster(job, role) if job.dynamic_workers else _cluster(job)
        task = (f'"task":{{"type":"{role}","index":', Index(), "}")
        end = "}" if job.dynamic_workers else ',"environment":"cloud"}'
        return Wiring({"TF_CONFIG": ('{"cluster":{', *cluster, "},", *task, end)}, unbuffered)

    def success(self, job: Job) -> Success:
        if chief := _chief(job):
            return Success(chief)
        deciding = "worker" if "worker" in job.roles else next(iter(job.roles))
        return Success(deciding, "all" if job.success_policy == "AllWorkers" else "first")

    def quorum(self, job: Job) -> Quorum | None:
        return Quorum("worker", 1) if job.dynamic_workers and "worker" in job.roles else None

    def resource_fields(self, job: Job) -> dict[str, object]:
        return {
            "successPolicy": "AllWorkers" if job.success_policy == "AllWorkers" else None,
            "enableDynamicWorker": job.dynamic_workers or None,
        }

    def take_resource_fields(self, spec: JsonObject) -> Iterator[tuple[FieldPath, FieldPath, object]]:
        for field, key in (("success_policy", "successPolicy"), ("dynamic_workers", "enableDynamicWorker")):
            if value := spec.pop(key, None):
                yield (field,), (key,), value

    def serves(self, job: Job, role: str) -> bool:
        # Under ParameterServerStrategy the chief drives, and workers only answer its calls.
        return role == "ps" or (role == "worker" and "ps" in job.roles and _chief(job) is not None)


def _chief(job: Job) -> str | None:
    return next((role for role in ("chief", "master") if role in job.roles), None)


def _addresses(job: Job, role: str) -> tuple[Part, ...]:
    return joined(('"', *address(role, index), '"') for index in range(replicas(job, role)))


def _cluster(job: Job) -> tuple[Part, ...]:
    return joined((f'"{role}":[', *_addresses(job, role), "]") for role in sorted(job.roles))


def _sparse_cluster(job: Job, role: str) -> tuple[Part, ...]:
    """A dynamic worker sees itself and the parameter servers; a parameter server sees itself."""
    if role == "worker":
        return '"worker":{"', Index(), '":"', *address(), '"},"ps":[', *_addresses(job, "ps"), "]"
    itself = ('"', *address(), '"') if role == "ps" else ()
    return '"worker":{},"ps":[', *itself, "]"
