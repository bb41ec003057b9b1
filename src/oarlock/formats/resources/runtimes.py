"""Find and check the runtime of a TrainJob. Oarlock has its own equivalents of those that Kubeflow Trainer ships."""

from oarlock.core.errors import FieldPath
from oarlock.formats.draft import Draft
from oarlock.formats.resources import jobset
from oarlock.job.kubernetes_schema import METADATA
from oarlock.job.resource_fields import NETWORK_TOPOLOGY
from oarlock.job.schema import JsonObject, object_of, validate

STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
IMAGES = "ghcr.io/kubeflow/trainer/"
_OPEN_MPI = {"mpi": {"numProcPerNode": 1, "runLauncherAsNode": True}}
SHIPPED: dict[str, tuple[JsonObject, str]] = {
    "torch-distributed": ({"torch": {}}, "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"),
    "jax-distributed": ({"jax": {}}, "nvcr.io/nvidia/jax:25.10-py3"),
    "xgboost-distributed": ({"xgboost": {}}, f"{IMAGES}xgboost-runtime"),
    "deepspeed-distributed": (_OPEN_MPI, f"{IMAGES}deepspeed-runtime"),
    "mlx-distributed": (_OPEN_MPI, f"{IMAGES}mlx-runtime"),
}
"""The policy and the image of each."""

_INJECTION = object_of(targets=[object_of("jobName", containerNames=[str])])
_NOTHING = object_of("_")
_SPEC = object_of(
    mlPolicy=object_of(
        numNodes=int,
        torch=object_of(
            "numProcPerNode",
            envInjection=_INJECTION,
            elasticPolicy=object_of(minNodes=int, maxNodes=int, maxRestarts=int),
        ),
        mpi=object_of("mpiImplementation sshAuthMountPath", numProcPerNode=int, runLauncherAsNode=bool),
        flux=object_of(numProcPerNode=int),
        jax=_NOTHING,
        xgboost=_NOTHING,
    ),
    podGroupPolicy=object_of(
        coscheduling=object_of(scheduleTimeoutSeconds=int), volcano=object_of(networkTopology=NETWORK_TOPOLOGY)
    ),
    template=object_of(metadata=METADATA, spec=jobset.SPEC),
)


def checked_spec(draft: Draft, runtime: JsonObject, path: FieldPath) -> JsonObject:
    spec: JsonObject = validate(runtime.get("spec"), _SPEC, path, draft.add_unknown_field_notice)
    return spec


def shipped_spec(name: str) -> JsonObject:
    policy, image = SHIPPED[name]
    jobs = [replicated_job("launcher", "trainer", image, "node")] if "mpi" in policy else []
    jobs.append(replicated_job("node", None if jobs else "trainer", image, "node"))
    return {"mlPolicy": {"numNodes": 1, **policy}, "template": {"spec": {"replicatedJobs": jobs}}}


def replicated_job(name: str, step: str | None, image: str, container: str) -> JsonObject:
    pod = {"spec": {"containers": [{"name": container, "image": image}]}}
    labels = {STEP_LABEL: step} if step else {}
    return {"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": pod, "backoffLimit": 0}}}
