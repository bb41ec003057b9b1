"""Define the routes of sweeps and pipelines."""

from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from oarlock.client.diagnosis import Diagnosis
from oarlock.job.workflow_status import PipelineStatus, SweepStatus
from oarlock.server.api import Target
from oarlock.server.context import ServerContext
from oarlock.server.routing import Router
from oarlock.server.targets import require_uid

route = Router()
_MAX_CURVES = 30


class SweepRow(msgspec.Struct):
    sweep: Annotated[SweepStatus, Meta(description="Of its trials, this has only the first of the leaderboard.")]
    tried: Annotated[int, Meta(description="How many points it has tried to their end.")]


@route("GET /v1/sweeps")
def list_sweeps(context: ServerContext) -> list[SweepRow]:
    """List every sweep, newest first."""
    return [SweepRow(replace(each, trials=each.trials[:1]), each.tried) for each in context.client.sweeps.list()]


@route("GET /v1/sweeps/{name}")
def get_sweep(context: ServerContext, name: str) -> SweepStatus:
    """Return a sweep's leaderboard. The first 30 trials, and those under way, have their curves."""
    sweep = context.client.sweeps.get(name)
    ranked = enumerate(sweep.trials)
    trials = (
        each if rank < _MAX_CURVES or not each.state.finished else replace(each, curve=()) for rank, each in ranked
    )
    return replace(sweep, trials=tuple(trials))


@route("GET /v1/sweeps/{name}/why")
def why_of_sweep(context: ServerContext, name: str) -> Diagnosis:
    """Explain what a sweep waits for, or why it failed."""
    return context.client.sweeps.why(name)


@route("POST /v1/sweeps/{name}/stop")
def stop_sweep(context: ServerContext, name: str, query: Target) -> SweepStatus:
    """Stop a sweep and its trials."""
    return context.client.sweeps.stop(require_uid(context.client.sweeps.get(name), query.uid).name)


@route("POST /v1/sweeps/{name}/resume")
def resume_sweep(context: ServerContext, name: str, query: Target) -> SweepStatus:
    """Go on with a sweep that has failed or was stopped."""
    return context.client.sweeps.resume(require_uid(context.client.sweeps.get(name), query.uid).name)


@route("DELETE /v1/sweeps/{name}")
def delete_sweep(context: ServerContext, name: str, query: Target) -> SweepStatus:
    """Remove a sweep with its trials, and return its last status."""
    status = require_uid(context.client.sweeps.get(name), query.uid)
    context.client.sweeps.delete(name)
    return status


@route("GET /v1/pipelines")
def list_pipelines(context: ServerContext) -> list[PipelineStatus]:
    """List every pipeline, newest first."""
    return context.client.pipelines.list()


@route("GET /v1/pipelines/{name}")
def get_pipeline(context: ServerContext, name: str) -> PipelineStatus:
    """Return the status of a pipeline and its steps."""
    return context.client.pipelines.get(name)


@route("GET /v1/pipelines/{name}/why")
def why_of_pipeline(context: ServerContext, name: str) -> Diagnosis:
    """Explain what a pipeline waits for, or why it failed."""
    return context.client.pipelines.why(name)


@route("POST /v1/pipelines/{name}/stop")
def stop_pipeline(context: ServerContext, name: str, query: Target) -> PipelineStatus:
    """Stop a pipeline and its jobs."""
    return context.client.pipelines.stop(require_uid(context.client.pipelines.get(name), query.uid).name)


@route("POST /v1/pipelines/{name}/resume")
def resume_pipeline(context: ServerContext, name: str, query: Target) -> PipelineStatus:
    """Run the steps that have failed or never ran."""
    return context.client.pipelines.resume(require_uid(context.client.pipelines.get(name), query.uid).name)


@route("DELETE /v1/pipelines/{name}")
def delete_pipeline(context: ServerContext, name: str, query: Target) -> PipelineStatus:
    """Remove a pipeline with its jobs, and return its last status."""
    status = require_uid(context.client.pipelines.get(name), query.uid)
    context.client.pipelines.delete(name)
    return status
