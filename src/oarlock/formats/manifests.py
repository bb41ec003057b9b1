"""Convert jobs to and from the custom resources of Kubeflow's operators, whatever their kind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from oarlock.core.errors import InvalidJobError
from oarlock.core.kubeflow import SPARK_KIND, VOLCANO_API_VERSION
from oarlock.core.text import Notify, join_words, log_notice, match_spelling, near_match, quote
from oarlock.core.values import whole_seconds
from oarlock.formats import scheduled
from oarlock.formats.draft import Draft, FindRuntime
from oarlock.formats.kubeflow import defaults, reader, writer
from oarlock.formats.kubeflow.resources import RESOURCES
from oarlock.formats.metadata import job_metadata
from oarlock.formats.pod_writer import PodDraft, merge_into, write_pod
from oarlock.formats.resources import FORMATS, format_of
from oarlock.formats.spark import defaults as spark_defaults
from oarlock.formats.spark.reader import read_application
from oarlock.formats.spark.writer import spark_differences, write_application
from oarlock.formats.sweeps import katib
from oarlock.frameworks.planning import make_plan
from oarlock.job.companions import RUNTIME_KINDS, left_out_notice
from oarlock.job.model import Job, RunPolicy
from oarlock.job.plan import Plan, RolePlan
from oarlock.job.schema import JsonObject
from oarlock.job.template import OPERATOR_LABEL

_KINDS = list(dict.fromkeys(each.kind for each in RESOURCES.values() if each.kind and not each.has_plain_pods))
_ALL_KINDS = (*_KINDS, *scheduled.KINDS, katib.KIND)
_JOB_GROUPS = ("kubeflow.org", "sparkoperator.k8s.io", "apps.kubedl.io")
_FALLBACK_ENV = {"OARLOCK_OUTPUT_DIR": "/tmp", "OARLOCK_LOGDIR": "/tmp/tensorboard", "OARLOCK_ATTEMPT": "1"}


def kubeflow_defaults(manifest: Mapping[str, Any], *, notify: Notify = log_notice) -> dict[str, Any]:
    """Return a copy of a TFJob, PyTorchJob or any other kind that Oarlock runs, with its operator's defaults."""
    kind, given = _kind_of(manifest), dict(manifest)
    draft, result = spark_defaults.with_defaults(given) if kind == SPARK_KIND else defaults.with_defaults(given, kind)
    draft.send_notices(notify)
    return result


def job_from_kubeflow(manifest: Mapping[str, Any], *, notify: Notify = log_notice) -> Job:
    """Return the job that a Kubeflow or Spark manifest describes."""
    return read_manifest(manifest).job(notify)


def kubeflow_manifest(job: Job, *, notify: Notify = log_notice) -> dict[str, Any]:
    """Return the job as a custom resource that needs nothing of Oarlock's. Notices name what that cannot hold."""
    plan = make_plan(job, for_operator=True)
    notices = [*plan.notices, *operator_notices(plan), *_omission_notices(plan)]
    resource = write_resource(plan, None)
    merge_into(resource["metadata"], {"namespace": plan.job.namespace})
    for notice in notices:
        notify(notice)
    return resource if plan.job.kind in FORMATS else kubeflow_defaults(resource, notify=notify)


def read_manifest(
    manifest: Mapping[str, Any], kinds: Sequence[str] = _ALL_KINDS, find_runtime: FindRuntime = lambda *_: None
) -> Draft:
    if isinstance(manifest, Mapping) and (own := format_of(_field(manifest, "kind"), _field(manifest, "apiVersion"))):
        return own.read(dict(manifest), find_runtime)
    kind = _kind_of(manifest, kinds)
    if kind == katib.KIND:
        return katib.read_experiment(dict(manifest), lambda inner: read_manifest(inner, _KINDS))
    if kind in scheduled.KINDS:
        return scheduled.read_scheduled(dict(manifest), kind, lambda inner: read_manifest(inner, _KINDS))
    return read_application(dict(manifest)) if kind == SPARK_KIND else reader.read_manifest(dict(manifest), kind)


def is_meant_as_job(kind: str, version: str) -> bool:
    """Return whether a manifest is a job, or a misspelt one, rather than another object. `version` may be empty."""
    if format_of(kind, version) or kind in RUNTIME_KINDS:
        return kind not in RUNTIME_KINDS
    if version and not version.partition("/")[0].endswith(_JOB_GROUPS):
        return bool(match_spelling(kind, _KINDS))
    return bool(near_match(kind, _ALL_KINDS))


def write_resource(plan: Plan, pods: Mapping[str, PodDraft] | None, version: str | None = None) -> JsonObject:
    """Return the plan's custom resource, with plain pods unless others are given that its format can hold.

    `version` is the API version in which a cluster serves its kind.
    """
    if own := FORMATS.get(plan.job.kind):
        spec = own.write_spec(plan, _plain_pods(plan), lambda _: None)
        return {"apiVersion": own.api_version, "kind": own.kind, "metadata": job_metadata(plan), "spec": spec}
    pods = pods or _plain_pods(plan)
    return write_application(plan, pods) if plan.job.spark else writer.write_resource(plan, pods, version)


