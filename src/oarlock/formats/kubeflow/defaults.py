"""Check a manifest's fields, and fill in what Kubeflow's operator would."""

from collections.abc import Mapping
from typing import Any, get_args

from oarlock.errors import FieldPath, InvalidJobError
from oarlock.formats.draft import Draft
from oarlock.formats.kubeflow import API_VERSION
from oarlock.formats.kubeflow.resources import role_name
from oarlock.formats.pod_reader import lead_container
from oarlock.frameworks import FRAMEWORKS
from oarlock.frameworks.base import Framework
from oarlock.job.forms import IGNORED, TEXTS, Data, Form, MapOf, as_mapping, conform, record
from oarlock.job.kubernetes_forms import OPERATOR_FIELDS, POD_TEMPLATE, SET_BY_THE_SERVER
from oarlock.job.types import RestartPolicy
from oarlock.text import Notify, choose, field_name, listing, log_notice, near_match, quote, way_out

_KINDS = {framework.resource.kind: framework for framework in FRAMEWORKS}
_OLDER_VERSIONS = ("v1alpha2", "v1beta1", "v1beta2")  # They have the flat layout, and otherwise v1's fields.
_API_VERSIONS = (
    API_VERSION,
    *(f"kubeflow.org/{version}" for version in _OLDER_VERSIONS),
    *(f"xgboostjob.kubeflow.org/{version}" for version in ("v1", "v1alpha1")),
)
_NOT_KEPT = ("finalizers", "ownerReferences")
_METADATA = record("name generateName namespace", labels=TEXTS, annotations=TEXTS)
_METADATA |= SET_BY_THE_SERVER | dict.fromkeys(_NOT_KEPT, IGNORED)
_RUN_POLICY = OPERATOR_FIELDS["runPolicy"] | record(
    cleanPodPolicy=("None", "Running", "All"),
    backoffLimit=int,
    activeDeadlineSeconds=int,
    ttlSecondsAfterFinished=int,
    suspend=bool,
)
_ROLE = record(replicas=int, restartPolicy=get_args(RestartPolicy), template=POD_TEMPLATE)


def kubeflow_defaults(manifest: Mapping[str, Any], *, notify: Notify = log_notice) -> dict[str, Any]:
    """A copy of a TFJob, PyTorchJob, XGBoostJob, PaddleJob or JAXJob, with the operator's defaults filled in."""
    draft, _, result = with_defaults(manifest)
    for path, notice in draft.notices:
        notify(f"{field_name(path)}: {notice}")
    return result


def with_defaults(manifest: object) -> tuple[Draft, Framework, Data]:
    """The draft has only the notices so far."""
    given = as_mapping(manifest, (), "{kind: TFJob, ...}")
    framework = _framework(given.get(choose("kind", map(str, given))))
    resource = framework.resource
    draft = Draft(f"the {resource.kind} CRD")
    result: Data = conform(given, _form(framework), unknown=draft.note_unknown)
    for key in (key for key in _NOT_KEPT if (given.get("metadata") or {}).get(key)):
        draft.note(("metadata", key), "is not carried over.")
    result |= {"apiVersion": API_VERSION, "kind": resource.kind}

    spec, path = result.setdefault("spec", {}), ("spec", resource.replicas_field)
    if not spec.get(resource.replicas_field):
        raise InvalidJobError(path, f"is missing. Add it, with a role such as {role_name(framework.roles[-1])}.")
    roles = spec[resource.replicas_field] = _roles(spec[resource.replicas_field], framework, path)
    _gather_run_policy(spec, draft)
    if "elasticPolicy" in spec:
        _fill_bounds(spec["elasticPolicy"], roles.get("Worker"))
    if "nprocPerNode" in framework.resource_form and "nProcPerNode" not in spec.get("elasticPolicy", ()):
        spec.setdefault("nprocPerNode", "auto")
    return draft, framework, result


def _framework(kind: object) -> Framework:
    if name := choose(str(kind), _KINDS):
        return _KINDS[name]
    kinds = listing(_KINDS, "or")
    if kind is None:
        raise InvalidJobError(("kind",), f"is missing. Use {kinds}.")
    meant = near_match(str(kind), _KINDS) if str(kind).lower() not in ("job", "mxjob", "rayjob") else None
    fix = f"Did you mean {meant!r}?" if meant else f"Apply it with kubectl, and keep only a {kinds} in this file."
    raise InvalidJobError(("kind",), f"{quote(kind)} is not a kind of job that Oarlock reads. {fix}")


def _form(framework: Framework) -> Form:
    spec = _RUN_POLICY | framework.resource_form | record(runPolicy=_RUN_POLICY, startingDeadlineSeconds=int)
    spec[framework.resource.replicas_field] = MapOf(_ROLE)
    return record("kind", apiVersion=_API_VERSIONS, metadata=_METADATA, spec=spec, status=IGNORED)


def _roles(written: Data, framework: Framework, path: FieldPath) -> Data:
    resource, known, roles = framework.resource, [role_name(role) for role in framework.roles], {}
    for key, role in written.items():
        name = choose(key, known)
        if name is None:
            raise InvalidJobError((*path, key), f"is not a role that {resource.kind}s have. {way_out(key, known)}")
        if name in roles:
            raise InvalidJobError((*path, key), f"is a second spelling of {name!r}. Keep one of the two.")
        roles[name] = {"replicas": 1, "restartPolicy": resource.restart_policy} | role
        main = lead_container(role.get("template", {}), resource.container)
        if main is not None and all(port.get("name") != resource.port_name for port in main.get("ports", ())):
            main.setdefault("ports", []).append({"name": resource.port_name, "containerPort": resource.port})
    return roles


def _gather_run_policy(spec: Data, draft: Draft) -> None:
    """Before runPolicy existed, its fields stood directly in the spec."""
    policy = spec.setdefault("runPolicy", {})
    for key in [key for key in spec if key in _RUN_POLICY]:
        flat = spec.pop(key)
        if policy.setdefault(key, flat) != flat:
            draft.note(("spec", key), "is in runPolicy too, which wins.")
    policy.setdefault("cleanPodPolicy", "None")


def _fill_bounds(policy: Data, worker: Data | None) -> None:
    path = ("spec", "elasticPolicy")
    either: Any = policy.get("minReplicas", policy.get("maxReplicas", worker["replicas"] if worker else None))
    if either is None:
        problem = "has no bounds, and there is no Worker to count. Add a Worker role, or minReplicas and maxReplicas."
        raise InvalidJobError(path, problem)
    policy |= {bound: either for bound in ("minReplicas", "maxReplicas") if bound not in policy}
    if (least := policy["minReplicas"]) > (most := policy["maxReplicas"]):
        raise InvalidJobError((*path, "minReplicas"), f"{least} is above maxReplicas, {most}. Lower it.")
