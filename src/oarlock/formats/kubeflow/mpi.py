"""The MPIJob has two versions, from two operators, and a cluster has one of them."""

from collections.abc import Iterator

from oarlock.core.errors import InvalidJobError
from oarlock.core.kubeflow import MPI_API_VERSION, TRAINING_API_VERSION
from oarlock.core.text import join_words
from oarlock.job.plan import Plan
from oarlock.job.schema import JsonObject

VERSIONS = (MPI_API_VERSION, TRAINING_API_VERSION)
_MISSING_FIELDS = {
    TRAINING_API_VERSION: ("mpiImplementation", "sshAuthMountPath", "launcherCreationPolicy", "runLauncherAsWorker"),
    MPI_API_VERSION: ("mainContainer",),
}


def fill_defaults(spec: JsonObject, version: str) -> None:
    """Fill in the MPIJob's own defaults. Call this before filling in those that all kinds share."""
    spec.setdefault("slotsPerWorker", 1)
    for name, role in spec.get("mpiReplicaSpecs", {}).items():
        if name.lower() == "worker":
            role.setdefault("replicas", 0)
        elif version == MPI_API_VERSION:
            role.setdefault("restartPolicy", "OnFailure")


def fit_to_version(plan: Plan, spec: JsonObject, version: str) -> None:
    for key in _MISSING_FIELDS[version]:
        spec.pop(key, None)
    for name, role in spec["mpiReplicaSpecs"].items():
        if name == "Worker":  # Only the launcher's failure is worth a retry.
            role["restartPolicy"] = plan.role("worker").restart_policy
    if (
        version == MPI_API_VERSION and plan.job.run.retry
    ):  # The limit goes to a batch Job, which counts retries as we do.
        spec["runPolicy"]["backoffLimit"] = plan.job.run.retry
    elif version == MPI_API_VERSION and plan.roles[0].restart_policy == "Never" and not plan.expands:
        spec["runPolicy"]["backoffLimit"] = 0


def version_differences(plan: Plan, fields: JsonObject, version: str) -> Iterator[str]:
    """Yield a notice about fields that this version lacks. Raise if dropping one would change the result."""
    if version == TRAINING_API_VERSION and fields.get("runLauncherAsWorker"):
        problem = f"is not known to this cluster's MPIJob, {version}. Add a worker instead, or drop --via operator."
        raise InvalidJobError(("mpi", "launcher_is_worker"), problem)
    for role in plan.roles:
        if version == MPI_API_VERSION and role.restart_policy not in ("Never", "OnFailure"):
            problem = f"{role.restart_policy!r} is not known to the MPI operator. Use Never or OnFailure."
            raise InvalidJobError(("roles", role.name, "restart_policy"), problem)
    if lacking := [key for key in _MISSING_FIELDS[version] if fields.get(key)]:
        yield f"The MPIJob of {version} has no {join_words(lacking, 'or')}. Left out."
