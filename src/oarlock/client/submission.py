"""Prepare a job for submission: apply the client's settings to it, and plan it."""

import posixpath
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from oarlock import client
from oarlock.backends.protocols import Backend, Place
from oarlock.core.errors import InvalidJobError, JobNotFoundError, JobStateError
from oarlock.core.states import State
from oarlock.core.text import Notify
from oarlock.frameworks.planning import for_dry_run, make_plan
from oarlock.job.addresses import stray_addresses
from oarlock.job.cluster import Pod
from oarlock.job.companions import left_out_notice, mounted_config_maps, moved_to, namespace_of, without_operators_own
from oarlock.job.evaluation import Evaluation
from oarlock.job.model import Job, Mount
from oarlock.job.paths import anchor_paths
from oarlock.job.plan import Plan
from oarlock.job.reading import read_job

if TYPE_CHECKING:
    from oarlock.client.arena_settings import ArenaSettings
    from oarlock.core.models import ModelVersion


class Planner(msgspec.Struct, frozen=True):
    """A planner applies one client's settings to the jobs that it plans."""

    namespace: str | None
    """This is the namespace that the client was given, which overrides a job's own."""
    arena: "ArenaSettings | None"
    """This is None if, and only if, the jobs run on this machine."""
    notify: Notify

    def plan(self, job: Job) -> Plan:
        """Check and plan a job, and pass on the plan's notices."""
        job = anchor_paths(read_job(job), Path())
        if job.sweep:
            problem = "makes it a sweep. Start that with 'oarlock sweep', or from Python with `sweeps.start`."
            fix = " To schedule it, make it a step of a pipeline." if job.schedule else ""
            raise InvalidJobError(("sweep",), problem + fix)
        if (chosen := self.namespace) and job.namespace not in (None, chosen):
            self.notify(f"The job goes to namespace {chosen}, as was asked, and not to its own, {job.namespace}.")
            objects = [moved_to(each, chosen) if namespace_of(each) == job.namespace else each for each in job.objects]
            job = replace(job, namespace=chosen, objects=objects)
        if job.objects and self.arena is None:
            job = self._with_only_mounted_objects(job)
        plan = self.plan_quietly(job)
        for notice in (*plan.notices, *(stray_addresses(plan, chosen or job.namespace) if plan.domain else ())):
            self.notify(notice)
        return plan

    def _with_only_mounted_objects(self, job: Job) -> Job:
        templates = filter(None, [job.template, *(role.template for role in job.roles.values())])
        mounted = [item for template in templates for _, _, item in mounted_config_maps(template, job.objects)]
        if others := [each for each in without_operators_own(job.objects) if each not in mounted]:
            self.notify(left_out_notice(others, "A local run"))
        return replace(job, objects=[each for each in job.objects if each in mounted])

    def plan_dry_run(self, job: Job) -> Plan:
        """Plan a job that is only to be shown, and so must not hold its secrets."""
        return for_dry_run(self.plan(job), self.notify)

    def plan_quietly(self, job: Job) -> Plan:
        """Plan a job without notices. Arena's settings supply the values that the job leaves out."""
        plan = make_plan(job)  # Plan once without the settings, so that any later error can be blamed on their file.
        settings = self.arena
        if settings is None or not settings.file or job.conventions != "arena":
            return plan
        pod = replace(job.pod, image_pull_secrets=job.pod.image_pull_secrets or list(settings.image_pull_secrets))
        needs_order = plan.job.kind == "tfjob" and plan.size > 1 and not job.placement.role_sequence
        placement = replace(job.placement, role_sequence=list(settings.role_sequence)) if needs_order else job.placement
        try:
            return make_plan(replace(job, pod=pod, placement=placement))
        except InvalidJobError as error:
            raise InvalidJobError(error.path, error.problem, settings.file) from None


