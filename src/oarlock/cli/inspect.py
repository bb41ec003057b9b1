"""Commands that look at jobs: list, get, why and cp."""

import click

from oarlock.cli import views
from oarlock.cli.common import DURATION, backend_options, name_argument, open_client, output_option, show


@click.command("list")
@click.option("-T", "--type", "kind", metavar="KIND", help="Only jobs of this kind.")
@output_option
@backend_options
def list_command(kind: str | None, output: str) -> None:
    """List jobs, newest first."""
    jobs = open_client().list(kind=kind)
    show(output, lambda: [views.job_data(status) for status in jobs], lambda: views.jobs_table(jobs))


@click.command("get")
@name_argument
@output_option
@backend_options
def get_command(name: str, output: str) -> None:
    """Show a job and its replicas."""
    status = open_client().get(name)
    show(output, lambda: views.job_data(status), lambda: views.job_text(status))


@click.command("why")
@name_argument
@click.option("--silence", type=DURATION, default="1m", show_default=True, help="How long counts as silent.")
@output_option
@backend_options
def why_command(name: str, silence: float, output: str) -> None:
    """Say what a job waits for, or why it failed and what to try."""
    diagnosis = open_client().why(name, silence=silence)
    show(output, lambda: views.diagnosis_data(diagnosis), lambda: str(diagnosis))


@click.command("cp")
@click.argument("source", metavar="NAME[:PATH]")
@click.argument("destination", default=".", type=click.Path(readable=False))
@output_option
@backend_options
def cp_command(source: str, destination: str, output: str) -> None:
    """Copy from a job's output folder.

    PATH is a file or folder within $OARLOCK_OUTPUT_DIR. Without it, all that the folder holds is copied.

    \b
      oarlock cp digits:model.pt .
      oarlock cp digits results
    """
    name, _, path = source.partition(":")
    copy = str(open_client().cp(name, path or ".", destination))
    show(output, lambda: {"name": name, "path": copy}, lambda: copy)
