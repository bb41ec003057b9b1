"""The pods that run Oarlock's own Python in the helper image."""

import base64
import json

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.common.record import ORDERS_KEY, pick_values
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.backends.kubernetes.objects.programs import DRIVER
from oarlock.core.values import parse_duration, timeout_seconds
from oarlock.formats.pod_writer import PodDraft, admittance, container_security, lay_over, pod_security
from oarlock.job.model import Job

NO_MESH = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}
NOBODY = 65534


def helper_container(image: str, command: list[str], user: int | None, memory: str = "256Mi") -> Object:
    return {
        "name": "oarlock",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": command,
        "resources": {"requests": {"cpu": "20m", "memory": "48Mi"}, "limits": {"cpu": "1", "memory": memory}},
        "securityContext": container_security(user) | {"readOnlyRootFilesystem": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def add_guest(pod: PodDraft, blueprint: Blueprint, name: str, command: list[str]) -> Object:
    """Give a pod a helper, as an init container. It runs as the pod's user, to read what that writes."""
    users = (each.get("securityContext", {}).get("runAsUser") for each in (pod.main, pod.spec))
    user = next(filter(None, users), NOBODY)
    container: Object = helper_container(blueprint.helper_image, command, user) | {"name": name}
    container["securityContext"] |= {
        "runAsNonRoot": True,
        "runAsUser": user,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    pod.spec.setdefault("initContainers", []).append(container := lay_over({}, container))
    return container


def helper_admittance(job: Job) -> Object:
    """What a helper's pod needs in order to run wherever the replicas may."""
    spec = admittance(job)
    for template in filter(None, (job.template, *(role.template for role in job.roles.values()))):
        lay_over(spec, {key: template.get("spec", {}).get(key) for key in ("imagePullSecrets", "tolerations")})
    return spec


def driver_orders(blueprint: Blueprint, templates: dict[str, Object]) -> bytes:
    """They hold the job's variables, so they go in its Secret."""
    plan, run = blueprint.plan, blueprint.job.run
    orders = {
        "name": plan.name,
        "id": blueprint.id,
        "success": plan.success,
        "quorum": plan.quorum,
        "may_be_missing": plan.size - plan.least,
        "sequence": blueprint.job.placement.role_sequence,
        "retry": run.retry,
        "backoff_limit": run.most_restarts,
        "running_timeout": timeout_seconds(run.running_timeout),
        "starting_timeout": timeout_seconds(plan.starting_timeout),
        "finish_timeout": parse_duration(run.finish_timeout),
        "clean": plan.clean_policy,
        "templates": templates,
    }
    return json.dumps(orders).encode()


def sample_pods(objects: list[Object]) -> list[Object]:
    """One of each role, from the orders among a job's objects."""
    (orders,) = (each["data"][ORDERS_KEY] for each in objects if ORDERS_KEY in each.get("data", ()))
    templates = json.loads(base64.b64decode(orders))["templates"]
    for role, template in templates.items():
        pick_values(template, 0)
        template["metadata"]["name"] = f"{objects[0]['metadata']['name']}-{role}"
    return [{"apiVersion": "v1", "kind": "Pod", **template} for template in templates.values()]


def driver_template(blueprint: Blueprint) -> Object:
    orders = {"secret": {"name": blueprint.id, "items": [{"key": ORDERS_KEY, "path": ORDERS_KEY}]}}
    command, labels = [*DRIVER.command, ORDERS_KEY], blueprint.metadata("", "driver")["labels"]
    return helper_template(blueprint, command, [DRIVER.source(blueprint.id), orders], record.DRIVER_ACCOUNT, labels)


def helper_template(
    blueprint: Blueprint, command: list[str], sources: list[Object], account: str, labels: dict[str, str]
) -> Object:
    """A pod that runs the command among the files of those sources."""
    container = helper_container(blueprint.helper_image, command, NOBODY, f"{256 + blueprint.plan.size // 4}Mi")
    container |= {"workingDir": "/oarlock", "volumeMounts": [{"name": "files", "mountPath": "/oarlock"}]}
    spec = {
        "restartPolicy": "Never",
        "serviceAccountName": account,
        "securityContext": pod_security(NOBODY),
        "enableServiceLinks": False,
        **helper_admittance(blueprint.job),
        "containers": [container],
        "volumes": [{"name": "files", "projected": {"sources": sources}}],
    }
    return lay_over({}, {"metadata": {"labels": blueprint.job.labels | labels, "annotations": NO_MESH}, "spec": spec})
