"""Render a service. Its pods are made as a job's are, so that code, files, variables and signals work alike."""

import copy
import os
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from oarlock.backends.kubernetes.render import container_env
from oarlock.backends.kubernetes.render.context import Helper, RenderContext, Renderer, label_field
from oarlock.backends.kubernetes.render.helpers import NO_MESH
from oarlock.backends.kubernetes.render.job import render_job
from oarlock.backends.kubernetes.render.payload import Earlier
from oarlock.backends.kubernetes.render.placement import NO_DISRUPTION
from oarlock.backends.kubernetes.serving import record
from oarlock.backends.kubernetes.serving.resources import resource_objects
from oarlock.core.text import MASK, Notify
from oarlock.formats.pod_writer import PodDraft, merge_into, put_variables
from oarlock.job.plan import Plan, RolePlan, Template
from oarlock.job.serving_plan import (
    FILES_VARIABLE,
    GROUP_VARIABLE,
    HOST_VARIABLE,
    PORT_VARIABLE,
    ServicePlan,
    serving_labels,
)
from oarlock.job.serving_status import GRPC, METRICS, RESTFUL, SERVING_TYPES, Endpoint
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object

PORT_NAMES = {GRPC: "grpc-serving", RESTFUL: "http-serving", METRICS: "http-metrics"}
_ARENA_FIELDS = {"NODE_NAME": "spec.nodeName", "POD_NAMESPACE": "metadata.namespace", "POD_NAME": "metadata.name"}
_ARENA_FIELDS |= {"POD_IP": "status.podIP"}
_FILES = "/oarlock/service"
_DRAIN_SECONDS = 5  # A pod goes on serving for this long once it is deleted, while the nodes learn to avoid it.
_NO_IMAGE = "of-the-operator"


def root_name(plan: ServicePlan) -> str:
    return f"{plan.name}.{plan.version or 0}.{plan.kind}"


def render_service(
    plan: ServicePlan,
    uid: str,
    helper: Helper,
    notify: Notify,
    earlier: Earlier | None = None,
    *,
    is_preview: bool = False,
) -> list[Object]:
    """Return the root, and then the objects that it owns."""
    plan = replace(plan, secrets=dict.fromkeys(plan.secrets, MASK)) if is_preview else plan
    _, (root, *owned) = render_job(
        plan.replica, _ServiceMode(plan, uid), helper, None, notify, earlier, is_preview=is_preview
    )
    root["metadata"] = {"name": root_name(plan), "labels": _labels(plan, uid) | {keys.PART: record.ROOT_PART}}
    for each in owned:  # With a job's label, whatever reads jobs would take a notebook's Job for one.
        labels = each["metadata"]["labels"]
        labels.pop(keys.JOB, None)
        labels[keys.SERVING] = uid
    return [
        root,
        *(each for each in owned if not plan.resource or each["kind"] != "ConfigMap"),
    ]  # That has our scripts.


def for_group(deployment: Object, group: int, *, runs: bool) -> Object:
    """Return the Deployment of the same leader or worker, in that replica of a distributed service."""
    made, own = copy.deepcopy(deployment), {record.GROUP_LABEL: str(group)}
    spec, template = made["spec"], made["spec"]["template"]
    labels = made["metadata"]["labels"] | own
    made["metadata"] = {"name": f"{made['metadata']['name'].rpartition('-')[0]}-{group}", "labels": labels}
    spec["selector"]["matchLabels"] |= own
    template["metadata"]["labels"] |= own
    template["spec"]["hostname"] = f"{template['spec']['hostname'].rpartition('-')[0]}-{group}"
    spec["replicas"] = int(runs)
    return {key: made[key] for key in ("apiVersion", "kind", "metadata", "spec")}


def service_ports(endpoints: list[Endpoint] | tuple[Endpoint, ...]) -> list[Object]:
    return [{"name": PORT_NAMES[each.name], "port": each.port, "targetPort": each.port} for each in endpoints]


def _labels(plan: ServicePlan, uid: str) -> dict[str, str]:
    return serving_labels(plan) | keys.MANAGED_BY | {keys.SERVING: uid}


