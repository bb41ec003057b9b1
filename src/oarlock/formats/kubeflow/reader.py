"""From a manifest to a job."""

import os
from collections.abc import Mapping
from typing import Any

from oarlock.errors import FieldPath, InvalidJobError
from oarlock.formats.draft import Draft
from oarlock.formats.kubeflow import QUEUE_LABEL
from oarlock.formats.kubeflow.defaults import with_defaults
from oarlock.formats.pod_reader import read_pods
from oarlock.job.forms import Data
from oarlock.job.model import Job
from oarlock.text import Notify, choose, log_notice

_GANG_SCHEDULERS = ("volcano", "scheduler-plugins-scheduler")


def job_from_kubeflow(manifest: Mapping[str, Any], *, notify: Notify = log_notice) -> Job:
    """The job that a TFJob, PyTorchJob, XGBoostJob, PaddleJob or JAXJob describes."""
    return read_manifest(manifest).job(notify)


def read_manifest(manifest: Mapping[str, Any]) -> Draft:
    draft, framework, filled = with_defaults(manifest)
    resource, spec = framework.resource, filled["spec"]
    draft.set(("kind",), ("kind",), framework.kind)
    _read_metadata(draft, filled.get("metadata", {}))

    path, templates = ("spec", resource.replicas_field), {}
    draft.set(("roles",), path, {})
    for name, role in spec.pop(resource.replicas_field).items():
        draft.set(("roles", name.lower(), "replicas"), (*path, name, "replicas"), role["replicas"])
        draft.set(("roles", name.lower(), "restart_policy"), (*path, name, "restartPolicy"), role["restartPolicy"])
        templates[name.lower()] = role.get("template", {}), (*path, name, "template")
    read_pods(draft, templates, resource.container, resource.port_name)

    _read_run_policy(draft, spec, written=manifest[str(choose("spec", manifest))])
    for field, origin, value in framework.take_resource_fields(spec):
        draft.set(field, ("spec", *origin), value)
    draft.set(("operator_fields",), ("spec",), {key: value for key, value in spec.items() if value} or None)
    return draft


def _read_metadata(draft: Draft, metadata: Data) -> None:
    prefix = metadata.get("generateName")
    draft.set(
        ("name",), ("metadata", "name"), metadata.get("name") or (prefix and prefix + os.urandom(3).hex()) or None
    )
    draft.set(("namespace",), ("metadata", "namespace"), metadata.get("namespace") or None)
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    draft.set(("placement", "queue_name"), ("metadata", "labels", QUEUE_LABEL), labels.pop(QUEUE_LABEL, None))
    draft.set(("labels",), ("metadata", "labels"), labels)
    draft.set(("annotations",), ("metadata", "annotations"), annotations)


def _read_run_policy(draft: Draft, spec: Data, written: Data) -> None:
    """Takes out what a job has fields for."""
    policy, placement = spec["runPolicy"], draft.fields.get("placement", {})
    if "startingDeadlineSeconds" in spec:  # Of Arena's own CRD.
        policy["startingDeadlineSeconds"] = spec.pop("startingDeadlineSeconds")

    def origin(key: str) -> FieldPath:
        return ("spec", key) if choose(key, written) else ("spec", "runPolicy", key)

    for field, key in (("clean_task_policy", "cleanPodPolicy"), ("backoff_limit", "backoffLimit")):
        draft.set(("run", field), origin(key), policy.pop(key, None))
    for field, key, least in (
        ("running_timeout", "activeDeadlineSeconds", 1),
        ("starting_timeout", "startingDeadlineSeconds", 0),
        ("ttl_after_finished", "ttlSecondsAfterFinished", 0),
    ):
        if (seconds := policy.pop(key, None)) is not None and seconds < least:
            raise InvalidJobError(origin(key), f"{seconds} is too few. Use {least} or more, or leave it out.")
        if seconds == 0 and field == "ttl_after_finished":  # To a job file, 0 is never.
            draft.note(origin(key), "0 becomes 1, the least that a job can be kept for.")
            seconds = 1
        draft.set(("run", field), origin(key), f"{seconds}s" if seconds else None)
    # A job for Kueue is written suspended, which is not a wish of its own.
    draft.set(("run", "suspend"), origin("suspend"), policy.pop("suspend", False) and "queue_name" not in placement)
    if "schedulingPolicy" in policy and placement.get("scheduler") in _GANG_SCHEDULERS:
        draft.set(("placement", "gang"), origin("schedulingPolicy"), True)
