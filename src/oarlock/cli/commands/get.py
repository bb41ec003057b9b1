"""This module defines `oarlock get`."""

import click

from oarlock.cli import views
from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, kind_option, output_choice
from oarlock.cli.views.jobs import event_data, events_text, gpus_text, job_data, job_text
from oarlock.cli.views.output import show
from oarlock.cli.views.provenance import provenance_data, provenance_text
from oarlock.client import one_lookup


@click.command("get", cls=Command)
@name_argument
@click.option("-e", "--events", is_flag=True, help="Also what has happened to it and its replicas.")
@click.option("-g", "--gpus", is_flag=True, help="Also the GPUs of each replica.")
@kind_option
@output_choice("job", help=" job is a job file that submits it again.")
@backend_options
def get_command(name: str, events: bool, gpus: bool, output: str) -> None:
    """Show a job and its replicas."""
    client = open_client()
    if output == "job":
        if events or gpus:
            raise click.UsageError("A job file holds no events and no use of GPUs. Leave out -e and -g, or -o job.")
        if (job := client.job(name)).code:
            notify(f"This file takes a new snapshot of {job.code}. To keep the job's own: oarlock rerun {name}")
        print(views.dump_job(job), end="")
        return
    with one_lookup():
        status, ran = client.get(name), client.provenance(name)
    if gpus:
        notify("Oarlock reads no Prometheus, so -g shows which GPUs replicas have, and not how busy those are.")
    data = job_data(status) | {"provenance": provenance_data(ran)}
    parts = [job_text(status), provenance_text(ran), *[gpus_text(status)] * gpus]
    if events:
        data["events"] = list(map(event_data, found := client.events(name)))
        parts.append(events_text(found))
    show(output, lambda: data, lambda: "\n\n".join(filter(None, parts)))
