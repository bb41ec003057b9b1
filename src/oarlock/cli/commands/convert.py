"""This module defines `oarlock convert`."""

from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from oarlock.cli.client import open_client
from oarlock.cli.job_args import JobCommand, file_option, jobs_from_args, words_argument
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, client_options
from oarlock.cli.views.output import show, show_documents
from oarlock.formats.jobfile import write_fields
from oarlock.formats.manifests import kubeflow_manifest
from oarlock.frameworks.planning import make_plan
from oarlock.job.companions import left_out_notice
from oarlock.job.model import Job
from oarlock.job.paths import anchor_paths


@click.command("convert", cls=JobCommand)
@words_argument
@file_option
@click.option(
    "--to",
    "target",
    type=click.Choice(["oarlock", "kubeflow", "kubernetes"], case_sensitive=False),
    default="oarlock",
    help="A job file (the default), a custom resource that needs nothing of Oarlock's, or what submit would create.",
)
@click.option("-o", "--output", type=click.Choice(["yaml", "json"], case_sensitive=False), default="yaml")
@backend_options
def convert_command(words: tuple[str, ...], file: str | None, target: str, output: str, **flags: Any) -> None:
    """Print a job in another format, with its defaults filled in.

    It takes what submit takes, and contacts nothing. A notice names whatever the format cannot hold.

    \b
      oarlock convert -f tfjob.yaml --to oarlock
      oarlock convert pytorchjob --name digits --image IMAGE --workers 3 --to kubeflow "python train.py"
    """
    documents: list[dict[str, Any]] = []
    for each in jobs_from_args(words, file, flags):
        with each.locating_errors():
            documents += _convert(each.job, target)
    if len(documents) == 1:
        show(output, documents[0].copy, str)
    else:
        show_documents(output, documents)


def _convert(job: Job, target: str) -> list[dict[str, Any]]:
    if job.objects:
        notify(left_out_notice(job.objects, "convert"))
        job = replace(job, objects=[])
    if target == "kubernetes":
        return open_client(on="kubernetes").dry_run(job)
    job = replace(anchor_paths(job, Path()), namespace=client_options().get("namespace") or job.namespace)
    if target == "kubeflow":
        return [kubeflow_manifest(job, notify=notify)]
    plan = make_plan(job)
    for notice in plan.notices:
        notify(notice)
    return [write_fields(replace(plan.job, name=job.name), defaults=True)]
