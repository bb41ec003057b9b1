"""Render all objects of a job: its root first, then those that the root owns."""

import os
import time
from typing import NamedTuple

from msgspec import to_builtins

from oarlock.backends.kubernetes.render import evaluation, gang, runtime_files, services
from oarlock.backends.kubernetes.render.checks import check_plan
from oarlock.backends.kubernetes.render.context import Helper, RenderContext, Renderer
from oarlock.backends.kubernetes.render.env_script import variables_script
from oarlock.backends.kubernetes.render.payload import Earlier, Payload, with_passed_variables
from oarlock.backends.kubernetes.render.pods import replica_pod, script_names
from oarlock.core.records import encode
from oarlock.core.text import Notify
from oarlock.core.values import timeout_seconds, whole_seconds
from oarlock.formats.kubeflow.resources import RESOURCES
from oarlock.formats.pod_writer import PodDraft, merge_into
from oarlock.job.plan import Plan
from oarlock.job.template import containers
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object
from oarlock.runtime.kubernetes.records import Layout, RoleLayout

_PROBE_PORTS = 8  # See uncached_name in run.sh.


class RenderedJob(NamedTuple):
    context: RenderContext
    objects: list[Object]

    @property
    def root(self) -> Object:
        return self.objects[0]


def render_job(
    plan: Plan,
    mode: Renderer,
    helper: Helper,
    served_version: str | None,
    notify: Notify,
    earlier: Earlier | None = None,
    *,
    is_preview: bool = False,
) -> RenderedJob:
    """Check the plan and render it. `earlier` is the job that this one is a rerun of.

    A preview is shown to the user, so it lacks the values of the variables that the job passes on.
    """
    plan = mode.adapt_plan(plan)
    layout = _layout(plan, mode)
    context = RenderContext(with_passed_variables(plan, layout.id), mode, layout, helper, served_version)
    for notice in list(check_plan(context)):
        notify(notice)
    payload = Payload.of(plan.job, notify, earlier, is_preview=is_preview)
    layout.origin = to_builtins(payload.origin)
    if mode.has_output and _would_lose_output(plan, payload):
        notify(
            "The job uses OARLOCK_OUTPUT_DIR, but whatever it writes there is lost when its pods end. "
            "--storage CLAIM keeps it."
        )
    return RenderedJob(context, _objects(context, payload))


def _would_lose_output(plan: Plan, payload: Payload) -> bool:
    """An evaluation's results are in that folder too, but they are saved without a claim."""
    is_named = payload.names_output or any("OARLOCK_OUTPUT_DIR" in plan.text_of(role) for role in plan.roles)
    return is_named and not plan.job.storage and not plan.job.evaluation


def _layout(plan: Plan, mode: Renderer) -> Layout:
    job = plan.job
    own_graces = (role.template.get("spec", {}).get("terminationGracePeriodSeconds", 0) for role in plan.roles)
    return Layout(
        id=f"{plan.name}-{os.urandom(3).hex()[:5]}",
        kind=job.kind,
        mode=mode.name,
        roles=[
            RoleLayout(
                role.name,
                role.replicas,
                role.resources.gpus or 0,
                role.serves,
                role.restart_policy,
                wrapped=role.has_command and mode.wraps_commands(plan),
            )
            for role in plan.roles
        ],
        container=RESOURCES[job.kind].container,
        created=round(time.time(), 3),
        elastic=plan.quorum is not None,
        grace=max(whole_seconds(job.run.grace_period), *map(int, own_graces)),
        running_timeout=job.run.running_timeout if timeout_seconds(job.run.running_timeout) else None,
        starting_timeout=plan.starting_timeout if timeout_seconds(plan.starting_timeout) else None,
        ttl=whole_seconds(job.run.ttl_after_finished) or None,
        storage=job.storage,
        priority=job.placement.priority,
        queue=job.placement.queue_name,
        services={service.name: service.port for service in plan.services},
        scaled_role=plan.scaling.role if plan.scaling and mode.can_scale else None,
        awaited_roles=sorted({name for role in plan.roles for name in plan.waits_of(role.name, "Complete")}),
        evaluation=to_builtins(job.evaluation.without_credentials()) if job.evaluation else None,
    )


def _objects(context: RenderContext, payload: Payload) -> list[Object]:
    plan, mode = context.plan, context.mode
    pods = {role.name: replica_pod(context, role, payload) for role in plan.roles}
    syncs_files = services.syncs_files(context, pods)
    runs_our_code = mode.runs_our_code or plan.runs_own_code
    files = runtime_files.scripts(script_names(plan)) | {"variables.sh": variables_script(context)}
    code = evaluation.files(context) | (runtime_files.code() if syncs_files or runs_our_code else {})
    secrets = {keys.TOKEN_KEY: os.urandom(32).hex().encode()} if syncs_files or plan.scripts else {}
    secrets |= mode.secrets(context, pods)
    objects = [
        _root(context, pods),
        _config_map(context, context.id, files if mode.wraps_commands(plan) else {}),  # Logs are saved in it too.
        _config_map(context, context.code_config_map, code) if code else None,
        *payload.secrets(context, secrets),
        *_peer_services(context),
        *(item for service in plan.services for item in services.objects(context, service, pods)),
        gang.pod_group(context),
        *mode.workloads(context, pods),
    ]
    return [each for each in objects if each]


def _config_map(context: RenderContext, name: str, data: dict[str, str]) -> Object:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": context.metadata(name), "data": data}


def _root(context: RenderContext, pods: dict[str, PodDraft]) -> Object:
    root = context.mode.root(context, pods)
    merge_into(
        root["metadata"], context.metadata(context.plan.name) | {"annotations": {keys.LAYOUT: encode(context.layout)}}
    )
    merge_into(root["metadata"], {"labels": {keys.CRON: context.plan.cron}})
    return root


def _peer_services(context: RenderContext) -> list[Object]:
    """Return the headless Services that give replicas their host names."""
    if not context.mode.connects_replicas:
        return []
    # A manifest may refer to a replica by the host name that it would have under the operator.
    specs: dict[str, Object] = {
        f"{context.plan.name}-{role}-{index}": {
            "selector": context.replica_selector | context.mode.replica_labels(context, role, index)
        }
        for role, index in context.plan.named_hosts()
    }
    if context.has_peer_services:  # One names every pod, ready or not. The other lists the pods that are running.
        ports = [{"name": f"p{number}", "port": number + 1} for number in range(_PROBE_PORTS)]
        specs[context.subdomain] = {"ports": ports}
        specs[f"{context.id}-up"] = {"ports": ports, "publishNotReadyAddresses": _is_ready_late(context.plan)}
        if context.mode.lead_waits_for_peers:  # The first cannot serve, since Kubernetes leaves finished pods in it.
            specs[f"{context.id}-left"] = {"publishNotReadyAddresses": _is_ready_late(context.plan)}
    headless = {"clusterIP": "None", "selector": context.replica_selector, "publishNotReadyAddresses": True}
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": context.metadata(name), "spec": headless | spec}
        for name, spec in specs.items()
    ]


def _is_ready_late(plan: Plan) -> bool:
    """Return whether a pod may not be ready while it waits for its peers."""
    return any(
        not role.has_command
        or "readinessGates" in role.template.get("spec", ())
        or any(probe in each for each in containers(role.template) for probe in ("readinessProbe", "startupProbe"))
        for role in plan.roles
    )
