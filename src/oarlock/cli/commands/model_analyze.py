"""This module defines Arena's `oarlock model analyze`. Each analysis is a plain job, whose image brings the program."""

import shlex
from typing import Any, NamedTuple

import click
from msgspec.structs import replace

from oarlock.builders.service_flags import gpu_share_flags
from oarlock.cli.arena_compat import Group
from oarlock.cli.client import name_argument, names_argument, open_client
from oarlock.cli.job_args import JobCommand, flag_option, jobs_from_args
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, output_option
from oarlock.cli.submitting import follow_option, replace_options, submit_jobs, wait_option
from oarlock.cli.views.analyses import TYPE_LABEL, analyses_table, analysis_data, analysis_text
from oarlock.cli.views.output import for_each, show
from oarlock.client.jobs import Client
from oarlock.core.errors import InvalidInputError, JobNotFoundError
from oarlock.core.text import join_words
from oarlock.job.model import Job
from oarlock.job.status import JobStatus
from oarlock.job.template import escape_references


class _Analysis(NamedTuple):
    summary: str
    flags: dict[str, str | None]
    """These are passed on to the program, in this order, each with its default. None means that it is required."""
    others: tuple[str, ...] = ()
    """Arena takes these too, and passes them on to nothing."""


_ANALYSES = {
    "profile": _Analysis("Profile a model.", {"model-config-file": None, "report-path": None}, ("model-path",)),
    "optimize": _Analysis(
        "Optimize a model.",
        {"optimizer": "tensorrt", "model-config-file": None, "export-path": None},
        ("model-path", "target-device"),
    ),
    "benchmark": _Analysis(
        "Benchmark a model.",
        {"model-config-file": None, "report-path": None, "concurrency": "0", "requests": "0", "duration": "0"},
        ("model-path",),
    ),
    "evaluate": _Analysis(
        "Evaluate a model.",
        {"model-path": "", "model-platform": "", "dataset-path": "", "batch-size": "1", "report-path": ""},
        ("model-config-file",),
    ),
}
_type_option = click.option(
    "-T", "--type", "verb", type=click.Choice(list(_ANALYSES), False), help="Only of this type."
)


class _AnalysisCommand(JobCommand):
    kind = "job"


@click.group("analyze", cls=Group)
@backend_options
def model_analyze_command() -> None:
    """Run Arena's analyses of a model.

    Each is a job that runs easy_inference/main.py, which the image must have.
    """


def _add_analysis(verb: str, analysis: _Analysis) -> None:
    own = [*analysis.flags, *analysis.others, "inputs", "outputs"]

    @model_analyze_command.command(verb, cls=_AnalysisCommand, help=analysis.summary)
    @click.argument("words", metavar="[COMMAND]", nargs=-1)
    @click.option("--command", "text", metavar="TEXT", help="Run this instead of easy_inference/main.py.")
    @wait_option
    @follow_option
    @replace_options
    @output_option
    @backend_options
    def command(words: tuple[str, ...], text: str | None, output: str, **flags: Any) -> None:
        how = {key: flags.pop(key) for key in ("wait", "follow", "replace", "dry_run")}
        given = {name: value for name in own if (value := flags.pop(name.replace("-", "_")))}
        devices = (
            f"{flag.path[-1]}={value}" for flag in gpu_share_flags() if (value := flags.pop(flag.key) or "0") != "0"
        )
        flags["device"] = (*flags["device"], *devices)
        flags["label"] = (*flags["label"], f"{TYPE_LABEL}={verb}")
        flags["annotation"] = (*flags["annotation"], *(f"analysis/{name}={value}" for name, value in given.items()))
        if flags["image"]:
            flags["image_pull_policy"] = flags["image_pull_policy"] or "IfNotPresent"
        if flags["tensorboard"]:
            flags["logdir"] = flags["logdir"] or given.get("report-path")
        words = words or (text or _built_command(verb, analysis, given),)
        jobs = jobs_from_args(("job", *words), None, flags | {"stored_template": None, "runtime": None, "param": ()})
        submit_jobs([each._replace(job=_in_images_folder(each.job)) for each in jobs], output, **how)

    command.params += [click.Option([f"--{name}"], metavar="VALUE", help="As in Arena.") for name in own]
    command.params += map(flag_option, gpu_share_flags())


def _built_command(verb: str, analysis: _Analysis, given: dict[str, str]) -> str:
    values = analysis.flags | {name: value for name, value in given.items() if name in analysis.flags}
    for name in (name for name, value in values.items() if value is None):
        raise InvalidInputError(f"--{name}: is missing. The program needs it for '{verb}'.")
    if unused := [f"--{name}" for name in given if name not in analysis.flags]:
        notify(f"As in Arena, the program is not given {join_words(unused)}. Put that in its config file.")
    return shlex.join(
        ["python", "easy_inference/main.py", verb, *(f"--{name}={value}" for name, value in values.items())]
    )


def _in_images_folder(job: Job) -> Job:
    """Under Arena's conventions a job runs in /root, but this program's path starts at the image's own folder."""
    command = (
        escape_references(job.command) if isinstance(job.command, str) else [*map(escape_references, job.command or ())]
    )
    env = {name: escape_references(value) for name, value in job.env.items()}
    return replace(job, conventions="kubernetes", command=command, env=env) if job.image else job


for _verb, _analysis in _ANALYSES.items():
    _add_analysis(_verb, _analysis)


@model_analyze_command.command("list")
@_type_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Analyses in every namespace of the cluster.")
@output_option
@backend_options
def list_command(verb: str | None, all_namespaces: bool, output: str) -> None:
    """List analyses, newest first."""
    found = [job for job in open_client().list(all_namespaces=all_namespaces) if _is_analysis(job, verb)]
    show(output, lambda: list(map(analysis_data, found)), lambda: analyses_table(found, all_namespaces))


@model_analyze_command.command("get")
@name_argument
@_type_option
@output_option
@backend_options
def get_command(name: str, verb: str | None, output: str) -> None:
    """Show an analysis. The commands for jobs, such as logs and why, work on it too."""
    status = _find(open_client(), name, verb)
    show(output, lambda: analysis_data(status), lambda: analysis_text(status))


@model_analyze_command.command("delete")
@names_argument
@_type_option
@output_option
@backend_options
def delete_command(names: tuple[str, ...], verb: str | None, output: str) -> None:
    """Stop analyses, and remove them."""
    client = open_client()

    def delete(name: str) -> JobStatus:
        client.delete(name, uid=(status := _find(client, name, verb)).uid)
        return status

    for_each(names, delete, output, analysis_data, lambda status: f"{status.name} is deleted")


def _is_analysis(job: JobStatus, verb: str | None) -> bool:
    return TYPE_LABEL in job.labels and verb in (None, job.labels[TYPE_LABEL])


def _find(client: Client, name: str, verb: str | None) -> JobStatus:
    if not _is_analysis(status := client.get(name), verb):
        raise JobNotFoundError(f"{name} is a job, but no analysis of that type. Try: oarlock get {name}")
    return status
