"""Plan a sweep or a pipeline: check all of it, and make each step's plan with tokens for what is known only later."""

import dataclasses
import os
import posixpath
import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from oarlock.backends.protocols import Backend
from oarlock.client.submission import Planner, resolve_model_path
from oarlock.client.workflows.graph import ancestors_in_order
from oarlock.client.workflows.placeholders import Placeholders, is_plain
from oarlock.client.workflows.search import search_of
from oarlock.core.errors import InvalidInputError, InvalidJobError
from oarlock.core.reasons import Code, Reason
from oarlock.core.text import Notify, join_words, near_match, quote
from oarlock.core.workflows.binding import JOB, PARAMS, WORKFLOW, is_name_of_child, job_slot, output_slot, step_name
from oarlock.core.workflows.record import Kind, Search, StepRecord, Workflow
from oarlock.frameworks.planning import for_dry_run, with_defaults
from oarlock.job.model import Job
from oarlock.job.pipeline import Pipeline, Step
from oarlock.job.plan import Plan
from oarlock.job.reading import read_job
from oarlock.job.renaming import renamed
from oarlock.job.schema import as_list, as_mapping
from oarlock.job.workflow_plan import WorkflowPlan, for_each_step

_MAX_CHOICES_BYTES = 100_000


def checked_pipeline(pipeline: Pipeline) -> tuple[Pipeline, str]:
    """Check all but the steps' jobs, which are checked as they are planned. Return the pipeline and its name."""
    if not isinstance(pipeline, Pipeline):
        raise InvalidInputError(f"{quote(pipeline)} is not a Pipeline. load_pipeline reads one from a file.")
    for name, step in as_mapping(pipeline.steps, ("steps",), "{NAME: Step(job)}").items():
        if not isinstance(name, str) or not isinstance(step, Step):
            raise InvalidJobError(("steps", str(name)), f"is {quote(step)}. Give a Step, under a name that is text.")
        if not all(isinstance(need, str) for need in as_list(step.needs, ("steps", name, "needs"))):
            raise InvalidJobError(("steps", name, "needs"), "holds something other than names. Name steps.")
    if pipeline.suspend and not pipeline.schedule:
        raise InvalidJobError(("suspend",), "is only for a pipeline with a schedule. Leave it out.")
    shared = {field: getattr(pipeline, field) for field in ("name", "namespace", "schedule")}
    checked = with_defaults(read_job({"kind": "job", **shared}))
    return replace(pipeline, schedule=checked.schedule), checked.name or f"pipeline-{os.urandom(3).hex()}"


class WorkflowPlanner(NamedTuple):
    planner: Planner
    backend: Backend
    is_dry_run: bool

    def plan_sweep(self, name: str, job: Job) -> WorkflowPlan:
        return self._plan(Kind.SWEEP, name, {"sweep": Step(job)})

    def plan_pipeline(self, name: str, pipeline: Pipeline) -> WorkflowPlan:
        if (own := pipeline.namespace) and self.planner.arena is None:
            self.planner.notify("A local run does not use the pipeline's namespace.")
        elif own and (chosen := self.planner.namespace) not in (None, own):
            self.planner.notify(f"The pipeline goes to namespace {chosen}, as was asked, and not to its own, {own}.")
        return self._plan(Kind.PIPELINE, name, pipeline.steps)

    def _plan(self, kind: Kind, name: str, steps: Mapping[str, Step]) -> WorkflowPlan:
        ancestors, marker = ancestors_in_order(steps), f"v{os.urandom(6).hex()}"

        def plan_step(step: str, notify: Notify) -> tuple[StepRecord, Plan]:
            own = self._replace(planner=replace(self.planner, notify=notify))
            return _StepPlanner(own, kind, marker, steps, step, ancestors[step]).plan()

        planned = for_each_step(kind, {step: step for step in ancestors}, plan_step, self.planner.notify)
        records, plans = [record for record, _ in planned], [plan for _, plan in planned]
        record = Workflow(name, f"{name}-{os.urandom(3).hex()[:5]}", kind, time.time(), marker, records)
        record.reason = Reason(Code.STARTING)
        _check_whole(record)
        return WorkflowPlan(record, plans)


