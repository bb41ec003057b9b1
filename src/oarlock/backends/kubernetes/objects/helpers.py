"""The pods that run Oarlock's own Python in the helper image, and the rights that the driver needs."""

import base64
import json
from pathlib import Path

import oarlock
from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.common.record import pick_values
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.backends.kubernetes.objects.payload import ORDERS_KEY
from oarlock.formats.pod_writer import PodDraft, admittance, container_security, lay_over, pod_security
from oarlock.job.model import Job
from oarlock.job.values import parse_duration
from oarlock.rules.lifecycle import limit

NO_MESH = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}
NOBODY = 65534
SOURCE = Path(oarlock.__file__).parent
_DRIVER_FILES = (
    "errors.py",
    "text.py",
    "rules/verdict.py",
    "backends/kubernetes/driver.py",
    *(f"backends/kubernetes/common/{name}.py" for name in ("api", "ending", "in_cluster", "record", "runs")),
)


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
        "running_timeout": limit(run.running_timeout),
        "starting_timeout": limit(plan.starting_timeout),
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


def driver_code() -> dict[str, str]:
    return {_key(file): (SOURCE / file).read_text("utf-8") for file in _DRIVER_FILES}


def driver_template(blueprint: Blueprint) -> Object:
    # Without site-packages, where an image could have another Oarlock.
    command = ["python3", "-S", "-m", "oarlock.backends.kubernetes.driver", ORDERS_KEY]
    container = helper_container(blueprint.helper_image, command, NOBODY, f"{256 + blueprint.plan.size // 4}Mi")
    code = [{"key": _key(file), "path": f"oarlock/{file}"} for file in _DRIVER_FILES]
    sources = [
        {"configMap": {"name": blueprint.id, "items": code}},
        {"secret": {"name": blueprint.id, "items": [{"key": ORDERS_KEY, "path": ORDERS_KEY}]}},
    ]
    template = {
        "metadata": {
            "labels": blueprint.job.labels | blueprint.metadata("", "driver")["labels"],
            "annotations": NO_MESH,
        },
        "spec": {
            "restartPolicy": "Never",
            "serviceAccountName": record.DRIVER_ACCOUNT,
            "securityContext": pod_security(NOBODY),
            "enableServiceLinks": False,
            **helper_admittance(blueprint.job),
            "containers": [
                container | {"workingDir": "/driver", "volumeMounts": [{"name": "driver", "mountPath": "/driver"}]}
            ],
            "volumes": [{"name": "driver", "projected": {"sources": sources}}],
        },
    }
    return lay_over({}, template)


def driver_rights() -> list[Object]:
    """Made once in a namespace, and shared by its jobs. The account comes last: it shows that all are there."""
    rbac, name = "rbac.authorization.k8s.io", record.DRIVER_ACCOUNT
    metadata = {"name": name, "labels": {"app.kubernetes.io/managed-by": "oarlock"}}
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]},
        {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "patch"]},
        {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get", "patch"]},
    ]
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name}],
    }
    return [
        {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": rules},
        {"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata, **binding},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
    ]


def _key(file: str) -> str:
    return file.replace("/", ".")
