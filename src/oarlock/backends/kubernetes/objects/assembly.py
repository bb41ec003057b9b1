"""All objects of a job: its root first, then those that the root owns."""

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.objects import gang, helpers
from oarlock.backends.kubernetes.objects.blueprint import Blueprint, without_blanks
from oarlock.backends.kubernetes.objects.payload import ORDERS_KEY, Payload
from oarlock.backends.kubernetes.objects.pods import pod_template
from oarlock.backends.kubernetes.objects.variables import variables_script
from oarlock.formats import kubeflow
from oarlock.job.values import whole_seconds

DEADLINE_MARGIN = 10
"""A Job's deadline deletes its pods, logs and all. It trails theirs, which never fires on an unscheduled pod."""

_PROBE_PORTS = 8  # See look_for_peers in run.sh.


def assemble(blueprint: Blueprint, payload: Payload) -> list[Object]:
    templates = {role.name: pod_template(blueprint, role, payload) for role in blueprint.plan.roles}
    scripts = {"run.sh": "backends/kubernetes/objects/run.sh"}
    if blueprint.job.requirements:
        scripts["install_requirements.py"] = "backends/install_requirements.py"
    files = {name: (helpers.SOURCE / file).read_text("utf-8") for name, file in scripts.items()}
    files["variables.sh"] = variables_script(blueprint)
    orders = {}
    if blueprint.via == "driver":
        files |= helpers.driver_code()
        orders[ORDERS_KEY] = helpers.driver_orders(blueprint, templates)
    objects = [
        _root(blueprint, templates),
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": blueprint.metadata(blueprint.id), "data": files},
        *payload.secrets(blueprint, orders),
        *_services(blueprint),
        gang.pod_group(blueprint),
    ]
    return [without_blanks(each) for each in objects if each]


def _root(blueprint: Blueprint, templates: dict[str, Object]) -> Object:
    job, metadata = blueprint.job, blueprint.metadata(blueprint.plan.name)
    metadata["labels"] = job.labels | metadata["labels"] | {record.QUEUE: job.placement.queue_name}
    metadata["annotations"] = job.annotations | {record.LAYOUT: record.encode(blueprint.layout)}
    if blueprint.via == "operator":
        return _custom_resource(blueprint, metadata, templates)
    spec = _indexed_job(blueprint, templates) if blueprint.via == "indexed" else _driver_job(blueprint)
    spec["suspend"] = job.run.suspend or bool(job.placement.queue_name) or None
    spec["ttlSecondsAfterFinished"] = blueprint.layout.ttl
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _indexed_job(blueprint: Blueprint, templates: dict[str, Object]) -> Object:
    plan, run = blueprint.plan, blueprint.job.run
    lead = plan.roles[0]
    template, deadline = templates[lead.name], whole_seconds(run.running_timeout)
    template["spec"]["activeDeadlineSeconds"] = deadline or None
    # A restart is a new pod of the same index, so the failed one and its log stay. A rule that ends the Job also
    # names the pod in the Job's status, which may be all that is left of one that was deleted.
    rules = {
        "Never": [_on_disruption("FailJob"), _on_codes("FailJob", "NotIn", [0], blueprint.layout.container)],
        "ExitCode": [_on_codes("FailJob", "In", list(range(1, 128)), blueprint.layout.container)],
    }
    if blueprint.job.placement.queue_name:  # Kueue preempts by suspending, and these rules would fail the Job then.
        rules.pop("Never")
    all_decide = plan.success.needs == "all" and lead.replicas == plan.size
    return {
        "completionMode": "Indexed",
        "completions": plan.size,
        "parallelism": plan.size,
        "backoffLimit": 0 if lead.restart_policy == "Never" else run.backoff_limit,
        "podReplacementPolicy": "Failed",
        "podFailurePolicy": {"rules": rules.get(lead.restart_policy)},
        "successPolicy": None if all_decide else {"rules": [{"succeededIndexes": "0"}]},
        "activeDeadlineSeconds": deadline + DEADLINE_MARGIN if deadline else None,
        "template": template,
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
        "template": helpers.driver_template(blueprint),
    }


def driver_deadline(layout: record.Layout) -> int | None:
    """Stands in for the starting timeout until the driver is up, and takes it off."""
    return whole_seconds(layout.starting_timeout) + DEADLINE_MARGIN if layout.starting_timeout else None


def _on_codes(action: str, operator: str, codes: list[int], container: str | None = None) -> Object:
    return {"action": action, "onExitCodes": {"containerName": container, "operator": operator, "values": codes}}


def _on_disruption(action: str) -> Object:
    return {"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}


def _custom_resource(blueprint: Blueprint, metadata: Object, templates: dict[str, Object]) -> Object:
    placement = blueprint.job.placement
    for template in templates.values():
        del template["spec"]["restartPolicy"]  # The role's stands for it.
    spec = kubeflow.write_spec(blueprint.plan, templates)
    if placement.gang:
        spec["runPolicy"]["schedulingPolicy"] = {
            "minAvailable": gang.members(blueprint),
            "priorityClass": placement.priority,
        }
    if placement.role_sequence:
        metadata["annotations"]["job-role-sequence"] = ",".join(map(kubeflow.role_name, placement.role_sequence))
    kind = kubeflow.RESOURCES[blueprint.job.kind].kind
    return {"apiVersion": kubeflow.API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def _services(blueprint: Blueprint) -> list[Object]:
    """One gives every pod its name, ready or not. The other lists those that run, for replicas to wait on."""
    if blueprint.via == "operator" or blueprint.plan.size == 1:
        return []
    headless = {"clusterIP": "None", "selector": {record.ID: blueprint.id, record.PART: "replica"}}
    ports = [{"name": f"p{number}", "port": number + 1} for number in range(_PROBE_PORTS)]
    specs: dict[str, Object] = {
        blueprint.id: {"publishNotReadyAddresses": True},
        f"{blueprint.id}-up": {"ports": ports},
    }
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": blueprint.metadata(name), "spec": headless | spec}
        for name, spec in specs.items()
    ]
