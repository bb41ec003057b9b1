"""Commands that look at jobs: list, get, why, attach and cp."""

import re

import click

from oarlock.cli import views
from oarlock.cli.arena import Command
from oarlock.cli.common import (
    DURATION,
    backend_options,
    kind_option,
    name_argument,
    notify,
    open_client,
    output_choice,
    output_option,
    show,
)


@click.command("list", cls=Command)
@kind_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Jobs in every namespace of the cluster.")
@output_option
@backend_options
def list_command(all_namespaces: bool, output: str) -> None:
    """List jobs, newest first."""
    jobs = open_client().list(all_namespaces=all_namespaces)
    show(output, lambda: [views.job_data(status) for status in jobs], lambda: views.jobs_table(jobs, all_namespaces))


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
        from oarlock.formats.jobfile import dump_job

        if events or gpus:
            raise click.UsageError("A job file holds no events and no use of GPUs. Leave out -e and -g, or -o job.")
        print(dump_job(client.job(name)), end="")
        return
    status, happened = client.get(name), client.events(name) if events else None
    if gpus:
        notify("Oarlock reads no Prometheus, so -g shows which GPUs replicas have, and not how busy those are.")
    parts = [views.job_text(status), *[views.gpus_text(status)] * gpus]
    if happened is None:
        show(output, lambda: views.job_data(status), lambda: "\n\n".join(parts))
    else:
        data = views.job_data(status) | {"events": list(map(views.event_data, happened))}
        show(output, lambda: data, lambda: "\n\n".join([*parts, views.events_text(happened)]))


@click.command("why", cls=Command)
@name_argument
@click.option("--silence", type=DURATION, default="1m", show_default=True, help="How long counts as silent.")
@output_option
@backend_options
def why_command(name: str, silence: float, output: str) -> None:
    """Say what a job waits for, or why it failed and what to try."""
    diagnosis = open_client().why(name, silence=silence)
    show(output, lambda: views.diagnosis_data(diagnosis), lambda: str(diagnosis))


@click.command("attach", cls=Command)
@name_argument
@click.argument("command", nargs=-1)
@click.option("-i", "--instance", metavar="REPLICA", help="One replica, such as worker-1. By default, the lead.")
@click.option("-c", "--container", metavar="NAME", help="Another container of its pod.")
@kind_option
@backend_options
def attach_command(name: str, command: tuple[str, ...], instance: str | None, container: str | None) -> None:
    """Open a shell, or run a command, beside a running replica.

    It has the replica's variables and working folder. The exit code is the command's.

    \b
      oarlock attach digits
      oarlock attach digits -i worker-1 -- nvidia-smi
    """
    words = ("sh", "-c", *command) if len(command) == 1 else command
    raise click.exceptions.Exit(open_client().attach(name, instance, words, container=container))


@click.command("cp", cls=Command)
@click.argument("source", metavar="NAME[:PATH]")
@click.argument("destination", required=False, type=click.Path(readable=False))
@output_option
@backend_options
def cp_command(source: str, destination: str | None, output: str) -> None:
    """Copy from a job's output folder.

    PATH is a file or folder within $OARLOCK_OUTPUT_DIR. Without it, all that the folder holds is copied.

    \b
      oarlock cp digits:model.pt .
      oarlock cp digits results
    """
    name, _, path = source.partition(":")
    if not path and not destination:
        raise click.UsageError("Say what to copy (NAME:PATH), or where to put the whole folder (NAME DESTINATION).")
    if re.search(r"[./]", name) and ":" in (destination or ""):
        raise click.UsageError("cp copies out of a job only. To send files in, submit with --code or --config-file.")
    copy = str(open_client().cp(name, path or ".", destination or "."))
    show(output, lambda: {"name": name, "path": copy}, lambda: copy)