def operator_notices(plan: Plan, version: str | None = None) -> Iterator[str]:
    """Yield a notice for each setting that means something else to the operator."""
    job = plan.job
    if own := FORMATS.get(job.kind):
        notices: list[str] = []
        own.write_spec(plan, _plain_pods(plan), notices.append)
        yield from notices
        if unused := [name for name, is_set in _rules_of_ours(job).items() if is_set]:
            yield f"A {own.kind} has no equal of the job's {join_words(unused)}. Left out."
        return
    has_own_ends = any(role.serves is not None for role in job.roles.values())
    if has_own_ends or job.run.finish_timeout != RunPolicy().finish_timeout:
        yield "The operator waits for no peer once the job has succeeded, so finish_timeout and serves are not used."
    if job.run.recover:
        yield "The operator does not tell an interruption from a failure, so recover is not used. Use --retry."
    yield from spark_differences(plan) if job.spark else writer.differences(plan, version)


def _rules_of_ours(job: Job) -> dict[str, object]:
    usual = RunPolicy()
    return {
        "finish_timeout": job.run.finish_timeout != usual.finish_timeout,
        "clean_task_policy": job.run.clean_task_policy != usual.clean_task_policy,
        "role_sequence": job.placement.role_sequence,
        **({} if job.kind == "volcanojob" else {"recover": job.run.recover, "gang": job.placement.gang}),
    }


def _field(manifest: Mapping[str, Any], name: str) -> str:
    return str(manifest.get(match_spelling(name, map(str, manifest)) or name, ""))


def _kind_of(manifest: object, known: Sequence[str] = _KINDS) -> str:
    if not isinstance(manifest, Mapping):
        raise InvalidJobError((), f"{quote(manifest)} is not a manifest. Give it as a dict; load_job reads a file.")
    kind, kinds = manifest.get(match_spelling("kind", map(str, manifest))), join_words(known, "or")
    if name := match_spelling(str(kind), known):
        return name
    if kind is None:
        raise InvalidJobError(("kind",), f"is missing. Use {kinds}.")
    is_another = str(kind).lower() in ("job", "mxjob", "cronjob", "scheduledsparkapplication")
    others = [each.kind for each in FORMATS.values() if each.kind != "Job"]
    meant = None if is_another else near_match(str(kind), [*known, *others])
    fix = f"Apply it with kubectl, or put it in a file beside a {join_words([*known, *others], 'or')}."
    if meant:
        fix = f"Did you mean {meant!r}?"
    elif str(kind).lower() == "job":
        fix += f" Volcano's Job is read if its apiVersion is {VOLCANO_API_VERSION}."
    raise InvalidJobError(("kind",), f"{quote(kind)} is not a kind of job that Oarlock reads. {fix}")


def _plain_pods(plan: Plan) -> dict[str, PodDraft]:
    plan = FORMATS[plan.job.kind].with_idle_roles(plan) if plan.job.kind in FORMATS else plan
    has_its_pods = plan.job.kind != "trainjob" and "clusterSelector" not in (plan.job.operator_fields or {})
    for role in (role for role in plan.roles if has_its_pods and not role.image):
        problem = f"is missing: the {role.name} needs one. Give --image."
        raise InvalidJobError(plan.job.path_of(role.name, "image"), problem)
    return {role.name: _plain_pod(plan, role) for role in plan.roles}


def _plain_pod(plan: Plan, role: RolePlan) -> PodDraft:
    job = plan.job
    fallbacks = _FALLBACK_ENV | {"OARLOCK_JOB": plan.name}
    variables = {name: value for name, value in fallbacks.items() if name in plan.text_of(role)}
    if not plan.expands:
        extra = {name: value for name, value in role.env.items() if name not in role.operator_env}
        variables |= role.thread_variables() | {name: text for name, text in extra.items() if isinstance(text, str)}
    peers = {f"{OPERATOR_LABEL}job-name": plan.name, f"{OPERATOR_LABEL}replica-type": role.name}
    if job.spark:
        peers = {"sparkoperator.k8s.io/app-name": plan.name, "spark-role": role.name}
    if own := FORMATS.get(job.kind):
        peers = own.role_labels(plan, role.name)
    pod = write_pod(plan, role, peers, variables, {}, has_script=False)
    if not plan.expands:
        merge_into(pod.template, {"metadata": {"labels": job.labels, "annotations": job.annotations}})
    return pod


def _omission_notices(plan: Plan) -> Iterator[str]:
    job = plan.job
    if job.objects:
        yield left_out_notice(job.objects, "The manifest")
    given = {
        "code": job.code,
        "requirements": job.requirements,
        "storage": job.storage,
        "mounted files": any(mount.file for mount in job.mounts),
        "tensorboard": job.tensorboard.enabled,
        "metric_patterns": job.metric_patterns,
        "pass_env": job.pass_env,
        "notify": job.notify,
        "starting_timeout": whole_seconds(job.run.starting_timeout),
        "stall_timeout": whole_seconds(job.run.stall_timeout),
        "node_timeout": job.run.node_timeout,
        "schedule": job.schedule,
        "sweep": job.sweep,
        "driver": job.via == "driver",
    }
    if lost := [name for name, value in given.items() if value]:
        yield f"A manifest cannot hold the job's {join_words(lost)}. Left out."
    text = "\n".join(map(plan.text_of, plan.roles))
    if named := [f"{name} is {value}" for name, value in _FALLBACK_ENV.items() if name in text]:
        yield f"Without Oarlock, {join_words(named)}, in each pod alone."
    ours = {
        name: None
        for role in plan.roles
        for name, value in role.env.items()
        if not plan.expands and not isinstance(value, str) and name not in role.operator_env
    }
    if ours:
        yield f"Only Oarlock sets {join_words(ours)}. A program that reads that needs --via operator instead."
