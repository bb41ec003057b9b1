"""This package is the Python API. `jobs.Client` is its entry point.

The names below are imported on first use, so that listing jobs does not load what submits or diagnoses them.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_exports

if TYPE_CHECKING:
    from oarlock.backends.lookups import one_lookup as one_lookup
    from oarlock.client.arena_settings import read_arena_settings as read_arena_settings
    from oarlock.client.crons import Crons as Crons
    from oarlock.client.crons import new_cron as new_cron
    from oarlock.client.diagnosis import Diagnosis as Diagnosis
    from oarlock.client.diagnosis import diagnose as diagnose
    from oarlock.client.diagnosis import with_stacks as with_stacks
    from oarlock.client.differences import JobDiff as JobDiff
    from oarlock.client.differences import diff_jobs as diff_jobs
    from oarlock.client.evaluations import Evaluations as Evaluations
    from oarlock.client.kinds import parse_kind as parse_kind
    from oarlock.client.metrics import Metric as Metric
    from oarlock.client.metrics import MetricReader as MetricReader
    from oarlock.client.metrics import Source as Source
    from oarlock.client.missing_inputs import with_missing_input as with_missing_input
    from oarlock.client.models.api import Models as Models
    from oarlock.client.port_forward import forward_port as forward_port
    from oarlock.client.port_forward import wait_for_server as wait_for_server
    from oarlock.client.reruns import Changes as Changes
    from oarlock.client.reruns import next_name as next_name
    from oarlock.client.reruns import prepare_rerun as prepare_rerun
    from oarlock.client.scaling import scaled_replicas as scaled_replicas
    from oarlock.client.serving.diagnosis import explain_services as explain_services
    from oarlock.client.serving.notebooks import Notebooks as Notebooks
    from oarlock.client.serving.services import Services as Services
    from oarlock.client.submission import Planner as Planner
    from oarlock.client.submission import resolve_model_again as resolve_model_again
    from oarlock.client.submission import resolve_model_path as resolve_model_path
    from oarlock.client.workflows.diagnosis import explain_workflow as explain_workflow
    from oarlock.client.workflows.lookup import find_workflow as find_workflow
    from oarlock.client.workflows.pipelines import Pipelines as Pipelines
    from oarlock.client.workflows.planning import WorkflowPlanner as WorkflowPlanner
    from oarlock.client.workflows.planning import checked_pipeline as checked_pipeline
    from oarlock.client.workflows.sweeps import Sweeps as Sweeps
    from oarlock.job.reading import read_job as read_job
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "oarlock.backends.lookups": "one_lookup",
            "oarlock.client.arena_settings": "read_arena_settings",
            "oarlock.client.crons": "Crons new_cron",
            "oarlock.client.diagnosis": "Diagnosis diagnose with_stacks",
            "oarlock.client.differences": "JobDiff diff_jobs",
            "oarlock.client.evaluations": "Evaluations",
            "oarlock.client.kinds": "parse_kind",
            "oarlock.client.metrics": "Metric MetricReader Source",
            "oarlock.client.missing_inputs": "with_missing_input",
            "oarlock.client.models.api": "Models",
            "oarlock.client.port_forward": "forward_port wait_for_server",
            "oarlock.client.reruns": "Changes next_name prepare_rerun",
            "oarlock.client.scaling": "scaled_replicas",
            "oarlock.client.serving.diagnosis": "explain_services",
            "oarlock.client.serving.notebooks": "Notebooks",
            "oarlock.client.serving.services": "Services",
            "oarlock.client.submission": "Planner resolve_model_again resolve_model_path",
            "oarlock.client.workflows.diagnosis": "explain_workflow",
            "oarlock.client.workflows.lookup": "find_workflow",
            "oarlock.client.workflows.pipelines": "Pipelines",
            "oarlock.client.workflows.planning": "WorkflowPlanner checked_pipeline",
            "oarlock.client.workflows.sweeps": "Sweeps",
            "oarlock.job.reading": "read_job",
        },
    )
