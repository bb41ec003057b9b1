"""Kubernetes objects as plain JSON: their kinds, and the fields that all of them share."""

import base64
from datetime import datetime
from typing import Any, NamedTuple

from oarlock.core.kubeflow import ARENA_CRON_API_VERSION

Object = dict[str, Any]


class Kind(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool = True


JOBS, PODS, EVENTS = Kind("batch/v1", "jobs"), Kind("v1", "pods"), Kind("v1", "events")
CONFIG_MAPS, SECRETS, SERVICES = Kind("v1", "configmaps"), Kind("v1", "secrets"), Kind("v1", "services")
CRON_JOBS, SERVICE_ACCOUNTS = Kind("batch/v1", "cronjobs"), Kind("v1", "serviceaccounts")
NODES, DEPLOYMENTS = Kind("v1", "nodes", namespaced=False), Kind("apps/v1", "deployments")
CLAIMS = Kind("v1", "persistentvolumeclaims")
VOLCANO_GROUPS = Kind("scheduling.volcano.sh/v1beta1", "podgroups")
PLUGIN_GROUPS = Kind("scheduling.x-k8s.io/v1alpha1", "podgroups")
ARENA_CRONS = Kind(ARENA_CRON_API_VERSION, "crons")


def kind_of(item: Object) -> Kind:
    return Kind(item["apiVersion"], item["kind"].lower() + "s")


def is_batch_job(item: Object) -> bool:
    """Volcano has a kind named Job too."""
    return kind_of(item) == JOBS


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def annotations_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def labels_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def is_being_deleted(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def owners_of(item: Object) -> list[Object]:
    return item["metadata"].get("ownerReferences") or []


def is_owned_by(item: Object, owner: Object) -> bool:
    return any(each["uid"] == owner["metadata"]["uid"] for each in owners_of(item))


def timestamp(text: str | None) -> float | None:
    """Convert one of Kubernetes' times to seconds since the Unix epoch."""
    return datetime.fromisoformat(text).timestamp() if text else None


def created_at(item: Object) -> float:
    return timestamp(item["metadata"]["creationTimestamp"]) or 0


def condition(item: Object, *types: str, status: str = "True") -> Object | None:
    """Return the object's first condition that has one of those types, and that status."""
    conditions = (item.get("status") or {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] in types and each["status"] == status), None)


def job_end(job: Object) -> Object | None:
    """Return the condition that decides a batch Job. The last two wait for pods, even for those on a lost node."""
    return condition(job, "SuccessCriteriaMet", "FailureTarget", "Complete", "Failed")


def secret_data(*secrets: Object | None) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for each in secrets if each for key, value in each.get("data", {}).items()}


def annotate(changes: dict[str, str | None]) -> Object:
    """Return a merge patch that sets those annotations. None removes one."""
    return {"metadata": {"annotations": changes}}


def owner_reference(item: Object, *, controller: bool = False) -> Object:
    reference = {key: item[key] for key in ("apiVersion", "kind")}
    return reference | {key: item["metadata"][key] for key in ("name", "uid")} | {"controller": controller}