class _StepPlanner:
    def __init__(
        self, outer: WorkflowPlanner, kind: Kind, marker: str, steps: Mapping[str, Step], name: str, needed: set[str]
    ) -> None:
        self._outer, self._kind, self._steps, self._name, self._needed = outer, kind, steps, name, needed
        self._job, self._notify = read_job(steps[name].job), outer.planner.notify
        self._register = steps[name].register
        self._search = search_of(self._job, self._job.sweep, self._notify) if self._job.sweep else None
        self._known = dict.fromkeys(map(output_slot, needed), False)
        if self._search:
            self._known[PARAMS] = False
            self._known |= {each.name: all(map(is_plain, each.choices)) for each in self._search.parameters}
        self._placeholders = Placeholders(marker, self._known, self._explain_unknown)

    def plan(self) -> tuple[StepRecord, Plan]:
        planner, placeholders, search = self._outer.planner, self._placeholders, self._search
        _refuse_what_is_for_the_whole(self._job, self._kind)
        job = self._registering_job() if self._register else self._users_job()
        job = renamed(self._with_inputs(job), placeholders.token(JOB))
        workflow = placeholders.token(WORKFLOW)
        job = replace(job, labels={self._kind.value: workflow} | job.labels)
        plan = replace(planner.plan_quietly(job), workflow=workflow, runs_own_code=bool(self._register))
        needs = tuple(dict.fromkeys(self._steps[self._name].needs))
        record = StepRecord(self._name, job.kind, needs, tuple(placeholders.slots), search)
        return record, for_dry_run(plan, self._notify) if self._outer.is_dry_run else plan

    def _users_job(self) -> Job:
        checked = self._outer.planner.plan(replace(self._job, sweep=None)).job
        job = self._with_model(self._placeholders.in_job(checked))
        self._placeholders.refuse_others(job)
        if not self._search:
            return job
        self._check_all_are_used(self._search, checked)
        return replace(job, env=job.env | {PARAMS: self._placeholders.token(PARAMS)})

    def _registering_job(self) -> Job:
        from oarlock.client.workflows import registering  # noqa: PLC0415 (few pipelines need the registry)

        order = registering.order_of(self._steps, self._name, self._needed, is_local=self._outer.planner.arena is None)
        tokens = [self._placeholders.token(slot(order.job)) for slot in (job_slot, output_slot)]
        order = dataclasses.replace(order, job=tokens[0], output=tokens[1])
        return self._outer.backend.models.register_step(registering.job_for(self._job, order), order)

    def _with_model(self, job: Job) -> Job:
        """An evaluation's paths may lead into other steps' outputs, and its `model_job` may name a step."""
        if not (evaluation := job.evaluation):
            return job
        fill, step = self._placeholders.in_text, evaluation.model_job
        paths = {field: getattr(evaluation, field) for field in ("model_path", "dataset_path")}
        evaluation = replace(
            evaluation, **{key: path and fill(path, ("evaluation", key)) for key, path in paths.items()}
        )
        for slot in (each for each in self._placeholders.slots if each not in map(output_slot, self._needed)):
            if self._placeholders.token(slot) in str(evaluation):
                raise InvalidJobError(("evaluation",), f"has {{{{{slot}}}}} in a path. Pass it in the command instead.")
        if not step or step not in self._steps or self._kind is Kind.SWEEP:
            job = replace(job, evaluation=evaluation)
            return job if self._outer.is_dry_run else resolve_model_path(job, self._outer.backend, self._notify)
        if step not in self._needed:
            raise InvalidJobError(("evaluation", "model_job"), f"names {quote(step)}, {self._not_needed(step)}")
        path = evaluation.model_path
        if path and path == paths["model_path"]:
            path = posixpath.normpath(posixpath.join(self._placeholders.token(output_slot(step)), path))
        evaluation = replace(evaluation, model_path=path, model_job=self._placeholders.token(job_slot(step)))
        return replace(job, evaluation=evaluation)

    def _with_inputs(self, job: Job) -> Job:
        """Mount what the job needs in order to read the outputs that it names."""
        for step in sorted(step for step in self._needed if output_slot(step) in self._placeholders.slots):
            try:
                mount = self._outer.backend.workflows.output_mount(self._steps[step].job.storage)
            except InvalidJobError as error:
                problem = f"reads the output of {step}, which {error.problem}"
                raise InvalidJobError(("needs",), problem) from None
            if mount and any(each.path == mount.path and each != mount for each in job.mounts):
                problem = f"reads outputs from more than one claim, or has a mount at {mount.path}. Use one claim."
                raise InvalidJobError(("needs",), problem)
            job = replace(job, mounts=[*job.mounts, mount]) if mount and mount not in job.mounts else job
        return job

    def _check_all_are_used(self, search: Search, job: Job) -> None:
        if PARAMS in msgspec.json.encode(job).decode():
            return
        for name in (each.name for each in search.parameters if each.name not in self._placeholders.slots):
            problem = (
                f"{name} is not used. Write {{{{{name}}}}} in the command or a variable, or remove it. "
                f"If the program reads {PARAMS} itself, say so with -e {PARAMS}=."
            )
            raise InvalidJobError(("sweep", "parameters", name), problem)

    def _explain_unknown(self, name: str) -> str:
        if (step := name.removesuffix(".output")) != name and step in self._steps and self._kind is Kind.PIPELINE:
            return self._not_needed(step)
        names = [each for each in self._known if each != PARAMS]
        if match := near_match(name, names):
            return f"which is unknown. Did you mean {{{{{match}}}}}?"
        use = f"Use {join_words((f'{{{{{each}}}}}' for each in names), 'or', 8)}. " if names else ""
        return f"which is no parameter, nor the output of a step that is needed. {use}For plain {{{{, write {{{{{{{{."

    def _not_needed(self, step: str) -> str:
        if step == self._name:
            return "which is this step itself. Its own folder is $OARLOCK_OUTPUT_DIR."
        return f"but {self._name} does not need that step. Add {step} to its needs."


