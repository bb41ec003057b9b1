"""Check a manifest's fields, and fill in what Kubeflow's operator would."""

from typing import Any, get_args

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.kubeflow import TRAINING_API_VERSION
from oarlock.core.text import match_spelling, spelling_hint
from oarlock.formats.draft import Draft
from oarlock.formats.kubeflow import mpi
from oarlock.formats.kubeflow.resources import role_name
from oarlock.formats.metadata import read_resource
from oarlock.formats.pod_reader import lead_container
from oarlock.frameworks import framework_for
from oarlock.frameworks.base import Framework
from oarlock.job.kubernetes_schema import POD_TEMPLATE, RUN_POLICY
from oarlock.job.schema import JsonObject, MapOf, object_of
from oarlock.job.types import RestartPolicy

_OLDER_VERSIONS = (  # These have no runPolicy, but otherwise the same fields as v1.
    *(f"kubeflow.org/{version}" for version in ("v1alpha2", "v1beta1", "v1beta2")),
    *(f"xgboostjob.kubeflow.org/{version}" for version in ("v1", "v1alpha1")),
)
_RUN_POLICY = RUN_POLICY | object_of(
    cleanPodPolicy=("None", "Running", "All"),
    backoffLimit=int,
    activeDeadlineSeconds=int,
    ttlSecondsAfterFinished=int,
    suspend=bool,
)
_ROLE = object_of(replicas=int, restartPolicy=get_args(RestartPolicy), template=POD_TEMPLATE)


def with_defaults(manifest: JsonObject, kind: str) -> tuple[Draft, JsonObject]:
    """Return a draft that holds only notices so far, and the manifest with its defaults filled in."""
    framework = framework_for(kind)
    field, is_mpi = framework.resource.replicas_field, "mpi" in framework.options
    schema = _RUN_POLICY | framework.resource_schema | object_of(runPolicy=_RUN_POLICY, startingDeadlineSeconds=int)
    versions = (*(mpi.VERSIONS if is_mpi else [TRAINING_API_VERSION]), *_OLDER_VERSIONS)
    draft, result = read_resource(manifest, kind, versions, schema | {field: MapOf(_ROLE)})
    if result["apiVersion"] in _OLDER_VERSIONS:
        result["apiVersion"] = TRAINING_API_VERSION

    spec, path = result["spec"], ("spec", field)
    if not spec.get(field):
        stray = next((origin for origin, _ in draft.notices if str(origin[-1]).endswith("Specs")), None)
        problem = f"is not a field of the {kind} CRD. Write {field}." if stray else "is missing. Add it, with a Worker."
        raise InvalidJobError(stray or path, problem)
    if is_mpi:
        mpi.fill_defaults(spec, result["apiVersion"])
    roles = spec[field] = _roles(spec[field], framework, path)
    _gather_run_policy(spec, draft)
    if "elasticPolicy" in spec:
        _fill_bounds(spec["elasticPolicy"], roles.get("Worker"))
    if "nprocPerNode" in framework.resource_schema and "nProcPerNode" not in spec.get("elasticPolicy", ()):
        spec.setdefault("nprocPerNode", "auto")
    return draft, result


def _roles(written: JsonObject, framework: Framework, path: FieldPath) -> JsonObject:
    resource, known, roles = framework.resource, [role_name(role) for role in framework.roles], {}
    for key, role in written.items():
        name = match_spelling(key, known)
        if name is None and not framework.operator_checks_roles:
            name = role_name(key.lower())
        if name is None:
            raise InvalidJobError(
                (*path, key), f"is not a role that {resource.kind}s have. {spelling_hint(key, known)}"
            )
        if name in roles:
            raise InvalidJobError((*path, key), f"is a second spelling of {name!r}. Keep one of the two.")
        roles[name] = {"replicas": 1, "restartPolicy": resource.restart_policy} | role
        main = lead_container(role.get("template", {}), resource.container)
        named = [port.get("name") for port in (main or {}).get("ports", ())]
        if main is not None and resource.port_name and resource.port_name not in named:
            main.setdefault("ports", []).append({"name": resource.port_name, "containerPort": resource.port})
    return roles


def _gather_run_policy(spec: JsonObject, draft: Draft) -> None:
    """Move fields into runPolicy from the top of the spec, where older versions had them."""
    policy = spec.setdefault("runPolicy", {})
    for key in [key for key in spec if key in _RUN_POLICY]:
        flat = spec.pop(key)
        if policy.setdefault(key, flat) != flat:
            draft.add_notice(("spec", key), "is in runPolicy too, which wins.")
    policy.setdefault("cleanPodPolicy", "None")


def _fill_bounds(policy: JsonObject, worker: JsonObject | None) -> None:
    path = ("spec", "elasticPolicy")
    either: Any = policy.get("minReplicas", policy.get("maxReplicas", worker["replicas"] if worker else None))
    if either is None:
        problem = "has no bounds, and there is no Worker to count. Add a Worker role, or minReplicas and maxReplicas."
        raise InvalidJobError(path, problem)
    policy |= {bound: either for bound in ("minReplicas", "maxReplicas") if bound not in policy}
    if (least := policy["minReplicas"]) > (most := policy["maxReplicas"]):
        raise InvalidJobError((*path, "minReplicas"), f"{least} is above maxReplicas, {most}. Lower it.")
