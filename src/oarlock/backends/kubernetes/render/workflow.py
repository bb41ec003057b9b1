"""The objects of a sweep or pipeline: a ConfigMap with its record, its steps' objects in Secrets, and its runner."""

import json
import re
from typing import NamedTuple

from msgspec.structs import replace

from oarlock.backends.kubernetes.render import runtime_files
from oarlock.backends.kubernetes.render.accounts import Account, workflow_account
from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.backends.kubernetes.render.helpers import helper_container, helper_template
from oarlock.backends.kubernetes.render.job import RenderedJob
from oarlock.backends.kubernetes.render.payload import pieces, secret
from oarlock.backends.kubernetes.render.placement import limit_wait_for_node
from oarlock.core.errors import InvalidJobError
from oarlock.core.kubeflow import QUEUE_LABEL
from oarlock.core.text import format_bytes
from oarlock.core.values import parse_secret_key
from oarlock.core.workflows.record import StepRecord, Workflow
from oarlock.formats.pod_writer import merge_into
from oarlock.job.model import Job
from oarlock.job.template import escape_references
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.job_template import pack
from oarlock.runtime.kubernetes.objects import Object, kind_of
from oarlock.runtime.workflows.cluster import storage
from oarlock.runtime.workflows.cluster.optuna_setup import SCRATCH

MAX_STORED_CODE = 256 * 2**20
_OPTUNA_MEGABYTES = 128
_FOR_PIP = re.compile(r"PIP_\w+|(?i:https?_proxy|no_proxy)")


class RenderedWorkflow(NamedTuple):
    context: RenderContext
    """This is the first step's, by which helper pods are made and placed."""
    account: Account
    objects: list[Object]
    """The root comes first. The runner is not among these, since it is created last, from the root."""


def render_workflow(record: Workflow, steps: list[RenderedJob]) -> RenderedWorkflow:
    first = steps[0].context
    own_labels = {key: value for key, value in first.job.labels.items() if record.marker not in value}
    context = first._replace(plan=replace(first.plan, job=replace(first.job, labels=own_labels)))
    account = workflow_account([each for step in steps for each in step.objects])
    labels = {**keys.MANAGED_BY, keys.WORKFLOW: record.name, keys.WORKFLOW_ID: record.id}
    metadata = {
        "name": storage.root_name(record.name),
        "labels": own_labels | labels | {keys.PART: "record"} | ({keys.CRON: record.cron} if record.cron else {}),
        "annotations": {keys.KINDS: json.dumps([kind_of(step.root) for step in steps])},
    }
    runner = _runner(record, [step.context.job for step in steps], context, account, labels)
    plans = {
        storage.plan_name(record.id, at, number): {storage.PLAN_KEY: piece}
        for at, step in enumerate(steps)
        for number, piece in enumerate(pieces(pack(step.objects)))
    }
    objects = [
        _config_map(metadata, {storage.HEAD_KEY: record.head(), storage.RUNNER_KEY: json.dumps(runner)}),
        _config_map({"name": _code_name(record), "labels": labels}, runtime_files.code()),
        *(secret({"name": name, "labels": labels}, data) for name, data in plans.items()),
    ]
    return RenderedWorkflow(context, account, objects)


def check_step(step: StepRecord, rendered: RenderedJob) -> None:
    """Every job keeps its own copy of the code, so many trials must not fill the cluster's database."""
    if why := roots.why_not_stoppable(rendered.root):
        problem = f"cannot be used in a sweep or pipeline, which must be able to stop its jobs: {why}. Leave it out."
        raise InvalidJobError(("via",), problem)
    secrets = (each["data"] for each in rendered.objects if each["kind"] == "Secret")
    size = sum(len(value) * 3 // 4 for data in secrets for key, value in data.items() if key != keys.DRIVER_CONFIG_KEY)
    if step.search and size * step.search.trials > MAX_STORED_CODE:
        problem = (
            f"takes {format_bytes(size)} with the job's files, and each of {step.search.trials:,} trials would keep a "
            f"copy in the cluster, where the limit is {format_bytes(MAX_STORED_CODE)} in all. Ship less, use fewer "
            "trials, or put the code in the image or on a claim."
        )
        raise InvalidJobError(("code",), problem)


def _config_map(metadata: Object, data: dict[str, str]) -> Object:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _code_name(record: Workflow) -> str:
    return f"{record.id}.runtime"


def _runner(
    record: Workflow, jobs: list[Job], context: RenderContext, account: Account, labels: dict[str, str]
) -> Object:
    """A Job would wait longer and longer before it replaced a pod that was taken away. A Deployment does so at once."""
    command, own = [*runtime_files.command("workflows.cluster"), record.name], labels | {keys.PART: "runner"}
    template = helper_template(context, command, [runtime_files.volume_source(_code_name(record))], account.name, own)
    spec, searches = template["spec"], [step.search for step in record.steps if step.search]
    spec |= {"restartPolicy": "Always", "terminationGracePeriodSeconds": 5}
    limit_wait_for_node(spec, None)
    megabytes = sum(each.parallel + each.trials // 100 for each in searches) + _OPTUNA_MEGABYTES * record.needs_optuna
    container = spec["containers"][0]
    container["resources"] = helper_container(context.helper, command, megabytes, is_alone=True)["resources"]
    if record.needs_optuna:
        spec["volumes"].append({"name": "scratch", "emptyDir": {}})
        container["volumeMounts"].append({"name": "scratch", "mountPath": SCRATCH})
        searching = [job for job, step in zip(jobs, record.steps, strict=True) if step.search]
        merge_into(container, {"env": [{"name": "HOME", "value": SCRATCH}, *_pip_settings(searching[0])]})
    queue = context.job.placement.queue_name if context.helper.is_queued else None
    merge_into(template["metadata"], {"labels": {QUEUE_LABEL: queue}})
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"labels": template["metadata"]["labels"]},
        "spec": {"replicas": 1, "selector": {"matchLabels": own}, "template": template},
    }


def _pip_settings(job: Job) -> list[Object]:
    """Return the job's own settings for pip, such as an index, with which the runner installs Optuna."""
    plain = [{"name": name, "value": escape_references(value)} for name, value in job.env.items()]
    hidden = {name: parse_secret_key(reference) for name, reference in job.secret_env.items()}
    from_secrets: list[Object] = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": source, "key": key}}}
        for name, (source, key) in hidden.items()
        if not source.startswith(str(job.name))  # A trial's own Secret does not exist yet.
    ]
    return [each for each in (*plain, *from_secrets) if _FOR_PIP.fullmatch(each["name"])]
