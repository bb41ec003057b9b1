"""Describe a distributed training job once, run it, and be told why when it fails.

The names in `__all__` are the public API. The modules behind them are private.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` is avoided, because every command and supervisor imports this file first.
if TYPE_CHECKING:
    from oarlock.builders.kinds import (
        CronTFJobBuilder,
        DeepSpeedJobBuilder,
        ETJobBuilder,
        EvaluateJobBuilder,
        HorovodJobBuilder,
        JAXJobBuilder,
        MPIJobBuilder,
        PaddleJobBuilder,
        PlainJobBuilder,
        PyTorchJobBuilder,
        RayJobBuilder,
        SparkJobBuilder,
        TFJobBuilder,
        VolcanoJobBuilder,
        XGBoostJobBuilder,
    )
    from oarlock.client.crons import Crons
    from oarlock.client.diagnosis import Diagnosis, Silence
    from oarlock.client.differences import Change, FileChange, JobDiff
    from oarlock.client.evaluations import ComparedMetric, Comparison, Evaluations, Results
    from oarlock.client.jobs import Client, JobHandle
    from oarlock.client.metrics import Metric
    from oarlock.client.models.api import Models
    from oarlock.client.serving.notebooks import Notebooks
    from oarlock.client.serving.services import Reply, Services
    from oarlock.client.workflows.pipelines import Pipelines
    from oarlock.client.workflows.sweeps import Sweeps
    from oarlock.core.errors import (
        BackendError,
        InvalidInputError,
        InvalidJobError,
        JobExistsError,
        JobNotFoundError,
        JobStateError,
        ModelNotFoundError,
        OarlockError,
        ServiceNotFoundError,
        WaitTimeoutError,
    )
    from oarlock.core.models import Lineage, ModelEvaluation, ModelFiles, ModelVersion, RegisteredModel
    from oarlock.core.stack_groups import Frame, StackGroup
    from oarlock.core.states import Cause, ChildState, Disruption, State
    from oarlock.formats.files import load_job, load_jobs, load_pipeline
    from oarlock.formats.jobfile import dump_job
    from oarlock.formats.manifests import job_from_kubeflow, kubeflow_defaults, kubeflow_manifest
    from oarlock.formats.submarine import job_from_submarine, submarine_selector
    from oarlock.job.cluster import Affinity, Placement, Pod, Toleration
    from oarlock.job.evaluation import Evaluation
    from oarlock.job.launchers import MPI, RemoteShell, Spark
    from oarlock.job.model import Elastic, Job, Mount, Resources, Role, RunPolicy, Sync, TensorBoard
    from oarlock.job.pipeline import Pipeline, Register, Step
    from oarlock.job.provenance import CodeRecord, Provenance
    from oarlock.job.ray import Ray
    from oarlock.job.schedule import Schedule
    from oarlock.job.serving import KServe, ModelServer, Notebook, Probe, Service, TensorFlowServing, Triton
    from oarlock.job.serving_status import Endpoint, Instance, ServiceFailedError, ServiceStatus
    from oarlock.job.sets import JobSet, Trainer, Volcano
    from oarlock.job.status import (
        Check,
        CronStatus,
        Event,
        Failure,
        JobFailedError,
        JobStatus,
        LogLine,
        ReplicaStatus,
        User,
    )
    from oarlock.job.sweep import Sweep
    from oarlock.job.usage import Amounts, Claim, GpuUse, JobUse, Node, Tenant, Use
    from oarlock.job.workflow_status import PipelineStatus, StepStatus, SweepStatus, Trial, WorkflowFailedError

__version__ = "0.2.0"

__all__ = [
    "MPI",
    "Affinity",
    "Amounts",
    "BackendError",
    "Cause",
    "Change",
    "Check",
    "ChildState",
    "Claim",
    "Client",
    "CodeRecord",
    "ComparedMetric",
    "Comparison",
    "CronStatus",
    "CronTFJobBuilder",
    "Crons",
    "DeepSpeedJobBuilder",
    "Diagnosis",
    "Disruption",
    "ETJobBuilder",
    "Elastic",
    "Endpoint",
    "EvaluateJobBuilder",
    "Evaluation",
    "Evaluations",
    "Event",
    "Failure",
    "FileChange",
    "Frame",
    "GpuUse",
    "HorovodJobBuilder",
    "Instance",
    "InvalidInputError",
    "InvalidJobError",
    "JAXJobBuilder",
    "Job",
    "JobDiff",
    "JobExistsError",
    "JobFailedError",
    "JobHandle",
    "JobNotFoundError",
    "JobSet",
    "JobStateError",
    "JobStatus",
    "JobUse",
    "KServe",
    "Lineage",
    "LogLine",
    "MPIJobBuilder",
    "Metric",
    "ModelEvaluation",
    "ModelFiles",
    "ModelNotFoundError",
    "ModelServer",
    "ModelVersion",
    "Models",
    "Mount",
    "Node",
    "Notebook",
    "Notebooks",
    "OarlockError",
    "PaddleJobBuilder",
    "Pipeline",
    "PipelineStatus",
    "Pipelines",
    "Placement",
    "PlainJobBuilder",
    "Pod",
    "Probe",
    "Provenance",
    "PyTorchJobBuilder",
    "Ray",
    "RayJobBuilder",
    "Register",
    "RegisteredModel",
    "RemoteShell",
    "ReplicaStatus",
    "Reply",
    "Resources",
    "Results",
    "Role",
    "RunPolicy",
    "Schedule",
    "Service",
    "ServiceFailedError",
    "ServiceNotFoundError",
    "ServiceStatus",
    "Services",
    "Silence",
    "Spark",
    "SparkJobBuilder",
    "StackGroup",
    "State",
    "Step",
    "StepStatus",
    "Sweep",
    "SweepStatus",
    "Sweeps",
    "Sync",
    "TFJobBuilder",
    "Tenant",
    "TensorBoard",
    "TensorFlowServing",
    "Toleration",
    "Trainer",
    "Trial",
    "Triton",
    "Use",
    "User",
    "Volcano",
    "VolcanoJobBuilder",
    "WaitTimeoutError",
    "WorkflowFailedError",
    "XGBoostJobBuilder",
    "dump_job",
    "job_from_kubeflow",
    "job_from_submarine",
    "kubeflow_defaults",
    "kubeflow_manifest",
    "load_job",
    "load_jobs",
    "load_pipeline",
    "submarine_selector",
]

# A public name is looked for in these modules in turn, so the lightest come first.
_MODULES = (
    "core.errors",
    "core.states",
    "core.stack_groups",
    "job.cluster",
    "job.model",
    "job.status",
    "job.usage",
    "job.provenance",
    "job.pipeline",
    "job.workflow_status",
    "core.models",
    "job.serving_status",
    "job.serving",
    "client.jobs",
    "client.diagnosis",
    "client.metrics",
    "client.crons",
    "client.differences",
    "client.evaluations",
    "client.workflows.sweeps",
    "client.workflows.pipelines",
    "client.models.api",
    "client.serving.services",
    "client.serving.notebooks",
    "builders.kinds",
    "formats.jobfile",
    "formats.files",
    "formats.submarine",
    "formats.manifests",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if found := getattr(import_module(f"oarlock.{module}"), name, None):
                    return found
        raise AttributeError(f"module 'oarlock' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