def resolve_model_path(job: Job, backend: Backend, notify: Notify) -> Job:
    """If an evaluation's model is in the registry or in another job's output, find its path and mount its claim."""
    if not getattr(job, "evaluation", None):  # Leave it to the planner to refuse what is not a job.
        return job
    job = read_job(job)
    evaluation = job.evaluation
    if evaluation and evaluation.model_version and not evaluation.model_path and not evaluation.model_job:
        return _with_registered_model(job, evaluation, backend, notify)
    if (
        not evaluation
        or not evaluation.model_job
        or not evaluation.model_path
        or posixpath.isabs(evaluation.model_path)
    ):
        return job
    try:
        folder, mount = backend.files.share_output(evaluation.model_job)
    except (JobNotFoundError, JobStateError) as error:
        raise InvalidJobError(("evaluation", "model_job"), str(error)) from None
    if (state := backend.jobs.get(evaluation.model_job).state) is not State.SUCCEEDED:
        notify(f"{evaluation.model_job} is {state}, so its model may be missing or unfinished.")
    evaluation = replace(evaluation, model_path=posixpath.normpath(posixpath.join(folder, evaluation.model_path)))
    return with_mount(replace(job, evaluation=evaluation), mount)


def with_mount(job: Job, mount: Mount | None) -> Job:
    """Return the job with that mount, in place of any at the same path."""
    return replace(job, mounts=[*(each for each in job.mounts if each.path != mount.path), mount]) if mount else job


def with_version(job: Job, reference: str, backend: Backend, notify: Notify) -> "tuple[Job, ModelVersion, str]":
    """Return the job with what it needs to read a version of a model, that version, and its path there.

    In a cluster, a job without an image gets the one that the model was trained in.
    """
    models = client.Models(backend, notify)
    version = models.version(reference)
    path, mount = models._share(version, Place(job.storage, job.pod.run_as_user))
    if mount and not job.image and (origin := version.lineage) and origin.image:
        notify(f"It runs in {origin.image}, as job {origin.job} did.")
        job = replace(job, image=origin.image, pod=_with_access(job.pod, origin.settings.get("pod", {})))
    return with_mount(job, mount), version, path


def _with_access(pod: Pod, trained_with: dict[str, Any]) -> Pod:
    """Add what it takes to pull and run the same image."""
    wanted = ("image_pull_secrets", "image_pull_policy", "run_as_user")
    return replace(pod, **{key: trained_with[key] for key in wanted if key in trained_with and not getattr(pod, key)})


def _with_registered_model(job: Job, evaluation: Evaluation, backend: Backend, notify: Notify) -> Job:
    from oarlock.client.models.api import reference_to  # noqa: PLC0415 (few jobs need the registry)

    try:
        reference = reference_to(evaluation.model_name, str(evaluation.model_version))
        job, version, path = with_version(job, reference, backend, notify)
    except JobNotFoundError as error:
        problem = f"{error} For a model that is not registered, give --model-path."
        raise InvalidJobError(("evaluation", "model_version"), problem) from None
    if job.schedule and str(evaluation.model_version).startswith("@"):
        notify(f"{reference} is {version.reference} now, and every run evaluates that version.")
    return replace(job, evaluation=replace(evaluation, model_version=str(version.number), model_path=path))


def resolve_model_again(old: Job, job: Job, backend: Backend, notify: Notify) -> Job:
    """Do the same for a rerun of `old`. Its model's path leads to the folder of a job that may since have gone."""
    before, now = old.evaluation, job.evaluation
    if not before or not before.model_job or not now or not now.model_job or now.model_path != before.model_path:
        return resolve_model_path(job, backend, notify)
    within = re.fullmatch(rf"(?s).*?/{re.escape(before.model_job)}[.-][0-9a-f]+/output(/.*)?", str(before.model_path))
    if not within:
        return job
    if now.model_job == before.model_job:
        try:
            backend.jobs.get(now.model_job)
        except JobNotFoundError:
            notify(f"{now.model_job} has been deleted, so its model is missing unless it stayed on a claim.")
            return job
    relative = replace(now, model_path=f".{within[1] or ''}")
    job = resolve_model_path(replace(job, evaluation=relative), backend, notify)
    if now.model_job == before.model_job and job.evaluation != now:
        notify(f"{now.model_job} has been replaced, so the rerun evaluates the new job's model.")
    return job