class _ServiceMode(Renderer):
    name = "service"
    connects_replicas = creates_pod_group = has_output = False
    identity_fields = {"OARLOCK_ROLE": label_field(keys.ROLE), "OARLOCK_INDEX": label_field(keys.INDEX)}

    def __init__(self, plan: ServicePlan, uid: str) -> None:
        self._plan, self._uid, self._labels = plan, uid, _labels(plan, uid)
        self._is_grouped = any(role.scripts for role in plan.replica.roles)

    def adapt_plan(self, plan: Plan) -> Plan:
        roles = [replace(role, image=role.image or _NO_IMAGE) for role in plan.roles]
        return replace(plan, roles=roles) if self._plan.resource else plan

    def check(self, context: RenderContext) -> Iterator[str]:
        service = self._plan.service
        if self._is_grouped and (service.max_surge or service.max_unavailable):
            yield "An update restarts all pods of a distributed service, so max_surge and max_unavailable are not used."

    def root(self, context: RenderContext, pods: dict[str, PodDraft]) -> Object:
        plan = self._plan
        stored = record.Record(
            revision=context.id,
            replicas=plan.replicas,
            endpoints=[] if plan.resource else plan.endpoints,
            model=plan.service.model,
            labels=plan.service.job.labels,
            annotations=plan.service.job.annotations,
            is_grouped=self._is_grouped,
        )
        data = {record.RECORD_KEY: msgspec.json.encode(stored).decode()}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}, "data": data}

    def secrets(self, context: RenderContext, pods: dict[str, PodDraft]) -> dict[str, bytes]:
        plan = self._plan
        files = {record.FILE_PREFIX + name: content for name, content in plan.files.items()}
        variables = {record.SECRET_PREFIX + name: os.fsencode(value) for name, value in plan.secrets.items()}
        return {record.RECORD_KEY: msgspec.json.encode(plan.service), **files, **variables}

    def host(self, context: RenderContext, role: str, index: int | None) -> str:
        return f"{role}-{'${OARLOCK_INDEX}' if index is None else index}-${{{GROUP_VARIABLE}}}.{self._uid}"

    def role_labels(self, role: RolePlan) -> dict[str, str]:
        return {keys.ROLE: role.name, keys.INDEX: "0", record.GROUP_LABEL: "0"}

    def declared_value(self, context: RenderContext, role: RolePlan, name: str, value: Template) -> str | None:
        is_per_pod = container_env.needs_a_value_per_replica(role, value)
        return None if is_per_pod else container_env.value_text(context, role, value)

    def script_settings(self, context: RenderContext, role: RolePlan) -> Iterator[str]:
        yield "ok_is_lead= ok_tells_of_output="

    def adapt_pod(self, context: RenderContext, role: RolePlan, pod: PodDraft) -> None:
        plan, metadata, main = self._plan, pod.template["metadata"], pod.main
        # A server may be moved and may be in a mesh, unlike a job's replica. A notebook holds work in its memory.
        for key in (*NO_MESH, *(() if plan.runs_once else NO_DISRUPTION)):
            if key not in context.job.annotations:
                metadata["annotations"].pop(key, None)
        mesh = {"sidecar.istio.io/inject": "true"} if plan.service.enable_istio else {}
        merge_into(
            metadata, {"labels": self._labels, "annotations": mesh | {record.MODEL_ANNOTATION: plan.service.model}}
        )
        pod.spec["restartPolicy"] = "OnFailure" if plan.runs_once else "Always"
        main["name"] = plan.container or SERVING_TYPES[plan.kind]
        put_variables(main, first=list(self._variables(context)))
        if items := [{"key": record.FILE_PREFIX + name, "path": name} for name in plan.files]:
            pod.mount("oarlock-service", {"secret": {"secretName": context.id, "items": items}}, _FILES)
        if role is not context.plan.roles[0] or plan.resource:
            return
        if (
            plan.is_private
        ):  # The kubelet cannot reach the pod's loopback address, so this looks for the listening socket.
            listening = ["grep", "-q", f":{plan.endpoints[0].port:04X} 00000000:0000 0A", "/proc/net/tcp"]
            main["readinessProbe"] = {"exec": {"command": listening}, "periodSeconds": 2}
            return
        main["ports"] = [{"name": each.name.lower(), "containerPort": each.port} for each in plan.endpoints]
        main |= copy.deepcopy(plan.probes)
        main.setdefault("lifecycle", {}).setdefault("preStop", {"sleep": {"seconds": _DRAIN_SECONDS}})
        pod.spec["terminationGracePeriodSeconds"] = context.layout.grace + _DRAIN_SECONDS

    def workloads(self, context: RenderContext, pods: dict[str, PodDraft]) -> list[Object]:
        plan, lead = self._plan, context.plan.roles[0].name
        if plan.resource:
            return resource_objects(plan, context, self._labels, no_image=_NO_IMAGE)
        name = f"{plan.title}-{plan.suffix or SERVING_TYPES[plan.kind]}"
        if plan.runs_once:  # A Deployment would start it again, and so never free its GPUs.
            spec = {"parallelism": min(plan.replicas, 1), "backoffLimit": 2**31 - 1, "template": pods[lead].finish()}
            return [self._object("batch/v1", "Job", name[:63].rstrip("-"), spec)]
        selector = {keys.SERVING: self._uid, keys.ROLE: lead}
        spec = {"selector": selector, "ports": service_ports(plan.endpoints)}
        service = self._object("v1", "Service", name[:63].rstrip("-") if plan.suffix else plan.title, spec)
        if self._is_grouped:
            return [*self._groups(context, pods, name), service]
        surge = plan.service.max_surge or "25%"
        spare = "0" if int(surge.removesuffix("%")) else "1"  # Kubernetes refuses a Deployment in which both are 0.
        given = {"maxSurge": surge, "maxUnavailable": plan.service.max_unavailable or spare}
        strategy = {"rollingUpdate": {key: each if each.endswith("%") else int(each) for key, each in given.items()}}
        spec = {"replicas": plan.replicas, "selector": {"matchLabels": selector}, "strategy": strategy}
        return [self._object("apps/v1", "Deployment", name, spec | {"template": pods[lead].finish()}), service]

    def _groups(self, context: RenderContext, pods: dict[str, PodDraft], name: str) -> Iterator[Object]:
        """Each pod has a Deployment of its own, which gives it a lasting host name with no operator."""
        for role, index in context.plan.replicas():
            template, own = copy.deepcopy(pods[role.name].finish()), {keys.ROLE: role.name, keys.INDEX: str(index)}
            template["metadata"]["labels"] |= own
            template["spec"] |= {"hostname": f"{role.name}-{index}-0", "subdomain": self._uid}
            spec = {"selector": {"matchLabels": {keys.SERVING: self._uid, **own}}, "strategy": {"type": "Recreate"}}
            first = self._object(
                "apps/v1", "Deployment", f"{name}-{role.name}-{index}-0", spec | {"template": template}
            )
            replicas = self._plan.replicas
            yield from (for_group(first, group, runs=group < replicas) for group in range(max(replicas, 1)))
        peers = {"clusterIP": "None", "selector": {keys.SERVING: self._uid}, "publishNotReadyAddresses": True}
        yield self._object("v1", "Service", self._uid, peers)

    def _variables(self, context: RenderContext) -> Iterator[Object]:
        plan = self._plan
        fields = {f"ARENA_{name}": path for name, path in _ARENA_FIELDS.items()}
        fields |= {GROUP_VARIABLE: label_field(record.GROUP_LABEL)} if self._is_grouped else {}
        yield from ({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items())
        for name in plan.secrets:
            yield {
                "name": name,
                "valueFrom": {"secretKeyRef": {"name": context.id, "key": record.SECRET_PREFIX + name}},
            }
        values = {HOST_VARIABLE: "127.0.0.1" if plan.is_private else "0.0.0.0", FILES_VARIABLE: _FILES}
        values |= {PORT_VARIABLE: str(plan.endpoints[0].port)} if plan.endpoints else {}
        yield from ({"name": name, "value": value} for name, value in values.items() if name not in context.job.env)

    def _object(self, api_version: str, kind: str, name: str, spec: Object) -> Object:
        metadata = {"name": name, "labels": dict(self._labels)}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
