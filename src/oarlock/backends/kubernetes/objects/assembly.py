"""All objects of a job: its root first, then those that the root owns."""

import os

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.objects import gang, helpers, tensorboard
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.backends.kubernetes.objects.judge import judge_code
from oarlock.backends.kubernetes.objects.payload import Payload
from oarlock.backends.kubernetes.objects.pods import replica_pod
from oarlock.backends.kubernetes.objects.programs import DRIVER, SOURCE
from oarlock.backends.kubernetes.objects.variables import variables_script
from oarlock.core.values import whole_seconds
from oarlock.formats.manifests import write_resource
from oarlock.formats.metadata import job_metadata
from oarlock.formats.pod_writer import PodDraft, lay_over
from oarlock.job.plan import SCRIPTS

DEADLINE_MARGIN = 10
"""A Job's deadline deletes its pods, logs and all. It trails theirs, which never fires on an unscheduled pod."""

_PROBE_PORTS = 8  # See look_for_peers in run.sh.


def assemble(blueprint: Blueprint, payload: Payload) -> list[Object]:
    pods = {role.name: replica_pod(blueprint, role, payload) for role in blueprint.plan.roles}
    scripts, secrets = {"run.sh": "backends/kubernetes/objects/run.sh"}, {}
    if blueprint.job.requirements:
        scripts["install_requirements.py"] = "backends/install_requirements.py"
    if tensorboard.is_relayed(blueprint, pods):
        scripts["relay.py"] = "backends/kubernetes/relay.py"
    if "relay.py" in scripts or blueprint.plan.scripts:
        secrets[record.SECRET_KEY] = os.urandom(32).hex().encode()
    files = {name: (SOURCE / file).read_text("utf-8") for name, file in scripts.items()}
    files |= {name: (SCRIPTS / name).read_text("utf-8") for name in blueprint.plan.scripts}
    files |= judge_code(blueprint) | {"variables.sh": variables_script(blueprint)}
    if blueprint.via == "driver":
        files |= DRIVER.code()
        secrets[record.ORDERS_KEY] = helpers.driver_orders(
            blueprint, {name: pod.finish() for name, pod in pods.items()}
        )
    objects = [
        _root(blueprint, pods),
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": blueprint.metadata(blueprint.id), "data": files},
        *payload.secrets(blueprint, secrets),
        *_services(blueprint),
        *tensorboard.objects(blueprint, pods),
        gang.pod_group(blueprint),
    ]
    return [each for each in objects if each]


def _root(blueprint: Blueprint, pods: dict[str, PodDraft]) -> Object:
    job, plan = blueprint.job, blueprint.plan
    if blueprint.via == "operator":
        for pod in pods.values():
            del pod.spec["restartPolicy"]  # The role's stands for it.
        root = write_resource(plan, pods, blueprint.served)
    else:
        lead = pods[plan.roles[0].name]
        spec = _indexed_job(blueprint, lead) if blueprint.via == "indexed" else _driver_job(blueprint)
        spec["suspend"] = job.run.suspend or bool(job.placement.queue_name) or None
        spec["ttlSecondsAfterFinished"] = blueprint.layout.ttl
        template = lead.finish() if blueprint.via == "indexed" else helpers.driver_template(blueprint)
        spec = lay_over({}, spec) | {"template": template}
        root = {"apiVersion": "batch/v1", "kind": "Job", "metadata": job_metadata(plan), "spec": spec}
    layout = {"annotations": {record.LAYOUT: record.encode(blueprint.layout)}}
    lay_over(root["metadata"], blueprint.metadata(plan.name) | layout)
    lay_over(root["metadata"], {"labels": {record.CRON: plan.cron}})
    return root


def _indexed_job(blueprint: Blueprint, pod: PodDraft) -> Object:
    plan, run, container = blueprint.plan, blueprint.job.run, pod.main["name"]
    lead, deadline = plan.roles[0], whole_seconds(run.running_timeout)
    if deadline:
        pod.spec.setdefault("activeDeadlineSeconds", deadline)
    # A restart is a new pod of the same index, so the failed one and its log stay. A rule that ends the Job also
    # names the pod in the Job's status, which may be all that is left of one that was deleted.
    rules = {
        "Never": [_on_disruption("FailJob"), _on_codes("FailJob", "NotIn", [0], container)],
        "ExitCode": [_on_codes("FailJob", "In", list(range(1, 128)), container)],
    }
    if blueprint.job.placement.queue_name:  # Kueue preempts by suspending, and these rules would fail the Job then.
        rules.pop("Never")
    all_decide = plan.success.needs == "all" and lead.replicas == plan.size
    return {
        "completionMode": "Indexed",
        "completions": plan.size,
        "parallelism": plan.size,
        "backoffLimit": 0 if lead.restart_policy == "Never" else run.most_restarts,
        "podReplacementPolicy": "Failed",
        "podFailurePolicy": {"rules": rules.get(lead.restart_policy)},
        "successPolicy": None if all_decide else {"rules": [{"succeededIndexes": "0"}]},
        "activeDeadlineSeconds": deadline + DEADLINE_MARGIN if deadline else None,
    }


def _driver_job(blueprint: Blueprint) -> Object:
    rules = [
        _on_codes("FailJob", "In", [record.JOB_FAILED]),
        _on_disruption("Ignore"),
        _on_codes("Ignore", "In", [143]),
    ]
    return {
        "backoffLimit": 4,
        "podReplacementPolicy": "Failed",  # Never two drivers at once.
        "podFailurePolicy": {"rules": rules},
        "activeDeadlineSeconds": driver_deadline(blueprint.layout),
    }


def driver_deadline(layout: record.Layout) -> int | None:
    """Stands in for the starting timeout until the driver is up, and takes it off."""
    return whole_seconds(layout.starting_timeout) + DEADLINE_MARGIN if layout.starting_timeout else None


def _on_codes(action: str, operator: str, codes: list[int], container: str | None = None) -> Object:
    return {"action": action, "onExitCodes": {"containerName": container, "operator": operator, "values": codes}}


def _on_disruption(action: str) -> Object:
    return {"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}


def _services(blueprint: Blueprint) -> list[Object]:
    """One gives every pod its name, ready or not. The other lists those that run, for replicas to wait on."""
    if blueprint.via == "operator":
        return []
    specs = {
        f"{blueprint.plan.name}-{role}-{index}": _alias(blueprint, role, index)
        for role, index in blueprint.plan.named_hosts()
    }
    if blueprint.has_services:
        ports = [{"name": f"p{number}", "port": number + 1} for number in range(_PROBE_PORTS)]
        specs[blueprint.id] = {}
        specs[f"{blueprint.id}-up"] = {"ports": ports, "publishNotReadyAddresses": blueprint.is_ready_late}
    headless = {"clusterIP": "None", "selector": blueprint.replicas, "publishNotReadyAddresses": True}
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": blueprint.metadata(name), "spec": headless | spec}
        for name, spec in specs.items()
    ]


def _alias(blueprint: Blueprint, role: str, index: int) -> Object:
    """Gives a replica the host name that it would have under the operator."""
    if blueprint.via == "driver":
        return {"selector": blueprint.replicas | {record.ROLE: role, record.INDEX: str(index)}}
    return {"selector": blueprint.replicas | {record.ORDINAL: str(blueprint.plan.first_ordinal(role) + index)}}
