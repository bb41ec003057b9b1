"""This module defines `oarlock get`."""

import click

from oarlock.cli import views
from oarlock.cli.arena_compat import Command
from oarlock.cli.client import name_argument, open_client
from oarlock.cli.messages import notify
from oarlock.cli.options import backend_options, kind_option, output_choice
from oarlock.cli.views.jobs import event_data, events_text, gpus_text, job_data, job_text
from oarlock.cli.views.output import show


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
        print(views.dump_job(client.job(name)), end="")
        return
    status, job_events = client.get(name), client.events(name) if events else None
    if gpus:
        notify("Oarlock reads no Prometheus, so -g shows which GPUs replicas have, and not how busy those are.")
    parts = [job_text(status), *[gpus_text(status)] * gpus]
    if job_events is None:
        show(output, lambda: job_data(status), lambda: "\n\n".join(parts))
    else:
        data = job_data(status) | {"events": list(map(event_data, job_events))}
        show(output, lambda: data, lambda: "\n\n".join([*parts, events_text(job_events)]))