def _refuse_what_is_for_the_whole(job: Job, kind: Kind) -> None:
    if job.schedule:
        fix = "Make the sweep a step of a pipeline, and schedule that." if kind is Kind.SWEEP else "Move it up."
        raise InvalidJobError(("schedule",), f"is only for a job or a whole pipeline. {fix}")
    if job.run.suspend:
        raise InvalidJobError(("run", "suspend"), f"would hold up the {kind}. Leave it out; 'stop' and 'resume' pause.")
    for field in ("name", "namespace") if kind is Kind.PIPELINE else ():
        if getattr(job, field):
            raise InvalidJobError((field,), "is not for a step, which takes it from the pipeline. Move it up.")


def _check_whole(record: Workflow) -> None:
    def path_of(step: StepRecord) -> tuple[str, ...]:
        return ("steps", step.name) if record.kind is Kind.PIPELINE else ()

    room = _MAX_CHOICES_BYTES
    for step in record.steps:
        room -= len(msgspec.json.encode(step.search)) if step.search else 0
        if room < 0:
            problem = (
                f"have over {_MAX_CHOICES_BYTES:,} bytes of values. Keep long values in files, and vary their names."
            )
            raise InvalidJobError((*path_of(step), "sweep", "parameters"), problem)
        others = _without(record, step)
        if is_name_of_child(others, step_name(record, step)):
            raise InvalidJobError(path_of(step), "has a name that another step's jobs may get. Rename it.")


def _without(record: Workflow, step: StepRecord) -> Workflow:
    others = record.copy()
    others.steps = [each for each in others.steps if each.name != step.name]
    return others
