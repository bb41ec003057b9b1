"""The pods that run Oarlock's own Python in the helper image, and the rights that the driver needs."""

import json
from pathlib import Path

import oarlock
from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.objects.blueprint import Blueprint, without_blanks
from oarlock.backends.kubernetes.objects.payload import ORDERS_KEY
from oarlock.backends.kubernetes.objects.pods import NO_MESH, admittance, container_security, pod_security
from oarlock.job.values import parse_duration
from oarlock.rules.lifecycle import limit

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


def driver_orders(blueprint: Blueprint, templates: dict[str, Object]) -> bytes:
    """They hold the job's variables, so they go in its Secret."""
    plan, run = blueprint.plan, blueprint.job.run
    orders = {
        "name": plan.name,
        "id": blueprint.id,
        "success": plan.success,
        "quorum": plan.quorum,
        "may_be_missing": blueprint.may_be_missing,
        "sequence": blueprint.job.placement.role_sequence,
        "retry": run.retry,
        "backoff_limit": run.backoff_limit,
        "running_timeout": limit(run.running_timeout),
        "starting_timeout": limit(run.starting_timeout),
        "finish_timeout": parse_duration(run.finish_timeout),
        "clean": run.clean_task_policy,
        "templates": without_blanks(templates),
    }
    return json.dumps(orders).encode()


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
    return {
        "metadata": {
            "labels": blueprint.job.labels | blueprint.metadata("", "driver")["labels"],
            "annotations": NO_MESH,
        },
        "spec": {
            "restartPolicy": "Never",
            "serviceAccountName": record.DRIVER_ACCOUNT,
            "securityContext": pod_security(NOBODY),
            "enableServiceLinks": False,
            **admittance(blueprint.job),
            "containers": [
                container | {"workingDir": "/driver", "volumeMounts": [{"name": "driver", "mountPath": "/driver"}]}
            ],
            "volumes": [{"name": "driver", "projected": {"sources": sources}}],
        },
    }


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
