"""Read a Kubeflow manifest into a job."""

from oarlock.core.errors import FieldPath
from oarlock.core.text import match_spelling
from oarlock.formats.draft import Draft
from oarlock.formats.kubeflow.defaults import with_defaults
from oarlock.formats.metadata import read_metadata, read_seconds, read_suspend
from oarlock.formats.pod_reader import read_pods
from oarlock.frameworks import framework_for
from oarlock.job.schema import JsonObject

_GANG_SCHEDULERS = ("volcano", "scheduler-plugins-scheduler")


def read_manifest(manifest: JsonObject, kind: str) -> Draft:
    (draft, filled), framework = with_defaults(manifest, kind), framework_for(kind)
    resource, spec = framework.resource, filled["spec"]
    draft.set(("kind",), ("kind",), framework.kind)
    read_metadata(draft, filled)
    if "mpi" in framework.options:  # The two versions of MPIJob behave differently.
        spec["apiVersion"] = filled["apiVersion"]

    path, templates = ("spec", resource.replicas_field), {}
    draft.set(("roles",), path, {})
    for name, role in spec.pop(resource.replicas_field).items():
        draft.set(("roles", name.lower(), "replicas"), (*path, name, "replicas"), role["replicas"])
        draft.set(("roles", name.lower(), "restart_policy"), (*path, name, "restartPolicy"), role["restartPolicy"])
        templates[name.lower()] = role.get("template", {}), (*path, name, "template")
        own = role.get("template", {}).get("spec", {}).get("restartPolicy", role["restartPolicy"])
        if own != role["restartPolicy"]:
            where = (*path, name, "template", "spec", "restartPolicy")
            draft.add_notice(
                where, f"is not used: the role's own, {role['restartPolicy']}, wins, as under the operator."
            )
    read_pods(draft, templates, framework)

    _read_run_policy(draft, spec, written=manifest[str(match_spelling("spec", manifest))])
    for field, origin, value in framework.take_resource_fields(spec):
        draft.set(field, ("spec", *origin), value)
    draft.set(("operator_fields",), ("spec",), {key: value for key, value in spec.items() if value} or None)
    return draft


def _read_run_policy(draft: Draft, spec: JsonObject, written: JsonObject) -> None:
    """Move the fields of runPolicy that a job has too from the spec into the draft."""
    policy, placement = spec["runPolicy"], draft.fields.get("placement", {})
    if "startingDeadlineSeconds" in spec:  # Only Arena's own CRD has this field.
        policy["startingDeadlineSeconds"] = spec.pop("startingDeadlineSeconds")

    def origin(key: str) -> FieldPath:
        return ("spec", key) if match_spelling(key, written) else ("spec", "runPolicy", key)

    for field, key in (("clean_task_policy", "cleanPodPolicy"), ("backoff_limit", "backoffLimit")):
        draft.set(("run", field), origin(key), policy.pop(key, None))
    for field, key in (
        ("running_timeout", "activeDeadlineSeconds"),
        ("starting_timeout", "startingDeadlineSeconds"),
        ("ttl_after_finished", "ttlSecondsAfterFinished"),
    ):
        read_seconds(draft, field, origin(key), policy.pop(key, None))
    read_suspend(draft, origin("suspend"), policy.pop("suspend", False))
    if "schedulingPolicy" in policy and placement.get("scheduler") in _GANG_SCHEDULERS:
        draft.set(("placement", "gang"), origin("schedulingPolicy"), True)
